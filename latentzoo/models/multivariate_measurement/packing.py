"""The data as the kernel takes them."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from latentzoo.kernels import lanes
from latentzoo.models.multivariate_measurement.design import Design, ramps
from latentzoo.models.patterns import Patterns

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement


class MeasurementData(NamedTuple):
    """The fields up to `pointwise` are those of `summed.Rows`."""

    values: np.ndarray
    weight: np.ndarray
    edges: np.ndarray
    present: np.ndarray
    cross: np.ndarray
    pointwise: np.ndarray
    block_edges: np.ndarray
    eta: np.ndarray
    """Of the errors' and the factors' correlations."""
    nodes: np.ndarray
    ramps: np.ndarray
    """(nodes, 4)"""
    pinned: np.ndarray
    """(factors, columns): for factors whose rotation the data leave open, the loadings to hold it at; else 0."""


def pack(model: MultivariateMeasurement, design: Design, values: np.ndarray) -> tuple[MeasurementData, np.ndarray]:
    """Also returns the place of each row."""
    patterns = Patterns.of(values)
    edges, place = np.cumsum([0, *map(lanes.padded, patterns.counts)]), np.empty(len(values), int)
    for start, rows in zip(edges, patterns.rows):
        place[rows] = start + np.arange(len(rows))
    cells, weight = np.zeros((edges[-1], values.shape[1])), np.zeros(edges[-1])
    cells[place], weight[place] = np.nan_to_num(values), 1
    open_ = design.moments.loadings / np.linalg.norm(design.moments.loadings, axis=0) * ~design.identified
    packed = MeasurementData(
        np.ascontiguousarray(cells.reshape(-1, lanes.WIDTH, values.shape[1]).mT),
        weight,
        edges,
        1.0 * np.ascontiguousarray(patterns.present),
        patterns.cross_products(values),
        np.zeros(0),
        np.cumsum([0, *map(len, design.members)]),
        np.array([model.prior(name).number("eta", 1) for name in ("error_correlation", "factor_correlation")]),
        design.nodes,
        ramps(design.nodes),
        np.ascontiguousarray(open_.T * np.sqrt(len(values))),
    )
    return packed, place
