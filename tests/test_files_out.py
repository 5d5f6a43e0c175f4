import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import latentzoo as lz
from latentzoo.models.registry import MODELS
from latentzoo.output import csv_text

NAMES = {"q1": "<script>alert(1)</script>", "q2": r"$\frac{$ or $", "q3": "=1+1", "y": "a/b ü"}


@pytest.fixture
def awkward(fitted, quick):
    survey, _ = fitted("ideal-point")
    data = survey.data.rename(columns=NAMES).assign(who=[f"@{i}" for i in range(400)], secret="not for the file")
    data.index = pd.MultiIndex.from_product(
        [["a", "b"], pd.date_range("2024", periods=200, tz="CET")], names=["site", None]
    )
    return quick(lz.IdealPoint([NAMES.get(name, name) for name in survey.model.items], NAMES["y"], id="who"), data)


def test_any_names_and_index_survive_the_file_and_unused_columns_stay_out(awkward, tmp_path):
    awkward.save(tmp_path / "fit.nc")
    loaded = lz.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.scores(), awkward.scores())
    assert list(loaded.result.data) == [*awkward.model.items, NAMES["y"]]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_report_opens_in_a_browser_with_names_as_text(awkward, tmp_path):
    awkward.report(tmp_path / "report.html")
    quiet = (
        "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    flags = [
        *quiet.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    line = ["chromium", "--headless", *flags, "--dump-dom", (tmp_path / "report.html").as_uri()]
    page = subprocess.run(line, capture_output=True, text=True, check=True, timeout=120).stdout
    assert page.index('id="answer"') < page.index('id="verdict"') < page.index("<img") < page.index("item pairs</td>")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert "http" not in page.split("<img")[0]


def test_labels_cannot_become_formulas(awkward):
    assert "\n'=1+1," in csv_text(awkward.table("items"))
    assert ",'@0," in csv_text(awkward.scores())
    assert csv_text(pd.DataFrame({"+x": ["-5", "-a"], "n": [-1.0, 2]}), index=False) == "'+x,n\n-5,-1.0\n'-a,2.0\n"


def test_a_damaged_foreign_or_newer_file_is_named(fitted, tmp_path):
    path = tmp_path / "fit.nc"
    fitted("ideal-point")[1].save(path)
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file.attrs["latentzoo_format"] = 99
    with pytest.raises(lz.InputError, match="newer latentzoo"):
        lz.load(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(lz.InputError, match="cut short"):
        lz.load(path)
    xr.Dataset({"x": ("i", [1])}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(lz.InputError, match="not a fit saved by latentzoo"):
        lz.load(tmp_path / "other.nc")


@pytest.mark.parametrize("name", [*MODELS, "causal-graph-covariances"])
def test_fits_in_format_one_give_what_they_gave(name, tmp_path):
    folder = Path(__file__).parent / "format-1"
    lz.load(folder / f"{name}.nc").save(tmp_path / "again.nc")
    for fit in map(lz.load, [folder / f"{name}.nc", tmp_path / "again.nc"]):
        tables = {"summary": fit.summary(), "scores": fit.scores(), "predict": fit.predict()}
        expected = pd.read_csv(folder / "expected.csv").query("fit == @name")
        found = [tables[x.table][x.column].iloc[x.row] for x in expected.itertuples()]
        np.testing.assert_allclose(found, expected["value"], rtol=1e-5, atol=1e-6)
    fit.report(tmp_path / "report.html")


def test_priors_survive_the_file(fitted, quick, tmp_path):
    survey, _ = fitted("ideal-point")
    model = replace(survey.model, priors={"slope": lz.Prior("Normal", sigma=0.001)}, missing={"q*": [9, "refused"]})
    quick(model, survey.data, seed=2**70).save(tmp_path / "fit.nc")
    assert (lz.load(tmp_path / "fit.nc").model, lz.load(tmp_path / "fit.nc").seed) == (model, 2**70)


@pytest.mark.parametrize("name", ["ideal-point", "Normal"])
def test_a_file_can_name_nothing_to_import_or_call(name, fitted, quick, tmp_path):
    survey, path = fitted("ideal-point")[0], tmp_path / "fit.nc"
    quick(replace(survey.model, priors={"slope": lz.Prior("Normal")}), survey.data).save(path)
    with h5py.File(path, "r+") as file:
        for key, text in file.attrs.items():
            if isinstance(text, str):
                file.attrs[key] = text.replace(name, "os.system")
    with pytest.raises(lz.InputError, match=r"os\.system"):
        lz.load(path)
