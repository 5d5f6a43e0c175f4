from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.core.density import Density
from latentzoo.core.records import AS_THEY_ARE
from latentzoo.priors.walks import Walks

VOTEVIEW = """
model = "ideal-point"
items = ["*_*"]
id = "icpsr"
long = { names = ["congress", "rollnumber"], values = "cast_code" }
levels = { cast_code = { nay = [4, 5, 6], yea = [1, 2, 3] } }
missing = { cast_code = [0, 7, 8, 9] }
"""


@cache
def court():
    simulation = lz.simulate("ideal-point", n=9, items=30, periods=4, seed=1)
    return simulation, lz.fit(simulation.model, simulation.data, seed=1)


def split_votes(voters):
    """Each cut between neighbours, ten times over."""
    return (
        pd.DataFrame(np.tile(np.tri(voters, voters - 1, -1), 10))
        .add_prefix("v")
        .assign(name=list("ABCDEFGHI"[:voters]))
    )


def test_moving_voters_are_recovered_and_ranked_within_their_periods(tmp_path):
    simulation, fit = court()
    scores, truth = fit.scores(), simulation.truth["trait"]
    assert fit.converged
    assert list(scores.columns[:2]) == ["voter", "period"]
    assert ((scores["trait_lower"] < truth) & (truth < scores["trait_upper"])).mean() > 0.85
    np.testing.assert_allclose(fit.table("voters").groupby("period")["chance_of_median"].sum(), 1)
    fit.save(tmp_path / "fit.nc")
    loaded = lz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.table("voters"), fit.table("voters"))
    loaded.report(tmp_path / "report.html")
    assert loaded.plots[0] == "paths"


def test_the_generative_walk_gives_the_same_posterior():
    simulation = lz.simulate("ideal-point", n=12, items=12, periods=3, seed=2)
    fit, story = lz.fit(simulation.model, simulation.data, seed=1), simulation.model.build(simulation.data)
    trace = pm.sample(
        400,
        tune=300,
        chains=2,
        cores=1,
        model=story,
        random_seed=1,
        progressbar=False,
        compute_convergence_checks=False,
    )
    theirs, ours = trace.posterior["trait_raw"].to_numpy().reshape(800, -1), fit.result.values("trait")
    theirs = theirs * np.sign(theirs @ ours.mean(axis=0))[:, None]
    np.testing.assert_allclose(theirs.mean(axis=0), ours.mean(axis=0), atol=0.15)
    np.testing.assert_allclose(theirs.std(axis=0), ours.std(axis=0), rtol=0.25)


@pytest.mark.parametrize("fields", [{}, {"time": None, "traits": 2}])
def test_the_samplers_coordinates_keep_the_density(fields, collapsed):
    simulation, rng = lz.simulate("ideal-point", n=6, items=6, periods=3, seed=1), np.random.default_rng(1)
    target = collapsed(replace(simulation.model, **fields), simulation.data)[-1]
    density, plain = Density(target), Density(replace(target, coordinates=AS_THEY_ARE))

    def gap(theta):
        steps = 1e-6 * np.eye(density.size)
        jacobian = [
            plain.flatten(density.unflatten(theta + e)) - plain.flatten(density.unflatten(theta - e)) for e in steps
        ]
        return density(theta)[0] - plain(plain.flatten(density.unflatten(theta)))[0] - np.linalg.slogdet(jacobian)[1]

    first, second = (gap(density.flatten(target.starts[0]) + rng.normal(0, 0.3, density.size)) for _ in range(2))
    assert first == pytest.approx(second, abs=1e-4)


def test_a_walk_allows_for_absences_and_uneven_times():
    walks = Walks.of(pd.Series(list("abaab")), pd.Series([2006.0, 2002, 2000, 2002, 2004]))
    covariance = np.zeros((5, 5))
    for rows, since in (([0, 2, 3], [3, 0, 1]), ([1, 4], [0, 1])):
        covariance[np.ix_(rows, rows)] = 1 + 0.09 * np.minimum.outer(since, since)
    values = np.arange(5.0) / 4
    expected = stats.multivariate_normal(cov=covariance).logpdf(values) + 5 * np.log(2 * np.pi) / 2
    assert walks.log_density(values, np.array([0.3])) == pytest.approx(expected)


@pytest.mark.parametrize("voters", [3, 9])
def test_a_small_court_is_ordered_from_its_anchor(voters):
    fit = lz.fit(lz.IdealPoint(["v*"], id="name", anchor="a"), split_votes(voters), seed=1)
    table = fit.table("voters")
    assert list(table.index) == list("ABCDEFGHI"[:voters])[::-1]
    assert list(table["rank"]) == list(range(1, voters + 1))
    assert table["chance_of_median"].iloc[voters // 2] > 0.9
    assert fit.check()["direction"].ok
    assert fit.check()["items"].ok


def test_an_anchor_in_the_middle_is_doubted_and_an_item_is_named(quick):
    finding = quick(lz.IdealPoint(["v*"], id="name", anchor="E"), split_votes(9)).check()["direction"]
    assert not finding.ok
    assert "Set `anchor` to 'v" in finding.message
    with pytest.raises(lz.InputError, match="item or `id` to serve as `anchor`"):
        quick(lz.IdealPoint(["v*"], id="name", anchor="Z"), split_votes(9))


def test_two_dimensions_are_recovered_with_the_stronger_first(quick, tmp_path):
    rng = np.random.default_rng(1)
    truth, discrimination = rng.standard_normal((40, 2)), rng.normal(0, [2.5, 1.0], (150, 2))
    data = pd.DataFrame(truth @ discrimination.T + rng.standard_normal((40, 150)) > 0).add_prefix("v")
    data["party"] = np.where(truth[:, 0] > 0, "left", None)
    fit = quick(lz.IdealPoint(["v*"], traits=2, color_by="party"), data)
    found = fit.scores()[["trait1", "trait2"]]
    assert (abs(np.diag(np.corrcoef(found.T, truth.T), 2)) > 0.9).all()
    fit.report(tmp_path / "report.html")
    assert fit.plots[0] == "map"


def test_a_file_as_voteview_publishes_it_is_read(tmp_path, capsys):
    lines, rng = court()[0].data, np.random.default_rng(1)
    codes = np.where(lines["yea"], 1, 4) + rng.integers(3, size=len(lines))
    file = pd.DataFrame({"congress": lines["period"] + 100, "rollnumber": lines["number"], "cast_code": codes})
    file["icpsr"], file.loc[5, "cast_code"] = 10_000 + pd.factorize(lines["voter"])[0], 9
    file.to_csv(tmp_path / "votes.csv", index=False)
    (tmp_path / "model.toml").write_text(
        f'{VOTEVIEW}time = "congress"\nanchor = {file["icpsr"][lines["voter"] == court()[0].model.anchor].iloc[0]}'
    )
    assert (
        main(
            [
                "fit",
                str(tmp_path / "model.toml"),
                str(tmp_path / "votes.csv"),
                "--out",
                str(tmp_path / "out"),
                "--seed",
                "1",
            ]
        )
        == 0
    )
    assert "likeliest median" in capsys.readouterr().out
    fit = lz.load(tmp_path / "out" / "fit.nc")
    assert fit.scores()["trait"].corr(court()[1].scores()["trait"]) > 0.99
    assert fit.scores(file[file["congress"] == 101].assign(cast_code=2))["trait"].notna().all()


def test_numbers_that_start_afresh_in_each_period_are_not_taken_for_one_item():
    simulation = lz.simulate("ideal-point", n=9, items=40, periods=2, seed=1)
    with pytest.raises(lz.InputError, match=r'give `long` the names \["period", "number"\]'):
        replace(simulation.model, items=["*"], long={"names": "number", "values": "yea"}).read(simulation.data)


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"time": "t"}, "needs an `id`"), ({"time": "t", "id": "who", "outcome": "y"}, "takes one trait, and no outcome")],
)
def test_time_is_refused_where_it_cannot_work(fields, message):
    with pytest.raises(lz.InputError, match=message):
        lz.IdealPoint(["v*"], **fields)
