"""The data as the kernel takes them. Rows run along the last axis, padded with empty ones."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from latentzoo.models.functional_factors.design import Design, Series
from latentzoo.numerics import lanes
from latentzoo.numerics.lanes import WIDTH


class FunctionalData(NamedTuple):
    """Channels are listed group by group."""

    distances: np.ndarray
    kind: np.ndarray
    gaps: np.ndarray
    waves: np.ndarray
    covariates: np.ndarray
    values: np.ndarray
    """(batches, rows, lanes), 0 where missing. A batch holds up to eight channels of one group."""
    present: np.ndarray
    batch_edges: np.ndarray
    channel_edges: np.ndarray
    input_edges: np.ndarray
    basis_edges: np.ndarray
    weight_edges: np.ndarray
    """(groups + 1): where each group's batches, channels, inputs, basis functions and weights begin."""
    orders: np.ndarray
    """(basis functions, 3)"""
    boundaries: np.ndarray


def pack(design: Design, series: Series) -> FunctionalData:
    groups, terms = design.groups, len(design.predictors.terms)
    batches = [np.split(g.channels, range(WIDTH, len(g.channels), WIDTH)) for g in groups]
    values = np.full((sum(map(len, batches)), lanes.padded(len(series.values)), WIDTH), np.nan)
    for own, channels in zip(values, chain(*batches)):
        own[: len(series.values), : len(channels)] = series.values[:, channels]
    sizes = [
        [
            len(own),
            len(g.channels),
            g.basis.inputs,
            len(g.basis.orders),
            len(g.channels) * (len(g.basis.orders) + terms),
        ]
        for g, own in zip(groups, batches)
    ]
    batch_edges, channel_edges, input_edges, basis_edges, weight_edges = np.cumsum([[0] * 5, *sizes], axis=0).T.copy()
    return FunctionalData(
        series.lags.distances,
        series.lags.kind,
        lanes.padded_rows(series.gaps, 1e9),
        lanes.padded_rows(series.waves),
        lanes.padded_rows(series.covariates),
        np.nan_to_num(values),
        1.0 * ~np.isnan(values),
        batch_edges,
        channel_edges,
        input_edges,
        basis_edges,
        weight_edges,
        np.vstack([np.pad(group.basis.orders, ((0, 0), (0, 3 - group.basis.inputs))) for group in groups]),
        np.array(design.boundaries),
    )
