"""Times as numbers, the waves and the trend that are functions of them, and durations in words."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from latentzoo.errors import InputError
from latentzoo.numerics.pairwise import standardised

HOURS = {
    "years": 8766.0,
    "months": 730.5,
    "weeks": 168.0,
    "days": 24.0,
    "hours": 1.0,
    "minutes": 1 / 60,
    "seconds": 1 / 3600,
}
MOST_HARMONICS = 6


def as_number(column: pd.Series) -> np.ndarray:
    """Dates count in hours."""
    elapsed = (column - pd.Timestamp("2000")) / pd.Timedelta(hours=1) if column.dtype.kind == "M" else column
    return elapsed.to_numpy(dtype=float)


def harmonics(seasons: Sequence[float | str], is_dated: bool, step: float, span: float) -> list[float]:
    """The periods of the seasons' waves, none shorter than two steps."""
    found: dict[float, None] = {}
    for season in seasons:
        period = _hours(season) if isinstance(season, str) else float(season)
        if isinstance(season, str) != is_dated:
            raise InputError(
                f'`season` has {season!r}. For dates give a period such as "1D" or "1Y", and for numbers a number.'
            )
        if not 2 * step <= 1.02 * period <= 1.02 * span:
            raise InputError(f"The season {season!r} must last at least two steps, and no longer than the series.")
        found |= {round(period / k, 9): None for k in range(1, MOST_HARMONICS + 1) if period / k >= 1.95 * step}
    return list(found)


def _hours(text: str) -> float:
    count, unit = text.strip().rstrip("YMQ"), text.strip()[-1:]
    try:
        if unit in "YMQ":
            return float(count or 1) * HOURS["months"] * {"Y": 12, "Q": 3, "M": 1}[unit]
        return pd.Timedelta(text) / pd.Timedelta(hours=1)
    except (ValueError, KeyError) as error:
        raise InputError(
            f'The season {text!r} is not a period. Write it like "12h", "1D", "1W", "1M" or "1Y".'
        ) from error


def duration_unit(hours: float) -> tuple[str, float]:
    """The longest unit of which this is at least two, and its hours."""
    return next(((name, size) for name, size in HOURS.items() if hours >= 2 * size), ("seconds", HOURS["seconds"]))


def following(times: pd.Series, steps: int) -> pd.Series:
    """The next times at a series' usual step, which for dates may be a calendar's."""
    times = times.sort_values()
    if times.dtype.kind == "M" and (frequency := pd.DatetimeIndex(times.tail(12), freq="infer").freq):
        return pd.Series(pd.date_range(times.iloc[-1], periods=steps + 1, freq=frequency)[1:])
    return pd.Series(times.iloc[-1] + times.diff().median() * np.arange(1, steps + 1))


def cycle(values: np.ndarray, times: pd.Series) -> float | str | None:
    """As a `season`, the lag at which the changes of sorted columns clearly repeat, if there is one."""
    changes, lags = standardised(np.diff(values, axis=0)), np.arange(3, min(len(values) // 3, 200))
    repeats = np.array([np.mean(changes[lag:] * changes[:-lag]) for lag in lags])
    if repeats.max(initial=0) < 0.3:
        return None
    period = float(lags[np.argmax(repeats > 0.85 * repeats.max())] * np.median(np.diff(as_number(times))))
    return f"{period:g}h" if times.dtype.kind == "M" else period
