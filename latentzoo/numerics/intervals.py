"""Summaries of draws. Every interval in the package is central and holds 95%."""

from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

TAILS = (0.025, 0.975)
Z = NormalDist().inv_cdf(TAILS[1])


def describe(draws: np.ndarray, tails: tuple[float, float] = TAILS) -> dict[str, np.ndarray]:
    """Mean, sd, lower and upper over the first axis."""
    lower, upper = np.quantile(draws, tails, axis=0)
    return {"mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1), "lower": lower, "upper": upper}


def phrase(draws: np.ndarray) -> str:
    """A scalar's posterior, for a sentence."""
    lower, upper = np.quantile(draws, TAILS)
    return f"{draws.mean():.3g} (95% interval {lower:.3g} to {upper:.3g})"


def interval_columns(
    names: Sequence[str], mean: np.ndarray, sd: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> pd.DataFrame:
    """NAME, NAME_sd, NAME_lower and NAME_upper for each name, from arrays of shape (rows, names)."""
    labels = [f"{name}{suffix}" for name in names for suffix in ("", "_sd", "_lower", "_upper")]
    return pd.DataFrame(np.stack([mean, sd, lower, upper], axis=-1).reshape(-1, len(labels)), columns=labels)


def mixture_columns(names: Sequence[str], normals: Iterable[tuple[np.ndarray, np.ndarray]]) -> pd.DataFrame:
    """`interval_columns` for a mixture over draws, from each draw's conditional mean and variance.

    The interval is that of the normal with the mixture's moments. Only one draw is held at a time.
    """
    count, mean, squares = 0, np.zeros(1), np.zeros(1)
    for count, (own_mean, own_variance) in enumerate(normals, start=1):
        step = own_mean - mean
        mean = mean + step / count
        squares = squares + own_variance + step * step * (1 - 1 / count)
    sd = np.sqrt(np.maximum(squares / count, 0))
    return interval_columns(names, mean, sd, mean - Z * sd, mean + Z * sd)


def labelled_table(draws: np.ndarray, **coords: Sequence[str]) -> pd.DataFrame:
    """One row for each cell of a quantity: its labels, then mean, sd, lower and upper."""
    labels = pd.MultiIndex.from_product(list(coords.values()), names=list(coords)).to_frame(index=False)
    return labels.assign(**describe(draws.reshape(len(draws), len(labels))))


def moments_table(draws: np.ndarray, labels: Sequence[str]) -> pd.DataFrame:
    flat = draws.reshape(len(draws), -1)
    return pd.DataFrame({"mean": flat.mean(axis=0), "sd": flat.std(axis=0)}, list(labels))


def scores_table(scores: pd.DataFrame, like: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The same of scores, by name and row, each turned to agree with `like`."""
    each = {}
    for name in names:
        is_turned = name in like and len(like) == len(scores) and scores[name].corr(like[name]) < 0
        each[name] = pd.DataFrame({"mean": -scores[name] if is_turned else scores[name], "sd": scores[f"{name}_sd"]})
    return pd.concat(each)
