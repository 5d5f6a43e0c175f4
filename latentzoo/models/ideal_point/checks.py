"""IdealPoint's own checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentzoo.core.records import Finding, Result
from latentzoo.errors import listing
from latentzoo.models.ideal_point.collapsed import GRID_TOLERANCE, grid_errors
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.tables import items, separating, structures
from latentzoo.numerics.intervals import TAILS

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint


def checks(model: IdealPoint, result: Result[IdealPoint, Design]) -> list[Finding]:
    findings = [_direction(result), _signal(result)]
    if result.design.is_plain and not result.design.explicit:
        error = max(grid_errors(model, result.design, result.data, result.draws))
        advice = (
            "" if error < 1.5 * GRID_TOLERANCE else " Some item or the outcome all but fixes the trait; leave it out."
        )
        message = (
            f"A finer or wider grid than these {result.design.grid.nodes} nodes changes the log-likelihood by "
            f"{error:.1g}."
        )
        findings.append(Finding("grid", not advice, message + advice))
    if result.design.outcome and result.design.outcome.is_graded:
        findings.append(_separation(result))
    return findings


def _direction(result: Result[IdealPoint, Design]) -> Finding:
    design, discrimination = result.design, structures(result).discrimination
    if design.keys:
        # A discrimination that is held positive against the data piles up at zero, like an exponential.
        strength = abs(discrimination).sum(axis=2)
        doubtful = np.array(design.names)[strength.mean(axis=0) < 1.15 * strength.std(axis=0)]
        if len(doubtful):
            return Finding("direction", False, f"{listing(doubtful)} may point the other way. Check `reverse`.")
        return Finding("direction", True, "No item runs against the direction that `reverse` gives it.")
    names, doubts, chosen = [], [], items(result).reset_index()
    for k, (trait, j, rows) in enumerate(zip(design.traits, design.anchors, design.anchor_rows)):
        if rows:
            scores = result.model.scores(result, None if design.of_voters else result.data.iloc[rows])
            scores = scores.iloc[rows] if design.of_voters else scores
            name, is_clear = str(result.data[result.model.id].iloc[rows[0]]), scores[f"{trait}_lower"].mean() > 0
        else:
            name, is_clear = design.names[j], np.prod(np.quantile(discrimination[:, j, k], TAILS)) > 0
        own = chosen[chosen["trait"] == trait] if "trait" in chosen else chosen
        names.append(name)
        if not is_clear:
            margin = np.maximum(own["lower"], -own["upper"])
            cure = f"Set `anchor` to {own['item'][margin.idxmax()]!r}" if margin.max() > 0 else "Add items or rows"
            doubts.append(
                f"The anchor {name!r} may lie on either side of zero, so the signs of {trait!r} are in doubt. {cure}."
            )
    return Finding(
        "direction", not doubts, " ".join(doubts) or f"The direction is clear, from the anchor {listing(names, 8)}."
    )


def _signal(result: Result[IdealPoint, Design]) -> Finding:
    table = items(result).reset_index().assign(**({"trait": "trait"} if len(result.design.traits) == 1 else {}))
    is_clear = table["lower"] * table["upper"] > 0
    by_item, by_trait = (is_clear.groupby(table[name], sort=False).sum() for name in ("item", "trait"))
    weak = by_item.index[by_item == 0]
    aside = f" These may not: {listing(weak, 5)}." if len(weak) else ""
    what = "the trait" if len(by_trait) == 1 else "a trait"
    message = f"{len(by_item) - len(weak)} of {len(by_item)} items clearly measure {what}.{aside}"
    if by_trait.min() >= 2:
        return Finding("items", True, message)
    return Finding(
        "items", False, f"{message} The results for {by_trait.idxmin()!r} rest on the priors: add items or rows."
    )


def _separation(result: Result[IdealPoint, Design]) -> Finding:
    steep = separating(result)
    if not steep:
        return Finding("separation", True, "No predictor separates the outcome's values.")
    message = (
        f"{listing(steep)} all but perfectly predicts the outcome. The data give the sign of that "
        "coefficient, and the prior gives its size."
    )
    return Finding("separation", False, message)
