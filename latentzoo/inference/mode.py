"""Find the modes of a posterior, and the Gaussian around each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.optimize

from latentzoo.core.density import Density
from latentzoo.core.records import AS_THEY_ARE, Point, stack
from latentzoo.inference.curvature import Averaged, gaussian_at
from latentzoo.inference.transport import Transported
from latentzoo.numerics.whitening import Whitening

ROUNDS = 8


@dataclass(frozen=True)
class Mode:
    density: Density
    height: float
    whitening: Whitening
    regular: bool
    """The search converged and the Hessian is positive definite."""

    @property
    def log_mass(self) -> float:
        return self.height + self.whitening.log_volume()


class Peak(NamedTuple):
    density: Density
    height: float
    theta: np.ndarray


def find_modes(density: Density, spread: Callable = map, advance: Callable | None = None) -> list[Mode]:
    """The distinct modes that the target's starts lead to, regular ones first, by Laplace mass."""
    target, peaks = density.target, []
    if target.paths:
        climb = partial(_settle, density)
    else:
        has_own = target.coordinates is not AS_THEY_ARE
        climb = partial(_peak, density, Density(replace(target, coordinates=AS_THEY_ARE)) if has_own else density)
    for number, peak in enumerate(spread(climb, target.starts)):
        peaks.append(peak)
        if advance:
            advance(number, 1)
    peaks.sort(key=lambda peak: -peak.height)
    distinct, reach = [peaks[0]], max(30 + density.size / 20, density.target.rival_log_mass)
    for peak in peaks[1:]:
        # Relabellings have the same height, and no volume makes up for a very low one.
        if distinct[-1].height - peak.height > 0.02 and peaks[0].height - peak.height < reach:
            distinct.append(peak)
    modes = spread(_around_paths if target.paths else lambda peak: polish(density, peak.theta), distinct)
    return sorted(modes, key=lambda mode: (not mode.regular, -mode.log_mass))


def rivals(modes: Sequence[Mode]) -> list[Mode]:
    """The modes of comparable mass that chains started at the best one would not reach."""
    best, same_answer, rival_log_mass = (
        modes[0],
        modes[0].density.target.same_answer,
        modes[0].density.target.rival_log_mass,
    )

    def is_rival(mode: Mode) -> bool:
        if not mode.regular or best.log_mass - mode.log_mass > rival_log_mass:
            return False
        if same_answer:
            return not same_answer(*(m.density.unflatten(m.whitening.center) for m in (best, mode)))
        apart = np.linalg.norm(best.whitening.z(mode.whitening.center)) > 4
        return bool(apart and abs(best.height - mode.height) > 0.02)

    return [mode for mode in modes[1:] if is_rival(mode)]


def _climb(density: Density, start: np.ndarray, steps: int = 1000) -> tuple[float, np.ndarray]:
    def descent(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = density(z)
        # L-BFGS gives up at an infinity, but backtracks from a large number.
        return (-value if np.isfinite(value) else 1e30), -gradient

    options = {"maxiter": steps, "ftol": 1e-11, "gtol": 1e-3}
    result = scipy.optimize.minimize(descent, start, jac=True, method="L-BFGS-B", options=options)
    return -result.fun, result.x


def _peak(density: Density, plain: Density, start: Point) -> Peak:
    """A target's own coordinates suit the posterior's bulk. Far from it, the `plain` ones have fewer cliffs."""
    height, theta = _climb(plain, plain.flatten(start))
    return Peak(density, height, theta if plain is density else density.flatten(plain.unflatten(theta)))


def _settle(plain: Density, point: Point) -> Peak:
    """For latent paths, whose own mode is a narrow spike: that of the density averaged over them. This is EM.

    Each round renews their coordinates, and the draws that are averaged over, which a long climb would learn to fit.
    The height is a bound on the marginal density.
    """
    rng = np.random.default_rng(0)
    for round_ in range(ROUNDS):
        density = Transported(plain, stack([point]))
        theta, averaged = density.flatten(point), _over_paths(density, rng, 1)
        if round_ in (0, 2):
            whitening = gaussian_at(averaged if round_ else density, theta)[0]
        whitening = whitening._replace(center=theta)
        point = density.unflatten(
            theta := whitening.theta(_climb(averaged.whitened(whitening), np.zeros(density.size), 6)[1])
        )
    return Peak(density, max(_over_paths(density, rng, 8)(theta)[0], -1e30), theta)


def _over_paths(density: Density, rng: np.random.Generator, pairs: int) -> Averaged:
    z = rng.choice([-1.0, 1.0], (pairs, density.size)) * (np.arange(density.size) >= density.dense)
    return Averaged(density, np.vstack([z, -z]))


def _around_paths(peak: Peak) -> Mode:
    density, height, theta = peak
    whitening = gaussian_at(_over_paths(density, np.random.default_rng(0), 1), theta)[0]
    return Mode(density, height, whitening, regular=bool(height > -1e29))


def polish(density: Density, theta: np.ndarray) -> Mode:
    """Climb on in whitened coordinates until a Newton step would gain nothing."""
    for _ in range(4):
        whitening, definite = gaussian_at(density, theta)
        whitened = density.whitened(whitening)
        height, gradient = whitened(np.zeros(density.size))
        if gradient @ gradient < 0.02:
            return Mode(density, height, whitening, definite and height > -1e30)
        height, z = _climb(whitened, np.zeros(density.size))
        theta = whitening.theta(z)
    return Mode(density, height, whitening._replace(center=theta), regular=False)
