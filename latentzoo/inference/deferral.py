"""Import a library without paying for one of its imports that we never reach."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


@contextmanager
def deferred(name: str) -> Iterator[None]:
    """Within the block, `import name` gives a stand-in that loads the module when it is first used."""
    if name in sys.modules:
        yield
        return
    sys.modules[name] = stand_in = ModuleType(name)
    try:
        yield
    finally:
        del sys.modules[name]
        vars(stand_in)["__getattr__"] = lambda attribute: getattr(import_module(name), attribute)
