"""Find the modes of a posterior, and the Gaussian around each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.optimize

from latentzoo.core.density import Density
from latentzoo.inference.curvature import Averaged, block_whitening, gaussian_at
from latentzoo.numerics.whitening import Whitening

ROUNDS = 8


@dataclass(frozen=True)
class Mode:
    height: float
    whitening: Whitening
    regular: bool
    """The search converged and the Hessian is positive definite."""

    @property
    def log_mass(self) -> float:
        return self.height + self.whitening.log_volume()


def find_modes(density: Density, spread: Callable = map, advance: Callable | None = None) -> list[Mode]:
    """The distinct modes that the target's starts lead to, regular ones first, by Laplace mass."""
    starts = [density.flatten(start) for start in density.target.starts]
    peaks = []
    for number, peak in enumerate(spread(partial(_settle if density.target.band else _climb, density), starts)):
        peaks.append(peak)
        if advance:
            advance(number, 1)
    peaks.sort(key=lambda peak: -peak[0])
    distinct, reach = [peaks[0]], max(30 + density.size / 20, density.target.rival_log_mass)
    for height, theta in peaks[1:]:
        # Relabellings have the same height, and no volume makes up for a very low one.
        if distinct[-1][0] - height > 0.02 and peaks[0][0] - height < reach:
            distinct.append((height, theta))
    modes = spread(lambda peak: (_around_path if density.target.band else polish)(density, *peak), distinct)
    return sorted(modes, key=lambda mode: (not mode.regular, -mode.log_mass))


def rivals(density: Density, modes: Sequence[Mode]) -> list[Mode]:
    """The modes of comparable mass that chains started at the best one would not reach."""
    best, same_answer = modes[0], density.target.same_answer

    def is_rival(mode: Mode) -> bool:
        if not mode.regular or best.log_mass - mode.log_mass > density.target.rival_log_mass:
            return False
        if same_answer:
            return not same_answer(*(density.unflatten(m.whitening.center) for m in (best, mode)))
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


def _settle(density: Density, theta: np.ndarray) -> tuple[float, np.ndarray]:
    """For a latent path, whose exact mode is a narrow spike: the mode of the density averaged over the path's Gaussian.

    This is EM. The height includes the log volume of that Gaussian, so that it compares between starts.
    """
    whitening = block_whitening(density, theta)[0]
    for round_ in range(ROUNDS):
        averaged = _over_path(density, whitening)
        if round_ == 2:
            whitening = block_whitening(averaged, theta)[0]
        height, z = _climb(averaged.whitened(whitening), np.zeros(density.size), 6)
        theta, volume = whitening.theta(z), -np.log(whitening.band[:, 0]).sum()
        whitening = whitening._replace(center=theta).with_band(density.target.band(density.unflatten(theta)))  # type: ignore[misc]
    return height + volume, theta


def _over_path(density: Density, whitening: Whitening) -> Averaged:
    z = np.random.default_rng(0).choice([-1.0, 1.0], density.size) * (np.arange(density.size) >= len(whitening.factor))
    return Averaged(density, np.outer([1, -1], whitening.theta(z) - whitening.center))


def _around_path(density: Density, height: float, theta: np.ndarray) -> Mode:
    whitening = gaussian_at(_over_path(density, block_whitening(density, theta)[0]), theta)[0]
    return Mode(
        height + np.log(whitening.band[:, 0]).sum(), whitening, regular=bool(np.isfinite(height) and height > -1e29)
    )


def polish(density: Density, height: float, theta: np.ndarray) -> Mode:
    """Climb on in whitened coordinates until a Newton step would gain nothing."""
    for _ in range(4):
        whitening, definite = gaussian_at(density, theta)
        whitened = density.whitened(whitening)
        gradient = whitened(np.zeros(density.size))[1]
        if gradient @ gradient < 0.02:
            return Mode(height, whitening, definite and height > -1e30)
        height, z = _climb(whitened, np.zeros(density.size))
        theta = whitening.theta(z)
    return Mode(height, whitening._replace(center=theta), regular=False)
