"""Jessee and Jerzak's split-half estimators of the slope on a latent trait."""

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
from scipy.special import ndtri

from latentzoo.core.fields import expand
from latentzoo.core.records import Finding
from latentzoo.data.column import as_numbers
from latentzoo.diagnostics.checks import Checks
from latentzoo.errors import InputError, listing, unknown
from latentzoo.models.ideal_point import IdealPoint
from latentzoo.models.ideal_point.naive import Answers
from latentzoo.numerics.intervals import describe
from latentzoo.numerics.pairwise import pairwise_correlation
from latentzoo.studies.runner import run_study

ESTIMATORS = ["naive", "iv", "corrected", "slides"]
LEAST_ROWS = 10
# Beyond this many rows, the bootstrap resamples random groups of them, which is as good and costs no more.
GROUPS = 2000
_BATCH = 100


@dataclass(frozen=True, repr=False)
class SplitHalf:
    """What `split_half` found: the estimates for each of the `splits`, and for each of the `resamples`."""

    splits: pd.DataFrame
    """One row a split: its halves, their correlation `r`, each estimate, and the estimate for `unequal` halves."""
    resamples: pd.DataFrame
    """One row a bootstrap resample: each estimate's median over the splits."""
    notes: tuple[str, ...]
    findings: tuple[Finding, ...]

    def check(self) -> Checks:
        """Whether the halves are equally reliable, and measure one trait, as the correction assumes."""
        return Checks(self.findings)

    def summary(self) -> pd.DataFrame:
        """Medians over the splits, with 95% bootstrap intervals. Report `corrected`."""
        table = pd.DataFrame({"estimate": self.splits[ESTIMATORS].median()}).rename_axis("estimator")
        if len(self.resamples):
            spread = describe(self.resamples.to_numpy())
            table = table.assign(sd=spread["sd"], lower=spread["lower"], upper=spread["upper"], interval="95%")
        meanings = [
            "too small",
            "too large",
            "consistent" if self.check().ok else "its assumptions fail: see check()",
            "the slides' variance formula: too large; for teaching",
        ]
        return table.assign(note=meanings)

    def __repr__(self) -> str:
        return "\n".join([self.summary().to_string(), *map(str, self.check().problems), *self.notes])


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
        data: A data frame, or the path of a file.
        items: The columns that measure the trait, by name or pattern.
        outcome: The column to regress on the trait.
        covariates: Columns to adjust for.
        score: The row mean, with all items on one range and reversed ones turned round, or the first principal
            component.
        splits: How many balanced splits to draw (all, if there are no more), or each split's first half.
        together: Groups of related items that stay on one side, because their errors correlate.
        bootstrap: The number of resamples of rows; 0 for no intervals.
        seed: Fixes the splits and the resamples.
        executor: Runs the resamples, in place of this process.
        anchor: An item that rises with the trait, as in `IdealPoint`.
        levels: By column, its labels from low to high.
        missing: By column, the codes that mean "no answer".

    Returns:
        The naive and the corrected slopes, for each split and resample.

    Raises:
        InputError: If a column is absent or ambiguous, or the items cannot be split.
    """
    if score not in ("mean", "pca"):
        raise unknown("score", score, ["mean", "pca"])
    if outcome is None or bootstrap < 0 or bootstrap == 1:
        raise InputError("split_half needs an `outcome`, and a `bootstrap` of 0 or at least 2.")
    spec = IdealPoint(items, outcome, covariates, "normal", anchor=anchor, levels=levels or {}, missing=missing or {})
    model, table = spec.read(data)
    seed = secrets.randbits(31) if seed is None else seed
    rng = np.random.default_rng(seed)
    used = table.used[table.used[model.item_names].notna().any(axis=1)]
    design = model.design(used, rng)
    notes = [*table.notes, *model.notes(design)]
    if len(used) < len(table.used):
        notes.append(f"Dropped {len(table.used) - len(used):,} rows that miss every item.")

    answers, keys = Answers.of(design, used), np.sign(design.loadings[:, 0])
    sides = _sides(design.names, abs(design.loadings[:, 0]) * answers.present.mean(axis=0), splits, together, rng)
    masks = np.vstack([sides, ~sides, np.ones(len(keys))])
    weights = masks * keys if score == "mean" else _components(answers, masks, keys)
    y, terms, group = (
        as_numbers(used[outcome]),
        design.predictors.matrix(used),
        rng.permutation(len(used)) % GROUPS,
    )
    halves = [*zip(weights[: len(sides)], weights[len(sides) : -1]), (weights[-1], weights[-1])]
    sums = np.stack([_sums(answers.score(one), answers.score(other), y, terms, group) for one, other in halves], -1)
    scored = sums[:, 0].sum(axis=0) >= LEAST_ROWS
    sums, sides = sums[..., scored], sides[scored[:-1]]
    if not len(sides) or not np.median((found := _estimates(sums.sum(axis=0)))["r"]) > 0:
        raise InputError("The halves' scores do not correlate, so the items share no trait. Choose other items.")

    medians, spread = np.zeros((0, len(ESTIMATORS))), None
    if bootstrap:
        study = run_study(partial(_resample, sums), -(-bootstrap // _BATCH), seed=seed, executor=executor)
        if study.failed:
            raise InputError(f"The bootstrap failed ({study.table['error'].dropna().iloc[0]}). Use fewer covariates.")
        medians, spread = (np.vstack(list(study.table[name]))[:bootstrap] for name in ("medians", "departures"))
    names = np.array(design.names)
    listed = {
        "first": [", ".join(names[side]) for side in sides],
        "second": [", ".join(names[~side]) for side in sides],
    }
    each = pd.DataFrame(listed | found)
    findings = (
        _equal_halves(each, medians[:, ESTIMATORS.index("corrected")].std() if bootstrap else 0),
        *([] if spread is None else [_one_trait(each, spread)]),
    )
    return SplitHalf(each, pd.DataFrame(medians, columns=ESTIMATORS), tuple(notes), findings)


def _equal_halves(splits: pd.DataFrame, sd: float) -> Finding:
    """The correction averages the halves' slopes. Only their geometric mean is right whatever their reliabilities."""
    corrected, unequal = splits["corrected"].median(), splits["unequal"].median()
    if abs(corrected - unequal) <= max(0.03 * abs(corrected), sd):
        return Finding("equal halves", True, "The halves are about equally reliable.")
    message = (
        "The halves are not equally reliable, which makes `corrected` too large. Allowing for that gives "
        f"{unequal:.3g}. "
        "lz.IdealPoint weighs each item by what it tells."
    )
    return Finding("equal halves", False, message)


def _one_trait(splits: pd.DataFrame, departures: np.ndarray) -> Finding:
    """With one trait, and errors that are independent of each other and of the outcome, all splits agree."""
    middle = splits["unequal"].median()
    gap = abs(splits["unequal"] - middle)
    apart = (gap > -ndtri(0.005 / len(gap)) * departures.std(axis=0)) & (gap > 0.1 * abs(middle))
    if not apart.any():
        return Finding("one trait", True, "The splits agree, within their sampling error.")
    worst = splits.loc[gap[apart].idxmax()]
    message = (
        f"The splits disagree: with {worst['first']} on one side the estimate is {worst['unequal']:.3g}, against "
        f"{middle:.3g}. Some items share more than the trait. Keep them on one side with `together`."
    )
    return Finding("one trait", False, message)


def _sides(
    names: list[str],
    strength: np.ndarray,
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
        sides = _balanced(np.unique(unit, return_inverse=True)[1], strength, int(splits), rng)
    if not len(sides) or sides.all(axis=1).any() or not sides.any(axis=1).all():
        raise InputError("There must be a split, with items on both sides. Check `splits` and `together`.")
    return sides


def _balanced(unit: np.ndarray, strength: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Of the splits into equally many items, those whose halves are nearest in `strength`."""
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
    gap = abs((2 * best - 1) @ np.bincount(unit, strength)).round(9)
    return best[np.sort(np.argsort(gap, kind="stable")[: max(most, 0)])][:, unit]


def _components(answers: Answers, masks: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each mask, the weights of its items' first principal component."""
    values = np.where(answers.present, answers.centered, np.nan)
    correlation, weights = pairwise_correlation(values), masks * keys
    for _ in range(500):
        previous, weights = weights, masks * (weights @ correlation)
        weights /= np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-12)
        if abs(weights - previous).max() < 1e-7:
            break
    return weights / np.nanstd(values, axis=0)


def _sums(one: np.ndarray, other: np.ndarray, y: np.ndarray, covariates: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Shape (groups, 9): the sums from which `_estimates` works, over the rows that have both scores."""
    scored, used = ~np.isnan(one + other), ~np.isnan(one + other + y)
    a, b = one * scored, other * scored
    # Two-stage least squares with covariates is the plain estimator on what they leave unexplained.
    terms, left = np.column_stack([np.ones(len(y)), covariates])[used], np.zeros((3, len(y)))
    columns = np.column_stack([one, other, y])[used]
    left[:, used] = (columns - terms @ np.linalg.lstsq(terms.T @ terms, terms.T @ columns)[0]).T
    products = scored, a, b, a * a, b * b, a * b, left[0] * left[1], left[0] * left[2], left[1] * left[2]
    return np.column_stack([np.bincount(group, np.nan_to_num(1.0 * each)) for each in products])


def _estimates(sums: np.ndarray) -> dict[str, np.ndarray]:
    """The last axis holds the splits, and then the score of all items paired with itself."""
    count, a, b, aa, bb, ab, between, first, second = sums
    count = np.maximum(count, 2)
    sd_a, sd_b = (np.sqrt(np.maximum(xx - x * x / count, 1e-12) / (count - 1)) for x, xx in [(a, aa), (b, bb)])
    r = ((ab - a * b / count) / (count - 1) / (sd_a * sd_b))[..., :-1]
    one, other = (slope / np.maximum(between, 1e-9) for slope in (first * sd_b, second * sd_a))
    naive, one, other = one[..., -1:] + 0 * r, one[..., :-1], other[..., :-1]
    iv, root = (one + other) / 2, np.sqrt(np.maximum(r, 1e-9))
    unequal = np.sign(iv) * np.sqrt(np.maximum(one * other, 0)) * root
    return {"r": r, **dict(zip(ESTIMATORS, (naive, iv, iv * root, iv / np.sqrt(2 - r)))), "unequal": unequal}


def _resample(sums: np.ndarray, seed: int) -> dict[str, Any]:
    counts = np.random.default_rng(seed).multinomial(len(sums), np.full(len(sums), 1 / len(sums)), _BATCH)
    found = _estimates(np.moveaxis(np.tensordot(counts, sums, 1), 1, 0))
    return {
        "medians": np.column_stack([np.median(found[name], axis=1) for name in ESTIMATORS]),
        "departures": found["unequal"] - np.median(found["unequal"], axis=1, keepdims=True),
    }
