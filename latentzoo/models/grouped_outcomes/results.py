"""What GroupedOutcomes reports: quantities, the answer and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from latentzoo.core.records import Draws, Quantity, Result
from latentzoo.identification import marker_scale, structural_form
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.models.grouped_outcomes.generative import least_squares
from latentzoo.models.grouped_outcomes.structure import Matrices, has_direct, has_sigma, matrices
from latentzoo.numerics.intervals import TAILS, describe, labelled_table, phrase
from latentzoo.numerics.pairwise import above_diagonal, pair_labels

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def quantities(model: GroupedOutcomes, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    m, scale, predictors = matrices(model, design, draws), design.outcomes.scale, design.predictors
    terms, names = {"predictor": predictors.terms}, np.array(design.outcomes.names)
    outcomes, domains = {"outcome": design.outcomes.names}, {"domain": design.domains}
    unit = _unit(design, m)
    regression = m.regression[:, 1:] * scale / np.append(predictors.scale, design.baselines.scale)[:, None]
    total, adjustment = np.split(regression, [len(predictors.terms)], axis=1)
    intercept = (
        design.outcomes.restore(m.regression[:, 0]) - np.append(predictors.center, design.baselines.center) @ regression
    )
    adjusted = design.baseline >= 0
    found = {
        "domain_effect": Quantity(m.domain_effect * unit[:, None] / predictors.scale[:, None], terms | domains),
        "total_effect": Quantity(total, terms | outcomes),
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
    }


def _unit(design: Design, m: Matrices) -> np.ndarray:
    """One of the sampler's units of each domain, in its marker's."""
    return marker_scale(design.outcomes.scale * m.loading, design.domain)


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
    """What a standardised effect is per, in each term's sds: one sd, or the step between a dummy's two values."""
    x = result.design.predictors.matrix(result.data)
    two_valued = ((x == x.min(axis=0)) | (x == x.max(axis=0))).all(axis=0)
    return np.where(two_valued, np.ptp(x, axis=0), 1.0)


def leading_terms(model: GroupedOutcomes, design: Design) -> list[int]:
    """The exposure's terms or, without one, the first covariate's."""
    wanted = model.exposure or model.covariates[:1]
    return [place for place, source in enumerate(design.predictors.sources) if source in wanted]


def answer(model: GroupedOutcomes, result: Result[GroupedOutcomes, Design]) -> str:
    design = result.design
    if not design.predictors.terms:
        return f"{len(design.domains)} domains describe {len(design.domain)} outcomes in {len(result.data):,} rows."
    markers, sentences = marker_scale(np.array(design.outcomes.names), design.domain), []
    for place in leading_terms(model, design)[:2]:
        effects = zip(design.domains[:8], markers, result.values("domain_effect")[:, place].T)
        each = "; ".join(f"{domain} by {phrase(draws)} in units of {marker}" for domain, marker, draws in effects)
        total = describe(result.values("total_effect")[:, place])
        clear = np.sum((total["lower"] > 0) | (total["upper"] < 0))
        sentences.append(
            f"{design.predictors.terms[place]} changes {each}. Its total effect is clearly not zero for {clear} of "
            f"{len(design.domain)} outcomes."
        )
    if has_direct(model, design).any():
        sentences.append("The data identify total effects; domain effects also rest on direct effects averaging zero.")
    return " ".join(sentences)


def effects(result: Result[GroupedOutcomes, Design]) -> pd.DataFrame:
    """Domain, total and direct effects, in the data's units and standardised (ending in _std): in the target's
    sds, per sd of the predictor or, if that has two values, from one to the other.
    """
    design, m = result.design, matrices(result.model, result.design, result.draws)
    terms, names = design.predictors.terms, design.outcomes.names
    step, sd = standard_steps(result)[:, None], outcome_sd(result, m)[:, None]
    kinds = {
        "domain": (design.domains, step * m.domain_effect / _total_sd(result, m)[:, None]),
        "total": (names, step * m.regression[:, 1 : 1 + len(terms)] / sd),
        "direct": (names, step * m.direct_effect / sd),
    }
    tables = []
    for kind, (targets, standardised) in kinds.items():
        if f"{kind}_effect" in result.posterior:
            table = labelled_table(result.values(f"{kind}_effect"), kind=[kind], predictor=terms, target=targets)
            tables.append(
                table.assign(**{f"{k}_std": v.ravel() for k, v in describe(standardised).items() if k != "sd"})
            )
    table = pd.concat(tables, ignore_index=True)
    binary = [name for name in names if result.data[name].nunique() == 2]
    if binary:
        table["note"] = np.where(table["target"].isin(binary) & (table["kind"] != "domain"), "risk difference", "")
    return table


def separate(result: Result[GroupedOutcomes, Design]) -> pd.DataFrame:
    """One least-squares regression for each outcome, with 95% confidence intervals, for comparison."""
    design, terms = result.design, result.design.predictors.terms
    regressors, values = design.arrays(result.data)
    per_unit = design.outcomes.scale / design.predictors.scale[:, None]
    mean, sd = (per_unit * part[1 : 1 + len(terms)] for part in least_squares(design, regressors, values))
    reach = sd * stdtrit((~np.isnan(values)).sum(axis=0) - design.used.sum(axis=0), TAILS[1])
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
