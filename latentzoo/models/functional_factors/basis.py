"""Whether each link's basis is fine and wide enough for the draws, and a larger one if it is not."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, points, thin
from latentzoo.models.functional_factors import links
from latentzoo.models.functional_factors.design import FIRST_FREQUENCY, Design
from latentzoo.models.functional_factors.starts import rough_coef
from latentzoo.numerics.pairwise import standardised
from latentzoo.numerics.standardise import standardise_draws

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

# The basis may omit this share of a channel's noise variance. Over a group's channels it may omit the second share, or
# as much as the noise of so many cells, which chance could show.
MOST_OMITTED = 0.2
USUAL_OMITTED = 0.02
CHANCE_CELLS = 24
# The first basis is for gentle bends. A link that turns back needs a finer one, to be unsure enough beyond the data.
MOST_CURVATURE = 0.8
# The highest frequency grows by this factor, up to a limit, for a link of one, two and three inputs.
FINER = (1.78, 1.4, 1.2)
MOST_FREQUENCY = (16.0, 5.5, 3.2)
# Inputs must stay this far inside the boundary.
LEAST_ROOM = 0.2
MOST_BOUNDARY = 12.0


def use(model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
    """The share of each channel's noise variance that a finer basis would explain, and how far each group's inputs
    reach.
    """
    series, sample = design.series(model, data), thin(draws, 3)
    sample["paths"] = standardise_draws(sample["paths"])
    finer = replace(design, frequencies=[FINER[g.basis.inputs - 1] * g.basis.frequency for g in design.groups])
    gains, reach = [], []
    for point in points(sample):
        point = {"coef_raw": rough_coef(series)} | point
        taps = links.taps(model.noise_floor, point, series)
        errors = [links.held_out_error(each, point, series, taps) for each in (design, finer)]
        gains.append((errors[0] - errors[1]) / np.maximum(errors[0], 1))
        reach.append([np.max(np.abs(g.inputs(point["paths"], point["index_raw"]))) for g in design.groups])
    return np.maximum(np.median(gains, axis=0), 0), np.median(reach, axis=0)


def _curvature(model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws) -> np.ndarray:
    """The share of each channel's variance that lies in its link, and that no line in the factors explains."""
    series, point = design.series(model, data), points(thin(draws, 1))[0]
    point = {"coef_raw": rough_coef(series)} | point | {"paths": standardised(point["paths"])}
    point = links.fit_weights(design, point, series, links.taps(model.noise_floor, point, series))
    fitted, paths = links.evaluate(design, point, point["paths"]), point["paths"]
    return np.var(fitted - paths @ np.linalg.lstsq(paths, fitted)[0], axis=0)


def revise(model: FunctionalFactors, design: Design, data: pd.DataFrame, draws: Draws, margin: float) -> Design | None:
    (omitted, reaches), frequencies, boundaries = use(model, design, data, draws), [], []
    curvature = _curvature(model, design, data, draws)
    for group, reach in zip(design.groups, reaches.tolist()):
        own, basis = margin * omitted[group.channels], group.basis
        is_coarse = own.max() > MOST_OMITTED or own.mean() > max(USUAL_OMITTED, CHANCE_CELLS / (len(own) * len(data)))
        is_coarse |= basis.frequency == FIRST_FREQUENCY and margin * curvature[group.channels].max() > MOST_CURVATURE
        finer = min(basis.frequency * FINER[basis.inputs - 1], MOST_FREQUENCY[basis.inputs - 1])
        frequencies.append(finer if is_coarse else basis.frequency)
        is_cramped = reach + margin * LEAST_ROOM > basis.boundary
        boundaries.append(min(reach + 1.2, MOST_BOUNDARY) if is_cramped else basis.boundary)
    if (frequencies, boundaries) == (design.frequencies, design.boundaries):
        return None
    return replace(design, frequencies=frequencies, boundaries=boundaries)


def as_fine_as(model: FunctionalFactors, design: Design, revised: Design) -> Design:
    """Each group takes the basis of the one that its first channel was in, if that had as many inputs."""
    old = {revised.channels.names[j]: group.basis for group in revised.groups for j in group.channels}
    pairs = [(old.get(design.channels.names[g.channels[0]], g.basis), g.basis) for g in design.groups]
    bases = [was if was.inputs == own.inputs else own for was, own in pairs]
    return replace(design, boundaries=[b.boundary for b in bases], frequencies=[b.frequency for b in bases])
