"""The form that `fit` samples where the coefficients do not integrate out, or are too many for that.

The likelihood sees only total effects, so those are sampled under their marginal prior, and their split into domain and
direct effects is drawn afterwards. To move well whether the data are strong or weak, the sampler writes

    total = loading * domain_effect + step * direct_effect_free,

where `step` is about a direct effect's sd given the rest. That is one number too many for each domain. Its density
given the totals is swapped for one under which `direct_effect_free` is standard normal along it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Point, Target
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.starts import start, start_coefficients
from latentzoo.models.grouped_outcomes.structure import direct_sds, has_direct, measurement

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


class Split(NamedTuple):
    """Of the outcomes that have direct effects, and of their domains. Terms run along the last axis but one."""

    loading: Any
    membership: np.ndarray
    prior_sd: Any
    step: Any
    precision: Any
    shift: Any
    """Given the totals, a domain effect has this precision, and lies this far from the sampler's on average."""

    @classmethod
    def of(cls, model: GroupedOutcomes, design: Design, free: Point) -> Split:
        direct, prior = has_direct(model, design), model.prior("domain_effect")
        loading, sd = (
            measurement(model, design, free)[0][..., None, direct],
            direct_sds(model, design, free)[..., direct],
        )
        membership, domains = design.membership[direct], direct @ design.membership > 0
        step = (1 / sd**2 + design.standard_errors[:, direct] ** -2) ** -0.5
        own = prior.number("sigma", 1) ** -2
        precision = own + (loading / sd) ** 2 @ membership
        score = (loading * step * free["direct_effect_free"] / sd**2) @ membership
        score = score + own * (prior.number("mu", 0) - free["domain_effect_raw"])
        return cls(
            loading, membership[:, domains], sd, step, precision[..., domains], (score / precision)[..., domains]
        )


def target(model: GroupedOutcomes, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
    parts, point, options = model.composition(design), start(model, design, data), {}
    point |= start_coefficients(model, design, data, point)

    def natural(free: Point, of_point: Any = parts.natural) -> Any:
        split = Split.of(model, design, free)
        return of_point(free | {"direct_effect_raw": split.step * free["direct_effect_free"] / split.prior_sd})

    def log_prior(free: Point) -> Any:
        s, z = Split.of(model, design, free), free["direct_effect_free"]
        ratio, spare = s.step / s.prior_sd, (s.loading / s.step) ** 2 @ s.membership
        swap = (
            s.precision * s.shift**2
            - ((s.loading / s.step * z) @ s.membership) ** 2 / spare
            + np.log(spare / s.precision)
        )
        return (np.log(ratio) - (ratio * z) ** 2 / 2).sum() + swap.sum() / 2

    if has_direct(model, design).any():
        free = [
            replace(p, name="direct_effect_free", prior=None) if p.name == "direct_effect_raw" else p
            for p in parts.parameters
        ]
        parts, options = replace(parts, parameters=free, natural=natural), {"log_factor": log_prior}
        point["direct_effect_free"] = point["direct_effect_raw"]
    return parts.target(design.usable(data), [point], model.survey(data), rng, **options)


def complete(model: GroupedOutcomes, design: Design, draws: Draws, rng: np.random.Generator) -> Draws:
    if not (direct := has_direct(model, design)).any():
        return draws
    s, effect = Split.of(model, design, draws), draws["domain_effect_raw"].copy()
    move = s.shift + rng.standard_normal(s.shift.shape) / np.sqrt(s.precision)
    effect[..., direct @ design.membership > 0] += move
    rest = {name: x for name, x in draws.items() if name != "direct_effect_free"}
    own = s.step * draws["direct_effect_free"] - s.loading * (move @ s.membership.T)
    return rest | {"domain_effect_raw": effect, "direct_effect_raw": own / s.prior_sd}
