"""Whether the theorems' conditions hold in this fit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Finding, Result, thin
from latentzoo.errors import listing
from latentzoo.identification import align, congruence, identifies, rank_margin, three_ways
from latentzoo.models.multivariate_measurement import collapsed, results, structure
from latentzoo.models.multivariate_measurement.design import Design
from latentzoo.numerics.intervals import describe

if TYPE_CHECKING:
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement

type Fitted = Result[MultivariateMeasurement, Design]
MOST_MOMENT_ERROR = 0.15


def ranks(result: Fitted) -> pd.DataFrame:
    """The rank margin: the least singular value of any `rank` columns of a block's standardised loadings."""
    design, names, rows = result.design, list(result.model.blocks), []
    loading = structure.unit_loadings(design, thin(result.draws, 400))[..., design.identified]
    for way in sorted(three_ways(list(map(len, result.model.blocks.values())))):
        own = loading[:, np.isin(design.block, way)]
        for rank in range(1, min(own.shape[1:]) + 1):
            margin = describe(rank_margin(own, rank))
            # A singular value that is truly 0 has a posterior mean of up to two sds.
            rows.append(
                {
                    "block": " + ".join(names[b] for b in sorted(way)),
                    "rank": rank,
                    **margin,
                    "clear": margin["mean"] > 2.5 * margin["sd"],
                }
            )
    return pd.DataFrame(rows, columns=["block", "rank", "mean", "sd", "lower", "upper", "clear"])


def checks(model: MultivariateMeasurement, result: Fitted) -> list[Finding]:
    if not result.design.identified.all():
        return [Finding("identification", False, results.not_identified(result.design))]
    own = [_grid(result)] if model.link == "monotone" else [_skew(result), _moments(result), _agreement(result)]
    return [_identification(result), *own]


def _identification(result: Fitted) -> Finding:
    table, count = ranks(result), len(result.design.factors)
    clear = [int(own["clear"].cummin().sum()) for _, own in table.groupby("block", sort=False)]
    arithmetic = f"{' + '.join(map(str, clear))} = {sum(clear)}"
    if result.model.link == "monotone" and count > 1 and table["rank"].max() < count:
        message = (
            f"No block has as many columns as the {count} factors. For curved links, identification is then "
            "only conjectured."
        )
        return Finding("identification", False, message)
    if identifies(clear, count, result.model.correlated or result.model.link == "monotone"):
        return Finding(
            "identification",
            True,
            f"The blocks' Kruskal ranks are clearly at least {arithmetic}, enough for {count} factor(s).",
        )
    # Kruskal's condition is sufficient, not necessary, and at a block's full capacity it is seldom clearly met.
    moments = result.design.moments
    error = np.max(np.linalg.norm(moments.error, axis=0) / np.linalg.norm(moments.loadings, axis=0))
    if result.model.link == "linear" and min(clear) >= 2 and error < MOST_MOMENT_ERROR:
        message = (
            f"The ranks that are clear of zero, {arithmetic}, fall short of the theorem's {2 * count + 2}. But the "
            f"cross-moments alone fix each factor's loadings to within {error:.0%}, at least among nearby solutions."
        )
        return Finding("identification", True, message)
    message = (
        f"The ranks that are clear of zero are {arithmetic}, and the theorem asks for "
        f"{2 * count + 2 if count > 1 else 3}. The loadings "
        "may rest on the model's normal errors as well as on cross-moments. See the table `ranks`; more "
        "columns or rows help."
    )
    return Finding("identification", False, message)


def _skew(result: Fitted) -> Finding:
    table = results.factors(result)
    flat = table.index[(table["lower"] < 0.05) & (table["upper"] > -0.05)]
    if len(flat) < 2:
        message = (
            f"Covariances settle {flat[0]!r}, whose skew may be zero."
            if len(flat)
            else "Every factor is clearly skewed."
        )
        return Finding("skew", True, message)
    return Finding("skew", False, f"The skews of {listing(flat)} may be zero, which leaves their loadings in doubt.")


def _moments(result: Fitted) -> Finding:
    row = results.choice(result).loc[len(result.design.factors)]
    figures = f"misfit {row['misfit']:.0f} on {row['degrees_of_freedom']:.0f} degrees of freedom"
    if not row["p_value"] < 0.001:
        return Finding("cross-moments", True, f"These factors account for the moments between blocks: {figures}.")
    message = (
        f"These factors do not account for the moments between blocks: {figures}. Errors may cross blocks, factors may "
        "be missing or correlated, or links curved."
    )
    return Finding("cross-moments", False, message, remedy=result.model.enlarged(len(result.design.factors)))


def _agreement(result: Fitted) -> Finding:
    """The moment estimator assumes no laws, so a gap beyond its errors points at the mixture's assumptions."""
    moments, mean = result.design.moments, result.draws["loading_raw"].mean(axis=0)[result.design.measured]
    order, sign = align(moments.loadings, mean)
    theirs = moments.loadings[:, order] * sign
    cosine, z = (
        np.diag(congruence(theirs, mean)),
        np.sqrt(np.mean(((theirs - mean) / moments.error[:, order]) ** 2, axis=0)),
    )
    apart = np.array(result.design.factors)[(cosine < 0.95) & (z > 3)]
    if not len(apart):
        return Finding(
            "two estimators",
            True,
            f"The moment estimator agrees within its errors (least congruence {cosine.min():.3f}).",
        )
    message = f"The moment estimator disagrees on {listing(apart)} (least congruence {cosine.min():.2f})."
    return Finding("two estimators", False, message, remedy=result.model.enlarged(len(result.design.factors)))


def _grid(result: Fitted) -> Finding:
    error = collapsed.grid_errors(result.model, result.design, result.data, result.draws).max()
    message = (
        f"Another grid than these {len(result.design.nodes)} nodes a factor changes the log-likelihood by {error:.1g}."
    )
    if error < 2 * collapsed.GRID_TOLERANCE:
        return Finding("grid", True, message)
    return Finding(
        "grid",
        False,
        f"{message} The errors are too small for quadrature: use fewer factors, or the linear form.",
    )
