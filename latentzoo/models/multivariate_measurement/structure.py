"""The matrices and curves that a draw stands for. Leading axes are draws."""

from itertools import product
from typing import Any

import numpy as np

from latentzoo.core.records import Draws, Point
from latentzoo.likelihoods.mixture import Mixture
from latentzoo.models.multivariate_measurement.design import Design, ramps
from latentzoo.priors.correlation import correlation_factor
from latentzoo.priors.sources import Law, law


def factor_law(draws: Draws) -> Law:
    return law(draws["source_odds"], draws["source_gap"], draws["source_odds"].shape[-1])


def within_components(draws: Draws) -> np.ndarray:
    """The covariance of the factors, given their components."""
    spread, free = factor_law(draws).spread, draws["factor_correlation_raw"]
    count = spread.shape[-1]
    root = spread[..., None] * (correlation_factor(free, count) if free.size else np.eye(count))
    return root @ root.mT


def factor_correlation(draws: Draws) -> np.ndarray:
    within = within_components(draws)
    return np.where(np.eye(within.shape[-1], dtype=bool), 1.0, within)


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
    return (
        blocks[0][:, None, None] * x + curves[..., [0, *range(len(blocks) - 1)], :, :] * (1 - blocks[0])[:, None, None]
    )


def nodes(design: Design, point: Point) -> tuple[Any, Any]:
    """Shape (factors, nodes): the values over which each factor is summed, and their weights.

    These are its components' locations or, under curved links, a grid.
    """
    own = factor_law(point)
    if not len(design.nodes):
        return own.location, own.weight
    return np.tile(design.nodes, (len(design.factors), 1)), (own.density(design.nodes) + 1e-200) * (
        design.nodes[1] - design.nodes[0]
    )


def mixture(design: Design, point: Point) -> Mixture:
    """The columns as a sum of one shift for each factor's node, and normal noise."""
    (location, weight), loading, covariance = (
        nodes(design, point),
        point["loading_raw"],
        error_covariance(design, point),
    )
    if not len(design.nodes):
        covariance = covariance + loading @ within_components(point) @ loading.T
    shifts = links(design, point, location.T)[design.block].T * loading.T[:, None]
    shifts = shifts + np.eye(len(location))[0][:, None, None] * point["intercept_raw"]
    return Mixture(covariance, shifts.reshape(-1, len(loading)), np.log(weight))


def link_moments(design: Design, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The mean and sd of what each block sees of each factor: (..., blocks, factors)."""
    if not len(design.nodes):
        shape = (*draws["source_odds"].shape[:-2], len(design.members), len(design.factors))
        return np.zeros(shape), np.ones(shape)
    weight = factor_law(draws).density(design.nodes).mT[..., None, :, :] * (design.nodes[1] - design.nodes[0])
    seen = links(design, draws, design.nodes[:, None])
    mean = np.sum(weight * seen, axis=-2)
    return mean, np.sqrt(np.sum(weight * seen**2, axis=-2) - mean**2)


def unit_loadings(design: Design, draws: Draws) -> np.ndarray:
    """For links of variance 1."""
    return draws["loading_raw"] * link_moments(design, draws)[1][..., design.block, :]


def signal(design: Design, point: Point, factors: np.ndarray) -> np.ndarray:
    """The standardised columns without their errors, at factors (rows, factors)."""
    seen, loading = links(design, point, factors), point["loading_raw"]
    return point["intercept_raw"] + np.hstack([own @ loading[members].T for own, members in zip(seen, design.members)])


def combinations(design: Design, point: Point) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The factors as a normal mixture: its locations (combinations, factors), log weights and common covariance."""
    (location, weight), count = nodes(design, point), len(design.factors)
    within = within_components(point) * (not len(design.nodes))
    chosen = np.arange(count), np.array(list(product(range(weight.shape[1]), repeat=count)))
    return location[chosen], np.log(weight[chosen]).sum(axis=1), within
