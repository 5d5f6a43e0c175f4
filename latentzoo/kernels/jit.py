"""Numba compilation with a disk cache in the user's cache folder.

Numba's own cache looks only at the file that defines a function, so it goes stale when a callee in
another file changes, and it prefers the installation folder, which may be read-only.
"""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numba
import platformdirs
from numba.core.caching import CacheImpl, _CacheLocator
from numba.extending import is_jitted

from latentzoo.kernels.parts import PartCompiler

# Everything but "no NaNs" and "no infinities": the sampler must see those to reject a step.
FASTMATH = {"arcp", "contract", "afn", "reassoc", "nsz"}
OPTIONS = {"fastmath": FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER = {"no_cpython_wrapper": True, "forceinline": True, "pipeline_class": PartCompiler, **OPTIONS}

_stamps: WeakKeyDictionary[Callable, str] = WeakKeyDictionary()


def kernel(function: Callable) -> Any:
    """Compile a function that Python or the sampler calls. It is cached and releases the GIL."""
    return numba.njit(stamped(function, source_digest(function.__module__)), cache=True, nogil=True, **OPTIONS)


def inlined(function: Callable) -> Any:
    """Compile a function that only other compiled functions call. It is cached as part of them."""
    return numba.njit(function, **_HELPER)


def borrowing(function: Callable) -> Any:
    """Like `inlined`, for a function that makes no array. It skips reference counts, which are atomic."""
    return numba.njit(function, _nrt=False, **_HELPER)


def stamped(function: Callable, stamp: str) -> Callable:
    """Cache `function` in our folder, for as long as `stamp` stays the same."""
    _stamps[function] = stamp
    return function


@cache
def source_digest(module: str) -> str:
    """A hash of a module, of this package, and of the modules whose compiled functions it imports."""
    sources = {module}
    for value in vars(sys.modules[module]).values():
        if is_jitted(value):
            sources.add(value.__module__)
    files = [Path(inspect.getfile(sys.modules[module])), *sorted(Path(__file__).parent.glob("*.py"))]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    return digest(text, *(source_digest(name) for name in sorted(sources - {module})))


def source_text(name: str) -> str:
    """A file of this package, without importing it."""
    return (Path(__file__).parents[1] / name).read_text(encoding="utf-8")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


class _Locator(_CacheLocator):
    def __init__(self, function: Callable, file: str) -> None:
        self._py_file = file
        self._stamp = _stamps[function]

    def get_cache_path(self) -> str:
        return os.environ.get("LATENTZOO_CACHE") or platformdirs.user_cache_dir("latentzoo")

    def get_source_stamp(self) -> str:
        return self._stamp

    def get_disambiguator(self) -> str:
        return self._stamp

    @classmethod
    def from_function(cls, function: Callable, file: str) -> "_Locator | None":
        return cls(function, file) if function in _stamps else None


CacheImpl._locator_classes.insert(0, _Locator)
