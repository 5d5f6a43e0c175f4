"""Continuous measured columns as one standardised matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from latentzoo.data.column import as_numbers, few_values
from latentzoo.errors import InputError, listing
from latentzoo.numerics.pairwise import mean_and_sd


@dataclass(frozen=True)
class Scaling:
    names: list[str]
    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, data: pd.DataFrame, names: Sequence[str], what: str) -> Self:
        """Refuses a column that is constant, or that copies another. `what` is the user's word for them."""
        for name in names:
            if few_values(data[name], 1) < 2:
                raise InputError(f"The {what} {name!r} is constant in the rows used. Leave it out.")
        learned = cls(list(names), *np.reshape([mean_and_sd(as_numbers(data[name])) for name in names], (-1, 2)).T)
        first = pd.DataFrame(learned.matrix(data.head(500))).corr(min_periods=12).to_numpy()
        for pair in np.argwhere(np.triu(abs(first) > 1 - 1e-10, 1)):
            if abs(pd.DataFrame(learned.matrix(data)[:, pair]).corr().iloc[0, 1]) > 1 - 1e-10:
                twins = listing(names[j] for j in pair)
                raise InputError(f"The {what}s {twins} are copies, up to units. Leave one of them out.")
        return learned

    def matrix(self, data: pd.DataFrame) -> np.ndarray:
        """Shape (rows, columns), NaN where missing."""
        values = np.empty((len(self.names), len(data)))
        for row, name, center, scale in zip(values, self.names, self.center, self.scale):
            row[:] = (as_numbers(data[name]) - center) / scale
        return values.T

    def restore(self, values: np.ndarray) -> np.ndarray:
        return self.center + self.scale * values

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center) / self.scale
