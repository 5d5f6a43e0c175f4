"""Correct an approximate likelihood around its mode.

The gap to the exact one is smooth, so its gradient, added as a linear term, takes out the bias. What is left is the
gap's curvature, which is measured. If that matters it is added too, and if that is not enough, the exact likelihood
is sampled instead.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from latentzoo.core.density import Density
from latentzoo.core.records import Approximation, Finding
from latentzoo.inference.mode import Mode, polish
from latentzoo.likelihoods.quadrature import NODES
from latentzoo.numerics.whitening import Whitening

# An error with this sd in the log-likelihood moves no posterior mean by more sds than that, and most by far less.
TOLERANCE = 0.3
MOST_ERROR = 2.0
MOST_DIRECTIONS = 50
REACH = 15.0


def corrected(
    approximation: Approximation, mode: Mode, spread: Callable, rng: np.random.Generator, is_rough: bool
) -> tuple[Mode, Finding]:
    start, (mode, nodes) = mode, _settled(approximation, mode)
    if is_rough:
        return mode, Finding.not_run("integration", "The correction was not verified.")
    if not mode.regular and start.regular:
        return _summed(approximation, start, nodes, "Propagation could not be corrected")
    density = mode.density
    z = rng.standard_normal(density.size)
    there = Density(approximation.corrected(density.unflatten(mode.whitening.theta(z)), nodes))
    exact_gradient, whitening = there.whitened(mode.whitening)(z)[1], mode.whitening

    def error_of(candidate: Density) -> float:
        return float(np.linalg.norm(exact_gradient - candidate.whitened(whitening)(z)[1]) / np.sqrt(2))

    if (error := error_of(density)) > TOLERANCE:
        exact, density = (
            Density(form(density.unflatten(whitening.center), nodes))
            for form in (approximation.exact, approximation.corrected)
        )
        density = Density(density.target, extra=_curvature_of_gap(exact, density, whitening, spread))
        # What is left now is of third order, and so moves the means by a fraction of its size.
        if (error := error_of(density)) > 2 * TOLERANCE:
            return _summed(approximation, mode, nodes, f"Propagation was off by {error:.1g} in the log-likelihood")
        mode = polish(density, whitening.center)
    message = f"Corrected expectation propagation is within {error:.1g} of the exact log-likelihood."
    return replace(mode, density=density), Finding("integration", True, message)


def _settled(approximation: Approximation, mode: Mode) -> tuple[Mode, int]:
    """The mode under a correction that was made close to it, and the nodes that this took.

    It is not regular if the corrections lead far beyond where the first one pointed, as along a ridge on which the gap
    grows.
    """
    nodes, start, reach = NODES, mode.whitening, np.inf
    for attempt in range(5):
        density = Density(approximation.corrected(mode.density.unflatten(mode.whitening.center), nodes))
        step = density.whitened(mode.whitening)(np.zeros(density.size))[1]
        if (length := float(np.linalg.norm(step))) < 1:
            moved = mode.whitening._replace(center=mode.whitening.theta(step))
            return replace(mode, density=density, whitening=moved), nodes
        if attempt == 0:
            # The usual nodes leave a tenth of propagation's bias, so a large one takes more.
            nodes, reach = int(NODES * np.clip(length / 2, 1, 5)), 4 * length + 4
        mode = polish(density, mode.whitening.center)
        if np.linalg.norm(start.z(mode.whitening.center)) > reach:
            return replace(mode, regular=False), nodes
    return mode, nodes


def _summed(approximation: Approximation, mode: Mode, nodes: int, reason: str) -> tuple[Mode, Finding]:
    """Under the exact likelihood, whose nodes must still serve at its own mode."""

    def at(mode: Mode) -> Density:
        return Density(approximation.exact(mode.density.unflatten(mode.whitening.center), nodes))

    mode = polish(at(mode), mode.whitening.center)
    if (error := np.linalg.norm(at(mode).whitened(mode.whitening)(np.zeros(mode.density.size))[1])) < MOST_ERROR:
        return mode, Finding("integration", True, f"{reason}, so latents are summed over nodes.")
    message = (
        f"{reason}, and a sum over nodes may still be off by {error:.1g} sds. Some column is left with almost no error "
        "of its own: use fewer traits, or fewer sets in `together`."
    )
    return mode, Finding("integration", False, message)


def _curvature_of_gap(exact: Density, rough: Density, whitening: Whitening, spread: Callable) -> Callable:
    """As a quadratic in theta along its main directions, which levels off far beyond the posterior."""
    pair, size = [density.whitened(whitening) for density in (exact, rough)], exact.size
    at_center, *at_steps = spread(lambda z: pair[0](z)[1] - pair[1](z)[1], 0.3 * np.eye(size + 1, size, -1))
    hessian = (np.array(at_steps) - at_center) / 0.3
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    kept = np.argsort(-abs(curvatures))[: min(np.sum(abs(curvatures) > 0.01), MOST_DIRECTIONS)]
    along = whitening.z(whitening.center + np.eye(size)) @ axes[:, kept]
    return lambda theta: (REACH * np.tanh((theta - whitening.center) @ along / REACH)) ** 2 @ curvatures[kept] / 2
