"""MultivariateMeasurement beside parafac and FastICA, and on real data."""

import warnings
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd

import latentzoo as lz
from benchmarks import harness
from benchmarks.harness import markdown
from latentzoo.identification import align, congruence

LAWS = {
    "normal": {},
    "exponential": {"errors": "exponential"},
    "t": {"errors": "t"},
    "t, with Weibull factors": {"errors": "t", "sources": "weibull"},
}


def speed():
    if not find_spec("sklearn"):
        raise harness.Absent("scikit-learn is not installed: uv sync --group peers")
    from sklearn.decomposition import FastICA

    rows = []
    for seed in range(9, 13):
        example = lz.simulate("multivariate-measurement", seed=seed)
        fit, seconds = harness.timed(harness.quiet_fit, example.model, example.data, 1, cores=None)
        moments = harness.timed(lz.moment_loadings, example.data, example.model.blocks, 5, seed=1)[1]
        theirs = harness.timed(FastICA(5, whiten="unit-variance", random_state=0).fit, example.data)[1]
        times = {"`fit`": f"{seconds:.1f}", "`moment_loadings`": f"{moments:.2f}", "FastICA": f"{theirs:.3f}"}
        rows.append({"data set": seed, "converged": fit.converged} | times)
    return markdown(rows[1:])  # The first also loads the compiled code.


def _cosines(estimate, truth):
    return abs(np.diag(congruence(estimate[:, align(estimate, truth)[0]], truth)))


def _error(estimate, truth):
    """The mean sine of the angles between estimated and true loadings."""
    return np.sqrt(1 - _cosines(estimate, truth) ** 2).mean()


def _ours(settings, seed):
    example = lz.simulate("multivariate-measurement", seed=seed, **settings)
    fit, truth = harness.quiet_fit(example.model, example.data, seed), example.truth["loading"]
    estimate, covered = (
        fit.result.values("loading").mean(axis=0),
        harness.errors(fit.model.errors(fit.result, example.truth)),
    )
    return {
        "recovered": fit.converged and _cosines(estimate, truth).min() >= 0.95,
        "coverage": covered["loading"]["covered"],
        "latentzoo": _error(estimate, truth),
    }


def _peers(settings, seed):
    from sklearn.decomposition import FastICA
    from tensorly.decomposition import parafac

    example = lz.simulate("multivariate-measurement", seed=seed, **settings)
    values, truth = (example.data - example.data.mean()).to_numpy(), example.truth["loading"]
    blocks = np.split(values, 3, axis=1)
    tensor = np.einsum("ni,nj,nk->ijk", *blocks) / len(values)
    with warnings.catch_warnings(action="ignore"):
        settings = {"init": "random", "n_iter_max": 3000, "linesearch": True, "return_errors": True}
        runs = [parafac(tensor, 5, random_state=k, **settings) for k in range(8)]
        mixing = FastICA(5, whiten="unit-variance", max_iter=1000, random_state=0).fit(values).mixing_
    # parafac leaves each block's scale and sign open, so it is given the best ones.
    parts = min(runs, key=lambda run: run[1][-1])[0].factors
    true_parts = np.split(truth, 3)
    order = align(
        np.einsum("il,jl,kl->ijkl", *parts).reshape(-1, 5), np.einsum("il,jl,kl->ijkl", *true_parts).reshape(-1, 5)
    )[0]
    scaled = [
        p[:, order] * np.sum(p[:, order] * t, axis=0) / np.sum(p[:, order] ** 2, axis=0)
        for p, t in zip(parts, true_parts)
    ]
    moments = lz.moment_loadings(example.data, example.model.blocks, 5, seed=seed).loadings.to_numpy()
    return {
        "`moment_loadings`": _error(moments, truth),
        "`parafac`": _error(np.vstack(scaled), truth),
        "FastICA": _error(mixing, truth),
    }


def accuracy():
    if not (find_spec("sklearn") and find_spec("tensorly")):
        raise harness.Absent("scikit-learn and tensorly are not installed: uv sync --group peers")
    tables, rows = {}, []
    for errors, settings in LAWS.items():
        ours = harness.study(f"measurement-{errors}", partial(_ours, settings), 13)
        peers = harness.study(f"measurement-peers-{errors}", partial(_peers, settings), 13)
        tables[errors] = ours.join(peers.drop(columns=["seed", "error"]))
    for errors, ours in (tables | {"all": pd.concat(tables.values())}).items():
        medians = ours[["latentzoo", "`moment_loadings`", "`parafac`", "FastICA"]].median()
        row = {
            "errors": errors,
            "converged and recovered": harness.rate(ours["recovered"]),
            "coverage": harness.pooled_rate(ours["coverage"]),
        }
        ratio = medians["latentzoo"] / medians[["`parafac`", "FastICA"]].min()
        rows.append(row | medians.map("{:.3f}".format).to_dict() | {"ours / best peer": f"{ratio:.2f}"})
    return markdown(rows)


def _count(factors, seed):
    example = lz.simulate("multivariate-measurement", n=5000, factors=factors, seed=seed)
    return {"right": lz.moment_loadings(example.data, example.model.blocks, seed=seed).n_factors == factors}


def choice():
    tables = {
        factors: harness.study(f"measurement-count-{factors}", partial(_count, factors), 25) for factors in (2, 3, 4, 5)
    }
    return markdown(
        {"true factors": factors, "chosen": harness.rate(table["right"])} for factors, table in tables.items()
    )


def _surveyed(example, rng):
    """Clusters of ten share half the variance of their errors, and rows are kept by the size of one error."""
    rows, data = np.arange(len(example.data)), example.data.copy()
    noise = rng.normal(0, 0.35, (len(rows) // 10, 12))[rows // 10]
    data[example.model.columns] += noise
    chance = 0.25 + 0.75 * (example.truth["f1"] * noise[:, 0] < 0)
    data = data.assign(weight=1 / chance, site=rows // 10)[rng.random(len(rows)) < chance]
    return replace(example.model, weights="weight", cluster="site"), data


def _form(settings, seed, is_survey=False):
    example = lz.simulate("multivariate-measurement", seed=seed, **settings)
    model, data = _surveyed(example, np.random.default_rng([seed, 1])) if is_survey else (example.model, example.data)
    fit = harness.quiet_fit(model, data, seed)
    errors = fit.model.errors(fit.result, example.truth)
    errors = {name: errors[name] for name in ("loading", "slope", "factor_coef") if name in errors}
    if model.correlated:
        errors["factor_correlation"] = abs(fit.result.values("factor_correlation")) - settings["correlation"]
    if model.outcome:
        slopes = fit.table("slopes")
        strong = np.argmax(abs(slopes["mean"]))
        sign = np.sign(slopes["mean"][strong])
        errors["the slope that is not zero"] = sign * fit.result.values("slope")[:, strong] - settings["slope"]
        errors["the same on scores"] = fit.result.rng().normal(
            sign * slopes["naive"][strong] - settings["slope"], slopes["sd"][strong], 999
        )
    return {"converged": fit.converged, **harness.errors(errors)}


def forms():
    regression = {"factors": 2, "width": 3, "noise": 1.5, "slope": 0.5, "shift": 0.5}
    studies = {
        "three correlated factors": partial(_form, {"factors": 3, "correlation": 0.4}),
        "a covariate and an outcome": partial(_form, regression),
        "weights and clusters": partial(_form, {"factors": 2}, is_survey=True),
        "monotone": partial(_form, {"factors": 2, "n": 1000, "monotone": True}),
    }
    return harness.error_table("measurement", {title: (task, 50) for title, task in studies.items()})


def biopsies():
    features = ("radius", "texture", "smoothness", "concavity")
    model = lz.MultivariateMeasurement(
        {block: [f"x.{name}_{block}" for name in features] for block in ("mean", "se", "worst")}
    )
    fit = harness.quiet_fit(model, lz.datasets.load("breast-cancer"), 1, cores=None)
    return f"{len(fit.design.factors)} factors. {harness.outcome(fit)}"
