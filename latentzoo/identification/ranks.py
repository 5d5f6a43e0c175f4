"""Kruskal's and Hu's conditions: when three measurements identify their factors."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np


def rank_margin(matrix: np.ndarray, size: int) -> np.ndarray:
    """How far a matrix is from having a lower Kruskal rank.

    Args:
        matrix: Shape (..., columns, factors).
        size: The rank in question.

    Returns:
        The smallest singular value of any `size` columns, which is 0 if the Kruskal rank is lower.
    """
    if size > min(matrix.shape[-2:]):
        return np.zeros(matrix.shape[:-2])
    subsets = np.array(list(combinations(range(matrix.shape[-1]), size)))
    return np.linalg.svd(np.moveaxis(matrix[..., subsets], -2, -3), compute_uv=False)[..., -1].min(axis=-1)


def kruskal_rank(matrix: np.ndarray, tolerance: float = 1e-9) -> int:
    """Kruskal's rank.

    Args:
        matrix: One block's loadings.
        tolerance: Singular values up to this count as zero.

    Returns:
        The largest k such that every k columns are linearly independent.
    """
    norms = np.linalg.norm(matrix, axis=0)
    unit = matrix / np.where(norms > tolerance * norms.max(), norms, np.inf)
    return next(size for size in range(min(matrix.shape) + 1) if rank_margin(unit, size + 1) <= tolerance)


def signal_rank(loadings: np.ndarray, informative: np.ndarray | None = None) -> int:
    """Hu's rank of a measurement M g(F) + error, where each g is one-to-one or constant.

    Args:
        loadings: M.
        informative: Which g are not constant. By default all.

    Returns:
        The largest k such that a linear map can single out any k factors.
    """
    return kruskal_rank(loadings if informative is None else loadings * informative)


def three_ways(widths: Sequence[int]) -> list[list[int]]:
    """Merge more than three blocks into three of even width. Their errors stay independent.

    Args:
        widths: How many columns each block has.

    Returns:
        The blocks in each of the three.
    """
    ways: list[list[int]] = [[], [], []]
    for block in sorted(range(len(widths)), key=lambda block: -widths[block]):
        min(ways, key=lambda way: sum(widths[member] for member in way)).append(block)
    return ways


def identifies(ranks: Sequence[int], factors: int, correlated: bool = False) -> bool:
    """Whether three blocks of these Kruskal ranks identify so many skewed factors.

    One factor is identified although Kruskal's inequality fails. Correlated factors need a full block, and
    then the inequality is the second theorem's.

    Args:
        ranks: Of the three blocks.
        factors: Their number.
        correlated: Whether the factors may correlate.
    """
    if factors == 1:
        return min(ranks) >= 1
    return sum(ranks) >= 2 * factors + 2 and (not correlated or max(ranks) == factors)


def most_factors(widths: Sequence[int], correlated: bool = False) -> int:
    """How many factors some blocks can identify, if their loadings are in general position.

    Args:
        widths: How many columns each block has.
        correlated: Whether the factors may correlate.
    """
    ways = [sum(widths[block] for block in way) for way in three_ways(widths)]
    counts = range(1, sum(widths) + 1)
    return max((n for n in counts if identifies([min(width, n) for width in ways], n, correlated)), default=0)
