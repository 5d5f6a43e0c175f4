"""One fit, from a design to a posterior that has converged or says that it has not."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from latentzoo.core.density import Density
from latentzoo.core.model import Model
from latentzoo.core.records import Finding, Result, Run, labelled, thin
from latentzoo.core.workers import count_cores, workers
from latentzoo.errors import InputError, unknown
from latentzoo.inference import sandwich, split
from latentzoo.inference.convergence import Convergence
from latentzoo.inference.correction import corrected
from latentzoo.inference.curvature import gaussian_at, rewhitened
from latentzoo.inference.joining import joined
from latentzoo.inference.mode import Mode, find_modes, rivals
from latentzoo.inference.nuts import Chains, Schedule, run_chains
from latentzoo.inference.progress import Display
from latentzoo.inference.transport import Transported
from latentzoo.numerics.mixing import chain_diagnostics
from latentzoo.numerics.whitening import Whitening

DRAWS = 1000
SHORT_DRAWS = 500
MOST_DRAWS = 8000
# Of parameters times draws. A fit holds several copies of that many numbers, and must stay within 8 GB.
MOST_VALUES = 60_000_000
MOST_RUNS = 4
MOST_REVISIONS = 4
UNGUIDED_WARMUP = 400
# Each of several independent parts keeps this margin, since they are judged again together.
PART_EFFORT = 1.2
WARMUP = 20
SETTLING = 60
SCOUTING = 100
MOST_RESTARTS = 2
# With a smaller step, the Gaussian is no guide to the length of a trajectory.
LEAST_STEP = 0.03
# Chains that would need this many times the most draws are in different modes, and more will not join them.
HOPELESS = 5


@dataclass(frozen=True)
class Settings:
    seed: int
    draws: int | None = None
    chains: int = 4
    cores: int | None = None
    progress: bool | None = None
    method: Literal["nuts", "laplace"] = "nuts"
    effort: float = 1.0
    """The share of the usual draws, and of the usual effective draws, to ask for. Studies of many fits need less."""
    is_rough: bool = False
    """For measuring a remedy: the search has fewer starts, and a corrected likelihood is not verified."""

    def __post_init__(self) -> None:
        if self.method not in ("nuts", "laplace"):
            raise unknown("method", self.method, ["nuts", "laplace"])
        for name, least in {"seed": 0, "draws": 10, "chains": 1, "cores": 1}.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")


def run(model: Model, data: pd.DataFrame, settings: Settings, design: Any = None, revise: bool = True) -> Run:
    """Fit `model` to cleaned data, with the given design or one learned from them."""
    with workers(settings.cores) as spread:
        engine = _Engine(
            model, data, settings, spread, Display(settings.progress), np.random.default_rng(settings.seed)
        )
        design = model.design(data, engine.rng) if design is None else design
        if len(parts := model.parts(design)) == 1:
            return engine.fit(design, revise)
        each = replace(settings, effort=PART_EFFORT * settings.effort)
        runs = [replace(engine, model=part, settings=each).fit(own, revise) for part, own in parts]
        size = sum(x[0].size for run in runs for x in run.result.draws.values())
        longest = max(run.result.posterior.sizes["draw"] for run in runs)
        draws = settings.draws or min(longest, MOST_DRAWS, MOST_VALUES // (settings.chains * size))
        return joined(model, design, runs, draws, settings.seed, settings.effort, spread)


class _Revised(Exception):
    """The model asks to start over with the design in `args[0]`."""


@dataclass(frozen=True)
class _Engine:
    model: Model
    data: pd.DataFrame
    settings: Settings
    spread: Callable
    display: Display
    rng: np.random.Generator

    def fit(self, design: Any, revise: bool) -> Run:
        for _ in range(MOST_REVISIONS * revise):
            try:
                return self.attempt(design, revise=True)
            except _Revised as revision:
                design = revision.args[0]
        return self.attempt(design, revise=False)

    def attempt(self, design: Any, revise: bool) -> Run:
        with self.display.stage("Compiling, or loading the cache"):
            target = self.model.target(design, self.data, self.rng)
            if self.settings.is_rough and not target.paths:
                target = replace(target, starts=target.starts[:1])
            density = Density(target)

        def review(within: Density, theta: np.ndarray, margin: float = 1.0) -> None:
            draws = within.unflatten(thin({"theta": theta.reshape(-1, within.size)}, 16)["theta"])
            if revise and (better := self.model.revise(design, self.data, draws, margin)) is not None:
                raise _Revised(better)

        laplace = self.settings.method == "laplace"
        if not (target.use_mode or laplace):
            return self._sample(design, density, None, review)
        with self.display.stage("Finding the mode", len(target.starts), 1) as advance:
            modes = find_modes(density, self.spread, advance)
        best, findings = modes[0], [_modes_finding(modes[0], rivals(modes), target.rival_advice)]
        if target.approximation:
            with self.display.stage("Correcting the likelihood"):
                best, finding = corrected(target.approximation, best, self.spread, self.rng, self.settings.is_rough)
            findings.append(finding)
        density = best.density
        # A path is reviewed on its pilot run instead, since the Gaussian strays far in gaps.
        if best.regular and not target.paths:
            review(density, best.whitening.theta(self.rng.standard_normal((16, density.size))), margin=2.0)
        found = self._approximate(design, density, best) if laplace else self._sample(design, density, best, review)
        return replace(found, findings=(*found.findings, *findings))

    def _draws(self, density: Density, usual: int) -> int:
        """A chain."""
        settings = self.settings
        return settings.draws or min(round(settings.effort * usual), MOST_VALUES // (settings.chains * density.size))

    def _approximate(self, design: Any, density: Density, mode: Mode) -> Run:
        shape = self.settings.chains, self._draws(density, DRAWS), density.size
        z = self.rng.standard_normal(shape)
        # Mirrored draws leave no noise in the means.
        z[1::2] = -z[: len(z) // 2 * 2 : 2]
        result = self._result(design, density, mode, mode.whitening.theta(z))
        message = (
            "This is an approximation: a Gaussian around the posterior's mode. Sample for final results."
            if mode.regular
            else "The search did NOT converge to a proper mode, so this approximation is unreliable. Sample instead."
        )
        return Run(result, "laplace", xr.Dataset(), xr.Dataset(), (Finding("convergence", mode.regular, message),))

    def _sample(self, design: Any, density: Density, mode: Mode | None, review: Callable) -> Run:
        judge = partial(self._judge, design, mode, review)
        first = self._draws(density, SHORT_DRAWS if density.target.short_first_run else DRAWS)
        if mode and not mode.regular:
            return self._nuts(density, Whitening(mode.whitening.center), first, judge, is_guided=False)
        whitening = mode.whitening if mode else self._scouted(density)
        return self._split(density, whitening, first, judge, review) or self._nuts(density, whitening, first, judge)

    def _scouted(self, density: Density) -> Whitening:
        """Where the mode is no guide: each parameter's mean and sd in a short run of NUTS."""
        target, cores = density.target, count_cores(self.settings.cores)
        whitened = density.whitened(Whitening(density.flatten(target.starts[0])))
        starts = np.array([self._start(whitened, 0.2) for _ in range(2)])
        with self.display.stage("Warming up", len(starts), target.warmup + SCOUTING) as advance:
            schedule = Schedule(target.warmup, SCOUTING, target.target_accept)
            draws = run_chains(whitened, starts, schedule, cores, self.rng, advance).flat
        return Whitening(draws.mean(axis=0), scale=draws.std(axis=0) + 1e-9)

    def _split(
        self, density: Density, whitening: Whitening, draws: int, judge: Callable, review: Callable
    ) -> Run | None:
        """By split HMC, unless the run shows that the posterior needs NUTS."""
        whitened, most, motion = density.whitened(whitening), self._draws(density, MOST_DRAWS), None
        if density.target.use_mode and not density.target.paths:
            whitened = split.recentred(whitened, self.spread, self.rng)
            motion = None if density.target.is_cheap else split.quarter_turn(whitened, self.spread, self.rng)
        starts = np.array([self._start(whitened, 1.2) for _ in range(self.settings.chains)])

        def run(title: str, count: int) -> Chains:
            assert motion
            with self.display.stage(title, len(starts), count) as advance:
                return split.run_chains(whitened, starts, motion, count, self.spread, self.rng, advance)

        if motion:
            # These draws are nearly independent.
            starts, draws = (
                whitened.whitening.z(run("Warming up", WARMUP).theta[:, -1]),
                self._draws(density, SHORT_DRAWS),
            )
        else:
            motion = split.THOROUGH if density.target.is_cheap else split.USUAL
            motion, starts = split.tuned(whitened, starts, motion, self.spread, self.rng)
            for _ in range(1 + bool(density.target.paths)):
                if motion.step < LEAST_STEP:
                    return None
                chains = run("Warming up", SETTLING * (3 if density.target.is_cheap else 1))
                review(density, chains.theta, margin=2.0)
                density, whitened, starts = _settled(density, whitened, chains)
                motion, starts = split.tuned(whitened, starts, motion, self.spread, self.rng)

        kept, restarts = None, 0
        while motion.step >= LEAST_STEP:
            chains = run(f"Sampling {len(starts)} x {draws} draws", draws)
            chains = kept.followed_by(chains) if kept else chains
            found, convergence = judge(density, chains)
            done = chains.theta.shape[1]
            if convergence.ok or (done == most and not convergence.diverged):
                return found
            if convergence.diverged:
                break
            if restarts < MOST_RESTARTS and convergence.shortfall * done > min(most, 8 * max(done, DRAWS)):
                # The chains had not settled, or their trajectories are too short for some direction.
                density, whitened, starts = _settled(density, whitened, chains)
                motion, kept, restarts = motion.lengthened(), None, restarts + 1
                motion, starts = split.tuned(whitened, starts, motion, self.spread, self.rng)
                continue
            if convergence.shortfall * done > HOPELESS * most:
                return found
            kept, whitened = chains, rewhitened(whitened, chains.flat)
            starts, growth = whitened.whitening.z(chains.theta[:, -1]), np.clip(convergence.shortfall - 0.8, 0.4, 1.5)
            motion, starts = split.tuned(whitened, starts, motion.varied(), self.spread, self.rng, is_near=True)
            draws = min(100 * math.ceil(growth * done / 100), most - done)
        return None

    def _nuts(self, density: Density, whitening: Whitening, draws: int, judge: Callable, is_guided: bool = True) -> Run:
        """`is_guided` if the whitening has the posterior's curvature."""
        target, settings, most = density.target, self.settings, self._draws(density, MOST_DRAWS)
        schedule = Schedule(max(target.warmup, UNGUIDED_WARMUP * target.use_mode), draws, target.target_accept)
        whitened, kept = density.whitened(whitening), None
        starts = np.array([self._start(whitened, 1.5 if is_guided else 0.2) for _ in range(settings.chains)])
        for attempt in range(1, MOST_RUNS + 1):
            more = replace(schedule, draws=schedule.draws - (kept.theta.shape[1] if kept else 0))
            with self.display.stage(
                f"Sampling {settings.chains} x {more.draws} draws", settings.chains, more.warmup + more.draws
            ) as advance:
                chains = run_chains(whitened, starts, more, count_cores(settings.cores), self.rng, advance)
            chains = kept.followed_by(chains) if kept else chains
            run, convergence = judge(density, chains)
            longer = _extend(schedule, convergence, most)
            hopeless = attempt > 1 and convergence.shortfall * schedule.draws > HOPELESS * settings.effort * MOST_DRAWS
            if longer == schedule or hopeless or attempt == MOST_RUNS:
                break
            kept = chains if convergence.is_merely_short else None
            schedule, whitened = longer, rewhitened(whitened, chains.flat)
            # Each chain goes on from where it is, so that one stuck in another mode still shows.
            starts = whitened.whitening.z(chains.theta[:, -1])
        return run

    def _judge(
        self, design: Any, mode: Mode | None, review: Callable, density: Density, chains: Chains
    ) -> tuple[Run, Convergence]:
        review(density, chains.theta)
        result, divergences = (
            self._result(design, density, mode, chains.theta),
            int(chains.statistics["diverging"].sum()),
        )
        convergence = Convergence(chain_diagnostics(result.posterior, self.spread), divergences, self.settings.effort)
        coords = {name: result.posterior[name] for name in ("chain", "draw")}
        statistics = xr.Dataset({name: (("chain", "draw"), x) for name, x in chains.statistics.items()}, coords)
        return Run(result, "nuts", statistics, convergence.diagnostics, (convergence.finding(),)), convergence

    def _start(self, density: Density, width: float) -> np.ndarray:
        """A point more dispersed than the posterior, pulled in if it falls off a cliff."""
        z = width * self.rng.standard_normal(density.size)
        floor = density(np.zeros(density.size))[0] - density.size - 20
        if not np.isfinite(floor):
            raise InputError(
                "The likelihood overflows at every start. Look for extreme outliers, or for columns that all but "
                "determine each other."
            )
        while density(z)[0] < floor:
            z *= 0.7
        return z

    def _result(self, design: Any, density: Density, mode: Mode | None, theta: np.ndarray) -> Result:
        flat, sampled = theta.reshape(-1, density.size), None
        if density.target.sandwich:
            sampled = density.unflatten(flat)
            gaussian = mode.whitening if mode and mode.regular else gaussian_at(density, flat.mean(axis=0))[0]
            flat = sandwich.adjust(density, density.target.sandwich, gaussian, flat, self.rng)
        draws = self.model.complete(design, self.data, density.unflatten(flat), self.rng)
        posterior = labelled(self.model.quantities(design, self.data, draws), len(theta))
        return Result(self.model, design, self.data, draws, posterior, self.settings.seed, sampled)


def _extend(schedule: Schedule, convergence: Convergence, most: int) -> Schedule:
    """Smaller steps against divergences, more draws against slow mixing. Unchanged if neither would help."""
    longer = schedule
    if convergence.diverged:
        longer = replace(longer, target_accept=1 - (1 - schedule.target_accept) / 4)
    if convergence.shortfall > 1:
        factor = min(max(1.3 * convergence.shortfall, 1.6), 1.6 if convergence.diverged else 4)
        longer = replace(longer, draws=min(100 * math.ceil(schedule.draws * factor / 100), most))
    if longer == schedule or convergence.is_merely_short:
        return longer
    return replace(longer, warmup=max(schedule.warmup, round(convergence.effort * UNGUIDED_WARMUP)))


def _settled(density: Density, whitened: Density, chains: Chains) -> tuple[Density, Density, np.ndarray]:
    """The density and its whitened form in coordinates that suit the draws, and the z at which each chain goes on."""
    if isinstance(density, Transported):
        density, chains = density.recentred(chains)
    whitened = rewhitened(density.whitened(whitened.whitening), chains.flat)
    return density, whitened, whitened.whitening.z(chains.theta[:, -1])


def _modes_finding(best: Mode, others: list[Mode], advice: str) -> Finding:
    if not others:
        return Finding("rival modes", True, "The search found no other mode of comparable mass.")
    share = sum(math.exp(mode.log_mass - best.log_mass) for mode in others)
    return Finding(
        "rival modes",
        False,
        f"The search found {len(others)} other mode(s) with {share:.0%} of the reported one's mass. The data "
        f"allow another answer that the intervals may leave out. {advice}",
    )
