"""Whatever the user passes as data, as a pandas frame of raw cells."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from latentzoo.errors import InputError, listing, unknown

# How many lines decide the delimiter and the position of the header.
_SAMPLE = 60
_SUMMARY = re.compile(r"\s*((grand )?totals?|sum|mean|average):?\s*", re.IGNORECASE)


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a pandas or Polars frame, an Arrow table, a dict of columns or a path."""
    if isinstance(data, str | os.PathLike):
        return read_table(data)
    if hasattr(data, "to_pandas"):
        data = data.to_pandas()
    if not isinstance(data, pd.DataFrame | dict):
        raise InputError(f"The data must be a data frame or the path of a file, not {type(data).__name__}.")
    frame = pd.DataFrame(data).rename(columns=str)
    frame.attrs = getattr(data, "attrs", {})
    return frame


def read_table(path: str | os.PathLike, sheet: str | None = None) -> pd.DataFrame:
    """Read a CSV, TSV, xlsx, Parquet, Stata or SPSS file. Cells are interpreted later, by the model."""
    path = Path(path)
    readers: dict[str, Callable[[Path], pd.DataFrame]] = {
        **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), _read_delimited),
        **dict.fromkeys((".dta", ".sav", ".zsav"), _read_labelled),
        **dict.fromkeys((".parquet", ".pq"), pd.read_parquet),
        ".xlsx": lambda path: _read_workbook(path, sheet),
    }
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    if path.suffix.lower() not in readers:
        raise InputError(f"{path.name} is not of a kind that can be read. Save it as {listing(readers, 12)}.")
    try:
        frame = readers[path.suffix.lower()](path) if path.stat().st_size else pd.DataFrame()
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Save it again as 'CSV UTF-8'.") from error
    except Exception as error:  # Each format's library has its own exceptions for a damaged file.
        raise InputError(f"{path.name} cannot be read: {str(error).strip()}") from error
    if frame.empty:
        raise InputError(f"{path.name} is empty: it needs a header and at least one row of data.")
    return as_frame(frame)


def _read_delimited(path: Path) -> pd.DataFrame:
    text = path.read_text(encoding="utf-8-sig")

    def usual_width(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in islice(csv.reader(io.StringIO(text), delimiter=delimiter), _SAMPLE))
        return max(((lines, width) for width, lines in widths.items() if width > 1), default=(0, 1))

    delimiter = max("\t;,|", key=usual_width)
    width = usual_width(delimiter)[1]
    # A ragged line is most often a stray delimiter, which would shift cells into the wrong columns.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows: list[list[str]] = []
    for row in reader:
        if len(row) != width and rows and sum(map(bool, map(str.strip, row))) > 1:
            if len(row) < width or any(row[width:]):
                raise InputError(
                    f"Line {reader.line_num} of {path.name} has {len(row)} cells where the others have "
                    f"{width}. Look there for a stray or missing {delimiter!r} or quote."
                )
            rows.append(row[:width])
        elif len(row) == width:
            rows.append(row)
        elif rows and len(row) == 1 and row[0].strip():
            rows.append(row + [""] * (width - 1))
    frame = _below_header(pd.DataFrame(rows, dtype=object))
    if delimiter == ";" and any(frame[:_SAMPLE].astype(str).stack().str.fullmatch(r"\s*-?[\d.]+,\d+\s*")):
        frame.attrs["decimal"] = ","
    return frame


def _read_workbook(path: Path, sheet: str | None) -> pd.DataFrame:
    with pd.ExcelFile(path) as book:
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, map(str, book.sheet_names))
        names = [sheet] if sheet else book.sheet_names
        sheets = pd.read_excel(book, names, header=None, dtype=object, keep_default_na=False)
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if len(filled) > 1:
        raise InputError(f"{path.name} has the sheets {listing(filled)}. Choose one with --sheet, or sheet=.")
    return _below_header(next(iter(filled.values()), pd.DataFrame()))


def _below_header(cells: pd.DataFrame) -> pd.DataFrame:
    """Skip titles, which fill fewer cells than the header does, and rows that are wholly empty."""
    if cells.empty:
        return cells
    filled = (cells.notna() & (cells != "")).sum(axis=1).to_numpy()
    widest = filled[:_SAMPLE].max()
    header = int((filled >= max(min(widest, 2), widest / 2)).argmax())
    keep = filled[header + 1 :] > 0
    names = [str(name).strip() for name in cells.iloc[header]]
    frame = cells.iloc[header + 1 :][keep].set_axis(names, axis=1).reset_index(drop=True)
    frame.attrs["empty_rows"] = int((~keep).sum())
    for position, cell in enumerate(frame.iloc[-1] if len(frame) else []):
        if _SUMMARY.fullmatch(str(cell)) and (frame.iloc[:, position] == cell).sum() == 1:
            raise InputError(f"The last row, marked {cell!r}, looks like a summary of the others. Delete it.")
    return frame


def _read_labelled(path: Path) -> pd.DataFrame:
    """Keep the codes, with their labels beside them. Declared missing values become NaN."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    frame, about = read(str(path))
    frame.attrs["value_labels"] = about.variable_value_labels
    return frame
