"""Find the table in delimited text or in a workbook.

The rows are those that pandas would read, so that results line up with its frame. Any other line is noted, or refused.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.errors import InputError, listing, unknown

# How many lines decide the delimiter and the position of the header.
_SAMPLE = 60
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_SUMMARY = re.compile(r"(sum|mean|average|median):?", re.IGNORECASE)
MERGED = "#MERGED!"


def read_delimited(text: str, name: str) -> pd.DataFrame:
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()

    def usual_width(delimiter: str) -> tuple[int, int]:
        rows = csv.reader((line.strip(" \n") for line in lines[:_SAMPLE]), delimiter=delimiter, skipinitialspace=True)
        return max(((count, width) for width, count in Counter(map(len, rows)).items() if width > 1), default=(0, 1))

    delimiter = max("\t;,|", key=usual_width)
    if 2 * usual_width(delimiter)[0] < usual_width(" ")[0]:
        delimiter, lines = " ", [line.strip() + "\n" for line in lines]
    width, records = usual_width(delimiter)[1], list(_records(lines, delimiter, usual_width(delimiter)[1], name))
    start = next((k for k, (_, row) in enumerate(records) if len(row) == width), len(records))
    rows = [row for _, row in records]
    if 0 < start < len(rows) and len(rows[start - 1]) == width - 1 and any(map(_NUMBER.fullmatch, rows[start])):
        # R writes no header above the row names, and some programs end each row but the header with a delimiter.
        start -= 1
        rows[start].insert(0 if any(row[-1].strip() for row in rows[start + 1 :]) else width, "")
    for line, row in records[start:]:
        # A ragged line is most often a stray delimiter, which would shift cells into the wrong columns.
        if len(row) != width and any(cell.strip() for cell in row[1 if len(row) < width else width :]):
            raise InputError(
                f"Line {line} of {name} has {len(row)} cells where the others have {width}. Look there for a stray or "
                f"missing {delimiter!r} or quote."
            )
    titles = [[" ".join(row).strip()] + [""] * (width - 1) for row in rows[:start]]
    body = [row if len(row) == width else (row + [""] * width)[:width] for row in rows[start:]]
    frame = _table(pd.DataFrame(titles + body, dtype=object), [line for line, _ in records], name)
    if delimiter != "," and frame[:_SAMPLE].map(lambda cell: re.fullmatch(r"\s*-?[\d.]+,\d+\s*", cell)).any(axis=None):
        frame.attrs["decimal"] = ","
    return frame


def _records(lines: list[str], delimiter: str, width: int, name: str) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not a blank line, with the number of its first line."""
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for row in reader:
            # Quoted text may span lines, but it does not hold lines that are whole rows.
            if reader.line_num > done + 1:
                whole = (line for line in lines[done : reader.line_num] if line.count(delimiter) == width - 1)
                if len(list(islice(whole, 2))) == 2:
                    raise csv.Error
            if len(row) > 1 or (row and row[0].strip()):
                yield done + 1, row
            done = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"Line {done + 1} of {name} opens a quote that it does not close, which would swallow the rows below it. "
            "Close that quote, or remove it."
        ) from error


def read_workbook(path: Path, sheet: str | None) -> pd.DataFrame:
    """What the user sees. A formula that was never calculated stays as its text, and stops a fit that uses it."""
    import openpyxl

    book = openpyxl.load_workbook(path)
    if sheet is not None and sheet not in book.sheetnames:
        raise unknown("sheet", sheet, book.sheetnames)
    visible = [each for each in book.worksheets if each.sheet_state == "visible"]
    filled = (
        [book[sheet]] if sheet else [each for each in visible if any(x is not None for row in each.values for x in row)]
    )
    if len(filled) > 1:
        names = listing(each.title for each in filled)
        raise InputError(f"{path.name} has the sheets {names}. Choose one with --sheet, or sheet=.")
    if not filled:
        return pd.DataFrame()
    page = filled[0]
    cells = np.array([["" if x is None else x for x in row] for row in page.values], dtype=object)
    if formulas := [cell for row in page.iter_rows() for cell in row if cell.data_type == "f"]:
        calculated = openpyxl.load_workbook(path, data_only=True)[page.title]
        for cell in formulas:
            saved = calculated[cell.coordinate]
            blank = str(cell.value) if saved.data_type == "n" else ""
            cells[cell.row - 1, cell.column - 1] = blank if saved.value is None else saved.value
    for merged in page.merged_cells.ranges:
        block = cells[merged.min_row - 1 : merged.max_row, merged.min_col - 1 : merged.max_col]
        block[:, 0], block[:, 1:] = block[0, 0], MERGED
    used = np.flatnonzero((cells != "").any(axis=1))
    frame = _table(pd.DataFrame(cells[: used[-1] + 1] if len(used) else None), range(1, len(cells) + 1), path.name)
    if hidden := sum(row.hidden for row in page.row_dimensions.values()):
        frame.attrs["notes"].append(f"The sheet hides {hidden} rows, which are read like the others.")
    return frame


def _table(cells: pd.DataFrame, lines: Any, name: str) -> pd.DataFrame:
    """The header is the first row that fills half as many cells as the fullest. Titles fill fewer."""
    if cells.empty:
        return cells
    top = cells[:_SAMPLE].map(lambda cell: str(cell).strip())
    filled = (~top.isin(["", MERGED])).sum(axis=1).to_numpy()
    header = int((filled >= max(min(filled.max(), 2), filled.max() / 2)).argmax())
    start = header + 1 + _descriptions(top[header + 1 :])
    frame = cells[start:].set_axis(top.iloc[header].tolist(), axis=1).reset_index(drop=True)
    frame = frame.loc[:, [bool(title) or (column != "").any() for title, column in frame.items()]]
    _refuse_summaries(frame, lines[start:], name)
    notes = [f"Skipped {count} lines above the header."] if (count := np.count_nonzero(filled[:header])) else []
    if extra := start - header - 1:
        notes.append(f"Skipped {extra} extra header rows, which describe the columns.")
    frame.attrs["notes"] = notes
    return frame


def _descriptions(rows: pd.DataFrame) -> int:
    """How many of the first two rows hold the wording of the questions, or Qualtrics' ids for them."""
    numeric = rows[2:].map(lambda cell: bool(_NUMBER.fullmatch(cell)) if cell else np.nan).astype(float).mean() > 0.8
    count = 0
    for number, (_, row) in enumerate(rows[:2].iterrows(), start=1):
        words = row[numeric & (row != "")]
        worded = len(words) == numeric.sum() > 2 and words.is_unique and not any(map(_NUMBER.fullmatch, words))
        if row.str.startswith('{"ImportId"').any() or (worded and count == number - 1):
            count = number
    return count


def _refuse_summaries(frame: pd.DataFrame, lines: Any, name: str) -> None:
    """A word such as "Mean" counts only at the foot, and no word counts if it is one of a column's usual labels."""
    for _, column in frame.items():
        counts = column.value_counts()
        for word, count in counts[
            counts.index.astype(str).str.contains("total|sum|mean|aver|median", case=False)
        ].items():
            row = int((column == word).to_numpy().argmax())
            at_foot = count == 1 and row >= len(frame) - 5 and _SUMMARY.fullmatch(word.strip())
            if at_foot or (_TOTAL.fullmatch(word.strip()) and (count == 1 or word.lower().startswith("sub"))):
                raise InputError(
                    f"Line {lines[row]} of {name}, marked {word!r}, looks like a summary of other rows. Delete it, and "
                    "any like it."
                )
