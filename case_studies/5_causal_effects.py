# %% [markdown]
# # Which causal effects can be known
#
# **Does a year of school raise wages?** Ability may raise both, and we do not observe it. This study follows a poster
# on causal discovery to ask which effects survive hidden causes and measurement error, when noise is not Gaussian.

# %%
from dataclasses import replace

import numpy as np
import pandas as pd
from teaching import DRAWS, follow, interval, prior_check, pymc_outline, show, size, verdict

import latentzoo as lz

ROWS = size(20_000, 2000)


def regression(data, outcome, predictors):
    """The first predictor's least-squares coefficient."""
    return np.linalg.lstsq(data[predictors].assign(one=1.0).to_numpy(float), data[outcome])[0][0]


# %% [markdown]
# ## Why regression fails
#
# In each of the poster's four graphs, we want the effect of `y2` on `y3`, and `h` is hidden. In a fifth, nothing is
# hidden, but `y2` is measured with error. Regression is right only where adjusting for `y1` blocks the hidden path.

# %%
graphs = ["negative-control", "front-door", "instrument", "union", "mismeasured"]
studies = {graph: lz.simulate("causal-graph", graph=graph, n=ROWS, seed=1) for graph in graphs}
obvious = pd.DataFrame(
    {
        "edges": [", ".join(study.model.edges) for study in studies.values()],
        "truth": [study.truth["direct_effect"][-1] for study in studies.values()],
        "regression": [regression(study.data, "y3", ["y2"]) for study in studies.values()],
        "adjusted for y1": [regression(study.data, "y3", ["y2", "y1"]) for study in studies.values()],
    },
    graphs,
)
show(obvious)

# %% [markdown]
# ## The model
#
# ```text
# variable = weight . its parents + noise        the noises are independent, and of any law
# column   = variable, or variable + error if it is measured
# ```
#
# So the columns are a linear mixture of independent noises. In PyMC each noise gets a flexible law. `lz.fit` assumes
# none. It matches the data's covariances if they identify the effect, and otherwise the cumulants up to the fourth.

# %%
study = studies["union"]
show(pymc_outline(study.model.build(study.data.head(1000))))

# %% [markdown]
# ## What identifies it
#
# Non-Gaussian noises reveal the matrix that mixes them. An effect is identified if all graphs with that matrix and the
# fewest edges agree on it. That can be worked out before there are any data, and so can whether covariances would do.

# %%
tables = {graph: each.model.identification() for graph, each in studies.items()}
wanted = "cause == 'y2' and effect == 'y3' and kind == 'direct'"
known = pd.concat(table.query(wanted) for table in tables.values()).set_axis(graphs)
show(known[["identified", "by_covariances"]])

# %% [markdown]
# Take `y1` away, and the noise of `y2` and the hidden cause reach the same columns. No data can tell which is which,
# so the effect has two possible values. The fit reports both, and does not average them.

# %%
bare = lz.CausalGraph(["y2", "y3"], hidden=["h"], edges=["y2 -> y3", "h -> y2", "h -> y3"])
show(lz.fit(bare, studies["negative-control"].data, seed=1, draws=DRAWS).answer())

# %% [markdown]
# Take the non-Gaussian noise away instead, and only what covariances identify is left.

# %%
gaussian = lz.simulate("causal-graph", graph="union", n=ROWS, noise="normal", seed=1)
show("> " + lz.fit(gaussian.model, gaussian.data, seed=1, draws=DRAWS).check()["non-Gaussian sources"].message)

# %% [markdown]
# ## Prior check
#
# The priors should allow weak and strong relations of either sign.

# %%
features = {
    "correlation of y2 and y3": lambda table: table["y2"].corr(table["y3"]),
    "correlation of y1 and y3": lambda table: table["y1"].corr(table["y3"]),
}
show(prior_check(study.model, study.data, features))

# %% [markdown]
# ## Fit, where we know the truth

# %%
fits = {graph: lz.fit(each.model, each.data, seed=1, draws=DRAWS) for graph, each in studies.items()}
found = pd.DataFrame([fit.summary().loc["direct_effect[y2 -> y3]"] for fit in fits.values()], graphs)
show(obvious[["truth", "regression"]].join(found[["mean", "lower", "upper"]]))

# %% [markdown]
# With this many rows, the graph itself can be found. `lz.discover` is told only the columns.

# %%
search = lz.discover(study.data, observed=["y1", "y2", "y3"], max_hidden=1, seed=1)
show(search.answer(), search.best.plot("graph"))

# %% [markdown]
# ## Fit, on Card's data
#
# Card used growing up near a four-year college as an instrument for schooling. That is the poster's third graph.

# %%
men, covariates = lz.datasets.load("schooling"), ["exper", "expersq", "black", "south", "smsa"]
model = lz.CausalGraph(
    observed=["nearc4", "educ", "lwage"],
    hidden=["ability"],
    edges=["nearc4 -> educ -> lwage", "ability -> educ", "ability -> lwage"],
    covariates=covariates,
)
card = lz.fit(model, men, seed=1, draws=DRAWS)
show(card.answer(), card.plot("graph"))
show(
    card.table("effects").query("kind == 'direct'")[
        ["cause", "effect", "mean", "sd", "ols", "tsls", "tsls_se", "first_stage_f"]
    ]
)

# %% [markdown]
# ## Predictive checks
#
# One instrument leaves nothing to test the graph with, but its strength can be checked. We also ask whether these
# data could have found the graph by themselves.

# %%
show(verdict(card), card.check()["weak identification"].message)
show("> " + lz.discover(men, observed=["nearc4", "educ", "lwage"], covariates=covariates, seed=1).answer())

# %% [markdown]
# A graph that leaves out more can be refuted. Many of the men also took an IQ test. Suppose that what it measures
# raised wages only by keeping them in school. The check objects, and its `remedy` is the graph that fits best, which
# `follow` fits.

# %%
chain = lz.CausalGraph(["IQ", "educ", "lwage"], edges=["IQ -> educ -> lwage"], covariates=covariates)
refuted = lz.fit(chain, men, seed=1, draws=DRAWS)
show(refuted.answer(), verdict(refuted))
sound = follow(refuted, men)

# %% [markdown]
# ## Conclusion and limits

# %% tags=["hide"]
effect = card.summary().loc["direct_effect[educ -> lwage]"]
two_stage = regression(men, "lwage", ["nearc4", *covariates]) / regression(men, "educ", ["nearc4", *covariates])
show(
    f"If the graph is right, a year of school adds {interval(effect)} to the log wage. Two-stage least squares gives "
    f"{two_stage:.3f}, and plain regression {regression(men, 'lwage', ['educ', *covariates]):.3f}.",
    f"*Data: {men.attrs['credit']}*",
)

# %% [markdown]
# The answer rests on the instrument, as Card's did: a college nearby must
# affect wages only through schooling. Non-Gaussian noise can replace such assumptions, but it takes strongly
# non-Gaussian data, many rows, and effects that are linear and the same for everyone.
#
# ## Exercises
#
# 1. Add `nearc4 -> lwage` to Card's graph. What does `identification()` say, and what does the fit say?
# 2. Run `lz.discover` on the instrument graph with 1,000, 5,000 and 20,000 rows. When does the true graph lead?
# 3. Fit the mismeasured data with `y2` declared as observed. How wrong is the effect, and does a check notice?
#
# ## Worked answers
#
# **1.** A college nearby is then no instrument, and covariances no longer identify the effect. Only the shapes of the
# noises could, and the checks say whether these data have them.

# %%
leaky = replace(model, edges=[*model.edges, "nearc4 -> lwage"])
show(leaky.identification().query("kind == 'direct'")[["cause", "effect", "identified", "by_covariances"]])
doubtful = lz.fit(leaky, men, seed=1, draws=DRAWS)
show(doubtful.answer(), verdict(doubtful))

# %% [markdown]
# **2.** Fourth cumulants are noisy, so with few rows other graphs fit nearly as well.

# %%
for n in size([1000, 5000, 20_000], [1000]):
    drawn = lz.simulate("causal-graph", graph="instrument", n=n, seed=1).data
    show(f"**{n:,} rows.** {lz.discover(drawn, observed=['y1', 'y2', 'y3'], max_hidden=1, seed=1).answer()}")

# %% [markdown]
# **3.** The error shrinks the effect. It also leaves `y1` and `y3` related given `y2`, which the graph forbids.

# %%
noisy = studies["mismeasured"]
naive = lz.fit(lz.CausalGraph(["y1", "y2", "y3"], edges=noisy.model.edges), noisy.data, seed=1, draws=DRAWS)
found = interval(naive.summary().loc["direct_effect[y2 -> y3]"])
show(f"The truth is {noisy.truth['direct_effect'][-1]:.2f}, and the estimate {found}. {verdict(naive)}")
