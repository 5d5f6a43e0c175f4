"""Whether the checks tell a misfit that matters from one that does not, and whether their remedies mend it."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import rankdata

import latentzoo as lz
from benchmarks import harness
from benchmarks.diagnostics import SMALL
from benchmarks.harness import markdown
from latentzoo.diagnostics.remedies import Move
from latentzoo.identification import align

# Each planting returns a model, data, and a function from a fit to the draws less the truth of what the misfit biases.


def _with_error(data, columns, error):
    return data.assign(**{name: data[name] + error for name in columns})


def _survey(is_harmful, rng):
    """Items that share an error: with the outcome, or weakly and with each other."""
    trait, shared = rng.standard_normal((2, 1500))
    leaning = np.array([0.9, 0.9, 0.9, 0, 0, 0, 0, 0]) if is_harmful else np.array([0.8, 0.8, 0, 0, 0, 0, 0, 0])
    propensity = np.outer(trait, np.full(8, 1.0)) + np.outer(shared, leaning) + rng.standard_normal((1500, 8))
    data = pd.DataFrame(propensity > 0).add_prefix("q")
    data["y"] = 0.4 * trait + 0.5 * is_harmful * shared + 0.5 * rng.standard_normal(1500)
    return lz.IdealPoint(["q*"], "y"), data, lambda fit: fit.result.values("slope") - 0.4


def _trial(is_harmful, rng):
    """A floor that hides half of one outcome, or two outcomes that share an error."""
    study = lz.simulate("grouped-outcomes", seed=int(rng.integers(2**31)), **SMALL["grouped-outcomes"], effect=0.5)
    data = study.data.assign(y2=study.data["y2"].clip(study.data["y2"].median()))
    data = data if is_harmful else _with_error(study.data, ["y2", "y7"], rng.normal(0, 0.6, len(data)))
    return study.model, data, lambda fit: (fit.result.values("total_effect") - study.truth["total_effect"])[:, 0, 1]


def _series(is_harmful, rng):
    """Drift that the model leaves out: much of it in every channel, or a little in one."""
    study = lz.simulate(
        "functional-factors", n=80, channels=6, factors=1, monotone=True, lengthscale=4.0, seed=int(rng.integers(2**31))
    )
    data, drift = study.data.copy(), lfilter([0.44], [1, -0.9], rng.standard_normal((120, 6)), axis=0)[40:]
    data[study.model.channels] += drift * (np.full(6, 0.8) if is_harmful else 0.35 * np.eye(6)[0])

    def errors(fit):
        """In ranks, since a factor is known up to a warp. Ties are broken at random."""
        draws, truth = fit.result.values("path")[::8, :, 0], study.truth["f1"]
        gaps = rankdata(draws * np.sign(draws.mean(axis=0) @ truth), axis=1) - rankdata(truth)
        return gaps + rng.uniform(-0.5, 0.5, gaps.shape)

    return replace(study.model, drift=False), data, errors


def _blocks(is_harmful, rng):
    """Factors that correlate, or errors that are skewed."""
    misfit = {"correlation": 0.4} if is_harmful else {"errors": "exponential"}
    study = lz.simulate("multivariate-measurement", factors=2, seed=int(rng.integers(2**31)), **misfit)

    def errors(fit):
        draws = fit.idata.posterior["loading"].sel(column=study.model.columns).stack(each=("chain", "draw"))
        draws = draws.transpose("each", ...).to_numpy()
        order, sign = align(study.truth["loading"], draws.mean(axis=0)[:, :2])
        return draws[..., :2] - study.truth["loading"][:, order] * sign

    return replace(study.model, correlated=False), study.data, errors


def _chain(is_harmful, rng):
    """A chain that lacks an edge: around the effects, or between a root and an outcome that they do not meet."""
    x, w, m, y = rng.standard_normal((4, 1000))
    m += 0.6 * x
    y += 0.5 * m + (0.25 * x if is_harmful else 0.15 * w)
    model, data = lz.CausalGraph(list("xwmy"), edges=["x -> m -> y"]), pd.DataFrame({"x": x, "w": w, "m": m, "y": y})
    return model, data, lambda fit: fit.idata.posterior["direct_effect"].sel(direct="m -> y").to_numpy().ravel() - 0.5


PLANTED = {
    "ideal-point": _survey,
    "grouped-outcomes": _trial,
    "functional-factors": _series,
    "multivariate-measurement": _blocks,
    "causal-graph": _chain,
}


def _judged(errors):
    """The root mean square error in posterior sds, and the share of intervals that cover."""
    varying = errors.reshape(len(errors), -1)[:, errors.reshape(len(errors), -1).std(axis=0) > 0]
    return float(np.sqrt(np.mean((varying.mean(axis=0) / varying.std(axis=0)) ** 2))), harness.errors({"": errors})[""][
        "covered"
    ]


def _harmful(name, seed):
    model, data, errors = PLANTED[name](True, np.random.default_rng([seed, 1]))
    fit = harness.quiet_fit(model, data, seed)
    found = {"problem": not fit.check().ok, "before": _judged(errors(fit))}
    for _ in range(2):
        if remedy := fit.check().remedy:
            fit = harness.quiet_fit(remedy, data, seed)
    return found | {"after": _judged(errors(fit))}


def _harmless(name, seed):
    model, data, _ = PLANTED[name](False, np.random.default_rng([seed, 1]))
    return {"problems": [finding.name for finding in harness.quiet_fit(model, data, seed).check().problems]}


def _sound_and_mistyped(name, seed):
    """One cell of a predictor or a modelled column. The model vouches for all values, or reading would stop at most."""
    rng, study = np.random.default_rng([seed, 1]), lz.simulate(name, seed=seed, **SMALL[name])
    names = [name for name, role in study.model.read(study.data)[0].roles() if role in ("measured", "predictor")]
    data, column = study.data.copy(), rng.choice([name for name in names if study.data[name].nunique() > 2])
    data.loc[rng.integers(len(data)), column] *= 100
    sound, spoiled = (harness.quiet_fit(replace(study.model, missing={"*": []}), x, seed) for x in (study.data, data))
    old, new = (fit.model.headline(fit.result, sound.result) for fit in (sound, spoiled))
    is_silent = spoiled.check().ok and Move.between(old.assign(unit=old["sd"]), new).shift > 1
    return {"problems": [finding.name for finding in sound.check().problems], "silent": is_silent}


def verdicts(replicates=20):
    rows = []
    for name in PLANTED:
        harmful, harmless, sound = (
            harness.study(f"verdict-{name}{task.__name__}", partial(task, name), replicates)
            for task in (_harmful, _harmless, _sound_and_mistyped)
        )
        before, after = (np.array(harmful[when].dropna().tolist()) for when in ("before", "after"))
        rows.append(
            {
                "": name,
                "a harmful misfit's error, in sds": f"{np.median(before[:, 0]):.1f}",
                "is a problem": f"{harmful['problem'].eq(True).sum()}/{replicates}",
                "covered, before and after remedies": f"{before[:, 1].mean():.0%}, {harness.pooled_rate(after[:, 1])}",
                "a harmless one is a problem": f"{harmless['problems'].map(bool).sum()}/{replicates}",
                "sound data are": f"{sound['problems'].map(bool).sum()}/{replicates}",
                "a cell times 100 acts in silence": f"{sound['silent'].ne(False).sum()}/{replicates}",
            }
        )
    return markdown(rows)
