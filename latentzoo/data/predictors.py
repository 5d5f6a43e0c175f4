"""Numeric and categorical predictors as one standardised matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations, product
from typing import Self

import numpy as np
import pandas as pd

from latentzoo.data.column import few_values
from latentzoo.errors import InputError, listing

MOST_LEVELS = 100
MOST_CONTRASTED = 30


@dataclass(frozen=True)
class Predictors:
    """A categorical column gives one term for each level after its first, the reference.

    In an interaction a number is measured from its `origin`: its mean or, if it has two values, the lower. So a main
    effect is that at the other column's mean or reference.
    """

    columns: list[str]
    """And interactions."""
    terms: list[str]
    sources: list[str]
    """The column or interaction behind each term."""
    center: np.ndarray
    scale: np.ndarray
    origin: dict[str, float] = field(default_factory=dict)

    @classmethod
    def learn(cls, data: pd.DataFrame, columns: Sequence[str], weights: np.ndarray | None = None) -> Self:
        plain = [name for name in columns if not interaction(name, columns)]
        for name in plain:
            count = data[name].nunique() if data[name].dtype != float else few_values(data[name], 1)
            if count < 2:
                raise InputError(f"The predictor {name!r} is constant in the rows used. Leave it out.")
            if isinstance(data[name].dtype, pd.CategoricalDtype) and count > MOST_LEVELS:
                raise InputError(
                    f"The predictor {name!r} has {count} labels, and the limit is {MOST_LEVELS}. Merge some."
                )
        numbers = {part for name in columns for part in interaction(name, columns) if data[part].dtype == float}
        origin = {
            x: float(data[x].min() if data[x].nunique() == 2 else np.average(data[x], weights=weights))
            for x in sorted(numbers)
        }
        terms = [
            (name, ":".join(each))
            for name in columns
            for each in product(*(_terms(data[x]) for x in interaction(name, columns) or [name]))
        ]
        raw = _raw(data, columns, origin)
        center = np.average(raw, axis=0, weights=weights) if terms else np.zeros(0)
        scale = np.sqrt(np.average((raw - center) ** 2, axis=0, weights=weights)) if terms else np.zeros(0)
        if unseen := [term for (_, term), spread in zip(terms, scale) if not spread > 0]:
            raise InputError(
                f"{listing(unseen)} does not vary in the rows that inform it. Merge that level with another."
            )
        learned = cls(list(columns), [term for _, term in terms], [name for name, _ in terms], center, scale, origin)
        scaled = (raw - center) / scale
        refuse_collinear(scaled.T @ scaled / len(scaled), len(scaled), learned.terms, "predictors")
        return learned

    def matrix(self, data: pd.DataFrame) -> np.ndarray:
        """Shape (rows, terms)."""
        return (_raw(data, self.columns, self.origin) - self.center) / self.scale

    def comparisons(self, data: pd.DataFrame, columns: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """The terms of `columns`, and the contrasts between their other levels: labels, and weights on the effects."""
        found: dict[str, np.ndarray] = {}
        for name in columns:
            own = np.flatnonzero(np.array(self.sources) == name)
            found |= {self.terms[k]: np.eye(len(self.terms))[k] for k in own}
            if name in data and 1 < len(own) < MOST_CONTRASTED:
                for (low, one), (high, other) in combinations(zip(data[name].cat.categories[1:], own), 2):
                    found[f"{name}[{high} vs {low}]"] = found[self.terms[other]] - found[self.terms[one]]
        return list(found), np.reshape(list(found.values()), (len(found), len(self.terms)))

    def standard_steps(self, data: pd.DataFrame) -> np.ndarray:
        """For each term, its sd or, if it has two values, the step between them."""
        raw = _raw(data, self.columns, self.origin)
        is_two_valued = np.all((raw == raw.min(axis=0)) | (raw == raw.max(axis=0)), axis=0)
        return np.where(is_two_valued, np.ptp(raw, axis=0), self.scale)


def interaction(name: str, predictors: Sequence[str]) -> list[str]:
    """Its columns if it is one, which shows in their being predictors too. Otherwise none."""
    parts = [part.strip() for part in name.split(":")]
    return parts if len(parts) > 1 and set(parts) <= set(predictors) else []


def refuse_collinear(covariance: np.ndarray, rows: int, names: Sequence[str], what: str) -> None:
    """Name the standardised columns of which one is a linear function of the others."""
    if not names:
        return
    if rows <= len(names):
        raise InputError(f"{rows} rows are too few for {len(names)} {what}. Use fewer {what}.")
    variances, directions = np.linalg.eigh(covariance)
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


def _raw(data: pd.DataFrame, columns: Sequence[str], origin: dict[str, float]) -> np.ndarray:
    def coded(name: str, zero: float = 0.0) -> np.ndarray:
        if isinstance(data[name].dtype, pd.CategoricalDtype):
            return np.eye(len(data[name].cat.categories))[data[name].cat.codes, 1:]
        return data[name].to_numpy(dtype=float)[:, None] - zero

    def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return (left[:, :, None] * right[:, None]).reshape(len(data), -1)

    blocks = [np.zeros((len(data), 0))]
    for name in columns:
        parts = [coded(part, origin.get(part, 0.0)) for part in interaction(name, columns)]
        blocks.append(reduce(products, parts) if parts else coded(name))
    return np.vstack([block.T for block in blocks]).T
