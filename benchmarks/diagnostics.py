"""Whether the posteriors are right and the checks work: calibration, planted misfits and consistency."""

import sys
from dataclasses import replace
from functools import partial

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


def _second_trait(study, rng):
    """Three of the eight items measure another trait, which correlates 0.3 with the first."""
    other = 0.3 * study.truth["trait"] + np.sqrt(1 - 0.3**2) * rng.standard_normal(len(study.data))
    items = {name: 1 * (other + rng.standard_normal(len(other)) > 0) for name in study.model.items[-3:]}
    return study.model, study.data.assign(**items)


def _shared_error(columns, study, rng):
    """Two columns share a further error of sd 0.6."""
    shared = rng.normal(0, 0.6, len(study.data))
    return study.model, study.data.assign(**{name: study.data[name] + shared for name in columns})


def _wrong_q(study, rng):
    """A channel of the second factor is given to the first."""
    first, second = study.model.factors.values()
    moved = next(name for name in second if name not in first)
    factors = {"f1": [*first, moved], "f2": [name for name in second if name != moved]}
    return replace(study.model, factors=factors), study.data


def _curved_edge(study, rng):
    """y2 acts on y3 through a saturating curve of the same variance."""
    cause, weight = study.data["y2"], study.truth["direct_effect"][-1]
    curve = np.tanh(2 * cause / cause.std())
    return study.model, study.data.assign(y3=study.data["y3"] + weight * (curve * cause.std() / curve.std() - cause))


# A misfit must be seen in the data. Slow chains and a thin design do not count as finding it.
NO_EVIDENCE = {"convergence", "doubtful stretches", "rival modes", "identification"}
PLANTED = {
    "ideal-point": ("a second trait", _second_trait),
    "grouped-outcomes": ("an omitted residual correlation", partial(_shared_error, ["y2", "y7"])),
    "functional-factors": ("a wrong Q", _wrong_q),
    "multivariate-measurement": ("errors shared across blocks", partial(_shared_error, ["a1", "b2"])),
    "causal-graph": ("a nonlinear edge", _curved_edge),
}


def _alarms(name, planted, seed):
    study = lz.simulate(name, seed=seed, **SMALL[name])
    model, data = PLANTED[name][1](study, np.random.default_rng([seed, 1])) if planted else (study.model, study.data)
    fit = harness.quiet_fit(model, data, seed, **({"chains": 2, "draws": 100} if planted else {}))
    return {"alarms": [finding.name for finding in fit.check().problems]}


def misfits():
    rows = []
    for name, (misfit, _) in PLANTED.items():
        rows.append({"": name, "planted": misfit})
        for column, planted in {"flagged": True, "alarm without it": False}.items():
            alarms = harness.study(f"misfit-{name}-{planted=}", partial(_alarms, name, planted), 50)["alarms"]
            if planted:
                alarms = alarms.map(lambda own: [x for x in own if x not in NO_EVIDENCE], na_action="ignore")
            # A fit that failed counts against us in either column.
            raised = [bool(own) if isinstance(own, list) else not planted for own in alarms]
            rows[-1][column] = harness.rate(raised)
            counts = alarms.dropna().explode().value_counts()
            rows[-1]["by" if planted else "from"] = ", ".join(f"{check} {n}" for check, n in counts[:3].items())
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
