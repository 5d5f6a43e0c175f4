"""The data as the kernels take them: sample cumulants, and the matrix that whitens their errors."""

from itertools import chain, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from latentzoo.models.moments import Cumulants


class Evidence(NamedTuple):
    indices: np.ndarray
    """(cumulants, 4): the columns of each, padded with the number of columns."""
    order: np.ndarray
    whitener: np.ndarray
    """Transposed: residuals @ whitener are independent with variance 1."""
    whitened: np.ndarray
    """The sample cumulants @ whitener."""
    shape_sd: np.ndarray
    """The prior sds of a source's skew and excess kurtosis."""


class GraphData(NamedTuple):
    """`Evidence`, then `Layout`."""

    indices: np.ndarray
    order: np.ndarray
    whitener: np.ndarray
    whitened: np.ndarray
    shape_sd: np.ndarray
    edges: np.ndarray
    errors: np.ndarray
    sizes: np.ndarray


def _cumulants(values: np.ndarray, highest: int) -> Cumulants:
    each = (combinations_with_replacement(range(values.shape[1]), order) for order in range(2, highest + 1))
    return Cumulants.of(values, list(chain(*each)))


def evidence(values: np.ndarray, highest: int = 4) -> Evidence:
    """From standardised, complete rows."""
    return _evidence(values, _cumulants(values, highest))


def _evidence(values: np.ndarray, sample: Cumulants) -> Evidence:
    columns, indices = values.shape[1], sample.indices
    # A two-valued column's powers are linear in it, so its own cumulants are tied. Shrinkage also covers that.
    sample.covariance[np.diag_indices(len(indices))] += 1e-6 / len(values)
    whitener = np.ascontiguousarray(sample.whitener(min((len(indices) / len(values)) ** 2 + 1e-8, 0.3)).T)
    skew, kurtosis = np.mean(values**3, axis=0), np.mean(values**4, axis=0) - 3
    return Evidence(
        np.array([index + (columns,) * (4 - len(index)) for index in indices]),
        np.array(list(map(len, indices))),
        whitener,
        sample.values @ whitener,
        np.array([2 + abs(skew).max(), 5 + 2 * abs(kurtosis).max()]),
    )


def evidence_for_estimates(values: np.ndarray, highest: int) -> tuple[Evidence, np.ndarray]:
    """A few extreme rows make up most of a fourth cumulant's variance, so weights from the same rows are overconfident
    and discount those rows. This takes the jackknife's covariance instead, and gives each row back its leverage.

    Also returns each row's part in the whitened cumulants' error, of shape (rows, cumulants).
    """
    sample = _cumulants(values, highest)
    found = _evidence(values, sample)
    parts = np.vstack([piece.T @ found.whitener for piece in sample.influences()]) / len(values)
    if highest == 2:
        return found, parts
    left_out = parts / np.maximum(1 - np.sum(parts**2, axis=1, keepdims=True), 0.1)
    again = np.linalg.inv(np.linalg.cholesky(np.eye(len(found.order)) + left_out.T @ left_out - parts.T @ parts)).T
    leverage = np.sum((left_out @ again) ** 2, axis=1)
    whitened = (found.whitened + leverage @ parts) @ again
    return found._replace(whitener=found.whitener @ again, whitened=whitened), parts @ again
