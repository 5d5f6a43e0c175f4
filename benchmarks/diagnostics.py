"""Whether the posteriors are right: calibration and consistency."""

import sys
from dataclasses import replace

import numpy as np

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import markdown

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
        "of the log-likelihood": "" if found.by_coverage else f"{table['coverage']['log-likelihood']:.1%}",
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
