"""What IdealPoint learns from the data before sampling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from latentzoo.core.fields import members
from latentzoo.core.together import Together
from latentzoo.data.cells import key, label
from latentzoo.data.columns import matching
from latentzoo.data.predictors import Predictors
from latentzoo.errors import InputError, listing, unknown
from latentzoo.identification import choose_anchor, quartimin, signs
from latentzoo.likelihoods.factors import Regressors
from latentzoo.likelihoods.grid_packing import Grid
from latentzoo.likelihoods.responses import Response, Responses
from latentzoo.models.ideal_point import refusals, rough

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint


@dataclass(frozen=True)
class Design:
    items: list[Response]
    unanimous: list[str]
    traits: list[str]
    exploratory: bool
    pattern: np.ndarray
    """(items, traits): the free discriminations. Before rotation, exploratory ones are triangular at the anchors."""
    anchors: list[int]
    anchor_rows: list[list[int]]
    """For each trait, those of the `id` that anchors it, if one does."""
    loadings: np.ndarray
    """(items, traits): rough correlations."""
    keys: list[float]
    """Under `reverse`, each item's sign."""
    sets: list[list[int]]
    outcome: Response | None
    predictors: Predictors
    correlation: np.ndarray
    """Of the predictors. With the groups' shares of the rows, it keeps each trait's total variance at 1."""
    group: str | None
    groups: list[str]
    shares: list[float]
    moderators: list[int]
    """Among the predictors' terms."""
    grid: Grid
    explicit: bool
    """Sample each row's trait, rather than sum it out."""
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @property
    def is_plain(self) -> bool:
        """One latent and one set of item curves, which a grid sums out faster than propagation does."""
        return len(self.traits) == 1 and not (self.sets or self.group or self.moderators)

    @property
    def of_voters(self) -> bool:
        """Whether the rows themselves are the finding."""
        return self.explicit and not (self.outcome or self.predictors.terms)

    @property
    def home(self) -> np.ndarray:
        """The trait that each item mainly measures."""
        return abs(self.loadings).argmax(axis=1)

    @cached_property
    def answers(self) -> Responses:
        return Responses(self.items)

    @cached_property
    def outcomes(self) -> Responses:
        return Responses([self.outcome] if self.outcome else [])

    @cached_property
    def responses(self) -> Responses:
        return Responses([*self.items, *self.outcomes.columns])

    @cached_property
    def together(self) -> Together:
        return Together(self.responses.names, self.sets)

    def regressors(self, data: pd.DataFrame) -> Regressors:
        """A constant, the predictors, and each moderator times the predictors."""
        matrix = self.predictors.matrix(data)
        moderators = matrix[:, self.moderators]
        products = (moderators[:, :, None] * matrix[:, None]).reshape(len(data), -1)
        group = data[self.group].cat.codes.to_numpy(dtype=int) if self.group else np.zeros(len(data), int)
        return Regressors(np.hstack([np.ones((len(data), 1)), matrix, products]), group, moderators)


def learn(model: IdealPoint, data: pd.DataFrame, rng: np.random.Generator) -> Design:
    refusals.refuse_size(model, len(data))
    weights = model.row_weights(data)
    columns = [Response.graded(data[name]) for name in model.item_names]
    items = [item for item in columns if len(item.values) > 1]
    unanimous = [item.name for item in columns if len(item.values) < 2]
    refusals.require_items(len(items), model.outcome, f" that vary, since all rows agree on {listing(unanimous)}")
    if idle := [name for name in named_anchors(model, model.item_names).values() if name in unanimous]:
        raise InputError(f"All rows agree on the anchor {idle[0]!r}. Choose another item.")
    model.survey(data)

    names, codes = [item.name for item in items], Responses(items).encode(data)
    outcome = Response.learn(data[model.outcome], model.family) if model.outcome else None
    refusals.refuse_uneven(model, data, [*items, *([outcome] if outcome and outcome.is_graded else [])])
    refusals.refuse_copies(names, codes, outcome.encode(data) if outcome else None, model.outcome)
    # Items of different periods are linked through the voters.
    by_voter = pd.DataFrame(codes).groupby(data[model.id].cat.codes).first().to_numpy() if model.walks(data) else codes
    refusals.refuse_unlinked(names, by_voter >= 0)
    explicit = _is_explicit(model, len(data), len(items))
    if model.is_exploratory:
        pattern, anchors, loadings = _exploratory(model, items, by_voter, explicit)
    else:
        pattern, anchors, loadings = _confirmatory(model, items, by_voter)
    anchor_rows = _anchor_rows(model, data)
    for k, (trait, rows) in enumerate(zip(model.trait_names, anchor_rows)):
        if rows:
            loadings[:, k] *= signs(rough.rough_traits(codes, loadings)[rows, k].mean())
        elif chosen := named_anchors(model, model.item_names).get(trait):
            loadings[:, k] *= signs(loadings[names.index(chosen), k])
            anchors[k] = names.index(chosen) if explicit else anchors[k]
    falling = members(model.reverse or [], model.item_names, "item in `reverse`")
    keys = [] if model.reverse is None else [-1.0 if name in falling else 1.0 for name in names]
    predictors = Predictors.learn(data, model.predictors, weights)
    matrix = predictors.matrix(data)
    if outcome and model.predictors:
        Predictors.learn(data[data[outcome.name].notna()], model.predictors)

    design = Design(
        items=items,
        unanimous=unanimous,
        traits=model.trait_names,
        exploratory=model.is_exploratory,
        pattern=pattern,
        anchors=anchors,
        anchor_rows=anchor_rows,
        loadings=np.array(keys)[:, None] * abs(loadings) if keys else loadings,
        keys=keys,
        sets=Together.named([*names, *model.signed_columns()], model.together),
        outcome=outcome,
        predictors=predictors,
        correlation=matrix.T * weights @ matrix / len(data),
        group=model.group,
        groups=list(data[model.group].cat.categories) if model.group else [],
        shares=(np.bincount(data[model.group].cat.codes, weights) / len(data)).tolist() if model.group else [1.0],
        moderators=[k for k, source in enumerate(predictors.sources) if source in model.moderators],
        # The grid's error falls like exp(-2 pi^2 sd^2 / spacing^2). The draws verify this first guess.
        grid=Grid.spaced(5.0, min(0.45, 1.5 * rough.narrowest(items, codes, loadings[:, 0].clip(-0.95, 0.95)))),
        explicit=explicit,
        notes=_notes(data, items, codes, outcome),
    )
    if not (design.is_plain or explicit):
        refusals.refuse_unidentified(model, design, data)
    return design


def _is_explicit(model: IdealPoint, rows: int, items: int) -> bool:
    """Where it can, if the rows are few for the items."""
    is_scaling = not (model.outcome or model.predictors)
    is_simple = len(model.trait_names) == 1 or (model.is_exploratory and is_scaling)
    can = is_simple and not (model.together or model.group or model.moderators or model.quasi)
    if rows < refusals.LEAST_ROWS and not (can and is_scaling):
        raise InputError(
            f"Only {rows} rows can be used. Fewer than {refusals.LEAST_ROWS} can be placed on a scale, but support no "
            "outcome, covariates, survey design, named traits or `together`."
        )
    few_rows = rows <= 4 * items if items >= 100 else rows < refusals.LEAST_ROWS or (is_scaling and rows <= items)
    return can and (bool(model.time) or few_rows or items > refusals.MOST_SUMMED_ITEMS)


def _items_by_trait(model: IdealPoint, names: Sequence[str]) -> Mapping[str, Sequence[str]]:
    return model.items if isinstance(model.items, Mapping) else dict.fromkeys(model.trait_names, names)


def _anchors(model: IdealPoint, names: Sequence[str]) -> dict[str, str]:
    """By trait, as the user wrote them. A single one serves the traits that have that item, or else the first."""
    own = _items_by_trait(model, names)
    if model.anchor is None or isinstance(model.anchor, Mapping):
        for trait in model.anchor or {}:
            if trait not in own:
                raise unknown("trait in `anchor` named", trait, own)
        return {trait: label(name) for trait, name in (model.anchor or {}).items()}
    served = [trait for trait in own if matching(label(model.anchor), own[trait]) and not model.is_exploratory]
    return dict.fromkeys(served or model.trait_names[:1], label(model.anchor))


def named_anchors(model: IdealPoint, names: Sequence[str]) -> dict[str, str]:
    """By trait, the items that the user chose. With an `id`, an anchor that is no item may be a row."""
    own = _items_by_trait(model, names)
    return {
        trait: members([name], own[trait], "item to serve as `anchor`")[0]
        for trait, name in _anchors(model, names).items()
        if not model.id or matching(name, names)
    }


def _anchor_rows(model: IdealPoint, data: pd.DataFrame) -> list[list[int]]:
    found: dict[str, list[int]] = {trait: [] for trait in model.trait_names}
    for trait, name in _anchors(model, model.item_names).items():
        ids = data[model.id].astype(str) if model.id in data else pd.Series(dtype=str)
        rows = np.flatnonzero(ids.map(key, na_action="ignore") == key(name)).tolist()
        if trait in named_anchors(model, model.item_names):
            if rows:
                raise InputError(f"The anchor {name!r} is both an item and an `id`. Choose another.")
        elif not rows:
            raise unknown("item or `id` to serve as `anchor` named", name, [*ids.dropna().unique(), *model.item_names])
        found[trait] = rows
    return list(found.values())


def _confirmatory(
    model: IdealPoint, items: list[Response], codes: np.ndarray
) -> tuple[np.ndarray, list[int], np.ndarray]:
    """The pattern, the anchors, and rough loadings that are positive at the anchors."""
    names, chosen = [item.name for item in items], named_anchors(model, model.item_names)
    own = _items_by_trait(model, names)
    pattern = np.column_stack([np.isin(names, list(part)) for part in own.values()])
    if few := [trait for trait, count in zip(own, pattern.sum(axis=0)) if count < 2]:
        raise InputError(
            f"The trait {few[0]!r} has fewer than two items that vary, which do not identify it. Add items."
        )
    loadings, anchors = rough.patterned_loadings(items, codes, pattern), []
    for trait, column, measures in zip(own, loadings.T, map(np.flatnonzero, pattern.T)):
        strongest = measures[choose_anchor(column[measures], [names[j] for j in measures])]
        anchors.append(names.index(chosen[trait]) if trait in chosen else int(strongest))
    return pattern, anchors, loadings * signs(loadings[anchors, range(len(own))])


def _exploratory(
    model: IdealPoint, items: list[Response], codes: np.ndarray, explicit: bool
) -> tuple[np.ndarray, list[int], np.ndarray]:
    """The same, with the traits in order of the variance that they explain."""
    if (count := len(model.trait_names)) >= min(len(items), len(codes) - 1):
        raise InputError(
            f"{len(items)} items in {len(codes)} rows do not identify {count} traits. Lower `traits`, or add items."
        )
    principal = rough.principal_loadings(items, codes, count)
    loadings = principal if explicit else principal @ np.linalg.inv(quartimin(principal[None])[0])
    loadings = loadings[:, np.argsort(-np.sum(loadings**2, axis=0))]
    anchors = linear_sum_assignment(-abs(loadings.T))[1]
    pattern = np.ones(loadings.shape, bool)
    pattern[anchors] = np.tri(count, dtype=bool) | explicit
    return pattern, anchors.tolist(), loadings * signs(loadings[anchors, range(count)])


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
