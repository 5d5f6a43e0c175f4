"""The records that pass between a model and the rest of the package."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from itertools import product
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

if TYPE_CHECKING:
    import pandas as pd

    from latentzoo.core.model import Model
    from latentzoo.data.survey import Survey
    from latentzoo.likelihoods.paths import Linearised
    from latentzoo.priors import Parameter

type Point = dict[str, np.ndarray]
"""One value of each parameter, on its own scale and in its own shape."""

type Draws = dict[str, np.ndarray]
"""Points stacked along a first axis, one chain after another."""


def no_factor(point: Any) -> float:
    return 0.0


@dataclass(frozen=True)
class Sandwich:
    """Marks a target as a pseudo-posterior whose spread the sandwich must correct."""

    cluster_totals: Callable[[Point, Point], np.ndarray]
    """The weighted log-likelihood of each independent cluster, at a point near the second, which is the mode."""
    prior_factor: Callable[[Point], Any] | None = None
    """The part of the target's `log_factor` that is no likelihood, if that is not all of it."""


@dataclass(frozen=True)
class Approximation:
    """Marks a target's likelihood as approximate."""

    corrected: Callable[[Point, int], Target]
    """The target with a linear term that gives it, at a point, the gradient of a sum over so many nodes."""
    exact: Callable[[Point, int], Target]
    """The same for a dearer likelihood, whose curvature is right too."""


@dataclass(frozen=True)
class Coordinates:
    """A change of variables that straightens a curved ridge between several parameters.

    Each function takes all parameters, unconstrained, with any leading axes, and returns those that it changes.
    """

    forward: Callable[[Point], Point]
    """From what the sampler moves. It is traced."""
    back: Callable[[Point], Point]
    log_jacobian: Callable[[Point], Any] = no_factor
    """Of `forward`."""

    @classmethod
    def sheared(cls, shifts: Callable[[Point], Point]) -> Self:
        """For shifts that do not change their own values."""

        def moved(free: Point, sign: int) -> Point:
            return {name: free[name] + sign * shift for name, shift in shifts(free).items()}

        return cls(partial(moved, sign=1), partial(moved, sign=-1))


AS_THEY_ARE = Coordinates(dict, dict)


@dataclass(frozen=True)
class Paths:
    """Marks a target's last parameter as latent paths, of shape (rows, factors). See `likelihoods/paths.py`."""

    processes: Callable[[Point], np.ndarray]
    """Of the sources, for a traced point or for draws."""
    linearised: Callable[[Draws], Linearised]


def packed(natural: Any) -> Any:
    return type(natural)(*(np.array(part, dtype=float, order="C") for part in natural))


@dataclass(frozen=True)
class Target:
    """A collapsed posterior: the priors of `parameters`, times a compiled likelihood of their natural form.

    `natural(point)` gives a NamedTuple of float arrays, such as loadings and a covariance. It is traced for its
    derivative, so it may use arithmetic, indexing, sums, exp, log, sqrt and tanh, but may not branch on the values.

    `likelihood(natural, data)` is a `kernel`, and `data` a NamedTuple of arrays. It returns the log-likelihood and a
    record of new gradient arrays like its first argument, and changes neither. Sizes are not compiled in.
    """

    parameters: Sequence[Parameter]
    natural: Callable[[Point], Any]
    likelihood: Any
    data: Any
    starts: Sequence[Point]
    """Where the search for the mode begins."""
    log_factor: Callable[[Point], Any] = no_factor
    """Any part of the log-density beyond the priors and the kernel. It is traced too."""
    coordinates: Coordinates = AS_THEY_ARE
    use_mode: bool = True
    """False if the mode says little about the posterior's shape. nutpie then adapts from the first start."""
    sandwich: Sandwich | None = None
    paths: Paths | None = None
    approximation: Approximation | None = None
    short_first_run: bool = False
    """Whether gradients are so dear that the first run should be only as long as convergence may need."""
    is_cheap: bool = False
    """Whether gradients cost less than the rest of a fit, so that better and more draws come almost free."""
    rival_log_mass: float = math.log(20)
    """Another mode is a rival if its log mass falls short of the best one's by less than this."""
    rival_advice: str = "More data or a simpler model would settle it."
    warmup: int = 100
    target_accept: float = 0.8
    same_answer: Callable[[Point, Point], bool] | None = None
    """Whether two modes of different height differ only in nuisance parameters, and so are not rivals."""

    def at(self, point: Point) -> Any:
        """The natural parameters, as the kernel takes them."""
        return packed(self.natural(point))


@dataclass(frozen=True)
class Quantity:
    """Draws of a reported variable. `coords` labels the axes after the first."""

    draws: np.ndarray
    coords: Mapping[str, Sequence[Any] | np.ndarray] = field(default_factory=dict)
    in_summary: bool = True
    """False for per-row latents and other bulk, which stay in `fit.idata`."""
    sparse: bool = False
    """Whether the summary leaves out the cells that are fixed at zero."""
    row_labels: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further coordinates along "row", such as its time."""


@dataclass(frozen=True)
class Finding:
    """The outcome of one check. A failure says what is wrong, where, and what to try."""

    name: str
    ok: bool
    message: str
    verdict: str = ""
    """One of "ok"; "note", if the data depart from the model but the answer stands; "problem"; and "not run"."""
    remedy: Any = None
    """A model that allows for what was found, ready for `fit`."""
    shift: float | None = None
    """How far the remedy moves the headline, in its posterior sds."""
    answer: str | None = None
    """Under the remedy, by Laplace's method."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "ok", bool(self.ok))
        object.__setattr__(self, "verdict", self.verdict or ("ok" if self.ok else "problem"))

    @classmethod
    def note(cls, name: str, message: str, remedy: Any = None) -> Self:
        return cls(name, True, message, "note", remedy)

    @classmethod
    def not_run(cls, name: str, reason: str) -> Self:
        return cls(name, True, reason, "not run")

    def __str__(self) -> str:
        return f"[{self.verdict if self.ok else 'PROBLEM'}] {self.name}: {self.message}"


@dataclass(frozen=True)
class Discrepancy:
    """Features of a table that the model could fail to reproduce."""

    name: str
    labels: Sequence[str]
    measure: Callable[..., np.ndarray]
    """One value for each label, from the modelled cells, a draw and, in a survey, the rows' weights."""
    matters: float
    """A smaller gap is no problem, however sure many rows make it."""
    advice: str
    families: np.ndarray | None = None
    """Numbers the labels that are also tested together, since many small gaps can add up to a clear one."""
    remedy: Callable[[np.ndarray, np.ndarray], Model | None] | None = None
    """From the places of the labels that are flagged, worst first, and all the gaps."""


@dataclass(frozen=True)
class Predictive:
    """The model as a source of new tables, at the predictors of a given one."""

    columns: Sequence[str]
    observed: np.ndarray
    """Shape (rows, columns), in the data's units, NaN where missing."""
    replicate: Callable[[Point, np.random.Generator], np.ndarray]
    """New cells from new latents."""
    log_likelihood: Callable[[Point], np.ndarray]
    """Of each independent unit, with its latents integrated out."""
    discrepancies: Sequence[Discrepancy]
    scores: Mapping[str, Callable[[Point], np.ndarray]] = field(default_factory=dict)
    """If `compare` is not to go by the likelihood: log-densities for each row, by what they are of, best first."""
    survey: Survey | None = None
    untested: Mapping[str, str] = field(default_factory=dict)
    """The discrepancies that these data cannot test, with the reasons."""


@dataclass(frozen=True)
class Result[M: Model, Design]:
    """All that a model needs to compute scores, tables, plots and checks, fresh or loaded."""

    model: M
    design: Design
    data: pd.DataFrame
    draws: Draws
    """As `Model.complete` returned them."""
    posterior: xr.Dataset
    """`Model.quantities`, by chain and draw."""
    seed: int
    sampled: Draws | None = None
    """The parameters as they were sampled, if the sandwich has since changed their spread."""
    known: dict[Callable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def as_sampled(self) -> Self:
        """Importance sampling needs draws from the very density whose terms it reweights."""
        if self.sampled is None:
            return self
        draws = self.model.complete(self.design, self.data, self.sampled, self.rng())
        posterior = labelled(self.model.quantities(self.design, self.data, draws), self.posterior.sizes["chain"])
        return replace(self, draws=draws, posterior=posterior, sampled=None)

    def rng(self) -> np.random.Generator:
        """A new generator, so that asking twice gives the same answer."""
        return np.random.default_rng(self.seed)

    def values(self, name: str) -> np.ndarray:
        """A reported quantity, with its chains stacked to match `draws`."""
        values = self.posterior[name].to_numpy()
        return values.reshape(-1, *values.shape[2:])


def once[R: Result, T](compute: Callable[[R], T]) -> Callable[[R], T]:
    """For work that several tables and checks of one result share."""

    @wraps(compute)
    def cached(result: R) -> T:
        if cached not in result.known:
            result.known[cached] = compute(result)
        return result.known[cached]

    return cached


@dataclass(frozen=True)
class Run:
    """A result, and how its computation went."""

    result: Result
    method: str
    statistics: xr.Dataset
    diagnostics: xr.Dataset
    """Empty for the Laplace approximation, as the sampler's statistics are."""
    findings: tuple[Finding, ...]
    """The first says whether the computation converged."""

    @property
    def converged(self) -> bool:
        return self.findings[0].ok


@dataclass(frozen=True)
class Simulation:
    """Data from known values. `truth` is keyed and shaped like the reported quantities and the scores."""

    model: Model
    data: pd.DataFrame
    truth: dict[str, Any]


def thin(draws: Draws, most: int) -> Draws:
    """At most `most` evenly spaced draws."""
    count = len(next(iter(draws.values())))
    keep = np.linspace(0, count - 1, min(most, count)).astype(int)
    return {name: values[keep] for name, values in draws.items()}


def points(draws: Draws) -> list[Point]:
    return [dict(zip(draws, values)) for values in zip(*draws.values())]


def chunks(data: pd.DataFrame, rows: int = 20_000) -> list[pd.DataFrame]:
    """Consecutive pieces, to bound the memory of work that is done row by row."""
    return [data.iloc[start : start + rows] for start in range(0, len(data), rows)]


def stack(sample: Sequence[Point]) -> Draws:
    return {name: np.array([point[name] for point in sample]) for name in sample[0]}


def labelled(quantities: dict[str, Quantity], chains: int) -> xr.Dataset:
    """Quantities by chain and draw. Empty ones are left out."""
    variables = {}
    coords: dict[str, Any] = {}
    for name, quantity in quantities.items():
        if quantity.draws.size:
            values = quantity.draws.reshape(chains, -1, *quantity.draws.shape[1:])
            variables[name] = (
                ("chain", "draw", *quantity.coords),
                values,
                {"in_summary": int(quantity.in_summary), "sparse": int(quantity.sparse)},
            )
            coords |= {"chain": range(chains), "draw": range(values.shape[1]), **quantity.coords}
    by_row = {name: ("row", x) for quantity in quantities.values() for name, x in quantity.row_labels.items()}
    return xr.Dataset(variables, {name: np.asarray(labels) for name, labels in coords.items()} | by_row)


def cell_labels(variable: xr.DataArray) -> list[str]:
    """Such as `total_effect[dose, pain]`, in the order of the flattened values."""
    cells = product(*(variable[dim].to_numpy() for dim in variable.dims[2:]))
    return [f"{variable.name}[{', '.join(map(str, cell))}]" if cell else str(variable.name) for cell in cells]
