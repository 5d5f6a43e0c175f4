from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.numerics.cumulants import Cumulants

RNG = np.random.default_rng(1)
H, X, Y, E = RNG.exponential(size=(4, 20_000))
BOW = pd.DataFrame({"x": X + H, "y": 0.5 * (X + H) + 0.8 * H + Y})


def test_sample_cumulants_and_their_variances_match_scipy():
    x = E - E.mean()
    found = Cumulants.of(x[:, None], [(0, 0), (0, 0, 0), (0, 0, 0, 0)])
    np.testing.assert_allclose(found.values, [stats.kstat(x, n) for n in (2, 3, 4)], rtol=1e-2)
    normal = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    variances = np.diag(Cumulants.of(normal[:, None], found.indices).covariance) * len(normal)
    np.testing.assert_allclose(variances, [2, 6, 24], rtol=0.06)


def test_a_drawn_graph_tells_which_effects_are_identified():
    bow = lz.CausalGraph(["x", "y"], hidden=["u"], edges=["u -> x -> y", "u -> y"])
    instrumented = replace(bow, observed=["z", "x", "y"], edges=[*bow.edges, "z -> x"])
    assert not bow.identification()["identified"].any()
    assert instrumented.identification()[["identified", "by_covariances"]].all(axis=None)


def test_an_effect_that_differs_within_the_class_is_a_set():
    fit = lz.fit(lz.CausalGraph(["x", "y"], hidden=["u"], edges=["u -> x -> y", "u -> y"]), BOW, seed=1)
    table = fit.table("effects").query("kind == 'direct'")
    np.testing.assert_allclose(table["mean"], [0.5, 1.3], atol=0.08)
    assert not table["identified"].any()
    assert "cannot say which" in fit.answer()
    assert not fit.check()["equivalent graphs"].ok
    assert len(fit.plot("graph").axes) == 2


def test_a_mismeasured_cause_is_not_attenuated():
    data = pd.DataFrame({"x": X + 0.7 * E, "y": 0.8 * X + Y})
    fit = lz.fit(lz.CausalGraph(["y"], ["x"], edges=["x -> y"]), data, seed=1)
    assert fit.summary().loc["direct_effect[x -> y]", "mean"] == pytest.approx(0.8, abs=0.04)
    assert np.mean((fit.scores()["true_x"] - 0.7 - X) ** 2) < 0.8 * 0.7**2


def two_stage(data, cause, instruments):
    """The coefficient of `cause` and its robust standard error."""
    x, z = (data[[*names, "w"]].assign(one=1).to_numpy(dtype=float) for names in ([cause], instruments))
    weights = np.linalg.pinv(z @ np.linalg.lstsq(z, x)[0])
    return weights[0] @ data["y"], np.linalg.norm(weights[0] * (data["y"] - x @ (weights @ data["y"])))


def instrumented(n=3000):
    """Two correlated binary instruments, a binary treatment, and errors whose variance follows it."""
    rng = np.random.default_rng(2)
    shared, a, b, u, own, y, w = rng.normal(size=(7, n))
    a, b = shared + a > 0, shared + b > 1.5
    x = 1.0 * a + b + u + own + w > 1
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": 0.4 * x + u + (1 + x) * y - w, "w": w})


IV = lz.CausalGraph(["a", "b", "x", "y"], edges=["a -> x -> y", "b -> x <-> y"], covariates=["w"])


def effect(fit, cause="x", of="y"):
    return fit.table("effects").query("cause == @cause and effect == @of and kind != 'total'").iloc[0]


def test_instruments_give_two_stage_least_squares_with_robust_errors():
    data = instrumented()
    fit, (estimate, error) = lz.fit(IV, data, seed=1), two_stage(data, "x", ["a", "b"])
    row = effect(fit)
    assert abs(row["mean"] - estimate) < error / 5
    assert row["sd"] == pytest.approx(error, rel=0.1)
    assert (row["tsls"], row["tsls_se"]) == pytest.approx((estimate, error), rel=2e-3)
    assert (row["ols"], row["ols_se"]) == pytest.approx(two_stage(data, "x", ["x"]), rel=2e-3)
    assert (row["rests_on"], row["identified"], fit.check().ok) == ("covariances", True, True)


def test_the_built_model_has_the_same_normal_noises():
    rng = np.random.default_rng(1)
    data = instrumented().assign(
        x=lambda d: d["a"] + rng.exponential(size=3000), y=lambda d: d["x"] + rng.normal(size=3000)
    )
    story, row = IV.build(data), effect(lz.fit(IV, data, seed=1))
    trace = pm.sample(300, tune=300, chains=1, model=story, random_seed=1, progressbar=False)
    built = trace.posterior["direct_effect"].sel(direct="x -> y")
    assert abs(built.mean() - row["mean"]) < row["sd"] / 3
    assert built.std() == pytest.approx(row["sd"], rel=0.2)


@pytest.mark.parametrize("moments", [None, "higher"])
def test_an_even_trial_has_the_error_of_a_difference_in_means(moments):
    arm = np.arange(4000) % 2
    y = 0.5 * arm + np.random.default_rng(1).normal(size=4000)
    row = effect(lz.fit(lz.CausalGraph(["x", "y"], edges=["x -> y"], moments=moments), {"x": arm, "y": y}, seed=1))
    assert row["sd"] == pytest.approx((2 / 2000) ** 0.5, rel=0.1)
    assert abs(row["mean"] - (y[1::2].mean() - y[::2].mean())) < row["sd"] / 3


def test_a_weak_instrument_gets_the_anderson_rubin_interval(quick):
    model = lz.CausalGraph(["a", "x", "y"], edges=["a -> x -> y", "x <-> y"], covariates=["w"])
    data = instrumented()
    first, error = two_stage(data.assign(y=data["x"]), "a", ["a"])
    data["x"] = data["x"] - (first - 2.5 * error) * data["a"]
    fit = quick(model, data)
    row = effect(fit)
    first, error = two_stage(data.assign(y=data["x"]), "a", ["a"])
    assert 3.84 < row["first_stage_f"] == pytest.approx((first / error) ** 2, rel=0.01)
    for bound in (row["lower"], row["upper"]):
        assert abs(np.divide(*two_stage(data.assign(y=data["y"] - bound * data["x"]), "a", ["a"]))) == pytest.approx(
            1.96, abs=0.01
        )
    assert fit.summary().loc["direct_effect[x -> y]", "lower"] == row["lower"]
    assert not row["identified"]
    assert not fit.check()["weak identification"].ok

    useless = quick(model, data.assign(x=data["x"] - 2 * error * data["a"]))
    assert (effect(useless)["lower"], effect(useless)["upper"]) == (-np.inf, np.inf)
    assert "holds any value" in useless.answer()
    useless.plot("effects")


def test_a_proxy_that_may_be_empty_does_not_identify_the_effect(quick):
    model = lz.CausalGraph(["w", "x", "y"], hidden=["u"], edges=["u -> w", "u -> x -> y", "u -> y"])
    row = effect(quick(model, BOW.assign(w=E)))
    assert row["lower"] < 0.5 < 1.3 < row["upper"]
    assert not row["identified"]


def test_each_effect_rests_on_the_weakest_moments_that_identify_it():
    arm = np.arange(20_000) % 2
    data = pd.DataFrame({"z": arm, "w": E + H, "x": BOW["x"] + arm, "y": BOW["y"] + 0.9 * arm})
    model = lz.CausalGraph(list(data), hidden=["u"], edges=["z -> x -> y", "z -> y", "u -> w", "u -> x", "u -> y"])
    fit = lz.fit(model, data, seed=1)
    assert (effect(fit, "z", "x")["rests_on"], effect(fit)["rests_on"]) == ("covariances", "higher cumulants")
    estimate, error = two_stage(data.assign(y=data["x"]), "z", ["z"])
    assert (effect(fit, "z", "x")["mean"], effect(fit, "z", "x")["sd"]) == pytest.approx((estimate, error), rel=0.05)
    for cause, truth in {"x": 0.5, "z": 0.4}.items():
        assert abs(effect(fit, cause)["mean"] - truth) < 3 * effect(fit, cause)["sd"] < 0.15
    plain = lz.fit(replace(model, moments="covariances"), data, seed=1)
    assert effect(plain)["rests_on"] == "nothing"
    assert "x on y: not identified" in plain.answer()
    assert effect(plain, "z", "x")["mean"] == pytest.approx(effect(fit, "z", "x")["mean"], abs=0.003)


def test_three_children_identify_the_effects_of_a_hidden_variable():
    u, *noise = np.random.default_rng(1).normal(size=(4, 2000))
    data = pd.DataFrame({name: weight * u + own for name, weight, own in zip("abc", (1, -2, 0.5), noise)})
    fit = lz.fit(lz.CausalGraph(list(data), hidden=["u"], edges=["u -> a", "u -> b", "u -> c"]), data, seed=1)
    s = data.cov().to_numpy()
    first = np.sqrt(s[0, 1] * s[0, 2] / s[1, 2])
    table = fit.table("effects")
    assert np.all(abs(table["mean"] - [first, s[0, 1] / first, s[0, 2] / first]) < table["sd"] / 3)
    assert fit.scores()["u"].corr(pd.Series(u)) > 0.9


def test_the_covariances_gradient_matches_finite_differences(collapsed, assert_gradient):
    edges = ["z -> x -> y -> v", "x <-> y", "y <-> v", "w -> y"]
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(200, 5)), columns=list("zwxyv"))
    assert_gradient(collapsed(lz.CausalGraph(["z", "w", "x", "y", "v"], edges=edges), data)[-1])
    assert_gradient(collapsed(lz.CausalGraph(["z", "y"], ["x"], edges=["z -> x -> y"]), data)[-1])


def test_an_invalid_instrument_is_refuted_by_the_other(quick):
    data = instrumented().assign(y=lambda d: d["y"] + 1.0 * d["b"])
    assert not quick(IV, data).check()["independent sources"].ok


@pytest.mark.parametrize("moments", [None, "higher"])
def test_a_curved_edge_is_flagged(moments, quick):
    data = pd.DataFrame({"x": X, "y": np.sqrt(X) * 3 + Y})
    assert (
        not quick(lz.CausalGraph(["x", "y"], edges=["x -> y"], moments=moments), data).check()["independent sources"].ok
    )


def test_an_impossible_source_refutes_the_fit(quick):
    """Both columns are flatter than a weak common part and independent noises could make them."""
    rng = np.random.default_rng(1)
    angle, radius = rng.uniform(0, 2 * np.pi, 5000), rng.normal(1, 0.1, 5000)
    data = pd.DataFrame({"x": radius * np.cos(angle), "y": radius * np.cos(angle - 1.2)})
    fit = quick(lz.CausalGraph(["x", "y"], hidden=["u"], edges=["u -> x", "u -> y"], moments="higher"), data)
    assert fit.table("sources")["kurtosis"].min() < -2
    assert "no law has below -2" in fit.check()["independent sources"].message


def test_discovery_names_no_graph_where_none_fits():
    age = np.random.default_rng(1).uniform(20, 65, 20_000)
    found = lz.discover({"age": age, "income": np.exp(0.01 * age) * Y}, ["age", "income"], seed=1)
    assert found.best is None
    assert found.table("effects").empty
    assert not found.check().ok


def test_no_edges_is_refuted_by_dependence_without_correlation():
    x, y = np.random.default_rng(1).laplace(size=(2, 3000))
    found = lz.discover({"x": x, "y": y * (0.3 + abs(x))}, ["x", "y"], seed=1)
    assert "no linear graph fits" in found.answer()
    assert "no edges" in lz.discover({"x": x, "y": y}, ["x", "y"], seed=1).answer()


@pytest.mark.parametrize("scale", [lambda b: np.digitize(b, [-2, -1.4, -0.8, 0]), np.exp], ids=["five points", "exp"])
def test_skew_that_comes_from_a_scale_gives_no_direction(scale):
    a, own = np.random.default_rng(1).normal(size=(2, 600))
    assert lz.discover({"a": a, "b": scale(0.3 * a + own)}, ["a", "b"], seed=1).best is None


@pytest.mark.parametrize("graph", ["negative-control", "front-door", "instrument", "union", "mismeasured"])
def test_discovery_finds_the_true_class(graph):
    study = lz.simulate("causal-graph", graph=graph, n=20_000, seed=1)
    found = lz.discover(study.data, study.model.observed, study.model.measured, seed=1)
    direct = found.table("effects").query("graph == 1 and kind == 'direct'")
    np.testing.assert_allclose(direct["mean"], study.truth["direct_effect"], atol=0.06)
    assert len(found.best.model.hidden) == len(study.model.hidden)
    assert found.check().ok
    assert f"misfit {found.table('graphs')['misfit'][0]:.0f} on" in found.check()["independent sources"].message


def test_discovery_ignores_units_and_order_and_keeps_sets_whole(tmp_path):
    one = lz.discover(BOW, ["x", "y"], seed=1)
    other = lz.discover(BOW.assign(y=BOW["y"] * -1e6)[::-1], ["y", "x"], seed=1)
    assert one.table("graphs")["edges"][0] == other.table("graphs")["edges"][0]
    averaged = one.table("averaged").iloc[0]
    assert np.isnan(averaged["mean"])
    assert averaged["lower"] < 0.55 < 1.25 < averaged["upper"]
    one.report(tmp_path / "report.html")


def test_required_and_forbidden_edges_bind():
    study = lz.simulate("causal-graph", graph="instrument", n=5000, seed=1)
    found = lz.discover(study.data, ["y*"], required=["y1 -> y3"], forbidden=["y3 -> y2"], seed=1)
    assert found.best
    assert all("y1 -> y3" in edges and "y3 -> y2" not in edges for edges in found.table("graphs")["edges"])
    assert lz.discover(study.data, ["y*"], forbidden=["y1 -> y2"], max_hidden=0, seed=1).best is None


def test_on_gaussian_data_discovery_names_no_graph(tmp_path):
    study = lz.simulate("causal-graph", graph="instrument", n=20_000, noise="normal", seed=1)
    found = lz.discover(study.data, ["y*"], seed=1)
    assert found.best is None
    assert found.table("graphs").empty
    assert found.table("averaged").empty
    found.report(tmp_path / "report.html")
    assert "look Gaussian" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: lz.CausalGraph(["x", "y"], edges=["x -> y -> x"]), "cycle through 'x', 'y'"),
        (lambda: lz.CausalGraph(["x", "y"], edges=["u -> y"]), "hidden variable 'u'"),
        (lambda: lz.CausalGraph(["x", "y"], edges=["x y"]), "written like"),
        (lambda: lz.fit(lz.CausalGraph(["x", "y"]), BOW.assign(y=1)), "'y' is constant"),
        (
            lambda: lz.fit(lz.CausalGraph(["x", "y"], edges=["x -> y"], moments="higher"), BOW.assign(y=Y > 1)),
            "'y' is binary but has parents",
        ),
        (lambda: lz.discover(pd.DataFrame(RNG.random((200, 7))), ["*"]), "up to 6 columns"),
    ],
)
def test_what_cannot_work_is_refused_by_name(attempt, message):
    with pytest.raises(lz.InputError, match=message):
        attempt()


def test_the_effects_of_a_hidden_variable_are_not_shrunk():
    errors = []
    for seed in range(12):
        h, *noises = np.random.default_rng(seed).exponential(size=(4, 1000)) - 1
        data = pd.DataFrame({"y1": h + noises[0], "y2": h + noises[1]})
        data["y3"] = h + 0.5 * data["y2"] + noises[2]
        model = lz.CausalGraph(list(data), hidden=["h"], edges=["h -> y1", "h -> y2 -> y3", "h -> y3"])
        fit = lz.fit(model, data, seed=1, method="laplace", draws=100)
        errors.append(fit.summary().loc["hidden_effect[h -> y1]", "mean"] - h.std())
    assert abs(np.mean(errors)) < 3 * np.std(errors) / 12**0.5
