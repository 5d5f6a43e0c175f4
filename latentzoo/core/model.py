"""What a model must provide. The engine, the checks, the file and the CLI know only this."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from latentzoo.core.fields import expand_patterns, is_glob, validate_fields
from latentzoo.core.records import cell_labels, points, stack
from latentzoo.data.column import Role
from latentzoo.data.columns import Headers, Table, read_columns
from latentzoo.data.frames import as_frame
from latentzoo.data.long import name_columns, widened
from latentzoo.data.predictors import interaction
from latentzoo.data.survey import Survey
from latentzoo.errors import InputError, unknown
from latentzoo.numerics.intervals import moments_table, phrase
from latentzoo.priors import Parameter, Prior, draw_point

if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm
    from matplotlib.figure import Figure

    from latentzoo.core.records import Draws, Finding, Point, Predictive, Quantity, Result, Simulation, Target


Level = str | int | float | bool

KNOWN: dict[str, type[Model]] = {}
"""Every model class that has been defined, by its name. A saved fit can name only one of these."""


@dataclass(frozen=True, kw_only=True)
class Model[Design](ABC):
    """A model holds no data and no results.

    `Design` is a frozen dataclass of whatever the model learns from the data before sampling. Its
    fields are JSON types, NumPy arrays or such dataclasses, because it is saved with the fit.

    Every `data` below has been through `read`: it holds the model's columns as floats, categoricals or
    dates, has a fresh index, and lacks the rows that miss a predictor, group or time.

    A model takes survey weights and clusters by having the fields `weights` and `cluster`.
    """

    id: str | None = None
    levels: Mapping[str, Sequence[Level | Sequence[Level]] | Mapping[str, Sequence[Level]]] = field(
        default_factory=dict
    )
    missing: Mapping[str, Sequence[str | int | float]] = field(default_factory=dict)
    priors: Mapping[str, Prior] = field(default_factory=dict)
    long: Mapping[str, str | Sequence[str]] | None = None

    name: ClassVar[str]
    column_fields: ClassVar[tuple[str, ...]]
    """The fields that list columns, and so take glob patterns."""
    predictor_fields: ClassVar[tuple[str, ...]] = ()
    """Those of them that list predictors, and so take interactions."""
    default_priors: ClassVar[Mapping[str, Prior]]
    integrated: ClassVar[tuple[str, ...]] = ()
    """The priors that must stay Normal, because their parameters are integrated out."""
    revises_prior: ClassVar[bool] = False
    """Whether `revise` changes the model itself, as a larger basis does and a finer quadrature does not."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "name" in vars(cls):
            KNOWN[cls.name] = cls

    def __post_init__(self) -> None:
        validate_fields(self)
        if self.long is not None and not (
            set(self.long) == {"names", "values"}
            and self.long["names"]
            and isinstance(self.long["values"], str)
            and self._row_keys()
        ):
            raise InputError(
                '`long` must be like {"names": "item", "values": "answer"}, and needs an `id` to name the rows.'
            )
        for name, prior in self.priors.items():
            if name not in self.default_priors:
                raise unknown("prior named", name, self.default_priors)
            default = self.default_priors[name]
            if prior.support != default.support:
                raise InputError(f"The prior for {name!r} must be {default.support}-valued, like {default}.")
            if name in self.integrated and prior.distribution != "Normal":
                raise InputError(f"{name!r} is integrated out, so its prior must be Normal, not {prior}.")
            if not set(prior.parents) <= set(default.parents):
                raise InputError(f"The arguments of the prior for {name!r} must be numbers: found {prior}.")

    @property
    def quasi(self) -> bool:
        """Whether `fit` samples a quasi-posterior, which coverage can judge but calibration by ranks cannot."""
        return any(self.survey_columns)

    @property
    def survey_columns(self) -> tuple[str | None, str | None]:
        return getattr(self, "weights", None), getattr(self, "cluster", None)

    def survey(self, data: pd.DataFrame) -> Survey | None:
        return Survey.of(data, *self.survey_columns) if any(self.survey_columns) else None

    def row_weights(self, data: pd.DataFrame) -> np.ndarray:
        """With mean 1."""
        return Survey.of(data, self.survey_columns[0], None).weights

    @property
    def predictors(self) -> list[str]:
        """Columns, and interactions such as "a:b"."""
        return [name for own in self.predictor_fields for name in getattr(self, own)]

    def roles(self) -> list[tuple[str, Role]]:
        """Each column that is read, and how. One that is named twice is refused, but a predictor may be the cluster."""
        roles, (weights, cluster) = self.columns_used(), self.survey_columns
        plain = [
            name for name in self.predictors if not (interaction(name, self.predictors) or (name, "group") in roles)
        ]
        roles += [(name, "group" if name == cluster else "predictor") for name in plain]
        if weights:
            roles.append((weights, "weight"))
        if cluster and cluster not in self.predictors:
            roles.append((cluster, "cluster"))
        return roles

    def prior(self, name: str) -> Prior:
        return self.priors.get(name, self.default_priors[name])

    def __str__(self) -> str:
        priors = [f"  {name} ~ {self.prior(name)}" for name in self.priors_in_force()]
        equations, constraints = (
            ["  " + line for line in inspect.cleandoc(text).splitlines()]
            for text in (self.equations(), self.constraints())
        )
        heading = "Priors, on standardised columns"
        return "\n".join([type(self).__name__, *equations, heading, *priors, "Identification", *constraints])

    def read(self, frame: Any) -> tuple[Self, Table]:
        """This model with its glob patterns and main effects spelled out, and its columns of `frame`."""
        frame = self._widened(as_frame(frame))
        model = expand_patterns(self, list(frame.columns))
        return model, read_columns(
            frame, model.roles(), model.id, model.levels, model.missing, None, model.censorable_columns()
        )

    def read_new(self, frame: Any, like: pd.DataFrame) -> Table:
        """New rows, with the levels of the fitted ones. Those of a long table may be long or wide."""
        frame = as_frame(frame)
        frame = self._widened(frame) if self.long and name_columns(self.long)[-1] in Headers(frame) else frame
        return read_columns(frame, self.roles(), self.id, self.levels, self.missing, like, self.censorable_columns())

    @property
    def time_columns(self) -> list[str]:
        """The subject and the time, which every per-row result carries."""
        return [name for kind in ("subject", "time") for name, role in self.columns_used() if role == kind]

    def _row_keys(self) -> list[str]:
        return [*([self.id] if self.id else []), *self.time_columns]

    def _widened(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not self.long:
            return frame
        others = [
            part
            for name, role in self.roles()
            if role != "measured" or not is_glob(name)
            for part in [name, *name.split(":")]
        ]
        return widened(frame, self.long, list(dict.fromkeys(self._row_keys())), others)

    def build(self, frame: Any, collapsed: bool = False) -> pm.Model:
        """The model in PyMC, to read, extend and `pm.sample`.

        Args:
            frame: A data frame, or the path of a file.
            collapsed: Instead of the generative model with explicit latents, the fast form that `fit` samples: the
                priors, and a potential for the compiled likelihood.

        Returns:
            The PyMC model.

        Raises:
            InputError: If `fit` would refuse the data, or if the generative form is asked of a survey design.
        """
        (model, table), rng = self.read(frame), np.random.default_rng(0)
        design = model.design(table.used, rng)
        if not collapsed:
            if any(model.survey_columns):
                raise InputError(
                    "A survey design has no generative story. Build the model without `weights` and `cluster`."
                )
            return model.generative(design, table.used)
        from latentzoo.core.collapsed import collapsed_model

        return collapsed_model(model.target(design, table.used, rng))

    # Description

    def equations(self) -> str:
        return inspect.getdoc(self) or ""

    def constraints(self) -> str:
        """What identifies the model, in words."""
        return "Not stated."

    def priors_in_force(self) -> list[str]:
        return list(self.default_priors)

    @abstractmethod
    def columns_used(self) -> list[tuple[str, Role]]:
        """Each column that the model reads, and how, apart from its predictors, weights and clusters."""

    def censorable_columns(self) -> list[str]:
        """Those whose cells may be limits, such as "<0.5"."""
        return []

    def signed_columns(self) -> list[str]:
        """The modelled columns whose direction decides the signs in the answer."""
        return [name for name, role in self.roles() if role == "measured"]

    @classmethod
    def simulate(cls, rng: np.random.Generator, *sizes: Any, **named_sizes: Any) -> Simulation:
        """The paper's design. Every size is a keyword with a default; `n` is the number of rows."""
        raise InputError(f"The model {cls.name!r} has no simulation.")

    # Fitting

    @abstractmethod
    def design(self, data: pd.DataFrame, rng: np.random.Generator) -> Design:
        """Refuse data that cannot identify the model, and learn scaling, levels, anchors and grids."""

    @abstractmethod
    def generative(self, design: Design, data: pd.DataFrame) -> pm.Model: ...

    @abstractmethod
    def target(self, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
        """The collapsed form, which `fit` samples."""

    def parts(self, design: Design) -> list[tuple[Self, Design]]:
        """Smaller models, with their designs, whose posteriors are independent and together make this one's."""
        return [(self, design)]

    def joined(self, design: Design, results: Sequence[Result]) -> tuple[Design, Draws]:
        """From the results of several `parts`, which have equally many draws and may have revised their designs."""
        raise NotImplementedError

    def revise(self, design: Design, data: pd.DataFrame, draws: Draws, margin: float) -> Design | None:
        """A better design if `draws` show that a grid or basis is too coarse. The fit then starts over.

        Before sampling, when starting over is cheap, the design must pass by the factor `margin`.
        """
        return None

    def as_fine_as(self, design: Design, revised: Design) -> Design:
        """With the grids or bases that `revise` chose for a related fit, so that the two differ in nothing else."""
        return design

    def complete(self, design: Design, data: pd.DataFrame, draws: Draws, rng: np.random.Generator) -> Draws:
        """Resolve symmetries, and draw back in the coefficients that were integrated out."""
        return draws

    @abstractmethod
    def quantities(self, design: Design, data: pd.DataFrame, draws: Draws) -> dict[str, Quantity]:
        """The reported posterior in the data's units, headline first. Convergence is judged on these."""

    # Studies

    @abstractmethod
    def parameters(self, design: Design) -> list[Parameter]:
        """Every entry of a completed draw that has a `Prior`."""

    def prior_point(self, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Point:
        """A draw from the priors, shaped and oriented like a completed draw."""
        return points(self.complete(design, data, stack([draw_point(self.parameters(design), rng)]), rng))[0]

    def match(self, result: Result, truth: Point) -> Point:
        """The truth under the labels of the draws, where their order or signs depend on the data."""
        return truth

    def for_comparison(self, result: Result, others: Sequence[Result]) -> Self:
        """The model to refit, if this fit cannot be scored on the same terms as the others."""
        return self

    def errors(self, result: Result, truth: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Draws less a simulation's truth."""
        return {name: result.values(name) - value for name, value in truth.items() if name in result.posterior}

    # Results

    def intervals(self, result: Result, probability: float) -> dict[str, tuple]:
        """By their labels in the summary, the values whose intervals are not their posteriors' central ones."""
        return {}

    def answer(self, result: Result) -> str:
        """The main finding in a few plain sentences."""
        name = str(next(iter(result.posterior)))
        each = zip(cell_labels(result.posterior[name])[:6], result.values(name).reshape(len(result.values(name)), -1).T)
        return "; ".join(f"{label} is {phrase(draws)}" for label, draws in each) + "."

    def headline(self, result: Result, like: Result) -> pd.DataFrame:
        """The `mean` and `sd` of what the answer rests on, by label, in the order and with the signs of `like`."""
        name = str(next(iter(result.posterior)))
        return moments_table(result.values(name), cell_labels(result.posterior[name]))

    def can_be_approximated(self, design: Design) -> bool:
        """Whether Laplace's method is quick and close enough to measure a remedy by."""
        return True

    def amended(self, data: pd.DataFrame | None = None, **changes: Any) -> Self | None:
        """For a remedy: this model with other fields, unless it would be refused, or refuse `data`."""
        try:
            other = replace(self, **changes)
            if data is not None:
                other.design(data, np.random.default_rng(0))
        except InputError:
            return None
        return None if other == self else other

    def checks(self, result: Result) -> list[Finding]:
        """The model's own checks; convergence and dropped rows are checked for it."""
        return []

    @abstractmethod
    def predictive(self, design: Design, data: pd.DataFrame) -> Predictive: ...

    def notes(self, design: Design) -> list[str]:
        """What the design left out or decided on the user's behalf."""
        return getattr(design, "notes", [])

    @abstractmethod
    def scores(self, result: Result, data: pd.DataFrame | None) -> pd.DataFrame:
        """NAME, NAME_sd, NAME_lower and NAME_upper for each row of `data`, or of the fitted data."""

    def draw_scores(self, result: Result, data: pd.DataFrame | None, count: int) -> pd.DataFrame:
        """NAME_1 to NAME_count: plausible values of each row's latents."""
        raise InputError(f"{type(self).__name__} has no plausible values. Leave out `draws`.")

    @abstractmethod
    def predict(self, result: Result, data: pd.DataFrame | None) -> pd.DataFrame:
        """The same four columns for each modelled column, given the cells of the row that are present."""

    def future_rows(self, result: Result, steps: int) -> pd.DataFrame:
        """The times of the next steps of each series."""
        raise InputError(f"{type(self).__name__} has no time, so it makes no forecasts. Use `predict` with new rows.")

    def tables(self) -> dict[str, Callable[[Result], pd.DataFrame]]:
        """The first line of each function's docstring is its caption in the report."""
        return {}

    def plots(self) -> dict[str, Callable[[Result, Figure], None]]:
        """Each function draws on an empty figure. The first leads the report."""
        return {}

    def omitted_tables(self, design: Design) -> Sequence[str]:
        """Those that do not suit this design."""
        return []

    def omitted_plots(self, design: Design) -> Sequence[str]:
        return []
