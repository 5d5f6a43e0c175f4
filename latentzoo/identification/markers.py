"""A latent variable has no units. Its marker, an indicator with loading 1, lends it some."""

import numpy as np


def marker_scale(loadings: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The loading of each group's marker, its first member.

    Dividing loadings by it, and multiplying the latent variable by it, leaves the model unchanged.

    Args:
        loadings: Shape (..., indicators).
        group: Each indicator's group, numbered from 0.

    Returns:
        Shape (..., groups).
    """
    return loadings[..., np.unique(group, return_index=True)[1]]


def keys(correlation: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Which indicators are reverse-keyed.

    Args:
        correlation: Of the indicators.
        group: Each indicator's group, numbered from 0.

    Returns:
        -1 for each indicator that runs against its group's marker, and +1 for the others.
    """
    direction = np.empty(len(group))
    for members in (np.flatnonzero(group == k) for k in np.unique(group)):
        leading = np.linalg.eigh(correlation[np.ix_(members, members)])[1][:, -1]
        direction[members] = np.where(leading * leading[0] < 0, -1, 1)
    return direction


def structural_form(covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Woodard et al.'s Appendix A: write correlated domains as xi = B xi + zeta, with zeta independent.

    Args:
        covariance: Shape (..., domains, domains).

    Returns:
        B, which has a zero diagonal, and the sds of zeta.
    """
    variances, axes = np.linalg.eigh(covariance)
    inverse_root = axes / np.sqrt(variances)[..., None, :] @ axes.mT
    sd = 1 / np.diagonal(inverse_root, axis1=-2, axis2=-1)
    return np.eye(covariance.shape[-1]) - sd[..., None] * inverse_root, sd
