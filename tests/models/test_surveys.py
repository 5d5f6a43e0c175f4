"""IdealPoint with several traits, groups, moderators, related items and given signs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import ndtr

import latentzoo as lz
from latentzoo.identification import quartimin

TWO = lz.simulate("ideal-point", n=1500, items=10, traits=2, trait_correlation=0.5, seed=1)


def near(fit, name, truth):
    return abs(fit.summary().loc[name, "mean"] - truth) < 3 * fit.summary().loc[name, "sd"]


def test_a_trait_without_an_effect_gets_none_where_its_score_does():
    survey = lz.simulate("ideal-point", n=4000, items=8, traits=2, trait_correlation=0.6, seed=1)
    fit = lz.fit(survey.model, survey.data, seed=1)
    assert near(fit, "slope[trait2]", 0)
    assert near(fit, "trait_correlation[trait1, trait2]", 0.6)
    assert fit.table("slopes").loc[("trait2", "naive"), "lower"] > 0
    assert "discrimination[q1, trait2]" not in fit.summary().index


def test_exploratory_traits_find_the_scales_and_their_correlation(tmp_path):
    fit = lz.fit(lz.IdealPoint(TWO.model.item_names, "y", traits=2), TWO.data, seed=1)
    found = fit.result.values("discrimination").mean(axis=0)
    order, sign = lz.identification.align(found, TWO.truth["discrimination"])
    np.testing.assert_allclose(found[:, order] * sign, TWO.truth["discrimination"], atol=0.35)
    assert fit.converged
    assert near(fit, "trait_correlation[trait1, trait2]", 0.5 * sign.prod())
    assert fit.scores()[f"trait{order[0] + 1}"].corr(pd.Series(sign[0] * TWO.truth["trait1"])) > 0.75
    assert fit.table("dimensions")["above_chance"].sum() == 2
    fit.report(tmp_path / "report.html")


def test_quartimin_undoes_any_rotation_of_simple_structure():
    rng = np.random.default_rng(1)
    simple, root = (
        np.kron(np.eye(3), np.ones((4, 1))) * rng.uniform(0.4, 0.9, (12, 1)),
        np.linalg.cholesky(0.6 * np.eye(3) + 0.4),
    )
    turned = simple @ root @ stats.ortho_group.rvs(3, 20, random_state=rng)
    rotation = quartimin(turned, simple + rng.normal(0, 0.15, simple.shape))
    np.testing.assert_allclose(turned @ np.linalg.inv(rotation), np.broadcast_to(simple, turned.shape), atol=0.005)


def test_shifted_items_are_found_and_leave_the_gap_unbiased():
    survey = lz.simulate("ideal-point", n=3000, items=12, gap=0.3, dif=1.0, seed=1)
    grouped = replace(survey.model, outcome=None, family=None)
    plain = lz.fit(replace(grouped, group=None, covariates=["side"]), survey.data, seed=1)
    assert not near(plain, "trait_coef[side[b vs a]]", 0.3)
    assert "by side[b vs a]" in plain.check()["dif"].message
    fit = lz.fit(grouped, survey.data, seed=1)
    assert near(fit, "trait_coef[side[b vs a]]", 0.3)
    assert list(fit.table("dif").query("differs").index.unique("item")) == ["q4", "q8", "q12"]
    assert fit.table("groups")["sd"].to_numpy() == pytest.approx(np.sqrt(1 - 0.3**2 / 4), abs=0.08)
    assert fit.check().ok


def test_the_trait_as_the_outcome_has_every_contrast(quick):
    data = TWO.data.assign(wave=np.digitize(TWO.truth["trait1"] + np.random.default_rng(0).normal(size=1500), [-1, 1]))
    fit = quick(lz.IdealPoint(["q[13579]"], anchor="q1", group="wave"), data)
    effects = fit.table("trait_effects")["mean"]
    assert effects["wave[2 vs 1]"] == pytest.approx(effects["wave[2 vs 0]"] - effects["wave[1 vs 0]"])
    truth = pd.Series(TWO.truth["trait1"]).groupby(data["wave"]).mean()
    np.testing.assert_allclose(fit.table("groups")["mean"], truth, atol=0.15)
    assert "wave[2 vs 0] is associated with" in fit.answer()
    assert list(fit.scores(data[:3])) == list(fit.scores())


def test_together_mends_a_related_pair():
    survey = lz.simulate("ideal-point", n=3000, items=6, related=0.7, seed=1)
    assert "q5 with q6" in lz.fit(replace(survey.model, together=[]), survey.data, seed=1).check()["item pairs"].message
    fit = lz.fit(survey.model, survey.data, seed=1)
    assert fit.check().ok
    assert near(fit, "residual_correlation[q5 with q6]", 0.7)


def adaptive_test():
    rng, difficulty = np.random.default_rng(3), np.linspace(-2, 2, 24)
    ability, guess, cells = rng.normal(size=400), np.zeros(400), np.full((400, 24), np.nan)
    for step in range(8):
        item = np.where(np.isnan(cells), abs(difficulty - guess[:, None]) + 0.2 * rng.random(cells.shape), 9).argmin(
            axis=1
        )
        cells[range(400), item] = right = 1.2 * (ability - difficulty[item]) + rng.normal(size=400) > 0
        guess += (2 * right - 1) * 1.2 / (step + 1)
    return pd.DataFrame(cells).add_prefix("q"), ability


def test_an_adaptive_test_is_right_with_its_signs_and_does_not_fold_in_silence(quick):
    data, ability = adaptive_test()
    given, free = (quick(lz.IdealPoint(["q*"], reverse=reverse), data, draws=300) for reverse in ([], None))
    assert np.corrcoef(given.scores()["trait"], ability)[0, 1] > 0.85
    assert abs(np.corrcoef(free.scores()["trait"], ability)[0, 1]) > 0.85 or not free.check()["rival modes"].ok


def test_a_wrong_direction_in_reverse_is_named(quick):
    survey = lz.simulate("ideal-point", n=500, items=6, seed=1)
    fit = quick(replace(survey.model, anchor=None, reverse=["q3"]), survey.data, draws=500)
    assert fit.check()["direction"].message.startswith("'q6' may point")


def test_plausible_values_are_not_attenuated_and_reliability_is_that_of_the_scores():
    fit = lz.fit(TWO.model, TWO.data, seed=1)
    values, truth = fit.scores(draws=5), TWO.truth["trait1"]
    assert values.std().to_numpy() == pytest.approx(1, abs=0.08)
    assert values.filter(like="trait1").corrwith(TWO.data["y"]).mean() == pytest.approx(
        TWO.data["y"].corr(pd.Series(truth)), abs=0.04
    )
    squared = np.corrcoef(fit.scores()["trait1"], truth)[0, 1] ** 2
    assert fit.table("reliability").loc["trait1", "reliability"] == pytest.approx(squared, abs=0.04)


def test_a_moderated_binary_outcomes_marginal_effect_is_the_simulated_average():
    survey = lz.simulate("ideal-point", n=3000, items=8, family="binary", correlation=0.4, moderation=0.4, seed=1)
    z, trait = survey.data["z"], survey.truth["trait"]
    slope = 0.4 + 0.4 * z
    fit = lz.fit(survey.model, survey.data, seed=1)
    assert near(fit, "moderation[z]", 0.4)
    assert near(
        fit, "marginal_effect", np.mean(ndtr(slope * (trait + 1e-4) + 0.3 * z) - ndtr(slope * trait + 0.3 * z)) / 1e-4
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"items": {"a": ["q1", "q2", "q3"], "b": ["q1", "q2", "q3"]}}, "do not identify 'a', 'b'"),
        ({"items": {"a": ["q1", "q2", "q3"], "b": ["q4"]}}, "trait 'b' has fewer than two"),
        ({"items": ["q1", "q2", "q3"], "together": [["q1", "q2"]]}, "do not identify 'trait'"),
        ({"items": ["q[1-4]"], "traits": 2}, "4 items do not identify 2 traits"),
        ({"traits": 9}, "1 to 8 traits"),
        ({"traits": 2, "group": "half"}, "need named traits"),
        ({"together": [["q1", "q77"]]}, "`together` named 'q77'"),
        ({"reverse": ["y"]}, "`reverse` named 'y'"),
        ({"anchor": {"wit": "q1"}}, "trait in `anchor` named 'wit'"),
        ({"group": "few"}, "'True' has fewer than 10 rows|'1' has fewer than 10 rows"),
        ({"items": ["a*", "b*"], "group": "half"}, "Nothing links|no item of 'trait' in common"),
        ({"moderators": ["half"]}, "no `outcome`"),
    ],
)
def test_what_cannot_be_fitted_is_refused(fields, message):
    data = TWO.data.assign(half=np.arange(1500) % 2, few=np.arange(1500) < 5)
    for j in "135":
        data[f"a{j}"], data[f"b{j}"] = data[f"q{j}"].where(data["half"] == 0), data[f"q{j}"].where(data["half"] == 1)
    with pytest.raises(lz.InputError, match=message):
        lz.fit(lz.IdealPoint(**{"items": ["q*"], **fields}), data)
