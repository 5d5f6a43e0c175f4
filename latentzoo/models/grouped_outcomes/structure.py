"""The loadings, covariances and regressions that GroupedOutcomes' parameters stand for.

Everything is for standardised columns and the sampler's scale of the domains, and takes arrays with leading axes,
traced arrays or tensors.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from latentzoo.core.records import Point
from latentzoo.models.grouped_outcomes.design import Design
from latentzoo.numerics.placing import placed
from latentzoo.numerics.triangular import cholesky, inverse_diagonal
from latentzoo.priors.correlation import correlation_factor
from latentzoo.priors.scale_mixtures import local_scale

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes

# A lone outcome under a free covariance has no error. This is none, to a part in a million of its variance.
NO_SIGMA = 1e-3
# A graded outcome's `loading_raw` is in units of this many of its error's sds.
GRADED_STRETCH = 2.0


class Matrices(NamedTuple):
    loading: Any
    sigma: Any
    shared: Any
    own_share: Any
    """Of errors with variance 1: their loadings on the sets of `together`, and the sds of the rest."""
    root: Any
    """From independent standard normals to the domains' noise."""
    domain_effect: Any
    direct_effect: Any
    regression: Any
    """(regressors, outcomes): intercepts, total effects, and the coefficients of the baselines and the strata."""

    @property
    def between(self) -> Any:
        """The domains' covariance, given the predictors."""
        return self.root @ self.root.mT

    def covariance(self, design: Design) -> np.ndarray:
        """Of the outcomes or their propensities, given the regressors."""
        loadings = self.loading[..., None] * self.root[..., design.domain, :], self.sigma[..., None] * self.shared
        own = (self.sigma * self.own_share)[..., None] ** 2 * np.eye(len(design.domain))
        return own + sum(part @ part.mT for part in loadings)

    def residual_variance(self, design: Design) -> np.ndarray:
        return self.loading**2 * np.sum(self.root**2, axis=-1)[..., design.domain] + self.sigma**2


def has_sigma(model: GroupedOutcomes, design: Design) -> np.ndarray:
    return ~design.lone | (model.covariance == "shared")


def has_domain_sd(model: GroupedOutcomes, design: Design) -> np.ndarray:
    is_sized = (model.covariance == "free") & ~_is_lone_and_graded(design)
    return (not model.unit_variance) & ((np.bincount(design.domain) > 1) | is_sized)


def _is_lone_and_graded(design: Design) -> np.ndarray:
    return (design.lone & design.graded) @ design.membership > 0


def has_direct(model: GroupedOutcomes, design: Design) -> np.ndarray:
    return ~design.lone & (model.direct_effects and bool(design.predictors.terms))


def has_local_scale(model: GroupedOutcomes, design: Design) -> np.ndarray:
    """Shape (terms, outcomes): the direct effects whose prior has heavy tails."""
    is_exposure = np.isin(design.predictors.sources, list(model.exposure))
    return np.outer(is_exposure, has_direct(model, design)) & (model.prior("direct_effect").distribution != "Normal")


def direct_sds(model: GroupedOutcomes, design: Design, point: Point) -> Any:
    """Shape (terms, outcomes): the sds of the direct effects' normal priors, given their scales."""
    direct, heavy = has_direct(model, design), has_local_scale(model, design)
    if not direct.any():
        return np.zeros(heavy.shape)
    is_exposure = np.isin(design.predictors.sources, list(model.exposure))[:, None]
    local = local_scale(model.prior("direct_effect"), placed(point["direct_scale_raw"], heavy))
    return point["direct_sd"][..., None] * (local * (1.0 * is_exposure) + (1.0 - is_exposure)) * (1.0 * direct)


def measurement(model: GroupedOutcomes, design: Design, point: Point) -> tuple[Any, Any]:
    """The loadings and the sigmas.

    Two outcomes tell their two sds and their correlation, which is three numbers for two loadings and two sigmas.
    Those lie on a thin, curved ridge unless other domains help. So for a domain of two, `sigma_raw` holds the sds, and
    `loading_raw` the position along the ridge (a logit) and the correlation (a Fisher z).

    A graded outcome has no units. Its sigma is 1 or, if the domains have variance 1, so is its whole residual sd.
    """
    loading = design.pinned + placed(point["loading_raw"], design.pinned == 0)
    noisy = has_sigma(model, design)
    sigma = placed(point["sigma_raw"], noisy & ~design.graded) + np.where(noisy, design.graded, NO_SIGMA)
    if (scaled := design.graded & noisy & ~design.in_pair & model.unit_variance).any():
        loading = loading * np.where(scaled, GRADED_STRETCH, 1)
        shrink = (1 + (loading * (1.0 * scaled)) ** 2) ** -0.5
        loading, sigma = loading * shrink, sigma * shrink
    if not len(design.pairs):
        return loading, sigma
    along, correlation = 1 / (1 + np.exp(-loading[..., design.pairs])), np.tanh(loading[..., design.pairs + 1])
    first_sd, second_sd, rest = sigma[..., design.pairs], sigma[..., design.pairs + 1], 1 - correlation * correlation
    share, is_first = (
        np.sqrt(correlation * correlation + rest * along),
        np.isin(range(len(design.domain)), design.pairs),
    )

    def with_pairs(values: Any, first: Any, second: Any) -> Any:
        is_second = np.roll(is_first, 1)
        return values * (1.0 - is_first - is_second) + placed(first, is_first) + placed(second, is_second)

    return (
        with_pairs(loading, first_sd * share, second_sd * correlation / share),
        with_pairs(sigma, first_sd * np.sqrt(rest * (1 - along)), second_sd * np.sqrt(rest * along) / share),
    )


def domain_root(model: GroupedOutcomes, design: Design, point: Point) -> Any:
    """From independent standard normals to the domains' noise."""
    count = len(design.domains)
    fixed = (model.covariance == "free") & (model.unit_variance | _is_lone_and_graded(design))
    sd = 1.0 * fixed + placed(point["domain_sd_raw"], has_domain_sd(model, design))
    if model.covariance == "free":
        return sd[..., None] * correlation_factor(point["correlation_raw"], count)
    return sd[..., None] * np.eye(count, count + 1) + point["shared_sd_raw"][..., None] * np.eye(count + 1)[-1]


def matrices(model: GroupedOutcomes, design: Design, point: Point) -> Matrices:
    (loading, sigma), root = measurement(model, design, point), domain_root(model, design, point)
    effect, terms, rows = point["domain_effect_raw"], len(design.predictors.terms), np.eye(len(design.used))
    direct = placed(point["direct_effect_raw"], has_direct(model, design))
    direct = direct * direct_sds(model, design, point)
    is_baseline = (np.arange(len(rows)) > terms) & (np.arange(len(rows)) < design.common_regressors)
    regression = (
        rows[:, :1] * point["intercept_raw"][..., None, :]
        + rows[:, 1 : 1 + terms] @ (direct + effect[..., design.domain] * loading[..., None, :])
        + design.used * is_baseline[:, None] * placed(point["baseline_coef_raw"], design.baseline >= 0)[..., None, :]
    )
    if design.strata:
        strata, later = point["stratum_effect_raw"], np.arange(len(rows)) >= design.common_regressors
        regression = regression + (rows[:, :1] - later[:, None]) * strata[..., :1, :]
        regression = regression + strata[..., later * np.cumsum(later), :] * (1.0 * later[:, None])
    return Matrices(loading, sigma, *design.together.split(point["together_raw"]), root, effect, direct, regression)


def with_lone_errors(model: GroupedOutcomes, design: Design, m: Matrices) -> tuple[Any, Any]:
    """The root and the sigmas for one point, such that every outcome has a density given the latents.

    A lone outcome is its domain. Moving some of that variance into an error changes nothing that can be observed.
    """
    if model.covariance == "shared" or not design.lone.any():
        return m.root, m.sigma
    moved = (design.lone @ design.membership) / inverse_diagonal(m.between) / (1 + design.lone.sum())
    return cholesky(m.between - np.diag(moved)), (m.sigma**2 + m.loading**2 * moved[design.domain]) ** 0.5
