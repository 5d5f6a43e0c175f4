"""Pieces that both of IdealPoint's kernels use, each with its derivative."""

import numpy as np

from latentzoo.kernels import inlined

FAR = 1e4


@inlined
def upper_cuts(gaps: np.ndarray, first: np.ndarray) -> np.ndarray:
    """(categories): the upper end of each, centred within its column. A top category ends at FAR."""
    upper = np.empty(first[-1])
    for j in range(len(first) - 1):
        low, top = first[j], first[j + 1] - 1
        upper[low] = mean = 0.0
        for k in range(low + 1, top):
            upper[k] = upper[k - 1] + gaps[k - 2 * j - 1]
            mean += upper[k] / (top - low)
        for k in range(low, top):
            upper[k] -= mean
        upper[top] = FAR
    return upper


@inlined
def gap_gradient(d_upper: np.ndarray, first: np.ndarray, count: int) -> np.ndarray:
    d_gaps = np.empty(count)
    for j in range(len(first) - 1):
        low, top = first[j], first[j + 1] - 1
        mean = running = 0.0
        for k in range(low, top):
            mean += d_upper[k] / (top - low)
        for k in range(top - 1, low, -1):
            running += d_upper[k] - mean
            d_gaps[k - 2 * j - 1] = running
    return d_gaps


@inlined
def one_column(gaps: np.ndarray) -> np.ndarray:
    """`first` for a single column."""
    first = np.empty(2, np.int64)
    first[0], first[1] = 0, len(gaps) + 2
    return first


@inlined
def trait_noise(raw: np.ndarray, correlation: np.ndarray) -> float:
    """The trait's residual sd. Its coefficients are `raw` times this."""
    variance = 1.0
    for a in range(len(raw)):
        for b in range(len(raw)):
            variance += raw[a] * correlation[a, b] * raw[b]
    return 1 / np.sqrt(variance)


@inlined
def to_raw_gradient(d_coef: np.ndarray, d_noise: float, raw: np.ndarray, correlation: np.ndarray, noise: float) -> None:
    """Turn the gradient in the trait's coefficients into that in `raw`, in place."""
    for a in range(len(raw)):
        d_noise += d_coef[a] * raw[a]
    for a in range(len(raw)):
        d_coef[a] *= noise
        for b in range(len(raw)):
            d_coef[a] -= d_noise * noise * noise * noise * correlation[a, b] * raw[b]
