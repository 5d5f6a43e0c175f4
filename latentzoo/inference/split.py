"""Split Hamiltonian Monte Carlo (Shahbaba et al. 2014; Casas, Sanz-Serna and Shaw 2022).

After whitening, most posteriors are nearly standard normal. That part of the motion is a rotation, taken exactly, and a
quarter turn by itself would give independent draws. Kicks add the rest of the gradient, and a Metropolis test keeps the
chain exact.

Where the posterior curves sharply, a trajectory's energy strays, and it is run again with half the step. That proposal
counts only if the way back would have needed as fine a step, which keeps the chain reversible (as in Bou-Rabee et al.
2025). So the usual step need not be small enough for the worst place.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from latentzoo.compiler.calls import call
from latentzoo.compiler.jit import inlined, kernel
from latentzoo.core.density import Density
from latentzoo.core.workers import stop_if_interrupted
from latentzoo.inference.nuts import Chains

QUARTER_TURN = math.pi / 2
# The least share of accepted proposals at which a quarter turn serves.
LEAST_ACCEPTANCE = 0.8
PILOT = 24
# Draws a chain between changes of the step, and how much of each indicated change is made.
TUNING = ((3, 1.0), (4, 1.0), (8, 0.7), (15, 0.5))
# A trajectory whose energy spans more than this is refined. One that still does after so many halvings diverges.
MOST_ERROR = 5.0
HALVINGS = 5


class Motion(NamedTuple):
    step: float
    shortest: float = 1.0
    longest: float = 2.6
    """Each trajectory turns through an angle between these, so that no direction keeps coming back to its start."""
    acceptance: float = 0.87
    """The share of proposals that a tuned step aims to have accepted."""

    @classmethod
    def quarter_turn(cls, steps: int) -> "Motion":
        return cls(QUARTER_TURN / steps, QUARTER_TURN, QUARTER_TURN)

    def varied(self) -> "Motion":
        return self if self.longest > self.shortest else Motion(min(self.step, QUARTER_TURN / 2))

    def lengthened(self) -> "Motion":
        return self._replace(longest=1.8 * self.longest) if self.longest > self.shortest else self.varied()


USUAL = Motion(0.4)
# Where gradients cost little beside what is done with each draw, more of them buy draws that are nearer independent.
THOROUGH = Motion(0.4, 1.1, 2.3, 0.93)


def recentred(density: Density, spread: Callable, rng: np.random.Generator) -> Density:
    """Moved from the mode toward the mean, by the average gradient over mirrored draws of the Gaussian."""
    z = rng.standard_normal((8, density.size))
    values, gradients = zip(*spread(density, [*z, *-z]))
    shift = np.mean(gradients, axis=0)
    if not np.isfinite(values).all() or shift @ shift > density.size:
        return density
    return density.whitened(density.whitening._replace(center=density.whitening.theta(shift)))


def quarter_turn(density: Density, spread: Callable, rng: np.random.Generator) -> Motion | None:
    """In the fewest steps that serve, or None if the posterior is too far from its Gaussian."""
    for motion in map(Motion.quarter_turn, (1, 2)):
        pilot = run_chains(density, rng.standard_normal((2, density.size)), motion, PILOT, spread, rng, halvings=0)
        if pilot.statistics["acceptance_rate"].mean() >= LEAST_ACCEPTANCE:
            return motion
    return None


def tuned(
    density: Density,
    starts: np.ndarray,
    motion: Motion,
    spread: Callable,
    rng: np.random.Generator,
    is_near: bool = False,
) -> tuple[Motion, np.ndarray]:
    """With one step for all chains, and their z after this warm-up. The energy's error has an sd of step^2."""
    for draws, share in TUNING[2 * is_near :]:
        chains = run_chains(density, starts, motion, draws, spread, rng)
        # A refined trajectory costs about twice as much for each halving.
        acceptance = np.mean(chains.statistics["acceptance_rate"] * chains.statistics["step_size"] / motion.step)
        ratio = ndtri(motion.acceptance / 2) / ndtri(np.clip(acceptance, 0.01, 0.99) / 2)
        step = min(motion.step * np.clip(ratio**0.5, 0.5, 1.5) ** share, QUARTER_TURN / 2)
        motion, starts = motion._replace(step=step), density.whitening.z(chains.theta[:, -1])
    return motion, starts


def run_chains(
    density: Density,
    starts: np.ndarray,
    motion: Motion,
    draws: int,
    spread: Callable,
    rng: np.random.Generator,
    advance: Callable[[int, int], None] | None = None,
    halvings: int = HALVINGS,
) -> Chains:
    def chain(number: int, own: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        z, parts, done = starts[number], [], 0
        while done < draws:
            stop_if_interrupted()
            count = min(50, draws - done)
            momenta, thresholds = own.standard_normal((count, density.size)), own.exponential(size=count)
            steps = np.rint(own.uniform(motion.shortest, motion.longest, count) / motion.step).astype(np.int64)
            given = z, momenta, thresholds, steps, motion.step, halvings
            parts.append(_transitions(density.address, density.table, *given))
            z, done = parts[-1][0][-1], done + count
            if advance:
                advance(number, done)
        positions, statistics = map(np.concatenate, zip(*parts))
        return density.whitening.theta(positions), statistics

    theta, statistics = map(np.array, zip(*spread(chain, range(len(starts)), rng.spawn(len(starts)))))
    lp, energy, acceptance, gradients, halved = np.moveaxis(statistics, -1, 0)
    found = {"diverging": halved > halvings, "lp": lp, "energy": energy, "n_steps": gradients.astype(int)}
    return Chains(theta, found | {"step_size": motion.step / 2**halved, "acceptance_rate": acceptance})


@kernel
def _transitions(
    address: int,
    table: np.ndarray,
    start: np.ndarray,
    momenta: np.ndarray,
    thresholds: np.ndarray,
    steps: np.ndarray,
    step: float,
    halvings: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The position after each proposal, and the statistics that `run_chains` names."""
    count, size = momenta.shape
    positions, statistics = np.empty((count, size)), np.empty((count, 5))
    # A state is the position, its gradient, its log-density, and the momentum.
    now, new, back = np.empty(3 * size + 1), np.empty(3 * size + 1), np.empty(3 * size + 1)
    for i in range(size):
        now[i] = start[i]
    _evaluate(address, table, now)
    for n in range(count):
        for i in range(size):
            now[2 * size + 1 + i] = momenta[n, i]
        before, after, halved, gradients = _energy(now), np.inf, 0, 0
        while halved <= halvings:
            after, used = _trajectory(address, table, now, new, step / 2**halved, steps[n] << halved)
            gradients += used
            if after < np.inf:
                break
            halved += 1
        for coarser in range(halved if after - before < thresholds[n] else 0):
            returned, used = _trajectory(address, table, new, back, -step / 2**coarser, steps[n] << coarser)
            gradients += used
            if returned < np.inf:
                after = np.inf
                break
        if after - before < thresholds[n]:
            now, new = new, now
        for i in range(size):
            positions[n, i] = now[i]
        statistics[n, 0], statistics[n, 1] = now[2 * size], _energy(now)
        statistics[n, 2] = math.exp(min(before - after, 0.0)) if after < np.inf else 0.0
        statistics[n, 3], statistics[n, 4] = gradients, halved
    return positions, statistics


@inlined
def _evaluate(address: int, table: np.ndarray, state: np.ndarray) -> None:
    size, at = len(state) // 3, np.int64(state.ctypes.data)
    if call(address, size, at, at + 8 * size, at + 16 * size, table.ctypes.data):
        state[2 * size] = -np.inf


@inlined
def _energy(state: np.ndarray) -> float:
    size, kinetic = len(state) // 3, 0.0
    for p in state[2 * size + 1 :]:
        kinetic += p * p / 2
    return kinetic - state[2 * size]


@inlined
def _trajectory(
    address: int, table: np.ndarray, start: np.ndarray, state: np.ndarray, angle: float, steps: int
) -> tuple[float, int]:
    """The energy where `state` ends, or infinity if it strayed on the way, and the number of gradients used."""
    size, cos, sin = len(start) // 3, math.cos(angle), math.sin(angle)
    for i in range(len(start)):
        state[i] = start[i]
    z, gradient, p = state[:size], state[size:], state[2 * size + 1 :]
    energy = lowest = highest = _energy(state)
    for taken in range(1, steps + 1):
        for i in range(size):
            kicked = p[i] + angle / 2 * (gradient[i] + z[i])
            z[i], p[i] = z[i] * cos + kicked * sin, kicked * cos - z[i] * sin
        _evaluate(address, table, state)
        for i in range(size):
            p[i] += angle / 2 * (gradient[i] + z[i])
        energy = _energy(state)
        if not (energy - lowest < MOST_ERROR and highest - energy < MOST_ERROR):
            return np.inf, taken
        lowest, highest = min(lowest, energy), max(highest, energy)
    return energy, steps
