"""Whether the posteriors are right and the checks work: calibration, planted misfits and consistency."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import markdown
from latentzoo.diagnostics.remedies import Move

SMALL = {
    "ideal-point": {"n": 300, "items": 8, "correlation": 0.4},
    "grouped-outcomes": {"n": 300, "outcomes": 8, "domains": 2, "predictors": 2},
    "functional-factors": {"n": 50, "channels": 8, "monotone": True, "mixed": 0.25, "lengthscale": 4.0},
    "multivariate-measurement": {"n": 300, "factors": 2, "width": 3},
    "causal-graph": {"n": 2000},
}
GROWING = [
    ("ideal-point", "n", (250, 1000, 4000, 16_000), {"items": 8}, ["slope", "naive slope"]),
    (
        "grouped-outcomes",
        "n",
        (1000, 4000, 16_000, 64_000),
        {"outcomes": 8, "domains": 2, "direct_sd": 0.15},
        ["total_effect", "domain_effect"],
    ),
    ("multivariate-measurement", "n", (500, 2000, 8000), {"factors": 2}, ["loading"]),
    ("causal-graph", "n", (4000, 16_000, 64_000), {}, ["direct_effect"]),
    ("functional-factors", "channels", (5, 15, 45), {"n": 80, "factors": 1, "monotone": True}, ["factor ranks"]),
    ("functional-factors", {"n": 1, "channels": 0.1}, (50, 100, 200), {"factors": 1, "monotone": True}, ["links"]),
]


class Overconfident(lz.GroupedOutcomes):
    """A likelihood that is wrong on purpose: it counts every row twice."""

    def target(self, design, data, rng):
        return super().target(design, data.loc[data.index.repeat(2)], rng)


def _calibrate(name, model, data):
    found = lz.calibrate(model, data, executor=harness.workers(), folder=harness.RESULTS / f"calibration {name}")
    table = found.table()
    print(f"{name}: {found}", file=sys.stderr)
    return {
        "": name,
        "judged by": "coverage" if found.by_coverage else "ranks",
        "quantities": len(table),
        "least familywise p": f"{table['p_value'].min():.2g}",
        "mean coverage": f"{table['coverage'].mean():.1%}",
        "failed, not converged": f"{found.failed}, {found.unconverged}",
        "passes": found.ok,
    }


def _exploratory(study):
    return replace(study.model, items=study.model.item_names, traits=2, anchor=None), study.data


def _keyed(study):
    return replace(study.model, reverse=["q3"], anchor=None), study.data


def _surveyed(study):
    """Twelve strata, 60 clusters, and weights from 1 to 3."""
    rows = np.arange(len(study.data))
    data = study.data.assign(site=[f"s{k}" for k in rows % 12], school=rows // 5, weight=1 + rows % 7 / 3)
    return replace(study.model, covariates=["site"], cluster="school", weights="weight"), data


def _as_simulated(study):
    return study.model, study.data


FORMS = {
    "`group`, `moderators`, `reverse`": (
        "ideal-point",
        {"n": 200, "items": 5, "correlation": 0.4, "gap": 0.4, "moderation": 0.2},
        _keyed,
    ),
    "mixed outcomes, `together`": (
        "grouped-outcomes",
        {"n": 200, "outcomes": 6, "domains": 2, "predictors": 1, "mixed": True, "related": 0.4},
        _as_simulated,
    ),
    "one domain, strata, `weights`, `cluster`": (
        "grouped-outcomes",
        {"n": 300, "outcomes": 4, "domains": 1, "predictors": 1},
        _surveyed,
    ),
    "several traits, `together`": ("ideal-point", {"n": 200, "items": 6, "traits": 2, "related": 0.4}, _as_simulated),
    "exploratory traits": ("ideal-point", {"n": 200, "items": 6, "traits": 2}, _exploratory),
}


def calibration_of_forms():
    return markdown(
        _calibrate(title, *change(lz.simulate(name, seed=1, **sizes))) for title, (name, sizes, change) in FORMS.items()
    )


def calibration():
    studies = {name: lz.simulate(name, seed=1, **sizes) for name, sizes in SMALL.items()}
    cases = {name: (study.model, study.data) for name, study in studies.items()}
    right, data = cases["grouped-outcomes"]
    cases["rows counted twice"] = Overconfident(right.domains, right.exposure, right.covariates), data
    return markdown(_calibrate(name, *case) for name, case in cases.items())


def _with_error(data, columns, error):
    return data.assign(**{name: data[name] + error for name in columns})


def _survey(is_harmful, rng):
    """Items that share an error: with the outcome, or weakly and with each other."""
    trait, shared = rng.standard_normal((2, 1500))
    leaning = np.array([0.9, 0.9, 0.9, 0, 0, 0, 0, 0]) if is_harmful else np.array([0.8, 0.8, 0, 0, 0, 0, 0, 0])
    propensity = np.outer(trait, np.full(8, 1.0)) + np.outer(shared, leaning) + rng.standard_normal((1500, 8))
    data = pd.DataFrame(propensity > 0).add_prefix("q")
    data["y"] = 0.4 * trait + 0.5 * is_harmful * shared + 0.5 * rng.standard_normal(1500)
    return lz.IdealPoint(["q*"], "y"), data


def _trial(is_harmful, rng):
    """A floor that hides half of one outcome, or two outcomes that share an error."""
    study = lz.simulate("grouped-outcomes", seed=int(rng.integers(2**31)), **SMALL["grouped-outcomes"], effect=0.5)
    if is_harmful:
        return study.model, study.data.assign(y2=study.data["y2"].clip(0))
    return study.model, _with_error(study.data, ["y2", "y7"], rng.normal(0, 0.6, len(study.data)))


def _series(is_harmful, rng):
    """Drift that the model leaves out: in half of the channels, or a little in one."""
    study = lz.simulate(
        "functional-factors", n=80, channels=8, factors=1, monotone=True, lengthscale=4.0, seed=int(rng.integers(2**31))
    )
    drift = lfilter([0.44], [1, -0.9], rng.standard_normal(80))
    columns, size = (["y1", "y2", "y3", "y4"], 0.6) if is_harmful else (["y1"], 0.35)
    return replace(study.model, drift=False), _with_error(study.data, columns, size * drift)


def _blocks(is_harmful, rng):
    """Factors that correlate, or two of twelve columns that share a small error."""
    study = lz.simulate(
        "multivariate-measurement", factors=2, correlation=0.4 * is_harmful, seed=int(rng.integers(2**31))
    )
    data = study.data if is_harmful else _with_error(study.data, ["a1", "b2"], rng.normal(0, 0.2, 2000))
    return replace(study.model, correlated=False), data


def _chain(is_harmful, rng):
    """A chain that lacks an edge: around the effects, or between a root and an outcome that they do not meet."""
    x, w, m, y = rng.standard_normal((4, 1000))
    m += 0.6 * x
    y += 0.5 * m + (0.25 * x if is_harmful else 0.15 * w)
    return lz.CausalGraph(list("xwmy"), edges=["x -> m -> y"]), pd.DataFrame({"x": x, "w": w, "m": m, "y": y})


PLANTED = {
    "ideal-point": _survey,
    "grouped-outcomes": _trial,
    "functional-factors": _series,
    "multivariate-measurement": _blocks,
    "causal-graph": _chain,
}
KINDS = ("a misfit that matters", "one that does not", "none", "a cell times 100")


def _mistyped(study, rng):
    """A cell of a predictor or a modelled column. The model vouches for all values, or reading would stop at most."""
    names = [name for name, role in study.model.read(study.data)[0].roles() if role in ("measured", "predictor")]
    data, name = study.data.copy(), rng.choice([name for name in names if study.data[name].nunique() > 2])
    data.loc[rng.integers(len(data)), name] *= 100
    return replace(study.model, missing={"*": []}), data


def _verdict(name, kind, seed):
    rng, study = np.random.default_rng([seed, 1]), lz.simulate(name, seed=seed, **SMALL[name])
    if kind in KINDS[:2]:
        model, data = PLANTED[name](kind == KINDS[0], rng)
    else:
        model, data = (study.model, study.data) if kind == "none" else _mistyped(study, rng)
    fit = harness.quiet_fit(model, data, seed)
    found = {"problems": [finding.name for finding in fit.check().problems], "silent": False}
    if kind == KINDS[3] and fit.check().ok:
        clean = harness.quiet_fit(model, study.data, seed).result
        found["silent"] = Move.between(*(x.model.headline(x, clean) for x in (clean, fit.result))).shift > 1
    return found


def misfits(replicates=20):
    rows = []
    for name in PLANTED:
        rows.append({"": name})
        for kind in KINDS:
            table = harness.study(f"verdict-{name}-{kind}", partial(_verdict, name, kind), replicates).dropna(
                subset="problems"
            )
            counted = table["silent"] if kind == KINDS[3] else table["problems"].map(bool)
            rows[-1][kind] = f"{counted.sum()}/{len(table)}"
    return markdown(rows)


def consistency():
    rows = []
    for name, grow, sizes, settings, shown in GROWING:
        growing = grow if isinstance(grow, str) else " and ".join(grow)
        folder = harness.RESULTS / f"consistency {name} {growing}"
        found = lz.consistency(
            name, sizes, grow=grow, replicates=12, executor=harness.workers(), folder=folder, **settings
        )
        for quantity in shown:
            own, rates = found.table.query("quantity == @quantity").iloc[[0, -1]], found.rates().loc[quantity]
            ends = {
                column: " to ".join(own[column].map(form.format))
                for column, form in {"size": "{:,}", "rmse": "{:.3f}", "coverage": "{:.0%}"}.items()
            }
            rows.append(
                {
                    "": f"{name}: {quantity}",
                    "growing": f"{growing}, {ends['size']}",
                    "RMSE": ends["rmse"],
                    "its rate": f"{rates['rmse']:.2f}",
                    "the sd's rate": f"{rates['sd']:.2f}",
                    "coverage": ends["coverage"],
                    "failed": found.failed,
                }
            )
    return markdown(rows)
