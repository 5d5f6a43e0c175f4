import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.core import fields
from latentzoo.diagnostics.remedies import approximate, combined, moved
from latentzoo.models import registry


def survey(on_outcome):
    """Two of eight items share an error, which may reach the outcome."""
    rng = np.random.default_rng(1)
    trait, shared = rng.standard_normal((2, 2000))
    data = pd.DataFrame(trait[:, None] + np.outer(shared, np.arange(8) < 2) + rng.standard_normal((2000, 8)) > 0)
    return data.add_prefix("q").assign(y=0.15 * trait + on_outcome * shared + rng.normal(0, 0.5, 2000))


def test_a_misfit_that_leaves_the_slope_alone_is_a_note():
    checks = lz.fit(lz.IdealPoint(["q*"], "y"), survey(0.0), seed=1).check()
    finding = checks["item pairs"]
    assert (checks.ok, finding.verdict, finding.remedy.together) == (True, "note", [["q0", "q1"]])
    assert finding.shift < 0.5


def test_a_misfit_that_biases_the_slope_is_a_problem_and_its_remedy_mends_it(tmp_path):
    data = survey(0.5)
    fit = lz.fit(lz.IdealPoint(["q*"], "y"), data, seed=1)
    finding = fit.check()["item pairs"]
    mended = lz.fit(finding.remedy, data, seed=1)
    before, after = (own.summary().loc["slope"] for own in (fit, mended))
    assert finding.verdict == "problem"
    assert before["lower"] > 0.15
    assert after["lower"] < 0.15 < after["upper"]
    assert finding.shift == pytest.approx(abs(after["mean"] - before["mean"]) / before["sd"], rel=0.15)
    assert mended.check().ok

    pasted = tomllib.loads(finding.message.split("In a model file: ")[1].strip("`."))
    assert registry.from_mapping(fields.to_mapping(fit.model) | pasted) == finding.remedy
    fit.report(tmp_path / "report.html")
    assert finding.answer[:60] in (tmp_path / "report.html").read_text("utf-8")


def test_items_that_differ_by_a_coded_covariate_get_a_group():
    simulation = lz.simulate("ideal-point", n=1500, items=8, gap=0.3, dif=0.9, seed=1)
    data = simulation.data.assign(side=2.0 * (simulation.data["side"] == "b"))
    finding = lz.fit(lz.IdealPoint(["q*"], covariates=["side"]), data, seed=1).check()["dif"]
    assert finding.remedy.group == "side"
    assert finding.shift > 1


def test_a_missing_edge_is_found():
    x, m, y = np.random.default_rng(1).standard_normal((3, 1000))
    data = pd.DataFrame({"x": x, "m": m + 0.6 * x, "y": y + 0.5 * (m + 0.6 * x) + 0.3 * x})
    finding = lz.fit(lz.CausalGraph(list("xmy"), edges=["x -> m -> y"]), data, seed=1).check()["independent sources"]
    assert (finding.verdict, finding.remedy.edges[-1]) == ("problem", "x -> y")


def test_a_floor_gets_its_limit(fitted):
    study, _ = fitted("grouped-outcomes")
    finding = lz.fit(study.model, study.data.assign(y2=study.data["y2"].clip(0)), seed=1).check()["floor and ceiling"]
    assert finding.remedy.censored == {"y2": {"below": 0}}


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("ideal-point", "z"),
        ("grouped-outcomes", "exposure"),
        ("grouped-outcomes", "y3"),
        ("regression", "y"),
        ("causal-graph", "y2"),
    ],
)
def test_a_mistyped_cell_is_named_with_the_answer_without_it(name, column, fitted, quick):
    simulation, _ = fitted(name)
    data, row = simulation.data.copy(), abs(simulation.data[column] - 0.7).idxmin()
    data.loc[row, column] *= 100
    finding = quick(replace(simulation.model, missing={"*": []}), data).check()["influence"]
    assert finding.verdict == "problem"
    assert f"{column!r} in row {row} " in finding.message
    assert finding.answer


def test_a_check_that_cannot_run_is_listed_with_its_reason(quick):
    simulation = lz.simulate("ideal-point", n=300, items=3, seed=1)
    checks = quick(lz.IdealPoint(["q*"]), simulation.data).check()
    assert {checks[name].verdict for name in ("item pairs", "influence")} == {"not run"}


def sharing_with_the_outcome():
    rng = np.random.default_rng([1, 1])
    trait, shared = rng.standard_normal((2, 1500))
    propensity = trait[:, None] + np.outer(shared, 0.9 * (np.arange(8) < 3)) + rng.standard_normal((1500, 8))
    return (
        pd.DataFrame(propensity > 0)
        .add_prefix("q")
        .assign(y=0.4 * trait + 0.5 * shared + 0.5 * rng.standard_normal(1500))
    )


def test_a_column_joins_the_set_of_its_partner():
    model = lz.IdealPoint(["q*"], "y", together=[["q1", "q2", "y"]])
    remedy = lz.fit(model, sharing_with_the_outcome(), seed=1, method="laplace").check()["item pairs"].remedy
    assert set(remedy.together[0]) == {"q0", "q1", "q2", "y"}


def test_a_correction_that_runs_off_along_a_ridge_is_a_problem():
    sets = [["q2", "y", "q1"], ["q4", "q6"], ["q5", "q7"], ["q0", "y"], ["q4", "q5"]]
    fit = lz.fit(lz.IdealPoint(["q*"], "y", together=sets), sharing_with_the_outcome(), seed=1, method="laplace")
    assert not fit._run.findings[-1].ok
    assert fit.summary().loc["slope", "sd"] > 0.01


def test_the_remedies_of_two_problems_are_joined():
    data = sharing_with_the_outcome().assign(side=np.arange(1500) % 2)
    data["q7"] |= (data["side"] == 1) & (np.arange(1500) % 3 == 0)
    data["y"] += 0.5 * data["side"]
    fit = lz.fit(lz.IdealPoint(["q*"], "y", ["side"]), data, seed=1, method="laplace")
    checks, result = fit.check(), fit.result
    grouped = replace(checks["dif"].remedy, together=checks["item pairs"].remedy.together)
    assert combined(result, [checks["item pairs"].remedy, checks["dif"].remedy, checks["item pairs"].remedy]) == grouped
    assert checks.remedy.together == grouped.together


def test_the_same_data_move_nothing_after_a_basis_was_refined():
    sensors = lz.simulate("functional-factors", n=80, channels=8, factors=1, seed=1)
    result = lz.fit(sensors.model, sensors.data, seed=1).result
    assert result.design.frequencies != sensors.model.design(result.data, None).frequencies
    assert moved(result, approximate(result.model, result.data.copy(), result)).shift < 0.01


def test_a_year_in_the_wrong_block_joins_its_neighbour():
    panel, traits = lz.datasets.load("earnings"), ["education", "experience", "gender", "ethnicity"]
    wages = np.log(panel.pivot(index="id", columns="year", values="wage")).add_prefix("w")
    people = wages.join(panel.groupby("id")[traits].first())
    blocks = {"a": ["w1976"], "b": ["w1977", "w1979"], "c": ["w1981", "w1982"]}
    fit = lz.fit(lz.MultivariateMeasurement(blocks, covariates=traits), people, seed=1)
    remedy = fit.check()["errors across blocks"].remedy
    assert remedy.blocks["a"] == ["w1976", "w1977"]


def test_pairs_that_outlast_sets_ask_for_more_traits():
    data = lz.simulate("ideal-point", n=2000, items=14, traits=2, seed=1).data
    finding = lz.fit(lz.IdealPoint(["q*"], "y", together=[["q1", "q3"]]), data, seed=1).check()["item pairs"]
    assert (finding.verdict, finding.remedy.traits, list(finding.remedy.together)) == ("problem", 2, [])
