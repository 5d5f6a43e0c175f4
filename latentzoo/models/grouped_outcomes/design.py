"""What GroupedOutcomes learns from the data before sampling, and Appendix B's conditions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.fields import members
from latentzoo.core.together import Together
from latentzoo.data.columns import declared_for, limit_sides
from latentzoo.data.predictors import Predictors, interaction, refuse_collinear
from latentzoo.data.scaling import Scaling
from latentzoo.errors import InputError, listing, unknown
from latentzoo.identification import keys, marker_scale
from latentzoo.likelihoods.factors import Regressors
from latentzoo.likelihoods.gaussian import Patterns
from latentzoo.likelihoods.responses import Response, Responses
from latentzoo.numerics.pairwise import pair_counts, pairwise_correlation, zero_filled

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes

MOST_OUTCOMES = 200
MOST_COEFFICIENTS = 2000
# With missing cells, integrating the coefficients out costs their cube, and a matrix for each pattern.
MOST_INTEGRATED = 250
# Sampling them instead costs about as much for each cell as this many entries of those matrices.
PRODUCTS_A_CELL = 9
FEW_PRODUCTS = 60_000
# A categorical covariate with more levels than this divides the rows into strata, whose effects are not pooled.
MOST_POOLED_LEVELS = 10
# Of a standardised column, to rounding error.
NO_VARIANCE = 1e-10


@dataclass(frozen=True)
class Design:
    outcomes: Scaling
    """As numbers, whatever their families."""
    responses: Responses
    domains: list[str]
    domain: np.ndarray
    """Each outcome's domain."""
    pinned: np.ndarray
    """Each standardised outcome's loading if it is fixed, and 0 if it is free."""
    predictors: Predictors
    baselines: Scaling
    baseline: np.ndarray
    """Each outcome's place in `baselines`, or -1."""
    stratum: str | None
    strata: list[str]
    sets: list[list[int]]
    explicit: bool
    """Sample the coefficients, rather than integrate them out."""
    standard_errors: np.ndarray
    """(terms, outcomes): rough ones, of effects on the standardised scale."""
    notes: list[str]

    @cached_property
    def graded(self) -> np.ndarray:
        return np.array([column.is_graded for column in self.responses.columns])

    @property
    def is_normal(self) -> bool:
        return all(column.family == "normal" for column in self.responses.columns)

    @cached_property
    def units(self) -> np.ndarray:
        """One standardised unit of each outcome in its own, or in those of its probit."""
        return np.array([column.scale for column in self.responses.columns])

    @cached_property
    def together(self) -> Together:
        return Together(self.outcomes.names, self.sets)

    @property
    def common_regressors(self) -> int:
        """How many come before the strata."""
        return 1 + len(self.predictors.terms) + len(self.baselines.names)

    @property
    def stratum_terms(self) -> list[str]:
        return [f"{self.stratum}[{level} vs {self.strata[0]}]" for level in self.strata[1:]]

    @cached_property
    def lone(self) -> np.ndarray:
        """Whether each outcome has its domain to itself."""
        return np.bincount(self.domain)[self.domain] == 1

    @cached_property
    def in_pair(self) -> np.ndarray:
        """Whether each outcome is in a domain of two whose loadings are both free."""
        return (np.bincount(self.domain)[self.domain] == 2) & (np.bincount(self.domain, self.pinned != 0) == 0)[
            self.domain
        ]

    @property
    def pairs(self) -> np.ndarray:
        """The first outcome of each such domain."""
        return np.flatnonzero(self.in_pair)[::2]

    @cached_property
    def membership(self) -> np.ndarray:
        """Shape (outcomes, domains)."""
        return np.eye(len(self.domains))[self.domain]

    @cached_property
    def used(self) -> np.ndarray:
        """Shape (regressors, outcomes): which regressors each outcome has."""
        own = np.arange(len(self.baselines.names))[:, None] == self.baseline
        before, after = (
            np.ones((count, len(self.domain)), bool) for count in (1 + len(self.predictors.terms), len(self.strata[1:]))
        )
        return np.vstack([before, own, after])

    def regressors(self, data: pd.DataFrame) -> Regressors:
        """A one, the predictors and the baselines, by stratum."""
        matrix = np.column_stack(
            [np.ones(len(data)), self.predictors.matrix(data), np.nan_to_num(self.baselines.matrix(data))]
        )
        given = Regressors.of(matrix)
        return given._replace(group=data[self.stratum].cat.codes.to_numpy(dtype=int)) if self.stratum else given

    def arrays(self, data: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Those regressors followed by the strata's dummies, and the usable outcomes as standardised numbers."""
        given = self.regressors(data)
        regressors = np.hstack([given.matrix, given.group[:, None] == np.arange(1, len(self.strata))])
        return regressors, self.outcomes.matrix(self.usable(data))

    def usable(self, data: pd.DataFrame) -> pd.DataFrame:
        lacking = zip(self.outcomes.names, self.lacks_baseline(data).T)
        return data.assign(**{name: data[name].mask(rows) for name, rows in lacking if rows.any()})

    def lacks_baseline(self, data: pd.DataFrame) -> np.ndarray:
        return np.vstack([np.isnan(self.baselines.matrix(data)).T, np.zeros(len(data), bool)])[self.baseline].T


def learn(model: GroupedOutcomes, data: pd.DataFrame, rng: np.random.Generator) -> Design:
    names = model.outcomes
    for name in model.baseline:
        if name not in names:
            raise unknown("outcome to take a `baseline` named", name, names)
    model.survey(data)
    stratum, predictors = _stratum(model, data), Predictors.learn(data, model.predictors, model.row_weights(data))
    coefficients = (1 + len(predictors.terms)) * len(names)
    if len(names) > MOST_OUTCOMES or coefficients > MOST_COEFFICIENTS:
        raise InputError(
            f"{len(names)} outcomes and {len(predictors.terms)} predictors make {coefficients:,} coefficients. The "
            f"limits are {MOST_OUTCOMES} outcomes and {MOST_COEFFICIENTS:,} coefficients: use fewer of either."
        )
    if stratum:
        predictors = Predictors.learn(
            data, [name for name in model.predictors if name != stratum], model.row_weights(data)
        )
    outcomes, responses = Scaling.learn(data, names, "outcome"), _responses(model, data)
    units, graded = np.array([[column.scale, column.is_graded] for column in responses.columns]).T
    baselines = Scaling.learn(data, list(dict.fromkeys(model.baseline.values())), "baseline")
    domain = np.repeat(np.arange(len(model.domains)), [len(members) for members in model.domains.values()])
    baseline = [baselines.names.index(model.baseline[name]) if name in model.baseline else -1 for name in names]

    is_keyed = model.loadings == "unit"
    direction = keys(pairwise_correlation(outcomes.matrix(data)), domain) if is_keyed else np.ones(len(names))
    pinned = direction if is_keyed else 1.0 * (np.diff(domain, prepend=-1) * (not model.unit_variance))
    if not model.standardize:
        # Equal loadings in the outcomes' own units are unequal ones after standardising.
        markers = marker_scale(units, domain)
        unit = np.exp(np.log(markers).mean()) if model.covariance == "shared" else markers[domain]
        pinned = pinned * unit / units
    pinned = np.where((graded > 0) & (np.bincount(domain)[domain] == 1), 1.0, pinned)
    notes = []
    if (direction < 0).any():
        notes.append(f"{listing(np.array(names)[direction < 0])} run against their markers, and have loading -1.")
    design = Design(
        outcomes=outcomes,
        responses=responses,
        domains=list(model.domains),
        domain=domain,
        pinned=pinned,
        predictors=predictors,
        baselines=baselines,
        baseline=np.array(baseline),
        stratum=stratum,
        strata=list(data[stratum].cat.categories) if stratum else [],
        sets=Together.named(names, model.together),
        explicit=False,
        standard_errors=np.zeros(0),
        notes=notes,
    )
    regressors, values = design.arrays(data)
    if blanked := int(np.isnan(values).sum() - data[names].isna().sum(axis=None)):
        notes.append(f"{blanked:,} outcome cells lack their baseline, and count as missing.")
    if empty := int(np.isnan(values).all(axis=1).sum()):
        notes.append(f"{empty:,} rows have no outcome.")
    _require_identification(model, design, regressors, values)
    if design.is_normal and not (design.sets or stratum or model.quasi) and _is_cheap_to_integrate(design, values):
        return design
    errors = least_squares(design, regressors, values)[1][1 : 1 + len(predictors.terms)]
    return replace(design, explicit=True, standard_errors=np.nan_to_num(errors, nan=1.0) * np.where(graded, 1.0, 0.7))


def _is_cheap_to_integrate(design: Design, values: np.ndarray) -> bool:
    patterns = int(Patterns.of(values).present.any(axis=1).sum())
    products, most = patterns * sum(design.used.shape) ** 2, max(PRODUCTS_A_CELL * values.size, FEW_PRODUCTS)
    return patterns == 1 or (design.used.sum() <= MOST_INTEGRATED and products <= most)


def _stratum(model: GroupedOutcomes, data: pd.DataFrame) -> str | None:
    """The categorical covariate with the most levels, if it has many and is in no interaction."""
    interacting = {part for name in model.predictors for part in interaction(name, model.predictors)}
    plain = data[[name for name in model.covariates if name in data and name not in interacting]]
    levels = plain.select_dtypes("category").nunique()
    return str(levels.idxmax()) if (levels > MOST_POOLED_LEVELS).any() else None


def _responses(model: GroupedOutcomes, data: pd.DataFrame) -> Responses:
    members([*model.family, *model.censored], model.outcomes, "outcome in `family` or `censored`")
    columns = []
    for name in model.outcomes:
        limits = {str(end): limit for end, limit in (declared_for(model.censored, name) or {}).items()}
        family = declared_for(model.family, name)
        if (sides := limit_sides(data, name)).any():
            below, above = (data[name][sides == side] for side in (-1, 1))
            limits = {"below": below.min(), "above": above.max()} | limits
        limits = {end: float(limit) for end, limit in limits.items() if not np.isnan(limit)}
        column = Response.learn(data[name], family or ("normal" if limits else None))
        columns.append(column.censored_at(limits, data) if limits else column)
    return Responses(columns)


def _cross_products(regressors: np.ndarray, values: np.ndarray) -> Iterator[np.ndarray]:
    """For each outcome, those of the regressors and itself, in the rows that have it."""
    everyone, cells = regressors.T @ regressors, zero_filled(values)
    for column, own, cross in zip(values.T, cells.T, cells.T @ regressors):
        absent = regressors[np.flatnonzero(np.isnan(column))]
        yield np.block([[everyone - absent.T @ absent, cross[:, None]], [cross, own @ own]])


def _covariance(products: np.ndarray) -> np.ndarray:
    """From cross-products whose first column is of ones."""
    means = products[0] / products[0, 0]
    return products / products[0, 0] - np.outer(means, means)


def least_squares(design: Design, regressors: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One regression an outcome: coefficients and standard errors (regressors, outcomes), NaN if there is none."""
    estimate, error = np.zeros((2, *design.used.shape))
    for j, (products, used) in enumerate(zip(_cross_products(regressors, values), design.used.T)):
        inverse, cross = np.linalg.pinv(products[:-1, :-1][np.ix_(used, used)], hermitian=True), products[-1, :-1][used]
        estimate[used, j] = inverse @ cross
        variance = (products[-1, -1] - cross @ estimate[used, j]) / (round(products[0, 0]) - used.sum())
        error[used, j] = np.sqrt(abs(np.diag(inverse) * variance))
        error[1:, j][np.diag(_covariance(products))[1:-1] < NO_VARIANCE] = np.nan
    return estimate, error


def _require_identification(model: GroupedOutcomes, design: Design, regressors: np.ndarray, values: np.ndarray) -> None:
    """Appendix B solves for each parameter from a mean or a covariance, so each of those must be observed."""
    names = np.array(["", *design.predictors.terms, *design.baselines.names])
    # A level of a covariate may lack an outcome. The prior then gives its effect.
    is_optional = [
        source in model.covariates and term != source
        for source, term in zip(design.predictors.sources, design.predictors.terms)
    ]
    needed = np.array([True, *np.logical_not(is_optional), *[True] * len(design.baselines.names)], bool)
    each = zip(design.outcomes.names, _cross_products(regressors[:, : len(needed)], values), design.used.T)
    for name, products, every in each:
        used, rows = np.append(every[: len(needed)] & needed, True), round(products[0, 0])
        if rows < every.sum() + 4:
            raise InputError(
                f"The outcome {name!r} has {rows} usable values, too few for its {every.sum()} coefficients. "
                "Leave it out, or use fewer predictors."
            )
        covariance, labels = (
            _covariance(products[np.ix_(used, used)])[1:, 1:],
            np.append(names, name)[used][1:].tolist(),
        )
        if np.diag(covariance).min() < NO_VARIANCE:
            constant = labels[np.diag(covariance).argmin()]
            raise InputError(f"{constant!r} does not vary in the rows that have {name!r}. Leave one of them out.")
        refuse_collinear(covariance, rows, labels, "columns")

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
    if lone := [design.outcomes.names[j] for own in design.sets for j in own if design.lone[j]]:
        raise InputError(
            f"{lone[0]!r} is a domain by itself, which already correlates with the others. Take it out of `together`."
        )
    if (design.sets or len(design.domains) == 1) and model.loadings == "free":
        loose = design.together.unidentified(design.membership > 0, True, ~np.isnan(values))
        loose[: len(design.domains)] &= (np.bincount(design.domain) > 1) | (len(design.domains) == 1)
        if loose.any():
            parts = np.array([*design.domains, *(", ".join(own) for own in model.together)])
            raise InputError(
                f"The model is not identified: other loadings on {listing(parts[loose])} would fit exactly as well. A "
                "domain needs three outcomes, or two and another domain, whose errors are not tied by `together`."
            )
