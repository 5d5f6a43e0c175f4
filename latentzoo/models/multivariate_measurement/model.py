from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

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
from latentzoo.priors.sources import SOURCE_PRIORS


@dataclass(frozen=True)
class MultivariateMeasurement(Model[Design]):
    """Skewed factors behind three blocks of measurements, none of which need reveal them all.

    Args:
        blocks: Three or more sets of columns. Errors may correlate within a set, but not between sets.
        n_factors: By default chosen from the data's cross-moments.
        correlated: Whether the factors may correlate, through a shared normal part.
        link: "linear", or "monotone" for an increasing curve of each factor in every block but the first.
    """

    blocks: Mapping[str, Sequence[str]]
    n_factors: int | None = None
    correlated: bool = False
    link: Literal["linear", "monotone"] = "linear"

    name = "multivariate-measurement"
    column_fields = ("blocks",)
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "loading": Prior("Normal", sigma=0.7),
        "error_sd": Prior("Gamma", alpha=3, beta=6),
        "error_correlation": Prior("LKJCorr", eta=2),
        "intercept": Prior("Normal", sigma=1),
        **SOURCE_PRIORS,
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
        if not any(map(is_glob, self.columns)):
            design.require_capacity(self)

    @property
    def columns(self) -> list[str]:
        return [name for members in self.blocks.values() for name in members]

    def equations(self) -> str:
        seen = "factors" if self.link == "linear" else "link(factors)"
        tie = ", with correlated noise inside the components" if self.correlated else ", independent"
        return f"""block = intercept + loading . {seen} + error, error ~ MvNormal within the block
            factor ~ mixture of a few normals of equal sd{tie}"""

    def constraints(self) -> str:
        link = (
            f"\nThe block {next(iter(self.blocks))!r} is linear, and links have variance 1."
            if self.link == "monotone"
            else ""
        )
        return (
            "Errors are independent between blocks, and the blocks' Kruskal ranks sum to 2 n_factors + 2 or more.\n"
            f"Factors have variance 1 and positive skew, and are ordered by the variance that they explain.{link}"
        )

    def priors_in_force(self) -> list[str]:
        absent = {"factor_correlation": not self.correlated, "link_slope": self.link == "linear"}
        return [name for name in self.default_priors if not absent.get(name)]

    def columns_used(self) -> list[tuple[str, Role]]:
        return [(name, "measured") for name in self.columns]

    def tables(self) -> dict[str, Callable]:
        return {
            "loadings": results.loadings,
            "factors": results.factors,
            "ranks": checks.ranks,
            "n_factors": results.choice,
        }

    def plots(self) -> dict[str, Callable]:
        return {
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
    complete = collapsed.complete
    quantities = results.quantities
    answer = results.answer
    checks = checks.checks
    notes = results.notes
    scores = latents.scores
    predict = latents.predict
    match = predictive.match
    errors = predictive.errors
    predictive = predictive.predictive
