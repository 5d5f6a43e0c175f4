"""Whether columns are far enough from Gaussian for their higher cumulants to say anything."""

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

# A direction's cumulants must stand ten standard errors from zero. As with a weak instrument, a signal that is
# merely significant would let slight failures of independence decide the answer.
LEAST_STRENGTH = 100


def gaussian_directions(values: np.ndarray, given: np.ndarray) -> int:
    """How many orthogonal directions of the whitened residuals take part in no clear third or fourth cumulant."""
    strengths, rare = _strengths(_residuals(values, given))
    # Each direction may have twice its share of what is rare for all together.
    return int(np.sum(strengths < max(2 * rare / len(strengths), LEAST_STRENGTH)))


def gaussian_copula(values: np.ndarray, given: np.ndarray) -> bool:
    """Whether the columns could be jointly normal after a monotone transformation of each, such as a logarithm."""
    ranks = pd.DataFrame(_residuals(values, given)).rank().to_numpy()
    scores = ndtri((ranks - 0.5) / len(ranks))
    strengths, rare = _strengths(scores - scores.mean(axis=0))
    return bool(strengths.sum() < rare)


def _residuals(values: np.ndarray, given: np.ndarray) -> np.ndarray:
    return np.delete(values - values[:, given] @ np.linalg.lstsq(values[:, given], values)[0], given, axis=1)


def _strengths(values: np.ndarray) -> tuple[np.ndarray, float]:
    """The higher cumulants' squared z by direction, and the sum that one Gaussian table in 1,000 reaches."""
    (rows, size), eye = values.shape, np.eye(values.shape[1])
    white = values @ np.linalg.inv(np.linalg.cholesky(values.T @ values / rows)).T
    pairs = (white[:, :, None] * white[:, None, :]).reshape(rows, -1)
    third, fourth = white.T @ pairs / rows, (pairs.T @ pairs / rows).reshape((size,) * 4)
    fourth -= sum(np.einsum(f"{pairing}->abcd", eye, eye) for pairing in ("ab,cd", "ac,bd", "ad,bc"))
    strength = rows * (third @ third.T / 6 + fourth.reshape(size, -1) @ fourth.reshape(size, -1).T / 24)
    return np.linalg.eigvalsh(strength), chdtri(size * (size + 1) * (size + 2) * (size + 7) / 24, 0.001)
