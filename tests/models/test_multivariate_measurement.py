from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import latentzoo as lz
from latentzoo.core.records import points
from latentzoo.identification import align, congruence
from latentzoo.models.multivariate_measurement import collapsed as forms
from latentzoo.models.multivariate_measurement import kotlarski, structure

VARIANTS = [
    {"factors": 1},
    {"factors": 3, "missing": 0.1},
    {"factors": 2, "correlation": 0.4},
    {"factors": 2, "monotone": True},
]


def cosines(estimate, truth):
    return abs(np.diag(congruence(estimate[:, align(estimate, truth)[0]], truth)))


@pytest.mark.parametrize(("settings", "errors"), [*((settings, 1.0) for settings in VARIANTS), (VARIANTS[-1], 0.1)])
def test_the_kernel_matches_a_sum_over_every_combination(settings, errors, collapsed, assert_gradient):
    example = lz.simulate("multivariate-measurement", n=200, width=3, seed=1, **settings)
    _, data, design, target = collapsed(
        replace(example.model, blocks=example.model.blocks | {"c": ["c1", "c2"]}), example.data
    )
    rng, values = np.random.default_rng(1), design.columns.matrix(data)
    point = {name: x * rng.lognormal(0, 0.1, x.shape) + 0.05 for name, x in target.starts[0].items()}
    point["error_sd_raw"] *= errors
    location, log_weight, within = structure.combinations(design, point)
    covariance = point["loading_raw"] @ within @ point["loading_raw"].T + structure.error_covariance(design, point)
    for row, found in zip(values[:8], forms.pointwise(design, values)(point)):
        seen = ~np.isnan(row)
        each = stats.multivariate_normal(row[seen], covariance[np.ix_(seen, seen)]).logpdf(
            structure.signal(design, point, location)[:, seen]
        )
        assert found == pytest.approx(special.logsumexp(each + log_weight))
    assert_gradient(replace(target, starts=[point]), step=1e-6)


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
    found = kotlarski.density(example.data.to_numpy(), np.arange(12) < 4, example.truth["loading"], 0, False, x)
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
