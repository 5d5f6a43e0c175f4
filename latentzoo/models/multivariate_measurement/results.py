"""What MultivariateMeasurement reports: quantities, the answer and tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentzoo.core.records import Draws, Quantity, Result, cell_labels, thin
from latentzoo.errors import counted, listing
from latentzoo.identification import align, congruence, signs
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.design import Design, regression
from latentzoo.numerics.intervals import describe, labelled_table, moments_table, phrase
from latentzoo.numerics.pairwise import above_diagonal, pair_labels, standardised

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement


def quantities(model: MultivariateMeasurement, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    """Nothing is reported of a factor that is not identified."""
    scaling, known, measured = design.columns, np.flatnonzero(design.identified), design.measured
    columns, factors = {"column": scaling.names[measured]}, {"factor": [design.factors[k] for k in known]}
    terms, per_unit = {"covariate": design.predictors.terms}, 1 / design.predictors.scale[:, None]
    errors, sd = structure.error_covariance(design, draws), draws["error_sd_raw"]
    within, reported = above_diagonal(design.block[:, None] == design.block), structure.Reported.of(design, draws)
    loading, direct = scaling.scale[:, None] * reported.loading[..., known], per_unit * scaling.scale * reported.direct
    mean = draws["intercept_raw"] + np.sum(
        draws["loading_raw"] * structure.link_moments(design, draws)[0][:, design.block], axis=2
    )
    found = (
        {"slope": Quantity(loading[:, -1], factors), "coef": Quantity(direct[..., -1], terms)} if model.outcome else {}
    )
    found |= {
        "factor_coef": Quantity(per_unit * reported.coef[..., known], terms | factors),
        "loading": Quantity(loading[:, measured], columns | factors),
        "skew": Quantity(_skew(design, draws)[:, known], factors),
    }
    if model.correlated:
        correlation = above_diagonal(reported.correlation[:, known[:, None], known])
        found["factor_correlation"] = Quantity(correlation, {"factor_pair": pair_labels(factors["factor"])})
    return found | {
        "direct_effect": Quantity(direct[..., measured], terms | columns),
        "error_sd": Quantity((scaling.scale * sd)[:, measured], columns),
        "error_correlation": Quantity(
            above_diagonal(errors / sd[:, :, None] / sd[:, None, :])[:, within],
            {"pair": np.array(pair_labels(scaling.names))[within]},
        ),
        "intercept": Quantity(scaling.restore(mean)[:, measured], columns),
        **({"sigma": Quantity(scaling.scale[-1] * sd[:, -1])} if model.outcome else {}),
    }


def _skew(design: Design, draws: Draws) -> np.ndarray:
    return structure.factor_law(design, draws).skew() * draws["direction"]


def not_identified(design: Design) -> str:
    which = (
        "The loadings"
        if not design.identified.any()
        else f"The loadings of {listing(np.array(design.factors)[~design.identified])}"
    )
    return (
        f"{which} are not identified: these factors show no skew, so any rotation of them fits as well, and none "
        "is reported. It takes more rows, or a factor model with zeros that you choose."
    )


def answer(model: MultivariateMeasurement, result: Result[MultivariateMeasurement, Design]) -> str:
    design, table = result.design, factors(result)
    chosen = "" if model.n_factors else ", a number chosen from the data"
    some = thin(result.draws, 400)
    shared = structure.Reported.of(design, some).shares(design, some).sum(axis=1).mean()
    sentences = [*_effects(result)]
    sentences.append(
        f"Of the variance of {len(model.columns)} columns, {shared:.0%} is explained by "
        f"{counted(len(design.factors), 'factor')}{chosen}."
    )
    each = [
        f"{name} explains {row.explained:.0%}, has skew {row.skew:.2f} and rises most with {row.strongest}"
        for name, row in zip(table.index, table.itertuples())
        if row.identified
    ]
    sentences += [f"{'; '.join(each)}."] * bool(each) + [not_identified(design)] * (not design.identified.all())
    return " ".join(sentences)


def _effects(result: Result[MultivariateMeasurement, Design]) -> Iterator[str]:
    """The slopes or, without an outcome, the covariates' clearest effects."""
    if "slope" in result.posterior:
        slopes = zip(result.posterior["factor"].to_numpy(), result.values("slope").T)
        each = "; ".join(f"of {name} with {phrase(draws)}" for name, draws in slopes)
        yield f"One sd more {each.replace(' with ', ' is associated with ', 1)} in {result.model.outcome}."
    elif "factor_coef" in result.posterior:
        draws, factors = result.values("factor_coef"), result.posterior["factor"].to_numpy()
        clearest = np.argsort(-abs(draws.mean(axis=0) / draws.std(axis=0)), axis=None)[:3]
        effects = (
            f"{result.design.predictors.terms[t]} with {phrase(draws[:, t, k])} sds of {factors[k]}"
            for t, k in zip(*np.unravel_index(clearest, draws.shape[1:]))
        )
        yield f"One unit more of {'; '.join(effects).replace(' with ', ' is associated with ', 1)}."


def slopes(result: Result[MultivariateMeasurement, Design]) -> pd.DataFrame:
    """The outcome's change per sd of each factor, beside least squares on the factors' standardised scores."""
    design, data = result.design, result.data
    if "slope" not in result.posterior:
        return labelled_table(np.zeros((2, 0)), factor=[])
    names = list(result.posterior["factor"].to_numpy())
    scores = standardised(result.model.scores(result, None)[names].to_numpy())
    outcome, given = design.columns.matrix(data)[:, -1:], np.hstack([scores, design.regressors(data)])
    naive = design.columns.scale[-1] * regression(outcome, given, result.model.row_weights(data))[0][0, : len(names)]
    return labelled_table(result.values("slope"), factor=names).assign(naive=naive)


def notes(model: MultivariateMeasurement, design: Design) -> list[str]:
    return (
        []
        if model.n_factors or len(design.tried) == 1
        else [
            f"The number of factors, {len(design.factors)}, was chosen among {len(design.tried)}; the "
            "intervals take it as known."
        ]
    )


def loadings(result: Result[MultivariateMeasurement, Design]) -> pd.DataFrame:
    """Each column's change per sd of each factor, beside the estimate from cross-moments alone."""
    design, reported = result.design, structure.Reported.of(result.design, result.draws)
    scale = design.columns.scale[design.measured, None] * np.where(design.identified, 1, np.nan)
    draws = reported.loading[:, design.measured]
    table = labelled_table(draws * scale, column=result.model.columns, factor=design.factors)
    order, sign = align(design.moments.loadings, draws.mean(axis=0))
    blocks = np.array(list(result.model.blocks))[design.block[design.measured]]
    table.insert(1, "block", np.repeat(blocks, len(design.factors)))
    return table.assign(
        moments=(design.moments.loadings[:, order] * sign * scale / abs(reported.scale).mean(axis=0)).ravel(),
        identified=np.tile(design.identified, len(scale)),
    )


def factors(result: Result[MultivariateMeasurement, Design]) -> pd.DataFrame:
    """Each factor's share of the standardised columns' variance, and its skew with a 95% interval."""
    design, skew, some = result.design, describe(_skew(result.design, result.draws)), thin(result.draws, 400)
    reported = structure.Reported.of(design, some)
    columns = {
        "explained": reported.shares(design, some).mean(axis=0),
        "strongest": np.array(design.columns.names)[abs(reported.loading.mean(axis=0)[design.measured]).argmax(axis=0)],
        "skew": skew.pop("mean"),
        **skew,
    }
    table = pd.DataFrame(columns, pd.Index(design.factors, name="factor"))
    return table[design.identified].reindex(table.index).assign(identified=design.identified)


def choice(result: Result[MultivariateMeasurement, Design]) -> pd.DataFrame:
    """How well each number of factors fits the cross-moments. The lowest criterion is chosen."""
    return choice_table(result.design)


def choice_table(design: Design) -> pd.DataFrame:
    count, misfit, freedom, criterion = design.tried.T
    columns = {
        "misfit": misfit,
        "degrees_of_freedom": freedom.astype(int),
        "p_value": chdtrc(np.where(freedom > 0, freedom, np.nan), misfit),
        "criterion": criterion,
    }
    return pd.DataFrame(columns, pd.Index(count.astype(int).tolist(), name="factors"))


def headline(
    model: MultivariateMeasurement, result: Result[MultivariateMeasurement, Design], like: Result
) -> pd.DataFrame:
    """The first quantity, for the factors that match those of `like`."""
    if "loading" not in result.posterior or "loading" not in like.posterior:
        return pd.DataFrame(columns=["mean", "sd"])
    name, theirs = next(iter(result.posterior)), like.posterior["loading"].mean(["chain", "draw"])
    cosine = congruence(
        result.posterior["loading"].sel(column=theirs["column"]).mean(["chain", "draw"]).to_numpy(), theirs.to_numpy()
    )
    order = abs(cosine).argmax(axis=1)
    matched = result.posterior[name].isel(factor=order).assign_coords(factor=theirs["factor"]) * signs(
        cosine[range(len(order)), order]
    )
    return moments_table(matched.to_numpy().reshape(-1, matched[0, 0].size), cell_labels(matched.rename(name)))
