"""What CausalGraph reports: quantities, the answer and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Draws, Quantity, Result
from latentzoo.models.causal_graph import checks
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.effects import assessed, estimates
from latentzoo.models.causal_graph.generative import covariances, source_names
from latentzoo.models.causal_graph.structure import KINDS, Structure, edge_texts
from latentzoo.numerics.pairwise import above_diagonal, pair_labels

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

_POSTERIOR = ["cause", "effect", "kind", "member", "mean", "sd", "lower", "upper", "identified", "rests_on"]
_REGRESSIONS = ["ols", "ols_se", "tsls", "tsls_se", "first_stage_f"]


def quantities(model: CausalGraph, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    structure, seen = Structure.of(model), covariances(model, design, data, draws).seen
    sd = np.sqrt(np.diagonal(seen, axis1=1, axis2=2))
    if not structure.graph.edges.any():
        return {"sd": Quantity(sd * design.adjusted.scaling.scale, {"column": model.columns})}
    by_kind: dict[str, dict[str, np.ndarray]] = {kind: {} for kind in (*KINDS, "hidden")}
    for e in estimates(model, design, draws):
        if e.rests_on != "nothing":
            kind, label = e.described(structure.names, len(model.columns))
            by_kind[kind][label] = e.draws
    found = {
        f"{kind}_effect": Quantity(np.transpose([*own.values()]), {kind: list(own)}) for kind, own in by_kind.items()
    }
    correlation = above_diagonal(seen / sd[:, :, None] / sd[:, None, :])
    return found | {"correlation": Quantity(correlation, {"pair": pair_labels(model.columns)})}


def intervals(model: CausalGraph, result: Result[CausalGraph, Design], probability: float) -> dict[str, tuple]:
    names, size = Structure.of(model).names, len(model.columns)
    weak = (effect for effect in assessed(result) if effect.weak)
    return {
        "{}_effect[{}]".format(*effect.estimate.described(names, size)): effect.interval(probability) for effect in weak
    }


def effects(result: Result[CausalGraph, Design]) -> pd.DataFrame:
    """Direct and total effects, and those of hidden variables, beside least squares (ols) and two-stage least
    squares (tsls) with robust errors. An effect that differs between members of the class has a row for each value.
    """
    model, design, structure = result.model, result.design, Structure.of(result.model)
    sample = design.adjusted.rows(result.data)
    gaussian, rows = design.cumulants is not None and design.cumulants.gaussian > 1, []
    for effect in assessed(result):
        e = effect.estimate
        supported = structure.covariances_identify[e.kind, e.effect, e.cause] or not gaussian
        rows.append(
            [
                structure.names[e.cause],
                structure.names[e.effect],
                e.described(structure.names, len(model.columns))[0],
                e.member + 1,
                e.draws.mean(),
                e.draws.std(ddof=1),
                *effect.interval(0.95),
                bool(e.values == 1 and e.rests_on != "nothing" and supported and not effect.weak),
                e.rests_on,
                *(
                    e.unit * number
                    for equation in (effect.least_squares, effect.two_stage)
                    for number in (equation.estimate(sample) if equation else (np.nan, np.nan))
                ),
                effect.reduced.first_stage_f() if effect.reduced else np.nan,
            ]
        )
    return pd.DataFrame(rows, columns=_POSTERIOR + _REGRESSIONS).astype({"identified": bool})


def answer(model: CausalGraph, result: Result[CausalGraph, Design]) -> str:
    table = effects(result).assign(weak=[effect.weak for effect in assessed(result)]).query("kind != 'total'")
    shown = table.query("kind == 'direct'") if (table["kind"] == "direct").any() else table
    if shown.empty:
        return "In this graph no column affects another."
    each = [
        f"{cause} on {effect}: {_value(own)}" for (cause, effect), own in shown.groupby(["cause", "effect"], sort=False)
    ]
    bases = " and ".join(dict.fromkeys(shown.query("rests_on != 'nothing'")["rests_on"]))
    refuted = "" if checks.independence(result).ok else " But the data do not fit this graph: see the checks."
    return f"Direct effects, if the graph is right, from {bases}. {'; '.join(each[:6])}.{refuted}"


def _value(rows: pd.DataFrame) -> str:
    first: Any = next(rows.itertuples())
    if first.rests_on == "nothing":
        return "not identified"
    if first.weak:
        reach = "any value" if np.isinf(first.lower) else f"{first.lower:.3g} to {first.upper:.3g}"
        return f"weakly identified, so its 95% interval holds {reach}"
    values = " or ".join(f"{x.mean:.3g} (95% interval {x.lower:.3g} to {x.upper:.3g})" for x in rows.itertuples())
    if len(rows) > 1:
        return f"{values}, and the data cannot say which"
    return values if first.identified else f"{values}, but this is not identified"


def members(result: Result[CausalGraph, Design]) -> pd.DataFrame:
    """The graphs that no data can tell apart. The first is the given one, in canonical form."""
    structure = Structure.of(result.model)
    texts = [", ".join(edge_texts(edges, structure.names)) for edges in structure.member_edges]
    return pd.DataFrame({"member": range(1, len(texts) + 1), "edges": texts})


def sources(result: Result[CausalGraph, Design]) -> pd.DataFrame:
    """The skew and excess kurtosis of each independent source, at the best fit. Both are 0 for a Gaussian."""
    structure, fitted = Structure.of(result.model), result.design.cumulants
    if fitted is None:
        return pd.DataFrame(columns=["source", "skew", "kurtosis"])
    skew, kurtosis = fitted.solution.shapes
    table = pd.DataFrame(
        {"source": source_names(structure.names, structure.layout), "skew": skew, "kurtosis": kurtosis}
    )
    return table.drop(index=fitted.given).reset_index(drop=True)
