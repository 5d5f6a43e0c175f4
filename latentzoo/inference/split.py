"""Split Hamiltonian Monte Carlo (Shahbaba et al. 2014; Casas, Sanz-Serna and Shaw 2022).

After whitening, most posteriors are nearly standard normal. That part of the motion is a rotation, taken exactly
through a quarter turn, which by itself would give independent draws. A few kicks add the rest of the gradient, and a
Metropolis test keeps the chain exact.
"""

import math
from collections.abc import Callable

import numpy as np

from latentzoo.compiler.calls import call
from latentzoo.compiler.jit import kernel
from latentzoo.core.density import Density
from latentzoo.core.workers import stop_if_interrupted
from latentzoo.inference.nuts import Chains

# The steps that a pilot tries, and the share of its proposals that must be accepted.
STEPS = (1, 2, 4, 7)
LEAST_ACCEPTANCE = 0.8
PILOT = 24
WARMUP = 20
# A chain that rejects this many proposals in a row is stuck in a tail that the Gaussian does not reach.
LONGEST_REJECTION = 20


def recentred(density: Density, spread: Callable, rng: np.random.Generator) -> Density:
    """Moved from the mode toward the mean, by the average gradient over mirrored draws of the Gaussian."""
    z = rng.standard_normal((8, density.size))
    values, gradients = zip(*spread(density, [*z, *-z]))
    shift = np.mean(gradients, axis=0)
    if not np.isfinite(values).all() or shift @ shift > density.size:
        return density
    return density.whitened(density.whitening._replace(center=density.whitening.theta(shift)))


def choose_steps(density: Density, spread: Callable, rng: np.random.Generator) -> int | None:
    """The fewest a draw that serve, or None if the posterior is too far from its Gaussian."""
    for steps in STEPS:
        pilot = run_chains(density, rng.standard_normal((2, density.size)), steps, PILOT, spread, rng, None, warmup=3)
        acceptance = pilot.statistics["acceptance_rate"].mean()
        if acceptance >= LEAST_ACCEPTANCE and not pilot.statistics["diverging"].any():
            return steps
    return None


def is_stuck(chains: Chains) -> bool:
    moved = np.diff(chains.statistics["lp"], prepend=np.nan, append=np.nan, axis=1) != 0
    return bool(chains.statistics["diverging"].any() or np.diff(np.flatnonzero(moved)).max() > LONGEST_REJECTION)


def run_chains(
    density: Density,
    starts: np.ndarray,
    steps: int,
    draws: int,
    spread: Callable,
    rng: np.random.Generator,
    advance: Callable[[int, int], None] | None,
    warmup: int = WARMUP,
) -> Chains:
    def chain(number: int, own: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        z, parts, done = starts[number], [], 0
        while done < warmup + draws:
            stop_if_interrupted()
            count = min(50, warmup + draws - done)
            momenta, thresholds = own.standard_normal((count, density.size)), own.exponential(size=count)
            parts.append(_transitions(density.address, density.table, z, momenta, thresholds, steps))
            z, done = parts[-1][0][-1], done + count
            if advance:
                advance(number, done)
        positions, statistics = (np.concatenate(each)[warmup:] for each in zip(*parts))
        return positions, statistics

    z, statistics = map(np.array, zip(*spread(chain, range(len(starts)), rng.spawn(len(starts)))))
    lp, energy, error = np.moveaxis(statistics, -1, 0)
    found = {"diverging": error > 1000, "lp": lp, "energy": energy, "n_steps": np.full(lp.shape, steps)}
    found |= {"step_size": np.full(lp.shape, math.pi / 2 / steps), "acceptance_rate": np.exp(-np.maximum(error, 0))}
    return Chains(density.whitening.theta(z), found)


@kernel
def _transitions(
    address: int, table: np.ndarray, start: np.ndarray, momenta: np.ndarray, thresholds: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """The position after each proposal, and the log-density and energy there, and the proposal's error in energy."""
    count, size = momenta.shape
    positions, statistics, angle = np.empty((count, size)), np.empty((count, 3)), math.pi / 2 / steps
    # A state is the position, its gradient, and its log-density.
    now, new, p = np.empty(2 * size + 1), np.empty(2 * size + 1), np.empty(size)
    for i in range(size):
        now[i] = start[i]
    at = np.int64(now.ctypes.data)
    if call(address, size, at, at + 8 * size, at + 16 * size, table.ctypes.data):
        now[2 * size] = -np.inf
    at = np.int64(new.ctypes.data)
    for n in range(count):
        before, failed = -now[2 * size], False
        for i in range(2 * size):
            new[i] = now[i]
        for i in range(size):
            p[i] = momenta[n, i]
            before += p[i] * p[i] / 2
        for _ in range(steps):
            for i in range(size):
                p[i] += angle / 2 * (new[size + i] + new[i])
                new[i], p[i] = (
                    new[i] * math.cos(angle) + p[i] * math.sin(angle),
                    p[i] * math.cos(angle) - new[i] * math.sin(angle),
                )
            if call(address, size, at, at + 8 * size, at + 16 * size, table.ctypes.data):
                failed = True
                break
            for i in range(size):
                p[i] += angle / 2 * (new[size + i] + new[i])
        after = np.inf if failed else -new[2 * size]
        for i in range(size):
            after += p[i] * p[i] / 2
        accepted = after - before < thresholds[n]
        if accepted:
            for i in range(2 * size + 1):
                now[i] = new[i]
        for i in range(size):
            positions[n, i] = now[i]
        statistics[n, 0], statistics[n, 1] = now[2 * size], after if accepted else before
        statistics[n, 2] = after - before if np.isfinite(after) else np.inf
    return positions, statistics
