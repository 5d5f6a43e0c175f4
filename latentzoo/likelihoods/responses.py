"""How a column shows a normal propensity: as it is, or as the category between two cutpoints that it falls in.

    normal:  column = center + scale * (mean + sd * error)
    graded:  P(column > its k-th value) = Phi((mean - cut[k]) / sd)

The PyMC variable, the random draw and the probabilities are here. `cells.py` holds the compiled density.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from latentzoo.data.cells import label
from latentzoo.data.column import MOST_CATEGORIES, as_numbers, few_values
from latentzoo.data.columns import limit_sides
from latentzoo.errors import InputError, listing
from latentzoo.numerics.intervals import TAILS, Z
from latentzoo.numerics.pairwise import mean_and_sd


@dataclass(frozen=True)
class Response:
    name: str
    values: list[float] = field(default_factory=list)
    """Of a graded column, those that occur, from low to high. A normal column has none."""
    labels: list[str] = field(default_factory=list)
    center: float = 0.0
    scale: float = 1.0
    below: float | None = None
    above: float | None = None
    """Of a normal column, the limits at which it is censored."""

    @classmethod
    def normal(cls, column: pd.Series) -> Self:
        center, scale = mean_and_sd(as_numbers(column))
        return cls(str(column.name), center=center, scale=scale)

    @classmethod
    def graded(cls, column: pd.Series) -> Self:
        numbers = as_numbers(column)
        values = np.unique(numbers[~np.isnan(numbers)])
        fractional = np.any(values % 1 != 0) and len(values) > max(5, column.count() / 3)
        if len(values) > MOST_CATEGORIES or fractional:
            raise InputError(
                f"Column {column.name!r} has {len(values)} different values, so it looks continuous. Items and "
                f"ordinal outcomes take at most {MOST_CATEGORIES} ordered categories: bin it, or leave it out."
            )
        return cls(str(column.name), values.tolist(), _labels(column, numbers, values))

    @classmethod
    def learn(cls, column: pd.Series, family: str | None = None) -> Self:
        """By default two values are binary, ordered labels are ordinal, and other numbers are normal."""
        if (distinct := few_values(column, 2)) < 2:
            raise InputError(f"The outcome {column.name!r} is constant, so nothing can explain it. Leave it out.")
        if family == "binary" and distinct > 2:
            raise InputError(
                f'The outcome {column.name!r} has {column.nunique()} values, so `family` cannot be "binary".'
            )
        is_graded = family != "normal" and (family or distinct == 2 or isinstance(column.dtype, pd.CategoricalDtype))
        return cls.graded(column) if is_graded else cls.normal(column)

    def censored_at(self, limits: Mapping[str, float], data: pd.DataFrame) -> Self:
        """`limits` has "below", "above" or both."""
        found = replace(self, below=limits.get("below"), above=limits.get("above"))
        if self.is_graded or (Responses([found]).censor(data)[1] == 0).sum() - data[self.name].isna().sum() < 4:
            raise InputError(
                f"{self.name!r} cannot be censored at {dict(limits)}: it needs to be normal, with four values inside."
            )
        return found

    @property
    def is_graded(self) -> bool:
        return bool(self.values)

    @property
    def family(self) -> str:
        if not self.values:
            return "normal" if self.below is None and self.above is None else "censored"
        return "binary" if len(self.values) == 2 else "ordinal"

    @property
    def limits(self) -> np.ndarray:
        """On the standardised scale."""
        ends = -np.inf if self.below is None else self.below, np.inf if self.above is None else self.above
        return (np.array(ends) - self.center) / self.scale

    def encode(self, data: pd.DataFrame) -> np.ndarray:
        """Standardised values, or categories from 0, with NaN where missing."""
        numbers = as_numbers(data[self.name])
        if not self.is_graded:
            return (numbers - self.center) / self.scale
        codes = np.searchsorted(self.values, numbers).clip(max=len(self.values) - 1)
        if (unseen := (np.take(self.values, codes) != numbers) & ~np.isnan(numbers)).any():
            raise InputError(
                f"Column {self.name!r} holds {listing(_labels(data[self.name], numbers, np.unique(numbers[unseen])))}, "
                f"which the fit never saw: its rows had only {listing(self.labels, MOST_CATEGORIES)}. Leave those "
                "cells "
                "blank, or refit with these rows."
            )
        return np.where(np.isnan(numbers), np.nan, codes)

    def decode(self, propensity: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """The cells, in the data's units, that propensities with their errors give."""
        if self.is_graded:
            return np.take(self.values, np.sum(propensity > cuts[:, None], axis=0))
        return np.clip(self.center + self.scale * propensity, self.below, self.above)

    def marginal_cuts(self, codes: np.ndarray) -> np.ndarray:
        """The normal quantiles that split the column as its cells do."""
        counts = np.bincount(codes[codes >= 0].astype(int), minlength=len(self.values)) + 0.5
        return ndtri(np.cumsum(counts)[:-1] / counts.sum())

    def normal_summary(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Mean, sd and bounds of a new cell."""
        center, sd = self.center + self.scale * mean, self.scale * np.sqrt(variance)
        return np.array([center, sd, center - Z * sd, center + Z * sd])

    def binary_summary(
        self, chance: np.ndarray, square: np.ndarray, mean: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        """The same of the expected value, from the probability's first two moments and those of its probit."""
        low, span = self.values[0], self.values[1] - self.values[0]
        lower, upper = ndtr(mean - Z * np.sqrt(variance)), ndtr(mean + Z * np.sqrt(variance))
        sd, bounds = np.sqrt(np.maximum(square - chance**2, 0)), (np.minimum(lower, chance), np.maximum(upper, chance))
        return np.array([low + span * chance, span * sd, *(low + span * bound for bound in bounds)])

    def ordinal_summary(self, chances: np.ndarray) -> np.ndarray:
        """The same of a new cell, from the (rows, categories) probabilities."""
        values = np.array(self.values)
        mean = chances @ values
        lower, upper = (values[(np.cumsum(chances, axis=1)[:, :-1] < tail).sum(axis=1)] for tail in TAILS)
        sd = np.sqrt(np.maximum(chances @ values**2 - mean**2, 0))
        return np.array([mean, sd, np.minimum(lower, mean), np.maximum(upper, mean)])


def _labels(column: pd.Series, numbers: np.ndarray, values: np.ndarray) -> list[str]:
    return [label(column.iloc[np.argmax(numbers == value)]) for value in values]


def category_chances(above: np.ndarray, axis: int) -> np.ndarray:
    """From the probabilities of exceeding each cut."""
    return -np.diff(above, axis=axis, prepend=1, append=0)


@dataclass(frozen=True)
class Responses:
    """Several columns, whose cutpoints lie end to end."""

    columns: list[Response]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def cut_edges(self) -> np.ndarray:
        return np.cumsum([0, *(max(len(column.values) - 1, 0) for column in self.columns)])

    @property
    def gap_labels(self) -> list[str]:
        """The inner categories, whose widths are the parameters."""
        return [f"{column.name}={label}" for column in self.columns for label in column.labels[1:-1]]

    def cuts(self, gaps: Any) -> Any:
        """From those widths. Each column's cuts sum to zero. For arrays, traced or not, and tensors."""
        index, weight = self._centering
        if not weight.size:
            return np.zeros((*gaps.shape[:-1], len(weight)))
        return (gaps[..., index] * weight).sum(axis=-1)

    def labelled_cuts(self, gaps: np.ndarray, dimension: str) -> tuple[np.ndarray, dict[str, list[str]]]:
        """The draws and coordinates of the ordinal columns' cuts."""
        ordinal = Responses([column for column in self.columns if column.family == "ordinal"])
        labels = [f"{column.name} > {label}" for column in ordinal.columns for label in column.labels[:-1]]
        return ordinal.cuts(gaps), {dimension: labels}

    @cached_property
    def _centering(self) -> tuple[np.ndarray, np.ndarray]:
        """For each cut, the places of its column's gaps, and their weights."""
        counts = np.diff(self.cut_edges)
        column, step = np.repeat(np.arange(len(counts)), counts), np.arange(max(counts.max(initial=0) - 1, 0))
        count, place = counts[column, None], (np.arange(len(column)) - self.cut_edges[column])[:, None]
        first, inside = np.cumsum([0, *np.maximum(counts - 1, 0)])[column, None], step < count - 1
        return (first + step) * inside, ((step < place) - (count - 1 - step) / count) * inside

    def with_cuts(self, cuts: np.ndarray) -> Iterator[tuple[Response, np.ndarray]]:
        return ((column, cuts[..., start:end]) for column, (start, end) in zip(self.columns, pairwise(self.cut_edges)))

    def encode(self, data: pd.DataFrame) -> np.ndarray:
        """Shape (rows, columns)."""
        return np.array([column.encode(data) for column in self.columns]).reshape(-1, len(data)).T

    def censor(self, data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The encoded cells within their limits, and -1 or 1 for those that lie below or above their value."""
        encoded, (low, high) = self.encode(data), np.transpose([column.limits for column in self.columns])
        written = np.transpose([limit_sides(data, name) for name in self.names]) * ~np.isnan(encoded)
        # Where cells give their own limits, a plain number is a value, even if it lies beyond another cell's limit.
        low, high = np.where((written < 0).any(axis=0), -np.inf, low), np.where((written > 0).any(axis=0), np.inf, high)
        return encoded.clip(low, high), np.where(written, written, 1.0 * (encoded >= high) - (encoded <= low))

    def draw(self, mean: np.ndarray, sd: np.ndarray, cuts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """New cells, from their (rows, columns) means."""
        propensities = mean.T + sd[:, None] * rng.standard_normal(mean.T.shape)
        return np.array([column.decode(own, cut) for (column, cut), own in zip(self.with_cuts(cuts), propensities)]).T

    def observe(self, name: str, mean: Any, sd: Any, cuts: Any, data: pd.DataFrame) -> None:
        """Add the cells that are present to the current PyMC model: one variable for each number of categories."""
        import pymc as pm
        import pytensor.tensor as pt

        (cells, side), sizes = self.censor(data), np.array([len(column.values) for column in self.columns])
        for size in np.unique(sizes):
            row, j = np.nonzero(~np.isnan(cells) & (sizes == size))
            title = name if len(set(sizes)) == 1 else f"{name}_of_{size}_categories" if size else f"normal_{name}"
            own_mean, own_sd, own = mean[row, j], pt.as_tensor(sd)[j], cells[row, j]
            if size == 0:
                center, scale = np.array([[column.center, column.scale] for column in self.columns])[j].T
                observed = pm.Data(f"{title}_data", center + scale * own)
                moments, limits = (
                    (center + scale * own_mean, scale * own_sd),
                    np.array([c.limits for c in self.columns])[j].T,
                )
                if np.isfinite(limits).any():
                    lower, upper = center + scale * np.where([side[row, j] < 0, side[row, j] > 0], own, limits)
                    inside = side[row, j] == 0
                    lower, upper = (
                        np.where(inside & (own <= limits[0]), -np.inf, lower),
                        np.where(inside & (own >= limits[1]), np.inf, upper),
                    )
                    pm.Censored(title, pm.Normal.dist(*moments), lower, upper, observed=observed)
                else:
                    pm.Normal(title, *moments, observed=observed)
            elif size == 2:
                # Further out the probability rounds to 1, and its gradient is NaN.
                chance = pm.math.invprobit((own_mean / own_sd).clip(-7, 7))
                pm.Bernoulli(title, chance, observed=pm.Data(f"{title}_data", own.astype(int)))
            else:
                scaled = cuts[self.cut_edges[j, None] + np.arange(size - 1)] / own_sd[:, None]
                observed = pm.Data(f"{title}_data", own.astype(int))
                pm.OrderedProbit(title, own_mean / own_sd, scaled, compute_p=False, observed=observed)
