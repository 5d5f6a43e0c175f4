"""One column's raw cells as numbers, times or categories, or the reason why they cannot be trusted."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from latentzoo.data import cells, times
from latentzoo.data.cells import key, label
from latentzoo.data.extremes import standing_apart
from latentzoo.data.labels import POLES, is_non_answer, known_order
from latentzoo.errors import InputError, listing

type Role = Literal["measured", "predictor", "group", "weight", "cluster", "subject", "time", "label"]
"""A measured cell or a label may be missing. A row that misses any other is dropped. A group is a predictor that is
categorical.
"""

MOST_CATEGORIES = 15
NO_OTHERS = "no others"
"""Among a column's `missing` codes, this says that all its other values are real."""

_GROUPING = ("cluster", "subject", "label")
_BLANK = {"", "."}
_NOT_AVAILABLE = {"na", "n/a", "nan", "null", "#n/a", "#null!", "<na>"}
_UNFINISHED = r"#(?:REF!|DIV/0!|VALUE!|NAME\?|NUM!|SPILL!|MERGED!|#+)|=[A-Z($].*"
_DATE = r"(?:\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})(?:[ T].*)?"
_IDENTIFIER = (
    r"\b(?:id|ids|code|nr|fips|zip|psu)\b|(?:sch|school|class|site|hh|teacher|firm|hosp|study|group)(?:id|nr|no)|"
    r"^(?:school|site|clinic|cent(?:er|re)|hospital|cluster|region|state|county|country|village|district|stratum|batch)$"
)
_CODED = re.compile(r"(-?[\d.]+) = ")


def as_numbers(column: pd.Series) -> np.ndarray:
    """A measured column as floats. Two labels count 0 and 1; more count from 1, or as the codes that they show."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.to_numpy(dtype=float)
    labels = column.cat.categories
    if len(labels) > 2 and not column.cat.ordered:
        raise InputError(
            f"Column {column.name!r} holds the labels {listing(labels)}, whose order is unknown. List them "
            f"from low to high in `levels`, and any that mean 'no answer' in `missing`."
        )
    shown = [float(found[1]) for found in map(_CODED.match, labels) if found]
    numbers = (
        shown
        if len(shown) == len(labels) > 2 and shown == sorted(shown)
        else np.arange(len(labels)) + (len(labels) > 2)
    )
    return np.append(numbers, np.nan)[column.cat.codes]


def few_values(column: pd.Series, most: int) -> int:
    """How many distinct values it has, or any larger number if it has more than `most`."""
    return count if (count := column.iloc[:200].nunique()) > most else column.nunique()


def all_real(missing: Sequence[Any] | None) -> bool:
    """Whether a column's entry in `missing` vouches for every value that it does not list."""
    return missing is not None and (not len(missing) or NO_OTHERS in missing)


def merged_levels(levels: Any) -> tuple[Sequence[Any] | None, dict[str, str]]:
    """A column's entry in `levels` as plain labels, and `Column.merged`. A list of codes, named or not, is one
    level.
    """
    if not levels:
        return levels if levels is None else [], {}
    groups = [
        own if isinstance(own, list | tuple) else [own]
        for own in (levels.values() if isinstance(levels, Mapping) else levels)
    ]
    labels = list(levels) if isinstance(levels, Mapping) else ["/".join(map(label, own)) for own in groups]
    merged = {key(code): name for name, own in zip(labels, groups) for code in own if key(code) != key(name)}
    if len(merged) < sum(key(code) != key(name) for name, own in zip(labels, groups) for code in own):
        raise InputError(f"`levels` lists a code in two levels: {levels}. Keep it in one.")
    return labels, merged


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    levels: Sequence[Any] | None
    """If empty, each value that occurs is one."""
    missing: Sequence[Any] | None
    value_labels: Mapping[Any, str]
    """Of its codes, from an SPSS or Stata file."""
    merged: Mapping[str, str]
    """By their keys, the level of the codes that share one."""

    @property
    def _all_real(self) -> bool:
        return all_real(self.missing)

    def clean(self, raw: pd.Series, decimal: str | None, like: pd.Series | None) -> pd.Series:
        """`like` is this column in a fit, whose categories new rows must take."""
        if raw.dtype.kind in "biuf" and self._takes_numbers(like):
            column = self._without_codes(raw.astype(float))
        else:
            # This works on the distinct values, and `rows` spreads the result out again.
            rows, found = pd.factorize(raw)
            values = self._values(pd.Series(found).infer_objects(), np.bincount(rows + 1)[1:], decimal, like)
            column = values.reindex(rows).set_axis(raw.index)
        if like is None and column.isna().all():
            raise InputError(f"Column {self.name!r} has no values. Leave it out of the model.")
        if column.dtype == float and self.levels is not None:
            return column.astype(pd.CategoricalDtype(ordered=True)).cat.rename_categories(label)
        if column.dtype == float:
            self._check_numbers(column.to_numpy(), like)
        return column

    def _takes_numbers(self, like: pd.Series | None) -> bool:
        """As they are, and not as the names of levels."""
        has_levels = self.levels or (like is not None and isinstance(like.dtype, pd.CategoricalDtype))
        return not (has_levels or self.value_labels or self.role in _GROUPING)

    def _values(
        self, distinct: pd.Series, counts: np.ndarray, decimal: str | None, like: pd.Series | None
    ) -> pd.Series:
        given = distinct.dtype if isinstance(distinct.dtype, pd.CategoricalDtype) else None
        grouping, levels, ordered = self.role in _GROUPING, self.levels or None, True
        if like is not None and not grouping and isinstance(like.dtype, pd.CategoricalDtype):
            levels, ordered = list(like.cat.categories), like.cat.ordered
        free = levels is None and not grouping
        if free and self.role != "time":
            self._refuse_dates(distinct)
        if free and distinct.dtype.kind == "M":
            return pd.to_datetime(distinct, utc=True).dt.tz_localize(None)
        if free and distinct.dtype.kind == "m":
            return distinct.astype("timedelta64[ns]").dt.total_seconds()
        if distinct.dtype.kind in "biuf" and self._takes_numbers(like):
            return self._without_codes(distinct.astype(float))

        text, named = self._present(distinct, levels)
        if levels is not None:
            text = (
                text.map(key).map(self.merged).fillna(named.map(key).map(self.merged)).fillna(text)
                if self.merged
                else text
            )
            known = {key(level) for level in levels}
            spelled = named.where(named.map(key).isin(known), text + " = " + named).where(named != text, text)
            return self._categories(text.where(text.map(key).isin(known), spelled), levels, ordered)
        if grouping:
            return pd.Series(pd.Categorical(text), index=text.index)

        numbers = cells.numbers(self.name, text, decimal)
        if self.role == "time" and numbers.isna().any():
            return times.dates(self.name, text)
        words = text[numbers.isna()]
        words = words[~words.map(key).isin(_NOT_AVAILABLE)]
        if self.role == "measured" or (words.empty and (named == text).any()):
            self._refuse_non_answers(pd.concat([words, named[named != text]]))
        if len(words) and (numbers.notna().any() or like is not None or self.role == "weight") and not given:
            raise InputError(
                f"Column {self.name!r} mixes numbers with the text {listing(words)}. Correct those cells, "
                "declare them in `missing`, or list all of the column's labels in `levels`."
            )
        if like is None and self.role in ("measured", "predictor"):
            if given is not None and (given.ordered or self.role == "predictor"):
                kept = [x for x in map(label, given.categories) if x in text.array or not self._is_absent(x)]
                return self._categories(text, kept, bool(given.ordered))
            if words.empty and (named != text).all() and (scale := self._labelled_scale(numbers, named)):
                return self._categories(numbers.map(scale).astype(str), list(scale.values()), ordered=True)
        return self._without_codes(numbers) if words.empty else self._words(text, counts)

    def _is_absent(self, text: str) -> bool:
        return key(text) in _BLANK | _NOT_AVAILABLE | {key(code) for code in self.missing or ()} or is_non_answer(text)

    def _present(self, distinct: pd.Series, levels: Sequence[Any] | None) -> tuple[pd.Series, pd.Series]:
        """The cells that are not missing, as text, and under their value labels."""
        text = distinct.astype(str)
        # Most columns are plain numbers, whose spelling needs no closer look.
        closer = ~text.str.fullmatch(r"-?\d+(?:\.\d*[1-9]0*)?") | (distinct.dtype.kind == "f")
        text[closer] = [label(value) for value in distinct[closer]]
        named = text.replace({label(code): label(name) for code, name in self.value_labels.items()})
        absent = _BLANK | {key(code) for code in self.missing or ()}
        if self.missing is None or len(self.missing):
            absent |= _NOT_AVAILABLE - {key(level) for level in levels or ()}
        closer |= named != text
        present = ~(
            text.isin(absent)
            | (text[closer].map(key).isin(absent) | named[closer].map(key).isin(absent)).reindex(
                text.index, fill_value=False
            )
        )
        if (broken := present & text.str.fullmatch(_UNFINISHED) & (levels is None)).any() and not self._all_real:
            raise InputError(
                f"Column {self.name!r} holds {listing(text[broken], 3)}: a spreadsheet's error, a merged cell, or a "
                "formula that was never calculated. Mend those cells and save the file again, or declare them in "
                "`missing`."
            )
        return text[present], named[present]

    def _without_codes(self, numbers: pd.Series) -> pd.Series:
        """A file may hold a code such as 99.9 in single precision."""
        if not self.missing:
            return numbers
        codes = cells.plain_numbers(pd.Series([label(code) for code in self.missing], dtype=str)).to_numpy()
        return numbers.mask(numbers.isin([*codes, *codes.astype(np.float32).astype(float)]))

    def _labelled_scale(self, numbers: pd.Series, named: pd.Series) -> dict[float, str] | None:
        """For a column whose values all have labels: each code's category, from low to high."""
        if self.role == "predictor":
            return dict(sorted(zip(numbers, named)))
        declared = {code: label(name) for code, name in self.value_labels.items() if not isinstance(code, str)}
        unused = [code for code, name in declared.items() if self._is_absent(name) or self._is_absent(label(code))]
        scale = {code: name for code, name in sorted(declared.items()) if code in numbers.array or code not in unused}
        if not 2 <= len(set(map(key, scale.values()))) == len(scale) <= MOST_CATEGORIES:
            return None
        order = known_order(list(scale.values()))
        if order and order != list(scale.values()):
            return dict(sorted(scale.items(), key=lambda pair: order.index(pair[1])))
        if len(scale) == 2 or list(scale) == list(range(1, len(scale) + 1)):
            return scale
        return {code: f"{label(code)} = {name}" for code, name in scale.items()}

    def _words(self, text: pd.Series, counts: np.ndarray) -> pd.Series:
        if len(text) > MOST_CATEGORIES and text.str.fullmatch(r"[-+]?\d[\d.,]* ?[^\d\s]{1,12}").all():
            raise InputError(
                f"Column {self.name!r} holds numbers with units, such as {text.iloc[0]!r}. Remove the units or, if "
                "these are labels, list them in `levels`."
            )
        # A label is shown in its commonest spelling, so that one stray "LYON" does not rename a level.
        spellings: dict[str, str] = {}
        for i in sorted(text.index, key=lambda i: (key(text[i]), -counts[i], text[i])):
            spellings.setdefault(key(text[i]), text[i])
        wants_order = self.role == "measured" or any(set(spellings) <= set(pair) for pair in POLES)
        order = known_order(list(spellings.values())) if wants_order else None
        return self._categories(text, order or list(spellings.values()), ordered=bool(order))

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

    def _refuse_dates(self, distinct: pd.Series) -> None:
        kinds = datetime.date, datetime.time, datetime.timedelta, pd.Period
        sample = distinct[:20].astype(object)
        written = len(sample) > 2 and all(re.fullmatch(_DATE, str(x).strip()) for x in sample if str(x).strip())
        if written or any(isinstance(value, kinds) for value in sample):
            raise InputError(
                f"Column {self.name!r} holds dates or durations, such as {str(sample.iloc[0])!r}. Turn them into "
                "numbers "
                "or, if they name a few groups, list them in `levels`."
            )

    def _refuse_non_answers(self, labels: pd.Series) -> None:
        if (found := [text for text in labels[:200] if is_non_answer(text)]) and not self._all_real:
            declared = [*(self.missing or ()), *found]
            raise InputError(
                f"Column {self.name!r} holds {listing(found)}, which is no answer and has no place on a scale. Set "
                f"missing={{{self.name!r}: {declared!r}}}, or give it a place in `levels`."
            )

    def _refuse_identifiers(self, values: np.ndarray) -> None:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", self.name).lower()
        if (
            re.search(_IDENTIFIER, words)
            and not np.any(values % 1)
            and 3 <= (count := len(np.unique(values))) <= len(values) / 4
        ):
            raise InputError(
                f"The predictor {self.name!r} looks like a code for {count} groups, but would be taken as a number. "
                "For "
                f"an effect of each, set levels={{{self.name!r}: []}}. If it is a number, set "
                f"missing={{{self.name!r}: []}}."
            )

    def _check_numbers(self, values: np.ndarray, like: pd.Series | None) -> None:
        if np.isinf(values).any():
            raise InputError(f"Column {self.name!r} holds an infinite value. Correct it or leave it blank.")
        if self._all_real:
            return
        if self.role == "time":
            return times.refuse_packed(self.name, values) if like is None else None
        if self.role == "predictor" and like is None:
            self._refuse_identifiers(values[~np.isnan(values)])
        apart = np.array(standing_apart(values if like is None else np.append(values, like)))
        apart = apart[np.isin(apart, values) & ~np.isin(apart, [] if like is None else like)]
        if len(apart):
            shown = [f"{x:.7g}" if x % 1 and np.float32(x) == x else f"{x:.15g}" for x in apart[:8]]
            known = [repr(code) for code in self.missing or ()]
            real = [*known, repr(NO_OTHERS)] if known else []
            raise InputError(
                f"Column {self.name!r} holds {', '.join(shown)}, far from its other values: a typing error, or a code "
                f"for 'no answer'. Correct it, or set missing={{{self.name!r}: [{', '.join([*known, *shown])}]}}. If "
                f"such values are real, set missing={{{self.name!r}: [{', '.join(real)}]}}."
            )
