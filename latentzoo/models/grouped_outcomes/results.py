"""What GroupedOutcomes reports: quantities, the answer and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from latentzoo.core.records import Draws, Quantity, Result, once
from latentzoo.identification import marker_scale, structural_form
from latentzoo.models.grouped_outcomes.design import Design, least_squares
from latentzoo.models.grouped_outcomes.own_scale import total_effects
from latentzoo.models.grouped_outcomes.structure import Matrices, has_direct, has_sigma, matrices
from latentzoo.numerics.intervals import TAILS, describe, labelled_table, moments_table, phrase
from latentzoo.numerics.pairwise import above_diagonal, pair_labels

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def quantities(model: GroupedOutcomes, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    m, scale, predictors = matrices(model, design, draws), design.units, design.predictors
    terms, names = {"predictor": predictors.terms}, np.array(design.outcomes.names)
    outcomes, domains = {"outcome": design.outcomes.names}, {"domain": design.domains}
    unit = _unit(design, m)
    by_stratum = np.ones(len(design.stratum_terms))
    regression = (
        m.regression[:, 1:] * scale / np.concatenate([predictors.scale, design.baselines.scale, by_stratum])[:, None]
    )
    linear, adjustment, strata = np.split(regression, [len(predictors.terms), design.common_regressors - 1], axis=1)
    centers = np.concatenate([predictors.center, design.baselines.center, 0 * by_stratum])
    intercept = (
        np.array([column.center for column in design.responses.columns])
        + scale * m.regression[:, 0]
        - centers @ regression
    )
    adjusted, graded = design.baseline >= 0, design.graded
    found = {
        "total_effect": Quantity(total_effects(model, design, data, draws, m).difference, terms | outcomes),
        "domain_effect": Quantity(m.domain_effect * unit[:, None] / predictors.scale[:, None], terms | domains),
        "probit_effect": Quantity(linear[..., graded], terms | {"graded_outcome": names[graded]}),
        "loading": Quantity(scale * m.loading / unit[:, design.domain], outcomes),
    }
    if has_direct(model, design).any():
        found["direct_effect"] = Quantity(m.direct_effect * scale / predictors.scale[:, None], terms | outcomes)
        found["direct_sd"] = Quantity(draws["direct_sd"], terms)
    variance = np.diagonal(m.between, axis1=1, axis2=2)
    if model.covariance == "shared":
        shared = draws["shared_sd_raw"]
        variance = np.maximum(variance - shared**2, 0)
        found["shared_sd"] = Quantity(shared * unit, domains)
    return found | {
        "domain_sd": Quantity(np.sqrt(variance) * abs(unit), domains),
        "domain_correlation": Quantity(
            above_diagonal(domain_correlation(design, m)), {"pair": pair_labels(design.domains)}
        ),
        "sigma": Quantity(m.sigma * scale * has_sigma(model, design), outcomes),
        "baseline_coef": Quantity(adjustment.sum(axis=1)[:, adjusted], {"adjusted": names[adjusted]}),
        "intercept": Quantity(intercept, outcomes),
        "cutpoint": Quantity(*design.responses.labelled_cuts(draws["cutpoint_gap"], "cut")),
        "residual_correlation": Quantity(*design.together.correlations(draws["together_raw"])),
        "stratum_effect": Quantity(strata, {"stratum": design.stratum_terms} | outcomes),
    }


def _unit(design: Design, m: Matrices) -> np.ndarray:
    """One of the sampler's units of each domain, in its marker's."""
    return marker_scale(design.units * m.loading, design.domain)


def domain_correlation(design: Design, m: Matrices) -> np.ndarray:
    sd = np.sqrt(np.diagonal(m.between, axis1=1, axis2=2)) * np.sign(_unit(design, m))
    return m.between / sd[:, :, None] / sd[:, None, :]


def _total_sd(result: Result[GroupedOutcomes, Design], m: Matrices) -> np.ndarray:
    """Of each domain, the predictors' part included, and signed like its marker."""
    x = result.design.predictors.matrix(result.data)
    explained = np.sum(x.T @ x / len(x) @ m.domain_effect * m.domain_effect, axis=1)
    return np.sqrt(explained + np.diagonal(m.between, axis1=1, axis2=2)) * np.sign(_unit(result.design, m))


def outcome_sd(result: Result[GroupedOutcomes, Design], m: Matrices) -> np.ndarray:
    """As each draw implies it, so that an outcome which is its whole domain has a standardised loading of 1."""
    regressors = result.design.arrays(result.data)[0]
    regressors = regressors - regressors.mean(axis=0)
    explained = np.sum(regressors.T @ regressors / len(regressors) @ m.regression * m.regression, axis=1)
    common = m.loading**2 * np.diagonal(m.between, axis1=1, axis2=2)[:, result.design.domain]
    return np.sqrt(explained + common + m.sigma**2 * has_sigma(result.model, result.design))


def standard_steps(result: Result[GroupedOutcomes, Design]) -> np.ndarray:
    """What a standardised effect is per, in each term's units: one sd, or the step between two values."""
    return result.design.predictors.standard_steps(result.data)


def leading_terms(model: GroupedOutcomes, design: Design) -> list[int]:
    """The exposure's terms or, without one, the first covariate's."""
    wanted = model.exposure or design.predictors.columns[:1]
    return [place for place, source in enumerate(design.predictors.sources) if source in wanted]


def answer(model: GroupedOutcomes, result: Result[GroupedOutcomes, Design]) -> str:
    design = result.design
    if not design.predictors.terms:
        return f"{len(design.domains)} domains describe {len(design.domain)} outcomes in {len(result.data):,} rows."
    places, total = leading_terms(model, design), result.values("total_effect")
    clarity, bounds = (abs(total.mean(axis=0)) / total.std(axis=0))[places], describe(total[:, places])
    clear, names = (bounds["lower"] * bounds["upper"] > 0).any(axis=0).sum(), design.outcomes.names

    def stated(place: int, j: int) -> str:
        which = f" for {design.predictors.terms[place]}" * (len(places) > 1)
        if design.responses.columns[j].family == "binary":
            points = 100 * total[:, place, j] / np.ptp(design.responses.columns[j].values)
            return f"{phrase(points)} percentage points in {names[j]}{which}"
        return f"{phrase(total[:, place, j])} in {names[j]}{which}"

    cells = [np.unravel_index(cell, clarity.shape) for cell in np.argsort(-clarity, axis=None)[:3]]
    subject = (
        design.predictors.terms[places[0]] if len(places) == 1 else " or ".join(model.exposure or model.covariates[:1])
    )
    text = (
        f"{subject} is associated with a clear difference in {clear or 'none'} of {len(names)} outcomes; the clearest "
        f"total effects are {', '.join(stated(places[t], int(j)) for t, j in cells)}."
    )
    place, markers = places[cells[0][0]], marker_scale(np.arange(len(names)), design.domain)
    each = "; ".join(
        f"{domain} {phrase(draws)} in {'probits' if design.graded[j] else 'units'} of {names[j]}"
        for domain, j, draws in zip(design.domains[:4], markers, result.values("domain_effect")[:, place].T)
    )
    assumed = ", which also assumes that direct effects centre on zero" * bool(has_direct(model, design).any())
    return f"{text} By domain{assumed}, {design.predictors.terms[place]} gives {each}."


@once
def standard_units(result: Result[GroupedOutcomes, Design]) -> np.ndarray:
    """Shape (draws, outcomes): each outcome's sd on its own scale."""
    design = result.design
    implied = outcome_sd(result, matrices(result.model, design, result.draws))
    return design.outcomes.scale * np.where(design.graded, 1, implied)


def effects(result: Result[GroupedOutcomes, Design]) -> pd.DataFrame:
    """Total, domain and direct effects, in the data's units and standardised (ending in _std): in the target's
    sds, per sd of the predictor or, if that has two values, from one to the other.
    """
    model, design, m = result.model, result.design, matrices(result.model, result.design, result.draws)
    terms, weights = design.predictors.comparisons(result.data, design.predictors.columns)
    step, names = np.max(abs(weights) * standard_steps(result), axis=1)[:, None], design.outcomes.names
    kinds = {
        "total": (names, standard_units(result)),
        "domain": (design.domains, _total_sd(result, m) * _unit(design, m)),
        "direct": (names, design.units * outcome_sd(result, m)),
    }
    tables = []
    for kind, (targets, sd) in kinds.items():
        if f"{kind}_effect" in result.posterior:
            draws = weights @ result.values(f"{kind}_effect")
            table, standardised = (
                labelled_table(draws, kind=[kind], predictor=terms, target=targets),
                describe(step * draws / sd[:, None]),
            )
            tables.append(table.assign(**{f"{k}_std": v.ravel() for k, v in standardised.items() if k != "sd"}))
    families = {column.name: column.family for column in design.responses.columns}
    if "binary" in families.values():
        own = total_effects(model, design, result.data, result.draws, m)
        for name, draws in {"risk_ratio": own.log_risk_ratio, "odds_ratio": own.log_odds_ratio}.items():
            middle, lower, upper = np.exp(np.quantile(weights @ draws, [0.5, *TAILS], axis=0)).reshape(3, -1)
            tables[0] = tables[0].assign(**{name: middle, f"{name}_lower": lower, f"{name}_upper": upper})
    table = pd.concat(tables, ignore_index=True)
    if design.graded.any():
        family = table["target"].map(families).where(table["kind"] != "domain")
        scale = family.map({"binary": "risk difference", "ordinal": "mean category"}).fillna("")
        table["note"] = scale.mask((table["kind"] == "direct") & (scale != ""), "probit")
    return table


def separate(result: Result[GroupedOutcomes, Design]) -> pd.DataFrame:
    """For comparison, one least-squares regression for each outcome as a number, with 95% confidence intervals."""
    design, terms, survey = result.design, result.design.predictors.terms, result.model.survey(result.data)
    regressors, values = design.arrays(result.data)
    estimate, error = least_squares(design, regressors, values)
    degrees = (~np.isnan(values)).sum(axis=0) - design.used.sum(axis=0)
    if survey:
        degrees = np.minimum(degrees, survey.clusters - 1)
        for j, (column, used) in enumerate(zip(values.T, design.used.T)):
            x, y = regressors[:, used] * ~np.isnan(column[:, None]), np.nan_to_num(column)
            solver = x @ np.linalg.pinv(x.T * survey.weights @ x)
            estimate[used, j] = survey.weights * y @ solver
            influence = survey.totals(solver * (y - x @ estimate[used, j])[:, None])
            error[used, j] = 0 * error[used, j] + np.linalg.norm(influence, axis=0) / np.sqrt(1 - 1 / survey.clusters)
    per_unit = design.outcomes.scale / design.predictors.scale[:, None]
    mean, sd = (per_unit * part[1 : 1 + len(terms)] for part in (np.where(np.isnan(error), np.nan, estimate), error))
    reach = sd * stdtrit(degrees, TAILS[1])
    index = pd.MultiIndex.from_product([terms, design.outcomes.names], names=["predictor", "outcome"])
    columns = {"mean": mean, "sd": sd, "lower": mean - reach, "upper": mean + reach}
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index).reset_index()


def loadings(result: Result[GroupedOutcomes, Design]) -> pd.DataFrame:
    """Each outcome's change per unit of its domain's marker, and standardised (sd per sd)."""
    design, m = result.design, matrices(result.model, result.design, result.draws)
    table = labelled_table(result.values("loading"), outcome=design.outcomes.names)
    table.insert(1, "domain", np.array(design.domains)[design.domain])
    standardised = describe(m.loading * _total_sd(result, m)[:, design.domain] / outcome_sd(result, m))
    return table.assign(**{f"{name}_std": values for name, values in standardised.items() if name != "sd"})


def structural(result: Result[GroupedOutcomes, Design]) -> pd.DataFrame:
    """Appendix A's matrix B: each domain as a regression on the others, with independent noise of sd zeta_sd."""
    design, m = result.design, matrices(result.model, result.design, result.draws)
    unit = _unit(design, m)
    matrix, sd = structural_form(m.between * unit[:, :, None] * unit[:, None, :])
    table = pd.DataFrame(matrix.mean(axis=0).round(14), pd.Index(design.domains, name="domain"), design.domains)
    return table.assign(zeta_sd=sd.mean(axis=0))


def headline(model: GroupedOutcomes, result: Result[GroupedOutcomes, Design], like: Result) -> pd.DataFrame:
    design = result.design
    if not design.predictors.terms:
        return moments_table(result.values("loading"), [f"the loading of {name}" for name in design.outcomes.names])
    places = leading_terms(model, design)
    labels = [f"the effect of {design.predictors.terms[t]} on {name}" for t in places for name in design.outcomes.names]
    return moments_table(result.values("total_effect")[:, places], labels)
