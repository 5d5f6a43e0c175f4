"""Writing files: whole or not at all, and with text that stays text."""

import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

_MANIFEST = ".latentzoo-files"
_FORMULA = re.compile(r"(?![-+]?[\d.]+$)\s*[=+\-@]|[\t\r]")


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """A temporary path that takes the place of `path` if the block succeeds."""
    path = Path(path).resolve()
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    with _staging(path.parent) as stage:
        yield stage / path.name
        _finish(stage / path.name, path)
        (stage / path.name).replace(path)


@contextmanager
def replacing_results(folder: Path, keep: Sequence[Path] = ()) -> Iterator[Path]:
    """A temporary folder whose files together replace the earlier results in `folder`. Others stay."""
    with _staging(folder) as stage:
        yield stage
        names = sorted(file.name for file in stage.iterdir())
        manifest = folder / _MANIFEST
        earlier = manifest.read_text(encoding="utf-8").splitlines() if manifest.exists() else []
        (stage / _MANIFEST).write_text("\n".join(names), encoding="utf-8")
        for name in names:
            _finish(stage / name, folder / name)
        # Only renames are left. The old files step aside first, and come back if any rename fails.
        aside = stage / "earlier"
        aside.mkdir()
        old = [file for file in folder.iterdir() if file.name in {*earlier, *names, _MANIFEST} and file.is_file()]
        moves = [(file, aside / file.name) for file in old if not any(map(file.samefile, keep))]
        moves += [(stage / name, folder / name) for name in [*names, _MANIFEST]]
        started = []
        try:
            for source, to in moves:
                started.append((source, to))
                source.replace(to)
        except BaseException:
            for source, to in reversed(started):
                if not source.exists():
                    to.replace(source)
            raise


def csv_text(table: pd.DataFrame, index: bool = True) -> str:
    """CSV in which a spreadsheet cannot take any label for a formula."""
    table = (table.reset_index(allow_duplicates=True) if index else table).rename(columns=_as_text)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].map(_as_text))
    return table.to_csv(index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: str | os.PathLike, index: bool = True) -> None:
    write_text(csv_text(table, index), path)


def write_text(text: str, path: str | os.PathLike) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def require_writable(folder: Path) -> None:
    """Fail now, not after the work, if `folder` cannot be made or written to."""
    with _staging(next(place for place in (folder, *folder.absolute().parents) if place.exists())):
        pass


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """On Windows a private folder would pass its permissions on to the files that are made in it."""
    stage = folder / f".unfinished-{secrets.token_hex(4)}"
    folder.mkdir(parents=True, exist_ok=True)
    stage.mkdir(mode=0o777 if sys.platform == "win32" else 0o700)
    try:
        yield stage
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def _finish(path: Path, destination: Path) -> None:
    """Put the file on disk, with the permissions of the one that it replaces."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
    if destination.is_file():
        shutil.copymode(destination, path)
