"""Continuous measured columns as one standardised matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from latentzoo.data.column import as_numbers
from latentzoo.errors import InputError, listing


@dataclass(frozen=True)
class Scaling:
    names: list[str]
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, data: pd.DataFrame, names: Sequence[str], what: str) -> Self:
        """Refuses a column that is constant, or that copies another. `what` is the user's word for them."""
        for name in names:
            if data[name].nunique() < 2:
                raise InputError(f"The {what} {name!r} is constant in the rows used. Leave it out.")
        values = _numbers(data, names)
        learned = cls(list(names), np.nanmean(values, axis=0), np.nanstd(values, axis=0))
        scaled = pd.DataFrame((values - learned.center) / learned.scale)
        for pair in np.argwhere(np.triu(abs(scaled.head(500).corr(min_periods=12).to_numpy()) > 1 - 1e-10, 1)):
            if abs(scaled[pair].corr().iloc[0, 1]) > 1 - 1e-10:
                twins = listing(names[j] for j in pair)
                raise InputError(f"The {what}s {twins} are copies, up to units. Leave one of them out.")
        return learned

    def matrix(self, data: pd.DataFrame) -> np.ndarray:
        """Shape (rows, columns), NaN where missing."""
        return self.standardise(_numbers(data, self.names))

    def restore(self, values: np.ndarray) -> np.ndarray:
        return self.center + self.scale * values

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center) / self.scale


def _numbers(data: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    return np.array([as_numbers(data[name]) for name in names]).reshape(len(names), len(data)).T.copy()
