"""CausalGraph's own checks."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import chdtrc

from latentzoo.core.records import Finding, Result, once, points, thin
from latentzoo.errors import InputError, listing
from latentzoo.models.causal_graph import kernel, packing
from latentzoo.models.causal_graph.design import COARSE, LEAST_F, CumulantFit, Design, count_values
from latentzoo.models.causal_graph.effects import Effect, assessed
from latentzoo.models.causal_graph.generative import covariances, source_names
from latentzoo.models.causal_graph.independence import Test, polynomials_of_ranks, tests
from latentzoo.models.causal_graph.structure import KINDS, Structure
from latentzoo.numerics.pairwise import above_diagonal

if TYPE_CHECKING:
    from latentzoo.models.causal_graph import CausalGraph

LEVEL = 0.001


def checks(model: CausalGraph, result: Result[CausalGraph, Design]) -> list[Finding]:
    structure, fitted = Structure.of(model), result.design.cumulants
    shape = Finding.not_run("non-Gaussian sources", "No estimate here rests on the shape of the noises.")
    if fitted:
        shape = non_gaussian(fitted.gaussian, bool(structure.by_covariances.all()))
    findings = [_class(result), _strength(result), shape, independence(result)]
    if model.moments == "higher" and result.design.covariances:
        findings.append(_agreement(result))
    return findings


def _names(result: Result[CausalGraph, Design], effects: list[Effect]) -> str:
    names = Structure.of(result.model).names
    return listing(dict.fromkeys(f"{names[x.estimate.cause]} -> {names[x.estimate.effect]}" for x in effects))


def _class(result: Result[CausalGraph, Design]) -> Finding:
    cure = "An instrument, another proxy, or a `required` or `forbidden` edge can narrow it."
    if absent := [x for x in assessed(result) if x.estimate.rests_on == "nothing"]:
        return Finding("equivalent graphs", False, f"Covariances allow any value of {_names(result, absent)}. {cure}")
    if sets := [x for x in assessed(result) if x.estimate.values > 1]:
        message = (
            f"{len(Structure.of(result.model).member_edges)} models fit alike, whatever the data, and disagree on "
            f"{_names(result, sets)}. Each is reported as a set. {cure}"
        )
        return Finding("equivalent graphs", False, message)
    return Finding("equivalent graphs", True, "All graphs that fit alike agree on every effect.")


def _strength(result: Result[CausalGraph, Design]) -> Finding:
    weak, sentences = [x for x in assessed(result) if x.weak], []
    least = min((x.reduced.first_stage_f() for x in assessed(result) if x.reduced), default=None)
    if not weak:
        figure = "" if least is None else f" The smallest first-stage F is {least:.1f}."
        return Finding("weak identification", True, f"No effect hangs on a relation that may be zero.{figure}")
    if instrumented := [x for x in weak if x.reduced]:
        sentences.append(
            f"The instruments for {_names(result, instrumented)} are weak: the first-stage F is as low as {least:.1f}, "
            f"and should be {LEAST_F} or more. The interval is Anderson and Rubin's, which stays valid."
        )
    if others := [x for x in weak if not x.reduced]:
        edges = listing(dict.fromkeys(edge for x in others for edge in x.unclear))
        sentences.append(
            f"What identifies {_names(result, others)} is among {edges}, which may be zero (F below {LEAST_F}). "
            "The interval allows for that."
        )
    advice = "The mean and sd owe much to the prior. Find a stronger instrument or proxy, or more rows."
    return Finding("weak identification", False, " ".join([*sentences, advice]))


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


@once
def independence(result: Result[CausalGraph, Design]) -> Finding:
    """Whether the data refute the graph, as far as the moments in use can tell."""
    design = result.design
    if design.cumulants and design.highest > 2:
        faults = _cumulant_faults(result, design.cumulants)
        fit = f"The cumulants of orders 2 to 4 have {design.cumulants.misfit}."
        passed = "Nothing shows the sources to be dependent."
        cure = "An edge or a hidden cause may be missing, an effect may be curved, or a variance may be unequal."
    else:
        assert design.covariances
        misfit = design.covariances.misfit
        faults = ["That is more than chance allows."] * (misfit.p_value < 0.01) + _curves(result)
        fit = f"The covariances have {misfit}."
        passed = "The graph fits them." if misfit.freedom else "So they cannot test the graph."
        cure = "An edge or a '<->' may be missing, an instrument may be invalid, or a column may need a transformation."
    message = " ".join([fit, *faults, cure if faults else passed])
    return Finding("independent sources", not faults, message, remedy=_remedy(result) if faults else None)


def _remedy(result: Result[CausalGraph, Design]) -> CausalGraph | None:
    """Covariances, if the shapes of the noises are at fault. Otherwise the further edge that fits them best."""
    model, design = result.model, result.design
    if design.highest > 2 and (plain := model.amended(result.data, moments="covariances")):
        return plain
    if not design.covariances or design.covariances.misfit.p_value >= 0.01:
        return None
    implied = covariances(model, design, result.data, thin(result.draws, 50)).seen.mean(axis=0)
    values, precision = design.adjusted.rows(result.data).values, np.linalg.inv(implied)
    gaps = abs(precision @ (values.T @ values / len(values) - implied) @ precision) / np.sqrt(
        np.outer(*[np.diag(precision)] * 2)
    )
    pairs, misfits = list(combinations(model.columns, 2)), {}
    for one, other in (pairs[k] for k in np.argsort(-above_diagonal(gaps))[:3]):
        for edge in (f"{one} <-> {other}", f"{one} -> {other}", f"{other} -> {one}"):
            with suppress(InputError):
                wider = replace(model, edges=[*model.edges, edge], moments="covariances")
                found = wider.design(result.data, result.rng()).covariances
                assert found
                misfits[edge] = round(
                    found.misfit.value + 2 * (design.covariances.misfit.freedom - found.misfit.freedom)
                )
    best = min(misfits, key=lambda edge: (misfits[edge], "<->" in edge), default=None)
    return (
        model.amended(edges=[*model.edges, best])
        if best and misfits[best] < design.covariances.misfit.value - 4
        else None
    )


@once
def source_tests(result: Result[CausalGraph, Design]) -> list[Test]:
    assert result.design.cumulants
    structure, sample = Structure.of(result.model), thin(result.draws, 16)
    layout, mixings = structure.layout, structure.layout.loadings(sample["weight_raw"], sample["noise_sd_raw"])[1]
    generic = layout.loadings(structure.graph.weights[*layout.edges.T], np.ones(sample["noise_sd_raw"].shape[1]))[1]
    return tests(
        result.design.adjusted.rows(result.data).independent, generic, mixings, result.design.cumulants.given.tolist()
    )


def _cumulant_faults(result: Result[CausalGraph, Design], fitted: CumulantFit) -> list[str]:
    structure, columns, faults = Structure.of(result.model), np.array(result.model.columns), []
    # Fourth cumulants reach their limit law slowly, so significance alone is not enough.
    if fitted.misfit.freedom > 0 and fitted.misfit.p_value < LEVEL and fitted.misfit.value > 2 * fitted.misfit.freedom:
        faults.append("That is more than chance allows.")
    made = source_tests(result)
    if failed := [test for test in made if test.p_value < LEVEL / len(made)]:
        worst = min(failed, key=lambda test: test.p_value)
        faults.append(
            f"The sources of {listing(columns[list(worst.columns)])} are dependent (p = {worst.p_value:.1g})."
        )
    kurtosis = _kurtosis_draws(result, fitted)
    if (impossible := np.quantile(kurtosis, 0.99, axis=0) < -2).any():
        names = listing(np.array(source_names(structure.names, structure.layout))[impossible])
        faults.append(
            f"{names} would need an excess kurtosis of {kurtosis.mean(axis=0).min():.1f}; no law has below -2."
        )
    coarse = count_values(result.model, result.data) <= COARSE
    if (coarse := coarse & structure.graph.edges[: len(columns)].any(axis=1)).any():
        faults.append(
            f"{listing(columns[coarse])} has parents and few values, so its noise cannot be independent of them."
        )
    return faults


def _kurtosis_draws(result: Result[CausalGraph, Design], fitted: CumulantFit) -> np.ndarray:
    evidence = packing.evidence_for_estimates(result.design.adjusted.rows(result.data), fitted.given)[0]
    packed, rng = packing.GraphData(*evidence, *Structure.of(result.model).layout), result.rng()
    shapes = [kernel.drawn_shapes(point, packed, rng)[0] for point in points(thin(result.draws, 400))]
    return np.reshape(shapes, (len(shapes), 2, -1))[:, 1] * evidence.shape_sd[1]


def _curves(result: Result[CausalGraph, Design]) -> list[str]:
    """Edges into columns whose parents are all observed, along which a curve explains a twentieth more than a line.

    An instrument's edge is spared: its shape does not bear on the effect that it identifies.
    """
    values, counts = result.design.adjusted.rows(result.data).independent, count_values(result.model, result.data)
    graph = Structure.of(result.model).graph
    inexact = np.pad(graph.measured, (0, len(graph.edges) - graph.columns), constant_values=True)
    stages = [x.two_stage for x in assessed(result) if x.two_stage]
    instruments, curved = {j for stage in stages for j in stage.instruments if j not in stage.regressors}, []
    for x in assessed(result):
        e, equation = x.estimate, x.least_squares
        plain = e.rests_on == "covariances" and KINDS[e.kind] == "direct" and not graph.edges[e.effect, inexact].any()
        if not (equation and plain) or counts[e.cause] <= 4 or e.cause in instruments:
            continue
        line, both = (
            values[:, equation.regressors],
            np.c_[values[:, e.effect], polynomials_of_ranks(values[:, e.cause])],
        )
        y, bends = np.split(both - line @ np.linalg.lstsq(line, both)[0], [1], axis=1)
        scores, gain = bends * y, np.var(bends @ np.linalg.lstsq(bends, y)[0])
        statistic = scores.sum(axis=0) @ np.linalg.pinv(scores.T @ scores) @ scores.sum(axis=0)
        if chdtrc(bends.shape[1], statistic) < LEVEL and gain > max((e.draws.mean() / e.unit) ** 2 / 20, 0.005):
            curved.append(x)
    return [f"The effect {_names(result, curved)} is curved, and its estimate is an average slope."] if curved else []


def _agreement(result: Result[CausalGraph, Design]) -> Finding:
    """Covariances need fewer assumptions, so a gap that their own error cannot explain counts against the cumulants."""
    design, structure = result.design, Structure.of(result.model)
    assert design.covariances
    found, paths = design.fit_paths(result.data, result.rng()), design.covariances.paths
    weights = paths.layout.weights(paths.point(found.solutions[0])["weight_raw"])
    sd = paths.layout.weights(paths.point(np.sqrt(np.diag(found.variance)))["weight_raw"])
    apart = [
        x
        for x in assessed(result)
        if (e := x.estimate).cause < len(result.model.columns)
        and KINDS[e.kind] == "direct"
        and e.values == 1
        and structure.covariances_identify[e.kind, e.effect, e.cause]
        and not x.weak
        and abs(e.draws.mean() / e.unit - weights[e.effect, e.cause]) > 3 * sd[e.effect, e.cause]
    ]
    if not apart:
        return Finding("covariances agree", True, "Where covariances alone identify an effect, they agree with it.")
    message = f"Covariances alone give another value for {_names(result, apart)}. Trust them: they assume less."
    return Finding("covariances agree", False, message, remedy=result.model.amended(moments=None))
