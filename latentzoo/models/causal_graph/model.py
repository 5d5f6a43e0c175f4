from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import pandas as pd

from latentzoo.core.fields import is_glob
from latentzoo.core.model import Model
from latentzoo.data.column import Role
from latentzoo.models.causal_graph import (
    checks,
    collapsed,
    design,
    generative,
    latents,
    plots,
    predictive,
    results,
    simulation,
    structure,
)
from latentzoo.models.causal_graph.design import Design
from latentzoo.priors import Prior
from latentzoo.priors.sources import SOURCE_PRIORS


@dataclass(frozen=True)
class CausalGraph(Model[Design]):
    """Linear causal effects in a given graph, with hidden causes and measurement error.

    Args:
        observed: Columns that hold a variable's true value.
        measured: Columns that hold it with an independent error.
        hidden: Names for variables that have no column.
        edges: Such as "x -> y", a chain "z -> x -> y", or "x <-> y" for an unnamed common cause.
        covariates: Numeric or categorical columns to adjust every variable for.
        required: Edges that are known to exist. Equivalent graphs without them are set aside.
        forbidden: Edges that are known not to exist, likewise.
        moments: By default, each effect rests on covariances if they identify it, and otherwise on cumulants
            up to the fourth, which need independent noises. "covariances" or "higher" uses those for all.
        weights: A column of survey weights.
        cluster: A column that names each row's sampling cluster.

    Raises:
        InputError: If a field has the wrong type, or the fields contradict each other or cannot identify the model.
    """

    observed: Sequence[str] = ()
    measured: Sequence[str] = ()
    hidden: Sequence[str] = ()
    edges: Sequence[str] = ()
    covariates: Sequence[str] = ()
    required: Sequence[str] = ()
    forbidden: Sequence[str] = ()
    moments: Literal["covariances", "higher"] | None = None
    weights: str | None = None
    cluster: str | None = None

    name = "causal-graph"
    column_fields = ("observed", "measured", "covariates")
    predictor_fields = ("covariates",)
    default_priors: ClassVar[Mapping[str, Prior]] = {
        "weight": Prior("Normal", sigma=1.5),
        "noise_sd": Prior("Gamma", alpha=2, beta=3),
        **SOURCE_PRIORS,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if not any(map(is_glob, self.columns)):
            structure.Structure.of(self)

    @property
    def columns(self) -> list[str]:
        return [*self.observed, *self.measured]

    @property
    def quasi(self) -> bool:
        return True

    def identification(self) -> pd.DataFrame:
        """What the graph identifies, without data.

        Returns:
            Each effect, and whether non-Gaussian noise, or covariances alone, identify it.
        """
        return structure.Structure.of(self).identification()

    def equations(self) -> str:
        lines = ["variable = weight . its parents + noise of any law", *self.edges]
        return "\n".join(lines + [f"{name} is seen with an independent error" for name in self.measured])

    def constraints(self) -> str:
        return """Hidden variables are roots with variance 1. A measured variable without children has no noise
            apart from its error. Covariances need noises that are uncorrelated, except among observed roots;
            higher cumulants need independent ones. An effect is identified if all graphs with the same mixing
            matrix and the fewest edges agree on it. The source priors serve `build` only."""

    def columns_used(self) -> list[tuple[str, Role]]:
        return [(name, "measured") for name in self.columns]

    def tables(self) -> dict[str, Callable]:
        return {"effects": results.effects, "members": results.members, "sources": results.sources}

    def plots(self) -> dict[str, Callable]:
        return {"graph": plots.graph, "effects": plots.effects}

    simulate = classmethod(simulation.simulate)
    design = design.learn
    parameters = generative.parameters
    generative = generative.build
    target = collapsed.target
    complete = collapsed.complete
    quantities = results.quantities
    intervals = results.intervals
    answer = results.answer
    checks = checks.checks
    scores = latents.scores
    predict = latents.predict
    for_comparison = predictive.for_comparison
    prior_point = predictive.prior_point
    predictive = predictive.predictive
