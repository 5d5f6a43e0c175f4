"""GroupedOutcomes' figures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from latentzoo.core import drawing
from latentzoo.core.records import Result
from latentzoo.models.grouped_outcomes import checks, results
from latentzoo.models.grouped_outcomes.design import Design

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from latentzoo.models.grouped_outcomes import GroupedOutcomes


def effects(result: Result[GroupedOutcomes, Design], figure: Figure) -> None:
    """Total effects by domain, in each outcome's sds, beside separate regressions. Bars are 95% intervals."""
    design, separate = result.design, results.separate(result)
    places, names = results.leading_terms(result.model, design)[:3], design.outcomes.names
    rows, table = np.arange(len(names)), results.effects(result).query("kind == 'total'")
    steps, sd = results.standard_steps(result), results.standard_units(result).mean(axis=0)
    figure.set_size_inches(7.5, 1.2 + drawing.row_height(names, 0.26) * len(names))
    panels = figure.subplots(1, len(places), sharey=True, squeeze=False)[0]
    for axes, place in zip(panels, places):
        term = design.predictors.terms[place]
        joint = table[table["predictor"] == term].filter(like="_std").rename(columns=lambda name: name[:-4])
        per_unit = steps[place] / sd
        own = separate.loc[separate["predictor"] == term, ["mean", "lower", "upper"]].mul(per_unit, axis=0)
        drawing.intervals(axes, rows - 0.17, joint, "C0", "grouped model")
        drawing.intervals(axes, rows + 0.17, own, "C1", "separate regressions")
        drawing.label_rows(axes, names)
        axes.set_xlabel(
            f"sds {'per sd of' if steps[place] == design.predictors.scale[place] else 'for'} {drawing.short(term)}"
        )
        for k in range(0, len(design.domains), 2):
            members = rows[design.domain == k]
            axes.axhspan(members[0] - 0.5, members[-1] + 0.5, color="0.95", zorder=-1)
    for k, domain in enumerate(design.domains):
        where = panels[-1].get_yaxis_transform()
        panels[-1].text(1.02, rows[design.domain == k].mean(), drawing.short(domain), transform=where, va="center")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)


def paths(result: Result[GroupedOutcomes, Design], figure: Figure) -> None:
    """Standardised domain effects of the exposure, and standardised loadings. Direct effects are left out."""
    design = result.design
    count, places = len(design.domain), results.leading_terms(result.model, design)[:3]
    figure.set_size_inches(7.5, 0.8 + drawing.row_height(design.outcomes.names, 0.28) * count)
    axes = figure.subplots()
    axes.set(xlim=(-0.5 if places else 0.5, 2.6), ylim=(count - 0.3, -0.7))
    axes.axis("off")
    domains = [
        drawing.node(axes, (1, np.flatnonzero(design.domain == k).mean()), name, latent=True)
        for k, name in enumerate(design.domains)
    ]
    for j, (name, loading) in enumerate(zip(design.outcomes.names, results.loadings(result)["mean_std"])):
        outcome = drawing.node(axes, (2.1, j), name, align="left", width=48)
        drawing.arrow(axes, domains[design.domain[j]], outcome, f"{loading:.2f}", along=0.8)
    table: Any = results.effects(result).query("kind == 'domain'") if places else None
    for rank, term in enumerate(design.predictors.terms[place] for place in places):
        source = drawing.node(axes, (-0.1, (rank + 1) * count / (len(places) + 1) - 0.5), term)
        for domain, effect in zip(domains, table.loc[table["predictor"] == term, "mean_std"]):
            drawing.arrow(axes, source, domain, f"{effect:.2f}", along=0.4 + 0.15 * rank)


def residual_correlations(result: Result[GroupedOutcomes, Design], figure: Figure) -> None:
    """Observed less implied correlations. Strong colour marks pairs that the domains do not explain."""
    table = checks.residual_correlations(result)
    figure.set_size_inches(7.5, float(np.clip(2.5 + 0.15 * len(table), 3.5, 7)))
    drawing.heat_map(figure.subplots(), table, "residual correlation", least=0.2)
