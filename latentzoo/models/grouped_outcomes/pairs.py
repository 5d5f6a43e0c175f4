"""Coordinates for a domain of two outcomes.

Two outcomes tell their two sds and their correlation, which is three numbers for two loadings and two
sigmas. Those lie on a thin, curved ridge unless other domains help. So the sampler's `sigma_raw` holds
the two sds, and its `loading_raw` the position along the ridge (a logit) and the correlation (a Fisher z).
"""

from typing import Any

import numpy as np

from latentzoo.kernels import inlined


def unfold(position: Any, z: Any, first_sd: Any, second_sd: Any) -> tuple[Any, Any, Any, Any]:
    """The two loadings and the two sigmas. For numbers, arrays and tensors."""
    along, correlation = 1 / (1 + np.exp(-position)), np.tanh(z)
    rest = 1 - correlation * correlation
    share = np.sqrt(correlation * correlation + rest * along)
    first_sigma, second_sigma = (
        first_sd * np.sqrt(rest * (1 - along)),
        second_sd * np.sqrt(rest * along) / share,
    )
    return first_sd * share, second_sd * correlation / share, first_sigma, second_sigma


_unfold = inlined(unfold)


@inlined
def unfolded(loading: np.ndarray, sigma: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    loading, sigma = loading.copy(), sigma.copy()
    for j in firsts:
        loading[j], loading[j + 1], sigma[j], sigma[j + 1] = _unfold(loading[j], loading[j + 1], sigma[j], sigma[j + 1])
    return loading, sigma


@inlined
def fold_gradient(
    raw: np.ndarray, sd: np.ndarray, firsts: np.ndarray, d_loading: np.ndarray, d_sigma: np.ndarray
) -> None:
    """From the gradient in loadings and sigmas to that in the sampler's coordinates, in place."""
    for j in firsts:
        one, two, first_sigma, second_sigma = _unfold(raw[j], raw[j + 1], sd[j], sd[j + 1])
        along, correlation, share = 1 / (1 + np.exp(-raw[j])), np.tanh(raw[j + 1]), one / sd[j]
        rest, on_two = 1 - correlation * correlation, d_loading[j + 1]
        # Derivatives in the logarithms.
        one, two = one * d_loading[j], two * on_two
        first_sigma, second_sigma = first_sigma * d_sigma[j], second_sigma * d_sigma[j + 1]
        on_share = (one - two - second_sigma) * rest * (1 - along) / (share * share)
        d_loading[j] = (along * (on_share - first_sigma) + (1 - along) * second_sigma) / 2
        d_loading[j + 1] = correlation * (on_share - first_sigma - second_sigma) + on_two * sd[j + 1] * rest / share
        d_sigma[j], d_sigma[j + 1] = (one + first_sigma) / sd[j], (two + second_sigma) / sd[j + 1]
