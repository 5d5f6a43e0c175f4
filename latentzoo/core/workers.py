"""Threads that stop when the one that started them does."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_own = threading.local()


def count_cores(cores: int | None) -> int:
    return cores or getattr(os, "process_cpu_count", os.cpu_count)() or 1


@contextmanager
def workers(cores: int | None) -> Iterator[Callable]:
    """A parallel `map`, with BLAS held to one thread. After Ctrl-C, its tasks end at their next check."""
    stop = threading.Event()
    pool = ThreadPoolExecutor(count_cores(cores), initializer=lambda: setattr(_own, "stop", stop))
    with _blas().limit(limits=1):
        try:
            yield pool.map
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)


def stop_if_interrupted() -> None:
    if hasattr(_own, "stop") and _own.stop.is_set():
        raise CancelledError


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()
