"""On a first run, compile the priors' graph in a second process while this one compiles the kernel.

Neither needs the other, since the graph calls the kernel by symbol. The second process only fills the
cache: if it fails, this one compiles the graph afterwards.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import numba
from numba.core import event

from latentzoo.inference.linking import promise
from latentzoo.models.records import Target


@contextmanager
def graph_alongside(target: Target) -> Iterator[None]:
    """Start on the graph as soon as Numba has to compile anything within the block, and wait for it at the end."""
    listener = _FirstCompile(target)
    try:
        with event.install_listener("numba:compile", listener):
            yield
        if listener.process:
            listener.process.wait()
    finally:
        if listener.process:
            listener.process.kill()
            listener.process.wait()


class _FirstCompile(event.Listener):
    def __init__(self, target: Target) -> None:
        self._target, self._started = target, False
        self.process: subprocess.Popen | None = None

    def on_start(self, _: event.Event) -> None:
        if self._started:
            return
        self._started, target = True, self._target
        # Only the kernel's name and the data's types are compiled in.
        name = SimpleNamespace(__module__=target.likelihood.__module__, __name__=target.likelihood.__name__)
        sample = type(target.data)(*(x[(slice(1),) * x.ndim].copy() for x in target.data))
        with suppress(OSError, pickle.PicklingError, AttributeError):
            message = pickle.dumps(Target(target.parameters, name, sample, []))
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            assert self.process.stdin
            with self.process.stdin as pipe:
                pipe.write(message)

    def on_end(self, _: event.Event) -> None:
        pass


if __name__ == "__main__":
    from latentzoo.inference.density import Density

    wanted = pickle.load(sys.stdin.buffer)
    promise(wanted.likelihood, len(wanted.parameters), numba.typeof(wanted.data))
    Density(wanted)
