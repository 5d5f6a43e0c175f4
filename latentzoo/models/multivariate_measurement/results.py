"""What MultivariateMeasurement reports: quantities, the answer and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latentzoo.core.records import Draws, Quantity, Result
from latentzoo.errors import listing
from latentzoo.identification import align
from latentzoo.models.multivariate_measurement import structure
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.numerics.intervals import describe, labelled_table
from latentzoo.numerics.pairwise import above_diagonal, pair_labels

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement


def quantities(model: MultivariateMeasurement, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    """Nothing is reported of a factor that is not identified."""
    scaling, known = design.columns, np.flatnonzero(design.identified)
    columns, factors = {"column": scaling.names}, {"factor": [design.factors[k] for k in known]}
    errors, sd = structure.error_covariance(design, draws), draws["error_sd_raw"]
    within = above_diagonal(design.block[:, None] == design.block)
    mean = draws["intercept_raw"] + np.sum(
        draws["loading_raw"] * structure.link_moments(design, draws)[0][:, design.block], axis=2
    )
    found = {
        "loading": Quantity(
            scaling.scale[:, None] * structure.unit_loadings(design, draws)[..., known], columns | factors
        ),
        "skew": Quantity(structure.factor_law(draws).skew()[:, known], factors),
    }
    if model.correlated:
        correlation = structure.factor_correlation(draws)[:, known[:, None], known]
        found["factor_correlation"] = Quantity(
            above_diagonal(correlation), {"factor_pair": pair_labels(factors["factor"])}
        )
    return found | {
        "error_sd": Quantity(scaling.scale * sd, columns),
        "error_correlation": Quantity(
            above_diagonal(errors / sd[:, :, None] / sd[:, None, :])[:, within],
            {"pair": np.array(pair_labels(scaling.names))[within]},
        ),
        "intercept": Quantity(scaling.restore(mean), columns),
    }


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
    chosen = "" if model.n_factors else ", a number chosen from the data,"
    shared = 1 - np.mean(result.draws["error_sd_raw"] ** 2)
    text = (
        f"{len(design.factors)} factor(s){chosen} explain {shared:.0%} of the variance of {len(design.block)} columns."
    )
    each = [
        f"{name} explains {row.explained:.0%}, has skew {row.skew:.2f} and loads most on {row.strongest}"
        for name, row in zip(table.index, table.itertuples())
        if row.identified
    ]
    return " ".join(
        [
            text,
            *([f"{'; '.join(each)}."] if each else []),
            *([] if design.identified.all() else [not_identified(design)]),
        ]
    )


def notes(model: MultivariateMeasurement, design: Design) -> list[str]:
    return (
        []
        if model.n_factors
        else [
            f"The number of factors, {len(design.factors)}, was chosen among {len(design.tried)}; the "
            "intervals take it as known."
        ]
    )


def loadings(result: Result[MultivariateMeasurement, Design]) -> pd.DataFrame:
    """Each column's change per sd of each factor, beside the estimate from cross-moments alone."""
    design, draws = result.design, structure.unit_loadings(result.design, result.draws)
    scale = design.columns.scale[:, None] * np.where(design.identified, 1, np.nan)
    table = labelled_table(draws * scale, column=design.columns.names, factor=design.factors)
    order, sign = align(design.moments.loadings, draws.mean(axis=0))
    table.insert(1, "block", np.repeat(np.array(list(result.model.blocks))[design.block], len(design.factors)))
    return table.assign(
        moments=(design.moments.loadings[:, order] * sign * scale).ravel(),
        identified=np.tile(design.identified, len(scale)),
    )


def factors(result: Result[MultivariateMeasurement, Design]) -> pd.DataFrame:
    """Each factor's share of the standardised columns' variance, and its skew with a 95% interval."""
    design, skew = result.design, describe(structure.factor_law(result.draws).skew())
    loading = structure.unit_loadings(design, result.draws).mean(axis=0)
    columns = {
        "explained": np.mean(loading**2, axis=0),
        "strongest": np.array(design.columns.names)[abs(loading).argmax(axis=0)],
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
