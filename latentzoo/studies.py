"""One runner for simulation studies: seeded replicates, on any executor, that resume and never vanish."""

import json
import os
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.errors import InputError
from latentzoo.output import write_text

type Task = Callable[[int], Mapping[str, Any]]


@dataclass(frozen=True)
class Study:
    table: pd.DataFrame
    """One row a replicate: its `seed`, its `error` if it failed, and whatever the task returned."""

    @property
    def failed(self) -> int:
        return int(self.table["error"].notna().sum())


def run_study(
    task: Task,
    replicates: int,
    *,
    seed: int = 0,
    executor: Executor | None = None,
    folder: str | os.PathLike | None = None,
    name: str | None = None,
) -> Study:
    """Call `task(seed)` for each replicate, with a seed that depends only on `seed` and its number.

    Args:
        task: Returns a dict of numbers, text, lists or arrays. A replicate that raises is kept as a failure.
        executor: Runs all replicates but the first, which runs here and leaves compiled code in the cache.
        folder: Keeps each finished replicate, so that a later call runs only those that are missing.
        name: Tells this study from others, to guard `folder`. By default the task's name and bound arguments.
    """
    if replicates < 1:
        raise InputError(f"A study needs at least one replicate, not {replicates}.")
    seeds = [int(child.generate_state(1)[0]) for child in np.random.SeedSequence(seed).spawn(replicates)]
    place = None if folder is None else _claim(Path(folder), f"{name or _describe(task)}, seed {seed}")
    finished = {int(file.stem): file.read_text(encoding="utf-8") for file in place.glob("*.json")} if place else {}

    def keep(number: int, record: str) -> None:
        finished[number] = record
        if place:
            write_text(record, place / f"{number}.json")

    waiting = [number for number in range(replicates) if number not in finished]
    for number in waiting[: 1 if executor else None]:
        keep(number, _attempt(task, seeds[number]))
    if executor:
        futures = {executor.submit(_attempt, task, seeds[number]): number for number in waiting[1:]}
        try:
            for future in as_completed(futures):
                keep(futures[future], future.result())
        finally:
            for future in futures:
                future.cancel()
    return Study(pd.DataFrame([json.loads(finished[n]) for n in range(replicates)]).rename_axis("replicate"))


def _attempt(task: Task, seed: int) -> str:
    """JSON even when nothing is kept, so that a resumed study equals an uninterrupted one."""
    try:
        return json.dumps({"seed": seed, "error": None, **task(seed)}, default=lambda value: value.tolist())
    except Exception as error:
        return json.dumps({"seed": seed, "error": "".join(traceback.format_exception_only(error)).strip()})


def _describe(task: Any) -> str:
    if isinstance(task, partial):
        return f"{_describe(task.func)}{task.args!r}{sorted(task.keywords.items())!r}"
    return getattr(task, "__qualname__", None) or repr(task)


def _claim(folder: Path, identity: str) -> Path:
    label = folder / "study.txt"
    if not label.exists():
        if any(folder.glob("*.json")):
            raise InputError(f"{folder} holds other files. Give the study a folder of its own.")
        write_text(identity, label)
    elif (found := label.read_text(encoding="utf-8")) != identity:
        raise InputError(f"{folder} holds another study ({found}). Use another folder, or delete this one.")
    return folder
