"""Everything else that a user waits for: the first draw, each option, each step after a fit, and each command."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import markdown, timed
from latentzoo.cli.model_file import template
from latentzoo.models.registry import MODELS

SEED = 23
# A label, the simulation's settings, and the model's fields. The first of each model is its plain case.
OPTIONS = {
    "ideal-point": [
        ("1,000 x 30", {}, {}),
        ("five categories", {"categories": 5}, {}),
        ("a covariate", {"correlation": 0.5}, {}),
        ("a binary outcome", {"family": "binary"}, {}),
        ("an ordinal outcome", {"family": "ordinal"}, {}),
        ("weights", {"weighted": True}, {}),
        ("20% missing", {"missing": 0.2}, {}),
        ("100 x 300, as many cells", {"n": 100, "items": 300}, {}),
    ],
    "grouped-outcomes": [
        ("500 x 20", {}, {}),
        ("shared covariance", {}, {"covariance": "shared"}),
        ("unit loadings", {}, {"loadings": "unit"}),
        ("no direct effects", {}, {"direct_effects": False}),
        ("10% missing", {"missing": 0.1}, {}),
    ],
    "functional-factors": [
        ("200 x 20", {}, {}),
        ("index links", {"monotone": True}, {"link": "index"}),
        ("10% missing", {"missing": 0.1}, {}),
        ("20 subjects", {"subjects": 20}, {}),
    ],
    "multivariate-measurement": [
        ("1,000 x 12, two factors", {"n": 1000, "factors": 2}, {}),
        ("their number chosen", {"n": 1000, "factors": 2}, {"n_factors": None}),
        ("correlated", {"n": 1000, "factors": 2, "correlation": 0.4}, {}),
        ("monotone", {"n": 1000, "factors": 2, "monotone": True}, {}),
        ("10% missing", {"n": 1000, "factors": 2, "missing": 0.1}, {}),
    ],
    "causal-graph": [
        ("2,000 rows", {}, {}),
        ("a measured cause", {"graph": "mismeasured"}, {}),
    ],
}
FIRST_DRAW = """
import os, sys
import latentzoo as lz
from latentzoo.inference import engine

engine.split.run_chains = lambda *given, run=engine.split.run_chains, **more: run(*given, **more) and os._exit(0)
example = lz.simulate(sys.argv[1], seed=23)
lz.fit(example.model, example.data, seed=1)
"""


def _python(*arguments, environment=None, times=3):
    line, environment = [sys.executable, "-c", *arguments], os.environ | (environment or {})
    return np.median([timed(subprocess.run, line, env=environment, check=True)[1] for _ in range(times)])


def first_draw():
    unit, rows = _python("import pymc", times=5), []
    for name in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            run = partial(_python, FIRST_DRAW, name, environment=harness.empty_caches(folder))
            seconds = {"first run": run(times=1), "later runs": run()}
        rows.append({"": name} | {case: f"{s:.1f} s, {s / unit:.1f} units" for case, s in seconds.items()})
    return f"{markdown(rows)}\n\nThe unit, `import pymc`, took {unit:.2f} s."


def _fit(model, data, **settings):
    return harness.quiet_fit(model, data, 1, **{"cores": None, **settings})


def options():
    rows = []
    for name, cases in OPTIONS.items():
        times = []
        for label, settings, fields in cases:
            example = lz.simulate(name, seed=SEED, **settings)
            model = replace(example.model, **fields)
            _fit(model, example.data, method="laplace", draws=10, chains=1)
            fit, seconds = timed(_fit, model, example.data)
            times.append(seconds)
            rows.append(
                {
                    "": name * (len(times) == 1),
                    "case": label,
                    "seconds": f"{seconds:.1f}",
                    "of the plain case": f"{seconds / times[0]:.1f}x",
                    "gradients a draw": f"{fit.idata.sample_stats['n_steps'].mean():.0f}",
                    "µs a gradient": f"{1e6 * harness.gradient_seconds(fit):,.0f}",
                }
            )
            print(rows[-1], file=sys.stderr)
    return markdown(rows)


def _steps(name, times):
    usual = lz.simulate(name, seed=SEED)
    example = lz.simulate(name, seed=SEED, n=times * len(usual.data))
    with tempfile.TemporaryDirectory() as folder:
        # Imports and compiled code are loaded beforehand, and are timed with the commands.
        small = _fit(usual.model, usual.data, method="laplace", draws=30, chains=1)
        small.predict(), small.report(f"{folder}/report.html"), small.save(f"{folder}/fit.nc")
        fit, seconds = timed(_fit, example.model, example.data)
        steps = {
            "scores": fit.scores,
            "predict": fit.predict,
            "check": fit.check,
            "save": partial(fit.save, f"{folder}/fit.nc"),
            "load": partial(lz.load, f"{folder}/fit.nc"),
            "report": partial(fit.report, f"{folder}/report.html"),
        }
        found = {"fit": seconds} | {step: timed(function)[1] for step, function in steps.items()}
    peak = harness.peak_megabytes()
    row = {"": name * (times == 1), "rows": f"{len(example.data):,}"}
    return row | {step: f"{s:.2f}" for step, s in found.items()} | {"peak MB": f"{peak:,.0f}"}


def steps():
    cases = [(name, times) for name in MODELS for times in (1, 10)]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        return markdown(pool.map(_steps, *zip(*cases)))


def _calls(n):
    survey, study, blocks, graph = (
        lz.simulate(name, n=n, seed=SEED) for name in MODELS if name != "functional-factors"
    )
    fits = {kind: _fit(replace(study.model, loadings=kind), study.data) for kind in ("free", "unit")}
    return {
        "`split_half`, 30 items, 1,000 resamples": partial(lz.split_half, survey.data, ["q*"], "y", seed=1),
        "`moment_loadings`, choosing five factors": partial(lz.moment_loadings, blocks.data, blocks.model.blocks),
        "`discover`, three columns": partial(lz.discover, graph.data, observed=graph.model.observed, seed=1),
        "`compare`, two `GroupedOutcomes`": partial(lz.compare, fits),
    }


def functions():
    for call in _calls(1000).values():
        call()
    columns = {n: {name: timed(call)[1] for name, call in _calls(n).items()} for n in (2000, 20_000)}
    return markdown(
        {"seconds": name} | {f"{n:,} rows": f"{column[name]:.2f}" for n, column in columns.items()}
        for name in columns[2000]
    )


def commands():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        model, data, out = (Path(folder, name) for name in ("model.toml", "data.csv", "out"))
        for name in MODELS:
            example = lz.simulate(name, seed=SEED)
            model.write_text(template(example.model))
            example.data.to_csv(data, index=False)
            lines = {
                "simulate": ["simulate", name],
                "fit": ["fit", model, data, "--out", out, "--seed", 1],
                "predict": ["predict", out / "fit.nc", data],
                "report": ["report", out / "fit.nc"],
            }
            rows.append({"seconds": name} | {step: f"{harness.command(*line)[0]:.1f}" for step, line in lines.items()})
        search = harness.command("discover", data, "--observed", "y1", "y2", "y3", "--out", out, "--seed", 1)[0]
    others = f"`--help` takes {harness.command('--help')[0]:.2f} s, and `discover` on three columns {search:.1f} s."
    return f"{markdown(rows)}\n\n{others}"
