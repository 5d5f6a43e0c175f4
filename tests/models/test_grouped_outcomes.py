from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag

import latentzoo as lz
from latentzoo.core.records import points
from latentzoo.models.grouped_outcomes import collapsed as forms
from latentzoo.models.grouped_outcomes import packing

OPTIONS = [
    {},
    {"covariance": "shared", "standardize": False},
    {"loadings": "unit", "direct_effects": False},
    {"exposure": [], "covariates": []},
    {"priors": {name: lz.Prior("Normal", mu=0.3, sigma=0.5) for name in lz.GroupedOutcomes.integrated}},
]


def awkward(missing, options):
    """Domains of three, two and one outcomes, a reversed outcome, and a baseline."""
    study = lz.simulate("grouped-outcomes", n=25, outcomes=6, domains=2, predictors=2, missing=missing, seed=1)
    data = study.data.assign(y2=-study.data["y2"], before=np.random.default_rng(1).normal(size=25))
    domains = {"a": ["y1", "y2", "y3"], "b": ["y4", "y5"], "c": ["y6"]}
    return replace(study.model, **{"domains": domains, "baseline": {"y1": "before"}, **options}), data


def joint_normal(model, design, data, point):
    """All present cells as one normal vector, with the coefficients' prior written out densely."""
    regressors, values = design.arrays(data)
    mean, sd = packing.unit_priors(model, design)
    draws = {name: np.repeat(x[None], len(sd), axis=0) for name, x in point.items()}
    m = forms.matrices(model, design, forms.with_units(model, design, draws, np.eye(len(sd))))
    seen = ~np.isnan(values).ravel()
    effects = (regressors @ m.regression).reshape(len(sd), -1)[:, seen]
    covariance = block_diag(*[m.covariance(design)[0]] * len(data))[np.ix_(seen, seen)] + effects.T @ effects
    return values.ravel()[seen] - (mean / sd) @ effects, covariance, effects


@pytest.mark.parametrize("missing", [0.0, 0.1])
@pytest.mark.parametrize("options", OPTIONS)
def test_the_kernels_match_one_large_normal(missing, options, collapsed, assert_gradient):
    model, data, design, target = collapsed(*awkward(missing, options))
    point = target.starts[1] | {"correlation_raw": 0 * target.starts[1]["correlation_raw"] + 0.5}
    residual, covariance, _ = joint_normal(model, design, data, point)
    expected = stats.multivariate_normal(cov=covariance).logpdf(residual)
    assert target.likelihood(target.at(point), target.data)[0] == pytest.approx(expected, abs=1e-5)
    assert_gradient(target, step=1e-4)


@pytest.mark.parametrize("missing", [0.0, 0.1])
def test_coefficients_are_drawn_from_their_conditional(missing, collapsed):
    model, data, design, target = collapsed(*awkward(missing, OPTIONS[-1]))
    residual, covariance, effects = joint_normal(model, design, data, target.starts[0])
    gain, (mean, sd) = effects @ np.linalg.inv(covariance), packing.unit_priors(model, design)
    expected_sd = sd * np.sqrt(1 - np.sum(gain * effects, axis=1))
    repeated = {name: np.repeat(x[None], 4000, axis=0) for name, x in target.starts[0].items()}
    draws = model.complete(design, data, repeated, np.random.default_rng(1))
    drawn = np.hstack([draws[p.name].reshape(4000, -1) for p in forms.coefficients(model, design)])
    assert np.all(abs(drawn.mean(axis=0) - mean - sd * (gain @ residual)) < 4 * expected_sd / np.sqrt(4000))
    np.testing.assert_allclose(drawn.std(axis=0), expected_sd, rtol=0.05)


@pytest.mark.parametrize("options", OPTIONS[:4])
def test_every_variant_builds_fits_and_reports(options, quick, log_density, tmp_path):
    model, data = awkward(0.1, options)
    assert np.isfinite(log_density(model.build(data)))
    fit = quick(model, data)
    fit.report(tmp_path / "report.html")
    # In 25 rows the marker's loading may be near zero, so this ratio has no stable mean.
    assert fit.idata.posterior["loading"].sel(outcome="y2").median() < 0
    assert fit.summary()["mean"].notna().all()


def test_with_many_rows_total_effects_are_least_squares_and_domain_effects_stay_uncertain():
    study = lz.simulate("grouped-outcomes", n=50_000, outcomes=8, domains=2, direct_sd=0.1, seed=1)
    fit = lz.fit(study.model, study.data, seed=1)
    x = np.column_stack([study.data[["exposure", "z1", "z2"]], np.ones(50_000)])
    expected = np.linalg.lstsq(x, study.data[study.model.outcomes])[0]
    np.testing.assert_allclose(fit.result.values("total_effect").mean(axis=0), expected[:3], atol=0.002)
    np.testing.assert_allclose(fit.result.values("intercept").mean(axis=0), expected[3], atol=0.002)
    np.testing.assert_allclose(fit.table("separate")["mean"], expected[:3].ravel())
    assert (
        fit.result.values("domain_effect").std(axis=0).min() > 4 * fit.result.values("total_effect").std(axis=0).max()
    )


def test_the_pointwise_likelihood_is_each_rows_normal_density(quick):
    fit = quick(*awkward(0.1, {}))
    design, point = fit.design, points(fit.result.draws)[0]
    m, (regressors, values) = forms.matrices(fit.model, design, point), design.arrays(fit.result.data)
    found = fit.model.predictive(design, fit.result.data).log_likelihood(point)
    for row, mean, own in zip(values, regressors @ m.regression, found):
        seen = ~np.isnan(row)
        density = stats.multivariate_normal(mean[seen], m.covariance(design)[np.ix_(seen, seen)]).logpdf(row[seen])
        assert own == pytest.approx(density - np.log(design.outcomes.scale[seen]).sum())


def test_a_categorical_exposure_is_named_by_its_levels(fitted, quick):
    study, _ = fitted("grouped-outcomes")
    data = study.data.assign(exposure=np.where(study.data["exposure"] > 0, "C ", "T"))
    fit = quick(replace(study.model, levels={"exposure": ["T", "C"]}), data)
    assert fit.summary().loc["domain_effect[exposure[C vs T], d1]", "mean"] > 0


def test_an_omitted_correlation_is_flagged_and_located(quick):
    study = lz.simulate("grouped-outcomes", n=600, outcomes=8, domains=2, seed=1)
    extra = np.random.default_rng(1).normal(size=600)
    fit = quick(study.model, study.data.assign(y2=study.data["y2"] + extra, y7=study.data["y7"] + extra))
    assert not fit.check()["overall fit"].ok
    assert "model: y2 with y7" in fit.check()["residual correlations"].message
    assert fit.table("residual_correlations").stack().idxmax() == ("y2", "y7")


def test_weak_markers_lonely_pairs_and_floors_are_flagged(quick):
    study = lz.simulate("grouped-outcomes", n=400, outcomes=8, domains=2, seed=1)
    shared, own, other, noise = np.random.default_rng(1).normal(size=(4, 400))
    data = study.data.assign(y1=noise, u=shared + own, v=shared + other, y8=study.data["y8"].clip(lower=0))
    check = quick(replace(study.model, domains={**study.model.domains, "apart": ["u", "v"]}), data, draws=300).check()
    assert "'y1' barely load" in check["markers"].message
    assert "'apart'" in check["weak domains"].message
    assert "'y8' pile up" in check["floor and ceiling"].message


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(y2=3.0), "outcome 'y2' is constant"),
        (lambda d: d.assign(y2=np.resize(["a", "b", "c"], 200)), "'y2'.*order is unknown"),
        (lambda d: d.assign(z1=2 * d["exposure"] + 1), "'exposure', 'z1' are collinear"),
        (lambda d: d.assign(y2=d["y1"] * 1000), "'y1', 'y2' are copies"),
        (
            lambda d: d.assign(**{f"y{j}": d[f"y{j}"].where(d.index % 2 == (j > 4)) for j in range(1, 8)}),
            "not identified",
        ),
    ],
)
def test_unusable_data_are_refused_by_name(fitted, change, message):
    study, _ = fitted("grouped-outcomes")
    with pytest.raises(lz.InputError, match=message):
        lz.fit(study.model, change(study.data))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"domains": {"a": ["x", "y"]}, "covariance": "shared"}, "two or more"),
        ({"domains": {"a": ["x", "y"], "b": ["y", "z"]}}, "'y' is in two domains"),
        ({"domains": {"a": ["x"], "b": ["y"]}, "covariance": "diagonal"}, "`covariance` must be"),
        (
            {"domains": {"a": ["x"], "b": ["y"]}, "priors": {"domain_effect": lz.Prior("Logistic")}},
            "must be Normal",
        ),
    ],
)
def test_a_model_that_cannot_work_is_refused(settings, message):
    with pytest.raises(lz.InputError, match=message):
        lz.GroupedOutcomes(**settings)


def test_cells_missing_because_of_another_leave_no_residual_correlation(quick):
    study = lz.simulate("grouped-outcomes", n=5000, outcomes=6, domains=2, seed=1)
    data = study.data.assign(y2=study.data["y2"].mask(abs(study.data["y1"]) > 1))
    assert abs(quick(study.model, data).table("residual_correlations").loc["y1", "y2"]) < 0.05


def test_standardised_numbers_mean_one_thing_everywhere(quick):
    data = lz.simulate("grouped-outcomes", n=300, outcomes=6, domains=2, predictors=1, seed=1).data
    data = data.assign(arm=1 * (np.arange(300) % 5 == 0)).assign(
        y4=lambda d: d["y4"] + 2 * d["arm"], y1=lambda d: -d["y1"]
    )
    fit = quick(lz.GroupedOutcomes({"a": ["y1", "y2", "y3"], "lone": ["y4"]}, "arm"), data, draws=500)
    table = fit.table("effects").set_index(["kind", "target"])
    gap = data.groupby("arm")["y4"].mean().diff()[1] / data["y4"].std()
    assert table.loc[("total", "y4"), "mean_std"] == pytest.approx(gap, rel=0.05)
    assert table.loc[("domain", "lone"), "mean_std"] == pytest.approx(table.loc[("total", "y4"), "mean_std"])
    assert fit.plot("effects").axes[0].lines[0].get_xdata()[-1] == table.loc[("total", "y4"), "mean_std"]
    assert fit.table("loadings").iloc[-1][["lower_std", "upper_std"]].tolist() == pytest.approx([1, 1])
    assert fit.check()["markers"].ok
