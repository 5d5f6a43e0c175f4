"""Spot values that cannot belong with the others: typing errors, and codes for "no answer"."""

import re
from itertools import combinations, takewhile

import numpy as np

# A gap of this many times the range of the other values sets a value apart, whatever it looks like.
GAP = 5
_LONG = re.compile(r"9+[6-9](\.9+)?|([678])\2+")


def standing_apart(values: np.ndarray) -> list[float]:
    """Those beyond a wide gap at either end or, failing that, those that look like codes beyond a narrower one."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < 10:
        return []
    gaps, before = np.diff(distinct, prepend=-np.inf, append=np.inf), np.append(0, np.cumsum(counts))
    found: list[float] = []
    for low, high in combinations(np.sort(np.argpartition(-gaps, min(7, len(distinct)))[:8]), 2):
        rest, rows = distinct[low:high], before[high] - before[low]
        is_bulk = 2 * rows > before[-1] or (2 * len(rest) > len(distinct) and 10 * rows > before[-1])
        if len(rest) > 1 and is_bulk and min(gaps[low], gaps[high]) > GAP * (rest[-1] - rest[0]):
            found = max(found, np.setdiff1d(distinct, rest).tolist(), key=len)
    return found or _codes(distinct, counts)


def _codes(distinct: np.ndarray, counts: np.ndarray) -> list[float]:
    """Such as a 9 after a scale of 1 to 5, or a -99 among incomes."""

    def is_long(value: float) -> bool:
        return bool(_LONG.fullmatch(f"{abs(value):.12g}"))

    high = len(list(takewhile(lambda x: x in (7, 8, 9) or (x > 0 and is_long(x)), distinct[::-1])))
    low = len(list(takewhile(lambda x: x < 0 and (x in range(-9, 0) or is_long(x)), distinct)))
    found: list[float] = []
    for n in range(min(high, len(distinct) - low - 2), 0, -1):
        rest, code = distinct[low:-n], distinct[-n]
        gap = code - rest[-1]
        if is_long(code):
            apart = gap > 2 * (rest[-1] - rest[0])
        else:
            # A rating scale ends abruptly, where a count thins out and may skip a value or two.
            scale = np.array_equal(rest, np.arange(rest[0], rest[-1] + 1)) and counts[-n - 1] >= 5
            apart = scale and (gap >= 3 or (gap == 2 and counts[-n:].sum() >= 5))
        if apart:
            found += distinct[-n:].tolist()
            distinct = distinct[:-n]
            break
    for n in range(min(low, len(distinct) - 2), 0, -1):
        rest, code = distinct[n:], distinct[n - 1]
        gap = rest[0] - code
        if is_long(code):
            apart = gap > 2 * (rest[-1] - rest[0]) or rest[0] >= 0
        else:
            mirrored = np.array_equal(distinct, -distinct[::-1])
            apart = rest[0] >= 0 and gap >= 2 and np.all(rest % 1 == 0) and not mirrored
        if apart:
            return distinct[:n].tolist() + found
    return found
