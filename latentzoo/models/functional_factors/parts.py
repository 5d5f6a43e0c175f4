"""Factors that share no channel, directly or through others, have independent posteriors, and are sampled apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse.csgraph import connected_components

from latentzoo.core.records import Draws, Result
from latentzoo.data.scaling import Scaling
from latentzoo.models.functional_factors.design import Design

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

BY_FACTOR = {"lengthscale_raw": 1, "rough_odds": 1, "pattern": 1, "path_mean": 1, "path_log_sd": 1, "paths": 2}
"""Their axes of factors. All other draws end in an axis of channels, or run through the groups."""


def parts(model: FunctionalFactors, design: Design) -> list[tuple[FunctionalFactors, Design]]:
    count, part = connected_components(design.q.T @ design.q)
    found = []
    for has_factor in np.arange(count)[:, None] == part:
        factors, has_channel = np.array(design.factors)[has_factor].tolist(), design.q[:, has_factor].any(axis=1)
        bases, scaling = [g.basis for g in design.groups if has_factor[g.factors[0]]], design.channels
        own = replace(
            design,
            channels=Scaling(
                np.array(scaling.names)[has_channel].tolist(), scaling.center[has_channel], scaling.scale[has_channel]
            ),
            factors=factors,
            q=design.q[has_channel][:, has_factor],
            boundaries=[basis.boundary for basis in bases],
            frequencies=[basis.frequency for basis in bases],
        )
        found.append((replace(model, factors={name: model.factors[name] for name in factors}), own))
    return found


def joined(model: FunctionalFactors, design: Design, results: Sequence[Result]) -> tuple[Design, Draws]:
    factors = [name for result in results for name in result.design.factors]
    channels = [name for result in results for name in result.design.channels.names]
    by_first = {x.design.channels.names[g.channels[0]]: (g, x.draws) for x in results for g in x.design.groups}
    groups = [by_first[design.channels.names[g.channels[0]]] for g in design.groups]
    draws = {
        "link_weights": np.hstack([own["link_weights"][:, g.weights] for g, own in groups]),
        "index_raw": np.hstack([own["index_raw"][:, g.mixture or slice(0)] for g, own in groups]),
    }
    for name in [name for name in results[0].draws if name not in draws]:
        axis, has, wanted = (
            (BY_FACTOR[name], factors, design.factors) if name in BY_FACTOR else (-1, channels, design.channels.names)
        )
        values = np.concatenate([result.draws[name] for result in results], axis=axis)
        draws[name] = np.take(values, list(map(has.index, wanted)), axis=axis) if values.shape[axis] else values
    bases = [g.basis for g, _ in groups]
    return replace(design, boundaries=[b.boundary for b in bases], frequencies=[b.frequency for b in bases]), draws
