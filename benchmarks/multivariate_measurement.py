"""MultivariateMeasurement beside parafac, FastICA and plain PyMC, and on real data."""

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

NAMES = ["loading", "error_sd"]
LAWS = ("normal", "exponential", "t")


def speed():
    example = lz.simulate("multivariate-measurement", seed=10)
    ours = harness.ours(example.model, example.data, NAMES)
    reference = ours[0].mean[:60].reshape(12, 5)

    def extract(posterior):
        loading = posterior["loading"].to_numpy()
        order, sign = align(loading, reference)
        return {
            "loading": np.take_along_axis(loading, order[..., None, :], -1) * sign[..., None, :],
            "error_sd": posterior["error_sd"].to_numpy(),
        }

    return harness.speed_table(
        {"latentzoo": ours, "plain PyMC": harness.slow_pymc(example.model, example.data, extract, NAMES)}
    )


def _cosines(estimate, truth):
    return abs(np.diag(congruence(estimate[:, align(estimate, truth)[0]], truth)))


def _error(estimate, truth):
    """The mean sine of the angles between estimated and true loadings."""
    return np.sqrt(1 - _cosines(estimate, truth) ** 2).mean()


def _judge(model, example, seed, draws=None):
    fit, truth = harness.quiet_fit(model, example.data, seed, draws=draws), example.truth["loading"]
    draws = fit.result.values("loading")
    order, sign = align(draws.mean(axis=0), truth)
    lower, upper = np.quantile(draws[..., order] * sign, [0.025, 0.975], axis=0)
    return {
        "recovered": fit.converged and _cosines(draws.mean(axis=0), truth).min() >= 0.95,
        "coverage": np.mean((lower < truth) & (truth < upper)),
        "latentzoo": _error(draws.mean(axis=0), truth),
        "flagged": any(finding.name != "convergence" for finding in fit.check().problems),
    }


def _ours(settings, seed, draws=None):
    example = lz.simulate("multivariate-measurement", seed=seed, **settings)
    return _judge(example.model, example, seed, draws)


def _peers(errors, seed):
    from sklearn.decomposition import FastICA
    from tensorly.decomposition import parafac

    example = lz.simulate("multivariate-measurement", errors=errors, seed=seed)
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
    for errors in LAWS:
        ours = harness.study(f"measurement-{errors}", partial(_ours, {"errors": errors}), 10)
        peers = harness.study(f"measurement-peers-{errors}", partial(_peers, errors), 10)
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


def large():
    rows = []
    for errors in LAWS:
        task = partial(_ours, {"errors": errors, "n": 50_000, "factors": 2}, draws=250)
        table = harness.study(f"measurement-large-{errors}", task, 10)
        rows.append(
            {
                "errors": errors,
                "loading error": f"{table['latentzoo'].median():.4f}",
                "coverage": harness.pooled_rate(table["coverage"]),
            }
        )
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


def _form(settings, plain, seed):
    example = lz.simulate("multivariate-measurement", seed=seed, **settings)
    model = replace(example.model, correlated=False, link="linear") if plain else example.model
    return _judge(model, example, seed, draws=150)


def forms():
    rows = []
    for name, settings in {
        "correlated": {"factors": 3, "correlation": 0.4},
        "monotone": {"factors": 2, "n": 1000, "monotone": True},
    }.items():
        for plain in (False, True):
            table = harness.study(f"measurement-{name}-{plain=}", partial(_form, settings, plain), 3)
            row = {
                "truth": name,
                "fitted as": "plain" if plain else name,
                "loading error": f"{table['latentzoo'].median():.3f}",
            }
            rows.append(
                row
                | {
                    "coverage": harness.pooled_rate(table["coverage"]),
                    "a check fails": f"{table['flagged'].sum()}/{len(table)}",
                }
            )
    return markdown(rows)


def biopsies():
    features = ("radius", "texture", "smoothness", "concavity")
    model = lz.MultivariateMeasurement(
        {block: [f"x.{name}_{block}" for name in features] for block in ("mean", "se", "worst")}
    )
    fit = harness.quiet_fit(model, lz.datasets.load("breast-cancer"), 1, cores=None)
    return f"{len(fit.design.factors)} factors. {harness.outcome(fit)}"
