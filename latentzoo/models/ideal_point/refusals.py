"""The fields and data that IdealPoint cannot fit, and why."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components

from latentzoo.data.column import MOST_CATEGORIES, all_real
from latentzoo.data.columns import declared_for
from latentzoo.errors import InputError, listing
from latentzoo.likelihoods.responses import Response

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint
    from latentzoo.models.ideal_point.design import Design

MOST_ITEMS = 5000
MOST_CELLS = 30_000_000
# With the traits summed out, the search for the mode costs the square of the items.
MOST_SUMMED_ITEMS = 1000
MOST_PARAMETERS = 2500
MOST_TRAITS = 8
MOST_LATENTS = 24
LEAST_ROWS = 10
LEAST_VOTERS = 3
MOST_MOVING = 10_000
LEAST_LINKS = 10


def refuse_conflicts(model: IdealPoint) -> None:
    named, count = isinstance(model.items, Mapping), len(model.trait_names)
    if model.traits is not None and model.traits != count:
        raise InputError(
            f"`traits` is {model.traits}, but `items` names {count}. Leave `traits` out."
            if named
            else f"`traits` must be at least 1, not {model.traits}."
        )
    if not 1 <= count <= MOST_TRAITS or count + len(model.together) > MOST_LATENTS:
        raise InputError(
            f"The model has {count} traits and {len(model.together)} sets in `together`. It takes 1 to "
            f"{MOST_TRAITS} traits, and {MOST_LATENTS} of both."
        )
    if model.is_exploratory and (model.group or model.reverse is not None):
        raise InputError("`group` and `reverse` need named traits. Give `items` as a dict of their items.")
    if model.time and not model.id:
        raise InputError("`time` needs an `id`, to say whose trait moves.")
    if model.time and (count > 1 or model.outcome or model.predictors or model.together or model.quasi):
        raise InputError("`time` takes one trait, and no outcome, covariates, `together`, `weights` or `cluster`.")
    if model.anchor and model.reverse is not None:
        raise InputError("`reverse` already says which way the traits point. Leave out `anchor`.")


def refuse_size(model: IdealPoint, rows: int) -> None:
    items = len(model.item_names)
    if not LEAST_VOTERS <= rows <= (MOST_MOVING if model.time else rows):
        raise InputError(
            f"{rows:,} rows can be used. The model needs at least {LEAST_VOTERS}, and with `time` takes at most "
            f"{MOST_MOVING:,}."
        )
    if rows * items > MOST_CELLS or (model.quasi and items > MOST_SUMMED_ITEMS):
        raise InputError(
            f"There are {rows:,} rows and {items:,} items. The limits are {MOST_CELLS:,} cells and, with `weights` or "
            f"`cluster`, {MOST_SUMMED_ITEMS:,} items. Use a subset."
        )


def refuse_unidentified(model: IdealPoint, design: Design, data: pd.DataFrame) -> None:
    """For all but one plain trait, which three columns identify."""
    if (size := sum(p.size for p in model.parameters(design))) > MOST_PARAMETERS:
        raise InputError(
            f"The model has {size:,} parameters. With several traits, `group`, `together` or `moderators` the limit "
            f"is {MOST_PARAMETERS:,}. Use fewer items or groups."
        )
    present, count = ~np.isnan(design.responses.encode(data)), len(design.traits)
    pattern = np.vstack([design.pattern, np.ones((len(design.outcomes.columns), count), bool)])
    loose = design.together.unidentified(pattern, not model.is_exploratory, present)
    if loose.any() and model.is_exploratory:
        raise InputError(f"{len(design.items)} items do not identify {count} traits. Lower `traits`, or add items.")
    if loose.any():
        names = [*design.traits, *(", ".join(members) for members in model.together)]
        raise InputError(
            f"The items do not identify {listing(np.array(names)[loose])}: other loadings would fit exactly as well. "
            "Give each trait two or three items that measure no other and are in no set of `together`."
        )
    if model.group:
        _refuse_groups(model.group, design, data, present[:, : len(design.items)])


def _refuse_groups(name: str, design: Design, data: pd.DataFrame, answered: np.ndarray) -> None:
    rows = data[name][answered.any(axis=1)].value_counts()
    if len(small := rows[rows < LEAST_ROWS]):
        raise InputError(
            f"In {name!r}, {small.index[0]!r} has fewer than {LEAST_ROWS} rows with answers, too few for a "
            "`group`. "
            "Merge it with another level, or make the column a covariate."
        )
    seen = pd.DataFrame(answered).groupby(data[name].cat.codes.to_numpy()).any().to_numpy()
    for trait, own in zip(design.traits, design.pattern.T):
        part = connected_components(1.0 * seen[:, own] @ seen[:, own].T > 0)[1]
        if (apart := part != np.bincount(part).argmax()).any():
            raise InputError(
                f"In {name!r}, {listing(np.array(design.groups)[apart])} answers no item of {trait!r} in common with "
                "the other groups, so they cannot be compared. Add items that they share."
            )


def require_items(count: int, outcome: str | None, why: str = "") -> None:
    if count < (2 if outcome else 3):
        raise InputError(
            f"Too few items: `items` has {count}{why}. The model needs three, or two and an outcome. Add items."
        )
    if count > MOST_ITEMS:
        raise InputError(f"`items` has {count} columns, and the limit is {MOST_ITEMS:,}. Use a subset.")


def refuse_uneven(model: IdealPoint, data: pd.DataFrame, columns: list[Response]) -> None:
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
                "evenly spaced, so they may not be steps of a scale. List them from low to high in `levels`, and any "
                "that mean 'no answer' in `missing`."
            )


def refuse_copies(names: list[str], codes: np.ndarray, outcome: np.ndarray | None, name: str | None) -> None:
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


def refuse_unlinked(names: list[str], answered: np.ndarray) -> None:
    """Nothing says which way one set of items points against another, unless enough rows answer some of both."""
    sets, least = np.arange(len(names)), min(LEAST_LINKS, max(len(answered) // 3, 1))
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
            f"them: {shown}. They cannot be put on one scale. Fit each set by itself, or add items that they share."
        )
