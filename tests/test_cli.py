import io
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.cli.model_file import read_model
from latentzoo.models.registry import MODELS

FIT = ["fit", "model.toml", "data.csv", "--out", "out", "--seed", "1"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", "ideal-point", "--n", "200", "--set", "items=5", "--seed", "1", "--out", "data.csv"]) == 0
    Path("model.toml").write_text('model = "ideal-point"\nitems = ["q*"]\noutcome = "y"\n')


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_fit_predict_and_report(project, capsys):
    assert main(FIT) == 0
    assert {"fit.nc", "summary.csv", "scores.csv", "items.csv", "slopes.csv", "report.html"} <= set(contents("out"))
    assert "slope" in capsys.readouterr().out
    same = lz.fit(read_model(Path("model.toml")), pd.read_csv("data.csv"), seed=1)
    assert pd.read_csv("out/summary.csv")["mean"].tolist() == pytest.approx(same.summary()["mean"].tolist(), abs=0.01)
    assert main(["predict", "out/fit.nc", "data.csv"]) == 0
    assert {"trait", "y_lower", "q5"} <= set(pd.read_csv(io.StringIO(capsys.readouterr().out)))
    assert main(["report", "out/fit.nc", "--out", "again.html"]) == 0
    assert Path("again.html").read_bytes() == contents("out")["report.html"]


@pytest.mark.parametrize("name", MODELS)
def test_init_writes_the_model_of_the_simulated_data(name, tmp_path, capsys):
    assert main(["init", name, "--out", str(tmp_path / "model.toml")]) == 0
    assert read_model(tmp_path / "model.toml") == lz.simulate(name).model
    assert main(["init", name, "--out", str(tmp_path / "model.toml")]) == 2
    assert main(["models"]) == 0
    assert name in capsys.readouterr().out


def test_the_demo_prints_the_truth_beside_the_estimates(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path)]) == 0
    assert re.search(r"truth.*\nslope +0\.400 ", capsys.readouterr().out)


def test_discover(tmp_path, capsys):
    lz.simulate("causal-graph", graph="instrument", n=5000, seed=1).data.to_csv(tmp_path / "data.csv", index=False)
    assert (
        main(
            ["discover", str(tmp_path / "data.csv"), "--observed", "y*", "--seed", "1", "--out", str(tmp_path / "out")]
        )
        == 0
    )
    assert "y2 -> y3" in capsys.readouterr().out
    assert read_model(tmp_path / "out" / "model.toml") == lz.load(tmp_path / "out" / "fit.nc").model


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('covariates = ["agee"]', "no column 'agee'"),
        ("anchr = 1", "Did you mean 'anchor'"),
        ('priors = { slop = { distribution = "Normal" } }', "Did you mean 'slope'"),
        ("family = 3", "`family` must be"),
        ("family = ", "not a valid TOML file"),
    ],
)
def test_bad_input_gives_one_message_and_status_two(project, capsys, line, message):
    Path("model.toml").write_text(Path("model.toml").read_text() + line)
    assert main(FIT) == 2
    out, err = capsys.readouterr()
    assert message in err
    assert (out, err.count("\n"), Path("out").exists()) == ("", 1, False)


def test_a_fit_that_has_not_converged_is_written_with_status_three(project):
    assert main([*FIT, "--draws", "20"]) == 3
    assert not lz.load("out/fit.nc").converged


@pytest.mark.parametrize(("fault", "status"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)])
def test_a_fault_leaves_earlier_results_whole(project, monkeypatch, fault, status):
    main([*FIT, "--draws", "20"])
    before = contents("out")

    def fail(*arguments):
        raise fault

    monkeypatch.setattr(lz.Fit, "report", fail)
    assert main(FIT) == status
    assert contents("out") == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_sampler_writes_nothing(project, stop):
    code = (
        "import latentzoo.inference.split as m, latentzoo.cli as c, sys; s = m.run_chains; m.run_chains "
        "= lambda *a, **k: print(flush=True) or s(*a, **k); sys.exit(c.main())"
    )
    with subprocess.Popen([sys.executable, "-c", code, *FIT, "--draws", "1000000"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(stop)
        assert process.wait(60) in (130, -signal.SIGKILL)
    assert not Path("out").exists()


def test_new_results_replace_the_old_and_nothing_else(project):
    main([*FIT, "--draws", "20"])
    Path("out/notes.txt").write_text("mine")
    Path("model.toml").write_text('model = "ideal-point"\nitems = ["q*"]\n')
    main([*FIT, "--draws", "20"])
    assert "slopes.csv" not in contents("out")
    assert contents("out")["notes.txt"] == b"mine"
    shutil.copy("data.csv", "out/items.csv")
    assert main(["fit", "model.toml", "out/items.csv", "--out", "out"]) == 2


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", "-m", "latentzoo", "--help"]
    found = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "discover" in found.stdout
    assert not any(name in found.stderr for name in ("pymc", "numpy", "pandas"))


def test_a_model_file_names_traits_groups_and_a_long_table(tmp_path):
    wide = lz.simulate("ideal-point", n=200, items=6, traits=2, gap=0.4, seed=1).data
    wide.reset_index().melt(["index", "side"], list(wide)[:6], "item", "answer").to_csv(tmp_path / "data.csv")
    (tmp_path / "model.toml").write_text(
        'model = "ideal-point"\nid = "index"\ngroup = "side"\nlong = { names = "item", values = "answer" }\n'
        'anchor = { wit = "Q1" }\n[items]\nwit = ["q[135]"]\ngrit = ["q[246]"]\n'
    )
    main(
        ["fit", *(str(tmp_path / name) for name in ("model.toml", "data.csv")), "--out", str(tmp_path), "--draws", "30"]
    )
    assert list(pd.read_csv(tmp_path / "groups.csv")["trait"]) == ["wit", "grit"] * 2
    assert len(pd.read_csv(tmp_path / "scores.csv")["grit"]) == 200
