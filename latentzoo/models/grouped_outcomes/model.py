from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from latentzoo.core.fields import refuse_overlap
from latentzoo.core.model import Model
from latentzoo.data.column import Role
from latentzoo.errors import InputError
from latentzoo.models.grouped_outcomes import (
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
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.priors import Prior


@dataclass(frozen=True)
class GroupedOutcomes(Model[Design]):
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
    """

    domains: Mapping[str, Sequence[str]]
    exposure: Sequence[str] = ()
    covariates: Sequence[str] = ()
    baseline: Mapping[str, str] = field(default_factory=dict)
    covariance: Literal["free", "shared"] = "free"
    loadings: Literal["free", "unit"] = "free"
    direct_effects: bool = True
    standardize: bool = True

    name = "grouped-outcomes"
    column_fields = ("domains", "exposure", "covariates")
    predictor_fields = ("exposure", "covariates")
    integrated = ("domain_effect", "intercept", "baseline_coef")
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "domain_effect": Prior("Normal", sigma=1),
        "direct_sd": Prior("HalfNormal", sigma=0.25),
        "loading": Prior("Normal", sigma=1),
        "sigma": Prior("Gamma", alpha=3, beta=4),
        "domain_correlation": Prior("LKJCorr", eta=2),
        "domain_sd": Prior("Gamma", alpha=2, beta=3),
        "shared_sd": Prior("Gamma", alpha=2, beta=3),
        "intercept": Prior("Normal", sigma=2.5),
        "baseline_coef": Prior("Normal", sigma=1),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.domains) < 2:
            raise InputError(
                f"`domains` has {len(self.domains)} domain ({', '.join(self.domains)}), and the model is identified "
                "only with two or more. Split the outcomes, or add a domain."
            )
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
        lines += ["direct_effect ~ Normal(0, direct_sd), one sd for each predictor"] * direct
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
            "loading": self.loadings == "unit",
            "domain_correlation": self.covariance == "shared",
            "domain_sd": self.unit_variance,
            "shared_sd": self.covariance == "free",
            "baseline_coef": not self.baseline,
        }
        return [name for name in self.default_priors if not absent.get(name)]

    def columns_used(self) -> list[tuple[str, Role]]:
        return [(name, "measured") for name in [*self.outcomes, *dict.fromkeys(self.baseline.values())]]

    def tables(self) -> dict[str, Callable]:
        effects = {"effects": results.effects, "separate": results.separate}
        lone = sum(len(members) == 1 for members in self.domains.values())
        return {
            **(effects if self.exposure or self.covariates else {}),
            "loadings": results.loadings,
            "fit": checks.fit_indices,
            "residual_correlations": checks.residual_correlations,
            # Two lone outcomes under one shared factor are the same domain, and B does not exist.
            **({} if self.covariance == "shared" and lone > 1 else {"B": results.structural}),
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
    checks = checks.checks
    scores = latents.scores
    predict = latents.predict
    parameters = predictive.parameters
    prior_point = predictive.prior_point
    predictive = predictive.predictive
