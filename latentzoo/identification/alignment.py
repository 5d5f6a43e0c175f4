"""Factors have no order and no sign of their own. Match them to a reference."""

from itertools import permutations

import numpy as np


def congruence(loadings: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Tucker's congruence: the cosines between two sets of loadings.

    Args:
        loadings: Shape (..., columns, factors).
        reference: Shaped alike.

    Returns:
        Shape (..., the reference's factors, the others).
    """
    unit = [x / np.linalg.norm(x, axis=-2, keepdims=True) for x in (reference, loadings)]
    return unit[0].mT @ unit[1]


def align(loadings: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Match factors to those of a reference.

    Args:
        loadings: Shape (..., columns, factors).
        reference: Shape (columns, factors).

    Returns:
        The order and signs such that `loadings[:, order] * sign` is closest to `reference`.
    """
    cosine = congruence(loadings, reference)
    size = cosine.shape[-1]
    flat = abs(cosine).reshape(-1, size, size)
    order = flat.argmax(axis=2)
    if len(clashes := np.flatnonzero((np.sort(order, axis=1) != np.arange(size)).any(axis=1))):
        options = np.array(list(permutations(range(size))))
        order[clashes] = [options[flat[i, np.arange(size), options].sum(axis=1).argmax()] for i in clashes]
    order = order.reshape(cosine.shape[:-1])
    return order, np.where(np.take_along_axis(cosine, order[..., None], axis=-1)[..., 0] < 0, -1.0, 1.0)
