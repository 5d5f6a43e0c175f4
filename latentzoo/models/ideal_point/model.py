from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import pandas as pd

from latentzoo.core.factor_model import FactorModel
from latentzoo.core.fields import is_glob
from latentzoo.core.together import Together
from latentzoo.data.column import Role
from latentzoo.errors import InputError
from latentzoo.models.ideal_point import (
    checks,
    collapsed,
    design,
    generative,
    latents,
    plots,
    predictive,
    refusals,
    results,
    roll_calls,
    simulation,
    starts,
    tables,
)
from latentzoo.models.ideal_point.design import Design
from latentzoo.priors import Prior
from latentzoo.priors.walks import Walks


@dataclass(frozen=True)
class IdealPoint(FactorModel[Design]):
    """Traits measured by binary or ordinal items, what they depend on, and their effects on an outcome.

    Args:
        items: Survey answers or votes. They may point either way. For several traits, the items of each by its name.
        outcome: The column to regress on the traits. Without one, the model only scales the rows.
        covariates: Numeric or categorical. Both the traits and the outcome are regressed on them.
        family: "normal", "binary" or "ordinal". By default two values are binary, ordered labels are
            ordinal, and other numbers are normal.
        weights: A column of survey weights.
        cluster: A column that names each row's sampling cluster.
        anchor: An item that rises with the trait, or the `id` of a row that lies high on it. For several traits, one
            for each by its name. By default a strong item.
        traits: With a list of items, how many traits to look for in them.
        together: Sets of columns that share more than the traits, such as two wordings of one question.
        group: A column whose levels have their own means and sds of the traits, and items that may work differently.
        moderators: Covariates on which the outcome's slopes depend.
        reverse: The items that fall with their traits, so that all others rise. `[]` says that all rise.
        time: A column of periods. The trait of each `id` then moves between them, as a random walk.
        color_by: A column, such as party, that colours the voters in plots. It does not enter the model.

    Raises:
        InputError: If a field has the wrong type, or the fields contradict each other or cannot identify the model.
    """

    items: Sequence[str] | Mapping[str, Sequence[str]]
    outcome: str | None = None
    covariates: Sequence[str] = ()
    family: Literal["normal", "binary", "ordinal"] | None = None
    weights: str | None = None
    cluster: str | None = None
    anchor: str | int | Mapping[str, str | int] | None = None
    traits: int | None = None
    together: Sequence[Sequence[str]] = ()
    group: str | None = None
    moderators: Sequence[str] = ()
    reverse: Sequence[str] | None = None
    time: str | None = None
    color_by: str | None = None

    name = "ideal-point"
    column_fields = ("items", "covariates", "moderators")
    predictor_fields = ("covariates",)
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "slope": Prior("Normal", sigma=2.5),
        "moderation": Prior("Normal", sigma=1),
        "coef": Prior("Normal", sigma=2.5),
        "intercept": Prior("Normal", sigma=2.5),
        "sigma": Prior("Gamma", alpha=2, beta=2),
        "trait_coef": Prior("Normal", sigma=1),
        "trait_correlation": Prior("LKJCorr", eta=2),
        "group_log_sd": Prior("Normal", sigma=0.5),
        # A fixed scale would pull against the trait's unit variance, the harder the more items there are.
        "discrimination": Prior("Normal", sigma="discrimination_scale"),
        "discrimination_scale": Prior("InverseGamma", alpha=4, beta=4),
        "item_intercept": Prior("Normal", sigma=2.5),
        "cutpoint_gap": Prior("Gamma", alpha=2, beta=1.5),
        # Items differ between groups by Cauchy amounts on this scale: most by little, which anchors the trait.
        "dif_scale": Prior("LogNormal", mu=-3, sigma=1),
        "together": Together.PRIOR,
        "step": Prior("Gamma", alpha=2, beta=8),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("family", "moderators"):
            if getattr(self, name) and not self.outcome:
                raise InputError(f"`{name}` describes the outcome, but no `outcome` is named.")
        refusals.refuse_conflicts(self)
        if not any(map(is_glob, self.item_names)):
            refusals.require_items(len(self.item_names), self.outcome)
            design.named_anchors(self, self.item_names)

    @property
    def item_names(self) -> list[str]:
        parts = self.items.values() if isinstance(self.items, Mapping) else [self.items]
        return list(dict.fromkeys(name for part in parts for name in part))

    @property
    def is_exploratory(self) -> bool:
        return not isinstance(self.items, Mapping) and (self.traits or 1) > 1

    @property
    def trait_names(self) -> list[str]:
        if isinstance(self.items, Mapping):
            return list(self.items)
        return [f"trait{k + 1}" for k in range(self.traits or 1)] if self.is_exploratory else ["trait"]

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys([*self.covariates, *self.moderators, *([self.group] if self.group else [])]))

    def equations(self) -> str:
        times = " . traits" if len(self.trait_names) > 1 else " * trait"
        lines = [f"P(item > k) = Phi(discrimination{times} + item_intercept - cutpoint[k])"]
        lines.append("trait = trait_coef . covariates + normal noise" if self.predictors else "trait ~ Normal(0, 1)")
        if self.time:
            lines[-1] = f"trait ~ Normal(0, 1) in an id's first {self.time}, and then Normal(its last value, step)"
        if self.group:
            lines.append(f"By {self.group}: the noise's sd, item_intercept + dif, and discrimination * exp(dif)")
        slope = "(slope + moderation . moderators)" if self.moderators else "slope"
        mean = f"intercept + {slope}{times}" + (" + coef . covariates" if self.predictors else "")
        if self.outcome and self.family in (None, "normal"):
            lines.append(f"{self.outcome} ~ Normal({mean}, sigma)" + ("" if self.family else ", if continuous"))
        if self.outcome and self.family != "normal":
            discrete = "" if self.family else ", if binary or ordinal"
            lines.append(f"P({self.outcome} > k) = Phi({mean} - outcome_cutpoint[k]){discrete}")
        return "\n".join([*lines, *(f"The errors of {', '.join(members)} correlate" for members in self.together)])

    def constraints(self) -> str:
        anchor = repr(self.anchor) if self.anchor else "a strongly discriminating item"
        rises = anchor if self.reverse is None else "every item that is not reversed"
        rotation = " The traits are rotated by quartimin or, with few rows, to principal axes." * self.is_exploratory
        return f"""Each trait has mean 0 and total variance 1, and rises with {rises}.{rotation}
            Each column's cutpoints sum to zero."""

    def priors_in_force(self) -> list[str]:
        present = {
            "slope": self.outcome,
            "moderation": self.moderators,
            "intercept": self.outcome,
            "coef": self.outcome and self.predictors,
            "sigma": self.outcome and self.family in (None, "normal"),
            "trait_coef": self.predictors,
            "trait_correlation": len(self.trait_names) > 1 and not self.is_exploratory,
            "group_log_sd": self.group,
            "dif_scale": self.group,
            "together": self.together,
            "step": self.time,
            "discrimination_scale": self.prior("discrimination").parents,
        }
        return [name for name in self.default_priors if present.get(name, True)]

    def columns_used(self) -> list[tuple[str, Role]]:
        roles: dict[str | None, Role] = {self.color_by: "label"}
        if self.anchor or not (self.outcome or self.predictors):
            roles[self.id] = "label"
        roles = {name: role for name, role in roles.items() if name not in [*self.predictors, self.cluster]}
        roles |= {self.id: "subject", self.time: "time"} if self.time else {self.group: "group"}
        measured: list[tuple[str, Role]] = [(name, "measured") for name in [*self.item_names, *self.signed_columns()]]
        return measured + [(name, role) for name, role in roles.items() if name]

    def walks(self, data: pd.DataFrame) -> Walks | None:
        return Walks.of(data[self.id], data[self.time]) if self.time else None

    def can_be_approximated(self, design: Design) -> bool:
        return not design.explicit

    def omitted_plots(self, design: Design) -> Sequence[str]:
        if not design.of_voters:
            return ["voters", "map", "cut_points"]
        return ["trait", "items", "loadings"] if len(design.items) > 100 else ["trait"]

    def omitted_tables(self, design: Design) -> Sequence[str]:
        return ["dimensions"] * bool(self.time) if design.of_voters else ["voters"]

    def signed_columns(self) -> list[str]:
        return [self.outcome] if self.outcome else []

    def tables(self) -> dict[str, Callable]:
        return {
            **({} if self.outcome or self.predictors else {"voters": roll_calls.voters}),
            **({"slopes": tables.slopes} if self.outcome else {}),
            **({"groups": tables.groups, "dif": tables.dif} if self.group else {}),
            **({"trait_effects": tables.trait_effects} if self.predictors else {}),
            "items": tables.items,
            "reliability": tables.reliability,
            "dimensions": tables.dimensions,
        }

    def plots(self) -> dict[str, Callable]:
        return {
            **({"paths": roll_calls.paths} if self.time else {}),
            **({"map": roll_calls.two_traits} if self.is_exploratory else {}),
            "voters": roll_calls.ranked,
            "cut_points": roll_calls.cut_points,
            **({"slope": plots.slope} if self.outcome else {}),
            **({"trait_effects": plots.trait_effects} if self.predictors else {}),
            **({"dif": plots.dif} if self.group else {}),
            **({"loadings": plots.loadings} if len(self.trait_names) > 1 else {}),
            "trait": plots.trait,
            "items": plots.items,
            "information": plots.information,
        }

    simulate = classmethod(simulation.simulate)
    design = design.learn
    composition = generative.composition
    generative = generative.build
    starts = starts.several
    target = collapsed.target
    revise = collapsed.revise
    as_fine_as = collapsed.as_fine_as
    complete = collapsed.complete
    match = collapsed.match
    quantities = results.quantities
    answer = results.answer
    headline = results.headline
    checks = checks.checks
    notes = results.notes
    scores = latents.scores
    predict = latents.predict
    discrepancies = predictive.discrepancies
    prior_point = predictive.prior_point
    errors = predictive.errors
    predictive = predictive.predictive
