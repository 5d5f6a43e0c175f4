"""MultivariateMeasurement's figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from latentzoo.core import drawing
from latentzoo.core.records import Result, thin
from latentzoo.models.multivariate_measurement import kotlarski, structure
from latentzoo.models.multivariate_measurement.design import Design, regression
from latentzoo.numerics.intervals import describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from latentzoo.models.multivariate_measurement import MultivariateMeasurement


def effects(result: Result[MultivariateMeasurement, Design], figure: Figure) -> None:
    """The outcome's slopes or, without one, the covariates' effects on the factors, with 95% intervals."""
    design, reported = result.design, structure.Reported.of(result.design, result.draws)
    known = np.flatnonzero(design.identified)
    if design.outcome:
        series = {"slope": describe(design.columns.scale[-1] * reported.loading[:, -1, known])}
        drawing.forest(figure, [design.factors[k] for k in known], series, f"{design.outcome} per sd of the factor")
    else:
        steps = design.predictors.standard_steps(result.data) / design.predictors.scale
        series = {design.factors[k]: describe(steps * reported.coef[..., k]) for k in known}
        drawing.forest(figure, design.predictors.terms, series, "sds of the factor per sd, or per step of two values")


def loadings(result: Result[MultivariateMeasurement, Design], figure: Figure) -> None:
    """Standardised loadings with 95% intervals. Colours are blocks."""
    design, summary = result.design, describe(structure.Reported.of(result.design, result.draws).loading)
    figure.set_size_inches(7.5, 1.3 + 0.22 * len(design.block))
    panels = figure.subplots(1, len(design.factors), sharey=True, sharex=True, squeeze=False)[0]
    for k, axes in _identified(design, panels):
        for b, (name, members) in enumerate(zip(result.model.blocks, design.members)):
            drawing.intervals(
                axes,
                members,
                {part: x[members, k] for part, x in summary.items()},
                f"C{b}",
                drawing.short(name),
            )
        drawing.label_rows(axes, result.model.columns)
    figure.supxlabel("sds of the column per sd of the factor", fontsize=9)
    _legend(figure)


def densities(result: Result[MultivariateMeasurement, Design], figure: Figure) -> None:
    """Each factor's density with its 95% band, and Kotlarski's estimate, which assumes no law but
    is smoothed and noisy.
    """
    design, x, draws, data = result.design, np.linspace(-3, 5, 161), thin(result.draws, 400), result.data
    fitted, direction = structure.factor_law(design, draws).density(x), draws["direction"][0]
    values = regression(design.columns.matrix(data), design.regressors(data), result.model.row_weights(data))[1]
    widest = design.block == np.bincount(design.block).argmax()
    for k, axes in _identified(design, drawing.panels(figure, len(design.factors), columns=3, height=2.2)):
        drawing.band(axes, direction[k] * x, describe(fitted[:, k])).set_label("posterior")
        if result.model.link == "linear":
            estimate = kotlarski.density(
                values, widest, draws["loading_raw"].mean(axis=0), k, result.model.correlated, x
            )
            axes.plot(direction[k] * x, estimate, "--", color="C1", linewidth=1.2, label="Kotlarski")
        axes.set(xlabel="factor" + ", given the covariates" * bool(result.model.covariates), ylabel="density")
    _legend(figure)


def links(result: Result[MultivariateMeasurement, Design], figure: Figure) -> None:
    """What each block sees of each factor, standardised, with 95% bands."""
    design, x, draws = result.design, np.linspace(-2, 3.5, 56), thin(result.draws, 400)
    mean, sd = structure.link_moments(design, draws)
    seen = (structure.links(design, draws, x[:, None]) - mean[:, :, None]) / sd[:, :, None]
    for k, axes in _identified(design, drawing.panels(figure, len(design.factors), columns=3, height=2.8)):
        for b, name in enumerate(result.model.blocks):
            sign = draws["direction"][0, k]
            drawing.band(axes, sign * x, describe(sign * seen[:, b, :, k]), f"C{b}").set_label(drawing.short(name))
        axes.set(xlabel="factor", ylabel="link")
    _legend(figure)


def _identified(design: Design, panels: list[Axes]) -> list[tuple[int, Axes]]:
    for name, known, axes in zip(design.factors, design.identified, panels):
        axes.set_title(name)
        if not known:
            axes.text(0.5, 0.5, "not identified", ha="center", transform=axes.transAxes)
            axes.axis("off")
    return [(k, axes) for k, axes in enumerate(panels) if design.identified[k]]


def _legend(figure: Figure) -> None:
    handles, labels = max((axes.get_legend_handles_labels() for axes in figure.axes), key=lambda found: len(found[0]))
    if handles:
        figure.legend(handles, labels, loc="outside upper center", ncols=min(len(labels), 5))
