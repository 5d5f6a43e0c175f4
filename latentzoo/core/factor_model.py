"""The defaults of a model that is a `Composition`."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.composition import Composition
from latentzoo.core.model import Model
from latentzoo.core.records import Discrepancy, Point, Predictive, Result, Target
from latentzoo.numerics.pairwise import above_diagonal, pair_labels, pairwise_correlation
from latentzoo.priors import Parameter, declare

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, kw_only=True)
class FactorModel[Design](Model[Design]):
    """A model whose columns are independent given a few normal latents.

    It needs only `columns_used`, `design`, `composition` and `quantities`.
    """

    @abstractmethod
    def composition(self, design: Design) -> Composition: ...

    def parameters(self, design: Design) -> list[Parameter]:
        return list(self.composition(design).parameters)

    def starts(self, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> list[Point]:
        return [
            {p.name: p.constrain(rng.uniform(-0.5, 0.5, p.shape)) for p in self.parameters(design)} for _ in range(3)
        ]

    def target(self, design: Design, data: pd.DataFrame, rng: np.random.Generator) -> Target:
        return self.composition(design).target(data, self.starts(design, data, rng), self.survey(data), rng)

    def generative(self, design: Design, data: pd.DataFrame) -> pm.Model:
        """For a map to natural parameters that takes tensors too."""
        import pymc as pm
        import pytensor.tensor as pt

        parts = self.composition(design)
        given = parts.regressors(data)
        with pm.Model(coords={"row": range(len(data))}) as story:
            at = parts.natural(declare(parts.parameters, self.starts(design, data, np.random.default_rng(0))[0]))
            loading, coef = (pt.as_tensor(part)[given.group] for part in (at.loading, at.coef))
            latents = pm.Normal("latents", shape=(len(data), loading.shape[-1]))
            mean = pt.matvec(coef, pm.Data("regressors", given.matrix)) + pt.matvec(loading, latents)
            parts.responses.observe("responses", mean, at.sd, at.cuts, data)
        return story

    def discrepancies(self, design: Design, data: pd.DataFrame) -> list[Discrepancy]:
        def correlations(cells: np.ndarray, _: Point, weights: np.ndarray | None = None) -> np.ndarray:
            return above_diagonal(pairwise_correlation(cells, weights))

        advice = "These columns share more, or less, than the model's latents explain."
        return [
            Discrepancy(
                "residual correlations",
                pair_labels(self.composition(design).responses.names),
                correlations,
                0.08,
                advice,
            )
        ]

    def predictive(self, design: Design, data: pd.DataFrame) -> Predictive:
        return self.composition(design).predictive(data, self.discrepancies(design, data), self.survey(data))

    def scores(self, result: Result, data: pd.DataFrame | None) -> pd.DataFrame:
        return self.composition(result.design).scores(result.draws, result.data if data is None else data)

    def draw_scores(self, result: Result, data: pd.DataFrame | None, count: int) -> pd.DataFrame:
        rows = result.data if data is None else data
        return self.composition(result.design).draw_scores(result.draws, rows, count, result.rng())

    def predict(self, result: Result, data: pd.DataFrame | None) -> pd.DataFrame:
        return self.composition(result.design).predict(result.draws, result.data if data is None else data)
