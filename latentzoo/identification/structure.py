"""Wang, Zhang and Shi's Theorem 1: which factors a pattern of channels identifies."""

import numpy as np


def companions(q: np.ndarray) -> np.ndarray:
    """Shape (factors, factors): whether every channel of the row's factor also has the column's.

    `q` has shape (channels, factors). A factor with a companion could be replaced by any mixture of the two.
    """
    q = np.asarray(q, dtype=bool)
    return (q.T.astype(int) @ ~q == 0) & ~np.eye(q.shape[1], dtype=bool)


def identified_factors(q: np.ndarray) -> np.ndarray:
    """Whether the factor sets of all of a factor's channels have only that factor in common."""
    return np.any(q, axis=0) & ~companions(q).any(axis=1)


def support(q: np.ndarray) -> np.ndarray:
    """For each factor, the fewest channels whose loss would leave it unidentified."""
    q = np.asarray(q, dtype=bool)
    return (q.T.astype(int) @ ~q + np.diag(q.sum(axis=0))).min(axis=1)
