"""CausalGraph's own checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from latentzoo.errors import listing
from latentzoo.models.causal_graph.design import Design, Misfit
from latentzoo.models.causal_graph.structure import Structure
from latentzoo.models.records import Finding, Result

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph


def checks(model: CausalGraph, result: Result[CausalGraph, Design]) -> list[Finding]:
    structure, design = Structure.of(model), result.design
    return [
        _class(structure),
        non_gaussian(design.gaussian, bool(structure.by_covariances.all())),
        independence(design.misfit, "The graph"),
    ]


def _class(structure: Structure) -> Finding:
    table = structure.identification().query("not identified")
    if table.empty:
        return Finding("equivalent graphs", True, "All graphs that fit alike agree on every effect.")
    which = listing(dict.fromkeys(table["cause"] + " -> " + table["effect"]))
    message = (
        f"{len(structure.member_edges)} models fit alike, whatever the data, and disagree on {which}. "
        "Each is reported as a "
        "set. An instrument, another proxy, or a `required` or `forbidden` edge can narrow it."
    )
    return Finding("equivalent graphs", False, message)


def non_gaussian(directions: int, is_moot: bool) -> Finding:
    if directions <= 1:
        return Finding(
            "non-Gaussian sources", True, "The data are clearly non-Gaussian, in all directions but at most one."
        )
    message = f"The data look Gaussian in {directions} directions"
    if is_moot:
        return Finding("non-Gaussian sources", True, f"{message}, but covariances identify this graph's effects.")
    return Finding(
        "non-Gaussian sources", False, f"{message}, so only what covariances identify can be known. More rows may help."
    )


def independence(misfit: Misfit, subject: str) -> Finding:
    if not misfit.rejects:
        return Finding("independent sources", True, f"{subject} fits the cumulants of orders 2 to 4: {misfit}.")
    message = (
        f"{subject} does not fit the cumulants of orders 2 to 4: {misfit}. Its sources are not "
        "independent: an edge or a "
        "hidden cause may be missing, an effect may be curved, or a variance may change with another variable."
    )
    return Finding("independent sources", False, message)
