"""Which factors a pattern of zeros identifies: under unknown links (Wang, Zhang and Shi's Theorem 1), and linear
ones.
"""

import numpy as np


def companions(q: np.ndarray) -> np.ndarray:
    """The factors that a factor could be mixed with, at no loss of fit.

    Args:
        q: Shape (channels, factors): which factors drive which channel.

    Returns:
        Shape (factors, factors): whether every channel of the row's factor also has the column's.
    """
    q = np.asarray(q, dtype=bool)
    return (q.T.astype(int) @ ~q == 0) & ~np.eye(q.shape[1], dtype=bool)


def identified_factors(q: np.ndarray) -> np.ndarray:
    """Theorem 1.

    Args:
        q: Shape (channels, factors): which factors drive which channel.

    Returns:
        For each factor, whether its channels have only that factor in common.
    """
    return np.any(q, axis=0) & ~companions(q).any(axis=1)


def support(q: np.ndarray) -> np.ndarray:
    """How firmly each factor is identified.

    Args:
        q: Shape (channels, factors): which factors drive which channel.

    Returns:
        For each factor, the fewest channels whose loss would leave it unidentified.
    """
    q = np.asarray(q, dtype=bool)
    return (q.T.astype(int) @ ~q + np.diag(q.sum(axis=0))).min(axis=1)


def undetermined(pattern: np.ndarray, correlated: int, paired: np.ndarray) -> np.ndarray:
    """The rank test of a linear factor model, at a point in general position.

    Args:
        pattern: Shape (columns, factors): the loadings that are free.
        correlated: How many of the first factors correlate.
        paired: Shape (columns, columns): which are seen together.

    Returns:
        For each factor, whether it could change without changing any covariance that is observed.
    """
    rng, (columns, factors) = np.random.default_rng(0), pattern.shape
    loading, pairs = pattern * rng.uniform(0.5, 1.5, pattern.shape), np.triu_indices(correlated, 1)
    correlation = np.eye(factors)
    correlation[pairs] = correlation[pairs[::-1]] = rng.uniform(0.2, 0.5, len(pairs[0]))
    derivatives = []
    for _ in range(pattern.sum() + len(pairs[0]) + 10):
        weights = np.triu(rng.standard_normal((columns, columns)) * paired, 1)
        weighted = (weights + weights.T) @ loading
        derivatives.append(np.concatenate([(weighted @ correlation)[pattern], (loading.T @ weighted)[pairs]]))
    _, sizes, directions = np.linalg.svd(derivatives, full_matrices=False)
    loose = np.sum(directions[sizes < 1e-9 * sizes[0] + 1e-12] ** 2, axis=0) > 1e-9
    return np.isin(range(factors), np.concatenate([np.nonzero(pattern)[1], pairs[0]])[loose])
