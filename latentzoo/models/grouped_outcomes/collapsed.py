"""The form of GroupedOutcomes that `fit` samples."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Point, Target, packed
from latentzoo.models.grouped_outcomes import explicit, kernel, kernel_complete, packing
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.generative import coefficients, parameters
from latentzoo.models.grouped_outcomes.kernel_covariance import Grouped
from latentzoo.models.grouped_outcomes.starts import start
from latentzoo.models.grouped_outcomes.structure import direct_sds, domain_root, matrices, measurement

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def target(model: GroupedOutcomes, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    if design.explicit:
        return explicit.target(model, design, data, rng)
    point = start(model, design, data)
    shaken = point | {"loading_raw": point["loading_raw"] * rng.lognormal(0, 0.5, point["loading_raw"].shape)}
    general = packing.pack(model, design, data)
    condensed = packing.condense(model, design, general)
    likelihood = kernel_complete.likelihood if condensed else kernel.likelihood
    return Target(
        parameters(model, design),
        partial(natural, model, design),
        likelihood,
        condensed or general,
        [point, shaken],
        is_cheap=bool(condensed),
    )


def natural(model: GroupedOutcomes, design: Design, point: Point) -> Grouped:
    """For one point, or for draws."""
    root, own_sd = domain_root(model, design, point), packing.fixed_sds(model, design)
    own_sd = own_sd + np.eye(len(own_sd), len(design.predictors.terms), -1) @ direct_sds(model, design, point)
    return Grouped(*measurement(model, design, point), root @ root.mT, own_sd)


def complete(
    model: GroupedOutcomes, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator
) -> Draws:
    """Signs need no rule: whatever is reported is scaled by a marker."""
    if design.explicit:
        return explicit.complete(model, design, draws, rng)
    general, count = packing.pack(model, design, data), len(draws["sigma_raw"])
    units, at = rng.standard_normal((count, len(general.prior_mean))), natural(model, design, draws)
    at = packed(Grouped(*(np.broadcast_to(part, (count, *part.shape[-axes:])) for part, axes in zip(at, (1, 1, 2, 2)))))
    if not (condensed := packing.condense(model, design, general)):
        each = map(Grouped._make, zip(*at))
        return with_units(
            model, design, draws, np.array([kernel.draw_units(own, general, z) for own, z in zip(each, units)])
        )

    # Matheron's rule: draw from the prior, then correct by how far its estimates fall from the real ones.
    m, root = matrices(model, design, with_units(model, design, draws, units)), domain_root(model, design, draws)
    shared = rng.standard_normal((count, len(condensed.spread), root.shape[-1])) @ root.mT
    errors = (
        shared[..., design.domain] * at.loading[:, None] + rng.standard_normal(m.regression.shape) * at.sigma[:, None]
    )
    solved = np.ascontiguousarray(condensed.estimate - m.regression - np.linalg.cholesky(condensed.spread) @ errors)
    kernel_complete.solve(at, condensed, solved)
    cell, places = (slice(None), general.regressor, general.outcome), np.eye(units.shape[1])
    units += general.prior_mean + (solved * at.own_sd)[cell] @ places[general.own]
    units += (solved[cell] * general.common_sd * at.loading[:, general.outcome]) @ places[general.common]
    return with_units(model, design, draws, units)


def with_units(model: GroupedOutcomes, design: Design, draws: Draws, units: np.ndarray) -> Draws:
    """Add the integrated coefficients, given in units of their prior sds."""
    table = coefficients(model, design)
    pieces = np.split(units * packing.unit_priors(model, design)[1], np.cumsum([p.size for p in table]), axis=1)
    return draws | {p.name: piece.reshape(len(units), *p.shape) for p, piece in zip(table, pieces)}
