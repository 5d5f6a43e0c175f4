"""Whether a misfit matters: how far the answer moves under the model that allows for it.

Both models are fitted by Laplace's method, so that its error cancels. What is reported stays the user's own fit.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from latentzoo.core.fields import changes, toml_line
from latentzoo.core.model import Model
from latentzoo.core.records import Finding, Result, once
from latentzoo.data.cells import label
from latentzoo.errors import InputError
from latentzoo.inference.engine import Settings, run

MOST_SHIFT = 0.5
MOST_GROWTH = 1.25
# A remedy is extended while its own fit shows the same misfit, to this many fits in all.
ROUNDS = 3


class Move(NamedTuple):
    shift: float
    """In the first fit's posterior sds."""
    growth: float
    narrowing: float
    """The largest and the least ratio of an interval to what it was."""
    where: str

    @classmethod
    def between(cls, old: pd.DataFrame, new: pd.DataFrame) -> Move | None:
        """Of two `Model.headline`s, unless the second lacks what the first reports. The first also has a `unit`."""
        old = old[old["sd"] > 0]
        if old.empty or not old.index.isin(new.dropna().index).all():
            return None
        new = new.loc[old.index]
        shifts, growths = abs(new["mean"] - old["mean"]) / old["unit"], new["sd"] / old["sd"]
        if old.index.nlevels > 1:
            return cls(
                float(np.sqrt(np.mean(shifts**2))),
                float(growths.median()),
                float(growths.median()),
                "the typical score",
            )
        return cls(
            float(shifts.max()),
            float(growths.max()),
            float(growths.min()),
            str((shifts if shifts.max() >= MOST_SHIFT or growths.max() < MOST_GROWTH else growths).idxmax()),
        )

    @property
    def matters(self) -> bool:
        return self.shift >= MOST_SHIFT or self.growth >= MOST_GROWTH

    def __str__(self) -> str:
        wider = f", and an interval grows by {self.growth - 1:.0%}" if self.growth >= MOST_GROWTH else ""
        narrower = f", and an interval shrinks by {1 - self.narrowing:.0%}" if self.narrowing < 1 / MOST_GROWTH else ""
        return f"{self.where} moves by {self.shift:.2f} sds{wider or narrower}"


def approximate(model: Model, data: pd.DataFrame, like: Result) -> Result | None:
    """On grids and bases as fine as those of `like`. None if the model cannot be fitted, or has no proper mode."""
    settings, data = (
        Settings(like.seed, draws=250, progress=False, method="laplace", is_rough=True),
        _with_groups(model, data),
    )
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            design = like.design
            if model is not like.model or data is not like.data:
                design = model.as_fine_as(model.design(data, np.random.default_rng(like.seed)), design)
            found = run(model, data, settings, design, revise=False)
    except (InputError, np.linalg.LinAlgError):
        return None
    return found.result if found.converged else None


@once
def _baseline(result: Result) -> pd.DataFrame | None:
    """Shifts are in the sds of the user's own fit, which Laplace's method can understate."""
    own = approximate(result.model, result.data, result)
    return own and own.model.headline(own, result).assign(unit=result.model.headline(result, result)["sd"])


def moved(result: Result, other: Result | None, kept: np.ndarray | None = None) -> Move | None:
    """`kept` marks the rows that the other fit has, if it lacks some."""
    if other is None or (old := _baseline(result)) is None:
        return None
    if kept is not None and old.index.nlevels > 1:
        old = old[kept[old.index.get_level_values(1)]].rename(
            dict(zip(np.flatnonzero(kept), range(len(kept)))), level=1
        )
    return Move.between(old, other.model.headline(other, result))


class Assessor:
    """Gives the findings of one fit their verdicts. `recheck(result, name)` runs one check on another fit."""

    def __init__(self, result: Result, recheck: Callable[[Result, str], Finding | None], can_measure: bool) -> None:
        self.result, self.recheck, self.can_measure = result, recheck, can_measure
        self._fits: dict[str, Result | None] = {}

    def _fit(self, model: Model) -> Result | None:
        if repr(model) not in self._fits:
            self._fits[repr(model)] = approximate(model, self.result.data, self.result)
        return self._fits[repr(model)]

    def __call__(self, finding: Finding) -> Finding:
        if finding.remedy is None:
            return finding
        remedy, fitted, move, is_mended = finding.remedy, None, None, False
        for _ in range(ROUNDS if self.can_measure and not finding.ok else 0):
            if (tried := self._fit(remedy)) is None:
                break
            fitted, move = tried, moved(self.result, tried)
            if move is None or move.matters:
                break
            again = self.recheck(fitted, finding.name)
            if (is_mended := again is None or again.ok) or again.remedy is None:
                break
            if not changes(self.result.model, remedy).keys() <= changes(self.result.model, again.remedy).keys():
                # That is another remedy, and no extension of this one.
                break
            remedy = again.remedy
        remedy = fitted.model if fitted else remedy
        # What a remedy leaves of a misfit is less than it took, so it can add no more than as much again.
        stands = move is not None and not move.matters and (is_mended or move.shift < MOST_SHIFT / 2)
        if finding.ok:
            judgement = "To mend it"
        elif move is None:
            judgement = "How far that moves the answer could not be measured. To allow for it"
        else:
            verdict = "The answer stands" if stands else "It matters" if move.matters else "It may matter"
            judgement = f"{verdict}: allowing for it, {move}. To do so"
        return replace(
            finding,
            ok=finding.ok or stands,
            verdict="note" if finding.ok or stands else "problem",
            message=f"{finding.message} {judgement}, fit {spelled(self.result.model, remedy)}",
            remedy=remedy,
            shift=move.shift if move else None,
            answer=remedy.answer(fitted) if fitted else None,
        )


def combined(result: Result, remedies: Sequence[Model]) -> Model | None:
    """The first remedy, and the changes of each later one that touches other fields and leaves a valid model."""
    if not remedies:
        return None
    found = remedies[0]
    for remedy in remedies[1:]:
        if not (own := changes(result.model, remedy)).keys() & changes(result.model, found).keys():
            data = _with_groups(found, _with_groups(remedy, result.data))
            found = found.amended(data, **{name: getattr(remedy, name) for name in own}) or found
    return found


def _with_groups(model: Model, data: pd.DataFrame) -> pd.DataFrame:
    """A remedy may take a column of numbers as groups."""
    groups = [name for name, role in model.roles() if role == "group" and data[name].dtype == float]
    changed = {name: data[name].astype("category").cat.rename_categories(label) for name in groups}
    return data.assign(**changed) if changed else data


def spelled(model: Model, remedy: Model) -> str:
    changed = changes(model, remedy)
    arguments = ", ".join(f"{name}={value!r}" for name, value in changed.items())
    lines = ", ".join(f"`{toml_line(*pair)}`" for pair in changed.items())
    return f"this finding's `remedy`, which is `replace(model, {arguments})`. In a model file: {lines}."
