"""What IdealPoint learns from the data before sampling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr, ndtri

from latentzoo.data.cells import label
from latentzoo.data.column import MOST_CATEGORIES, all_real, as_numbers
from latentzoo.data.columns import declared_for
from latentzoo.errors import InputError, listing
from latentzoo.identification import choose_anchor
from latentzoo.kernels import lanes
from latentzoo.models.pairwise import pairwise_correlation, standardised
from latentzoo.models.predictors import Predictors
from latentzoo.models.records import Survey

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

MOST_ITEMS = 5000
MOST_NODES = 1024
LEAST_ROWS = 10
LEAST_LINKS = 10


@dataclass(frozen=True)
class Graded:
    """A column of ordered categories: the values that occur, from low to high, and their labels."""

    name: str
    values: list[float]
    labels: list[str]

    @classmethod
    def learn(cls, column: pd.Series) -> Graded:
        numbers = as_numbers(column)
        values = np.unique(numbers[~np.isnan(numbers)])
        fractional = np.any(values % 1 != 0) and len(values) > max(5, column.count() / 3)
        if len(values) > MOST_CATEGORIES or fractional:
            raise InputError(
                f"Column {column.name!r} has {len(values)} different values, so it looks continuous. Items and "
                f"ordinal outcomes take at most {MOST_CATEGORIES} ordered categories: bin it, or leave it out."
            )
        return cls(str(column.name), values.tolist(), list(map(label, _shown(column, numbers, values))))

    def codes(self, data: pd.DataFrame) -> np.ndarray:
        """Each row's category from 0, or -1 if it is missing."""
        numbers = as_numbers(data[self.name])
        codes = np.searchsorted(self.values, numbers).clip(max=len(self.values) - 1)
        unseen = (np.take(self.values, codes) != numbers) & ~np.isnan(numbers)
        if unseen.any():
            raise InputError(
                f"Column {self.name!r} holds {listing(_shown(data[self.name], numbers, np.unique(numbers[unseen])))}, "
                "which "
                f"the fit never saw: its rows had only {listing(self.labels, MOST_CATEGORIES)}. Leave those cells "
                "blank, "
                "or refit with these rows."
            )
        return np.where(np.isnan(numbers), -1, codes)


def _shown(column: pd.Series, numbers: np.ndarray, values: np.ndarray) -> list:
    """The cells that `values` stand for."""
    return [column.iloc[np.argmax(numbers == value)] for value in values]


@dataclass(frozen=True)
class Outcome:
    name: str
    graded: Graded | None
    """None for a normal outcome."""
    center: float = 0.0
    scale: float = 1.0

    @property
    def family(self) -> str:
        return "normal" if self.graded is None else "binary" if len(self.graded.values) == 2 else "ordinal"

    def encode(self, data: pd.DataFrame) -> np.ndarray:
        """Standardised values or categories, with NaN where missing."""
        if self.graded is None:
            return (as_numbers(data[self.name]) - self.center) / self.scale
        codes = self.graded.codes(data)
        return np.where(codes < 0, np.nan, codes)


@dataclass(frozen=True)
class Grid:
    """Evenly spaced values of the trait. The kernel takes them 16 at a time."""

    reach: float
    nodes: int

    @classmethod
    def spaced(cls, reach: float, spacing: float) -> Grid:
        return cls(reach, min(2 * lanes.padded(math.ceil(reach / spacing + 0.5)), MOST_NODES))

    @property
    def spacing(self) -> float:
        return 2 * self.reach / (self.nodes - 1)

    def values(self) -> np.ndarray:
        return np.linspace(-self.reach, self.reach, self.nodes)


@dataclass(frozen=True)
class Design:
    items: list[Graded]
    unanimous: list[str]
    anchor: int
    loadings: np.ndarray
    """Each item's rough correlation with the trait."""
    outcome: Outcome | None
    predictors: Predictors
    correlation: np.ndarray
    """Of the predictors. It keeps the trait's total variance at 1."""
    grid: Grid
    explicit: bool
    """Sample each row's trait, rather than sum it out on the grid."""
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    def responses(self, data: pd.DataFrame) -> np.ndarray:
        return responses(self.items, data)


def responses(items: Sequence[Graded], data: pd.DataFrame) -> np.ndarray:
    """Shape (rows, items), with -1 where missing."""
    return np.column_stack([item.codes(data).astype(np.int8) for item in items])


def require_items(count: int, outcome: str | None, why: str = "") -> None:
    if count < (2 if outcome else 3):
        raise InputError(
            f"Too few items: `items` has {count}{why}. The model needs three, or two and an outcome. Add items."
        )
    if count > MOST_ITEMS:
        raise InputError(f"`items` has {count} columns, and the limit is {MOST_ITEMS:,}. Use a subset.")


def row_weights(model: IdealPoint, data: pd.DataFrame) -> np.ndarray:
    """With mean 1."""
    if model.weights is None:
        return np.ones(len(data))
    weights = as_numbers(data[model.weights])
    if weights.min() < 0 or weights.max() == 0:
        raise InputError(f"The weights in {model.weights!r} include {weights.min():g}. They must be positive.")
    return weights / weights.mean()


def survey(model: IdealPoint, data: pd.DataFrame) -> Survey | None:
    if not model.quasi:
        return None
    cluster = pd.factorize(data[model.cluster], sort=True)[0] if model.cluster else np.arange(len(data))
    return Survey(row_weights(model, data), cluster)


def rough_trait(codes: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """A standardised weighted mean of each row's answers."""
    score = standardised(np.where(codes < 0, np.nan, codes)) @ loadings / np.maximum((codes >= 0) @ abs(loadings), 1e-9)
    return standardised(score[:, None])[:, 0]


def marginal_cuts(codes: np.ndarray, categories: int) -> np.ndarray:
    """The normal quantiles that split a column as its answers do."""
    counts = np.bincount(codes[codes >= 0], minlength=categories) + 0.5
    return ndtri(np.cumsum(counts)[:-1] / counts.sum())


def learn(model: IdealPoint, data: pd.DataFrame, rng: np.random.Generator) -> Design:
    if len(data) < LEAST_ROWS:
        raise InputError(f"Only {len(data)} rows can be used, and the model needs at least {LEAST_ROWS}.")
    weights = row_weights(model, data)
    columns = [Graded.learn(data[name]) for name in model.items]
    items = [item for item in columns if len(item.values) > 1]
    unanimous = [item.name for item in columns if len(item.values) < 2]
    require_items(len(items), model.outcome, f" that vary, since all rows agree on {listing(unanimous)}")
    if model.anchor in unanimous:
        raise InputError(f"All rows agree on the anchor {model.anchor!r}. Choose another item.")
    if model.cluster and data[model.cluster].nunique() < 5:
        raise InputError(f"{model.cluster!r} has fewer than 5 clusters, too few for intervals. Make it a covariate.")

    names, codes = [item.name for item in items], responses(items, data)
    outcome = _outcome(model, data) if model.outcome else None
    _refuse_uneven(model, data, [*items, *([outcome.graded] if outcome and outcome.graded else [])])
    _refuse_copies(names, codes, outcome.encode(data) if outcome else None, model.outcome)
    _refuse_unlinked(names, codes >= 0)
    loadings = rough_loadings(codes)
    anchor = names.index(model.anchor) if model.anchor else choose_anchor(loadings, names)
    predictors = Predictors.learn(data, model.covariates, weights)
    matrix = predictors.matrix(data)
    if outcome and model.covariates:
        Predictors.learn(data[data[outcome.name].notna()], model.covariates)

    # The grid's error falls like exp(-2 pi^2 sd^2 / spacing^2). The draws verify this first guess.
    grid = Grid.spaced(5.0, min(0.45, 1.5 * _narrowest(items, codes, loadings)))
    design = Design(
        items,
        unanimous,
        anchor,
        loadings * (np.sign(loadings[anchor]) or 1),
        outcome,
        predictors,
        matrix.T * weights @ matrix / len(data),
        grid,
        explicit=False,
        notes=_notes(data, items, codes, outcome),
    )
    many_items = len(items) >= 100 and len(data) <= 4 * len(items)
    return replace(design, explicit=many_items and not model.quasi)


def _outcome(model: IdealPoint, data: pd.DataFrame) -> Outcome:
    column = data[model.outcome]
    distinct = column.nunique()
    if distinct < 2:
        raise InputError(f"The outcome {model.outcome!r} is constant, so nothing can explain it. Choose another.")
    if model.family == "binary" and distinct > 2:
        raise InputError(f'The outcome {model.outcome!r} has {distinct} values, so `family` cannot be "binary".')
    is_discrete = distinct == 2 or isinstance(column.dtype, pd.CategoricalDtype)
    if model.family == "normal" or (model.family is None and not is_discrete):
        values = as_numbers(column)
        return Outcome(str(column.name), None, float(np.nanmean(values)), float(np.nanstd(values)))
    return Outcome(str(column.name), Graded.learn(column))


def _refuse_uneven(model: IdealPoint, data: pd.DataFrame, columns: list[Graded]) -> None:
    """Codes such as 1, 6 and 9 are names rather than steps, unless another column shows a step merely to be unused."""

    def is_even(values: Sequence[float]) -> bool:
        return len(values) < 3 or np.allclose(np.diff(values, 2), 0)

    used = np.unique(np.concatenate([column.values for column in columns]))
    for column in columns:
        declared = isinstance(data[column.name].dtype, pd.CategoricalDtype) or all_real(
            declared_for(model.missing, column.name)
        )
        between = used[(used >= column.values[0]) & (used <= column.values[-1])]
        if not (declared or is_even(column.values) or is_even(between.tolist())):
            raise InputError(
                f"Column {column.name!r} holds the codes {listing(column.values, MOST_CATEGORIES)}, which are not "
                "evenly "
                "spaced, so they may not be steps of a scale. List them from low to high in `levels`, and any that "
                "mean "
                "'no answer' in `missing`."
            )


def _refuse_copies(names: list[str], codes: np.ndarray, outcome: np.ndarray | None, name: str | None) -> None:
    """A copied column would define the trait by itself. Among many votes, identical ones are natural."""
    if len(names) > 50 or len(codes) < 100:
        return
    columns = pd.DataFrame(np.where(codes < 0, np.nan, codes), columns=names)
    if outcome is not None:
        columns[name] = outcome
    rare = columns.count() - columns.apply(lambda column: column.value_counts().max())
    columns = columns.loc[:, rare >= 30]
    copies = np.argwhere(np.triu(abs(columns.head(5000).corr(min_periods=100).to_numpy()) > 1 - 1e-9, 1))
    for pair in copies:
        if abs(columns.iloc[:, pair].corr().iloc[0, 1]) > 1 - 1e-9:
            raise InputError(f"The columns {listing(columns.columns[pair])} are copies. Leave one of them out.")


def _refuse_unlinked(names: list[str], answered: np.ndarray) -> None:
    """Nothing says which way one set of items points against another, unless enough rows answer some of both."""
    sets, least = np.arange(len(names)), min(LEAST_LINKS, len(answered) // 3)
    present = answered.astype(np.float32)
    while present.shape[1] > 1:
        count, merged = connected_components(present.T @ present >= least)
        if count == present.shape[1]:
            break
        sets, present = merged[sets], np.minimum(present @ np.eye(count, dtype=np.float32)[merged], 1)
    # An item with a few answers, all beside other items, is merely uninformative.
    shared = (present.T @ present > 0).sum(axis=1) > 1
    apart = np.flatnonzero((present.sum(axis=0) >= least) | ~shared)
    if len(apart) > 1:
        shown = "; ".join(
            f"{listing(np.array(names)[sets == k], 4)} in {present[:, k].sum():,.0f} rows" for k in apart[:4]
        )
        raise InputError(
            f"Nothing links these {len(apart)} sets of items, since fewer than {least} rows answer items of two of "
            "them: "
            f"{shown}. They cannot be put on one scale. Fit each set by itself, or add items that they share."
        )


def rough_loadings(codes: np.ndarray) -> np.ndarray:
    """One principal factor of the pairwise correlations, scaled up for the coarseness of categories."""
    correlation = pairwise_correlation(np.where(codes < 0, np.nan, codes))
    np.fill_diagonal(correlation, 0)
    np.fill_diagonal(correlation, abs(correlation).max(axis=1))
    variances, directions = np.linalg.eigh(correlation)
    coarseness = np.empty(codes.shape[1])
    for j, column in enumerate(codes.T):
        cuts = marginal_cuts(column, max(column.max() + 1, 2))
        coarseness[j] = _normal_density(cuts).sum() / max(column[column >= 0].std(), 0.01)
    return 0.95 * np.tanh(1.2 * directions[:, -1] * np.sqrt(max(variances[-1], 0.01)) / coarseness)


def _narrowest(items: Sequence[Graded], codes: np.ndarray, loadings: np.ndarray) -> float:
    """The least posterior sd of a row's trait, from the items' information."""
    trait, information = np.linspace(-2, 2, 9)[:, None], np.ones(9)
    for item, column, loading in zip(items, codes.T, loadings):
        noise = np.sqrt(1 - loading**2)
        z = np.pad((marginal_cuts(column, len(item.values)) - loading * trait) / noise, ((0, 0), (1, 1)))
        z[:, 0], z[:, -1] = -30, 30
        change = np.diff(_normal_density(z)) ** 2 / np.maximum(np.diff(ndtr(z)), 1e-12)
        information += (loading / noise) ** 2 * change.sum(axis=1) * np.mean(column >= 0)
    return float(information.max() ** -0.5)


def _normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _notes(data: pd.DataFrame, items: Sequence[Graded], codes: np.ndarray, outcome: Outcome | None) -> list[str]:
    notes = []
    if empty := int((codes < 0).all(axis=1).sum()):
        notes.append(f"{empty:,} rows answer no item, so their scores are those of the population.")
    if outcome and (absent := int(data[outcome.name].isna().sum())):
        notes.append(f"{absent:,} rows have no {outcome.name!r}; they still inform the items and the trait.")
    columns = [*items, *([outcome.graded] if outcome and outcome.graded else [])]
    guessed = [c for c in columns if isinstance(kind := data[c.name].dtype, pd.CategoricalDtype) and not kind.ordered]
    if guessed:
        orders = listing([f"{c.name}: {c.labels[0]} < {c.labels[1]}" for c in guessed], most=4)
        notes.append(f"Two-valued labels were put in alphabetical order ({orders}); `levels` changes that.")
    return notes
