"""The No-U-Turn sampler, by nutpie."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from latentzoo.compiler.nutpie import finished_chain, start_chain
from latentzoo.core.density import Density

# nutpie's statistics, under the names that ArviZ looks for.
STATISTICS = {
    "diverging": "diverging",
    "logp": "lp",
    "energy": "energy",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "mean_tree_accept": "acceptance_rate",
}


@dataclass(frozen=True)
class Schedule:
    warmup: int
    draws: int
    target_accept: float


@dataclass(frozen=True)
class Chains:
    theta: np.ndarray
    """Shape (chains, draws, parameters)."""
    statistics: dict[str, np.ndarray]

    @property
    def flat(self) -> np.ndarray:
        return self.theta.reshape(-1, self.theta.shape[-1])

    def followed_by(self, more: "Chains") -> "Chains":
        statistics = {name: np.hstack([x, more.statistics[name]]) for name, x in self.statistics.items()}
        return Chains(np.hstack([self.theta, more.theta]), statistics)


def run_chains(
    density: Density,
    starts: np.ndarray,
    schedule: Schedule,
    cores: int,
    rng: np.random.Generator,
    advance: Callable[[int, int], None] | None,
) -> Chains:
    """One chain from each z in `starts`. `advance(chain, finished)` hears of their progress.

    Each chain is a sampler of its own, since nutpie cannot otherwise give a chain a chosen start.
    Waiting here also lets Ctrl-C through; nutpie would return the partial trace as if it were whole.
    """
    waiting = list(enumerate(zip(starts, rng.integers(2**63, size=len(starts)))))
    running: dict[int, Any] = {}
    traces: dict[int, Any] = {}
    try:
        while waiting or running:
            while waiting and len(running) < cores:
                chain, (start, seed) = waiting.pop(0)
                running[chain] = start_chain(
                    density,
                    start,
                    seed=int(seed),
                    tune=schedule.warmup,
                    draws=schedule.draws,
                    target_accept=schedule.target_accept,
                    progress_callback=advance and partial(_tell, advance, chain),
                )
            for chain in list(running):
                try:
                    traces[chain] = finished_chain(running[chain], timeout=0.002)
                except TimeoutError:
                    continue
                del running[chain]
    finally:
        for sampler in running.values():
            sampler.cancel()

    draws, columns = zip(*(traces[chain] for chain in sorted(traces)))
    z = np.stack([flat.reshape(-1, density.size)[schedule.warmup :] for flat in draws])
    statistics = {ours: np.stack([of(name)[schedule.warmup :] for of in columns]) for name, ours in STATISTICS.items()}
    return Chains(density.whitening.theta(z), statistics)


def _tell(advance: Callable[[int, int], None], chain: int, state: Any) -> None:
    advance(chain, state[0].finished_draws)
