"""A cache of compiled functions that cannot go stale, and whose damage or absence only costs time.

Numba's own looks only at the file that defines a function, and trusts whatever it finds on disk.
"""

import hashlib
import os
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

from latentzoo.fingerprint import fingerprint


class DiskCache(NullCache):
    """One file a function and signature: a checksum, then the machine code."""

    def __init__(self, function: Callable, *types: Any) -> None:
        self._function, self._types = function, types

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            content = self._path(signature, context.codegen()).read_bytes()
            if hashlib.sha256(content[32:]).digest() == content[:32]:
                return CompileResult._rebuild(context, *pickle.loads(content[32:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            return
        content, path = numba.core.serialize.dumps(compiled._reduce()), self._path(signature, compiled.codegen)
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(f".{secrets.token_hex(4)}")
            unfinished.write_bytes(hashlib.sha256(content).digest() + content)
            unfinished.replace(path)

    def _path(self, signature: Any, codegen: Any) -> Path:
        """`magic_tuple` names the processor and its features, which matters where machines share a home folder."""
        types = [_described(kind) for kind in (*getattr(signature, "args", signature), *self._types)]
        packages = "latentzoo", self._function.__module__.partition(".")[0]
        key = fingerprint(self._function, types, codegen.magic_tuple(), _toolchain(), within=packages)
        folder = os.environ.get("LATENTZOO_CACHE") or platformdirs.user_cache_dir("latentzoo")
        return Path(folder) / f"{self._function.__module__}.{self._function.__name__}-{key}.nbc"


def _described(kind: Any) -> Any:
    """A record's own description leaves out its module and the names of its fields."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class.__module__, str(kind), kind.fields, [_described(part) for part in kind]
    return str(kind)


@cache
def _toolchain() -> list[str]:
    """Versions, and the files that write machine code by hand, which no fingerprint can follow."""
    here = Path(__file__).parent
    files = [here / "jit.py", here / "parts.py", here / "calls.py", here.parent / "numerics" / "lanes.py"]
    return [sys.version, numba.__version__, llvmlite.__version__, *(file.read_text("utf-8") for file in files)]
