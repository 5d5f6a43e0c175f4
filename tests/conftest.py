import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import settings

import latentzoo as lz
from latentzoo.core.density import Density
from latentzoo.core.records import Simulation
from latentzoo.models.registry import MODELS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SMALL = {
    "ideal-point": {"n": 400, "items": 6, "correlation": 0.4, "missing": 0.05},
    "grouped-outcomes": {"n": 200, "outcomes": 7, "domains": 2, "predictors": 2},
    "functional-factors": {"n": 60, "channels": 5, "factors": 1, "monotone": True, "lengthscale": 4.0},
    "multivariate-measurement": {"n": 500, "factors": 2, "width": 3},
    "causal-graph": {"n": 1000},
}
# Further forms, which keep the same promises: the model, and its simulation's settings.
FORMS = {
    "several-traits": (
        "ideal-point",
        {"n": 400, "items": 8, "traits": 2, "categories": 3, "missing": 0.05, "related": 0.4},
    ),
    "mixed-outcomes": (
        "grouped-outcomes",
        {"n": 300, "outcomes": 8, "domains": 2, "predictors": 2, "mixed": True, "related": 0.4, "missing": 0.05},
    ),
    "groups": ("ideal-point", {"n": 400, "items": 6, "correlation": 0.4, "gap": 0.4, "moderation": 0.2}),
    "regression": ("multivariate-measurement", {"n": 600, "factors": 2, "width": 3, "slope": 0.4, "shift": 0.4}),
    "exploratory": ("ideal-point", {"n": 600, "items": 8, "traits": 2, "categories": 3, "trait_correlation": 0.3}),
    "keyed": ("ideal-point", {"n": 400, "items": 6, "missing": 0.05}),
    "surveyed": ("grouped-outcomes", {"n": 300, "outcomes": 4, "domains": 1, "predictors": 1}),
}


def varied(form, simulation):
    """The options that no simulation sets."""
    model, data, rows = simulation.model, simulation.data, np.arange(len(simulation.data))
    if form == "exploratory":
        # Exploratory traits come in order of their strength, and rise with their strongest items.
        slopes = simulation.truth["discrimination"]
        truth = {name: simulation.truth[name] for name in ("intercept", "sigma")}
        for place, k in enumerate(np.argsort(-np.sum(slopes**2 / (1 + slopes**2), axis=0))):
            truth[f"trait{place + 1}"] = np.sign(max(slopes[:, k], key=abs)) * simulation.truth[f"trait{k + 1}"]
        return Simulation(replace(model, items=model.item_names, traits=2, anchor=None), data, truth)
    if form == "keyed":
        model = replace(model, reverse=["q3", "q6"], anchor=None)
    if form == "surveyed":
        data = data.assign(site=[f"s{k}" for k in rows % 12], school=rows // 5, weight=1 + rows % 7 / 3)
        model = replace(model, covariates=["site"], cluster="school", weights="weight")
    return replace(simulation, model=model, data=data)


@cache
def small_fit(form):
    name, settings = FORMS.get(form) or (form, SMALL[form])
    simulation = varied(form, lz.simulate(name, seed=1, **settings))
    return simulation, lz.fit(simulation.model, simulation.data, seed=1)


@pytest.fixture(params=[*MODELS, *FORMS])
def each_model(request):
    """A small simulation of each registered model, and its default fit."""
    return small_fit(request.param)


@pytest.fixture
def fitted():
    return small_fit


@pytest.fixture
def quick():
    """A short run, for tests that do not need it to converge."""

    def fit(model, data, **settings):
        with warnings.catch_warnings(action="ignore", category=lz.ConvergenceWarning):
            return lz.fit(model, data, **{"seed": 1, "draws": 100, "chains": 2, **settings})

    return fit


@pytest.fixture
def collapsed():
    """The read model, its cleaned data, its design and its target."""

    def prepare(model, data):
        model, table = model.read(data)
        rng = np.random.default_rng(0)
        design = model.design(table.used, rng)
        return model, table.used, design, model.target(design, table.used, rng)

    return prepare


@pytest.fixture
def assert_gradient():
    def check(target, step=1e-5, jitter=0.05):
        density, rng = Density(target), np.random.default_rng(0)
        theta = density.flatten(target.starts[0]) + jitter * rng.standard_normal(density.size)
        differences = [density(theta + e)[0] - density(theta - e)[0] for e in step * np.eye(density.size)]
        np.testing.assert_allclose(density(theta)[1], np.array(differences) / (2 * step), rtol=1e-4, atol=1e-3)

    return check


@pytest.fixture
def log_density():
    """Of a PyMC model at its start, without compiling."""
    return lambda story: story.compile_logp(mode="FAST_COMPILE")(story.initial_point())
