"""Compiled code is never stale, and no fault of a cache stops a fit."""

import os
import subprocess
import sys

import pytest

from latentzoo.compiler import cache

KERNEL = """
from typing import NamedTuple
import numpy as np
import helper
from latentzoo.compiler.jit import kernel
from record import Pair

@kernel
def first(pair):
    return helper.scaled(pair.a[0])

print(first(Pair(np.ones(1), np.full(1, 10.0))), len(first.stats.cache_hits))
"""
HELPER = "from latentzoo.compiler.jit import inlined\n@inlined\ndef scaled(x):\n    return 2 * x\n"
RECORD = "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')\n"
FIT = """import latentzoo as lz
s = lz.simulate('causal-graph', graph='instrument', seed=1)
print(lz.fit(s.model, s.data).converged)"""


@pytest.fixture
def run(tmp_path):
    for name, text in {"main": KERNEL, "helper": HELPER, "record": RECORD}.items():
        (tmp_path / f"{name}.py").write_text(text)

    def output(*line, **settings):
        environment = os.environ | {"LATENTZOO_CACHE": str(tmp_path / "cache"), **settings}
        return subprocess.check_output(
            [sys.executable, "-B", *(line or ["main.py"])], cwd=tmp_path, env=environment, text=True
        ).strip()

    return output


def test_a_change_to_a_helper_or_a_record_compiles_again(run, tmp_path):
    assert (run(), run()) == ("2.0 0", "2.0 1")
    (tmp_path / "helper.py").write_text(HELPER.replace("2 *", "3 *"))
    assert run() == "3.0 0"
    (tmp_path / "record.py").write_text(RECORD.replace("a b", "b a"))
    assert run() == "30.0 0"
    assert run(NUMBA_CPU_NAME="generic") == "30.0 0"


def test_the_key_holds_numbas_version():
    assert __import__("numba").__version__ in cache._toolchain()


def test_a_damaged_cache_is_compiled_again(run, tmp_path):
    run()
    (file,) = (tmp_path / "cache").iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:500] + bytes(2000) + whole[2500:]):
        file.write_bytes(damaged)
        assert run() == "2.0 0"
    assert run() == "2.0 1"


def test_unwritable_caches_and_pytensors_settings_do_not_stop_a_fit(run, tmp_path):
    blocked = tmp_path / "main.py" / "below a file"
    assert (
        run("-c", FIT, LATENTZOO_CACHE=str(blocked), PYTENSOR_FLAGS=f"floatX=float32,base_compiledir={blocked}")
        == "True"
    )
