"""Jessee and Jerzak's split-half estimators of the slope on a latent trait.

Every score is linear in the items, so all estimators, for all splits, follow from one covariance matrix.
"""

import math
import secrets
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from latentzoo.data.columns import as_numbers
from latentzoo.errors import InputError, listing, unknown
from latentzoo.intervals import describe
from latentzoo.models.fields import expand
from latentzoo.models.ideal_point import IdealPoint
from latentzoo.models.pairwise import distinct_rows
from latentzoo.studies import run_study

ESTIMATORS = ["naive", "iv", "corrected", "slides"]
_BATCH = 100


@dataclass(frozen=True, repr=False)
class SplitHalf:
    splits: pd.DataFrame
    """One row a split: its halves, their correlation `r`, and each estimate."""
    resamples: pd.DataFrame
    """One row a bootstrap resample: each estimate's median over the splits."""
    notes: tuple[str, ...]

    def summary(self) -> pd.DataFrame:
        """Medians over the splits, with 95% bootstrap intervals. Report `corrected`."""
        table = pd.DataFrame({"estimate": self.splits[ESTIMATORS].median()}).rename_axis("estimator")
        if len(self.resamples):
            spread = describe(self.resamples.to_numpy())
            table = table.assign(sd=spread["sd"], lower=spread["lower"], upper=spread["upper"], interval="95%")
        meanings = [
            "too small",
            "too large",
            "consistent",
            "the slides' variance formula: too large; for teaching",
        ]
        return table.assign(note=meanings)

    def __repr__(self) -> str:
        return "\n".join([self.summary().to_string(), *self.notes])


def split_half(
    data: Any,
    items: Sequence[str],
    outcome: str,
    covariates: Sequence[str] = (),
    *,
    score: Literal["mean", "pca"] = "mean",
    splits: int | Sequence[Sequence[str]] = 50,
    together: Sequence[Sequence[str]] = (),
    bootstrap: int = 1000,
    seed: int | None = None,
    executor: Executor | None = None,
    anchor: str | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    missing: Mapping[str, Sequence[Any]] | None = None,
) -> SplitHalf:
    """The linear slope of `outcome` per sd of the trait, by scoring two halves of the items.

    Args:
        score: The row mean, with reversed items turned round, or the first principal component.
        splits: How many balanced splits to draw (all, if there are no more), or each split's first half.
        together: Groups of related items that stay on one side, because their errors correlate.
        bootstrap: The number of resamples of rows; 0 for no intervals.
        anchor: An item that rises with the trait, as in `IdealPoint`.
    """
    if score not in ("mean", "pca"):
        raise unknown("score", score, ["mean", "pca"])
    if outcome is None or bootstrap < 0 or bootstrap == 1:
        raise InputError("split_half needs an `outcome`, and a `bootstrap` of 0 or at least 2.")
    spec = IdealPoint(items, outcome, covariates, "normal", anchor=anchor, levels=levels or {}, missing=missing or {})
    model, table = spec.read(data)
    seed = secrets.randbits(31) if seed is None else seed
    rng = np.random.default_rng(seed)
    used = table.used[table.used[outcome].notna() & table.used[list(model.items)].notna().any(axis=1)]
    design = model.design(used, rng)
    notes = [*table.notes, *model.notes(design)]
    if len(used) < len(table.used):
        notes.append(f"Dropped {len(table.used) - len(used):,} rows that miss {outcome!r} or every item.")

    values = np.column_stack([*(as_numbers(used[n]) for n in [*design.names, outcome]), design.predictors.matrix(used)])
    example, place = distinct_rows(values)
    values, counts = values[example] - np.nanmean(values, axis=0), np.bincount(place).astype(float)
    sides = _sides(design.names, splits, together, rng)
    estimate = _Estimator(values, sides, np.sign(design.loadings), score)
    found = estimate(counts)
    if not np.median(found["r"]) > 0:
        raise InputError("The halves' scores do not correlate, so the items share no trait. Choose other items.")
    halves = {
        name: [", ".join(np.array(design.names)[side == on]) for side in sides]
        for name, on in (("first", 1), ("second", 0))
    }
    resamples = np.zeros((0, len(ESTIMATORS)))
    if bootstrap:
        study = run_study(partial(_resample, estimate, counts), -(-bootstrap // _BATCH), seed=seed, executor=executor)
        if study.failed:
            raise InputError(f"The bootstrap failed ({study.table['error'].dropna().iloc[0]}). Use fewer covariates.")
        resamples = np.vstack(list(study.table["medians"]))[:bootstrap]
    return SplitHalf(pd.DataFrame(halves | found), pd.DataFrame(resamples, columns=ESTIMATORS), tuple(notes))


def _sides(
    names: list[str],
    splits: int | Sequence[Sequence[str]],
    together: Sequence[Sequence[str]],
    rng: np.random.Generator,
) -> np.ndarray:
    """Shape (splits, items): whether each item is in the first half."""

    def members(patterns: Sequence[str]) -> np.ndarray:
        chosen = expand([patterns] if isinstance(patterns, str) else patterns, names)
        if strangers := [name for name in chosen if name not in names]:
            raise InputError(f"`splits` or `together` names {listing(strangers)}, which is no item that varies.")
        return np.isin(names, chosen)

    if not isinstance(splits, int | np.integer):
        sides = np.array([members(half) for half in splits])
    else:
        # Units are numbered by name, so that the order of the columns changes nothing.
        unit = np.argsort(np.argsort(names))
        for group in together:
            joined = unit[members(group)]
            unit[np.isin(unit, joined)] = joined.min()
        sides = _balanced(np.unique(unit, return_inverse=True)[1], int(splits), rng)
    if not len(sides) or sides.all(axis=1).any() or not sides.any(axis=1).all():
        raise InputError("There must be a split, with items on both sides. Check `splits` and `together`.")
    return sides


def _balanced(unit: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    count = unit.max() + 1
    if math.comb(count, count // 2) <= 5000:
        picks = [
            np.isin(range(count), pick)
            for size in range(1, count // 2 + 1)
            for pick in combinations(range(count), size)
        ]
    else:
        picks = [rng.permutation(count) < count // 2 for _ in range(20 * most)]
    candidates = np.array(picks, dtype=bool).reshape(-1, count)
    candidates = np.unique(candidates == candidates[:, :1], axis=0)[::-1]
    imbalance = abs(2 * candidates @ np.bincount(unit) - len(unit))
    best = candidates[imbalance == imbalance.min(initial=len(unit))]
    return best[np.sort(rng.permutation(len(best))[: max(most, 0)])][:, unit]


@dataclass(frozen=True)
class _Estimator:
    values: np.ndarray
    """Distinct rows of the items, the outcome and the covariates."""
    sides: np.ndarray
    keys: np.ndarray
    score: str

    def __call__(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        count, splits = len(self.keys), len(self.sides)
        total = self._covariance(counts)
        weights = self._weights(total[:count, :count], np.vstack([self.sides, ~self.sides, np.ones(count)]))
        first, second, whole = weights[:splits], weights[splits:-1], weights[-1]
        r = np.sum(first @ total[:count, :count] * second, axis=1)

        # Two-stage least squares with covariates is the plain estimator on what they leave unexplained.
        own, rest = slice(count + 1), slice(count + 1, None)
        left = total[own, own] - total[own, rest] @ np.linalg.pinv(total[rest, rest]) @ total[rest, own]
        between, with_outcome = left[:count, :count], left[:count, count]
        iv = (first + second) @ with_outcome / (2 * np.maximum(np.sum(first @ between * second, axis=1), 1e-9))
        naive = np.full(splits, whole @ with_outcome / (whole @ between @ whole))
        return {
            "r": r,
            **dict(zip(ESTIMATORS, (naive, iv, iv * np.sqrt(np.maximum(r, 1e-9)), iv / np.sqrt(2 - r)))),
        }

    def _covariance(self, counts: np.ndarray) -> np.ndarray:
        """Over the rows in which both columns are present."""
        present = ~np.isnan(self.values)
        root = np.sqrt(counts)[:, None]
        if present.all():
            centered = (self.values - counts @ self.values / counts.sum()) * root
            return centered.T @ centered / (counts.sum() - 1)
        filled, seen = np.where(present, self.values, 0), present * root
        centered = (filled - counts @ filled / np.maximum(counts @ present, 1)) * seen
        return centered.T @ centered / np.maximum(seen.T @ seen - 1, 1)

    def _weights(self, covariance: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """For each mask, the weights of a score with variance 1."""
        weights = masks * self.keys
        if self.score == "pca":
            sd = np.sqrt(np.maximum(np.diag(covariance), 1e-12))
            correlation = covariance / np.outer(sd, sd)
            for _ in range(500):
                previous, weights = weights, masks * (weights @ correlation)
                weights /= np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-12)
                if abs(weights - previous).max() < 1e-7:
                    break
            weights = weights / sd
        return weights / np.sqrt(np.maximum(np.sum(weights @ covariance * weights, axis=1, keepdims=True), 1e-300))


def _resample(estimate: _Estimator, counts: np.ndarray, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    found = (estimate(rng.multinomial(int(counts.sum()), counts / counts.sum())) for _ in range(_BATCH))
    return {"medians": [np.median([each[name] for name in ESTIMATORS], axis=1) for each in found]}
