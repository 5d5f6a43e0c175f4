from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import latentzoo as lz
from latentzoo.inference import engine
from latentzoo.likelihoods.grid_packing import Grid
from latentzoo.models.ideal_point import collapsed as forms

FAMILIES = ["normal", "binary", "ordinal"]


def mixed_survey(family, n=150, **settings):
    """Binary and ordinal items, a covariate, and gaps in the items and the outcome."""
    survey = lz.simulate(
        "ideal-point",
        n=n,
        items=7,
        categories=4,
        family=family,
        correlation=0.5,
        missing=0.1,
        seed=2,
        **settings,
    )
    survey.data[["q2", "q5"]] = survey.data[["q2", "q5"]].clip(1, 2)
    survey.data["y"] = survey.data["y"].mask(survey.data.index % 9 == 0)
    return survey


def graded(propensity, gaps, category):
    cuts = np.cumsum([0, *gaps])
    edges = [-np.inf, *(cuts - cuts.mean()), np.inf]
    return stats.norm.cdf(edges[category + 1] - propensity) - stats.norm.cdf(edges[category] - propensity)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_grid_matches_numerical_integration(family, collapsed):
    survey = mixed_survey(family)
    _, data, design, target = collapsed(survey.model, survey.data)
    p = target.starts[1]
    gaps = np.split(p["cutpoint_gap"], np.cumsum([len(item.values) - 2 for item in design.items]))
    z, answers, y = (
        design.predictors.matrix(data)[:, 0],
        np.nan_to_num(design.answers.encode(data), nan=-1).astype(int),
        design.outcome.encode(data),
    )
    noise = 1 / np.hypot(1, p["trait_coef_raw"][0])

    def joint(x, i):
        density = stats.norm.pdf(x, noise * p["trait_coef_raw"][0] * z[i], noise)
        for j in np.flatnonzero(answers[i] >= 0):
            density *= graded(p["discrimination_raw"][j] * x + p["item_intercept"][j], gaps[j], answers[i, j])
        if np.isnan(y[i]):
            return density
        mean = p["intercept_raw"][0] + p["slope_raw"][0] * x + p["coef_raw"][0] * z[i]
        if family == "normal":
            return density * stats.norm.pdf(y[i], mean, p["sigma_raw"][0])
        return density * graded(mean, p["outcome_gap"], int(y[i]))

    rows = forms.pointwise(design, data, Grid(8.0, 160))(p)
    expected = [np.log(integrate.quad(joint, -9, 9, args=(i,), epsabs=0)[0]) for i in range(4)]
    np.testing.assert_allclose(rows[:4], expected, atol=1e-7)
    assert target.likelihood(target.at(p), target.data, False)[0] == pytest.approx(rows.sum(), abs=0.1)


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_both_kernels_have_the_right_gradient(family, explicit, collapsed, assert_gradient):
    survey = mixed_survey(family, n=60)
    model, data, design, _ = collapsed(survey.model, survey.data)
    assert_gradient(model.target(replace(design, explicit=explicit), data, np.random.default_rng(0)))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_explicit_kernel_is_the_sum_of_its_cells(family, collapsed):
    survey = mixed_survey(family, n=30)
    model, data, design, _ = collapsed(survey.model, survey.data)
    target = model.target(replace(design, explicit=True), data, np.random.default_rng(0))
    p, cells = target.starts[0], design.responses.encode(data)
    gaps = [
        *np.split(p["cutpoint_gap"], np.cumsum([len(item.values) - 2 for item in design.items]))[:-1],
        p["outcome_gap"],
    ]
    means = np.outer(stats.zscore(p["trait"]), [*p["discrimination_raw"], *p["slope_raw"]]) + np.append(
        p["item_intercept"], p["intercept_raw"]
    )
    means[:, -1] += design.predictors.matrix(data) @ p["coef_raw"]
    expected = sum(
        stats.norm.logpdf(cells[i, j], means[i, j], p["sigma_raw"][0])
        if (j, family) == (7, "normal")
        else np.log(graded(means[i, j], gaps[j], int(cells[i, j])))
        for i, j in np.argwhere(~np.isnan(cells))
    )
    assert target.likelihood(target.at(p), target.data)[0] == pytest.approx(expected)


def test_thousands_of_items_do_not_underflow(collapsed):
    survey = lz.simulate("ideal-point", n=20, items=1500, categories=5, seed=1)
    _, data, design, target = collapsed(survey.model, survey.data)
    grid, p = Grid(5.0, 320), target.starts[0]
    rows = forms.pointwise(design, data, grid)(p)
    gaps = np.split(p["cutpoint_gap"], np.cumsum([len(item.values) - 2 for item in design.items]))
    terms = zip(
        p["discrimination_raw"],
        p["item_intercept"],
        gaps,
        np.nan_to_num(design.answers.encode(data), nan=-1).astype(int)[0],
    )
    curve = sum(np.log(graded(a * grid.values() + b, own, k) + 1e-300) for a, b, own, k in terms)
    curve += stats.norm.logpdf(design.outcome.encode(data)[0], p["slope_raw"] * grid.values(), p["sigma_raw"])
    assert rows[0] == pytest.approx(special.logsumexp(curve + stats.norm.logpdf(grid.values()), b=grid.spacing))
    assert np.exp(rows[0]) == 0


def test_the_two_regimes_agree_where_they_meet():
    survey = lz.simulate("ideal-point", n=120, items=60, seed=3)
    model, table = survey.model.read(survey.data)
    design = model.design(table.used, np.random.default_rng(0))
    grid, explicit = (
        engine.run(model, table.used, engine.Settings(seed=1), replace(design, explicit=choice)).result.values("slope")
        for choice in (False, True)
    )
    assert abs(grid.mean() - explicit.mean()) < 0.2 * grid.std()
    assert explicit.std() == pytest.approx(grid.std(), rel=0.1)


def test_many_votes_give_standardised_scores_and_unanimous_ones_are_counted():
    senate = lz.simulate("ideal-point", n=40, items=120, seed=1)
    fit = lz.fit(lz.IdealPoint(["q*"], anchor="q1"), senate.data.assign(q0=1), seed=1)
    assert fit.design.explicit
    assert fit.converged
    assert fit.scores()["trait"].std() == pytest.approx(1, abs=0.05)
    assert np.corrcoef(fit.scores()["trait"], senate.truth["trait"])[0, 1] > 0.97
    assert "all rows agree: 'q0'" in fit.check()["data"].message


def test_the_slope_is_unbiased_and_covered_where_the_naive_one_is_too_small(quick):
    def replicate(seed):
        settings = [{}, {"correlation": 0.6}, {"weighted": True}][seed % 3]
        survey = lz.simulate("ideal-point", n=1000, items=8, seed=seed, **settings)
        slopes = quick(survey.model, survey.data, seed=seed, draws=300).table("slopes")
        return {**slopes.loc["joint"], "naive": slopes.loc["naive", "mean"]}

    # With 120 fits, intervals that cover 80% pass one time in a hundred.
    found = lz.run_study(replicate, 120).table
    assert abs(found["mean"].mean() - 0.4) < 3 * found["mean"].sem()
    assert ((found["lower"] < 0.4) & (found["upper"] > 0.4)).sum() >= stats.binom.ppf(0.003, 120, 0.95)
    assert found["naive"].mean() < 0.4 - 3 * found["naive"].sem()


def test_copies_of_a_row_in_one_cluster_add_no_information(quick):
    survey = lz.simulate("ideal-point", n=500, items=6, seed=1)
    once = quick(survey.model, survey.data, draws=1000).summary().loc["slope"]
    copies = pd.concat([survey.data.assign(home=range(500))] * 4)
    clustered = quick(replace(survey.model, cluster="home"), copies, draws=1000).summary().loc["slope"]
    assert clustered["sd"] == pytest.approx(once["sd"], rel=0.15)


def test_scores_and_the_predicted_outcome_do_not_peek_at_the_outcome(fitted):
    survey, fit = fitted("ideal-point")
    blind = survey.data.drop(columns="y")
    pd.testing.assert_frame_equal(fit.scores(blind), fit.scores())
    np.testing.assert_allclose(fit.predict(blind)["y"], fit.predict()["y"])


def test_an_item_is_predicted_from_the_other_cells(fitted):
    survey, fit = fitted("ideal-point")
    np.testing.assert_allclose(fit.predict(survey.data.assign(q3=np.nan))["q3"], fit.predict()["q3"], atol=0.02)


def test_the_anchor_turns_the_trait_round(fitted, quick):
    survey, fit = fitted("ideal-point")
    turned = quick(replace(survey.model, anchor="q3"), survey.data)
    for name in ("slope", "trait_coef[z]", "discrimination[q1]"):
        assert turned.summary().loc[name, "mean"] == pytest.approx(-fit.summary().loc[name, "mean"], rel=0.15)
    assert "q3 nearer 1" in turned.answer()


def test_yes_no_labels_are_ones_and_zeros(fitted, quick):
    survey, _ = fitted("ideal-point")
    labelled = survey.data.assign(q1=survey.data["q1"].map({1: " Yes", 0: "NO"}))
    pd.testing.assert_frame_equal(quick(survey.model, labelled).summary(), quick(survey.model, survey.data).summary())


def test_the_marginal_effect_is_the_mean_slope_of_the_probability(quick):
    survey = lz.simulate("ideal-point", n=4000, items=8, family="binary", slope=1.0, correlation=0.5, seed=1)
    effect = quick(replace(survey.model, family=None), survey.data).summary().loc["marginal_effect"]
    truth = stats.norm.pdf(survey.truth["trait"] + 0.3 * survey.data["z"]).mean()
    assert abs(effect["mean"] - truth) < 3 * effect["sd"]


def test_a_prior_is_used(fitted, quick):
    survey, _ = fitted("ideal-point")
    tight = replace(survey.model, priors={"slope": lz.Prior("Normal", sigma=0.001)})
    assert abs(quick(tight, survey.data).summary().loc["slope", "mean"]) < 0.002


def test_a_second_trait_is_flagged(quick):
    one, two = (lz.simulate("ideal-point", n=1000, items=4, seed=seed).data for seed in (1, 2))
    check = quick(lz.IdealPoint(["q*"]), one.join(two.add_suffix("b"))).check()
    assert not check["item pairs"].ok


def test_perfect_separation_is_named(fitted, quick):
    survey, _ = fitted("ideal-point")
    data = survey.data.assign(y=survey.data["z"] > 0)
    assert "'z'" in quick(replace(survey.model, family=None), data).check()["separation"].message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(y=1.0), "outcome 'y' is constant"),
        (lambda d: d.assign(q2=d["y"]), "'q2' has 400 different values, so it looks continuous"),
        (lambda d: d.assign(q2=d["q1"]), "'q1', 'q2' are copies"),
        (lambda d: d.assign(q2=np.resize(["low", "mid", "high"], 400)), "'q2'.*order is unknown"),
        (lambda d: d.assign(z=2), "'z' is constant"),
        (
            lambda d: d.assign(z=np.resize(list("abc"), 400), y=d["y"].mask(d.index % 3 == 2)),
            r"z\[c vs a\]' does not vary",
        ),
        (lambda d: d[:5], "Only 5 rows"),
    ],
)
def test_unusable_data_are_refused_by_name(fitted, change, message):
    survey, _ = fitted("ideal-point")
    with pytest.raises(lz.InputError, match=message):
        lz.fit(survey.model, change(survey.data))


def test_two_items_need_an_outcome():
    assert lz.IdealPoint(["a", "b"], "y").items == ["a", "b"]
    with pytest.raises(lz.InputError, match="Too few items"):
        lz.IdealPoint(["a", "b"])


def test_an_answer_that_the_fit_never_saw_is_refused(fitted):
    survey, fit = fitted("ideal-point")
    with pytest.raises(lz.InputError, match="'q1' holds '2'"):
        fit.scores(survey.data.assign(q1=2))


def test_a_separated_outcome_has_no_naive_slope(quick):
    data = lz.simulate("ideal-point", n=300, items=2, seed=1).data
    data = data.assign(q3=np.roll(data["q1"], 1) | data["q2"]).assign(y=lambda d: d[["q1", "q2", "q3"]].sum(axis=1) > 1)
    fit = quick(lz.IdealPoint(["q*"], "y"), data)
    assert np.isnan(fit.table("slopes").loc["naive", "mean"])
    assert "score gives" not in fit.answer()


def test_sets_of_items_that_nothing_links_are_refused_by_name():
    data = lz.simulate("ideal-point", n=400, items=6, seed=1).data
    data.loc[:199, ["q1", "q2", "q3"]] = data.loc[202:, ["q4", "q5", "q6"]] = np.nan
    with pytest.raises(lz.InputError, match=r"Nothing links .* 'q1', 'q2', 'q3' in 200 rows; 'q4', 'q5', 'q6' in 202"):
        lz.fit(lz.IdealPoint(["q*"]), data)


@pytest.mark.parametrize("design", [{"weights": "weight"}, {"cluster": "place"}])
def test_predictive_checks_run_under_a_survey_design(design, quick):
    sound = lz.simulate("ideal-point", n=2000, items=8, weighted=True, seed=1).data
    if "cluster" in design:
        sound = lz.simulate("ideal-point", n=2000, items=8, seed=1).data.rename_axis("place").reset_index()
        sound = sound.loc[sound.index.repeat(10)].reset_index(drop=True)
    model = lz.IdealPoint(["q*"], "y", **design)
    assert quick(model, sound).check()["item pairs"].ok
    tied = sound.assign(q2=sound["q2"].where(np.arange(len(sound)) // 10 % 3 == 0, sound["q1"]))
    assert "q1 with q2" in quick(model, tied).check()["item pairs"].message


def test_a_grid_that_is_too_coarse_is_refined(collapsed):
    survey = lz.simulate("ideal-point", n=500, items=20, seed=1)
    model, data, design, _ = collapsed(survey.model, survey.data)
    coarse = replace(design, grid=Grid.spaced(5.0, 0.7))
    kept, revised = (
        engine.run(model, data, engine.Settings(seed=1), coarse, revise).result for revise in (False, True)
    )
    assert revised.design.grid.spacing < 0.5 < kept.design.grid.spacing
    assert [{f.name: f.ok for f in model.checks(result)}["grid"] for result in (kept, revised)] == [False, True]
