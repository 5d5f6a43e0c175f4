from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from latentzoo.core.fields import is_glob, refuse_overlap
from latentzoo.core.model import Model
from latentzoo.data.column import Role
from latentzoo.errors import InputError
from latentzoo.models.multivariate_measurement import (
    checks,
    collapsed,
    design,
    generative,
    latents,
    plots,
    predictive,
    results,
    simulation,
)
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.priors import Prior


@dataclass(frozen=True)
class MultivariateMeasurement(Model[Design]):
    """Skewed factors behind three blocks of measurements, none of which need reveal them all.

    Args:
        blocks: Three or more sets of columns. Errors may correlate within a set, but not between sets.
        n_factors: By default chosen from the data's cross-moments.
        correlated: Whether the factors may correlate, through a shared normal part.
        link: "linear", or "monotone" for an increasing curve of each factor in every block but the first.
        covariates: Numeric or categorical. They shift the factors, the columns and the outcome.
        outcome: A column to regress linearly on the factors and the covariates.
        weights: A column of survey weights.
        cluster: A column that names each row's sampling cluster.

    Raises:
        InputError: If a field has the wrong type, or the fields contradict each other or cannot identify the model.
    """

    blocks: Mapping[str, Sequence[str]]
    n_factors: int | None = None
    correlated: bool = False
    link: Literal["linear", "monotone"] = "linear"
    covariates: Sequence[str] = ()
    outcome: str | None = None
    weights: str | None = None
    cluster: str | None = None

    name = "multivariate-measurement"
    column_fields = ("blocks", "covariates")
    predictor_fields = ("covariates",)
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "loading": Prior("Normal", sigma=0.7),
        "error_sd": Prior("Gamma", alpha=3, beta=6),
        "error_correlation": Prior("LKJCorr", eta=4),
        "intercept": Prior("Normal", sigma=1),
        "coef": Prior("Normal", sigma=1),
        # The tilt does most of the work. Loose odds and gaps would let components empty or merge, and mix badly.
        "source_tilt": Prior("Normal", mu=0.6, sigma=0.25),
        "source_odds": Prior("Normal", sigma=0.3),
        "source_gap": Prior("Gamma", alpha=16, beta=9),
        "factor_correlation": Prior("LKJCorr", eta=2),
        "link_slope": Prior("LogNormal", mu=0, sigma=0.8),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.blocks) < 3:
            raise InputError(
                f"`blocks` has {len(self.blocks)} block(s), and third cross-moments take one column from each of 3. "
                f"Add {3 - len(self.blocks)}, or split a block whose errors are independent."
            )
        refuse_overlap(self.blocks, "block")
        if self.correlated and self.link == "monotone":
            raise InputError(
                'The monotone form is identified for independent factors only. Drop `correlated`, or use link="linear".'
            )
        if self.covariates and self.link == "monotone":
            raise InputError('Covariates shift the factors only in the linear form. Drop them, or use link="linear".')
        if not any(map(is_glob, self.columns)):
            design.require_capacity(self)

    @property
    def columns(self) -> list[str]:
        return [name for members in self.blocks.values() for name in members]

    @property
    def quasi(self) -> bool:
        return self.correlated or super().quasi

    def enlarged(self, factors: int) -> Self | None:
        """The remedy for moments between blocks that the factors miss: they correlate, or else there is another."""
        related = self.amended(correlated=True, n_factors=factors) if factors > 1 and not self.correlated else None
        return related or self.amended(n_factors=factors + 1)

    def equations(self) -> str:
        seen = "factors" if self.link == "linear" else "link(factors)"
        tie = ", plus a correlated normal part" if self.correlated else ", independent"
        shifted = " + direct_effect . covariates" * bool(self.covariates)
        lines = [
            f"block = intercept + loading . {seen}{shifted} + error, error ~ MvNormal within the block",
            f"factor = {'factor_coef . covariates + ' * bool(self.covariates)}a mixture of three normals{tie}",
        ]
        if self.outcome:
            adjusted = " + coef . covariates" * bool(self.covariates)
            lines.append(f"{self.outcome} = intercept + slope . factors{adjusted} + Normal(0, sigma)")
        return "\n".join(lines)

    def constraints(self) -> str:
        link = (
            f"\nThe block {next(iter(self.blocks))!r} is linear, and links have variance 1."
            if self.link == "monotone"
            else ""
        )
        return (
            "Errors are independent between blocks, and the blocks' Kruskal ranks sum to 2 n_factors + 2 or more.\n"
            "Factors have variance 1, rise with the column that they explain best, and are ordered by what they "
            "explain."
            + "\nDirect effects are what no shift of the factors accounts for, by generalised least squares."
            * bool(self.covariates)
            + link
        )

    def priors_in_force(self) -> list[str]:
        absent = {
            "factor_correlation": not self.correlated,
            "link_slope": self.link == "linear",
            "coef": not self.covariates,
        }
        return [name for name in self.default_priors if not absent.get(name)]

    def columns_used(self) -> list[tuple[str, Role]]:
        return [(name, "measured") for name in [*self.columns, *self.outcomes]]

    @property
    def outcomes(self) -> list[str]:
        return [self.outcome] if self.outcome else []

    def tables(self) -> dict[str, Callable]:
        return {
            **({"slopes": results.slopes} if self.outcome else {}),
            "loadings": results.loadings,
            "factors": results.factors,
            "ranks": checks.ranks,
            "n_factors": results.choice,
        }

    def plots(self) -> dict[str, Callable]:
        return {
            **({"effects": plots.effects} if self.outcome or self.covariates else {}),
            "loadings": plots.loadings,
            "densities": plots.densities,
            **({"links": plots.links} if self.link == "monotone" else {}),
        }

    simulate = classmethod(simulation.simulate)
    design = design.learn
    parameters = generative.parameters
    generative = generative.build
    target = collapsed.target
    revise = collapsed.revise
    as_fine_as = collapsed.as_fine_as
    complete = collapsed.complete
    quantities = results.quantities
    answer = results.answer
    headline = results.headline
    checks = checks.checks
    notes = results.notes
    scores = latents.scores
    predict = latents.predict
    match = predictive.match
    errors = predictive.errors
    predictive = predictive.predictive
