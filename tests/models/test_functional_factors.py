from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.models.functional_factors import links
from latentzoo.models.functional_factors.starts import starts
from latentzoo.numerics.pairwise import standardised
from latentzoo.numerics.standardise import TIGHTNESS
from latentzoo.priors.neighbours import precision_root


def rank_correlation(found, truth):
    """For paths that have not been given their sign. The contract tests hold the signs of the scores."""
    return abs(stats.spearmanr(found, truth)[0])


@pytest.mark.parametrize("link", ["surface", "index"])
def test_the_kernel_matches_dense_gaussian_processes(link, collapsed, assert_gradient):
    sensors = lz.simulate("functional-factors", n=40, channels=8, subjects=2, missing=0.1, lengthscale=3.0, seed=1)
    model, data, design, target = collapsed(replace(sensors.model, link=link), sensors.data.drop([3, 4, 9]))
    series, p = (
        design.series(model, data),
        target.starts[0] | {"path_log_sd": np.array([0.2, -0.1]), "path_mean": np.array([0.3, 0])},
    )
    p["paths"], expected = standardised(p["paths"]), 0.0
    for group in design.groups:
        basis = group.basis.values(group.inputs(p["paths"], p["index_raw"]))
        priors = group.basis.prior_sd(
            p["link_amplitude_raw"][group.channels], p["link_lengthscale_raw"][group.channels]
        )
        for j, sd in zip(group.channels, priors):
            seen = ~np.isnan(series.values[:, j])
            covariance = (basis[seen] * sd**2) @ basis[seen].T + links.sigma(0.1, p)[j] ** 2 * np.eye(seen.sum())
            expected += stats.multivariate_normal(cov=covariance).logpdf(series.values[seen, j])
    for shape, mean, log_sd, scale in zip(p["paths"].T, p["path_mean"], p["path_log_sd"], p["lengthscale_raw"]):
        root = precision_root(series.lags, scale)
        expected += (
            np.sum(stats.norm.logpdf(root @ (mean + np.exp(log_sd) * shape)) + np.log(root.diagonal())) + 36 * log_sd
        )
    assert target.likelihood(target.at(p), target.data, np.zeros(0))[0] == pytest.approx(expected, abs=1e-5)
    shifted = target.likelihood(target.at(p | {"paths": p["paths"] + 0.1}), target.data, np.zeros(0))[0]
    assert shifted == pytest.approx(expected - TIGHTNESS * 74 * 0.01, abs=1e-5)
    assert_gradient(target)


# With the last seed, one factor's pure channels all turn at about the same place.
@pytest.mark.parametrize("seed", [0, 1, 2, 2710367621])
def test_the_starts_unwind_links_that_are_not_monotone(seed, collapsed):
    sensors = lz.simulate("functional-factors", missing=0.1, seed=seed)
    model, data, design, _ = collapsed(sensors.model, sensors.data)
    best = starts(model, design, design.series(model, data))[0]["paths"]
    assert not design.straight
    assert min(rank_correlation(best[:, k], sensors.truth[name]) for k, name in enumerate(design.factors)) > 0.98


def test_factors_without_a_pure_channel_are_recovered(quick, tmp_path):
    sensors = lz.simulate(
        "functional-factors",
        n=150,
        channels=15,
        factors=3,
        mixed=1.0,
        monotone=True,
        noise=0.15,
        lengthscale=4.0,
        seed=1,
    )
    fit = quick(replace(sensors.model, link="index"), sensors.data, draws=50)
    assert min(rank_correlation(fit.scores()[name], sensors.truth[name]) for name in sensors.model.factors) > 0.9
    fit.report(tmp_path / "report.html")


def test_a_new_subject_is_scored_without_refitting(quick, tmp_path):
    sensors = lz.simulate("functional-factors", n=270, channels=16, subjects=3, lengthscale=5.0, seed=1)
    new = sensors.data["subject"] == "s3"
    fit = quick(sensors.model, sensors.data[~new].drop([5, 6, 7]), draws=40)
    scores = fit.scores(sensors.data[new][::-1]).sort_index()
    assert min(rank_correlation(scores[name], sensors.truth[name][new]) for name in sensors.model.factors) > 0.97
    beyond = sensors.truth["f2"][new] > sensors.truth["f2"][~new].max() + 0.3
    assert scores["f2_sd"][beyond].mean() > 2 * scores["f2_sd"][~beyond].mean()
    assert "surfaces" in fit.plots
    fit.report(tmp_path / "report.html")


def test_gaps_are_filled_and_forecasts_widen(fitted):
    sensors, fit = fitted("functional-factors")
    ahead, between = (fit.scores(pd.DataFrame({"time": times})) for times in ([60, 62, 70, 200], [30, 30.5, 31]))
    assert fit.scores()["f1_sd"].mean() < ahead["f1_sd"][0] < ahead["f1_sd"][1] < ahead["f1_sd"][2]
    assert ahead["f1_sd"][3] > 0.7
    assert between["f1"][1] == pytest.approx(fit.scores()["f1"][30:32].mean(), abs=0.15)
    pd.testing.assert_frame_equal(fit.scores(sensors.data[10:20]), fit.scores()[10:20], atol=0.1)


def test_dates_count_as_hours(fitted, quick):
    sensors, _ = fitted("functional-factors")
    dated = sensors.data.assign(
        time=(pd.Timestamp("2024-03-30") + pd.to_timedelta(sensors.data["time"], "h")).astype(str)
    )
    fit = quick(sensors.model, dated, method="laplace")
    pd.testing.assert_frame_equal(fit.summary(), quick(sensors.model, sensors.data, method="laplace").summary())
    assert "in hours" in fit.answer()


def test_a_wrong_pattern_is_flagged(quick):
    sensors = lz.simulate("functional-factors", n=120, channels=12, mixed=0.0, monotone=True, lengthscale=4.0, seed=1)
    wrong = lz.FunctionalFactors({"a": ["y1", "y2", "y3"], "b": ["y4", "y5", "y6", "y7"]}, "time")
    check = quick(wrong, sensors.data).check()
    assert "a and b" in check["duplicate factors"].message
    assert "y7" in check["unexplained channels"].message
    assert "model: y7" in check["residual autocorrelation"].message


def test_a_jump_is_located(fitted, quick):
    sensors, _ = fitted("functional-factors")
    longer = lz.simulate("functional-factors", n=150, channels=5, factors=1, monotone=True, noise=0.1, seed=1).data
    at = int(abs(longer["y1"] - longer["y1"][149]).idxmax())
    spliced = pd.concat([longer, longer[at:]], ignore_index=True).assign(time=lambda d: d.index)
    assert "150" in quick(sensors.model, spliced).check()["jumps"].message


def test_a_pattern_that_identifies_nothing_is_refused_with_a_cure():
    with pytest.raises(lz.InputError, match=r"'b' is not identified.*Add a channel that 'b' drives without 'a'"):
        lz.FunctionalFactors({"a": ["x", "y", "z", "w"], "b": ["z", "w"]}, "time")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(time=d["time"] // 2), "repeated in 'time'.*`subject`"),
        (
            lambda d: d.assign(time=["soon", *pd.date_range("2024", periods=59).astype(str)]),
            "'soon', which is not a readable date",
        ),
        (lambda d: d.assign(y3=np.nan), "'y3' has no values"),
    ],
)
def test_unusable_data_are_refused_by_name(fitted, change, message):
    sensors, _ = fitted("functional-factors")
    with pytest.raises(lz.InputError, match=message):
        lz.fit(sensors.model, change(sensors.data))
