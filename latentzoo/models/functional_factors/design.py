"""What FunctionalFactors learns from the data before sampling."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo.data.predictors import Predictors
from latentzoo.data.scaling import Scaling
from latentzoo.errors import InputError, listing
from latentzoo.identification import companions
from latentzoo.models.functional_factors import timing
from latentzoo.priors.links import Basis
from latentzoo.priors.neighbours import Lags, lags

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

MOST_VALUES = 60_000
MOST_CHANNELS = 500
MOST_INPUTS = 3
LEAST_VALUES = 10
# The first basis of every link. It holds over 99% of a curve's prior variance at the usual lengthscale.
FIRST_BOUNDARY = 4.0
FIRST_FREQUENCY = 2.0


class Group(NamedTuple):
    """Channels whose links have the same inputs, and so share a basis."""

    channels: np.ndarray
    factors: np.ndarray
    mixture: slice | None
    """Where its weights lie in `index_raw`, if its one input is an index."""
    weights: slice
    """Where its links lie in `link_weights`."""
    basis: Basis

    def inputs(self, paths: Any, index_raw: Any) -> list[Any]:
        """From paths of shape (rows, factors). For arrays and tensors."""
        if self.mixture is None:
            return [paths[:, k] for k in self.factors]
        return [paths[:, self.factors] @ self.direction(index_raw)]

    def direction(self, index_raw: Any) -> Any:
        raw = index_raw[..., self.mixture]
        return raw / (raw * raw).sum(axis=-1, keepdims=True) ** 0.5


class Series(NamedTuple):
    """Rows sorted by subject and time."""

    order: np.ndarray
    """The row of the data behind each."""
    subject: np.ndarray
    time: np.ndarray
    lags: Lags
    values: np.ndarray
    waves: np.ndarray
    """(rows, waves): the trend, and then the seasons."""
    covariates: np.ndarray

    @property
    def gaps(self) -> np.ndarray:
        return self.lags.distances[1, self.lags.kind]

    def unsort(self, rows: np.ndarray, axis: int = 0) -> np.ndarray:
        return np.take(rows, np.argsort(self.order), axis=axis)


def grouped(q: np.ndarray, is_index: bool) -> list[tuple[list[int], tuple[int, ...], int]]:
    """Each group's channels, its factors, and the number of its links' inputs. An index is one channel's own."""
    members: dict[tuple, list[int]] = {}
    for j, row in enumerate(q):
        members.setdefault((tuple(np.flatnonzero(row)), j if is_index and row.sum() > 1 else -1), []).append(j)
    return [(channels, factors, len(factors) if own < 0 else 1) for (factors, own), channels in members.items()]


@dataclass(frozen=True)
class Design:
    channels: Scaling
    factors: list[str]
    q: np.ndarray
    is_index: bool
    time_unit: float
    """In the time column's units, or hours: the geometric mean of the usual step and the usual span."""
    boundaries: list[float]
    frequencies: list[float]
    """Of each group's basis."""
    middle: float
    spread: float
    """The times' mean and sd, in their own units or hours."""
    periods: list[float]
    """Of the seasons' waves."""
    predictors: Predictors

    @property
    def wave_names(self) -> list[str]:
        return [f"{kind} {period:g}" for period in self.periods for kind in ("cos", "sin")]

    @cached_property
    def groups(self) -> list[Group]:
        groups, indices, weights = [], 0, 0
        each = zip(grouped(self.q, self.is_index), self.boundaries, self.frequencies)
        for (channels, factors, inputs), boundary, frequency in each:
            basis = Basis(inputs, boundary, frequency)
            index = None if inputs == len(factors) else slice(indices, indices := indices + len(factors))
            place = slice(weights, weights := weights + len(channels) * len(basis.orders))
            groups.append(Group(np.array(channels), np.array(factors), index, place, basis))
        return groups

    def series(self, model: FunctionalFactors, data: pd.DataFrame) -> Series:
        order, subject, time = _sorted(model, data)
        angles = 2 * np.pi * (time[:, None] - self.middle) / np.array(self.periods)
        seasons = np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(time), -1)
        waves, time = (
            np.column_stack([(time - self.middle) / self.spread, seasons]),
            (time - self.middle) / self.time_unit,
        )
        values, covariates = self.channels.matrix(data)[order], self.predictors.matrix(data)[order]
        return Series(order, subject, time, lags(time, subject), values, waves, covariates)


def require_identification(model: FunctionalFactors) -> None:
    names = np.array(list(model.factors))
    if not len(names):
        raise InputError("`factors` is empty. Name each factor, and list its channels.")
    for name, members in model.factors.items():
        if len(set(members)) < 2:
            raise InputError(f"The factor {name!r} has {len(set(members))} channel(s). Give it at least two.")
    for name, others in zip(model.factors, companions(model.q)):
        if others.any():
            raise InputError(
                f"The factor {name!r} is not identified: all of its channels also belong to {listing(names[others])}, "
                f"so any mixture of them would fit as well. Add a channel that {name!r} drives without "
                f"{listing(names[others])}, or merge the factors."
            )
    crowded = [name for name, row in zip(model.channels, model.q) if row.sum() > MOST_INPUTS]
    if crowded and model.link == "surface":
        raise InputError(f'{listing(crowded)} belong to more than {MOST_INPUTS} factors. Use link="index".')


def learn(model: FunctionalFactors, data: pd.DataFrame, rng: np.random.Generator) -> Design:
    if len(data) * len(model.factors) > MOST_VALUES or len(model.channels) > MOST_CHANNELS:
        raise InputError(
            f"There are {len(data):,} rows, {len(model.factors)} factors and {len(model.channels)} "
            "channels. The limits "
            f"are {MOST_VALUES:,} rows times factors, and {MOST_CHANNELS} channels. Average over time, or fit a part."
        )
    for name in model.channels:
        if (count := data[name].count()) < LEAST_VALUES:
            raise InputError(f"The channel {name!r} has {count} values, and needs {LEAST_VALUES}. Leave it out.")
    _, subject, time = _sorted(model, data)
    steps = np.diff(time)[np.diff(subject) == 0]
    if not len(steps):
        raise InputError(f"Each {model.subject!r} has one row, so there is no path over time. Check `subject`.")
    spans = pd.Series(time).groupby(subject).agg(np.ptp)
    unit = float(np.sqrt(np.median(steps) * spans[spans > 0].median()))
    groups = len(grouped(model.q, model.link == "index"))
    return Design(
        channels=Scaling.learn(data, model.channels, "channel"),
        factors=list(model.factors),
        q=model.q,
        is_index=model.link == "index",
        time_unit=unit,
        boundaries=[FIRST_BOUNDARY] * groups,
        frequencies=[FIRST_FREQUENCY] * groups,
        middle=float(time.mean()),
        spread=float(time.std()),
        periods=timing.harmonics(
            model.seasons, data[model.time].dtype.kind == "M", float(np.median(steps)), np.ptp(time)
        ),
        predictors=Predictors.learn(data, model.covariates),
    )


def _sorted(model: FunctionalFactors, data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    column = data[model.time]
    if isinstance(column.dtype, pd.CategoricalDtype):
        raise InputError(f"The time {model.time!r} must hold numbers or dates, not `levels`.")
    time = timing.as_number(column)
    subject = pd.factorize(data[model.subject].astype(str), sort=True)[0] if model.subject else np.zeros(len(data), int)
    order = np.lexsort([time, subject])
    repeated = order[1:][(np.diff(time[order]) == 0) & (np.diff(subject[order]) == 0)]
    if len(repeated):
        cure = (
            "Average them"
            if model.subject
            else "If the rows are several series, name the column that tells them apart as `subject`"
        )
        within = f" for {model.subject} {data[model.subject].iloc[repeated[0]]!r}" if model.subject else ""
        raise InputError(f"The time {column.iloc[repeated[0]]} is repeated in {model.time!r}{within}. {cure}.")
    return order, subject[order], time[order]
