"""Each option's log-density and gradient at a fixed point, as an implementation written apart from this one gave
them.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import latentzoo as lz
from latentzoo.core.density import Density
from latentzoo.core.records import AS_THEY_ARE
from latentzoo.models.multivariate_measurement.structure import factor_law
from latentzoo.results.migration import format_1_priors

RECORD = Path(__file__).with_name("densities.npz")
SURVEY, STUDY = {"n": 60, "items": 4}, {"n": 60, "outcomes": 6, "domains": 2, "predictors": 2}
BLOCKS = {"n": 200, "factors": 2, "width": 3}
UNEVEN = {"a": ["y1", "y2", "y3"], "b": ["y4", "y5"], "c": ["y6"]}
OTHER_PRIORS = {
    "slope": lz.Prior("StudentT", nu=4, mu=0.2, sigma=2),
    "coef": lz.Prior("Cauchy", alpha=0.1, beta=2),
    "intercept": lz.Prior("Laplace", mu=0.1, b=2),
    "trait_coef": lz.Prior("Logistic", s=2),
    "sigma": lz.Prior("Weibull", alpha=2, beta=1.5),
    "discrimination_scale": lz.Prior("HalfStudentT", nu=3, sigma=2),
    "cutpoint_gap": lz.Prior("HalfCauchy", beta=2),
}
# The model, its simulation's settings, and its fields.
OPTIONS = {
    "items": ("ideal-point", SURVEY, {"outcome": None, "family": None}),
    "covariates": ("ideal-point", SURVEY | {"correlation": 0.5, "missing": 0.1, "categories": 4}, {}),
    "binary": ("ideal-point", SURVEY | {"correlation": 0.5, "family": "binary"}, {}),
    "ordinal": ("ideal-point", SURVEY | {"family": "ordinal", "weighted": True}, {}),
    "priors": ("ideal-point", SURVEY | {"correlation": 0.5, "categories": 3}, {"priors": OTHER_PRIORS}),
    "explicit": ("ideal-point", {"n": 20, "items": 110, "correlation": 0.5}, {}),
    "free": ("grouped-outcomes", STUDY, {}),
    "uneven": ("grouped-outcomes", STUDY, {"domains": UNEVEN}),
    "shared": ("grouped-outcomes", STUDY, {"covariance": "shared", "domains": UNEVEN}),
    "unit": ("grouped-outcomes", STUDY, {"loadings": "unit", "standardize": False}),
    "mimic": (
        "grouped-outcomes",
        STUDY,
        {"direct_effects": False, "priors": {"sigma": lz.Prior("Exponential", lam=2)}},
    ),
    "holes": ("grouped-outcomes", STUDY | {"missing": 0.1}, {"domains": UNEVEN}),
    "baseline": (
        "grouped-outcomes",
        STUDY,
        {"domains": {"a": ["y1", "y2", "y3"], "b": ["y4", "y5"]}, "baseline": {"y1": "y6"}},
    ),
    "linear": ("multivariate-measurement", BLOCKS | {"missing": 0.1}, {}),
    "monotone": ("multivariate-measurement", BLOCKS, {"link": "monotone"}),
    "cumulants": ("causal-graph", {"n": 500}, {}),
    "covariances": ("causal-graph", {"n": 500, "graph": "instrument"}, {}),
}


def untilted(model, design, data, rng):
    """The record is of four components of one sd, and of weights on the grid that are not normalised."""
    model = replace(model, priors=format_1_priors(model))
    design = replace(design, components=4)
    target = model.target(design, data, rng)

    def natural(point):
        point = point | {"source_tilt": np.zeros(2)}
        if not len(design.nodes):
            return target.natural(point)
        weights = factor_law(design, point).density(design.nodes) + 1e-200
        return target.natural(point)._replace(log_weight=np.log(weights))

    return Density(
        replace(
            target,
            parameters=[p for p in target.parameters if p.name != "source_tilt"],
            natural=natural,
            coordinates=AS_THEY_ARE,
        )
    )


def density_of(option):
    name, settings, fields = OPTIONS[option]
    if name == "grouped-outcomes":
        fields = fields | {"priors": fields.get("priors", {}) | {"direct_effect": lz.Prior("Normal")}}
    simulation, rng = lz.simulate(name, seed=1, **settings), np.random.default_rng(0)
    model, table = replace(simulation.model, **fields).read(simulation.data)
    design = model.design(table.used, rng)
    if name == "multivariate-measurement":
        return untilted(model, design, table.used, rng)
    target = model.target(design, table.used, rng)
    plain = [replace(p, transform=None) for p in target.parameters]
    return Density(replace(target, parameters=plain, coordinates=AS_THEY_ARE))


@pytest.mark.parametrize("option", OPTIONS)
def test_the_density_is_the_recorded_one(option):
    """Two points are compared, since a density may change by a constant."""
    density, record = density_of(option), np.load(RECORD)[option]
    points, values, gradients = record[:, : density.size], record[:, density.size], record[:, density.size + 1 :]
    found = [density(point) for point in points]
    assert found[1][0] - found[0][0] == pytest.approx(values[1] - values[0], rel=1e-6)
    np.testing.assert_allclose([gradient for _, gradient in found], gradients, rtol=1e-5, atol=1e-5)
