"""Hand nutpie a C function, and take its raw trace. Its public ways in hold the GIL, or compile a PyMC model."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import pyarrow

from latentzoo.compiler.calls import DOUBLES
from latentzoo.compiler.jit import callback


def start_chain(density: Any, start: np.ndarray, **settings: Any) -> Any:
    """A running sampler of one chain. `density` has the `address` and the `table` of a `LOG_DENSITY`."""
    import nutpie
    from nutpie.compile_pymc import CompiledPyMCModel

    model = CompiledPyMCModel(
        compiled_logp_func=density,
        compiled_expand_func=_copy_function(),
        initial_point_func=lambda seed: start.copy(),
        user_data=density.table,
        n_expanded=len(start),
        shape_info=(["z"], None, [start.shape]),
        _n_dim=len(start),
        _shapes={"z": start.shape},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=None,
        expand_func=None,
    )
    return nutpie.sample(
        model, chains=1, cores=1, progress_bar=False, return_raw_trace=True, blocking=False, **settings
    )


def finished_chain(sampler: Any, timeout: float) -> tuple[np.ndarray, Callable[[str], np.ndarray]]:
    """Its draws laid end to end, and its statistics by name, warm-up included. Raises TimeoutError until then."""
    (draws,), (statistics,) = sampler.wait(timeout=timeout).get_arrow_trace()
    return np.asarray(pyarrow.array(draws.column("z")).flatten()), lambda name: np.asarray(
        pyarrow.array(statistics.column(name))
    )


@cache
def _copy_function() -> Any:
    """nutpie's hook for derived quantities. Ours are computed afterwards, for all draws at once."""

    def copy(size: int, _: int, z: Any, out: Any, __: Any) -> int:
        for i in range(size):
            out[i] = z[i]
        return 0

    return callback(copy, numba.int64(numba.uint64, numba.uint64, DOUBLES, DOUBLES, numba.types.voidptr))
