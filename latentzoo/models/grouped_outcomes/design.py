"""What GroupedOutcomes learns from the data before sampling, and Appendix B's conditions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.data.predictors import Predictors, refuse_collinear
from latentzoo.data.scaling import Scaling
from latentzoo.errors import InputError, listing, unknown
from latentzoo.identification import keys, marker_scale
from latentzoo.numerics.pairwise import pair_counts, pairwise_correlation

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes

MOST_OUTCOMES = 200
MOST_COEFFICIENTS = 2000


@dataclass(frozen=True)
class Design:
    outcomes: Scaling
    domains: list[str]
    domain: np.ndarray
    """Each outcome's domain."""
    pinned: np.ndarray
    """Each standardised outcome's loading if it is fixed, and 0 if it is free."""
    predictors: Predictors
    baselines: Scaling
    baseline: np.ndarray
    """Each outcome's place in `baselines`, or -1."""
    notes: list[str]

    @cached_property
    def lone(self) -> np.ndarray:
        """Whether each outcome has its domain to itself."""
        return np.bincount(self.domain)[self.domain] == 1

    @cached_property
    def pairs(self) -> np.ndarray:
        """The first outcome of each domain of two whose loadings are both free."""
        return np.flatnonzero((np.bincount(self.domain)[self.domain] == 2) & (not self.pinned.any()))[::2].copy()

    @cached_property
    def membership(self) -> np.ndarray:
        """Shape (outcomes, domains)."""
        return np.eye(len(self.domains))[self.domain]

    @cached_property
    def used(self) -> np.ndarray:
        """Shape (regressors, outcomes): which regressors each outcome has."""
        own = np.arange(len(self.baselines.names))[:, None] == self.baseline
        return np.vstack([np.ones((1 + len(self.predictors.terms), len(self.domain)), bool), own])

    def arrays(self, data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The regressors (a one, predictors, baselines), and the outcomes that can be used."""
        earlier = self.baselines.matrix(data)
        regressors = np.column_stack([np.ones(len(data)), self.predictors.matrix(data), np.nan_to_num(earlier)])
        return regressors, np.where(self.lacks_baseline(data), np.nan, self.outcomes.matrix(data))

    def lacks_baseline(self, data: pd.DataFrame) -> np.ndarray:
        return np.isnan(np.column_stack([self.baselines.matrix(data), np.zeros(len(data))])[:, self.baseline])


def learn(model: GroupedOutcomes, data: pd.DataFrame, rng: np.random.Generator) -> Design:
    names = model.outcomes
    for name in model.baseline:
        if name not in names:
            raise unknown("outcome to take a `baseline` named", name, names)
    predictors = Predictors.learn(data, [*model.exposure, *model.covariates])
    coefficients = (1 + len(predictors.terms)) * len(names)
    if len(names) > MOST_OUTCOMES or coefficients > MOST_COEFFICIENTS:
        raise InputError(
            f"{len(names)} outcomes and {len(predictors.terms)} predictors make {coefficients:,} coefficients. The "
            f"limits are {MOST_OUTCOMES} outcomes and {MOST_COEFFICIENTS:,} coefficients: use fewer of either."
        )
    outcomes = Scaling.learn(data, names, "outcome")
    baselines = Scaling.learn(data, list(dict.fromkeys(model.baseline.values())), "baseline")
    domain = np.repeat(np.arange(len(model.domains)), [len(members) for members in model.domains.values()])
    baseline = [baselines.names.index(model.baseline[name]) if name in model.baseline else -1 for name in names]

    direction = keys(pairwise_correlation(outcomes.matrix(data)), domain)
    pinned = direction if model.loadings == "unit" else 1.0 * (np.diff(domain, prepend=-1) * (not model.unit_variance))
    if not model.standardize:
        # Equal loadings in the outcomes' own units are unequal ones after standardising.
        markers = marker_scale(outcomes.scale, domain)
        unit = np.exp(np.log(markers).mean()) if model.covariance == "shared" else markers[domain]
        pinned = pinned * unit / outcomes.scale
    notes = []
    if model.loadings == "unit" and (direction < 0).any():
        notes.append(f"{listing(np.array(names)[direction < 0])} run against their markers, and have loading -1.")
    if binary := [name for name in names if data[name].nunique() == 2]:
        notes.append(f"{listing(binary)} take two values, so effects on them are risk differences.")
    design = Design(outcomes, list(model.domains), domain, pinned, predictors, baselines, np.array(baseline), notes)

    regressors, values = design.arrays(data)
    if blanked := int(np.isnan(values).sum() - data[names].isna().sum(axis=None)):
        notes.append(f"{blanked:,} outcome cells lack their baseline, and count as missing.")
    if empty := int(np.isnan(values).all(axis=1).sum()):
        notes.append(f"{empty:,} rows have no outcome.")
    _require_identification(model, design, regressors, values)
    return design


def _require_identification(model: GroupedOutcomes, design: Design, regressors: np.ndarray, values: np.ndarray) -> None:
    """Appendix B solves for each parameter from a mean or a covariance, so each of those must be observed."""
    names = np.array(["", *design.predictors.terms, *design.baselines.names])
    for name, column, used in zip(design.outcomes.names, values.T, design.used.T):
        seen = ~np.isnan(column)
        if seen.sum() < used.sum() + 4:
            raise InputError(
                f"The outcome {name!r} has {seen.sum()} usable values, too few for its {used.sum()} coefficients. "
                "Leave it out, or use fewer predictors."
            )
        block = np.column_stack([regressors[:, used][:, 1:], column])[seen]
        if np.ptp(block, axis=0).min() == 0:
            constant = [*names[used][1:], name][int(np.ptp(block, axis=0).argmin())]
            raise InputError(f"{str(constant)!r} does not vary in the rows that have {name!r}. Leave one of them out.")
        refuse_collinear(block - block.mean(axis=0), [*names[used][1:], name], "columns")

    together = pair_counts(values) >= 3
    np.fill_diagonal(together, False)
    for j in np.flatnonzero(~design.lone):
        if not together[j, design.domain == design.domain[j]].any():
            raise InputError(
                f"The model is not identified: {design.outcomes.names[j]!r} is never observed with another outcome "
                f"of {design.domains[design.domain[j]]!r}. Give it a domain of its own."
            )
    linked = (design.membership.T @ together @ design.membership > 0) | np.eye(len(design.domains), dtype=bool)
    apart = np.argwhere(~linked)
    if len(apart) and (model.covariance == "free" or (linked.sum(axis=1) == 1).any()):
        raise InputError(
            f"The model is not identified: the domains {listing(design.domains[k] for k in apart[0])} are never "
            "observed in one row, so nothing tells their covariance. Fit them separately."
        )
