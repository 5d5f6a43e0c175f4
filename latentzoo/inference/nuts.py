"""The one call of the sampler."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numba
import numpy as np
import pyarrow

from latentzoo.inference.deferral import deferred
from latentzoo.inference.density import DOUBLES, Density
from latentzoo.kernels.jit import stamped

# We take nutpie's raw trace, so ArviZ would only double the wait for the first draw.
with deferred("arviz"):
    import nutpie
    from nutpie.compile_pymc import CompiledPyMCModel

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
                running[chain] = nutpie.sample(
                    _nutpie_model(density, start),
                    chains=1,
                    cores=1,
                    seed=int(seed),
                    tune=schedule.warmup,
                    draws=schedule.draws,
                    target_accept=schedule.target_accept,
                    progress_bar=False,
                    progress_callback=advance and partial(_tell, advance, chain),
                    return_raw_trace=True,
                    blocking=False,
                )
            for chain in list(running):
                try:
                    traces[chain] = running[chain].wait(timeout=0.002).get_arrow_trace()
                except TimeoutError:
                    continue
                del running[chain]
    finally:
        for sampler in running.values():
            sampler.cancel()

    def stacked(part: int, name: str) -> np.ndarray:
        columns = (pyarrow.array(traces[c][part][0].column(name))[schedule.warmup :] for c in sorted(traces))
        return np.stack([np.asarray(column if part else column.flatten()) for column in columns])

    z = stacked(0, "z").reshape(len(starts), schedule.draws, density.size)
    return Chains(density.whitening.theta(z), {ours: stacked(1, name) for name, ours in STATISTICS.items()})


def _tell(advance: Callable[[int, int], None], chain: int, state: Any) -> None:
    advance(chain, state[0].finished_draws)


def _nutpie_model(density: Density, start: np.ndarray) -> CompiledPyMCModel:
    return CompiledPyMCModel(
        compiled_logp_func=density,
        compiled_expand_func=_copy_function(),
        initial_point_func=lambda seed: start.copy(),
        user_data=density.table,
        n_expanded=density.size,
        shape_info=(["z"], None, [(density.size,)]),
        _n_dim=density.size,
        _shapes={"z": (density.size,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )


@cache
def _copy_function() -> Any:
    """nutpie's hook for derived quantities. Ours are computed afterwards, for all draws at once."""

    def copy(size: int, _: int, z: Any, out: Any, __: Any) -> int:
        for i in range(size):
            out[i] = z[i]
        return 0

    signature = numba.int64(numba.uint64, numba.uint64, DOUBLES, DOUBLES, numba.types.voidptr)
    return numba.cfunc(signature, cache=True)(stamped(copy, "copy"))
