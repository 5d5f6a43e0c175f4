"""For every option, sampling the generative model with PyMC gives the posterior that `fit` gives."""

from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest

import latentzoo as lz

SURVEY, STUDY = {"n": 200, "items": 5}, {"n": 150, "outcomes": 7, "domains": 2, "predictors": 2}
SERIES = {"n": 60, "channels": 5, "factors": 1, "monotone": True, "lengthscale": 4.0}
BLOCKS = {"n": 300, "factors": 1, "width": 2}
UNEVEN = {"a": ["y1", "y2", "y3", "y4"], "b": ["y5", "y6"], "c": ["y7"]}
# The model, its simulation's settings, and its fields.
OPTIONS = {
    "items": ("ideal-point", SURVEY | {"categories": 3}, {"outcome": None, "family": None}),
    "covariates": ("ideal-point", SURVEY | {"correlation": 0.5, "missing": 0.1}, {}),
    "binary": ("ideal-point", SURVEY | {"family": "binary"}, {}),
    "ordinal": ("ideal-point", SURVEY | {"family": "ordinal"}, {}),
    "traits": ("ideal-point", {"n": 300, "items": 8, "traits": 2, "related": 0.4}, {}),
    "groups": (
        "ideal-point",
        SURVEY | {"correlation": 0.4, "gap": 0.4, "moderation": 0.2},
        {"anchor": None, "reverse": ["q3"]},
    ),
    "free": ("grouped-outcomes", STUDY | {"missing": 0.1}, {}),
    "shared": ("grouped-outcomes", STUDY, {"covariance": "shared", "domains": UNEVEN}),
    "unit": ("grouped-outcomes", STUDY, {"loadings": "unit", "standardize": False}),
    "mixed": ("grouped-outcomes", STUDY | {"mixed": True, "related": 0.4}, {}),
    "mimic": ("grouped-outcomes", STUDY, {"direct_effects": False}),
    "baseline": (
        "grouped-outcomes",
        STUDY,
        {"domains": {"a": ["y1", "y2", "y3"], "b": ["y5", "y6", "y7"]}, "baseline": {"y1": "y4"}},
    ),
    # An explicit drift samples too slowly. Its density is held to a dense normal in the model's own tests.
    "series": ("functional-factors", SERIES, {"drift": False}),
    "index": ("functional-factors", SERIES, {"link": "index", "drift": False}),
    "linear": ("multivariate-measurement", {"n": 500, "factors": 2, "width": 3}, {}),
    "outcome": ("multivariate-measurement", {"n": 500, "factors": 1, "width": 2, "slope": 0.4}, {}),
    "monotone": ("multivariate-measurement", BLOCKS | {"monotone": True}, {}),
    "instrument": ("causal-graph", {"n": 2000, "graph": "instrument"}, {}),
}


@pytest.mark.parametrize("option", OPTIONS)
def test_both_forms_give_the_same_posterior(option):
    name, settings, fields = OPTIONS[option]
    simulation = lz.simulate(name, seed=1, **settings)
    model = replace(simulation.model, **fields)
    fit, story = lz.fit(model, simulation.data, seed=1), model.build(simulation.data)
    shared = [name for name, x in fit.idata.posterior.items() if name in story.named_vars and x.attrs["in_summary"]]
    assert shared
    trace = pm.sample(
        600,
        tune=300,
        chains=2,
        cores=1,
        model=story,
        random_seed=1,
        progressbar=False,
        compute_convergence_checks=False,
    )
    for name in shared:
        ours, theirs = fit.idata.posterior[name], trace.posterior[name]
        theirs = theirs.rename(measured="column") if "measured" in theirs.dims else theirs
        if {"column", "factor"} <= set(theirs.dims):
            # Where two columns all but tie as a factor's strongest, each form may point it by another.
            theirs = theirs * np.sign((theirs * ours.mean(("chain", "draw"))).mean(("chain", "draw", "column")))
        error = np.hypot(az.mcse(ours), az.mcse(theirs)).fillna(0)
        gap = abs(ours.mean(("chain", "draw")) - theirs.mean(("chain", "draw")))
        assert (gap <= 4.5 * error + 1e-9).all(), name
