"""Spot values that are plainly codes for "no answer", such as a 99 among 1 to 5."""

import re
from itertools import takewhile

import numpy as np

_LONG = re.compile(r"9+[6-9](\.9+)?|([678])\2+")


def suspected_codes(values: np.ndarray) -> list[float]:
    """Values that look like codes and also stand far apart from all the others."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < 10:
        return []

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
