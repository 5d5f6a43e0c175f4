from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz

SURVEY = lz.simulate("ideal-point", n=2000, items=8, correlation=0.6, seed=1)
ITEMS = SURVEY.model.items


def score(names):
    mean = (SURVEY.data[names] * np.sign(SURVEY.truth["discrimination"][[ITEMS.index(n) for n in names]])).mean(axis=1)
    return (mean - mean.mean()) / mean.std()


def test_the_estimates_are_those_of_two_stage_least_squares():
    found = lz.split_half(SURVEY.data, ITEMS, "y", ["z"], splits=[ITEMS[:4]], bootstrap=0, anchor="q1").splits.iloc[0]
    first, second, whole = (
        np.column_stack([score(x), SURVEY.data["z"], np.ones(2000)]) for x in (ITEMS[:4], ITEMS[4:], ITEMS)
    )
    y, r = SURVEY.data["y"], np.corrcoef(first[:, 0], second[:, 0])[0, 1]
    iv = np.mean([np.linalg.solve(z.T @ x, z.T @ y)[0] for x, z in [(first, second), (second, first)]])
    assert found["naive"] == pytest.approx(np.linalg.lstsq(whole, y)[0][0])
    assert found["iv"] == pytest.approx(iv)
    assert found["corrected"] == pytest.approx(iv * np.sqrt(r))
    assert found["slides"] == pytest.approx(iv / np.sqrt(1 + np.var(first[:, 0] - second[:, 0], ddof=1) / 2))


@pytest.mark.parametrize(("method", "missing"), [("mean", 0.0), ("pca", 0.0), ("mean", 0.3)])
def test_only_the_corrected_interval_holds_the_truth(method, missing):
    survey = lz.simulate("ideal-point", n=8000, items=8, missing=missing, seed=1)
    table = lz.split_half(survey.data, ["q*"], "y", score=method, bootstrap=200, seed=1, anchor="q1").summary()
    assert table.loc["naive", "upper"] < 0.4 < table.loc["iv", "lower"]
    assert table.loc["corrected", "lower"] < 0.4 < table.loc["corrected", "upper"]


def test_related_items_stay_on_one_side():
    splits = lz.split_half(SURVEY.data, ITEMS, "y", together=[["q1", "q2", "q3"]], bootstrap=0, seed=1).splits
    assert len(splits) == 5
    assert all("q1, q2, q3" in row.first or "q1, q2, q3" in row.second for row in splits.itertuples())


def test_an_executor_changes_no_interval():
    with ThreadPoolExecutor(2) as pool:
        tables = [
            lz.split_half(SURVEY.data, ITEMS, "y", bootstrap=300, seed=1, executor=e).summary() for e in (None, pool)
        ]
    pd.testing.assert_frame_equal(*tables)


def test_both_naive_slopes_are_per_sd_of_the_rows_that_have_a_score(quick):
    data = SURVEY.data.copy()
    data.loc[:699, ITEMS] = np.nan
    ours = quick(lz.IdealPoint(ITEMS, "y", anchor="q1"), data).table("slopes").loc["naive", "mean"]
    assert ours == pytest.approx(np.polyfit(score(ITEMS)[700:], data["y"][700:], 1)[0] * score(ITEMS)[700:].std())
    assert lz.split_half(data, ITEMS, "y", anchor="q1", bootstrap=0).splits["naive"][0] == pytest.approx(ours)


def test_wide_scales_and_split_ballots_do_not_bias_the_correction():
    rng = np.random.default_rng(1)
    trait, ballot = rng.normal(size=20_000), np.arange(20_000) % 2
    data = pd.DataFrame({f"q{j}": 1.0 * (trait + rng.normal(size=20_000) > 0) for j in range(8)})
    data["q0"] = np.digitize(0.5 * trait + rng.normal(size=20_000), np.linspace(-2, 2, 10))
    data.loc[ballot == 0, ["q1", "q2", "q3"]] = data.loc[ballot == 1, ["q4", "q5", "q6"]] = np.nan
    found = lz.split_half(data.assign(y=0.4 * trait + rng.normal(size=20_000)), ["q*"], "y", seed=1, anchor="q7")
    assert found.summary().loc["corrected", "lower"] < 0.4 < found.summary().loc["corrected", "upper"]
    assert found.check().ok


@pytest.mark.parametrize(
    ("loadings", "shared", "name"), [([3, 0.25, 0.25, 0.25], 0, "equal halves"), ([1] * 4, 1.5, "one trait")]
)
def test_the_correction_is_not_called_consistent_where_its_assumptions_fail(loadings, shared, name):
    rng = np.random.default_rng(1)
    trait, topic = rng.normal(size=(2, 20_000))
    data = pd.DataFrame(
        np.outer(trait, loadings) + np.outer(topic, [shared, shared, 0, 0]) + rng.normal(size=(20_000, 4)) > 0
    )
    found = lz.split_half(data.assign(y=0.4 * trait + rng.normal(size=20_000)), list("0123"), "y", seed=1)
    assert not found.check()[name].ok
    assert found.summary().loc["corrected", "note"] != "consistent"
