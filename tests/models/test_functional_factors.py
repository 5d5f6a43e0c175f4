from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.core.density import Density
from latentzoo.core.records import points, stack
from latentzoo.inference.transport import Transported
from latentzoo.models.functional_factors import links
from latentzoo.models.functional_factors.starts import starts
from latentzoo.numerics.pairwise import standardised
from latentzoo.numerics.standardise import TIGHTNESS
from latentzoo.priors.drift import Noise, drift_variable, whitened


def rank_correlation(found, truth):
    """For paths that have not been given their sign. The contract tests hold the signs of the scores."""
    return abs(stats.spearmanr(found, truth)[0])


@pytest.mark.parametrize("fields", [{"drift": False}, {"link": "index"}, {"season": 6, "covariates": "x"}])
def test_the_kernel_matches_dense_gaussian_processes(fields, collapsed, assert_gradient):
    sensors = lz.simulate("functional-factors", n=40, channels=8, subjects=2, missing=0.1, lengthscale=3.0, seed=1)
    model, data, design, target = collapsed(
        replace(sensors.model, **fields), sensors.data.assign(x=np.cos(range(40))).drop([3, 4, 9])
    )
    series, p = (
        design.series(model, data),
        target.starts[0] | {"path_log_sd": np.array([0.2, -0.1]), "path_mean": np.array([0.3, 0])},
    )
    p["paths"], p["pattern"], expected = standardised(p["paths"]), p["pattern"] + 0.1, 0.0
    noise = links.noise(model.noise_floor, p)
    for group in design.groups:
        basis = group.basis.values(group.inputs(p["paths"], p["index_raw"]))
        priors = group.basis.prior_sd(
            p["link_amplitude_raw"][group.channels], p["link_lengthscale_raw"][group.channels]
        )
        for j, sd in zip(group.channels, priors):
            seen, covariance = (
                ~np.isnan(series.values[:, j]),
                (basis * sd**2) @ basis.T + series.covariates @ series.covariates.T,
            )
            covariance += noise.sigma[j] ** 2 * np.eye(37) + drift_covariance(series, noise, j)
            expected += stats.multivariate_normal(cov=covariance[np.ix_(seen, seen)]).logpdf(series.values[seen, j])
    for root, path, log_sd in zip(
        links.prior_roots(series, p), (p["paths"] - links.prior_means(series, p)).T, p["path_log_sd"]
    ):
        expected += np.sum(stats.norm.logpdf(root @ path) + np.log(root.diagonal())) - log_sd
    assert target.likelihood(target.at(p), target.data, np.zeros(0))[0] == pytest.approx(expected, abs=1e-5)
    shifted = target.likelihood(target.at(p | {"paths": p["paths"] + 0.1}), target.data, np.zeros(0))[0]
    assert shifted == pytest.approx(expected - TIGHTNESS * 74 * 0.01, abs=1e-5)
    assert_gradient(target)


@pytest.mark.parametrize("mixed", [0.0, 0.4])
def test_the_coordinates_of_the_paths_keep_the_density(mixed, collapsed):
    sensors = lz.simulate("functional-factors", n=34, channels=6, mixed=mixed, subjects=2, missing=0.1, seed=1)
    target, rng = collapsed(sensors.model, sensors.data.drop([3, 4]))[-1], np.random.default_rng(1)
    plain = Density(target)
    density = Transported(plain, stack(target.starts[:1]))

    def gap(theta):
        """To the plain density with a numerical Jacobian, and standard normals for the idle coordinates."""
        steps = 1e-5 * np.eye(density.size)
        forward, back = ([plain.flatten(p) for p in points(density.unflatten(theta + s))] for s in (steps, -steps))
        jacobian = (np.array(forward) - back).T / 2e-5
        slopes = [(density(theta + step)[0] - density(theta - step)[0]) / 2e-5 for step in steps]
        np.testing.assert_allclose(density(theta)[1], slopes, rtol=1e-4, atol=1e-3)
        idle = np.linalg.svd(jacobian)[2][plain.size :]
        volume = np.linalg.slogdet(np.vstack([jacobian, idle]))[1]
        return (
            density(theta)[0]
            - plain(plain.flatten(density.unflatten(theta)))[0]
            - volume
            + np.sum((idle @ theta) ** 2) / 2
        )

    first, second = (gap(density.flatten(target.starts[0]) + rng.normal(0, 0.3, density.size)) for _ in range(2))
    assert first == pytest.approx(second, abs=1e-3)


def drift_covariance(series, noise, j):
    apart = abs(series.time[:, None] - series.time)
    return noise.drift_sd[j] ** 2 * np.exp(-apart / noise.timescale[j]) * (series.subject[:, None] == series.subject)


def test_the_drift_given_readings_and_the_whitening_match_dense_algebra(collapsed):
    sensors = lz.simulate("functional-factors", n=30, channels=4, factors=1, subjects=2, missing=0.2, seed=1)
    model, data, design, _ = collapsed(sensors.model, sensors.data.drop([3, 4]))
    series, noise = design.series(model, data), Noise(np.full(4, 0.2), np.full(4, 0.7), np.full(4, 1.5))
    seen, prior = ~np.isnan(series.values[:, 0]), drift_covariance(series, noise, 0)
    precision = np.linalg.inv(prior[np.ix_(seen, seen)] + 0.04 * np.eye(seen.sum()))
    mean, variance = noise.drift_given(series.values, series.gaps)
    np.testing.assert_allclose(mean[:, 0], prior[:, seen] @ precision @ series.values[seen, 0])
    np.testing.assert_allclose(variance[:, 0], np.diag(prior - prior[:, seen] @ precision @ prior[seen]))
    root = whitened(noise.taps(series.lags, ~np.isnan(series.values))[..., 0], np.eye(28))[np.ix_(seen, seen)]
    np.testing.assert_allclose(root.T @ root, precision, atol=0.05)
    with pm.Model():
        drift = pm.logp(drift_variable("drift", noise, series.gaps, 4), mean).eval(mode="FAST_COMPILE")
    assert drift == pytest.approx(stats.multivariate_normal(cov=prior).logpdf(mean.T).sum())


# With the last seed, one factor's pure channels all turn at about the same place.
@pytest.mark.parametrize("seed", [0, 1, 2, 2710367621])
def test_the_starts_unwind_links_that_are_not_monotone(seed, collapsed):
    sensors = lz.simulate("functional-factors", missing=0.1, seed=seed)
    model, data, design, _ = collapsed(sensors.model, sensors.data)
    best = starts(model, design, design.series(model, data))[0]["paths"]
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
    pd.testing.assert_frame_equal(
        fit.summary(), quick(sensors.model, sensors.data, method="laplace").summary(), rtol=1e-3
    )
    assert " hours (95% interval" in fit.answer()


@pytest.mark.filterwarnings("error:The new data lack")
def test_forecasts_follow_the_calendar_the_season_and_the_trend(tmp_path, capsys):
    rng, month = np.random.default_rng(1), np.arange(84)
    factor = month / 20 + np.sin(2 * np.pi * month / 12) + rng.normal(0, 0.1, 84)
    data = pd.DataFrame(np.outer(factor, [1, 2, -1]) + rng.normal(0, 0.2, (84, 3)), columns=list("abc"))
    data["month"] = pd.date_range("2010", periods=84, freq="MS")
    fit = lz.fit(lz.FunctionalFactors({"f": ["?"]}, "month", season="1Y"), data[:72], seed=1, method="laplace")
    ahead = fit.forecast(12)
    assert list(ahead["month"]) == list(data["month"][72:])
    assert np.sqrt(np.mean((ahead["a"] - data["a"][72:].to_numpy()) ** 2)) < 0.4
    assert list(fit.idata.posterior["time"]) == list(fit.scores()["month"])
    fit.save(tmp_path / "fit.nc")
    assert main(["predict", str(tmp_path / "fit.nc"), "--steps", "2"]) == 0
    assert "2016-02-01" in capsys.readouterr().out
    with pytest.raises(lz.InputError, match="For dates give a period"):
        lz.fit(replace(fit.model, season=12), data)


def test_a_drifting_channel_is_filled_from_its_own_past_and_a_covariate_is_recovered(quick):
    sensors = lz.simulate(
        "functional-factors", n=150, channels=5, factors=1, monotone=True, noise=0.1, drift=0.4, seed=1
    )
    x, hidden = np.random.default_rng(1).normal(size=150), np.arange(150) % 10 == 5
    truth = sensors.data["y2"] + 0.5 * x
    data, model = sensors.data.assign(x=x, y2=truth.mask(hidden)), replace(sensors.model, covariates="x")
    fit, plain = (quick(replace(model, drift=drift), data) for drift in (True, False))
    errors = [(own.predict()["y2"] - truth)[hidden].std() for own in (fit, plain)]
    assert errors[0] < 0.8 * errors[1]
    assert fit.summary().loc["coef[x, y2]", "mean"] == pytest.approx(0.5, abs=0.05)
    assert [own.check()["residual autocorrelation"].ok for own in (fit, plain)] == [True, False]
    with pytest.raises(lz.InputError, match="needs the future `covariates`"):
        fit.forecast(3)


def straight_channels(factor, noise):
    readings = np.outer(factor, [1, 0.8, -1, 1.2, 0.9]) + np.random.default_rng(2).normal(0, noise, (len(factor), 5))
    return pd.DataFrame(readings).add_prefix("y").assign(time=np.arange(len(factor)))


def test_a_fast_cycle_is_not_taken_for_a_slow_factor(quick):
    cycle = 1.4 * np.sin(np.arange(100) * 1.2)
    fit = quick(lz.FunctionalFactors({"f": ["y*"]}, "time"), straight_channels(cycle, 0.8))
    assert rank_correlation(fit.scores()["f"], cycle) > 0.9


def test_beyond_the_fitted_range_a_link_goes_on_with_a_wider_band(quick):
    data = straight_channels(np.append(1.4 * np.sin(np.arange(80) / 4), np.linspace(1.2, 7, 20)), 0.25)
    found = quick(lz.FunctionalFactors({"f": ["y*"]}, "time"), data[:80]).predict(data[80:].assign(y0=np.nan))
    assert data["y0"][80:].between(found["y0_lower"], found["y0_upper"]).mean() >= 0.9
    assert found["y0"].iloc[-1] > 5
    assert found["y0_sd"].iloc[-1] > 1.2 * found["y0_sd"].iloc[0]


def test_a_wrong_pattern_is_flagged(quick):
    sensors = lz.simulate("functional-factors", n=120, channels=12, mixed=0.0, monotone=True, lengthscale=4.0, seed=1)
    wrong = lz.FunctionalFactors({"a": ["y1", "y2", "y3"], "b": ["y4", "y5", "y6", "y7"]}, "time", drift=False)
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


def test_factors_that_share_no_channel_are_sampled_apart_and_keep_their_places(monkeypatch):
    study = lz.simulate("functional-factors", n=50, channels=9, factors=3, monotone=True, mixed=0, seed=2)
    factors = study.model.factors
    # The first and the last factor share a channel, so the two parts interleave.
    data = study.data.assign(both=study.data["y1"] * 0.5 + study.truth["f3"] + np.cos(np.arange(50) ** 2) * 0.3)
    model = replace(
        study.model, factors=factors | {"f1": [*factors["f1"], "both"], "f3": [*factors["f3"], "both"]}, link="index"
    )
    apart = lz.fit(model, data, seed=1)
    assert [list(part.factors) for part, _ in model.parts(apart.design)] == [["f1", "f3"], ["f2"]]
    monkeypatch.setattr(lz.FunctionalFactors, "parts", lambda self, design: [(self, design)])
    whole = lz.fit(model, data, seed=1)
    assert apart.converged
    assert (abs(apart.summary()["mean"] - whole.summary()["mean"]) < 0.3 * whole.summary()["sd"]).all()
    np.testing.assert_allclose(apart.predict()[model.channels], whole.predict()[model.channels], atol=0.05)


def test_a_factor_that_is_only_time_is_a_problem():
    t, rng = np.linspace(-1.7, 1.7, 60), np.random.default_rng(1)
    curves = {"a": t**2, "b": np.sin(2 * t), "c": t, "d": np.cos(2.5 * t + 1)}
    data = pd.DataFrame(curves).add(rng.normal(0, 0.05, (60, 4))).assign(t=range(60))
    fit = lz.fit(lz.FunctionalFactors({"f": list(curves)}, "t"), data, seed=1, method="laplace", draws=100)
    assert rank_correlation(fit.scores()["f"], t) > 0.97
    assert fit.check()["follows time"].verdict == "problem"
