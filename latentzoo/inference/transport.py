"""A target with latent paths, in the coordinates of `likelihoods/paths.py`."""

from dataclasses import replace

import numpy as np

from latentzoo.core.density import Density
from latentzoo.core.records import AS_THEY_ARE, Draws, Point, no_factor
from latentzoo.inference.nuts import Chains
from latentzoo.likelihoods import paths
from latentzoo.priors import Parameter


class Transported(Density):
    """theta holds the other parameters and then z. At z = 0 the paths are near those of the draws `around`."""

    def __init__(self, plain: Density, around: Draws) -> None:
        target = plain.target
        assert target.paths
        self.plain, self._processes = plain, target.paths.processes
        linearised = target.paths.linearised(around)
        self._rows = paths.pack(linearised, plain.address, plain.table)
        self._leading, self._warps = plain.size - linearised.paths.size, linearised.warps.shape[2]
        flat = [Parameter("theta", None, {"value": range(plain.size + self._warps)})]
        super().__init__(
            replace(
                target,
                parameters=flat,
                natural=lambda point: self._coordinates(point["theta"]),
                likelihood=paths.likelihood,
                data=self._rows,
                log_factor=no_factor,
                coordinates=AS_THEY_ARE,
            )
        )

    @property
    def dense(self) -> int:
        return self._leading + self._warps

    def _coordinates(self, theta: np.ndarray) -> paths.Whitened:
        point = self.plain.unflatten(theta[..., : self.plain.size])
        leading, warp, z = np.split(theta, [self._leading, self.dense], axis=-1)
        return paths.Whitened(leading, warp, z, self._processes(point))

    def flatten(self, point: Point) -> np.ndarray:
        """With the paths at their conditional mean, whatever they were."""
        return np.pad(self.plain.flatten(point)[: self._leading], (0, self.size - self._leading))

    def unflatten(self, theta: np.ndarray) -> Draws:
        each = zip(*map(np.ascontiguousarray, self._coordinates(theta.reshape(-1, self.size))))
        found = [paths.likelihood(paths.Whitened(*at), self._rows, True)[2] for at in each]
        return self.plain.unflatten(np.reshape(found, (*theta.shape[:-1], -1)))

    def recentred(self, chains: Chains) -> tuple["Transported", Chains]:
        """Around the chains' draws, and draws like theirs in the new coordinates."""
        shift = chains.flat.mean(axis=0) * (np.arange(self.size) >= self._leading)
        around = self.unflatten(chains.flat[:: 1 + len(chains.flat) // 400])
        return Transported(self.plain, around), replace(chains, theta=chains.theta - shift)
