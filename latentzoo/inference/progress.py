"""Progress on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn


class Display:
    """Shows the current stage. With `show=None`, only on a terminal or in a notebook, where it needs ipywidgets."""

    def __init__(self, show: bool | None) -> None:
        self._console = Console(stderr=True)
        if self._console.is_jupyter:
            self._show = show is not False and find_spec("ipywidgets") is not None
        else:
            self._show = self._console.is_terminal if show is None else show

    @contextmanager
    def stage(self, title: str, parts: int = 0, steps: int = 0) -> Iterator[Callable[[int, int], None] | None]:
        """Yields `advance(part, finished)`, or None if nothing is shown."""
        if not self._show:
            yield None
            return
        columns = TextColumn("{task.description:<32}"), BarColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        with Progress(*columns, console=self._console, redirect_stdout=False) as bars:
            task, done = bars.add_task(title, total=parts * steps or None), [0] * parts

            def advance(part: int, finished: int) -> None:
                done[part] = finished
                bars.update(task, completed=sum(done))

            yield advance
            bars.update(task, total=1, completed=1)
