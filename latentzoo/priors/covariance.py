"""Coordinates in which covariance matrices are linear, for priors that are stated on their sds and correlations.

Where the data leave a covariance matrix loose, they do so along a straight line, C - t v v'. In log sds and the free
numbers of `correlation.py`, that line bends into a funnel as it nears a singular matrix. So the sampler moves the
entries themselves. Only a conditional variance that comes near zero is bent, along a hyperbola, to keep it positive.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from latentzoo.priors.correlation import correlation_factor, free_cells

# For standardised columns.
BEND = 0.01


def from_entries(diagonal: Any, below: Any, sizes: Sequence[int]) -> tuple[Any, Any, Any]:
    """The log sds and the free numbers of a block-diagonal matrix, and the log Jacobian. Leading axes are kept."""
    log_sds, free, log_jacobian = list[Any](), list[Any](), 0.0
    for size in sizes:
        root: list[list[Any]] = []
        for _ in range(size):
            row: list[Any] = []
            for earlier in root:
                entry = below[..., [len(free) + len(row)]] - sum(map(np.multiply, row, earlier))
                row.append(entry / earlier[-1])
            explained = sum(x * x for x in row)
            room = diagonal[..., [len(log_sds)]] - explained
            reach = (room * room + 4 * BEND**2) ** 0.5
            variance = (room + reach) / 2
            log_jacobian = log_jacobian - np.log(reach) - sum(np.log(earlier[-1]) for earlier in root)
            log_jacobian = log_jacobian - len(row) * np.log(variance) / 2
            root.append([*row, variance**0.5])
            log_sds.append(np.log(variance + explained) / 2)
            free += [x / root[-1][-1] for x in row]
    return np.concatenate(log_sds, axis=-1), np.concatenate([below[..., :0], *free], axis=-1), np.sum(log_jacobian)


def to_entries(log_sds: np.ndarray, free: np.ndarray, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    root = np.exp(log_sds)[:, None] * correlation_factor(free, *sizes)
    covariance, variance = root @ root.T, np.diag(root) ** 2
    return np.diag(covariance) - BEND**2 / variance, covariance[free_cells(sizes)]
