"""A hash of what a function would compute: its code, and all that the code refers to."""

import hashlib
import inspect
import pickle
import sysconfig
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), str(Path(__file__).parent))


def fingerprint(*subjects: Any, within: tuple[str, ...] = ()) -> str:
    """Functions are followed through their globals and closures. Those of libraries, this one included, count by
    name alone, unless they are `within` the named packages.
    """
    found, followed = hashlib.sha256(), set()

    def add(value: Any) -> None:
        value = getattr(value, "py_func", value) if callable(value) else value
        found.update(type(value).__name__.encode())
        if isinstance(value, FunctionType) and id(value) not in followed and is_followed(value):
            followed.add(id(value))
            add([value.__code__, value.__defaults__, value.__kwdefaults__, _references(value)])
        elif isinstance(value, CodeType):
            add([value.co_code, value.co_names, value.co_consts])
        elif isinstance(value, partial):
            add([value.func, value.args, value.keywords])
        elif isinstance(value, MethodType):
            add([value.__func__, value.__self__])
        elif isinstance(value, type | ModuleType) or inspect.isroutine(value):
            add([getattr(value, "__name__", ""), getattr(value, "_fields", None)])
        elif isinstance(value, pd.DataFrame | pd.Series):
            add(
                [
                    repr(value.dtypes),
                    value.to_numpy(),
                    value.index.to_numpy(),
                    getattr(value, "columns", pd.Index([])).tolist(),
                ]
            )
        elif isinstance(value, np.ndarray):
            add([value.shape, value.dtype.str, value.tolist() if value.dtype.hasobject else value.tobytes()])
        elif isinstance(value, Mapping):
            add(list(value.items()))
        elif isinstance(value, list | tuple | set | frozenset):
            found.update(str(len(value)).encode())
            for part in sorted(value, key=repr) if isinstance(value, set | frozenset) else value:
                add(part)
        elif isinstance(value, str | bytes | int | float | complex | None):
            found.update(value if isinstance(value, bytes) else repr(value).encode())
        elif hasattr(value, "__dataclass_fields__"):
            add({name: getattr(value, name) for name, field in value.__dataclass_fields__.items() if field.compare})
        elif id(value) not in followed:
            followed.add(id(value))
            add([inspect.getattr_static(type(value), "__call__", None), _state(value)])

    def is_followed(function: FunctionType) -> bool:
        package = (function.__module__ or "").partition(".")[0]
        return package in within or not function.__code__.co_filename.startswith(_LIBRARIES)

    add(subjects)
    return found.hexdigest()[:20]


def _references(function: FunctionType) -> list[Any]:
    """Its closure, the globals that it names, and what it may name in any modules among them."""
    names: set[str] = set()
    codes = [function.__code__]
    while codes:
        names.update((code := codes.pop()).co_names)
        codes += [part for part in code.co_consts if isinstance(part, CodeType)]
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__globals__[name] for name in sorted(names & function.__globals__.keys())]
    modules = (vars(value) for value in values if isinstance(value, ModuleType))
    own = [space for space in modules if not str(space.get("__file__") or _LIBRARIES[0]).startswith(_LIBRARIES[:-1])]
    return values + [space[name] for space in own if "__path__" not in space for name in sorted(names & space.keys())]


def _state(value: Any) -> Any:
    """A user's object by its attributes, and a library's as it pickles. One that cannot, such as a lock, has none."""
    home = getattr(inspect.getmodule(type(value)), "__file__", None) or ""
    if hasattr(value, "__dict__") and not home.startswith(_LIBRARIES):
        return vars(value)
    if type(value).__module__.startswith("numba"):
        return None
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None
