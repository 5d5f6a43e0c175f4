"""Factors have no order and no sign of their own. Match them to a reference."""

from itertools import permutations

import numpy as np


def congruence(loadings: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The cosine between each column of `reference` (rows) and of `loadings`. Keeps leading axes."""
    unit = [x / np.linalg.norm(x, axis=-2, keepdims=True) for x in (reference, loadings)]
    return unit[0].mT @ unit[1]


def align(loadings: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order and signs such that `loadings[:, order] * sign` is closest to `reference`. Keeps leading axes."""
    cosine = congruence(loadings, reference)
    size = cosine.shape[-1]
    flat = abs(cosine).reshape(-1, size, size)
    order = flat.argmax(axis=2)
    if len(clashes := np.flatnonzero((np.sort(order, axis=1) != np.arange(size)).any(axis=1))):
        options = np.array(list(permutations(range(size))))
        order[clashes] = [options[flat[i, np.arange(size), options].sum(axis=1).argmax()] for i in clashes]
    order = order.reshape(cosine.shape[:-1])
    return order, np.where(np.take_along_axis(cosine, order[..., None], axis=-1)[..., 0] < 0, -1.0, 1.0)
