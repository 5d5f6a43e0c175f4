"""Whatever the user passes as data, as a pandas frame of raw cells."""

import gzip
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow

from latentzoo.data import formats
from latentzoo.data.sheets import read_delimited, read_workbook
from latentzoo.errors import InputError


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a pandas or Polars frame, an Arrow table, a dict of columns or a path."""
    if isinstance(data, str | os.PathLike):
        return read_table(data)
    if not isinstance(data, pd.DataFrame) and hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        data = _from_arrow(data.to_arrow() if hasattr(data, "to_arrow") else pyarrow.table(data))
    if not isinstance(data, pd.DataFrame | dict):
        raise InputError(f"The data must be a data frame or the path of a file, not {type(data).__name__}.")
    frame = pd.DataFrame(data)
    if frame.columns.nlevels > 1:
        raise InputError("The data's columns are a MultiIndex. Join its levels into one name for each column.")
    frame = frame.rename(columns=str)
    for position, kind in enumerate(frame.dtypes):
        if isinstance(kind, pd.ArrowDtype) and pyarrow.types.is_dictionary(kind.pyarrow_dtype):
            frame.isetitem(position, _from_arrow(pyarrow.table({"": frame.iloc[:, position].array})).iloc[:, 0].array)
    frame.attrs = getattr(data, "attrs", {})
    return frame


def _from_arrow(table: pyarrow.Table) -> pd.DataFrame:
    """Arrow lists unordered categories as they occur. They are sorted, as pandas does, unless pandas listed them."""
    frame = table.to_pandas()
    for name, column in frame.select_dtypes("category").items():
        if not (column.cat.ordered or table.schema.pandas_metadata):
            frame[name] = column.cat.reorder_categories(column.cat.categories.sort_values())
    return frame


def read_table(path: str | os.PathLike, sheet: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    """Read a data file as the command line does. Its cells are interpreted later, by the model.

    Args:
        path: Its suffix tells the format.
        sheet: Of a workbook that has several.
        encoding: Of the text, such as "cp1252". By default UTF-8, or what the file declares.

    Returns:
        The file's rows and columns.

    Raises:
        InputError: If the file is absent, damaged or ambiguous.
    """
    from pyarrow import feather, parquet

    path = Path(path)
    readers: dict[str | None, Callable[[], pd.DataFrame]] = {
        "text": lambda: read_delimited(path.read_bytes().decode(encoding or "utf-8"), path.name),
        "gzipped text": lambda: read_delimited(
            gzip.decompress(path.read_bytes()).decode(encoding or "utf-8"), path.name
        ),
        "Excel": lambda: read_workbook(path, sheet),
        "Parquet": lambda: _from_arrow(parquet.read_table(path)),
        "Feather": lambda: _from_arrow(feather.read_table(path)),
        "Stata": lambda: _read_labelled("dta", path, encoding),
        "SPSS": lambda: _read_labelled("sav", path, encoding),
        "SAS": lambda: _read_labelled("sas7bdat", path, encoding),
        "SAS transport": lambda: _read_labelled("xport", path, encoding),
    }
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    if not (reader := readers.get(formats.format_of(path))):
        raise InputError(f"{path.name} is not of a kind that can be read. Save it as {formats.described()}.")
    try:
        frame = reader() if path.stat().st_size else pd.DataFrame()
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path.name} is not {encoding or 'UTF-8'} text. Save it again as 'CSV UTF-8', or name its encoding, as in "
            "--encoding cp1252 or lz.read_table(path, encoding='cp1252')."
        ) from error
    except Exception as error:  # Each format's library has its own exceptions for a damaged file.
        raise InputError(f"{path.name} cannot be read: {str(error).strip()}") from error
    if frame.empty:
        raise InputError(f"{path.name} is empty: it needs a header and at least one row of data.")
    return as_frame(frame)


def _read_labelled(kind: str, path: Path, encoding: str | None) -> pd.DataFrame:
    """Keep the codes, with their labels beside them. Declared missing values become NaN."""
    import pyreadstat

    frame, about = getattr(pyreadstat, f"read_{kind}")(str(path), encoding=encoding)
    frame.attrs["value_labels"] = about.variable_value_labels
    return frame
