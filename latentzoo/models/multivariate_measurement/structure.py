"""The matrices and curves that a draw stands for. Leading axes are draws."""

from itertools import product

import numpy as np

from latentzoo.models.multivariate_measurement.design import Design, ramps
from latentzoo.models.records import Draws, Point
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


def error_covariance(design: Design, draws: Draws) -> np.ndarray:
    sd = draws["error_sd_raw"]
    root = np.zeros((*sd.shape, sd.shape[-1]))
    pieces = np.split(
        draws["error_correlation_raw"],
        np.cumsum([len(x) * (len(x) - 1) // 2 for x in design.members]),
        axis=-1,
    )
    for members, free in zip(design.members, pieces):
        root[..., members[:, None], members] = correlation_factor(free, len(members))
    root *= sd[..., None]
    return root @ root.mT


def links(design: Design, draws: Draws, x: np.ndarray) -> np.ndarray:
    """Shape (..., blocks, values, factors): what each block sees of factor values (values, factors or 1)."""
    slopes = draws["link_slope"]
    seen = np.empty((*slopes.shape[:-3], len(design.members), len(x), slopes.shape[-2]))
    seen[...] = x
    if slopes.size:
        seen[..., 1:, :, :] = np.sum(
            ramps(x) * (slopes / slopes.mean(axis=-1, keepdims=True))[..., None, :, :], axis=-1
        )
    return seen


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
    own, count = factor_law(point), len(design.factors)
    weight, location, within = own.weight, own.location, within_components(point)
    if len(design.nodes):
        weight, location, within = (
            own.density(design.nodes) + 1e-200,
            np.tile(design.nodes, (count, 1)),
            0 * within,
        )
    chosen = np.arange(count), np.array(list(product(range(weight.shape[1]), repeat=count)))
    return location[chosen], np.log(weight[chosen]).sum(axis=1), within
