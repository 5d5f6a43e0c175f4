"""GroupedOutcomes beside Stan, separate regressions and lavaan."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import CHAINS, CORES, SEEDS, Sampled, markdown
from latentzoo.models.grouped_outcomes.starts import start

NAMES = ["domain_effect", "total_effect", "loading", "sigma"]
AS_IN_STAN = {"direct_effect": lz.Prior("Normal")}


def _stan_program():
    if "CMDSTAN" not in os.environ:
        raise harness.Absent("CmdStan is not installed: get `cmdstan` from conda-forge, and set CMDSTAN")
    program = harness.RESULTS.resolve() / "stan" / "grouped"
    program.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(harness.HERE / "peers" / "grouped.stan", program.parent)
    if not program.exists():
        options = ["STAN_CPP_OPTIMS=true", "STAN_NO_RANGE_CHECKS=true", "PRECOMPILED_HEADERS=false"]
        subprocess.run(["make", "-C", os.environ["CMDSTAN"], *options, program], check=True, capture_output=True)
    return program


def _stan(study):
    program = _stan_program()
    model, table = study.model.read(study.data)
    design = model.design(table.used, None)
    columns, point = np.hstack(design.arrays(table.used)), start(model, design, table.used)
    sizes = {"J": len(design.domain), "K": len(design.domains), "P": len(design.predictors.terms)}
    markers = np.unique(design.domain, return_index=True)[1]
    data = sizes | {
        "n": len(columns),
        "domain": design.domain + 1,
        "marker": markers + 1,
        "cross": columns.T @ columns,
    }
    good = {"loading": point["loading_raw"], "sigma": point["sigma_raw"], "direct_sd": point["direct_sd"]}
    good |= {"correlation": np.eye(sizes["K"]), "intercept": np.zeros(sizes["J"])}
    good |= {"direct": np.zeros((sizes["J"], sizes["P"])), "effect": np.zeros((sizes["K"], sizes["P"]))}

    def chain(seed):
        with tempfile.TemporaryDirectory() as folder:
            for name, content in {"data": data, "init": good}.items():
                Path(folder, f"{name}.json").write_text(json.dumps(content, default=np.ndarray.tolist))
            line = f"sample data file=data.json init=init.json random seed={seed} output file=out.csv"
            subprocess.run([program, *line.split()], cwd=folder, check=True, capture_output=True)
            seconds = re.search(r"([\d.]+) seconds \(Total\)", Path(folder, "out.csv").read_text())[1]
            return float(seconds), pd.read_csv(Path(folder, "out.csv"), comment="#")

    runs, scale = [], design.outcomes.scale
    for seed in SEEDS:
        with ThreadPoolExecutor(CORES) as pool:
            seconds, frames = zip(*pool.map(chain, 10 * seed + np.arange(CHAINS)))
        raw = {
            name: np.array([frame.filter(regex=rf"^{name}\.") for frame in frames])
            for name in ("domain_effect", "total", "relative_loading", "sigma")
        }
        units = [
            np.outer(1 / design.predictors.scale, scale[markers]).ravel(),
            np.outer(1 / design.predictors.scale, scale).ravel(),
            scale / scale[markers][design.domain],
            scale,
        ]
        runs.append(
            Sampled(
                {name: x * unit for (name, x), unit in zip(raw.items(), units)},
                sum(seconds) / min(CORES, CHAINS),
            )
        )
    return runs


def speed():
    tables = []
    for n in (500, 20_000):
        study = lz.simulate("grouped-outcomes", n=n, seed=10)
        runs = {
            "latentzoo": harness.ours(replace(study.model, priors=AS_IN_STAN), study.data, NAMES),
            "Stan": harness.attempt(_stan, study),
        }
        tables.append(f"{n:,} rows:\n\n{harness.speed_table(runs)}")
    return "\n\n".join(tables)


def _trial(seed):
    study = lz.simulate("grouped-outcomes", n=100, seed=seed)
    fit, truth = harness.quiet_fit(study.model, study.data, seed), study.truth["total_effect"][0]
    effects = fit.table("effects").query("kind == 'total' and predictor == 'exposure'")
    found = {"converged": fit.converged}
    for name, table in {
        "grouped": effects,
        "separate": fit.table("separate").query("predictor == 'exposure'"),
    }.items():
        found[f"{name} covers"] = np.mean((table["lower"] < truth) & (truth < table["upper"]))
        found[f"{name} square"] = np.mean((table["mean"] - truth) ** 2)
        found[f"{name} power"] = np.mean(np.where(truth > 0, table["lower"] > 0, table["upper"] < 0))
    return found


def accuracy():
    table = harness.study("grouped-outcomes", _trial, 200)
    rows = [
        {
            "": name,
            "coverage": harness.pooled_rate(table[f"{name} covers"]),
            "RMSE": f"{np.sqrt(table[f'{name} square'].mean()):.4f}",
            "power": harness.pooled_rate(table[f"{name} power"]),
        }
        for name in ("grouped", "separate")
    ]
    return f"{markdown(rows)}\n\nConverged: {harness.rate(table['converged'])}."


def reference():
    lavaan = harness.reference("lavaan_reference_estimates.csv")
    pupils = harness.reference("holzinger_swineford_1939.csv").eval(
        """grant_white = school == 'Grant-White'
        female = sex == 2
        age = ageyr + agemo / 12 - 13"""
    )
    people = harness.reference("bfi.csv").eval("female = gender == 2\nage10 = age / 10")
    shared = {"covariance": "shared", "standardize": False}
    cases = {
        "hs_cfa": (pupils, {}),
        "hs_mimic_free": (pupils, {}),
        "hs_mimic_shared": (pupils, shared),
        "hs_mimic_shared_unit_loadings": (pupils, shared | {"loadings": "unit"}),
        "bfi_mimic_fiml": (people, {}),
    }
    abilities = {"visual": ["x1", "x2", "x3"], "textual": ["x4", "x5", "x6"], "speed": ["x7", "x8", "x9"]}
    rows = []
    for name, (data, options) in cases.items():
        theirs = lavaan[lavaan["model"] == name]
        effects, loadings = theirs.query("op == '~'"), theirs.query("op == '=~' and se > 0")
        domains = abilities
        if data is people:
            members = loadings.groupby("lhs", sort=False)["rhs"].agg(list)
            domains = {d: [*({f"{x[0][0]}{i}" for i in range(1, 6)} - set(x)), *x] for d, x in members.items()}
        model = lz.GroupedOutcomes(domains, covariates=effects["rhs"].unique(), direct_effects=False, **options)
        fit = lz.fit(model, data, seed=1)
        means, indices = fit.summary()["mean"], fit.table("fit")["mean"]
        gaps = {
            "effects": [abs(means[f"domain_effect[{r.rhs}, {r.lhs}]"] - r.est) / r.se for r in effects.itertuples()],
            "loadings": [
                abs(means[f"loading[{r.rhs}]"] - r.est) / r.se for r in loadings.itertuples() if r.rhs in data
            ],
        }
        row = {
            "": f"`{name}`",
            **{f"{what}: largest gap": f"{max(x):.2f}" if x else "" for what, x in gaps.items()},
        }
        rows.append(
            row
            | {
                "RMSEA": f"{indices['rmsea']:.3f}",
                "CFI": f"{indices['cfi']:.3f}",
                "flagged": not fit.check()["overall fit"].ok,
            }
        )
    return markdown(rows)
