from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import latentzoo as lz
from latentzoo.core.records import points
from latentzoo.identification import align, congruence
from latentzoo.models.multivariate_measurement import collapsed as forms
from latentzoo.models.multivariate_measurement import kotlarski, structure
from latentzoo.priors.sources import Law

VARIANTS = [
    {"factors": 1},
    {"factors": 3, "missing": 0.1, "slope": 0.4, "shift": 0.4},
    {"factors": 2, "correlation": 0.4},
    {"factors": 2, "monotone": True, "slope": 0.4},
]


def cosines(estimate, truth):
    return abs(np.diag(congruence(estimate[:, align(estimate, truth)[0]], truth)))


@pytest.mark.parametrize(("settings", "errors"), [*((settings, 1.0) for settings in VARIANTS), (VARIANTS[-1], 0.1)])
def test_the_kernel_matches_a_sum_over_every_combination(settings, errors, collapsed, assert_gradient):
    example = lz.simulate("multivariate-measurement", n=200, width=3, seed=1, **settings)
    _, data, design, target = collapsed(
        replace(example.model, blocks=example.model.blocks | {"c": ["c1", "c2"]}), example.data
    )
    rng, values, given = np.random.default_rng(1), design.columns.matrix(data), design.predictors.matrix(data)
    point = {name: x * rng.lognormal(0, 0.1, x.shape) + 0.05 for name, x in target.starts[0].items()}
    point["error_sd_raw"] *= errors
    law, loading = structure.factor_law(design, point), point["loading_raw"]
    if len(design.nodes):
        nodes = np.tile(design.nodes, (len(loading.T), 1))
        law = Law(structure.node_weights(design, point), nodes, 0 * nodes)
    related = structure.factor_correlation(design, point) - np.eye(len(loading.T))
    weight, location, spread = (part[structure.combinations(design, law.weight.shape[1])] for part in law)
    covariances = loading @ (related + spread[:, None] ** 2 * np.eye(len(related))) @ loading.T
    covariances += structure.error_covariance(design, point)
    for row, found in zip(values[:4] - given[:4] @ point["coef_raw"], forms.pointwise(design, data)(point)):
        seen = ~np.isnan(row)
        gaps, own = (row - structure.signal(design, point, location))[:, seen], covariances[:, seen][:, :, seen]
        each = (
            np.sum(gaps * np.linalg.solve(own, gaps[..., None])[..., 0], axis=1) + np.linalg.slogdet(2 * np.pi * own)[1]
        )
        assert found == pytest.approx(special.logsumexp(np.log(weight).sum(axis=1) - each / 2))
    assert_gradient(replace(target, starts=[point]), step=1e-6, jitter=0)


@pytest.mark.parametrize("settings", VARIANTS[2:])
def test_the_richer_forms_recover_a_truth_that_the_plain_one_misses(settings, quick, log_density, tmp_path):
    example = lz.simulate("multivariate-measurement", n=1000, seed=1, **settings)
    fits = [
        quick(model, example.data, method="laplace")
        for model in (example.model, replace(example.model, correlated=False, link="linear"))
    ]
    right, plain = (cosines(fit.result.values("loading").mean(axis=0), example.truth["loading"]).min() for fit in fits)
    assert right > 0.99
    assert 1 - plain > 2 * (1 - right) or not fits[1].check().ok
    fits[0].report(tmp_path / "report.html")
    assert np.isfinite(log_density(example.model.build(example.data[:100])))


def test_a_slope_is_not_attenuated_and_scores_do_not_see_the_outcome():
    example = lz.simulate(
        "multivariate-measurement", n=4000, factors=1, width=1, noise=1.0, slope=0.5, shift=0.5, seed=2
    )
    fit = lz.fit(example.model, example.data, seed=1)
    slope = fit.table("slopes").iloc[0]
    assert abs(slope["mean"] - 0.5) < 3 * slope["sd"] < 0.5 - slope["naive"]
    assert fit.summary().loc["coef[z]", "mean"] == pytest.approx(0.3, abs=0.05)
    pd.testing.assert_frame_equal(fit.scores(example.data.assign(y=-example.data["y"])), fit.scores(example.data))


def test_a_factor_rises_with_its_columns_and_the_shares_add_up(quick):
    example = lz.simulate("multivariate-measurement", n=1000, factors=2, correlation=0.4, seed=1)
    fits = [quick(example.model, sign * example.data, method="laplace") for sign in (1, -1)]
    np.testing.assert_allclose(*(fit.table("loadings")["mean"] for fit in fits), atol=0.1)
    np.testing.assert_allclose(fits[0].table("factors")["skew"], -fits[1].table("factors")["skew"], atol=0.1)
    unexplained = np.mean((example.truth["error_sd"] / example.data.std()) ** 2)
    assert fits[0].table("factors")["explained"].sum() == pytest.approx(1 - unexplained, abs=0.02)


def test_copies_of_a_row_in_one_cluster_add_no_precision(quick):
    example = lz.simulate("multivariate-measurement", n=600, factors=1, width=2, seed=1)
    copies = example.data.loc[example.data.index.repeat(4)].reset_index(names="site")
    once, clustered = quick(example.model, example.data), quick(replace(example.model, cluster="site"), copies)
    assert (clustered.table("loadings")["sd"] / once.table("loadings")["sd"]).mean() == pytest.approx(1, abs=0.15)


def test_three_blocks_of_four_reveal_five_factors_and_their_number():
    example = lz.simulate("multivariate-measurement", n=10_000, errors="exponential", seed=1)
    found = lz.moment_loadings(example.data, example.model.blocks, seed=1)
    assert found.n_factors == 5
    assert cosines(found.loadings.to_numpy(), example.truth["loading"]).min() > 0.99
    np.testing.assert_allclose(found.skew, np.sqrt(2), atol=0.25)


def test_gaussian_data_give_no_loadings(quick, tmp_path):
    example = lz.simulate("multivariate-measurement", n=1000, factors=3, sources="normal", seed=1)
    fit = quick(example.model, example.data)
    assert "not identified" in fit.answer()
    assert not fit.check()["identification"].ok
    assert "loading" not in fit.idata.posterior
    assert fit.table("loadings")["mean"].isna().all()
    assert fit.scores().isna().all(axis=None)
    assert lz.moment_loadings(example.data, example.model.blocks, 3, seed=1).loadings.isna().all(axis=None)
    fit.report(tmp_path / "report.html")


def test_relabelling_changes_no_likelihood(quick):
    example = lz.simulate("multivariate-measurement", n=300, factors=3, correlation=0.3, seed=1)
    result = quick(example.model, example.data, method="laplace", draws=10, chains=1).result
    moved = forms.relabel(result.model, result.draws, np.tile([2, 0, 1], (10, 1)), np.tile([1, -1, -1], (10, 1)))
    rows = result.model.predictive(result.design, result.data).log_likelihood
    np.testing.assert_allclose(rows(points(moved)[3]), rows(points(result.draws)[3]))


def test_errors_shared_across_blocks_are_flagged(quick):
    example = lz.simulate("multivariate-measurement", n=1000, factors=2, seed=1)
    shared = np.random.default_rng(1).normal(0, 0.5, 1000)
    fit = quick(
        example.model,
        example.data.assign(a1=example.data["a1"] + shared, b2=example.data["b2"] + shared),
        method="laplace",
    )
    assert "model: a1 with b2" in fit.check()["errors across blocks"].message


def test_kotlarskis_estimate_follows_the_true_density():
    example, x = lz.simulate("multivariate-measurement", n=20_000, factors=2, seed=1), np.linspace(-3, 5, 81)
    found = kotlarski.density(
        example.data.to_numpy(),
        np.arange(12) < 4,
        example.truth["loading"] * np.sign(stats.skew(example.truth["f1"])),
        0,
        False,
        x,
    )
    assert np.trapezoid(abs(found - stats.gamma(2, -np.sqrt(2), 1 / np.sqrt(2)).pdf(x)), x) < 0.25


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_factors": 3}, r"2 \+ 2 \+ 2 = 6, and 3 factors need 2 x 3 \+ 2 = 8"),
        ({"blocks": {"a": ["x"], "b": ["y"]}}, "has 2 block"),
        ({"blocks": {"a": ["x"], "b": ["y"], "c": ["x"]}}, "'x' is in two blocks"),
        (
            {"blocks": {b: [f"{b}{j}" for j in range(4)] for b in "abc"}, "n_factors": 5, "correlated": True},
            "a block of 5 columns",
        ),
    ],
)
def test_a_model_that_cannot_work_is_refused_with_the_arithmetic(settings, message):
    with pytest.raises(lz.InputError, match=message):
        lz.MultivariateMeasurement(**{"blocks": {b: [f"{b}1", f"{b}2"] for b in "abc"}, **settings})


@pytest.mark.parametrize("alike", [False, True])
def test_factors_that_a_block_cannot_tell_apart_are_flagged(alike, quick):
    example = lz.simulate("multivariate-measurement", n=3000, factors=2, width=3, seed=1)
    data, truth = example.data.copy(), example.truth
    for block in "ab" * alike:
        rows = [example.model.columns.index(name) for name in example.model.blocks[block]]
        data.iloc[:, rows] += np.outer(truth["f2"], truth["loading"][rows, 0] - truth["loading"][rows, 1])
    assert quick(example.model, data).check()["identification"].ok != alike


def test_factors_that_correlate_are_a_problem_with_a_remedy():
    study = lz.simulate("multivariate-measurement", n=6000, factors=2, correlation=0.4, seed=1)
    fit = lz.fit(replace(study.model, correlated=False), study.data, seed=1, method="laplace", draws=100)
    finding = fit.check()["independent factors"]
    assert finding.verdict == "problem"
    assert finding.remedy.correlated
    assert abs(fit._comparisons[-1].gap[0]) == pytest.approx(0.4, abs=0.12)
