"""Options that are spelled one way in every model that has them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import latentzoo as lz
from latentzoo.core.density import Density
from latentzoo.core.records import AS_THEY_ARE


def test_a_long_table_reads_like_the_wide_one(each_model):
    simulation, fit = each_model
    measured = [name for name, role in fit.model.roles() if role == "measured"]
    wide = simulation.data.assign(who=np.arange(len(simulation.data)))
    long = wide.melt([name for name in wide if name not in measured], var_name="name").assign(noise=lambda x: x.index)
    model = replace(simulation.model, id="who", long={"names": "name", "values": "value"})
    pd.testing.assert_frame_equal(
        model.read(long)[1].frame.drop(columns="who", errors="ignore"), fit.model.read(wide)[1].frame
    )


def test_per_row_results_of_a_long_table_have_one_line_a_row(quick):
    wide = lz.simulate("ideal-point", n=100, items=4, seed=1).data.assign(who=[f"p{i}" for i in range(100)])
    long = wide.melt(["who", "y"], var_name="item", value_name="answer").replace({"answer": {0: 9}})
    model = lz.IdealPoint(["*"], "y", id="who", long={"names": "item", "values": "answer"}, levels={"answer": [9, 1]})
    fit = quick(model, long)
    assert fit.scores()["who"].tolist() == wide["who"].tolist()
    pd.testing.assert_frame_equal(fit.scores(long), fit.scores())
    pd.testing.assert_frame_equal(fit.summary(), quick(lz.IdealPoint(["q*"], "y"), wide).summary())
    with pytest.raises(lz.InputError, match="more than one line for who 'p0' with item 'q1'"):
        model.read(pd.concat([long, long[:1]]))
    with pytest.raises(lz.InputError, match="'y' varies within who 'p0'"):
        model.read(long.assign(y=long.index))


def test_an_interaction_brings_its_main_effects_and_is_that_of_least_squares():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"arm": rng.choice(["a", "b"], 4000), "age": rng.uniform(20, 80, 4000)})
    arm, age = 1.0 * (data["arm"] == "b"), data["age"] - data["age"].mean()
    data = data.assign(**{f"y{j}": 0.5 * arm + 0.02 * arm * age + rng.normal(size=4000) for j in range(2)})
    fit = lz.fit(lz.GroupedOutcomes({"one": ["y0"], "other": ["y1"]}, "arm", ["arm:age"]), data, seed=1)
    assert fit.model.covariates == ["age", "arm:age"]
    expected = np.linalg.lstsq(np.column_stack([arm, age, arm * age, np.ones(4000)]), data["y0"])[0][:3]
    found = fit.summary().loc[[f"total_effect[{term}, y0]" for term in ("arm[b vs a]", "age", "arm[b vs a]:age")]]
    assert np.all(abs(found["mean"] - expected) < 0.1 * found["sd"])
    assert lz.GroupedOutcomes({"one": ["y0"], "other": ["y1"]}, "a:b").read(data.assign(**{"a:b": age}))[
        0
    ].exposure == ["a:b"]


@pytest.mark.parametrize("moments", [None, "higher"])
def test_a_causal_graph_takes_weights_and_clusters(moments):
    rng = np.random.default_rng(1)
    site = np.arange(12_000) // 4
    x = rng.exponential(size=3000)[site]
    data = pd.DataFrame({"x": x, "y": 0.5 * x + rng.uniform(-2, 2, 3000)[site], "site": site})
    chance = np.where((x > 1) == (data["y"] > 0.5 * x), 1.0, 0.4)
    data = data.assign(w=1 / chance)[rng.random(3000)[site] < chance]
    model = lz.CausalGraph(["x", "y"], edges=["x -> y"], moments=moments, weights="w", cluster="site")
    row = lz.fit(model, data, seed=1).table("effects").iloc[0]
    centred = data["x"] - np.average(data["x"], weights=data["w"])
    slope, intercept = np.polyfit(data["x"], data["y"], 1, w=np.sqrt(data["w"]))
    scores = (data["w"] * centred * (data["y"] - intercept - slope * data["x"])).groupby(data["site"]).sum()
    error = np.linalg.norm(scores) / np.sum(data["w"] * centred**2)
    assert (row["ols"], row["ols_se"]) == pytest.approx((slope, error), rel=1e-3)
    assert abs(row["mean"] - 0.5) < 3 * row["sd"] < np.polyfit(data["x"], data["y"], 1)[0] - 0.5
    assert moments or row["sd"] == pytest.approx(error, rel=0.1)


def test_a_covariate_may_be_the_cluster(quick):
    data = lz.simulate("ideal-point", n=300, items=4, seed=1).data.assign(site=np.resize(list("abcdef"), 300))
    assert (
        "6 clusters"
        in quick(lz.IdealPoint(["q*"], "y", ["site"], cluster="site"), data).check()["survey design"].message
    )


def test_the_collapsed_pymc_model_has_the_density_that_fit_samples(each_model, collapsed):
    simulation, _ = each_model
    target, story = (
        collapsed(simulation.model, simulation.data)[-1],
        simulation.model.build(simulation.data, collapsed=True),
    )
    assert story.potentials == [story["likelihood"]]
    plain = [p for p in target.parameters if p.size and not (p.blocks or p.transform)]
    density, logp, start = (
        Density(replace(target, coordinates=AS_THEY_ARE)),
        story.compile_logp(mode="FAST_COMPILE"),
        story.initial_point(),
    )
    point = target.starts[0] | {p.name: np.zeros(p.shape) for p in target.parameters if p.blocks}
    moved = point | {p.name: p.constrain(p.unconstrain(point[p.name]) + 0.01) for p in plain}
    shifted = start | {story.rvs_to_values[story[p.name]].name: p.unconstrain(moved[p.name]) for p in plain}
    assert logp(shifted) - logp(start) == pytest.approx(
        density(density.flatten(moved))[0] - density(density.flatten(point))[0]
    )


def test_the_collapsed_form_can_be_extended_and_sampled(fitted):
    survey, fit = fitted("ideal-point")
    with survey.model.build(survey.data, collapsed=True) as story:
        pm.Deterministic("size", abs(story["slope_raw"][0]) * fit.design.outcome.scale)
        size = pm.sample(300, tune=300, chains=2, cores=1, random_seed=1, progressbar=False).posterior["size"]
    assert size.mean() == pytest.approx(fit.summary().loc["slope", "mean"], abs=fit.summary().loc["slope", "sd"] / 3)
