"""A prior as plain data: the name of a PyMC distribution and its arguments."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from latentzoo.errors import InputError, listing, unknown

type Support = Literal["real", "positive", "unit", "correlation"]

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
    "Beta": ("unit", ("alpha", "beta"), ()),
    "LKJCorr": ("correlation", ("eta",), ()),
}


@dataclass(frozen=True, init=False)
class Prior:
    """For example `Prior("Normal", sigma=0.5)`. Priors refer to standardised columns.

    An argument is a number or, in a hierarchical prior, the name of another parameter.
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
            if not (number or isinstance(value, str)):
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

    def number(self, name: str, default: float) -> float:
        """A numeric argument, for kernels that integrate a parameter out."""
        return float(dict(self.arguments).get(name, default))

    def __str__(self) -> str:
        shown = (f"{name}={value if isinstance(value, str) else f'{value:g}'}" for name, value in self.arguments)
        return f"{self.distribution}({', '.join(shown)})"

    def __repr__(self) -> str:
        shown = [repr(self.distribution), *(f"{name}={value!r}" for name, value in self.arguments)]
        return f"Prior({', '.join(shown)})"
