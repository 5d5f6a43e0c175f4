"""A factor's density from Kotlarski's identity, which assumes no law for it or for the errors."""

import numpy as np


def density(
    values: np.ndarray, first: np.ndarray, loadings: np.ndarray, factor: int, correlated: bool, x: np.ndarray
) -> np.ndarray:
    """`first` marks the columns of one block. U comes from those, V from the rest, and they share only `factor`.

    Then (log phi)'(t) = i E[V exp(itU)] / E[exp(itU)]. The ratio is unstable where its denominator is
    near zero, so the inversion tapers off before that, which smooths the density.
    """
    values = values[~np.isnan(values).any(axis=1)][:20_000]
    if len(values) < 50:
        return np.full(len(x), np.nan)

    def combination(columns: np.ndarray, alone: bool) -> np.ndarray:
        """The least variable one with loading 1 on the factor and, if `alone`, 0 on the others."""
        own = loadings[columns] if alone else loadings[columns][:, [factor]]
        weighted = np.linalg.solve(np.atleast_2d(np.cov(values[:, columns].T)), own)
        return values[:, columns] @ (weighted @ np.linalg.pinv(own.T @ weighted))[:, factor if alone else 0]

    u, v = combination(first, correlated), combination(~first, True)
    t = np.linspace(0, 8, 161)
    waves = np.exp(1j * np.outer(t, u))
    characteristic = waves.mean(axis=1)
    stop = max(int(np.argmax(np.append(abs(characteristic) < 2 / np.sqrt(len(u)), True))), 3)
    slope = 1j * (waves[:stop] @ v) / len(v) / characteristic[:stop]
    phi = np.exp(t[1] * (np.cumsum(slope) - (slope + slope[0]) / 2))
    weight = np.minimum(2 * (1 - t[:stop] / t[stop - 1]), 1) * np.where(t[:stop] > 0, 1, 0.5)
    return (np.exp(-1j * np.outer(x, t[:stop])) @ (weight * phi)).real * t[1] / np.pi
