"""Numeric and categorical predictors as one standardised matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from latentzoo.errors import InputError, listing

MOST_LEVELS = 100


@dataclass(frozen=True)
class Predictors:
    """A categorical column gives one term for each level after its first, the reference."""

    columns: list[str]
    terms: list[str]
    sources: list[str]
    """The column behind each term."""
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, data: pd.DataFrame, columns: Sequence[str], weights: np.ndarray | None = None) -> Self:
        for name in columns:
            count = data[name].nunique()
            if count < 2:
                raise InputError(f"The predictor {name!r} is constant in the rows used. Leave it out.")
            if isinstance(data[name].dtype, pd.CategoricalDtype) and count > MOST_LEVELS:
                raise InputError(
                    f"The predictor {name!r} has {count} labels, and the limit is {MOST_LEVELS}. Merge some."
                )
        terms = [(name, term) for name in columns for term in _terms(data[name])]
        raw = _raw(data, columns)
        center = np.average(raw, axis=0, weights=weights) if terms else np.zeros(0)
        scale = np.sqrt(np.average((raw - center) ** 2, axis=0, weights=weights)) if terms else np.zeros(0)
        if unseen := [term for (_, term), spread in zip(terms, scale) if not spread > 0]:
            raise InputError(
                f"{listing(unseen)} does not vary in the rows that inform it. Merge that level with another."
            )
        learned = cls(list(columns), [term for _, term in terms], [name for name, _ in terms], center, scale)
        refuse_collinear((raw - center) / scale, learned.terms, "predictors")
        return learned

    def matrix(self, data: pd.DataFrame) -> np.ndarray:
        """Shape (rows, terms)."""
        return (_raw(data, self.columns) - self.center) / self.scale


def refuse_collinear(centered: np.ndarray, names: Sequence[str], what: str) -> None:
    """Name the standardised columns of which one is a linear function of the others."""
    if not names:
        return
    if len(centered) <= len(names):
        raise InputError(f"{len(centered)} rows are too few for {len(names)} {what}. Use fewer {what}.")
    variances, directions = np.linalg.eigh(centered.T @ centered / len(centered))
    if not variances[0] > 1e-10:
        tied = [name for name, weight in zip(names, directions[:, 0]) if not abs(weight) < 1e-4]
        raise InputError(
            f"The {what} {listing(tied)} are collinear: one follows from the others. Leave one of them out."
        )


def _terms(column: pd.Series) -> list[str]:
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return [str(column.name)]
    reference, *others = column.cat.categories
    return [f"{column.name}[{level} vs {reference}]" for level in others]


def _raw(data: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    blocks = [np.zeros((len(data), 0))]
    for name in columns:
        if isinstance(data[name].dtype, pd.CategoricalDtype):
            blocks.append(np.eye(len(data[name].cat.categories))[data[name].cat.codes, 1:])
        else:
            blocks.append(data[name].to_numpy(dtype=float)[:, None])
    return np.hstack(blocks)
