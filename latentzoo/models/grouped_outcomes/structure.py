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
from latentzoo.priors.correlation import correlation_factor

if TYPE_CHECKING:
    from latentzoo.models.grouped_outcomes import GroupedOutcomes

# A lone outcome under a free covariance has no error. This is none, to a part in a million of its variance.
NO_SIGMA = 1e-3


class Matrices(NamedTuple):
    loading: Any
    sigma: Any
    between: Any
    """The domains' covariance, given the predictors."""
    domain_effect: Any
    direct_effect: Any
    regression: Any
    """(regressors, outcomes): intercepts, total effects and the baselines' coefficients."""

    def covariance(self, design: Design) -> np.ndarray:
        """Of the outcomes, given the regressors."""
        shared = self.between[..., design.domain[:, None], design.domain]
        common = self.loading[..., :, None] * shared * self.loading[..., None, :]
        return common + self.sigma[..., None] ** 2 * np.eye(len(design.domain))


def has_sigma(model: GroupedOutcomes, design: Design) -> np.ndarray:
    return ~design.lone | (model.covariance == "shared")


def has_domain_sd(model: GroupedOutcomes, design: Design) -> np.ndarray:
    return (not model.unit_variance) & ((np.bincount(design.domain) > 1) | (model.covariance == "free"))


def has_direct(model: GroupedOutcomes, design: Design) -> np.ndarray:
    return ~design.lone & (model.direct_effects and bool(design.predictors.terms))


def measurement(model: GroupedOutcomes, design: Design, point: Point) -> tuple[Any, Any]:
    """The loadings and the sigmas.

    Two outcomes tell their two sds and their correlation, which is three numbers for two loadings and two sigmas.
    Those lie on a thin, curved ridge unless other domains help. So for a domain of two, `sigma_raw` holds the sds, and
    `loading_raw` the position along the ridge (a logit) and the correlation (a Fisher z).
    """
    loading = design.pinned + placed(point["loading_raw"], design.pinned == 0)
    sigma = placed(point["sigma_raw"], has_sigma(model, design)) + NO_SIGMA * ~has_sigma(model, design)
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
    sd = 1.0 * model.unit_variance + placed(point["domain_sd_raw"], has_domain_sd(model, design))
    if model.covariance == "free":
        return sd[..., None] * correlation_factor(point["correlation_raw"], count)
    return sd[..., None] * np.eye(count, count + 1) + point["shared_sd_raw"][..., None] * np.eye(count + 1)[-1]


def matrices(model: GroupedOutcomes, design: Design, point: Point) -> Matrices:
    (loading, sigma), root = measurement(model, design, point), domain_root(model, design, point)
    effect, terms, rows = point["domain_effect_raw"], len(design.predictors.terms), np.eye(len(design.used))
    direct = placed(point["direct_effect_raw"], has_direct(model, design))
    if has_direct(model, design).any():
        direct = direct * point["direct_sd"][..., None]
    regression = (
        rows[:, :1] * point["intercept_raw"][..., None, :]
        + rows[:, 1 : 1 + terms] @ (direct + effect[..., design.domain] * loading[..., None, :])
        + design.used
        * (np.arange(len(rows)) > terms)[:, None]
        * placed(point["baseline_coef_raw"], design.baseline >= 0)[..., None, :]
    )
    return Matrices(loading, sigma, root @ root.mT, effect, direct, regression)
