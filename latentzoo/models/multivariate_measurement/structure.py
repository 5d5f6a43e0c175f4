"""The matrices and curves that a draw stands for. Leading axes are draws."""

from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from latentzoo.core.records import Draws, Point
from latentzoo.likelihoods.mixture import Mixture
from latentzoo.likelihoods.nodes import Nodes
from latentzoo.models.multivariate_measurement.design import Design, ramps
from latentzoo.numerics import lanes
from latentzoo.priors.correlation import correlation_factor
from latentzoo.priors.sources import Law, law


def factor_law(design: Design, draws: Draws) -> Law:
    """Of the part of each factor that the covariates leave. For arrays, traced or not, and tensors.

    Correlated factors share normal noise. Where their components hold too little of it, more is blended in.
    """
    own = law(draws["source_odds"], draws["source_gap"], design.components, draws["source_tilt"])
    if not design.correlated:
        return own
    narrowest = (own.spread**-16).sum(axis=-1) ** (-1 / 8)
    kept = draws.get("kept_share", (1 + ((1 - 0.95 * narrowest) / own_shares(design, draws)) ** 16) ** (-1 / 16))[
        ..., None
    ]
    return Law(own.weight, own.location * kept**0.5, (own.spread**2 * kept + 1 - kept) ** 0.5)


def factor_correlation(design: Design, draws: Draws) -> Any:
    """Given the covariates."""
    count, free = len(design.factors), draws["factor_correlation_raw"]
    root = correlation_factor(free, *([count] if design.correlated else [1] * count))
    return root @ root.mT


def own_shares(design: Design, draws: Draws) -> Any:
    """About the most of each factor's variance that can be its own, and leave the rest positive definite.

    The trace of a high power bounds the eigenvalue that decides that.
    """
    count, inverse = len(design.factors), list[Any]()
    root = correlation_factor(draws["factor_correlation_raw"], count)
    for k in range(count):
        earlier = sum(root[..., k, m, None] * row for m, row in enumerate(inverse))
        inverse.append((np.eye(count)[k] - earlier) / root[..., k, k, None])
    precision = sum(row[..., None] * row[..., None, :] for row in inverse)
    unexplained = 1 / (precision * np.eye(count)).sum(axis=-1)
    power = precision * unexplained[..., None]
    for _ in range(5):
        power = power @ power
    return unexplained * (power * np.eye(count)).sum(axis=-1).sum(axis=-1, keepdims=True) ** (-1 / 32)


def error_root(design: Design, draws: Draws) -> Any:
    return draws["error_sd_raw"][..., None] * correlation_factor(
        draws["error_correlation_raw"], *map(len, design.members)
    )


def error_covariance(design: Design, draws: Draws) -> np.ndarray:
    root = error_root(design, draws)
    return root @ root.mT


def links(design: Design, draws: Draws, x: Any) -> Any:
    """Shape (..., blocks, values, factors): what each block sees of factor values (values, factors or 1).

    For arrays, traced or not, and tensors.
    """
    slopes, blocks = draws["link_slope"], np.eye(len(design.members))
    if not len(design.nodes):
        return np.ones((*slopes.shape[:-3], len(blocks), 1, len(design.factors))) * x
    curves = (ramps(x) * (slopes / slopes.mean(axis=-1, keepdims=True))[..., None, :, :]).sum(axis=-1)
    is_curved = 1 - blocks[0] - blocks[-1] * bool(design.outcome)
    own = curves[..., np.maximum(np.cumsum(is_curved, dtype=int) - 1, 0), :, :]
    return (1 - is_curved)[:, None, None] * x + own * is_curved[:, None, None]


def node_weights(design: Design, draws: Draws) -> Any:
    """Shape (..., factors, nodes), for the grid over which curved links are summed.

    They add up to 1, or a narrow component would gain likelihood without bound by sitting on a node.
    """
    density = factor_law(design, draws).density(design.nodes) + 1e-200
    return density / density.sum(axis=-1, keepdims=True)


def on_nodes(design: Design, point: Point) -> Nodes:
    """Under curved links, the columns as a sum of one shift for each factor's node, and normal noise."""
    loading = point["loading_raw"]
    shifts = links(design, point, design.nodes[:, None])[design.block].T * loading.T[:, None]
    shifts = shifts + np.eye(len(shifts))[0][:, None, None] * point["intercept_raw"]
    return Nodes(error_covariance(design, point), shifts.reshape(-1, len(loading)), np.log(node_weights(design, point)))


def combinations(design: Design, options: int) -> tuple[np.ndarray, np.ndarray]:
    """An index into (factors, options) of shape (combinations, factors), with every choice for each factor."""
    count = len(design.factors)
    return np.arange(count), np.array(list(product(range(options), repeat=count)))


def mixture(design: Design, point: Point) -> Mixture:
    """Under straight links, the factors as one mixture of normals."""
    own, (factor, chosen) = factor_law(design, point), combinations(design, design.components)
    count, size = lanes.padded(len(chosen)), len(factor)
    padding, chosen = np.where(np.arange(count) < len(chosen), 0.0, -1e3), np.resize(chosen, (count, size))
    within = np.repeat((factor_correlation(design, point) + 0 * own.spread[:, :1])[..., None], count, axis=-1)
    within[factor, factor] = (own.spread**2)[factor, chosen].T
    return Mixture(
        error_covariance(design, point),
        point["loading_raw"],
        column_coef(point),
        np.log(own.weight)[factor, chosen].sum(axis=1) + padding,
        own.location[factor, chosen].T[:, None],
        within,
    )


def column_coef(point: Point) -> Any:
    """(columns, regressors): the whole effects, through the factors and beside them."""
    return np.column_stack([point["intercept_raw"], point["coef_raw"].T])


def link_moments(design: Design, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd of what each block sees of each factor: (..., blocks, factors)."""
    if not len(design.nodes):
        shape = (*draws["source_odds"].shape[:-2], len(design.members), len(design.factors))
        return np.zeros(shape), np.ones(shape)
    weight, seen = node_weights(design, draws).mT[..., None, :, :], links(design, draws, design.nodes[:, None])
    mean = np.sum(weight * seen, axis=-2)
    return mean, np.sqrt(np.sum(weight * seen**2, axis=-2) - mean**2)


def unit_loadings(design: Design, draws: Draws) -> np.ndarray:
    """For links of variance 1."""
    return draws["loading_raw"] * link_moments(design, draws)[1][..., design.block, :]


def signal(design: Design, point: Point, factors: np.ndarray) -> np.ndarray:
    """The standardised columns without their errors and covariates, at factors (rows, factors)."""
    seen, loading = links(design, point, factors), point["loading_raw"]
    return point["intercept_raw"] + np.hstack([own @ loading[members].T for own, members in zip(seen, design.members)])


class Reported(NamedTuple):
    """The factors as they are reported: with the covariates' part, of variance 1, and turned to their `direction`.

    Such a factor is coef . covariates + scale * the sampled one. Columns and covariates are standardised.
    """

    scale: np.ndarray
    coef: np.ndarray
    """(covariates, factors)"""
    loading: np.ndarray
    direct: np.ndarray
    """(covariates, columns)"""
    correlation: np.ndarray

    @classmethod
    def of(cls, design: Design, draws: Draws) -> Self:
        loading, whole, measured = unit_loadings(design, draws), draws["coef_raw"], design.measured
        coef = whole[..., : len(design.factors)]
        if design.predictors.terms:
            errors, own = error_covariance(design, draws)[..., measured, measured], loading[..., measured, :]
            solved = np.linalg.solve(errors, own)
            coef = whole[..., measured] @ solved @ np.linalg.inv(own.mT @ solved)
        covariance = coef.mT @ design.predictor_correlation @ coef + factor_correlation(design, draws)
        scale = draws.get("direction", 1.0) / np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))
        by_column, direct = scale[..., None, :], whole - coef @ loading.mT
        return cls(scale, coef * by_column, loading / by_column, direct, covariance * by_column * by_column.mT)

    def shares(self, design: Design, draws: Draws) -> np.ndarray:
        """Of the measured columns' variance, by factor. What two factors share goes half to each, so that they
        add up.
        """
        parts = self.loading * (self.loading @ self.correlation)
        beside = np.sum(design.predictor_correlation @ self.direct * self.direct, axis=-2)
        beside += 2 * np.sum(design.predictor_correlation @ self.direct * (self.coef @ self.loading.mT), axis=-2)
        variance = parts.sum(axis=-1) + beside + draws["error_sd_raw"] ** 2
        return np.mean((parts / variance[..., None])[..., design.measured, :], axis=-2)
