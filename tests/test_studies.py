from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest

import latentzoo as lz


def draw(seed):
    value = np.random.default_rng(seed).random()
    if value < 0.3:
        raise ValueError("too small")
    return {"value": value, "pair": np.array([value, 1])}


def test_results_do_not_depend_on_the_workers_and_failures_are_kept():
    alone = lz.run_study(draw, 20, seed=1)
    with ThreadPoolExecutor(3) as pool:
        pd.testing.assert_frame_equal(lz.run_study(draw, 20, seed=1, executor=pool).table, alone.table)
    assert len(alone.table) == 20
    assert 0 < alone.failed == alone.table["value"].isna().sum()
    assert set(alone.table["error"].dropna()) == {"ValueError: too small"}


def test_processes_serve_as_well():
    task = partial(dict.fromkeys, ["echo"])
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        table = lz.run_study(task, 3, executor=pool).table
    assert table["echo"].tolist() == table["seed"].tolist()


def test_an_interrupted_study_resumes(tmp_path):
    calls = []

    def fragile(seed):
        calls.append(seed)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return draw(seed)

    with pytest.raises(KeyboardInterrupt):
        lz.run_study(fragile, 10, folder=tmp_path)
    pd.testing.assert_frame_equal(lz.run_study(fragile, 10, folder=tmp_path).table, lz.run_study(draw, 10).table)
    assert len(calls) == 11 + lz.run_study(draw, 4).failed
    with pytest.raises(lz.InputError, match="another study"):
        lz.run_study(fragile, 10, seed=2, folder=tmp_path)


@pytest.mark.parametrize("name", lz.datasets.available().index)
def test_each_data_set_loads_with_its_credit(name):
    frame = lz.datasets.load(name)
    assert len(frame) > 100
    assert "R package" in frame.attrs["credit"]
