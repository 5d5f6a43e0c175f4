"""A model that is written outside the package gets all that ours have."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz

EXAMPLE = Path(__file__).parents[2] / "docs" / "examples" / "congeneric.py"
Congeneric = runpy.run_path(str(EXAMPLE))["Congeneric"]
LOADING, SIGMA = np.array([1.0, 2, 0.5, 1, 1]), np.array([1.0, 1, 0.5, 2, 1])


def test_it_fits_checks_saves_and_reports(tmp_path, log_density):
    true, *errors = np.random.default_rng(1).normal(size=(6, 1000))
    data = pd.DataFrame(np.outer(true, LOADING) + np.transpose(errors) * SIGMA).add_prefix("m")
    fit = lz.fit(Congeneric(["m*"]), data, seed=1)
    omega = fit.summary().loc["omega"]
    assert omega["lower"] < LOADING.sum() ** 2 / (LOADING.sum() ** 2 + SIGMA @ SIGMA) < omega["upper"]
    assert fit.check().ok
    assert fit.answer().startswith("omega is 0.8")
    assert fit.scores()["true_score_sd"].mean() == pytest.approx((1 + np.sum((LOADING / SIGMA) ** 2)) ** -0.5, rel=0.1)
    assert np.isfinite(log_density(fit.model.build(data)))
    fit.save(tmp_path / "fit.nc")
    lz.load(tmp_path / "fit.nc").report(tmp_path / "report.html")
    pd.testing.assert_frame_equal(lz.load(tmp_path / "fit.nc").predict(), fit.predict())
    assert not lz.fit(fit.model, data.assign(m4=data["m4"] + errors[3]), seed=1).check()["residual correlations"].ok
    assert len(EXAMPLE.read_text("utf-8").splitlines()) < 150
