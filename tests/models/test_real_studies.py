"""GroupedOutcomes with outcomes of mixed kinds, survey designs, strata and lone effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logit

import latentzoo as lz
from latentzoo.inference import engine
from latentzoo.priors.scale_mixtures import local_scale

STUDY = lz.simulate("grouped-outcomes", n=600, outcomes=6, domains=2, predictors=1, seed=1)
ARM = np.arange(600) % 2


def totals(fit, term=0):
    return fit.result.values("total_effect")[:, term]


@pytest.mark.parametrize("nu", [1, 3, 10])
def test_a_local_scale_is_that_of_students_t(nu):
    z = np.linspace(-4, 4, 17)
    expected = stats.invgamma(nu / 2, scale=nu / 2).ppf(stats.norm.cdf(z)) ** 0.5
    np.testing.assert_allclose(local_scale(lz.Prior("StudentT", nu=nu), z), expected, rtol=2e-3)


def test_an_effect_on_one_outcome_alone_is_hardly_shrunk():
    study = lz.simulate("grouped-outcomes", n=300, outcomes=12, domains=2, predictors=1, seed=1)
    data = study.data.assign(arm=ARM[:300], y3=study.data["y3"] + 0.6 * ARM[:300])
    model = replace(study.model, exposure="arm", covariates="exposure")
    heavy, normal = (
        lz.fit(replace(model, priors=p), data, seed=1) for p in ({}, {"direct_effect": lz.Prior("Normal")})
    )
    own = heavy.table("separate")["mean"][2]
    assert abs(totals(heavy)[:, 2].mean() - own) < 0.6 * abs(totals(normal)[:, 2].mean() - own)


def test_sampled_coefficients_have_the_posterior_of_integrated_ones(collapsed):
    """With a pair, a lone outcome, a baseline and missing cells."""
    study = lz.simulate("grouped-outcomes", n=300, outcomes=7, domains=2, predictors=2, missing=0.05, seed=2)
    model = replace(
        study.model, domains={"a": ["y1", "y2", "y3"], "b": ["y5", "y6"], "c": ["y7"]}, baseline={"y1": "y4"}
    )
    model, data, design, _ = collapsed(model, study.data)
    explicit = replace(design, explicit=True, standard_errors=np.full((2, 6), 0.04))
    one, other = (engine.run(model, data, engine.Settings(seed=1), own).result for own in (design, explicit))
    for name in ("total_effect", "domain_effect", "direct_sd", "loading", "baseline_coef", "domain_correlation"):
        ours, theirs = one.values(name), other.values(name)
        assert np.all(abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 0.2 * ours.std(axis=0) + 1e-9), name
        np.testing.assert_allclose(
            stats.iqr(ours, axis=0), stats.iqr(theirs, axis=0), rtol=0.2, atol=1e-9, err_msg=name
        )


def test_a_binary_outcome_has_the_risks_of_its_two_by_two_table():
    study = lz.simulate("grouped-outcomes", n=6000, outcomes=5, domains=2, predictors=1, effect=0.5, seed=1)
    data = study.data.assign(exposure=study.data["exposure"] > 0, y5=np.where(study.data["y5"] > 0.8, "yes", "no"))
    fit = lz.fit(replace(study.model, domains={"a": ["y1", "y2", "y3"], "event": ["y5"]}), data, seed=1)
    low, high = (data["y5"] == "yes").groupby(data["exposure"]).mean()
    row = fit.table("effects").set_index(["kind", "target"]).loc[("total", "y5")]
    expected = [high - low, high / low, np.exp(logit(high) - logit(low))]
    assert [row["mean"], row["risk_ratio"], row["odds_ratio"]] == pytest.approx(expected, rel=0.03)
    assert row["sd"] == pytest.approx(np.sqrt((low * (1 - low) + high * (1 - high)) / 3000), rel=0.1)
    assert fit.answer().count(". ") == 2
    assert "'yes' counts as high" in fit.answer()


def test_limits_in_cells_or_in_the_model_undo_the_bias_of_substitution(tmp_path):
    study = lz.simulate("grouped-outcomes", n=3000, outcomes=6, domains=2, predictors=1, effect=0.5, seed=1)
    y, limit = study.data["y2"].round(4), np.where(np.arange(3000) % 2, -0.2, 0.3)
    study.data.assign(y2=y.astype(str).where(y > limit, [f"< {x}" for x in limit])).to_csv(tmp_path / "data.csv")
    whole = totals(lz.fit(study.model, study.data, seed=1))[:, 1]
    clipped = study.data.assign(y2=y.clip(0.3))
    written = lz.fit(study.model, tmp_path / "data.csv", seed=1)
    for fit in (written, lz.fit(replace(study.model, censored={"y2": {"below": 0.3}}), clipped, seed=1)):
        assert abs(totals(fit)[:, 1].mean() - whole.mean()) < 2 * whole.std()
    assert totals(lz.fit(study.model, clipped, seed=1))[:, 1].mean() < whole.mean() - 5 * whole.std()
    written.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(lz.load(tmp_path / "fit.nc").scores(), written.scores())


def test_copies_of_a_row_in_one_cluster_add_no_information():
    once = lz.fit(replace(STUDY.model, direct_effects=False), STUDY.data, seed=1)
    copies = pd.concat([STUDY.data.assign(home=range(600))] * 4)
    clustered = lz.fit(replace(STUDY.model, direct_effects=False, cluster="home"), copies, seed=1)
    np.testing.assert_allclose(totals(clustered).std(axis=0), totals(once).std(axis=0), rtol=0.15)


def test_a_cluster_randomised_trial_has_the_errors_of_its_cluster_means():
    site = np.arange(600) // 30
    data = STUDY.data.assign(site=site, arm=site % 2)
    data[STUDY.model.outcomes] += np.random.default_rng(1).normal(0, 0.6, (20, 6))[site]
    fit = lz.fit(replace(STUDY.model, exposure="arm", cluster="site"), data, seed=1)
    means = data.groupby(["arm", "site"])[STUDY.model.outcomes].mean()
    np.testing.assert_allclose(totals(fit).std(axis=0), np.sqrt(means.groupby("arm").var().sum() / 10), rtol=0.25)


def test_many_levels_are_strata_which_may_lack_an_outcome_and_a_code_is_no_number():
    site, rng = np.arange(600) // 40, np.random.default_rng(1)
    level = rng.normal(0, 0.7, 15)[site]
    data = STUDY.data.assign(siteID=site, exposure=STUDY.data["exposure"] + level)
    data[STUDY.model.outcomes] += level[:, None]
    data.loc[site == 3, "y2"] = np.nan
    model = replace(STUDY.model, covariates="siteID")
    with pytest.raises(lz.InputError, match=r"'siteID' looks like a code for 15 groups"):
        lz.fit(model, data)
    fit = lz.fit(replace(model, levels={"siteID": []}), data, seed=1)
    within = data[["exposure", "y1"]] - data[["exposure", "y1"]].groupby(site).transform("mean")
    assert fit.table("separate")["mean"][0] == pytest.approx(np.polyfit(*within.T.to_numpy(), 1)[0])
    assert np.all(abs(totals(fit).mean(axis=0) - STUDY.truth["total_effect"][0]) < 3 * totals(fit).std(axis=0))
    sd = fit.summary()["sd"]
    assert sd["stratum_effect[siteID[3 vs 0], y2]"] > 3 * sd["stratum_effect[siteID[4 vs 0], y2]"]


def test_one_domain_and_contrasts_between_any_two_levels(quick, tmp_path):
    data = STUDY.data.assign(dose=pd.qcut(STUDY.data["exposure"], 3, ["low", "mid", "top"]))
    long_name = "a very long name for an outcome, as survey software writes them " * 2
    fit = quick(
        lz.GroupedOutcomes({"all": [long_name.strip(), "y2", "y3"]}, "dose"), data.rename(columns={"y1": long_name})
    )
    means = fit.table("effects").query("kind == 'total' and target == 'y2'").set_index("predictor")["mean"]
    assert means["dose[top vs mid]"] == pytest.approx(means["dose[top vs low]"] - means["dose[mid vs low]"])
    assert fit.plot("effects").axes[0].get_yticklabels()[0].get_text().split() == long_name.split()
    fit.report(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"domains": {"a": ["y1", "y2"]}}, "not identified: other loadings on 'a'"),
        ({"domains": {"a": ["y1", "y2", "y3"], "b": ["y4"]}, "together": [["y1", "y4"]]}, "'y4' is a domain by itself"),
        ({"family": {"y9": "ordinal"}}, "`family` or `censored` named 'y9'"),
        ({"family": {"y1": "ordinal"}}, "'y1' has 600 different values"),
        ({"censored": {"y1": {"below": 50}}}, "'y1' cannot be censored"),
        ({"priors": {"direct_effect": lz.Prior("Logistic")}}, "Normal, StudentT or Cauchy"),
    ],
)
def test_what_cannot_be_fitted_is_refused(fields, message):
    with pytest.raises(lz.InputError, match=message):
        lz.fit(replace(STUDY.model, **fields), STUDY.data)
