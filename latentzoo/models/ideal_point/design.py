"""What IdealPoint learns from the data before sampling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtr

from latentzoo.data.column import MOST_CATEGORIES, all_real
from latentzoo.data.columns import declared_for
from latentzoo.data.predictors import Predictors
from latentzoo.errors import InputError, listing
from latentzoo.identification import choose_anchor
from latentzoo.likelihoods.grid_packing import Grid
from latentzoo.likelihoods.responses import Response, Responses
from latentzoo.numerics.pairwise import leading_eigenvectors, pairwise_correlation, standardised

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

MOST_ITEMS = 5000
MOST_CELLS = 30_000_000
# With the trait summed out, the search for the mode costs the square of the items.
MOST_SUMMED_ITEMS = 1000
LEAST_ROWS = 10
LEAST_LINKS = 10


@dataclass(frozen=True)
class Design:
    items: list[Response]
    unanimous: list[str]
    anchor: int
    loadings: np.ndarray
    """Each item's rough correlation with the trait."""
    outcome: Response | None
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

    @cached_property
    def answers(self) -> Responses:
        return Responses(self.items)

    @cached_property
    def outcomes(self) -> Responses:
        return Responses([self.outcome] if self.outcome else [])

    @cached_property
    def responses(self) -> Responses:
        return Responses([*self.items, *self.outcomes.columns])


def require_items(count: int, outcome: str | None, why: str = "") -> None:
    if count < (2 if outcome else 3):
        raise InputError(
            f"Too few items: `items` has {count}{why}. The model needs three, or two and an outcome. Add items."
        )
    if count > MOST_ITEMS:
        raise InputError(f"`items` has {count} columns, and the limit is {MOST_ITEMS:,}. Use a subset.")


def rough_trait(codes: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """A standardised weighted mean of each row's answers."""
    score = standardised(codes) @ loadings / np.maximum((codes >= 0) @ abs(loadings), 1e-9)
    return standardised(score[:, None])[:, 0]


def learn(model: IdealPoint, data: pd.DataFrame, rng: np.random.Generator) -> Design:
    if len(data) < LEAST_ROWS:
        raise InputError(f"Only {len(data)} rows can be used, and the model needs at least {LEAST_ROWS}.")
    if len(data) * len(model.items) > MOST_CELLS or (model.quasi and len(model.items) > MOST_SUMMED_ITEMS):
        raise InputError(
            f"There are {len(data):,} rows and {len(model.items):,} items. The limits are {MOST_CELLS:,} cells and, "
            "with "
            f"`weights` or `cluster`, {MOST_SUMMED_ITEMS:,} items. Use a subset."
        )
    weights = model.row_weights(data)
    columns = [Response.graded(data[name]) for name in model.items]
    items = [item for item in columns if len(item.values) > 1]
    unanimous = [item.name for item in columns if len(item.values) < 2]
    require_items(len(items), model.outcome, f" that vary, since all rows agree on {listing(unanimous)}")
    if model.anchor in unanimous:
        raise InputError(f"All rows agree on the anchor {model.anchor!r}. Choose another item.")
    model.survey(data)

    names, codes = [item.name for item in items], Responses(items).encode(data)
    outcome = Response.learn(data[model.outcome], model.family) if model.outcome else None
    _refuse_uneven(model, data, [*items, *([outcome] if outcome and outcome.is_graded else [])])
    _refuse_copies(names, codes, outcome.encode(data) if outcome else None, model.outcome)
    _refuse_unlinked(names, codes >= 0)
    loadings = rough_loadings(items, codes)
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
    many_items = len(items) > MOST_SUMMED_ITEMS or (len(items) >= 100 and len(data) <= 4 * len(items))
    return replace(design, explicit=many_items and not model.quasi)


def _refuse_uneven(model: IdealPoint, data: pd.DataFrame, columns: list[Response]) -> None:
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
    columns = pd.DataFrame(codes, columns=names)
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


def rough_loadings(items: Sequence[Response], codes: np.ndarray) -> np.ndarray:
    """One principal factor of the pairwise correlations, scaled up for the coarseness of categories."""
    correlation = pairwise_correlation(codes)
    np.fill_diagonal(correlation, 0)
    np.fill_diagonal(correlation, abs(correlation).max(axis=1))
    variance, direction = leading_eigenvectors(correlation, 1)
    steps = np.array([_normal_density(item.marginal_cuts(column)).sum() for item, column in zip(items, codes.T)])
    coarseness = steps / np.maximum(np.sqrt(np.nanvar(codes, axis=0)), 0.01)
    return 0.95 * np.tanh(1.2 * direction[:, 0] * np.sqrt(max(variance[0], 0.01)) / coarseness)


def _narrowest(items: Sequence[Response], codes: np.ndarray, loadings: np.ndarray) -> float:
    """The least posterior sd of a row's trait, from the items' information."""
    trait, information = np.linspace(-2, 2, 9)[:, None], np.ones(9)
    for item, column, loading in zip(items, codes.T, loadings):
        noise = np.sqrt(1 - loading**2)
        z = np.pad((item.marginal_cuts(column) - loading * trait) / noise, ((0, 0), (1, 1)))
        z[:, 0], z[:, -1] = -30, 30
        change = np.diff(_normal_density(z)) ** 2 / np.maximum(np.diff(ndtr(z)), 1e-12)
        information += (loading / noise) ** 2 * change.sum(axis=1) * np.mean(column >= 0)
    return float(information.max() ** -0.5)


def _normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _notes(data: pd.DataFrame, items: Sequence[Response], codes: np.ndarray, outcome: Response | None) -> list[str]:
    notes = []
    if empty := int(np.isnan(codes).all(axis=1).sum()):
        notes.append(f"{empty:,} rows answer no item, so their scores are those of the population.")
    if outcome and (absent := int(data[outcome.name].isna().sum())):
        notes.append(f"{absent:,} rows have no {outcome.name!r}; they still inform the items and the trait.")
    columns = [*items, *([outcome] if outcome and outcome.is_graded else [])]
    guessed = [c for c in columns if isinstance(kind := data[c.name].dtype, pd.CategoricalDtype) and not kind.ordered]
    if guessed:
        orders = listing([f"{c.name}: {c.labels[0]} < {c.labels[1]}" for c in guessed], most=4)
        notes.append(f"Two-valued labels were put in alphabetical order ({orders}); `levels` changes that.")
    return notes
