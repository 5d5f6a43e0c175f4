from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.models.moments import Cumulants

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


def test_on_gaussian_data_an_instrument_gives_two_stage_least_squares():
    z, u, x, y, w = RNG.normal(size=(5, 3000))
    x = 1.0 * (z > 0) + u + x + w
    data = pd.DataFrame({"z": z > 0, "x": x, "y": 0.4 * x + u + y - w, "w": w})
    model = lz.CausalGraph(["z", "x", "y"], hidden=["u"], edges=["z -> x -> y", "u -> x", "u -> y"], covariates=["w"])
    row = lz.fit(model, data, seed=1).summary().loc["direct_effect[x -> y]"]
    instruments, regressors = (data[[name, "w"]].assign(one=1).to_numpy(dtype=float) for name in "zx")
    assert (
        abs(row["mean"] - np.linalg.solve(instruments.T @ regressors, instruments.T @ data["y"])[0]) < 0.5 * row["sd"]
    )


def test_a_curved_edge_is_flagged(quick):
    data = pd.DataFrame({"x": X, "y": np.sqrt(X) * 3 + Y})
    assert not quick(lz.CausalGraph(["x", "y"], edges=["x -> y"]), data).check()["independent sources"].ok


@pytest.mark.parametrize("graph", ["negative-control", "front-door", "instrument", "union", "mismeasured"])
def test_discovery_finds_the_true_class(graph):
    study = lz.simulate("causal-graph", graph=graph, n=20_000, seed=1)
    found = lz.discover(study.data, study.model.observed, study.model.measured, seed=1)
    direct = found.table("effects").query("graph == 1 and kind == 'direct'")
    np.testing.assert_allclose(direct["mean"], study.truth["direct_effect"], atol=0.06)
    assert len(found.best.model.hidden) == len(study.model.hidden)
    assert found.check().ok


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
    found = lz.discover(study.data, ["y*"], required=["y1 -> y3"], forbidden=["y1 -> y2"], max_hidden=0, seed=1)
    assert all("y1 -> y3" in edges and "y1 -> y2" not in edges for edges in found.table("graphs")["edges"])
    assert not found.check()["independent sources"].ok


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
            lambda: lz.fit(lz.CausalGraph(["x", "y"], edges=["x -> y"]), BOW.assign(y=Y > 1)),
            "'y' is binary but has parents",
        ),
        (lambda: lz.discover(pd.DataFrame(RNG.random((200, 7))), ["*"]), "up to 6 columns"),
    ],
)
def test_what_cannot_work_is_refused_by_name(attempt, message):
    with pytest.raises(lz.InputError, match=message):
        attempt()
