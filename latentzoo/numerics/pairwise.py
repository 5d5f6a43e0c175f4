"""Summaries of a table with missing cells, which are NaN."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd


def mean_and_sd(column: np.ndarray) -> tuple[float, float]:
    present = column[~np.isnan(column)]
    return float(present.mean()), float(present.std())


def zero_filled(values: np.ndarray) -> np.ndarray:
    """The same array, if no cell is missing."""
    return np.where(missing, 0, values) if (missing := np.isnan(values)).any() else values


def standardised(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each column with mean 0 and variance 1, and 0 where it is missing or constant. Weights have mean 1."""
    missing, weights = np.isnan(values), np.ones(len(values)) if weights is None else weights
    count = np.maximum(weights @ ~missing if missing.any() else weights.sum(), 1e-9)
    centered = zero_filled(values - weights @ zero_filled(values) / count)
    sd = np.sqrt(weights @ centered**2 / count)
    centered /= np.where(sd > 0, sd, 1)
    return centered


def pair_counts(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    present = ~np.isnan(values)
    if present.all():
        return np.full((values.shape[1],) * 2, float(len(values) if weights is None else weights.sum()))
    return _cross_products(present.astype(float), weights)


def pairwise_correlation(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each over the rows that have both columns. A pair with fewer than ten is shrunk toward zero."""
    return _cross_products(standardised(values, weights), weights) / np.maximum(pair_counts(values, weights), 10)


def _cross_products(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    values = values if weights is None else values * np.sqrt(weights)[:, None]
    return values.T @ values


def pair_labels(names: Sequence[str]) -> list[str]:
    """In the order of `above_diagonal`."""
    return [f"{one} with {other}" for one, other in combinations(names, 2)]


def above_diagonal(matrix: np.ndarray) -> np.ndarray:
    return matrix[(..., *np.triu_indices(matrix.shape[-1], 1))]


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One example of each distinct row, in lexicographic order, and each row's place in that order."""
    frame = pd.DataFrame(rows)
    place = frame.groupby(list(frame.columns), dropna=False).ngroup().to_numpy()
    return np.unique(place, return_index=True)[1], place


def leading_eigenvectors(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues of a symmetric matrix, largest first, and their vectors as columns."""
    if len(matrix) > 200:
        from scipy.sparse.linalg import eigsh

        values, vectors = eigsh(matrix, count, which="LA", v0=np.cos(np.arange(len(matrix))))
    else:
        values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def binned_rows(
    rows: np.ndarray, weights: np.ndarray, index: np.ndarray, apart: Any = 0
) -> tuple[np.ndarray, np.ndarray]:
    """For averaging a smooth function of `index`: the mean row in each of its narrow bins, and the bins' shares.

    Rows that differ in the whole number `apart` are never in one bin.
    """
    bins = np.unique(np.round(30 * (index - index.min()) / (np.ptp(index) + 1e-12)) + 31 * apart, return_inverse=True)[
        1
    ]
    totals = np.bincount(bins, weights) + 1e-300
    return np.transpose([np.bincount(bins, weights * column) / totals for column in rows.T]), totals / totals.sum()
