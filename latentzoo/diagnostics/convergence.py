"""Whether the chains have converged: R-hat, effective sample sizes and divergences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from latentzoo.diagnostics.mixing import r_hat_and_ess
from latentzoo.models.records import Finding

MOST_RHAT = 1.01
LEAST_ESS = 400
# Among this many values of one variable, a few miss the limits by chance. So the worst 2% may reach
# twice as far: an R-hat of 1.02, or half the effective draws.
MANY = 100
CHANCE = 0.02


def chain_diagnostics(posterior: xr.Dataset, spread: Callable = map) -> xr.Dataset:
    """R-hat, bulk and tail ESS of every value, along the dimension `diagnostic`. NaN for constants."""
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    flat = [x.to_numpy().reshape(chains, draws, -1) for x in posterior.values()]
    series = np.ascontiguousarray(np.concatenate(flat, axis=-1).transpose(2, 0, 1))
    varying = np.flatnonzero(np.ptp(series, axis=(1, 2)) > 1e-12 * abs(series).max(axis=(1, 2)))
    found = np.full((3, len(series)), np.nan)
    parts = np.array_split(varying, -(-len(varying) // 16))
    found[:, varying] = np.hstack(list(spread(lambda part: r_hat_and_ess(series[part]), parts)))
    pieces = np.split(found, np.cumsum([x.shape[-1] for x in flat])[:-1], axis=1)
    variables = {
        name: (("diagnostic", *x.dims[2:]), piece.reshape(3, *x.shape[2:]))
        for (name, x), piece in zip(posterior.items(), pieces)
    }
    coords = {name: labels for name, labels in posterior.coords.items() if name not in ("chain", "draw")}
    return xr.Dataset(variables, {**coords, "diagnostic": ["r_hat", "ess_bulk", "ess_tail"]})


@dataclass(frozen=True)
class Convergence:
    diagnostics: xr.Dataset
    divergences: int
    effort: float = 1.0
    """The share of the usual effective draws that is enough."""

    def shortfalls(self) -> dict[str, float]:
        """For each variable, by what factor its draws fall short. Both limits scale with their number."""
        factors = {}
        for name, values in self.diagnostics.items():
            each = np.sort(shortfall(values)[~np.isnan(values[0].to_numpy())])[::-1]
            if len(each):
                spared = int(CHANCE * len(each)) if len(each) >= MANY else 0
                factors[str(name)] = self.effort * float(max(each[spared], each[0] / 2))
        return factors

    @property
    def shortfall(self) -> float:
        return max(self.shortfalls().values(), default=np.inf)

    @property
    def diverged(self) -> bool:
        """At full effort, one divergence is too many. At a quarter of it, four are."""
        return self.effort * self.divergences >= 1

    @property
    def ok(self) -> bool:
        return self.shortfall <= 1 and not self.diverged

    def finding(self) -> Finding:
        every = np.hstack([x.to_numpy().reshape(3, -1) for x in self.diagnostics.values()])
        figures = (
            f"largest R-hat {np.nanmax(every[0]):.3f}, smallest effective sample size "
            f"{np.nanmin(every[1:]):.0f}, {self.divergences} divergences"
        )
        if self.ok:
            return Finding("convergence", True, f"The chains converged: {figures}.")
        worst = [
            self._worst(name)
            for name, factor in sorted(self.shortfalls().items(), key=lambda pair: -pair[1])
            if factor > 1
        ]
        where = f" Worst: {', '.join(worst[:4])}." if worst else ""
        cure = "more `draws`" if worst else "tighter priors or a simpler model"
        message = f"The chains did NOT converge: {figures}.{where} Do not rely on these results; try {cure}."
        return Finding("convergence", False, message)

    def _worst(self, name: str) -> str:
        values = self.diagnostics[name]
        position = np.unravel_index(np.nanargmax(shortfall(values)), values.shape[1:])
        labels = [str(values[dim].to_numpy()[i]) for dim, i in zip(values.dims[1:], position)]
        return f"{name}[{', '.join(labels)}]" if labels else name


def shortfall(values: xr.DataArray) -> np.ndarray:
    r_hat, bulk, tail = values.to_numpy()
    return np.asarray(np.fmax((r_hat - 1) / (MOST_RHAT - 1), LEAST_ESS / np.fmin(bulk, tail)))
