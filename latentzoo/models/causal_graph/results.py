"""What CausalGraph reports: quantities, the answer and tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.intervals import describe
from latentzoo.models.causal_graph.design import Design
from latentzoo.models.causal_graph.generative import source_names
from latentzoo.models.causal_graph.structure import KINDS, Structure, edge_texts
from latentzoo.models.pairwise import above_diagonal, pair_labels
from latentzoo.models.records import Draws, Quantity, Result

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph


def effect_draws(model: CausalGraph, design: Design, draws: Draws) -> tuple[pd.DataFrame, np.ndarray]:
    """One row for each value of each effect, and its draws (draws, rows) in the data's units."""
    structure, scale = Structure.of(model), design.adjusted.scaling.scale
    values = structure.member_effects(structure.layout.weights(draws["weight_raw"]))
    for twins in structure.twins():
        # A chain may pass between members that have the same edges. Sorting keeps each draw's set whole.
        flat = values[:, twins].reshape(len(values), len(twins), -1)
        order = np.argsort(flat[..., np.median(np.ptp(flat, axis=1), axis=0).argmax()], axis=1)
        values[:, twins] = np.take_along_axis(values[:, twins], order[..., None, None, None], axis=1)
    values = values.round(12) * scale[:, None] / scale
    rows, columns = [], [np.zeros((len(values), 0))]
    for e, plain in zip(structure.effects, structure.by_covariances):
        identified = len(e.members) == 1 and (plain or design.gaussian <= 1)
        rows += [
            (model.columns[e.cause], model.columns[e.effect], KINDS[e.kind], member + 1, len(e.members), identified)
            for member in e.members
        ]
        columns.append(values[:, e.members, e.kind, e.effect, e.cause])
    return pd.DataFrame(rows, columns=["cause", "effect", "kind", "member", "values", "identified"]), np.hstack(columns)


def labels(table: pd.DataFrame) -> list[str]:
    return [f"{row.cause} -> {row.effect}" + f" | member {row.member}" * (row.values > 1) for row in table.itertuples()]


def quantities(model: CausalGraph, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
    table, values = effect_draws(model, design, draws)
    found = {
        f"{kind}_effect": Quantity(values[:, table["kind"] == kind], {kind: labels(table[table["kind"] == kind])})
        for kind in KINDS
    }
    seen = Structure.of(model).layout.loadings(draws["weight_raw"], draws["noise_sd_raw"])[1]
    sd = np.linalg.norm(seen, axis=2)
    if not draws["weight_raw"].size:
        return {"sd": Quantity(sd * design.adjusted.scaling.scale, {"column": model.columns})}
    unit = seen / sd[:, :, None]
    return found | {"correlation": Quantity(above_diagonal(unit @ unit.mT), {"pair": pair_labels(model.columns)})}


def effects(result: Result[CausalGraph, Design]) -> pd.DataFrame:
    """Direct and total effects. One that differs between members of the class has a row for each of its values."""
    table, values = effect_draws(result.model, result.design, result.draws)
    return table[["cause", "effect", "kind", "member"]].assign(**describe(values), identified=table["identified"])


def answer(model: CausalGraph, result: Result[CausalGraph, Design]) -> str:
    table, sentences = effects(result).query("kind == 'direct'"), []
    for (cause, effect), own in list(table.groupby(["cause", "effect"], sort=False))[:6]:
        values = " or ".join(
            f"{row.mean:.3g} (95% interval {row.lower:.3g} to {row.upper:.3g})" for row in own.itertuples()
        )
        doubt = (
            ", and the data cannot say which"
            if len(own) > 1
            else ""
            if own["identified"].all()
            else ", but this is not identified"
        )
        sentences.append(f"{cause} on {effect}: {values}{doubt}")
    return (
        f"Direct effects, if the graph is right. {'; '.join(sentences)}."
        if sentences
        else "In this graph no column affects another."
    )


def notes(model: CausalGraph, design: Design) -> list[str]:
    return design.notes


def members(result: Result[CausalGraph, Design]) -> pd.DataFrame:
    """The graphs that no data can tell apart. The first is the given one, in canonical form."""
    structure = Structure.of(result.model)
    texts = [", ".join(edge_texts(edges, structure.names)) for edges in structure.member_edges]
    return pd.DataFrame({"member": range(1, len(texts) + 1), "edges": texts})


def sources(result: Result[CausalGraph, Design]) -> pd.DataFrame:
    """The skew and excess kurtosis of each independent source, at the best fit. Both are 0 for a Gaussian."""
    skew, kurtosis = result.design.solution.shapes
    return pd.DataFrame({"source": source_names(Structure.of(result.model)), "skew": skew, "kurtosis": kurtosis})
