"""Increasing maps under which skewed and long-tailed parameters are nearly normal, fitted to draws.

A map has a slope of its own in each tail and on either side of the centre, and hyperbolas join them. Maps are columns
of an array: where one is centred, its value there, the distance to its outer knots, and its four slopes.
"""

import numpy as np
from scipy.special import ndtri

from latentzoo.compiler.jit import inlined

NO_MAPS = np.zeros((7, 0))
# In sds of the draws. The hyperbolas turn over this share of that distance.
KNOT = 1.2
WIDTH = 0.6
MOST_SLOPE = 4.0
# A log slope within this of 0 is taken for chance.
CHANCE = 0.08


def _ramps(x: np.ndarray) -> np.ndarray:
    """Four increasing curves that sum to x, along a new first axis. The knots are at -1, 0 and 1."""
    bent = [x, *((x - knot + np.hypot(x - knot, WIDTH)) / 2 for knot in (-1, 0, 1)), 0 * x]
    return -np.diff(bent, axis=0)


def fitted(draws: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """From normals with the mean and sd of each column of `draws`. Columns that are not free get the identity."""
    center, reach = draws.mean(axis=0), KNOT * draws.std(axis=0) + 1e-300
    ramps = _ramps(ndtri((np.arange(len(draws)) + 0.5) / len(draws)) / KNOT).T
    slopes = np.linalg.lstsq(ramps - ramps.mean(axis=0), (np.sort(draws, axis=0) - center) / reach)[0]
    logs = np.log(slopes.clip(1 / MOST_SLOPE, MOST_SLOPE)) * is_free
    slopes = np.exp(logs - logs.clip(-CHANCE, CHANCE))
    return np.vstack([center, center - reach * (ramps.mean(axis=0) @ slopes), reach, slopes])


def apply(maps: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    center, level, reach, *slopes = maps
    return level + reach * sum(map(np.multiply, slopes, _ramps((u - center) / reach)))


def undo(maps: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of shape (draws, maps), by interpolation."""
    grid = maps[0] + maps[2] * np.sinh(np.linspace(-6, 6, 601))[:, None]
    return np.transpose([np.interp(*each) for each in zip(values.T, apply(maps, grid).T, grid.T)])


@inlined
def apply_one(maps: np.ndarray, i: int, u: float) -> tuple[float, float, float]:
    """The value, the slope, and the derivative of the slope."""
    x = (u - maps[0, i]) / maps[2, i]
    value, slope, curvature = maps[3, i] * x, maps[3, i], 0.0
    for k in range(3):
        change, beyond = (maps[4 + k, i] - maps[3 + k, i]) / 2, x - (k - 1)
        root = np.sqrt(beyond * beyond + WIDTH * WIDTH)
        value, slope = value + change * (beyond + root), slope + change * (1 + beyond / root)
        curvature += change * WIDTH * WIDTH / (root * root * root)
    return maps[1, i] + maps[2, i] * value, slope, curvature / maps[2, i]
