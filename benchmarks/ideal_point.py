"""IdealPoint beside pscl, MCMCpack and plain PyMC; its accuracy; and published values."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import CHAINS, CORES, SEEDS, Sampled, markdown
from latentzoo.cli.model_file import template
from latentzoo.inference import engine

NAMES = ["discrimination", "item_intercept"]


def _gibbs_chain(package, votes, seed):
    with tempfile.TemporaryDirectory() as folder:
        votes.to_csv(f"{folder}/votes.csv", index=False)
        line = [
            *harness.r_script("gibbs.R", package),
            package,
            f"{folder}/votes.csv",
            str(seed),
            f"{folder}/out",
        ]
        subprocess.run(line, check=True, capture_output=True)
        values = np.fromfile(f"{folder}/out")
    return values[0], values[1 : -len(votes)].reshape(-1, 2 * votes.shape[1]), values[-len(votes) :]


@cache
def _gibbs(package):
    survey, runs = lz.simulate("ideal-point", seed=10), []
    for seed in SEEDS:
        with ThreadPoolExecutor(CORES) as pool:
            chains = list(
                pool.map(
                    partial(_gibbs_chain, package, survey.data[survey.model.items]),
                    10 * seed + np.arange(CHAINS),
                )
            )
        seconds = sum(chain[0] for chain in chains) / min(CORES, CHAINS)
        runs.append(Sampled({"items": np.array([chain[1] for chain in chains])}, seconds))
    return runs


def speed():
    survey = lz.simulate("ideal-point", seed=10)

    def extract(posterior):
        return {name: posterior[name].to_numpy() for name in NAMES}

    return harness.speed_table(
        {
            "latentzoo": harness.ours(survey.model, survey.data, NAMES),
            "`pscl::ideal`": harness.attempt(_gibbs, "pscl"),
            "`MCMCirt1d`": harness.attempt(_gibbs, "MCMCpack"),
            "plain PyMC": harness.plain_pymc(survey.model, survey.data, extract, NAMES),
        }
    )


def wait():
    with tempfile.TemporaryDirectory() as folder:

        def fit(n, environment=None):
            survey = lz.simulate("ideal-point", n=n, seed=10)
            Path(folder, "model.toml").write_text(template(survey.model))
            survey.data.to_csv(f"{folder}/data.csv", index=False)
            files = f"{folder}/model.toml", f"{folder}/data.csv"
            return harness.command("fit", *files, "--out", f"{folder}/out", "--seed", 1, environment=environment)

        first = fit(1000, harness.empty_caches(folder))
        later = np.median([fit(1000, harness.empty_caches(folder)) for _ in SEEDS], axis=0)
        large = fit(38_851, harness.empty_caches(folder))
    survey = lz.simulate("ideal-point", seed=10)
    peer = _gibbs_chain("pscl", survey.data[survey.model.items], 1)[0]
    cases = [
        ("`pscl::ideal`, one chain of 10,000 iterations", (peer, None), ""),
        ("`latentzoo fit`, 1,000 x 30", later, f"{later[0] / peer:.2f}x pscl"),
        ("the same, caches empty", first, f"{first[0] / peer:.2f}x pscl"),
        ("`latentzoo fit`, 38,851 x 30", large, f"{large[0] / later[0]:.1f}x the small fit"),
    ]
    return markdown(
        {"": name, "seconds": f"{s:.1f}", "peak MB": mb and f"{mb:.0f}", "ratio": r} for name, (s, mb), r in cases
    )


def _survey(settings, seed):
    survey = lz.simulate("ideal-point", n=1000, items=8, seed=seed, **settings)
    model = survey.model
    fit = harness.quiet_fit(model, survey.data, seed)
    slope = fit.summary().loc["slope"]
    halves = lz.split_half(survey.data, model.items, "y", model.covariates, bootstrap=0, anchor="q1", seed=seed)
    found = {
        "joint": slope["mean"],
        "covered": slope["lower"] < 0.4 < slope["upper"],
        "converged": fit.converged,
    }
    return found | halves.summary()["estimate"].to_dict() | {"naive": fit.table("slopes").loc["naive", "mean"]}


def accuracy():
    cases = {"plain": {}, "covariate": {"correlation": 0.6}, "weights": {"weighted": True}}
    rows = []
    for name, settings in cases.items():
        table = harness.study(f"ideal-point-{name}", partial(_survey, settings), 200)
        row = {
            "": name,
            "converged": harness.rate(table["converged"]),
            "covers": harness.rate(table["covered"]),
        }
        shown = ["joint", "naive"] + ([] if name == "weights" else ["iv", "corrected"])
        rows.append(row | {estimator: harness.with_error(table[estimator]) for estimator in shown})
    return markdown(rows)


def regimes():
    rows = []
    for n, items in [(100, 30), (100, 60), (200, 100), (100, 200), (600, 200)]:
        survey = lz.simulate("ideal-point", n=n, items=items, seed=1)
        model, table = survey.model.read(survey.data)
        design = model.design(table.used, np.random.default_rng(0))
        row = {"rows x items": f"{n} x {items}", "default": "explicit" if design.explicit else "grid"}
        for name in ("grid", "explicit"):
            settings = engine.Settings(seed=1, draws=1000)
            chosen = replace(design, explicit=name == "explicit")
            engine.run(model, table.used, replace(settings, method="laplace", draws=10), chosen)
            run, seconds = harness.timed(engine.run, model, table.used, settings, chosen, revise=False)
            least, slope = (
                lz.Fit(run, table).summary()[["ess_bulk", "ess_tail"]].min(axis=None),
                run.result.values("slope"),
            )
            row |= {
                f"{name}: ESS/s": f"{least / seconds:.0f}",
                f"{name}: slope (sd)": f"{slope.mean():.3f} ({slope.std():.3f})",
            }
        rows.append(row)
    return markdown(rows)


def reference():
    anes = harness.reference("anes2024_knowledge_voteduty.csv")
    knowledge = list(anes.columns[1:])
    slope = lz.fit(lz.IdealPoint(knowledge, "voteduty"), anes, seed=1).summary().loc["slope"]
    halves = lz.split_half(anes, knowledge, "voteduty", bootstrap=0).splits

    senate = harness.reference("senate109.csv")
    fit = lz.fit(lz.IdealPoint(["v*"]), senate, seed=1)
    anchor = fit.design.names[fit.design.anchors[0]]
    theirs = _gibbs_chain("pscl", senate[[anchor, *(name for name in fit.design.names if name != anchor)]], 1)[2]
    correlation = np.corrcoef(fit.scores()["trait"], theirs)[0, 1]
    rows = [
        ("ANES: slope (sd)", f"{slope['mean']:.3f} ({slope['sd']:.3f})", "0.671 (0.065), maximum likelihood"),
        ("ANES: naive slope", f"{halves['naive'][0]:.5f}", "0.41936, lpmec"),
        (
            "ANES: corrected, by split",
            ", ".join(f"{x:.5f}" for x in sorted(halves["corrected"])),
            "0.60882, 0.61962, 0.67486",
        ),
        ("Senate: correlation with `pscl::ideal`'s scores", f"{correlation:.4f}", ""),
        ("Senate: convergence", fit.check()["convergence"].message, ""),
    ]
    return markdown(dict(zip(("", "latentzoo", "reference"), row)) for row in rows)
