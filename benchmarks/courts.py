"""IdealPoint on courts and legislatures, beside MCMCpack and pscl, and on simulated votes."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import Sampled, markdown
from latentzoo.cli.model_file import template


def peer(task, votes=None, seed=1):
    with tempfile.TemporaryDirectory() as folder:
        if votes is not None:
            votes.to_csv(f"{folder}/in.csv", index=False)
        line = [*harness.r_script("courts.R", "MCMCpack"), task, f"{folder}/in.csv", f"{folder}/out.csv", str(seed)]
        subprocess.run(line, check=True, capture_output=True)
        return pd.read_csv(f"{folder}/out.csv")


def _agreement(name, fit, task, theirs, ours=None):
    ours = fit.scores()[fit.design.traits[0]] if ours is None else ours
    correlation = abs(np.corrcoef(ours, theirs.drop(columns="seconds").mean())[0, 1])
    return {"": name, "converged": fit.converged, "peer": f"`{task}`", "correlation": f"{correlation:.4f}"}


def senate():
    data, model = harness.reference("senate109.csv"), lz.IdealPoint(["v*"], id="name")
    votes, cases = data.filter(regex=r"^v\d"), peer("SupremeCourt").T.add_prefix("v")
    lz.fit(model, cases.reset_index(names="name"), seed=0)
    fits, seconds = zip(*(harness.timed(lz.fit, model, data, seed=seed) for seed in harness.SEEDS))
    plane, plane_seconds = harness.timed(lz.fit, replace(model, traits=2), data, seed=1)
    court = lz.fit(model, cases.reset_index(names="name"), seed=1)
    with ThreadPoolExecutor(harness.CORES) as pool:
        tasks = ["ideal2", "ideal", "irt1d", "irt1d"]
        two, one, gibbs, few = pool.map(peer, tasks, [votes, votes, votes.loc[:, votes.nunique() > 1], cases])
    rows = [
        _agreement("`SupremeCourt`", court, "MCMCirt1d", few),
        _agreement("109th Senate", fits[0], "MCMCirt1d", gibbs),
        _agreement("109th Senate", fits[0], "ideal", one),
        _agreement("the same, first of two dimensions", plane, "ideal, d = 1", one),
        _agreement("the same, first of two dimensions", plane, "ideal, d = 2", two),
    ]
    ours, theirs = np.median(seconds), one["seconds"][0]
    return (
        f"{markdown(rows)}\n\nThe Senate takes {ours:.1f} s, {ours / theirs:.2f}x the {theirs:.1f} s of `ideal`'s "
        "10,000 "
        f"iterations, and {sum(fit.converged for fit in fits)} of {len(fits)} fits converge. In two dimensions it "
        "takes "
        f"{plane_seconds:.1f} s, against {two['seconds'][0]:.1f} s."
    )


def rehnquist():
    votes = peer("Rehnquist")
    lines = votes.drop(columns="time").set_axis([f"case{k}" for k in votes.index]).reset_index(names="case")
    lines = lines.melt(["case", "term"], var_name="justice", value_name="vote")
    model = lz.IdealPoint(
        ["case*"], id="justice", time="term", anchor="Thomas", long={"names": "case", "values": "vote"}
    )
    runs, fit = harness.ours(model, lines, ["trait"]), lz.fit(model, lines, seed=1)
    with ThreadPoolExecutor(harness.CORES) as pool:
        chains = list(pool.map(partial(peer, "dynamic", votes), range(1, 1 + harness.CORES)))
    draws = np.array([chain.drop(columns="seconds") for chain in chains])
    draws = (draws - draws.mean(axis=2, keepdims=True)) / draws.std(axis=2, keepdims=True)
    theirs = [Sampled({"trait": draws}, max(chain["seconds"][0] for chain in chains))]
    agreement = _agreement("", fit, "", chains[0])["correlation"]
    speeds = harness.speed_table({"latentzoo": runs, "`MCMCdynamicIRT1d`": theirs})
    return f"{speeds}\n\nThe positions correlate {agreement}. {fit.check()['convergence'].message}"


def house():
    chamber = lz.simulate("ideal-point", n=435, items=1200, periods=1, seed=1)
    votes = chamber.data.pivot(index="voter", columns="number", values="yea")
    with tempfile.TemporaryDirectory() as folder:
        chamber.data.to_csv(f"{folder}/votes.csv", index=False)
        Path(folder, "model.toml").write_text(template(chamber.model))
        seconds, memory = harness.command(
            "fit", f"{folder}/model.toml", f"{folder}/votes.csv", "--out", f"{folder}/out"
        )
        converged = lz.load(f"{folder}/out/fit.nc").converged
    theirs = peer("ideal", votes)["seconds"][0]
    return (
        f"From the file to the report takes {seconds:.0f} s and {memory:,.0f} MB, and the fit "
        f"{'converges' if converged else 'does not converge'}. `ideal`'s 10,000 iterations take {theirs:.0f} s."
    )


def _moving(seed):
    court = lz.simulate("ideal-point", n=12, items=40, periods=6, seed=seed)
    fit = harness.quiet_fit(court.model, court.data, seed)
    return {"converged": fit.converged, **harness.errors(fit.model.errors(fit.result, court.truth))}


def moving():
    return harness.error_table("courts", {"12 seats, 6 periods of 40 votes": (_moving, 40)})
