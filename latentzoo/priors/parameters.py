"""Named arrays with priors. One table of them starts both forms of a model."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from latentzoo.priors.prior import Prior, Support


@dataclass(frozen=True)
class Parameter:
    """An array of independent draws from `prior`, labelled along each dimension by `coords`.

    With `prior=None` the values are real and the likelihood kernel supplies their density.
    """

    name: str
    prior: Prior | None
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    non_centred: bool = False
    """Whether the values are in units of another parameter, so that `prior` is not one that a user chose."""
    log_prior: Callable[[np.ndarray], np.ndarray] | None = None
    """Of each draw, where the kernel supplies a prior that a user chose."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.coords.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def support(self) -> Support:
        return self.prior.support if self.prior else "real"

    def create(self, earlier: Mapping[str, Any], **options: Any) -> Any:
        """Add the random variable to the current PyMC model. `earlier` holds the prior's parents."""
        import pymc as pm

        if self.prior is None:
            return pm.Flat(self.name, **options)
        arguments = {name: earlier[x] if isinstance(x, str) else x for name, x in self.prior.arguments}
        return getattr(pm, self.prior.distribution)(self.name, **arguments, **options)


def declare(parameters: Sequence[Parameter], start: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Add parameters to the current PyMC model, with their coordinates. Empty ones become constants."""
    import pymc as pm

    variables: dict[str, Any] = {}
    for parameter in parameters:
        if parameter.size == 0:
            variables[parameter.name] = np.zeros(parameter.shape)
            continue
        pm.modelcontext(None).add_coords(parameter.coords)
        variables[parameter.name] = parameter.create(
            variables, dims=tuple(parameter.coords), initval=(start or {}).get(parameter.name)
        )
    return variables


def draw_point(parameters: Sequence[Parameter], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """One draw of each parameter that has a prior."""
    point: dict[str, np.ndarray] = {}
    for parameter in parameters:
        if parameter.prior:
            point[parameter.name] = parameter.prior.draw(parameter.shape, point, rng)
    return point
