"""A sixth model, written outside the package: the reliability of a sum of congeneric measures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import latentzoo as lz
from latentzoo.core.composition import Composition
from latentzoo.core.factor_model import FactorModel
from latentzoo.core.records import Quantity
from latentzoo.identification import orient, signs
from latentzoo.likelihoods.factors import Factors, Regressors
from latentzoo.likelihoods.responses import Response, Responses
from latentzoo.priors import Parameter


@dataclass(frozen=True)
class Congeneric(FactorModel[Responses]):
    """measure = intercept + loading * true_score + Normal(0, sigma)"""

    measures: Sequence[str]
    weights: str | None = None
    cluster: str | None = None

    name = "congeneric"
    column_fields = ("measures",)
    default_priors: ClassVar = {
        "loading": lz.Prior("Normal", sigma=1),
        "intercept": lz.Prior("Normal", sigma=1),
        "sigma": lz.Prior("Gamma", alpha=3, beta=4),
    }

    def columns_used(self):
        return [(name, "measured") for name in self.measures]

    def design(self, data, rng):
        return Responses([Response.normal(data[name]) for name in self.measures])

    def composition(self, design):
        return Composition(
            responses=design,
            parameters=[Parameter(name, self.prior(name), {"measure": design.names}) for name in self.default_priors],
            natural=lambda p: Factors.of(p["loading"][:, None], p["intercept"][:, None], p["sigma"]),
            regressors=lambda data: Regressors.of(np.ones((len(data), 1))),
            latent_names=["true_score"],
            latents=lambda p: (np.zeros((1, 1, 1)), np.ones((1, 1, 1))),
        )

    def complete(self, design, data, draws, rng):
        """The true score rises with the sum."""
        return orient(draws, signs(draws["loading"].sum(axis=1)), ["loading"])

    def quantities(self, design, data, draws):
        scale, measures = np.array([column.scale for column in design.columns]), {"measure": design.names}
        loading, sigma = scale * draws["loading"], scale * draws["sigma"]
        true = loading.sum(axis=1) ** 2
        return {
            "omega": Quantity(true / (true + np.sum(sigma**2, axis=1))),
            "loading": Quantity(loading, measures),
            "sigma": Quantity(sigma, measures),
        }
