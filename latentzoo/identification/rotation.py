"""Exploratory factors have no axes of their own. Rotate them to simple structure."""

import numpy as np


def quartimin(loadings: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """The oblique rotation that leaves each row with the fewest large loadings, by Jennrich's gradient projection.

    Args:
        loadings: Shape (draws, columns, factors), for independent factors of variance 1.
        reference: Each search starts from the rotation that comes closest to these loadings, and so keeps their order
            and signs.

    Returns:
        For each draw a rotation. The new factors are `rotation @ old`, with variance 1, and their loadings `loadings @
            inv(rotation)`.
    """
    count, _, size = loadings.shape
    rotation = np.tile(np.eye(size), (count, 1, 1))
    if reference is not None:
        rotation = _unit_rows(np.linalg.solve(loadings.mT @ reference, loadings.mT @ loadings))
    value, gradient = _criterion(loadings, rotation)
    step = np.full(count, 0.1)
    for _ in range(300):
        if not len(active := np.flatnonzero(np.sum(gradient**2, axis=(1, 2)) > 1e-6)):
            break
        tried = _unit_rows(rotation[active] - step[active, None, None] * gradient[active])
        new_value, new_gradient = _criterion(loadings[active], tried)
        # Barzilai and Borwein's step, unless this one went uphill.
        move, change, is_better = tried - rotation[active], new_gradient - gradient[active], new_value < value[active]
        secant = abs(np.sum(move * change, axis=(1, 2))) / (np.sum(change**2, axis=(1, 2)) + 1e-300)
        step[active], moved = np.where(is_better, secant, step[active] / 3), active[is_better]
        rotation[moved], value[moved], gradient[moved] = tried[is_better], new_value[is_better], new_gradient[is_better]
    return rotation


def _criterion(loadings: np.ndarray, rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    inverse = np.linalg.inv(rotation)
    rotated = loadings @ inverse
    slope = rotated * (rotated**2 @ (1 - np.eye(inverse.shape[-1])))
    gradient = -rotated.mT @ slope @ inverse.mT
    return np.sum(rotated * slope, axis=(1, 2)) / 4, gradient - rotation * np.sum(rotation * gradient, axis=2)[
        ..., None
    ]


def _unit_rows(matrices: np.ndarray) -> np.ndarray:
    return matrices / np.linalg.norm(matrices, axis=-1, keepdims=True)
