from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pandas as pd

from latentzoo.core.fields import is_glob
from latentzoo.core.model import Model
from latentzoo.data.column import Role
from latentzoo.errors import InputError
from latentzoo.models.functional_factors import (
    checks,
    collapsed,
    design,
    generative,
    latents,
    plots,
    predictive,
    results,
    simulation,
    starts,
)
from latentzoo.models.functional_factors.design import Design
from latentzoo.priors import Prior


@dataclass(frozen=True)
class FunctionalFactors(Model[Design]):
    """Smooth hidden processes over time, seen through channels with unknown response curves.

    Args:
        factors: The channels that each factor drives. A channel may belong to several.
        time: Numbers or dates, in any order and at any spacing.
        subject: A column that tells independent series apart. They share links and lengthscales.
        link: For a channel with several factors: a "surface" over them, or a curve of one "index".
        noise_floor: The least noise sd, as a share of a channel's sd. Without it a factor can copy a channel.
    """

    factors: Mapping[str, Sequence[str]]
    time: str
    subject: str | None = None
    link: Literal["surface", "index"] = "surface"
    noise_floor: float = 0.1

    name = "functional-factors"
    column_fields = ("factors",)
    revises_prior = True
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "lengthscale": Prior("LogNormal", mu=0, sigma=1.5),
        "noise": Prior("Gamma", alpha=2, beta=4),
        "link_amplitude": Prior("Gamma", alpha=3, beta=3),
        "link_lengthscale": Prior("LogNormal", mu=0.3, sigma=0.3),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.001 <= self.noise_floor < 1:
            raise InputError(f"`noise_floor` must lie between 0.001 and 1, not {self.noise_floor}.")
        if not any(map(is_glob, self.channels)):
            design.require_identification(self)

    @property
    def channels(self) -> list[str]:
        return list(dict.fromkeys(name for members in self.factors.values() for name in members))

    @property
    def q(self) -> np.ndarray:
        """Shape (channels, factors)."""
        return np.array([[name in members for members in self.factors.values()] for name in self.channels])

    def equations(self) -> str:
        argument = "its factors at t" if self.link == "surface" else "index_weight . its factors at t"
        return f"""channel(t) = link({argument}) + Normal(0, sigma), sigma^2 = {self.noise_floor:g}^2 + noise^2
            factor ~ nearest-neighbour GP over {self.time} (Matern 3/2, lengthscale)
            link ~ constant + trend + GP (squared exponential, link_amplitude, link_lengthscale)"""

    def constraints(self) -> str:
        return """The channels of each factor have no other factor in common (Theorem 1).
            A factor is known up to a monotone warp, which the priors pick, or one straight link
            if its pure channels all but follow a line.
            It has mean 0 and variance 1 over the rows, and rises with its most nearly linear channel."""

    def columns_used(self) -> list[tuple[str, Role]]:
        subject: list[tuple[str, Role]] = [(self.subject, "subject")] if self.subject else []
        return [*((name, "measured") for name in self.channels), (self.time, "time"), *subject]

    def design(self, data: pd.DataFrame, rng: np.random.Generator) -> Design:
        learned = design.learn(self, data)
        return starts.straighten(self, learned, learned.series(self, data))

    def tables(self) -> dict[str, Callable]:
        return {"channels": results.channels, "factors": results.factors, "links": results.links}

    def plots(self) -> dict[str, Callable]:
        surfaces = {"surfaces": plots.surfaces} if self.link == "surface" and self.q.sum(axis=1).max() > 1 else {}
        return {"factors": plots.factors, "links": plots.links, **surfaces}

    simulate = classmethod(simulation.simulate)
    parameters = generative.parameters
    generative = generative.build
    target = collapsed.target
    revise = collapsed.revise
    complete = collapsed.complete
    quantities = results.quantities
    answer = results.answer
    checks = checks.checks
    notes = results.notes
    scores = latents.scores
    predict = latents.predict
    prior_point = predictive.prior_point
    match = predictive.match
    errors = predictive.errors
    predictive = predictive.predictive
