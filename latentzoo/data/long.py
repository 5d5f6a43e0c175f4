"""A table with one cell a line, as one with a row for each id."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.data.cells import key, label
from latentzoo.data.columns import Headers, matching
from latentzoo.errors import InputError

MOST_CELLS = 100_000_000


def name_columns(long: Mapping[str, Any]) -> list[str]:
    return [long["names"]] if isinstance(long["names"], str) else list(long["names"])


def widened(frame: pd.DataFrame, long: Mapping[str, Any], keys: Sequence[str], others: Sequence[str]) -> pd.DataFrame:
    """One column for each name. `keys` tell the rows apart, and `others` are patterns for the columns to carry along.

    Rows keep the order of their first lines.
    """
    attrs, frame = frame.attrs, frame.reset_index(drop=True)
    frame.attrs, headers = {}, Headers(frame)
    naming, values = name_columns(long), headers[long["values"]]
    coded = {name: _codes(headers[name]) for name in [*keys, *naming]}
    codes = pd.DataFrame({name: own[0] for name, own in coded.items()})
    blank = (codes < 0).any(axis=1).to_numpy()
    if (lost := blank & (_codes(values)[0] >= 0)).any():
        absent = codes.columns[(codes[lost].iloc[0] < 0).argmax()]
        raise InputError(
            f"Data line {lost.argmax() + 1} has a value but no {absent!r}. Fill that in, or remove the line."
        )
    lines, row = np.flatnonzero(~blank), codes[~blank].groupby(list(keys), sort=False).ngroup().to_numpy()
    column, first = (
        codes.groupby(naming, sort=False).ngroup().where(~blank).to_numpy(),
        lines[np.unique(row, return_index=True)[1]],
    )
    column = pd.factorize(column)[0]
    named = codes[naming].iloc[lines[np.unique(column[lines], return_index=True)[1]]]
    shown = {
        name: {label(code): text for code, text in attrs.get("value_labels", {}).get(headers[name].name, {}).items()}
        for name in naming
    }
    parts = ([shown[name].get(coded[name][1][k], coded[name][1][k]) for k in own] for name, own in named.items())
    titles = ["_".join(each) for each in zip(*parts)]
    _refuse_restarted_numbers(codes[~blank], coded, naming, keys)
    if len(first) * len(titles) > MOST_CELLS:
        raise InputError(
            f"{len(first):,} rows by {len(titles):,} names exceed the limit of {MOST_CELLS:,} cells. Check `long`."
        )

    def whose(line: int) -> str:
        return " and ".join(f"{name} {label(headers[name][line])!r}" for name in keys)

    if (again := pd.Series(row * len(titles) + column[lines]).duplicated().to_numpy()).any():
        line = lines[again.argmax()]
        raise InputError(
            f"There is more than one line for {whose(line)} with {'_'.join(naming)} {titles[column[line]]!r}. Keep one."
        )
    source = np.full((len(titles), len(first)), -1)
    source[column[lines], row] = lines
    wide = {title: values.reindex(own).array for title, own in zip(titles, source)}

    spare = [
        name for name in frame if name not in [values.name, *(headers[own].name for own in naming if own not in keys)]
    ]
    for name in dict.fromkeys(name for pattern in [*keys, *others] for name in matching(pattern, spare)):
        own = _codes(headers[name])[0][lines]
        given = pd.Series(np.where(own < 0, -1, lines)).groupby(row).max().to_numpy()
        if (varies := (own >= 0) & (own != _codes(headers[name])[0][given[row]])).any():
            raise InputError(
                f"Column {name!r} varies within {whose(lines[varies.argmax()])}. In a long table it must be constant."
            )
        if name in wide:
            raise InputError(
                f"{name!r} is both a column and one of the names in {long['names']!r}. Rename one of them."
            )
        wide[name] = headers[name].reindex(given).array
    found = pd.DataFrame(wide)
    labels = attrs.get("value_labels", {})
    found.attrs = attrs | {
        "value_labels": labels | dict.fromkeys(titles, labels.get(values.name, {})),
        "sources": dict.fromkeys(titles, long["values"]),
        "notes": [
            *attrs.get("notes", []),
            f"Its {len(frame):,} lines make {len(first):,} rows of {len(titles):,} names.",
        ],
    }
    return found


def _refuse_restarted_numbers(
    codes: pd.DataFrame, coded: Mapping[str, Any], naming: list[str], keys: Sequence[str]
) -> None:
    """Roll calls are numbered afresh in each session, so there one number is several items."""
    if len(keys) < 2 or len(naming) > 1 or not all(title.isdigit() for title in coded[naming[0]][1]):
        return
    if len(coded[naming[0]][1]) > 30 and (codes.groupby(naming)[keys[-1]].nunique() > 1).any():
        raise InputError(
            f"The numbers in {naming[0]!r} recur in several {keys[-1]!r}. If they start afresh in each, give `long` "
            f'the names ["{keys[-1]}", "{naming[0]}"]. If they mean the same throughout, write them with a letter.'
        )


def _codes(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place among the distinct labels, or -1 if it is blank, and those labels."""
    codes, distinct = pd.factorize(column)
    merged, _ = pd.factorize(pd.Series([key(value) or None for value in distinct], dtype=object))
    firsts = np.unique(merged, return_index=True)[1][int((merged < 0).any()) :]
    return np.append(merged, -1)[codes], [label(distinct[k]) for k in firsts]
