"""The one place where a model's columns are found, cleaned and validated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from latentzoo.data import cells
from latentzoo.data.cells import key, label
from latentzoo.data.codes import suspected_codes
from latentzoo.errors import InputError, listing, unknown

type Role = Literal["measured", "predictor", "weight", "cluster", "subject", "time"]
"""A measured cell may be missing. A row that misses any other is dropped."""

_BLANK = {"", "."}
_NOT_AVAILABLE = {"na", "n/a", "nan", "null", "#n/a", "#null!", "<na>"}
_NO_YES = [
    ("no", "yes"),
    ("n", "y"),
    ("nay", "yea"),
    ("disagree", "agree"),
    ("oppose", "support"),
    ("against", "for"),
    ("incorrect", "correct"),
    ("wrong", "right"),
]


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

    def align(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Results for the used rows, under the input's index and ids. Dropped rows are empty."""
        rows = rows.set_axis(np.flatnonzero(self.keep)).reindex(range(len(self.keep)))
        if self.ids is not None:
            rows.insert(0, str(self.ids.name), self.ids)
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
    levels: Mapping[str, Sequence[Any]] | None = None,
    missing: Mapping[str, Sequence[Any]] | None = None,
    like: pd.DataFrame | None = None,
) -> Table:
    """Clean the columns in `roles`.

    `like` holds the cleaned columns of a fit. New rows are then read with its levels, and may lack
    measured columns, weights, clusters and ids.
    """
    names = [name for name, _ in roles]
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise InputError(f"The model names {listing(repeated)} more than once. Give each column one role.")
    if len(frame) == 0:
        raise InputError("The data have no rows.")
    notes = [f"Skipped {count} empty rows of the file."] if (count := frame.attrs.get("empty_rows")) else []
    attrs, index, frame = frame.attrs, frame.index, frame.reset_index(drop=True)
    frame.attrs = {}
    headers = _Headers(frame)
    declared = [*(levels or {}), *(missing or {})]
    for pattern in declared if like is None else []:
        if not matching(pattern, [*names, *frame.columns]):
            raise unknown("column in `levels` or `missing` like", pattern, names)

    columns, absent = {}, []
    for name, role in roles:
        if like is not None and role in ("weight", "cluster"):
            continue
        if like is not None and role == "measured" and name not in headers:
            absent.append(name)
            columns[name] = like[name].iloc[:0].reindex(frame.index)
            continue
        raw = headers[name]
        labels = attrs.get("value_labels", {}).get(raw.name, {})
        column = _Column(name, role, _declared(levels, name), _declared(missing, name), labels)
        columns[name] = column.clean(raw, attrs.get("decimal"), None if like is None else like[name])
    if len(absent) == len(columns):
        raise InputError(f"The new data have none of the model's columns, which are {listing(names)}.")
    if absent:
        notes.append(f"The new data lack {listing(absent)}, so those cells count as missing.")

    cleaned = pd.DataFrame(columns)
    needed = cleaned[[name for name, role in roles if role != "measured" and name in columns]].isna()
    keep = ~needed.any(axis=1).to_numpy()
    if not keep.all():
        reasons = ", ".join(f"{name!r} in {count}" for name, count in needed.sum().items() if count)
        if not keep.any():
            raise InputError(f"Every row misses a value that it needs: {reasons}. Leave such columns out.")
        notes.append(f"Dropped {(~keep).sum()} of {len(keep)} rows for a missing value: {reasons}.")
    if like is None:
        for name in cleaned.select_dtypes("category"):
            seen = cleaned[name][keep].cat.remove_unused_categories().cat.categories
            cleaned[name] = cleaned[name].cat.set_categories(seen)
    ids = headers[id].rename(id) if id is not None and (like is None or id in headers) else None
    return Table(cleaned, keep, index, ids, tuple(notes))


def as_numbers(column: pd.Series) -> np.ndarray:
    """A measured column as floats. Two labels count 0 and 1; more count from 1, if their order is known."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.to_numpy(dtype=float)
    labels = column.cat.categories
    if len(labels) > 2 and not column.cat.ordered:
        raise InputError(
            f"Column {column.name!r} holds the labels {listing(labels)}, whose order is unknown. List them "
            f"from low to high in `levels`, and any that mean 'no answer' in `missing`."
        )
    codes = column.cat.codes.to_numpy(dtype=float)
    return np.where(codes < 0, np.nan, codes + (len(labels) > 2))


def _declared(patterns: Mapping[str, Sequence[Any]] | None, name: str) -> Sequence[Any] | None:
    """A column's own entry wins over a glob."""
    found = [pattern for pattern in patterns or {} if matching(pattern, [name])]
    return patterns[min(found, key=lambda pattern: key(pattern) != key(name))] if patterns and found else None


class _Headers:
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


@dataclass(frozen=True)
class _Column:
    name: str
    role: Role
    levels: Sequence[Any] | None
    missing: Sequence[Any] | None
    value_labels: Mapping[Any, str]

    def clean(self, raw: pd.Series, decimal: str | None, like: pd.Series | None) -> pd.Series:
        if raw.dtype.kind in "mM" and self.role in ("measured", "predictor", "weight"):
            raise InputError(f"Column {self.name!r} holds dates or durations. Turn them into numbers.")
        # Everything below works on the distinct values, and `rows` spreads the result out again.
        rows, distinct = pd.factorize(raw)
        values = self._values(pd.Series(distinct), np.bincount(rows + 1)[1:], decimal, like)
        column = values.reindex(rows).set_axis(raw.index)
        if like is None and column.isna().all():
            raise InputError(f"Column {self.name!r} has no values. Leave it out of the model.")
        if column.dtype == float:
            self._check_numbers(column.to_numpy(), like)
        return column

    def _values(
        self, distinct: pd.Series, counts: np.ndarray, decimal: str | None, like: pd.Series | None
    ) -> pd.Series:
        given = distinct.dtype if isinstance(distinct.dtype, pd.CategoricalDtype) else None
        grouping = self.role in ("cluster", "subject")
        levels = self.levels
        if like is not None and not grouping and isinstance(like.dtype, pd.CategoricalDtype):
            levels = list(like.cat.categories)
        plain = levels is None and not grouping and not self.value_labels
        if plain and (numbers := self._plain_numbers(distinct, decimal)) is not None:
            return numbers

        text = pd.Series([label(value) for value in distinct], dtype=str)
        names = {label(code): label(name) for code, name in self.value_labels.items()}
        named = text.map(lambda code: names.get(code, code)).astype(str)
        absent = _BLANK | {key(code) for code in self.missing or ()}
        if self.missing is None or len(self.missing):
            absent |= _NOT_AVAILABLE - {key(level) for level in levels or ()}
        present = ~(text.map(key).isin(absent) | named.map(key).isin(absent))
        text, named = text[present], named[present].astype(str)
        if levels is not None:
            known = {key(level) for level in levels}
            ordered = like is None or not isinstance(like.dtype, pd.CategoricalDtype) or like.cat.ordered
            return self._categories(text.where(text.map(key).isin(known), named), levels, ordered)
        if grouping:
            return pd.Series(pd.Categorical(text), index=text.index)

        numbers = cells.numbers(self.name, text, decimal)
        if self.role == "time" and numbers.isna().any():
            return cells.dates(self.name, text)
        words = text[numbers.isna() & ~text.map(key).isin(_NOT_AVAILABLE)]
        if len(words) and (numbers.notna().any() or like is not None or self.role == "weight") and not given:
            raise InputError(
                f"Column {self.name!r} mixes numbers with the text {listing(words)}. Correct those cells, "
                "declare them in `missing`, or list all of the column's labels in `levels`."
            )
        as_labels = self.role == "predictor" and like is None and (given or (named != text).all())
        if words.empty and not as_labels:
            return numbers
        if given is not None and (given.ordered or self.role == "predictor"):
            return self._categories(text, [label(level) for level in given.categories], bool(given.ordered))
        if words.empty:
            return self._categories(named, list(named[numbers.sort_values().index]), ordered=True)
        # A label is shown in its commonest spelling, so that one stray "LYON" does not rename a level.
        spellings = [text[i] for i in sorted(text.index, key=lambda i: (key(text[i]), -counts[i], text[i]))]
        for pair in _NO_YES:
            if set(text.map(key)) <= set(pair):
                return self._categories(text, sorted(spellings, key=lambda x: pair.index(key(x))), ordered=True)
        return self._categories(text, spellings, ordered=False)

    def _plain_numbers(self, distinct: pd.Series, decimal: str | None) -> pd.Series | None:
        """The quick way, for a column that needs no look at its text."""
        if distinct.dtype.kind in "mM":
            if distinct.dtype.kind == "m":
                return distinct.astype("timedelta64[ns]").dt.total_seconds()
            return pd.to_datetime(distinct, utc=True).dt.tz_localize(None)
        if isinstance(distinct.dtype, pd.CategoricalDtype) or (decimal and distinct.dtype.kind == "O"):
            return None
        try:
            numbers = distinct.replace("", np.nan).astype(float)
        except (TypeError, ValueError):
            return None
        return numbers.mask(numbers.isin(pd.to_numeric(pd.Series(self.missing or []), errors="coerce")))

    def _categories(self, text: pd.Series, levels: Sequence[Any], ordered: bool) -> pd.Series:
        spelling: dict[str, str] = {}
        for level in levels:
            spelling.setdefault(key(level), label(level))
        values = text.map(key).map(spelling)
        if values.isna().any():
            raise InputError(
                f"Column {self.name!r} holds {listing(text[values.isna()])}, but its levels are "
                f"{listing(spelling.values())}. Correct those cells, or declare them in `levels` or `missing`."
            )
        return pd.Series(pd.Categorical(values, list(spelling.values()), ordered), index=text.index)

    def _check_numbers(self, values: np.ndarray, like: pd.Series | None) -> None:
        if np.isinf(values).any():
            raise InputError(f"Column {self.name!r} holds an infinite value. Correct it or leave it blank.")
        if self.missing is None and self.role in ("measured", "predictor"):
            codes = suspected_codes(values if like is None else np.append(values, like))
            if codes := [code for code in codes if code in values and (like is None or code not in like.array)]:
                shown = ", ".join(f"{code:.12g}" for code in codes)
                raise InputError(
                    f"Column {self.name!r} holds {shown}, far from its other values: this looks like a code for "
                    f"'no answer'. If so, set missing={{{self.name!r}: [{shown}]}}; if all values are real, set "
                    f"missing={{{self.name!r}: []}}."
                )
