"""The three ways in which a function is compiled with Numba."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.ccallback import CFunc

from latentzoo.compiler.cache import DiskCache
from latentzoo.compiler.parts import PartCompiler

# Everything but "no NaNs" and "no infinities": the sampler must see those to reject a step.
OPTIONS = {"fastmath": {"arcp", "contract", "afn", "reassoc", "nsz"}, "error_model": "numpy"}
_HELPER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True, "pipeline_class": PartCompiler}


def kernel(function: Callable) -> Any:
    """Compile a function that Python or the sampler calls. It is cached and releases the GIL."""
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **OPTIONS)
    compiled._cache = DiskCache(function)
    return compiled


def inlined(function: Callable) -> Any:
    """Compile a function that only other compiled functions call. It is cached as part of them."""
    return numba.njit(function, **_HELPER, **OPTIONS)


def callback(function: Callable, signature: Any, *types: Any) -> Any:
    """A cached C function. `types` are any Numba types that its code depends on, beyond its signature."""
    compiled = CFunc(function, (signature.args, signature.return_type), {}, OPTIONS)
    compiled._cache = DiskCache(function, *types)
    compiled.compile()
    return compiled
