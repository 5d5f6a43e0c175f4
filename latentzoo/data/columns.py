"""The one place where a model's columns are found in a frame, and its usable rows are chosen."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.data.cells import key, split_limits
from latentzoo.data.column import Column, Role, merged_levels
from latentzoo.errors import InputError, listing, unknown


@dataclass(frozen=True)
class Table:
    """The cleaned columns of every input row, and which rows can be used."""

    frame: pd.DataFrame
    keep: np.ndarray
    index: pd.Index
    ids: pd.Series | None
    notes: tuple[str, ...]

    @cached_property
    def used(self) -> pd.DataFrame:
        return self.frame[self.keep].reset_index(drop=True)

    def align(self, rows: pd.DataFrame, carried: Sequence[str] = ()) -> pd.DataFrame:
        """Results for the used rows, under the input's index, ids and `carried` columns. Dropped rows are empty."""
        rows = rows.set_axis(np.flatnonzero(self.keep)).reindex(range(len(self.keep)))
        keys = [] if self.ids is None or self.ids.name in carried else [self.ids]
        for column in reversed([*keys, *(self.frame[name].where(self.keep) for name in carried)]):
            rows.insert(0, f"{column.name}_id" if column.name in rows else str(column.name), column)
        return rows.set_axis(self.index)


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that equal `pattern`, or else those that match it as a glob, whatever their case."""
    names = list(names)
    if pattern in names:
        return [name for name in names if name == pattern]
    wanted = key(pattern)
    return [name for name in names if key(name) == wanted] or [name for name in names if fnmatchcase(key(name), wanted)]


def read_columns(
    frame: pd.DataFrame,
    roles: Sequence[tuple[str, Role]],
    id: str | None = None,
    levels: Mapping[str, Any] | None = None,
    missing: Mapping[str, Sequence[Any]] | None = None,
    like: pd.DataFrame | None = None,
    censorable: Sequence[str] = (),
) -> Table:
    """Clean the columns in `roles`.

    `like` holds the cleaned columns of a fit. New rows are then read with its levels, and may lack
    measured columns, weights, clusters and ids. In a `censorable` column, a cell such as "<0.5" is read as its
    limit, and `limit_sides` tells which those are.
    """
    names = [name for name, _ in roles]
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise InputError(f"The model names {listing(repeated)} more than once. Give each column one role.")
    if len(frame) == 0:
        raise InputError("The data have no rows.")
    notes = list(frame.attrs.get("notes", []))
    attrs, index, frame = frame.attrs, frame.index, frame.reset_index(drop=True)
    frame.attrs = {}
    headers = Headers(frame)
    declared = [*(levels or {}), *(missing or {})]
    for pattern in declared if like is None else []:
        if not matching(pattern, [*names, *frame.columns, *attrs.get("sources", {}).values()]):
            raise unknown("column in `levels` or `missing` like", pattern, names)

    columns, absent, sides = {}, [], {}
    for name, role in roles:
        if like is not None and role in ("weight", "cluster", "label"):
            continue
        if like is not None and role == "measured" and name not in headers:
            absent.append(name)
            columns[name] = like[name].iloc[:0].reindex(frame.index)
            continue
        raw = headers[name]
        if name in censorable and raw.dtype.kind == "O" and declared_for(levels, name) is None:
            raw, sides[_sides_name(name)] = split_limits(raw)
        labels = attrs.get("value_labels", {}).get(raw.name, {})
        source = attrs.get("sources", {}).get(raw.name, name)
        own_levels, merged = merged_levels(declared_for(levels, name, source))
        own_levels = own_levels or [] if role == "group" else own_levels
        column = Column(
            name,
            "predictor" if role == "group" else role,
            own_levels,
            declared_for(missing, name, source),
            labels,
            merged,
        )
        columns[name] = column.clean(raw, attrs.get("decimal"), None if like is None else like[name])
    if len(absent) == len(columns):
        raise InputError(f"The new data have none of the model's columns, which are {listing(names)}.")
    measured = sum(role == "measured" for _, role in roles)
    # Times without readings ask for a forecast.
    is_forecast = (
        len(absent) == measured and len(frame.columns) == len(columns) - measured and "time" in dict(roles).values()
    )
    if absent and not is_forecast:
        notes.append(f"The new data lack {listing(absent)}, so those cells count as missing.")
        unused = [key(header) for header in frame.columns if key(header) not in map(key, [*names, id])]
        if 2 * len(absent) > measured or any(get_close_matches(key(name), unused, cutoff=0.8) for name in absent):
            warnings.warn(f"{notes[-1]} Check the names of the columns.", stacklevel=4)

    cleaned = pd.DataFrame(columns)
    if like is None:
        _share_scales(
            cleaned, [name for name, role in roles if role == "measured" and declared_for(levels, name) is None]
        )
    needed = cleaned[[name for name, role in roles if role not in ("measured", "label") and name in columns]].isna()
    blank = cleaned.isna().all(axis=1).to_numpy(copy=True)
    blank[blank] = frame[blank].astype(object).fillna("").eq("").all(axis=1)
    if like is not None:
        blank[:] = False
    if blank.any():
        notes.append(f"{blank.sum()} rows are empty. They keep their places, and have no results.")
    lacking = needed.any(axis=1).to_numpy() & ~blank
    keep = ~(lacking | blank)
    if lacking.any():
        reasons = ", ".join(f"{name!r} in {count}" for name, count in needed[lacking].sum().items() if count)
        if not keep.any():
            raise InputError(f"Every row misses a value that it needs: {reasons}. Leave such columns out.")
        notes.append(f"Dropped {lacking.sum()} of {len(keep)} rows for a missing value: {reasons}.")
    for name, role in roles if like is None else []:
        # The steps of a scale keep their places, whether or not a row chose them.
        column = cleaned[name]
        if isinstance(column.dtype, pd.CategoricalDtype) and not (role == "measured" and column.cat.ordered):
            cleaned[name] = column.cat.set_categories(column[keep].cat.remove_unused_categories().cat.categories)
    ids = headers[id].rename(id) if id is not None and (like is None or id in headers) else None
    cleaned = cleaned.assign(**{name: own for name, own in sides.items() if own.any()})
    return Table(cleaned, keep, index, ids, tuple(notes))


def _sides_name(name: str) -> str:
    return f"{name} <>"


def limit_sides(data: pd.DataFrame, name: str) -> np.ndarray:
    """-1 where a cell was written as below its value, 1 where as above, and otherwise 0."""
    return data[_sides_name(name)].to_numpy(dtype=float) if _sides_name(name) in data else np.zeros(len(data))


def without_limits(data: pd.DataFrame) -> pd.DataFrame:
    return data.drop(columns=list(map(_sides_name, data)), errors="ignore")


def _share_scales(frame: pd.DataFrame, names: list[str]) -> None:
    """A step of a worded scale that no row chose in one column keeps its place, if another column shows it."""
    kinds = {name: frame[name].dtype for name in names if getattr(frame[name].dtype, "ordered", False)}
    scales = sorted({tuple(kind.categories) for kind in kinds.values()}, key=lambda scale: (-len(scale), scale))
    for name, kind in kinds.items():
        own = list(kind.categories)
        fullest = next(scale for scale in scales if [step for step in scale if step in own] == own)
        if len(own) > 2:
            frame[name] = frame[name].cat.set_categories(fullest)


def declared_for[T](patterns: Mapping[str, T] | None, name: str, *others: str) -> T | None:
    """A column's own entry wins over a glob, or one for any of its `others` names."""
    found = [pattern for pattern in patterns or {} if matching(pattern, [name, *others])]
    return patterns[min(found, key=lambda pattern: key(pattern) != key(name))] if patterns and found else None


class Headers:
    """Finds a column by its name or, failing that, whatever the case and padding of its header."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self._positions: dict[str, list[int]] = {}
        for position, header in enumerate(frame.columns):
            self._positions.setdefault(key(header), []).append(position)

    def __contains__(self, name: str) -> bool:
        return key(name) in self._positions

    def __getitem__(self, name: str) -> pd.Series:
        if name not in self:
            raise unknown("column", name, self._frame.columns)
        near = self._positions[key(name)]
        found = [position for position in near if self._frame.columns[position] == name] or near
        if len(found) > 1:
            raise InputError(f"The data have {len(found)} columns called {name!r}. Rename all but one.")
        return self._frame.iloc[:, found[0]]
