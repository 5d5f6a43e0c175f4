"""Independent random walks, one for each subject, seen at uneven times. Each starts from a standard normal."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from latentzoo.errors import InputError


@dataclass(frozen=True)
class Walks:
    period: np.ndarray
    """Each row's, numbered from 0."""
    earlier: np.ndarray
    """The same subject's row before it, or -1."""
    gap: np.ndarray
    """The time since then, in usual steps between periods. 0 at a subject's first row."""

    @classmethod
    def of(cls, subject: pd.Series, time: pd.Series) -> Self:
        period, times = pd.factorize(time, sort=True)
        if len(times) < 2:
            raise InputError(f"{time.name!r} has one value, so nothing can move. Leave out `time`.")
        rows = pd.DataFrame({"subject": subject, "period": period, "row": range(len(period))})
        if (again := rows.duplicated(["subject", "period"])).any():
            raise InputError(
                f"{subject.name} {subject[again].iloc[0]!r} has more than one row at {time.name} "
                f"{time[again].iloc[0]}. "
                "Merge them."
            )
        earlier = rows.sort_values("period").groupby("subject", observed=True)["row"].shift(fill_value=-1).sort_index()
        elapsed = np.asarray((times - times[0]) / np.median(np.diff(times.to_numpy())), dtype=float)[period]
        return cls(period, earlier.to_numpy(), np.where(earlier < 0, 0, elapsed - elapsed[earlier]))

    @property
    def order(self) -> np.ndarray:
        return np.argsort(self.period, kind="stable")

    def variances(self, step: Any) -> Any:
        """Of each row, given the one before it."""
        return step * step * self.gap + 1.0 * (self.earlier < 0)

    def log_density(self, values: Any, step: Any) -> Any:
        """Up to a constant. Traced or not."""
        moves, variance = values - values[self.earlier] * (1.0 * (self.earlier >= 0)), self.variances(step)
        return -np.sum(moves * moves / variance + np.log(variance)) / 2

    def sums(self) -> np.ndarray:
        """The matrix that adds up the moves into values."""
        matrix = np.eye(len(self.period))
        for row in self.order[self.earlier[self.order] >= 0]:
            matrix[row] += matrix[self.earlier[row]]
        return matrix

    def conditional(self, normals: Any, step: Any, guess: np.ndarray, precision: np.ndarray) -> tuple[Any, Any]:
        """The values that standard normals stand for, given a normal `guess` at each, and the log Jacobian.

        This is forward filtering and backward sampling. Leading axes are kept.
        """
        variance, (mean, left, values) = self.variances(step), (dict[int, Any]() for _ in range(3))
        for row in self.order:
            before = self.earlier[row]
            prior = variance[..., [row]] + left.get(before, 0.0)
            left[row] = 1 / (1 / prior + precision[row])
            mean[row] = left[row] * (mean.get(before, 0.0) / prior + precision[row] * guess[row])
        for row in self.order[::-1]:
            values[row] = mean[row] + left[row] ** 0.5 * normals[..., [row]]
            if (before := self.earlier[row]) >= 0:
                gain = left[before] / (left[before] + variance[..., [row]])
                mean[before], left[before] = (
                    mean[before] + gain * (values[row] - mean[before]),
                    left[before] * (1 - gain),
                )
        return np.concatenate([values[row] for row in sorted(values)], axis=-1), np.sum(np.log(list(left.values()))) / 2
