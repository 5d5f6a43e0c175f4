"""What the text in a column means: numbers, dates or labels."""

import re
import unicodedata
import warnings
from numbers import Real

import numpy as np
import pandas as pd

from latentzoo.errors import InputError

_GROUPED = {mark: rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+" for mark in ".,"}
_TRUTH = {"false": 0.0, "true": 1.0}


def label(value: object) -> str:
    """A cell as trimmed text. Whole numbers are spelled alike whatever their type."""
    if isinstance(value, Real) and not isinstance(value, bool | int | np.integer):
        return str(int(float(value))) if float(value).is_integer() else str(value)
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def key(value: object) -> str:
    """What two spellings of one label or header have in common."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", label(value).casefold())


def numbers(name: str, text: pd.Series, decimal: str | None) -> pd.Series:
    """Each label as a number, or NaN. `decimal` is the mark that the rest of the file uses, if known."""
    text = text.str.replace("\N{MINUS SIGN}", "-").str.replace(r"(?<=\d)[ '](?=\d{3}\b)", "", regex=True)
    numeric = text[text.str.fullmatch(r"[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?")]
    marked = numeric[numeric.str.contains("[.,]")]
    # "1,234" can be read either way; "1,23" and "1.234,5" cannot.
    doubtful = marked.str.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    commas = marked.str.contains(r",[^.,]*$") & ~marked.str.fullmatch(_GROUPED[","])
    if commas.any() or (marked.str.fullmatch(_GROUPED["."]) & ~doubtful).any():
        decimal = ","
    elif not doubtful.all():
        decimal = "."
    elif len(marked) and (marked.str.contains(",") != (decimal == ",")).any():
        raise InputError(
            f"Column {name!r} holds {marked.iloc[0]!r}, where the mark may separate thousands or decimals. "
            "Save the numbers without thousands separators, and with a decimal point."
        )
    point, thousands = (",", ".") if decimal == "," else (".", ",")
    grouped = text.str.fullmatch(rf"{_GROUPED[thousands]}(?:\{point}\d*)?")
    text = text.mask(grouped, text.str.replace(thousands, "")).str.replace(point, ".")
    return pd.to_numeric(text, errors="coerce").astype(float).fillna(text.str.lower().map(_TRUTH))


def dates(name: str, text: pd.Series) -> pd.Series:
    """Each label as a time in UTC. Day and month are never guessed."""
    iso = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if iso.notna().all():
        return iso.dt.tz_localize(None)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        readings = [pd.to_datetime(text, dayfirst=first, errors="coerce", utc=True) for first in (False, True)]
    whole = [reading for reading in readings if reading.notna().all()]
    if not whole:
        best = max([iso, *readings], key=lambda reading: reading.count())
        raise InputError(
            f"Column {name!r} holds {text[best.isna()].iloc[0]!r}, which is not a readable date or number. "
            "Write dates as 2024-01-31 or 2024-01-31 14:30."
        )
    if not whole[0].equals(whole[-1]) and not re.match(r"\d{4}\D", text.iloc[0]):
        raise InputError(
            f"Column {name!r} holds {text[whole[0] != whole[-1]].iloc[0]!r}, which may have the day or the "
            "month first. Write dates as 2024-01-31."
        )
    return whole[0].dt.tz_localize(None)
