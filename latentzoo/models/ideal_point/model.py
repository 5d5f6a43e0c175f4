from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from latentzoo.core.fields import is_glob
from latentzoo.core.model import Model
from latentzoo.data.column import Role
from latentzoo.errors import InputError, unknown
from latentzoo.models.ideal_point import (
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
from latentzoo.models.ideal_point.design import Design
from latentzoo.priors import Prior


@dataclass(frozen=True)
class IdealPoint(Model[Design]):
    """A trait measured by binary or ordinal items, and its effect on an outcome.

    Args:
        items: Survey answers or votes. They may point either way.
        outcome: The column to regress on the trait. Without one, the model only scales the rows.
        covariates: Numeric or categorical. Both the trait and the outcome are regressed on them.
        family: "normal", "binary" or "ordinal". By default two values are binary, ordered labels are
            ordinal, and other numbers are normal.
        weights: A column of survey weights.
        cluster: A column that names each row's sampling cluster.
        anchor: An item that rises with the trait. By default a strongly discriminating one.
    """

    items: Sequence[str]
    outcome: str | None = None
    covariates: Sequence[str] = ()
    family: Literal["normal", "binary", "ordinal"] | None = None
    weights: str | None = None
    cluster: str | None = None
    anchor: str | None = None

    name = "ideal-point"
    column_fields = ("items", "covariates")
    predictor_fields = ("covariates",)
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "slope": Prior("Normal", sigma=2.5),
        "coef": Prior("Normal", sigma=2.5),
        "intercept": Prior("Normal", sigma=2.5),
        "sigma": Prior("Gamma", alpha=2, beta=2),
        "trait_coef": Prior("Normal", sigma=1),
        # A fixed scale would pull against the trait's unit variance, the harder the more items there are.
        "discrimination": Prior("Normal", sigma="discrimination_scale"),
        "discrimination_scale": Prior("InverseGamma", alpha=4, beta=4),
        "item_intercept": Prior("Normal", sigma=2.5),
        "cutpoint_gap": Prior("Gamma", alpha=2, beta=1.5),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.family and not self.outcome:
            raise InputError("`family` describes the outcome, but no `outcome` is named.")
        if not any(map(is_glob, self.items)):
            design.require_items(len(self.items), self.outcome)
            if self.anchor is not None and self.anchor not in self.items:
                raise unknown("item to serve as `anchor` named", self.anchor, self.items)

    def equations(self) -> str:
        lines = ["P(item > k) = Phi(discrimination * trait + item_intercept - cutpoint[k])"]
        lines.append("trait = trait_coef . covariates + normal noise" if self.covariates else "trait ~ Normal(0, 1)")
        mean = "intercept + slope * trait" + (" + coef . covariates" if self.covariates else "")
        if self.outcome and self.family in (None, "normal"):
            lines.append(f"{self.outcome} ~ Normal({mean}, sigma)" + ("" if self.family else ", if continuous"))
        if self.outcome and self.family != "normal":
            discrete = "" if self.family else ", if binary or ordinal"
            lines.append(f"P({self.outcome} > k) = Phi({mean} - outcome_cutpoint[k]){discrete}")
        return "\n".join(lines)

    def constraints(self) -> str:
        anchor = repr(self.anchor) if self.anchor else "a strongly discriminating item"
        return f"""The trait has mean 0 and total variance 1, and rises with {anchor}.
            Each column's cutpoints sum to zero."""

    def priors_in_force(self) -> list[str]:
        absent = {
            "slope": not self.outcome,
            "intercept": not self.outcome,
            "coef": not (self.outcome and self.covariates),
            "sigma": not self.outcome or self.family not in (None, "normal"),
            "trait_coef": not self.covariates,
            "discrimination_scale": not self.prior("discrimination").parents,
        }
        return [name for name in self.default_priors if not absent.get(name)]

    def columns_used(self) -> list[tuple[str, Role]]:
        return [(name, "measured") for name in [*self.items, *self.signed_columns()]]

    def signed_columns(self) -> list[str]:
        return [self.outcome] if self.outcome else []

    def tables(self) -> dict[str, Callable]:
        return {**({"slopes": results.slopes} if self.outcome else {}), "items": results.items}

    def plots(self) -> dict[str, Callable]:
        return {
            **({"slope": plots.slope} if self.outcome else {}),
            "trait": plots.trait,
            "items": plots.items,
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
    prior_point = predictive.prior_point
    errors = predictive.errors
    predictive = predictive.predictive
