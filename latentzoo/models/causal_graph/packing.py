"""The data as the kernels take them: sample cumulants, and the matrix that whitens their errors."""

from collections.abc import Iterator
from itertools import chain, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from latentzoo.models.causal_graph.adjustment import Rows
from latentzoo.numerics.cumulants import Cumulants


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


def _cumulants(sample: Rows, given: np.ndarray) -> Cumulants:
    """Those that the columns would have if the `given` roots were uncorrelated normals.

    The cumulants of a root with few values are functions of each other, and those that it shares with other columns
    repeat its slopes. So such roots enter only through their slopes, and the rest through their residuals.
    """
    values, weights = sample.centred, sample.survey.weights
    (rows, size), roots = values.shape, values[:, given]
    rest, per_residual = (
        np.setdiff1d(range(size), given).tolist(),
        rows * weights[:, None] * roots @ np.linalg.inv(roots.T * weights @ roots),
    )
    slopes = per_residual.T @ values / rows
    residuals = values - roots @ slopes
    own = Cumulants.of(
        residuals, list(chain(*(combinations_with_replacement(rest, order) for order in (2, 3, 4)))), weights
    )
    if not len(given):
        return own
    crossed, fixed = (
        list(product(given.tolist(), rest)),
        [(root,) * order for root in given.tolist() for order in (2, 3, 4)],
    )
    one, other = np.transpose(list(combinations_with_replacement(rest, 2)))
    explained = np.pad((slopes.T @ slopes)[one, other], (0, len(own.values) - len(one)))

    def pieces() -> Iterator[np.ndarray]:
        start = 0
        for piece in own.influences():
            part, start = slice(start, start + piece.shape[1]), start + piece.shape[1]
            moved = per_residual[part].T[:, None] * residuals[part].T
            through = np.tensordot(slopes, moved, (0, 0))
            piece[: len(one)] += through[one, other] + through[other, one]
            yield np.vstack([piece, moved[:, rest].reshape(len(crossed), -1), np.zeros((len(fixed), piece.shape[1]))])

    covariance = sum(piece @ piece.T for piece in pieces()) / rows**2
    # What is fixed gets a tenth of a mean's error: too little to matter, and enough to keep the posterior round.
    covariance += np.diag(np.pad(np.full(len(fixed), 0.01 / rows), (len(covariance) - len(fixed), 0)))
    found = [own.values + explained, slopes[:, rest].ravel(), np.tile([1.0, 0.0, 0.0], len(given))]
    return Cumulants([*own.indices, *crossed, *fixed], np.concatenate(found), covariance, rows, pieces)


def evidence(rows: Rows, given: np.ndarray) -> Evidence:
    return _evidence(rows.centred, _cumulants(rows, given))


def _evidence(values: np.ndarray, sample: Cumulants) -> Evidence:
    columns, indices = values.shape[1], sample.indices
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


def evidence_for_estimates(rows: Rows, given: np.ndarray) -> tuple[Evidence, np.ndarray]:
    """A few extreme rows make up most of a fourth cumulant's variance, so weights from the same rows are overconfident
    and discount those rows. This takes the jackknife's covariance instead, and gives each row back its leverage.

    Also returns each row's part in the whitened cumulants' error, of shape (rows, cumulants).
    """
    values, sample = rows.centred, _cumulants(rows, given)
    found = _evidence(values, sample)
    parts = np.vstack([piece.T @ found.whitener for piece in sample.influences()]) / len(values)
    left_out = rows.by_cluster(parts / np.maximum(1 - np.sum(parts**2, axis=1, keepdims=True), 0.1))
    again = np.linalg.inv(np.linalg.cholesky(np.eye(len(found.order)) + left_out.T @ left_out - parts.T @ parts)).T
    leverage = np.sum((left_out @ again) ** 2, axis=1)
    whitened = (found.whitened + leverage @ rows.by_cluster(parts)) @ again
    return found._replace(whitener=found.whitener @ again, whitened=whitened), parts @ again
