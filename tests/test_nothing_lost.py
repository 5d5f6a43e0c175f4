"""What is saved opens again, whole or not at all, and gives away no more than it must."""

import io
import pickle
import stat
import sys
import threading
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import latentzoo as lz
from latentzoo import output
from latentzoo.cli import main
from latentzoo.core.workers import stop_if_interrupted, workers
from latentzoo.inference import engine
from latentzoo.results.figures import _fonts, png

SURVEY = lz.simulate("ideal-point", n=200, items=4, correlation=0.5, seed=1)


def test_whatever_is_saved_can_be_loaded(quick, tmp_path):
    data = SURVEY.data.set_index(pd.cut(SURVEY.data["z"], 4).rename("band"))
    fit = quick(replace(SURVEY.model, missing={"y": [np.nan, np.inf, -99]}), data.assign(y=[np.inf, *data["y"][1:]]))
    fit.save(tmp_path / "fit.nc")
    loaded = lz.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    assert list(loaded.scores().index) == list(data.index)
    assert np.isnan(loaded.result.data["y"][0])


def test_a_zeroed_block_never_loads_as_other_numbers(quick, tmp_path):
    fit, path = quick(SURVEY.model, SURVEY.data), tmp_path / "fit.nc"
    fit.save(path)
    whole, refused = path.read_bytes(), 0
    for start in np.linspace(len(whole) // 4, len(whole) - 1024, 12).astype(int):
        path.write_bytes(whole[:start] + bytes(1024) + whole[start + 1024 :])
        try:
            pd.testing.assert_frame_equal(lz.load(path).summary(), fit.summary())
        except lz.InputError:
            refused += 1
    assert refused > 5


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_private_file_stays_private(quick, tmp_path):
    (tmp_path / "fit.nc").touch(0o600)
    quick(SURVEY.model, SURVEY.data).save(tmp_path / "fit.nc")
    assert stat.S_IMODE((tmp_path / "fit.nc").stat().st_mode) == 0o600


def test_on_windows_results_are_staged_with_the_usual_permissions(tmp_path, monkeypatch):
    (tmp_path / "usual").mkdir()
    monkeypatch.setattr(output.sys, "platform", "win32")
    with output.replacing_results(tmp_path) as stage:
        assert stage.stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_the_cells_of_dropped_rows_are_not_saved(quick, tmp_path):
    data = SURVEY.data.assign(z=[np.nan, *SURVEY.data["z"][1:]])
    quick(SURVEY.model, data).save(tmp_path / "fit.nc")
    saved = pd.read_parquet(io.BytesIO(xr.load_datatree(tmp_path / "fit.nc")["data"]["columns"].to_numpy()))
    assert saved["y"].tolist() == data["y"][1:].tolist()
    assert lz.load(tmp_path / "fit.nc").scores()["trait"].isna().tolist() == [True] + [False] * 199


def test_an_unwritable_folder_is_found_before_sampling(tmp_path, monkeypatch, capsys):
    (tmp_path / "file").touch()
    monkeypatch.setattr(engine, "run", None)
    assert main(["demo", "--out", str(tmp_path / "file" / "below")]) == 2
    assert "Nothing can be written" in capsys.readouterr().err


def test_a_checked_fit_pickles(each_model):
    fit = each_model[1]
    checks = fit.check()
    assert pickle.loads(pickle.dumps(fit)).check() == checks


def test_an_interrupt_stops_the_work_of_other_threads():
    started, steps = threading.Event(), []

    def climb(_):
        for step in range(1000):
            stop_if_interrupted()
            steps.append(step)
            started.set()
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt), workers(1) as spread:
        spread(climb, range(3))
        started.wait()
        raise KeyboardInterrupt
    assert len(steps) < 1000


def test_the_draws_of_a_very_large_model_stay_within_memory(monkeypatch):
    monkeypatch.setattr(engine, "MOST_VALUES", 4 * 14 * 50)
    with warnings.catch_warnings(action="ignore", category=lz.ConvergenceWarning):
        assert lz.fit(SURVEY.model, SURVEY.data, seed=1).idata.posterior.sizes["draw"] == 50


def test_a_long_stage_shows_the_time_left(capsys):
    lz.fit(SURVEY.model, SURVEY.data, seed=1, progress=True)
    assert capsys.readouterr().err.splitlines()[-1].count("0:00:") == 2


@pytest.mark.skipif(len(_fonts()) == 1, reason="needs a font for Chinese and Japanese")
def test_chinese_and_japanese_names_are_drawn(quick):
    fit = quick(lz.IdealPoint(["q*"], "満足度と收入"), SURVEY.data.rename(columns={"y": "満足度と收入"}))
    with warnings.catch_warnings(action="error"):
        assert png(fit.plot("slope"))


def total(frame, seed):
    return {"value": frame["y"].sum()}


def scaled_by(factor):
    return lambda seed: {"value": factor}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda seed: {"value": 1}, lambda seed: {"value": 2}),
        (scaled_by(1), scaled_by(2)),
        (partial(total, SURVEY.data), partial(total, SURVEY.data.mask(SURVEY.data == SURVEY.data["y"][100]))),
    ],
)
def test_a_folder_never_gives_another_studys_results(one, other, tmp_path):
    first = lz.run_study(one, 2, folder=tmp_path).table
    with pytest.raises(lz.InputError, match="another study"):
        lz.run_study(other, 2, folder=tmp_path)
    pd.testing.assert_frame_equal(lz.run_study(one, 2, folder=tmp_path).table, first)


def test_failed_replicates_are_tried_again(tmp_path):
    def read(seed):
        return {"text": (tmp_path / "input").read_text()}

    assert lz.run_study(read, 2, folder=tmp_path / "study").failed == 2
    (tmp_path / "input").write_text("here")
    assert lz.run_study(read, 2, folder=tmp_path / "study").failed == 0
