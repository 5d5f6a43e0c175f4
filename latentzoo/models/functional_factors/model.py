from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np

from latentzoo.core.fields import is_glob
from latentzoo.core.model import Model
from latentzoo.data.column import Role
from latentzoo.errors import InputError
from latentzoo.identification import support
from latentzoo.models.functional_factors import (
    basis,
    checks,
    collapsed,
    design,
    generative,
    latents,
    parts,
    plots,
    predictive,
    results,
    simulation,
)
from latentzoo.models.functional_factors.design import Design
from latentzoo.priors import Prior


@dataclass(frozen=True)
class FunctionalFactors(Model[Design]):
    """Hidden processes over time, seen through channels with unknown response curves.

    Args:
        factors: The channels that each factor drives. A channel may belong to several.
        time: Numbers or dates, in any order and at any spacing.
        subject: A column that tells independent series apart. They share links and lengthscales.
        link: For a channel with several factors: a "surface" over them, or a curve of one "index".
        noise_floor: The least noise sd, as a share of a channel's sd. Without it a factor can copy a channel.
        drift: Whether each channel's noise also has a part that persists. False is the paper's model.
        season: One or more periods over which the factors repeat: numbers or, for dates, "1D", "1W", "1Y" and the like.
        covariates: Columns that act on each channel linearly.

    Raises:
        InputError: If a field has the wrong type, or the fields contradict each other or cannot identify the model.
    """

    factors: Mapping[str, Sequence[str]]
    time: str
    subject: str | None = None
    link: Literal["surface", "index"] = "surface"
    noise_floor: float = 0.02
    drift: bool = True
    season: float | str | Sequence[float | str] = ()
    covariates: Sequence[str] = ()

    name = "functional-factors"
    column_fields = ("factors", "covariates")
    predictor_fields = ("covariates",)
    integrated = ("coef",)
    revises_prior = True
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "lengthscale": Prior("LogNormal", mu=0, sigma=1.5),
        "rough_odds": Prior("LogNormal", mu=-1.5, sigma=2.5),
        "trend": Prior("StudentT", nu=3, sigma=0.5),
        "season": Prior("StudentT", nu=3, sigma=1),
        "noise": Prior("LogNormal", mu=-2, sigma=1.2),
        "drift_sd": Prior("LogNormal", mu=-2, sigma=1.2),
        "drift_timescale": Prior("LogNormal", mu=0, sigma=1),
        "coef": Prior("Normal", sigma=1),
        # Links shrink toward straight. A prior that insists on curves lets a factor fold back on itself.
        "link_amplitude": Prior("LogNormal", mu=-2, sigma=1),
        "link_lengthscale": Prior("LogNormal", mu=0.3, sigma=0.3),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.001 <= self.noise_floor < 1:
            raise InputError(f"`noise_floor` must lie between 0.001 and 1, not {self.noise_floor}.")
        if self.prior("coef").number("mu", 0):
            raise InputError("The prior for 'coef' must have a mean of 0.")
        if not any(map(is_glob, self.channels)):
            design.require_identification(self)

    @property
    def channels(self) -> list[str]:
        return list(dict.fromkeys(name for members in self.factors.values() for name in members))

    @property
    def seasons(self) -> Sequence[float | str]:
        return [self.season] if isinstance(self.season, str | float | int) else self.season

    @property
    def q(self) -> np.ndarray:
        """Shape (channels, factors)."""
        return np.array([[name in members for members in self.factors.values()] for name in self.channels])

    def without(self, channels: Sequence[str]) -> Self | None:
        """For a remedy: without as many of those channels, in their order, as leaves each factor resting on three."""
        found, least = self, np.minimum(support(self.q), 3)
        for channel in channels:
            fewer = found.amended(
                factors={name: [x for x in own if x != channel] for name, own in found.factors.items()}
            )
            found = fewer if fewer and np.all(support(fewer.q) >= least) else found
        return None if found is self else found

    def equations(self) -> str:
        argument = "its factors at t" if self.link == "surface" else "index_weight . its factors at t"
        others = " + coef . covariates" * bool(self.covariates) + " + drift(t)" * self.drift
        drift = "drift ~ Ornstein-Uhlenbeck process (drift_sd, drift_timescale)" if self.drift else "No drift"
        pattern = "trend + season" if self.seasons else "trend"
        return f"""channel(t) = link({argument}){others} + Normal(0, sigma), sigma^2 = {self.noise_floor:g}^2 + noise^2
            factor = {pattern} + GP over {self.time} (Matern 3/2 blended with 1/2 by roughness)
            link ~ constant + line + GP (squared exponential, link_amplitude, link_lengthscale)
            {drift}"""

    def constraints(self) -> str:
        return """The channels of each factor have no other factor in common (Theorem 1).
            A factor is known up to a monotone warp, which the priors pick by preferring straight links.
            It has mean 0 and variance 1 over the rows, and rises with its most nearly linear channel."""

    def priors_in_force(self) -> list[str]:
        present = {
            "season": self.seasons,
            "coef": self.covariates,
            "drift_sd": self.drift,
            "drift_timescale": self.drift,
        }
        return [name for name in self.default_priors if present.get(name, True)]

    def columns_used(self) -> list[tuple[str, Role]]:
        subject: list[tuple[str, Role]] = [(self.subject, "subject")] if self.subject else []
        return [*((name, "measured") for name in self.channels), (self.time, "time"), *subject]

    def tables(self) -> dict[str, Callable]:
        return {"channels": results.channels, "factors": results.factors, "links": results.links}

    def plots(self) -> dict[str, Callable]:
        surfaces = {"surfaces": plots.surfaces} if self.link == "surface" and self.q.sum(axis=1).max() > 1 else {}
        return {"channels": plots.channels, "factors": plots.factors, "links": plots.links, **surfaces}

    simulate = classmethod(simulation.simulate)
    design = design.learn
    parameters = generative.parameters
    generative = generative.build
    target = collapsed.target
    revise = basis.revise
    as_fine_as = basis.as_fine_as
    joined = parts.joined
    parts = parts.parts
    complete = collapsed.complete
    quantities = results.quantities
    answer = results.answer
    headline = results.headline
    checks = checks.checks
    future_rows = latents.future_rows
    scores = latents.scores
    predict = latents.predict
    prior_point = predictive.prior_point
    match = predictive.match
    errors = predictive.errors
    predictive = predictive.predictive
