"""The models by name. A new model is one line here."""

import inspect
from collections.abc import Mapping
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np

from latentzoo.core import fields
from latentzoo.core.model import KNOWN, Model
from latentzoo.core.records import Simulation
from latentzoo.errors import InputError, listing, unknown

MODELS = {
    "ideal-point": "IdealPoint",
    "grouped-outcomes": "GroupedOutcomes",
    "functional-factors": "FunctionalFactors",
    "multivariate-measurement": "MultivariateMeasurement",
    "causal-graph": "CausalGraph",
}


def model_class(name: str) -> type[Model]:
    """One of ours, or a user's that this process has defined."""
    if name in MODELS:
        return getattr(import_module(f"latentzoo.models.{name.replace('-', '_')}"), MODELS[name])
    if name not in KNOWN:
        raise unknown("model", name, MODELS | KNOWN)
    return KNOWN[name]


def from_mapping(content: Mapping[str, Any]) -> Model:
    """A model from the content of a model file."""
    if "model" not in content:
        raise InputError(f'A model file needs a line `model = "NAME"`, with one of {listing(MODELS)}.')
    rest = {name: value for name, value in content.items() if name != "model"}
    return fields.from_mapping(model_class(str(content["model"])), rest)


def simulate(name: str, *, seed: int | None = None, **sizes: Any) -> Simulation:
    """Draw data from a paper's design, with known values.

    Args:
        name: "ideal-point", "grouped-outcomes", "functional-factors", "multivariate-measurement" or "causal-graph".
        seed: Fixes the values and the data.
        **sizes: The design's settings. `n` is the number of rows, and an unknown name lists the others.

    Returns:
        The `data`, the `model` that suits them, and the `truth`.

    Raises:
        InputError: If the name or a setting is unknown or out of range.
    """
    kind = model_class(name)
    known = dict(list(inspect.signature(kind.simulate).parameters.items())[1:])
    for size, value in sizes.items():
        if size not in known:
            raise unknown(f"{name} setting", size, known)
        default = known[size].default
        if type(default) is int and not (isinstance(value, Integral) and int(value) >= 1):
            raise InputError(f"The setting `{size}` must be a whole number of at least 1, not {value!r}.")
        if type(default) is float and not isinstance(value, Real):
            raise InputError(f"The setting `{size}` must be a number, not {value!r}.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"`seed` must be a whole number of at least 0, not {seed!r}.")
    return kind.simulate(np.random.default_rng(seed), **sizes)
