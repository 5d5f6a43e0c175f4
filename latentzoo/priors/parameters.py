"""Named arrays with priors. One table of them starts both forms of a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from latentzoo.priors import correlation
from latentzoo.priors.prior import Prior
from latentzoo.priors.transforms import IDENTITY, LOG, Transform


@dataclass(frozen=True)
class Parameter:
    """An array of independent draws from `prior`, labelled along each dimension by `coords`.

    With `prior=None` the values are real, and the target supplies their density.
    """

    name: str
    prior: Prior | None
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    non_centred: bool = False
    """Whether the values are in units of another parameter, so that `prior` is not one that a user chose."""
    blocks: Sequence[int] = ()
    """Under an LKJ prior, the sizes of the correlation matrices whose free numbers these are."""
    transform: Transform | None = None
    """If another than the identity or the logarithm suits the sampler."""

    @classmethod
    def correlations(cls, name: str, prior: Prior, dimension: str, *sizes: int) -> Self:
        return cls(name, prior, {dimension: range(sum(size * (size - 1) // 2 for size in sizes))}, blocks=sizes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.coords.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def positive(self) -> bool:
        return self.prior is not None and self.prior.support == "positive"

    @property
    def _transform(self) -> Transform:
        return self.transform or (LOG if self.positive else IDENTITY)

    def constrain(self, free: Any) -> Any:
        return self._transform.constrain(free)

    def unconstrain(self, values: np.ndarray) -> np.ndarray:
        return self._transform.unconstrain(values)

    def log_density(self, free: Any, point: Mapping[str, Any]) -> Any:
        """Of the unconstrained values, up to a constant. `point` holds the constrained ones, and the prior's
        parents.
        """
        if self.prior is None or not self.size:
            return 0.0
        if self.blocks:
            return correlation.lkj_log_density(free, self.blocks, self.prior.number("eta", 1))
        free, values = np.ravel(free), np.ravel(point[self.name])
        if not self.transform:
            return self.prior.log_density(free, values, point)
        usual = np.log(values) if self.positive else values
        return self.prior.log_density(usual, values, point) + self.transform.log_jacobian(free).sum()

    def top_level_log_prior(self, draws: np.ndarray) -> np.ndarray | None:
        """Of each draw, unless this is a lower level of a hierarchy, and so part of the model."""
        if self.prior is None or self.prior.parents or self.non_centred or not self.size:
            return None
        if self.blocks:
            return (self.prior.number("eta", 1) - 1) * correlation.log_determinants(draws, self.blocks).sum(axis=1)
        return self.prior.frozen({}).logpdf(draws).reshape(len(draws), -1).sum(axis=1)

    def create(self, earlier: Mapping[str, Any], start: Any = None) -> Any:
        """Add the random variable to the current PyMC model. `earlier` holds the prior's parents."""
        import pymc as pm

        if self.prior and self.blocks:
            name, eta = self.name.removesuffix("_raw"), self.prior.number("eta", 1)
            blocks = [(f"{name}_factor" + f"_{k + 1}" * (len(self.blocks) > 1), n) for k, n in enumerate(self.blocks)]
            return pm.math.concatenate(
                [correlation.from_factor(pm.LKJCorr(name, n=n, eta=eta), n) for name, n in blocks if n > 1]
            )
        pm.modelcontext(None).add_coords(self.coords)
        # With dims alone, an axis of length 1 would not broadcast.
        placing = {"dims": tuple(self.coords), "shape": self.shape, "initval": start}
        if self.prior is None:
            return pm.Flat(self.name, **placing)
        arguments = {name: earlier[x] if isinstance(x, str) else x for name, x in self.prior.arguments}
        return getattr(pm, self.prior.distribution)(self.name, **arguments, **placing)


def declare(parameters: Sequence[Parameter], start: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Add parameters to the current PyMC model, with their coordinates. Empty ones become constants."""
    variables: dict[str, Any] = {}
    for p in parameters:
        variables[p.name] = p.create(variables, (start or {}).get(p.name)) if p.size else np.zeros(p.shape)
    return variables


def as_name(text: str, model: Any) -> str:
    """A user's word as the name of a variable in `model`. PyMC, ArviZ and nutpie reserve "::", "/" and ","."""
    name = text.replace("/", "\N{DIVISION SLASH}").replace(":", "\N{RATIO}").replace(",", ";")
    while name in model.named_vars or name in model.coords or name in ("direct", "direct_effect", "chain", "draw"):
        name += "_"
    return name


def draw_point(parameters: Sequence[Parameter], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """One draw of each parameter that has a prior."""
    point: dict[str, np.ndarray] = {}
    for p in parameters:
        if p.prior and p.prior.support == "correlation":
            point[p.name] = correlation.draw_free_numbers(p.blocks, p.prior.number("eta", 1), rng)
        elif p.prior:
            point[p.name] = p.prior.draw(p.shape, point, rng)
    return point
