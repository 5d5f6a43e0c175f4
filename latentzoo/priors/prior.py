"""A prior as plain data: the name of a PyMC distribution and its arguments."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from latentzoo.errors import InputError, listing, unknown

type Support = Literal["real", "positive", "correlation"]

# For each distribution: its support, the arguments it needs, and those that have defaults in PyMC.
FAMILIES: dict[str, tuple[Support, tuple[str, ...], tuple[str, ...]]] = {
    "Normal": ("real", (), ("mu", "sigma")),
    "StudentT": ("real", ("nu",), ("mu", "sigma")),
    "Cauchy": ("real", ("alpha", "beta"), ()),
    "Laplace": ("real", ("mu", "b"), ()),
    "Logistic": ("real", (), ("mu", "s")),
    "HalfNormal": ("positive", (), ("sigma",)),
    "HalfStudentT": ("positive", ("nu",), ("sigma",)),
    "HalfCauchy": ("positive", ("beta",), ()),
    "Exponential": ("positive", ("lam",), ()),
    "Gamma": ("positive", ("alpha", "beta"), ()),
    "InverseGamma": ("positive", ("alpha", "beta"), ()),
    "LogNormal": ("positive", (), ("mu", "sigma")),
    "Weibull": ("positive", ("alpha", "beta"), ()),
    "LKJCorr": ("correlation", ("eta",), ()),
}


@dataclass(frozen=True, init=False)
class Prior:
    """A prior on a parameter of standardised columns, such as `Prior("Normal", sigma=0.5)`.

    Args:
        distribution: Its name in PyMC.
        **arguments: PyMC's. Each is a number or, in a hierarchical prior, the name of another parameter.

    Raises:
        InputError: If the distribution or an argument is unknown, absent or out of range.
    """

    distribution: str
    arguments: tuple[tuple[str, float | str], ...]

    def __init__(self, distribution: str, **arguments: float | str) -> None:
        if distribution not in FAMILIES:
            raise unknown("prior distribution", distribution, FAMILIES)
        _, needed, optional = FAMILIES[distribution]
        for name, value in arguments.items():
            if name not in needed + optional:
                raise unknown(f"{distribution} argument", name, needed + optional)
            location = name == "mu" or (distribution, name) == ("Cauchy", "alpha")
            number = isinstance(value, Real) and math.isfinite(value) and (location or float(value) > 0)
            if not (number or (isinstance(value, str) and name != "nu")):
                kind = "finite" if location else "positive"
                raise InputError(f"{name!r} of a {distribution} prior must be a {kind} number, not {value!r}.")
        if absent := [name for name in needed if name not in arguments]:
            raise InputError(f"A {distribution} prior needs {listing(absent)}.")
        plain = {name: value if isinstance(value, str) else float(value) for name, value in arguments.items()}
        object.__setattr__(self, "distribution", distribution)
        object.__setattr__(self, "arguments", tuple(sorted(plain.items())))

    @property
    def support(self) -> Support:
        return FAMILIES[self.distribution][0]

    @property
    def parents(self) -> list[str]:
        """The parameters that this prior refers to."""
        return [value for _, value in self.arguments if isinstance(value, str)]

    def folded(self) -> "Prior":
        """That of the absolute value."""
        arguments = {name: value for name, value in self.arguments if value != 0}
        if f"Half{self.distribution}" not in FAMILIES or {"mu", "alpha"} & set(arguments):
            raise InputError(
                f"A parameter whose sign is given needs a Normal, StudentT or Cauchy prior around 0, not {self}."
            )
        return Prior(f"Half{self.distribution}", **arguments)

    def number(self, name: str, default: float) -> float:
        """A numeric argument, for kernels that integrate a parameter out."""
        return float(dict(self.arguments).get(name, default))

    def log_density(self, free: Any, x: Any, parents: Mapping[str, Any]) -> Any:
        """Summed over a flat array, traced or not, up to a constant. Of a positive `x`, that of `free`, its
        logarithm.
        """
        a = self._numbers(parents)

        def located(center: Any, scale: Any, total: Callable) -> Any:
            return total(x - center, scale) - len(x) * np.log(scale)

        def normal(gap: Any, sd: Any) -> Any:
            return gap @ gap / (-2 * sd * sd)

        def student(nu: float) -> Callable:
            return lambda gap, scale: -(nu + 1) / 2 * np.log(1 + gap * gap / (nu * scale * scale)).sum()

        def logistic(gap: Any, scale: Any) -> Any:
            return -2 * np.log(np.exp(gap / (2 * scale)) + np.exp(-gap / (2 * scale))).sum()

        return {
            "Normal": lambda: located(a["mu"], a["sigma"], normal),
            "StudentT": lambda: located(a["mu"], a["sigma"], student(a["nu"])),
            "Cauchy": lambda: located(a["alpha"], a["beta"], student(1)),
            "Laplace": lambda: located(a["mu"], a["b"], lambda gap, b: -np.sqrt(gap * gap + 1e-300).sum() / b),
            "Logistic": lambda: located(a["mu"], a["s"], logistic),
            "HalfNormal": lambda: located(0, a["sigma"], normal) + free.sum(),
            "HalfStudentT": lambda: located(0, a["sigma"], student(a["nu"])) + free.sum(),
            "HalfCauchy": lambda: located(0, a["beta"], student(1)) + free.sum(),
            "Exponential": lambda: free.sum() - a["lam"] * x.sum(),
            "Gamma": lambda: a["alpha"] * free.sum() - a["beta"] * x.sum(),
            "InverseGamma": lambda: -a["alpha"] * free.sum() - a["beta"] * (1 / x).sum(),
            "LogNormal": lambda: normal(free - a["mu"], a["sigma"]),
            "Weibull": lambda: a["alpha"] * free.sum() - ((x / a["beta"]) ** a["alpha"]).sum(),
        }[self.distribution]()

    def _numbers(self, parents: Mapping[str, Any]) -> dict[str, Any]:
        return {"mu": 0.0, "sigma": 1.0, "s": 1.0} | {
            name: parents[x] if isinstance(x, str) else x for name, x in self.arguments
        }

    def frozen(self, parents: Mapping[str, Any]) -> Any:
        """The same distribution in SciPy, which draws and evaluates without compiling."""
        from scipy import stats

        a = self._numbers(parents)
        return {
            "Normal": lambda: stats.norm(a["mu"], a["sigma"]),
            "StudentT": lambda: stats.t(a["nu"], a["mu"], a["sigma"]),
            "Cauchy": lambda: stats.cauchy(a["alpha"], a["beta"]),
            "Laplace": lambda: stats.laplace(a["mu"], a["b"]),
            "Logistic": lambda: stats.logistic(a["mu"], a["s"]),
            "HalfNormal": lambda: stats.halfnorm(0, a["sigma"]),
            "HalfStudentT": lambda: stats.truncate(stats.make_distribution(stats.t)(df=a["nu"]) * a["sigma"], 0),
            "HalfCauchy": lambda: stats.halfcauchy(0, a["beta"]),
            "Exponential": lambda: stats.expon(0, 1 / a["lam"]),
            "Gamma": lambda: stats.gamma(a["alpha"], 0, 1 / a["beta"]),
            "InverseGamma": lambda: stats.invgamma(a["alpha"], 0, a["beta"]),
            "LogNormal": lambda: stats.lognorm(a["sigma"], 0, math.exp(a["mu"])),
            "Weibull": lambda: stats.weibull_min(a["alpha"], 0, a["beta"]),
        }[self.distribution]()

    def draw(self, shape: tuple[int, ...], parents: Mapping[str, Any], rng: np.random.Generator) -> np.ndarray:
        frozen = self.frozen(parents)
        return np.asarray((frozen.ppf if hasattr(frozen, "ppf") else frozen.icdf)(rng.random(shape)))

    def __str__(self) -> str:
        shown = (f"{name}={value if isinstance(value, str) else f'{value:g}'}" for name, value in self.arguments)
        return f"{self.distribution}({', '.join(shown)})"

    def __repr__(self) -> str:
        shown = [repr(self.distribution), *(f"{name}={value!r}" for name, value in self.arguments)]
        return f"Prior({', '.join(shown)})"
