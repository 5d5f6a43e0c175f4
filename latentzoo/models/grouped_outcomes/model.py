from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from latentzoo.core.factor_model import FactorModel
from latentzoo.core.fields import refuse_overlap
from latentzoo.core.together import Together
from latentzoo.data.column import Role
from latentzoo.errors import InputError
from latentzoo.models.grouped_outcomes import (
    checks,
    collapsed,
    composed,
    design,
    generative,
    plots,
    predictive,
    results,
    simulation,
)
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.priors import Prior
from latentzoo.priors.scale_mixtures import degrees


@dataclass(frozen=True)
class GroupedOutcomes(FactorModel[Design]):
    """The effect of an exposure on many outcomes that fall into domains.

    Args:
        domains: Each domain's outcomes. The first is its marker, and lends it its units.
        exposure: One column, several or none. Numeric or categorical.
        covariates: Modelled like the exposure, and reported after it.
        baseline: For an outcome, the column that holds its own earlier value.
        covariance: Between domains: "free", or "shared" for the paper's one common factor.
        loadings: "free", or "unit" for outcomes that all respond alike, up to sign.
        direct_effects: Whether a predictor may also reach an outcome past its domain.
        standardize: Whether "shared" and "unit" refer to standardised outcomes or to their own units.
        family: By outcome or pattern: "normal", "binary" or "ordinal". By default two values are binary, ordered
            labels are ordinal, and other numbers are normal.
        censored: By outcome or pattern, its limits, as {"below": 0.5} or {"above": 100}. Cells such as "<0.5" give
            their own.
        weights: A column of survey weights.
        cluster: A column that says which rows were sampled or treated together.
        together: Sets of outcomes that share more than their domains, such as those of one visit.

    Raises:
        InputError: If a field has the wrong type, or the fields contradict each other or cannot identify the model.
    """

    domains: Mapping[str, Sequence[str]]
    exposure: Sequence[str] = ()
    covariates: Sequence[str] = ()
    baseline: Mapping[str, str] = field(default_factory=dict)
    covariance: Literal["free", "shared"] = "free"
    loadings: Literal["free", "unit"] = "free"
    direct_effects: bool = True
    standardize: bool = True
    family: Mapping[str, Literal["normal", "binary", "ordinal"]] = field(default_factory=dict)
    censored: Mapping[str, Mapping[Literal["below", "above"], float]] = field(default_factory=dict)
    weights: str | None = None
    cluster: str | None = None
    together: Sequence[Sequence[str]] = ()

    name = "grouped-outcomes"
    column_fields = ("domains", "exposure", "covariates")
    predictor_fields = ("exposure", "covariates")
    integrated = ("domain_effect", "intercept", "baseline_coef")
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "domain_effect": Prior("Normal", sigma=1),
        # Of an exposure, in units of `direct_sd`. Heavy tails leave an outcome that stands alone where it is.
        "direct_effect": Prior("Cauchy", alpha=0, beta=1),
        "direct_sd": Prior("HalfNormal", sigma=0.25),
        "loading": Prior("Normal", sigma=1),
        "sigma": Prior("Gamma", alpha=3, beta=4),
        "domain_correlation": Prior("LKJCorr", eta=2),
        "domain_sd": Prior("Gamma", alpha=2, beta=3),
        "shared_sd": Prior("Gamma", alpha=2, beta=3),
        "intercept": Prior("Normal", sigma=2.5),
        "baseline_coef": Prior("Normal", sigma=1),
        "stratum_effect": Prior("Normal", sigma=1),
        "cutpoint_gap": Prior("Gamma", alpha=2, beta=2),
        "together": Together.PRIOR,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.domains) < 1 + (self.covariance == "shared"):
            raise InputError('`domains` must have a domain, and two or more under covariance="shared".')
        degrees(self.prior("direct_effect"))
        refuse_overlap(self.domains, "domain")

    @property
    def outcomes(self) -> list[str]:
        return [name for members in self.domains.values() for name in members]

    @property
    def unit_variance(self) -> bool:
        """Whether the sampler sees domains of variance 1, which spares it a ridge, rather than markers."""
        return self.covariance == "free" and self.loadings == "free"

    def equations(self) -> str:
        has_predictors = bool(self.exposure or self.covariates)
        direct = has_predictors and self.direct_effects
        terms = ["intercept", "loading * domain"] + ["direct_effect . predictors"] * direct
        terms += ["baseline_coef * baseline"] * bool(self.baseline) + ["Normal(0, sigma)"]
        noise = "Normal(0, shared_sd) + Normal(0, domain_sd)" if self.covariance == "shared" else "correlated noise"
        lines = [
            f"outcome = {' + '.join(terms)}",
            f"domain = {'domain_effect . predictors + ' * has_predictors}{noise}",
        ]
        lines += [
            "direct_effect = direct_sd * (its prior for an exposure, and a standard normal for a covariate)"
        ] * direct
        lines += ["A binary, ordinal or censored outcome is that value, seen through cutpoints or limits"]
        lines += [f"The errors of {', '.join(members)} correlate" for members in self.together]
        lines += [f"total_effect = loading * domain_effect{' + direct_effect' * direct}"] * has_predictors
        return "\n".join(lines)

    def constraints(self) -> str:
        markers = ", ".join(members[0] for members in self.domains.values())
        lines = [f"The markers ({markers}) have loading 1." if self.loadings == "free" else "All loadings are 1 or -1."]
        if any(len(members) == 1 for members in self.domains.values()):
            spared = "sigma" if self.covariance == "free" else "domain_sd"
            lines.append(f"A domain of one outcome has no direct effect and no {spared}.")
        if self.direct_effects:
            lines.append("The data identify total effects; their split rests on the direct effects' prior.")
        return "\n".join(lines)

    def priors_in_force(self) -> list[str]:
        has_predictors = self.exposure or self.covariates
        absent = {
            "domain_effect": not has_predictors,
            "direct_sd": not (has_predictors and self.direct_effects),
            "direct_effect": not (self.exposure and self.direct_effects),
            "together": not self.together,
            "stratum_effect": not self.covariates,
            "loading": self.loadings == "unit",
            "domain_correlation": self.covariance == "shared" or len(self.domains) == 1,
            "domain_sd": self.unit_variance,
            "shared_sd": self.covariance == "free",
            "baseline_coef": not self.baseline,
        }
        return [name for name in self.default_priors if not absent.get(name)]

    def columns_used(self) -> list[tuple[str, Role]]:
        return [(name, "measured") for name in [*self.outcomes, *dict.fromkeys(self.baseline.values())]]

    def censorable_columns(self) -> list[str]:
        return self.outcomes

    def tables(self) -> dict[str, Callable]:
        effects = {"effects": results.effects, "separate": results.separate}
        lone = sum(len(members) == 1 for members in self.domains.values())
        return {
            **(effects if self.exposure or self.covariates else {}),
            "loadings": results.loadings,
            "fit": checks.fit_indices,
            "residual_correlations": checks.residual_correlations,
            # Two lone outcomes under one shared factor are the same domain, and B does not exist.
            **(
                {}
                if (self.covariance == "shared" and lone > 1) or len(self.domains) == 1
                else {"B": results.structural}
            ),
        }

    def plots(self) -> dict[str, Callable]:
        forest = {"effects": plots.effects} if self.exposure or self.covariates else {}
        return {**forest, "paths": plots.paths, "residual_correlations": plots.residual_correlations}

    simulate = classmethod(simulation.simulate)
    design = design.learn
    generative = generative.build
    target = collapsed.target
    complete = collapsed.complete
    quantities = results.quantities
    answer = results.answer
    headline = results.headline
    checks = checks.checks
    composition = composed.composition
    scores = composed.scores
    draw_scores = composed.draw_scores
    predict = composed.predict
    discrepancies = predictive.discrepancies
    prior_point = predictive.prior_point
    predictive = predictive.predictive
