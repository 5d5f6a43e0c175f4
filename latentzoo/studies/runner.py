"""One runner for simulation studies: seeded replicates, on any executor, that resume and never vanish."""

import json
import os
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo import __version__
from latentzoo.errors import InputError
from latentzoo.fingerprint import fingerprint
from latentzoo.output import write_text

type Task = Callable[[int], Mapping[str, Any]]


@dataclass(frozen=True)
class Study:
    """What `run_study` found. Each row of `table` has a replicate's `seed`, its `error` if any, and its results."""

    table: pd.DataFrame
    """One row a replicate: its `seed`, its `error` if it failed, and whatever the task returned."""

    @property
    def failed(self) -> int:
        """How many replicates raised an error."""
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
        replicates: How many times to call it.
        seed: Fixes the seeds of all replicates.
        executor: Runs all replicates but the first, which runs here and leaves compiled code in the cache.
        folder: Keeps each finished replicate, so that a later call runs only those that are missing or failed.
        name: Tells this study from others, to guard `folder`. By default that is done by a hash of the task's
            code, and of the functions and values that it refers to.

    Returns:
        A table with a row for each replicate.

    Raises:
        InputError: If `folder` holds another study.
    """
    if replicates < 1:
        raise InputError(f"A study needs at least one replicate, not {replicates}.")
    seeds = [int(child.generate_state(1)[0]) for child in np.random.SeedSequence(seed).spawn(replicates)]
    label = None if folder is None else _claim(Path(folder), _identity(task, name, seed))
    kept = {int(file.stem): file.read_text(encoding="utf-8") for file in label.parent.glob("*.json")} if label else {}
    finished = {number: record for number, record in kept.items() if json.loads(record)["error"] is None}

    def keep(number: int, record: str) -> None:
        finished[number] = record
        if label:
            write_text(record, label.with_name(f"{number}.json"))

    waiting = [number for number in range(replicates) if number not in finished]
    futures = {}
    try:
        for number in waiting[: 1 if executor else None]:
            keep(number, _attempt(task, seeds[number]))
        if executor:
            futures = {executor.submit(_attempt, task, seeds[number]): number for number in waiting[1:]}
        for future in as_completed(futures):
            keep(futures[future], future.result())
    finally:
        for future in futures:
            future.cancel()
        # A task that keeps a log or a cache has changed itself, and is still the same study.
        if label:
            identities = [*label.read_text(encoding="utf-8").splitlines(), _identity(task, name, seed)]
            write_text("\n".join(dict.fromkeys(identities)), label)
    return Study(pd.DataFrame([json.loads(finished[n]) for n in range(replicates)]).rename_axis("replicate"))


def _attempt(task: Task, seed: int) -> str:
    """JSON even when nothing is kept, so that a resumed study equals an uninterrupted one."""
    try:
        return json.dumps({"seed": seed, "error": None, **task(seed)}, default=lambda value: value.tolist())
    except Exception as error:
        return json.dumps({"seed": seed, "error": "".join(traceback.format_exception_only(error)).strip()})


def _identity(task: Task, name: str | None, seed: int) -> str:
    return f"{' '.join((name or fingerprint(task, __version__)).split())}, seed {seed}"


def _claim(folder: Path, identity: str) -> Path:
    """The file that says whose replicates the folder holds."""
    label = folder / "study.txt"
    if not label.exists():
        if any(folder.glob("*.json")):
            raise InputError(f"{folder} holds other files. Give the study a folder of its own.")
        write_text(identity, label)
    elif identity not in label.read_text(encoding="utf-8").splitlines():
        raise InputError(
            f"{folder} holds another study: its seed, its function or something that the function uses has changed. "
            "Use another folder, or delete this one."
        )
    return label
