"""The data as the kernel takes them. Rows run along the last axis, padded with empty ones."""

from typing import NamedTuple

import numpy as np

from latentzoo.kernels import lanes
from latentzoo.models.functional_factors.design import Design, Series


class FunctionalData(NamedTuple):
    """Channels are listed group by group."""

    distances: np.ndarray
    kind: np.ndarray
    values: np.ndarray
    """(channels, rows), 0 where missing."""
    present: np.ndarray
    channel: np.ndarray
    """The place of each listed channel among the parameters."""
    groups: np.ndarray
    """(groups + 1, 5): the first channel, basis function, factor and index weight of each; its inputs."""
    factors: np.ndarray
    orders: np.ndarray
    """(basis functions, 3)"""
    squared_frequency: np.ndarray
    constants: np.ndarray
    """The boundary and the noise floor."""
    noise: np.ndarray
    """If not empty, these standard normals become a draw of the links' weights, and nothing else is computed."""


def pack(design: Design, series: Series, floor: float) -> FunctionalData:
    groups = design.groups
    channel = np.concatenate([group.channels for group in groups])
    values = np.full((len(channel), lanes.padded(len(series.values))), np.nan)
    values[:, : len(series.values)] = series.values.T[channel]
    sizes = [[len(g.channels), len(g.basis.orders), len(g.factors), len(g.factors) * bool(g.mixture)] for g in groups]
    table = np.column_stack([np.cumsum([[0] * 4, *sizes], axis=0), [*(g.basis.inputs for g in groups), 0]])
    return FunctionalData(
        *series.lags,
        np.nan_to_num(values),
        1.0 * ~np.isnan(values),
        channel,
        np.ascontiguousarray(table),
        np.concatenate([group.factors for group in groups]),
        np.vstack([np.pad(group.basis.orders, ((0, 0), (0, 3 - group.basis.inputs))) for group in groups]),
        np.concatenate([group.basis.squared_frequency for group in groups]),
        np.array([design.boundary, floor]),
        np.zeros(0),
    )
