from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from distributed import LocalCluster

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.cli.model_file import template

STUDY = lz.simulate("grouped-outcomes", n=60, outcomes=6, domains=2, predictors=1, seed=1)


class Overconfident(lz.GroupedOutcomes):
    """Counts every row four times."""

    def target(self, design, data, rng):
        return super().target(design, data.loc[data.index.repeat(4)], rng)


def test_the_priors_make_tables_like_the_data(each_model):
    simulation, fit = each_model
    tree = lz.prior_predictive(simulation.model, simulation.data, draws=10, seed=1)
    assert list(tree["prior"]) == list(fit.idata.posterior)
    for name, observed in tree["observed_data"].items():
        assert (tree["prior_predictive"][name].isnull() == observed.isnull()).all()


def test_replicates_resemble_the_data(each_model):
    tree = each_model[1].with_groups("posterior_predictive", "log_prior", draws=25)
    assert tree["posterior"].sizes["draw"] == tree["log_prior"].sizes["draw"] == 25
    for name, observed in tree["observed_data"].items():
        assert abs(tree["posterior_predictive"][name].mean() - observed.mean()) < 0.15 * observed.std()
        assert tree["posterior_predictive"][name].std().item() == pytest.approx(observed.std().item(), rel=0.15)


def test_errors_against_the_truth_are_centred(each_model):
    simulation, fit = each_model
    for name, errors in fit.model.errors(fit.result, simulation.truth).items():
        assert name == "naive slope" or np.mean(abs(errors.mean(axis=0)) <= 3 * errors.std(axis=0) + 1e-9) > 0.85


def test_a_right_posterior_is_calibrated_and_a_wrong_one_is_not():
    right, wrong = (
        lz.calibrate(kind(STUDY.model.domains, "exposure"), STUDY.data, replicates=30)
        for kind in (lz.GroupedOutcomes, Overconfident)
    )
    assert right.ok
    assert "NOT calibrated" in repr(wrong)
    assert len(right.plot().axes) == 6


def test_the_cli_calibrates_on_a_dask_cluster(tmp_path, capsys):
    (tmp_path / "model.toml").write_text(template(STUDY.model))
    STUDY.data.to_csv(tmp_path / "data.csv", index=False)
    line = [
        "calibrate",
        *(str(tmp_path / name) for name in ("model.toml", "data.csv")),
        "--replicates",
        "4",
        "--out",
        str(tmp_path),
    ]
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        assert main([*line, "--scheduler", cluster.scheduler_address]) == 0
    assert "in 4 replicates" in capsys.readouterr().out
    assert (tmp_path / "calibration.png").exists()


def test_total_effects_converge_at_root_n_and_domain_effects_do_not():
    rates = lz.consistency(
        "grouped-outcomes", [1000, 30_000], replicates=4, outcomes=8, domains=2, direct_sd=0.15
    ).rates()
    assert rates.loc["total_effect", "sd"] == pytest.approx(-0.5, abs=0.05)
    assert rates.loc["domain_effect", "sd"] > -0.15


def test_the_true_grouping_predicts_best(fitted, quick):
    study, fit = fitted("grouped-outcomes")
    mixed = quick(replace(study.model, domains={"a": ["y1", "y3", "y5", "y7"], "b": ["y2", "y4", "y6"]}), study.data)
    table = lz.compare({"mixed": mixed, "true": fit})
    assert table.index[0] == "true"
    assert table.loc["mixed", "difference"] < -2 * table.loc["mixed", "difference_se"]
    assert table.loc["true", "elpd"] == pytest.approx(az.loo(fit.with_groups("log_likelihood")).elpd, abs=1)
    with pytest.raises(lz.InputError, match="other cells"):
        lz.compare({"all": fit, "part": quick(study.model, study.data[:100])})


def test_graphs_are_compared_on_their_cumulants(fitted, quick):
    study, fit = fitted("causal-graph")
    chain = quick(replace(study.model, hidden=[], edges=["y1 -> y2 -> y3"]), study.data)
    table = lz.compare({"chain": chain, "true": fit})
    assert table.loc["chain", "difference"] < -2 * table.loc["chain", "difference_se"]


def test_settings_can_grow_together():
    table = lz.consistency("ideal-point", [100, 400], grow={"n": 1, "items": 0.05}, replicates=1).table
    sd = table.query("quantity == 'slope'").set_index("size")["sd"]
    assert sd[400] < 0.55 * sd[100]


def test_a_setting_that_is_no_count_is_not_rounded():
    table = lz.consistency("ideal-point", [0.2, 0.4], grow="slope", replicates=1, n=2000, items=4).table
    bias = table.query("quantity == 'naive slope'").set_index("size")["bias"]
    assert bias[0.4] < bias[0.2] - 0.02


def test_time_series_are_compared_on_held_out_blocks(fitted, quick):
    sensors, fit = fitted("functional-factors")
    noisy = quick(replace(sensors.model, noise_floor=0.9), sensors.data)
    assert lz.compare({"noisy": noisy, "true": fit}).index[0] == "true"


def test_a_prior_that_fights_the_data_shows_in_the_sensitivity(fitted, quick):
    survey, fit = fitted("ideal-point")
    forced = quick(replace(survey.model, priors={"slope": lz.Prior("Normal", sigma=0.05)}), survey.data, draws=500)
    assert fit.sensitivity()["prior"].max() < 0.05 < forced.sensitivity()["prior"].max()


def test_a_meaningless_cluster_changes_no_comparison(fitted):
    survey, fit = fitted("ideal-point")
    clustered = lz.fit(replace(survey.model, cluster="c"), survey.data.assign(c=np.arange(400) % 6), seed=1)
    assert abs(lz.compare({"plain": fit, "clustered": clustered})["difference"]).max() < 1


def test_only_the_top_level_priors_are_power_scaled(fitted):
    fit = fitted("grouped-outcomes")[1]
    priors = fit.with_groups("log_prior")["log_prior"]
    assert "direct_effect_raw" not in priors
    assert "discrimination_raw" not in fitted("ideal-point")[1].with_groups("log_prior")["log_prior"]
    correlation = fit.idata.posterior["domain_correlation"][..., 0]
    np.testing.assert_allclose(priors["correlation_raw"], np.log(1 - correlation**2))
