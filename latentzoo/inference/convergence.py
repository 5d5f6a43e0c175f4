"""Whether the chains have converged: R-hat, effective sample sizes and divergences."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from latentzoo.core.records import Finding
from latentzoo.numerics.mixing import shortfall

# Among this many values of one variable, a few miss the limits by chance. So the worst 2% may reach
# twice as far: an R-hat of 1.02, or half the effective draws.
MANY = 100
CHANCE = 0.02
# Beyond this R-hat, chains are in different places and not merely short.
APART = 1.2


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

    @property
    def is_merely_short(self) -> bool:
        """Such draws are added to. Those of a run that diverged or had not settled are dropped."""
        return not self.diverged and self.shortfall <= 4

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
        if np.nanmax(every[0]) > APART:
            cure = "More draws will not join these chains: fit fewer latents, or leave out the columns named."
        else:
            cure = "Ask for more `draws`." if worst else "Tighten the `priors`, or fit a simpler model."
        message = f"The chains did NOT converge: {figures}.{where} Do not rely on these results. {cure}"
        return Finding("convergence", False, message)

    def _worst(self, name: str) -> str:
        values = self.diagnostics[name]
        position = np.unravel_index(np.nanargmax(shortfall(values)), values.shape[1:])
        labels = [str(values[dim].to_numpy()[i]) for dim, i in zip(values.dims[1:], position)]
        return f"{name}[{', '.join(labels)}]" if labels else name
