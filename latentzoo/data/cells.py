"""What the text in a column means as numbers, and when two spellings are one label."""

import re
import unicodedata
from numbers import Real

import numpy as np
import pandas as pd

from latentzoo.errors import InputError, listing

_GROUPED = {mark: rf"[-+]?[1-9]\d{{0,2}}(?:\{mark}\d{{3}})+" for mark in ".,"}
_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?(?i:inf(?:inity)?)"
_UNIT = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|%|USD|EUR|GBP|CHF|JPY)"
_SPACE = "[ '\u2019]"
_TRUTH = {"false": 0.0, "true": 1.0}
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def label(value: object) -> str:
    """A cell as trimmed text. Whole numbers are spelled alike whatever their type."""
    if isinstance(value, Real) and not isinstance(value, bool | int | np.integer):
        return str(int(float(value))) if float(value).is_integer() else str(value)
    return " ".join(unicodedata.normalize("NFC", str(value)).replace("\u200b", "").replace("\ufeff", "").split())


def key(value: object) -> str:
    """What two spellings of one label or header have in common."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", label(value)).translate(_STRAIGHT).casefold())


def plain_numbers(text: pd.Series) -> pd.Series:
    """Those written as Python writes them, and NaN for the rest."""
    return text.where(text.str.fullmatch(_PLAIN)).astype(float)


def numbers(name: str, text: pd.Series, decimal: str | None) -> pd.Series:
    """Each label as a number, or NaN. `decimal` is the mark that the rest of the file uses, if known."""
    if text.str.fullmatch(r"[-\d.]*").all() and not text.str.contains(r"\..*\.").any():
        _decimal_mark(name, text, decimal)
        return plain_numbers(text)
    text = text.str.normalize("NFKC").str.replace("[\N{MINUS SIGN}\N{EN DASH}]", "-", regex=True)
    text = _without_unit(name, text).str.replace(r"^\(([\d.,]+)\)$", r"-\1", regex=True)
    spaced = text.str.fullmatch(rf"[-+]?\d{{1,3}}(?:{_SPACE}\d{{3}})+(?:[.,]\d*)?")
    text = text.mask(spaced, text.str.replace(_SPACE, "", regex=True))
    point = _decimal_mark(name, text[text.str.fullmatch(r"[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?")], decimal)
    thousands = "." if point == "," else ","
    grouped = text.str.fullmatch(rf"{_GROUPED[thousands]}(?:\{point}\d*)?")
    text = text.mask(grouped, text.str.replace(thousands, "")).str.replace(point, ".")
    return plain_numbers(text).fillna(text.str.lower().map(_TRUTH).astype(float))


def _without_unit(name: str, text: pd.Series) -> pd.Series:
    """65% is 65, and so is $65, as long as all the column's numbers but zero have the same unit."""
    amount = text.str.fullmatch(rf"[-+(]?\s*{_UNIT}?\s*[-+(]?\d[\d.,' ]*{_UNIT}?\)?")
    units = text[amount & ~text.str.fullmatch("[0.,]+")].str.extract(f"({_UNIT})", expand=False).fillna("")
    if units.nunique() > 1:
        examples = listing(text[units.drop_duplicates().index])
        raise InputError(f"Column {name!r} holds {examples}, in different units. Write all its numbers in one.")
    return text.mask(amount, text.str.replace(rf"\s*{_UNIT}\s*", "", regex=True))


def _decimal_mark(name: str, numeric: pd.Series, decimal: str | None) -> str:
    """The column's own cells decide: "1,234" can be read either way, but "1,23" and "1.234,5" cannot."""
    marked = numeric[numeric.str.contains("[.,]")]
    doubtful = marked.str.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    commas = marked.str.contains(r",[^.,]*$") & ~marked.str.fullmatch(_GROUPED[","])
    if commas.any() or (marked.str.fullmatch(_GROUPED["."]) & ~doubtful).any():
        return ","
    if marked.empty or not doubtful.all():
        return "."
    # Beside whole hundreds, 2.405 is more likely the next thousands than a fraction.
    whole = plain_numbers(numeric.drop(marked.index)).abs().median()
    small = plain_numbers(marked.str.replace(",", ".")).abs().median()
    if (marked.str.contains(",") != (decimal == ",")).any() or whole > 10 * small:
        raise InputError(
            f"Column {name!r} holds {marked.iloc[0]!r}, where the mark may separate thousands or decimals. "
            "Save the numbers without thousands separators, and with a decimal point."
        )
    return decimal or "."


def split_limits(raw: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Cells such as "<0.5" without their signs, and -1, 0 or 1 for each cell. Labels such as "<18" among words stay."""
    text = raw.astype(str).str.strip()
    sign = text.str.extract(r"^([<>≤≥])=?\s*[-+]?[\d.,]+(?:[eE][-+]?\d+)?$", expand=False)
    if (
        sign.isna().all()
        or isinstance(raw.dtype, pd.CategoricalDtype)
        or not text.str.fullmatch(r"[-+]?[\d.,]*\d").any()
    ):
        return raw, pd.Series(0.0, raw.index)
    bare = raw.astype(object).mask(sign.notna(), text.str.lstrip("<>≤≥= "))
    return bare, sign.map({"<": -1.0, "≤": -1.0, ">": 1.0, "≥": 1.0}).astype(float).fillna(0)
