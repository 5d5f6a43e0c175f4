"""A column of times. Whatever would have to be guessed is refused."""

import re
import warnings

import numpy as np
import pandas as pd

from latentzoo.errors import InputError

_CURE = "Write times as 2024-01, 2024-01-31 or 2024-01-31 14:30."
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?"


def dates(name: str, text: pd.Series) -> pd.Series:
    """Each label, in the order of its first row, as a time in UTC."""
    if text.str.fullmatch(_CLOCK).all():
        return _clock(name, text)
    iso = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
    if iso.notna().all():
        return iso.dt.tz_localize(None)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        readings = [pd.to_datetime(text, dayfirst=first, errors="coerce", utc=True) for first in (False, True)]
    whole = [reading for reading in readings if reading.notna().all()]
    if not whole:
        best = max([iso, *readings], key=lambda reading: reading.count())
        raise InputError(f"Column {name!r} holds {text[best.isna()].iloc[0]!r}, which is not a readable date. {_CURE}")
    day = text.str.replace(_CLOCK, "", regex=True)
    if (yearless := ~day.str.contains(r"\d{4}") & (day.str.count(r"\d+|[^\W\d]{3,}") < 3)).any():
        raise InputError(f"Column {name!r} holds {text[yearless].iloc[0]!r}, whose year is not certain. {_CURE}")
    if not whole[0].equals(whole[-1]) and not re.match(r"\d{4}\D", text.iloc[0]):
        doubtful = text[whole[0] != whole[-1]].iloc[0]
        raise InputError(f"Column {name!r} holds {doubtful!r}, which may have the day or the month first. {_CURE}")
    return whole[0].dt.tz_localize(None)


def _clock(name: str, text: pd.Series) -> pd.Series:
    """Times of day are of one day if the rows follow them, or if their longest pause is the one over midnight."""
    times = pd.to_datetime("2000-01-01 " + text, format="mixed", errors="coerce")
    pauses = times.sort_values().diff()
    over_midnight = pd.Timedelta(days=1) - (times.max() - times.min())
    in_order = times.is_monotonic_increasing or times.is_monotonic_decreasing
    if times.isna().any() or (pauses.max() >= over_midnight and not in_order):
        raise InputError(f"Column {name!r} holds times of day, such as {text.iloc[0]!r}, that pass midnight. {_CURE}")
    return times


def refuse_packed(name: str, values: np.ndarray) -> None:
    """Digits such as 202012 or 0950 stand for a date or a time, and leap where a year or an hour ends."""
    distinct = np.unique(values[~np.isnan(values)])
    distinct = distinct * 100 if np.all((distinct > 1500) & (distinct < 2200)) and np.any(distinct % 1) else distinct
    if len(distinct) < 6 or np.any(abs(distinct - distinct.round()) > 1e-6):
        return
    distinct, digits = distinct.round(), len(f"{distinct[0]:.0f}")
    steps, year = np.diff(distinct), distinct // 10 ** (digits - 4)
    base, most = (10, 4) if digits == 5 else (100, 59)
    carries, usual = np.diff(distinct // base) > 0, np.median(steps)
    is_date = digits > 4 and np.all((year > 1500) & (year < 2200)) and usual < base / 2 and np.any(distinct % base)
    is_clock = digits <= 4 and distinct[-1] <= 2400 and np.all(steps[carries] == steps.min() + 40) and not carries.all()
    if (is_date or is_clock) and carries.any() and np.all(distinct % base <= most):
        before, after = distinct[carries.argmax() :][:2]
        raise InputError(
            f"Column {name!r} leaps from {before:.0f} to {after:.0f}, so its digits look like a date or a time of day. "
            f"{_CURE} If these are plain numbers, set missing={{{name!r}: []}}."
        )
