"""FunctionalFactors on simulations, beside three other latent time-series models, and at scale."""

import shutil
import subprocess
import tempfile
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import markdown

CASES = {"not monotone": ({}, 10), "not monotone, with drift": ({"drift": 0.3}, 5), "monotone": ({"monotone": True}, 2)}
# The peers are slow, and take only the first data sets.
PEERED = 2


def _held_out(settings, seed):
    sensors = lz.simulate("functional-factors", missing=0.1, seed=seed, **settings)
    return sensors, sensors.data[sensors.model.channels].isna().to_numpy()


def _least_correlation(fit, sensors):
    return min(abs(spearmanr(fit.scores()[name], sensors.truth[name])[0]) for name in sensors.model.factors)


def _ours(settings, seed):
    sensors, hidden = _held_out(settings, seed)
    fit, channels = harness.quiet_fit(sensors.model, sensors.data, seed), sensors.model.channels
    predicted, readings = fit.predict(), sensors.truth["readings"]
    lower, upper = (predicted[[f"{name}_{end}" for name in channels]].to_numpy() for end in ("lower", "upper"))
    correlation = _least_correlation(fit, sensors)
    return {
        "recovered": fit.converged and correlation >= 0.98,
        "correlation": correlation,
        "coverage": np.mean(((lower < readings) & (readings < upper))[hidden]),
        "latentzoo": np.mean((predicted[channels].to_numpy() - sensors.truth["signal"])[hidden] ** 2),
    }


def _peers(settings, seed):
    sensors, hidden = _held_out(settings, seed)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/in.npz", values=sensors.data[sensors.model.channels].to_numpy(), q=sensors.model.q)
        script = harness.HERE / "peers" / "functional.py"
        subprocess.run(
            ["uv", "run", "--script", script, f"{folder}/in.npz", f"{folder}/out.npz"], check=True, capture_output=True
        )
        return {
            name: np.mean((x - sensors.truth["signal"])[hidden] ** 2)
            for name, x in np.load(f"{folder}/out.npz").items()
        }


def recovery():
    rows = []
    for name, (settings, count) in CASES.items():
        table = harness.study(f"functional-{name}", partial(_ours, settings), count)
        rows.append(
            {
                "links": name,
                "converged, with rank correlation 0.98": harness.rate(table["recovered"]),
                "least rank correlation": f"{table['correlation'].min():.3f}",
                "their mean squared error": f"{table['latentzoo'].mean():.4f}",
                "held-out cells covered": harness.pooled_rate(table["coverage"]),
            }
        )
    return markdown(rows)


def accuracy():
    if not shutil.which("uv"):
        raise harness.Absent("the peers run in their own environment, through uv: pip install uv")
    columns = {}
    for name, (settings, count) in CASES.items():
        ours = harness.study(f"functional-{name}", partial(_ours, settings), count)[["latentzoo"]]
        peers = harness.study(f"functional-peers-{name}", partial(_peers, settings), PEERED).drop(
            columns=["seed", "error"]
        )
        columns[f"{name} ({peers.count().min()} data sets)"] = peers.join(ours).agg(
            lambda x: f"{x.mean():.4f}, {x.median():.4f}"
        )
    return markdown(pd.DataFrame(columns).reset_index(names="mean, median"))


def gradient():
    rows = []
    for n in (500, 1500, 5000):
        sensors = lz.simulate("functional-factors", n=n, channels=50, seed=1)
        model, table = sensors.model.read(sensors.data)
        seconds = harness.gradient_at_start(model, model.design(table.used, np.random.default_rng(0)), table.used)
        rows.append(
            {"times": f"{n:,}", "ms a gradient": f"{1e3 * seconds:.2f}", "µs for each time": f"{1e6 * seconds / n:.2f}"}
        )
    return markdown(rows)
