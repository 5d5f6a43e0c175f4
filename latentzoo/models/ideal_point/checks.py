"""IdealPoint's own checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from latentzoo.core.records import Finding, Result
from latentzoo.errors import listing
from latentzoo.models.ideal_point.collapsed import GRID_TOLERANCE, grid_errors
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.results import items, separating
from latentzoo.numerics.intervals import Z

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint


def checks(model: IdealPoint, result: Result[IdealPoint, Design]) -> list[Finding]:
    findings = [_direction(result), _signal(result)]
    if not result.design.explicit:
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
    name, anchor = (
        result.design.names[result.design.anchor],
        result.values("discrimination")[:, result.design.anchor],
    )
    # Folding a normal that is centred at zero gives a mean of 1.3 sds.
    if anchor.mean() > 2 * anchor.std():
        return Finding("direction", True, f"The anchor {name!r} sets the trait's direction clearly.")
    message = f"The anchor {name!r} barely discriminates, so all signs are in doubt. Choose another `anchor`."
    return Finding("direction", False, message)


def _signal(result: Result[IdealPoint, Design]) -> Finding:
    table = items(result)
    weak = table.index[table["discrimination"].abs() < Z * table["sd"]]
    clear = len(table) - len(weak)
    aside = f" These may not: {listing(weak, 5)}." if len(weak) else ""
    message = f"{clear} of {len(table)} items clearly measure the trait.{aside}"
    if clear >= 2:
        return Finding("items", True, message)
    return Finding("items", False, f"{message} The results rest on the priors: add items or rows.")


def _separation(result: Result[IdealPoint, Design]) -> Finding:
    steep = separating(result)
    if not steep:
        return Finding("separation", True, "No predictor separates the outcome's values.")
    message = (
        f"{listing(steep)} all but perfectly predicts the outcome. The data give the sign of that "
        "coefficient, and the prior gives its size."
    )
    return Finding("separation", False, message)
