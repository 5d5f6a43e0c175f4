"""What every registered model promises."""

import dataclasses
import re

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr

import latentzoo as lz
from latentzoo.core import fields
from latentzoo.models import registry

SUFFIXES = ("", "_sd", "_lower", "_upper")
REFUSALS = {(name, "a copied column"): "'[a-z]1', '[a-z][23]' are copies" for name in registry.MODELS} | {
    ("multivariate-measurement", "15 rows"): "Third moments need at least 50 rows",
    "group": "fewer than 10 rows with answers",
    "cluster": "fewer than 5 clusters",
    ("causal-graph", "15 rows"): "A graph needs at least 30",
    ("causal-graph", "60% missing"): "Higher cumulants need 100 complete rows",
}


def test_the_default_fit_converges_and_recovers_the_truth(each_model):
    simulation, fit = each_model
    assert fit.converged
    shared = [name for name in simulation.truth if name in fit.idata.posterior]
    assert shared
    for name in shared:
        draws = fit.result.values(name)
        assert np.all(abs(draws.mean(axis=0) - simulation.truth[name]) <= 4 * draws.std(axis=0) + 1e-9), name


def named(table):
    return [name.removesuffix("_lower") for name in table.filter(regex="_lower$")]


def direction(simulation, truth):
    """Where the data choose a latent's sign, that of the documented rule."""
    if isinstance(simulation.model, lz.FunctionalFactors):
        return np.sign(max(simulation.data.filter(like="y").corrwith(truth), key=abs))
    if isinstance(simulation.model, lz.CausalGraph):
        return np.sign(simulation.data["y1"].corr(truth))
    return 1


def test_scores_follow_the_true_latents(each_model):
    simulation, fit = each_model
    scores = fit.scores()
    names = named(scores)
    assert list(scores.columns) == fit.model.time_columns + [name + suffix for name in names for suffix in SUFFIXES]
    for name in names:
        truth = pd.Series(simulation.truth[name])
        assert scores[name].corr(direction(simulation, truth) * truth, method="spearman") > 0.6
        assert (scores[f"{name}_lower"] <= scores[name]).all()
        assert (scores[name] <= scores[f"{name}_upper"]).all()


def test_the_generative_form_makes_new_data(each_model):
    simulation, _ = each_model
    design = {name: None for name in ("weights", "cluster") if hasattr(simulation.model, name)}
    story = dataclasses.replace(simulation.model, **design).build(simulation.data)
    for made, variable in zip(pm.draw(story.observed_RVs, random_seed=1, mode="FAST_COMPILE"), story.observed_RVs):
        assert made.shape == story.rvs_to_values[variable].eval(mode="FAST_COMPILE").shape
        assert np.isfinite(made).all()


def test_the_gradient_matches_finite_differences(each_model, collapsed, assert_gradient):
    simulation, _ = each_model
    target = collapsed(simulation.model, simulation.data)[-1]
    # Propagation's gradient is that of its fixed point, which a few sweeps only approach.
    assert_gradient(target.approximation.exact(target.starts[0], 300) if target.approximation else target)


def test_a_loaded_fit_does_all_that_a_fresh_one_does(each_model, tmp_path):
    simulation, fit = each_model
    fit.save(tmp_path / "fit.nc")
    loaded = lz.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    assert (loaded.seed, loaded.answer(), loaded.check()) == (fit.seed, fit.answer(), fit.check())
    xr.testing.assert_equal(loaded.idata, fit.idata)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.scores(), fit.scores())
    pd.testing.assert_frame_equal(loaded.predict(simulation.data[:20]), fit.predict(simulation.data[:20]))
    for name in fit.tables:
        pd.testing.assert_frame_equal(loaded.table(name), fit.table(name))
    loaded.report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == len(fit.plots)


def test_predictions_cover_cells_that_were_hidden(each_model):
    simulation, fit = each_model
    column = named(fit.predict())[0]
    hidden = simulation.data.assign(**{column: np.nan}).set_axis(simulation.data.index[::-1] + 7)
    predicted, truth = fit.predict(hidden), simulation.data[column].to_numpy()
    assert predicted.index.equals(hidden.index)
    seen = ~np.isnan(truth)
    covered = (predicted[f"{column}_lower"] <= truth) & (truth <= predicted[f"{column}_upper"])
    assert covered[seen].mean() > 0.87
    assert np.corrcoef(predicted[column][seen], truth[seen])[0, 1] > 0.3


def test_the_same_seed_gives_the_same_draws_on_any_number_of_cores(each_model, quick):
    simulation, _ = each_model
    one, two, other = (quick(simulation.model, simulation.data, seed=s, cores=c) for s, c in [(3, 1), (3, 2), (4, 2)])
    xr.testing.assert_identical(one.idata.posterior, two.idata.posterior)
    assert not one.idata.posterior.equals(other.idata.posterior)


def test_units_and_order_change_no_conclusion(each_model):
    simulation, fit = each_model
    continuous = [name for name in simulation.data if simulation.data[name].nunique() > 20]
    continuous = [name for name in continuous if name not in getattr(simulation.model, "censored", {})]
    units = dict(zip(continuous, np.resize([1e9, 1e-9, 7.0], len(continuous))))
    changed = simulation.data.assign(**{name: (simulation.data[name] + 3) * unit for name, unit in units.items()})
    other = lz.fit(simulation.model, changed.sample(frac=1, random_state=1).iloc[:, ::-1], seed=2)
    ours, theirs = fit.predict(), other.predict().sort_index()
    for name in named(ours):
        restored = theirs[name] / units[name] - 3 if name in units else theirs[name]
        assert abs(restored - ours[name]).max() < 0.25 * ours[name].std() + 0.02, name
    assert [finding.name for finding in other.check().problems] == [f.name for f in fit.check().problems]


def test_the_laplace_approximation_is_close_and_labelled(each_model):
    simulation, fit = each_model
    rough = lz.fit(simulation.model, simulation.data, seed=1, method="laplace")
    assert set(rough.summary()["warning"]) == {"Laplace approximation"}
    assert "approximation" in rough.check()["convergence"].message
    for name in named(fit.scores()):
        assert rough.scores()[name].corr(fit.scores()[name]) > 0.98


def test_a_well_specified_model_passes_its_checks(each_model):
    assert each_model[1].check().problems == []


def test_arviz_works_on_the_draws(each_model):
    fit = each_model[1]
    name = fit.summary().index[0].partition("[")[0]
    theirs = az.summary(fit.idata, var_names=[name], round_to="none")
    np.testing.assert_allclose(theirs["mean"], fit.summary()["mean"][: len(theirs)])


def test_a_model_is_frozen_prints_its_priors_and_survives_its_file(each_model):
    model = each_model[0].model
    assert all(f"{name} ~ " in str(model) for name in model.priors_in_force())
    assert registry.from_mapping(fields.to_mapping(model)) == model
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.id = "x"
    with pytest.raises(lz.InputError, match=next(iter(model.default_priors))):
        dataclasses.replace(model, priors={"nonesuch": lz.Prior("Normal")})


def test_a_misspelt_column_is_named(each_model):
    simulation, _ = each_model
    name = simulation.model.roles()[0][0]
    with pytest.raises(lz.InputError, match=f"no column '{name}'"):
        lz.fit(simulation.model, simulation.data.rename(columns={name: name + "x"}))


@pytest.mark.parametrize("hardship", ["15 rows", "60% missing", "a copied column"])
def test_hard_data_give_finite_results_or_a_named_reason(each_model, hardship, quick):
    simulation, fit = each_model
    data, cells = simulation.data.copy(), [name for name, role in fit.model.roles() if role == "measured"]
    if hardship == "15 rows":
        data = data[:15]
    elif hardship == "60% missing":
        data[cells] = data[cells].mask(np.random.default_rng(1).random(data[cells].shape) < 0.6)
    else:
        data[cells[1]] = data[cells[0]]
    try:
        found = quick(simulation.model, data, draws=50)
    except lz.InputError as error:
        divided = [name for name in ("group", "cluster") if getattr(fit.model, name, None) and hardship == "15 rows"]
        assert re.search(REFUSALS[divided[0] if divided else (fit.model.name, hardship)], str(error))
        return
    assert (fit.model.name, hardship) not in REFUSALS
    assert np.isfinite(found.summary()[["mean", "sd"]]).all(axis=None)
    assert np.isfinite(found.predict()[data.notna().any(axis=1)]).all(axis=None)
    assert (found.summary()["sd"] / fit.summary()["sd"]).median() > 1 or not found.check()["identification"].ok
