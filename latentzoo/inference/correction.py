"""Correct an approximate likelihood around its mode.

The gap to the exact one is smooth, so its gradient, added as a linear term, takes out the bias. What is left is the
gap's curvature, which is measured. If that matters, the exact likelihood is sampled instead.
"""

from dataclasses import replace

import numpy as np

from latentzoo.core.density import Density
from latentzoo.core.records import Approximation, Finding
from latentzoo.inference.mode import Mode, polish

# An error with this sd in the log-likelihood moves no posterior mean by more sds than that, and most by far less.
TOLERANCE = 0.3


def corrected(
    density: Density, approximation: Approximation, mode: Mode, rng: np.random.Generator
) -> tuple[Density, Mode, Finding]:
    origin = np.zeros(density.size)
    for _ in range(4):
        density = Density(approximation.corrected(density.unflatten(mode.whitening.center)))
        step = density.whitened(mode.whitening)(origin)[1]
        if step @ step < 1:
            mode = replace(mode, whitening=mode.whitening._replace(center=mode.whitening.theta(step)))
            break
        mode = polish(density, mode.height, mode.whitening.center)

    z = rng.standard_normal(density.size)
    there = Density(approximation.corrected(density.unflatten(mode.whitening.theta(z))))
    error = np.linalg.norm(there.whitened(mode.whitening)(z)[1] - density.whitened(mode.whitening)(z)[1]) / np.sqrt(2)
    if error < TOLERANCE:
        message = f"Corrected expectation propagation is within {error:.1g} of the exact log-likelihood."
        return density, mode, Finding("integration", True, message)
    density = Density(approximation.exact(density.unflatten(mode.whitening.center)))
    message = (
        f"Expectation propagation was off by {error:.1g} in the log-likelihood, so the latents are summed over nodes."
    )
    return density, polish(density, mode.height, mode.whitening.center), Finding("integration", True, message)
