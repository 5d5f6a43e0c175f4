"""CausalGraph and discovery beside plain PyMC, DirectLiNGAM and Cross-Moment, and on real data."""

import json
import shutil
import subprocess
import tempfile
import warnings
from functools import partial

import numpy as np
import pandas as pd

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import markdown
from latentzoo.identification.equivalence import signature
from latentzoo.models.causal_graph.structure import Structure

POSTER = {"negative-control": 0.08, "front-door": 0.02, "instrument": 0.19, "union": 0.11}
CONDITIONS = [(20_000, "exponential", 30), (2000, "exponential", 10), (20_000, "laplace", 10), (20_000, "uniform", 10)]


def speed():
    study = lz.simulate("causal-graph", seed=10)

    def extract(posterior):
        return {"direct_effect": posterior["direct_effect"].to_numpy()}

    names = ["direct_effect"]
    return harness.speed_table(
        {
            "latentzoo": harness.ours(study.model, study.data, names),
            "plain PyMC": harness.plain_pymc(study.model, study.data, extract, names),
        }
    )


def _discover(*arguments, **settings):
    with warnings.catch_warnings(action="ignore", category=lz.ConvergenceWarning):
        return lz.discover(*arguments, **{"cores": 1, **settings})


def _is_true_class(found, truth):
    if not found.best:
        return False
    members = {signature(edges, len(truth.columns)) for edges in Structure.of(found.best.model).member_edges}
    return signature(Structure.of(truth).graph.edges, len(truth.columns)) in members


def _poster(graph, n, noise, seed):
    study = lz.simulate("causal-graph", graph=graph, n=n, noise=noise, seed=seed)
    found, truth = _discover(study.data, study.model.observed, seed=seed), study.truth["direct_effect"][-1]
    rows = found.table("effects").query("graph == 1 and kind == 'direct' and cause == 'y2' and effect == 'y3'")
    z, d, y = (study.data - study.data.mean()).to_numpy().T
    ratio = np.mean(d * d * z) / np.mean(d * z * z)
    cross_moment = (np.mean(d * y) - ratio * np.mean(y * z)) / (np.mean(d * d) - ratio * np.mean(d * z))
    return {
        "right": _is_true_class(found, study.model),
        "truth": truth,
        # No such edge, or no graph, is an estimate of zero. Of a set, the worst value counts.
        "latentzoo": max(abs(rows["mean"] / truth - 1), default=1.0),
        "Cross-Moment": abs(cross_moment / truth - 1),
    }


def _lingam(graph, n, noise, table):
    if not shutil.which("uv"):
        raise harness.Absent("lingam runs in its own environment, through uv: pip install uv")
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(
            file.name,
            *(lz.simulate("causal-graph", graph=graph, n=n, noise=noise, seed=seed).data for seed in table["seed"]),
        )
        line = ["uv", "run", "--script", harness.HERE / "peers" / "lingam_effect.py", file.name]
        return abs(
            np.array(json.loads(subprocess.run(line, check=True, capture_output=True).stdout)) / table["truth"] - 1
        )


def poster():
    rows = []
    for n, noise, count in CONDITIONS:
        for graph, figure in POSTER.items():
            table = harness.study(f"poster-{graph}-{n}-{noise}", partial(_poster, graph, n, noise), count)
            table["DirectLiNGAM"] = _lingam(graph, n, noise, table)
            errors = {
                name: f"{table[name].mean():.3f}, {table[name].median():.3f}"
                for name in ("latentzoo", "DirectLiNGAM", "Cross-Moment")
            }
            rows.append(
                {
                    "rows, noise": f"{n:,}, {noise}",
                    "graph": graph,
                    "true class first": harness.rate(table["right"]),
                    **errors,
                    "poster": figure,
                }
            )
    return markdown(rows)


def _given(graph, n, noise, seed):
    study = lz.simulate("causal-graph", graph=graph, n=n, noise=noise, seed=seed)
    fit = harness.quiet_fit(study.model, study.data, seed)
    row, truth = fit.summary().loc["direct_effect[y2 -> y3]"], study.truth["direct_effect"][-1]
    return {"covered": row["lower"] < truth < row["upper"], "converged": fit.converged, "alarm": not fit.check().ok}


def coverage():
    rows = []
    for n, noise, _ in CONDITIONS:
        table = pd.concat(
            [
                harness.study(f"given-{graph}-{n}-{noise}", partial(_given, graph, n, noise), 15, seed)
                for seed, graph in enumerate(POSTER)
            ]
        )
        rows.append(
            {
                "rows, noise": f"{n:,}, {noise}",
                **{name: harness.rate(table[name]) for name in ("covered", "converged", "alarm")},
            }
        )
    return markdown(rows)


def _random(seed):
    study = lz.simulate("causal-graph", graph="random", n=20_000, seed=seed)
    found, seconds = harness.timed(_discover, study.data, study.model.observed, study.model.measured, seed=seed)
    columns = {"observed": study.model.observed, "measured": sorted(study.model.measured)}
    truth = lz.CausalGraph(**columns, hidden=study.model.hidden, edges=study.model.edges)
    return {
        "right": _is_true_class(found, truth),
        "seconds": seconds,
        "truth": ", ".join(truth.edges),
        "first": found.table("graphs")["edges"][0] if found.best else "none",
        "probability": found.probabilities[0] if found.best else 0,
    }


def random():
    table = harness.study("random-graphs", _random, 20)
    misses = table[table["right"].ne(True)][["truth", "first", "probability"]].round(2)
    text = (
        f"The true class came first in {harness.rate(table['right'])}, in a median of "
        f"{table['seconds'].median():.0f} s on one core."
    )
    return f"{text} The misses:\n\n{markdown(misses)}" if len(misses) else text


def real():
    men, covariates = lz.datasets.load("schooling"), ["exper", "expersq", "black", "south", "smsa"]
    columns = ["nearc4", "educ", "lwage"]
    model = lz.CausalGraph(
        columns, hidden=["u"], edges=["nearc4 -> educ -> lwage", "u -> educ", "u -> lwage"], covariates=covariates
    )
    fit = harness.quiet_fit(model, men, 1, cores=None)
    instruments, regressors = (
        men[[name, *covariates]].assign(one=1).to_numpy(dtype=float) for name in ("nearc4", "educ")
    )
    two_stage = np.linalg.solve(instruments.T @ regressors, instruments.T @ men["lwage"])[0]
    row = fit.summary().loc["direct_effect[educ -> lwage]"]
    cells = np.log(harness.reference("sachs.csv").query("condition == 'cd3_cd28'")[["raf", "mek", "erk", "akt", "pka"]])
    searches = {
        "Card": _discover(men, columns, covariates=covariates, seed=1),
        "Sachs": _discover(cells, list(cells), seed=1, cores=None),
    }
    lines = [
        f"Card, with the instrument's graph given: {row['mean']:.3f} ({row['lower']:.3f} to "
        f"{row['upper']:.3f}), against {two_stage:.3f} "
        f"by two-stage least squares. {harness.outcome(fit)}"
    ]
    for name, found in searches.items():
        lines.append(f"Discovery on {name}: {found.answer().split(' Direct effects')[0]}")
        lines.append("\n".join(harness.problems(found)))
    return "\n\n".join(lines)
