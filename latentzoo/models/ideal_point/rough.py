"""Moment estimates of loadings and traits, from which the design and the search start."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from latentzoo.likelihoods.responses import Response
from latentzoo.numerics.pairwise import leading_eigenvectors, pairwise_correlation, standardised


def rough_traits(codes: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """Standardised weighted means of each row's answers: (rows, traits)."""
    return standardised(standardised(codes) @ loadings / np.maximum((codes >= 0) @ abs(loadings), 1e-9))


def principal_loadings(items: Sequence[Response], codes: np.ndarray, count: int = 1) -> np.ndarray:
    """Principal factors of the pairwise correlations, scaled up for the coarseness of categories: (items, count)."""
    correlation = pairwise_correlation(codes)
    np.fill_diagonal(correlation, 0)
    np.fill_diagonal(correlation, abs(correlation).max(axis=1))
    variances, directions = leading_eigenvectors(correlation, count)
    steps = np.array([normal_density(item.marginal_cuts(column)).sum() for item, column in zip(items, codes.T)])
    coarseness = steps / np.maximum(np.sqrt(np.nanvar(codes, axis=0)), 0.01)
    loadings = 1.2 * directions * np.sqrt(np.maximum(variances, 0.01)) / coarseness[:, None]
    length = np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-12
    return 0.95 * np.tanh(length) / length * loadings


def patterned_loadings(items: Sequence[Response], codes: np.ndarray, pattern: np.ndarray) -> np.ndarray:
    """Each trait's from its own items. An item of several traits is split among them."""
    loadings = np.zeros(pattern.shape)
    for k, own in enumerate(map(np.flatnonzero, pattern.T)):
        loadings[own, k] = principal_loadings([items[j] for j in own.tolist()], codes[:, own])[:, 0]
    return loadings / pattern.sum(axis=1, keepdims=True)


def information(cuts: np.ndarray, discrimination: float, trait: np.ndarray) -> np.ndarray:
    """Fisher's, of one item at each value of the trait."""
    z = np.pad(cuts - discrimination * trait[:, None], ((0, 0), (1, 1)), constant_values=((0, 0), (-30, 30)))
    return discrimination**2 * np.sum(np.diff(normal_density(z)) ** 2 / np.maximum(np.diff(ndtr(z)), 1e-12), axis=1)


def narrowest(items: Sequence[Response], codes: np.ndarray, loadings: np.ndarray) -> float:
    """The least posterior sd of a row's trait."""
    trait, total = np.linspace(-2, 2, 9), np.ones(9)
    for item, column, loading in zip(items, codes.T, loadings):
        noise = np.sqrt(1 - loading**2)
        total += information(item.marginal_cuts(column) / noise, loading / noise, trait) * np.mean(column >= 0)
    return float(total.max() ** -0.5)


def normal_density(z: np.ndarray) -> np.ndarray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
