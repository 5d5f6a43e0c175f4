# %% [markdown]
# # Adapting a model
#
# **Does a trait predict an outcome among people of the same region?** None of the five models has an effect for
# groups. But each is a plain PyMC model, so we can add one.

# %%
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from teaching import DRAWS, interval, panels, pymc_outline, show, size, verdict

import latentzoo as lz

rng = np.random.default_rng(1)
survey = lz.simulate("ideal-point", n=size(800, 200), items=8, seed=1)
region = rng.integers(20, size=len(survey.data))
region_effect = rng.normal(0, 0.6, 20)
chance = pm.math.invprobit(0.8 * survey.truth["trait"] + region_effect[region]).eval()
data = survey.data.assign(region=region, y=1 * (rng.random(len(region)) < chance))

# %% [markdown]
# ## Why ignoring the groups fails
#
# In this simulation the probit slope is 0.8, and regions differ with an sd of 0.6. The stock model counts those
# differences as noise. A probit's slope is in units of its noise, so it shrinks. And the model cannot reproduce how
# much the regions differ.

# %%
stock = lz.fit(lz.IdealPoint(["q*"], "y", anchor="q1"), data, seed=1, draws=DRAWS)


def spread(outcomes, groups):
    """The sd of the groups' mean outcomes, for each table of outcomes."""
    return pd.DataFrame(np.reshape(outcomes, (-1, len(groups))).T).groupby(np.asarray(groups)).mean().std().to_numpy()


without = spread(stock.with_groups("posterior_predictive", draws=50)["posterior_predictive"]["y"].to_numpy(), region)

# %% tags=["hide"]
show(
    f"The slope is {interval(stock.summary().loc['slope'])}. The regions' shares have an sd of "
    f"{spread(data['y'], region)[0]:.2f}, and in no replicate of the stock model is it above {without.max():.2f}."
)

# %% [markdown]
# ## The model
#
# ```text
# P(item = 1)    = Phi(discrimination * trait + item_intercept)                      from latentzoo
# group_effect   ~ Normal(0, group_sd), summing to zero                              ours
# P(outcome = 1) = Phi(intercept + slope * trait + group_effect[group])              ours
# ```
#
# We build the model of the items alone, and write the outcome ourselves. `story["trait_raw"]` has one value for each
# row. A chain may settle on either of its directions, so we turn the slope round afterwards, by the anchor's sign.
# Using the oriented `story["trait"]` in a likelihood would put a cliff in it.


# %%
def with_groups(items, data, outcome, group, effects=pm.ZeroSumNormal):
    index, names = pd.factorize(data[group], sort=True)
    with items.build(data) as story:
        story.add_coord("group", names)
        intercept, slope = pm.Normal("intercept", 0, 1), pm.Normal("slope_raw", 0, 1)
        pm.Deterministic("slope", slope * pt.sign(story["trait"] @ story["trait_raw"]))
        group_sd = pm.HalfNormal("group_sd", 0.5)
        group_effect = pm.Deterministic("group_effect", group_sd * effects("group_z", dims="group"), dims="group")
        probit = intercept + slope * story["trait_raw"] + group_effect[index]
        pm.Bernoulli("outcome", pm.math.invprobit(probit.clip(-7, 7)), observed=data[outcome].to_numpy(int), dims="row")
    return story


items = lz.IdealPoint(["q*"], anchor="q1")
story = with_groups(items, data, "y", "region")
show(pymc_outline(story))

# %% [markdown]
# ## Prior check
#
# The priors should allow regions that are all alike, and regions that differ a great deal.

# %%
prior = pm.sample_prior_predictive(size(300, 20), story, ["outcome"], random_seed=1)

# %% tags=["hide"]
figure, axes = panels(height=2.2)
axes.hist(spread(prior["prior_predictive"]["outcome"].to_numpy(), region), 30, color="0.75", label="from the priors")
axes.axvline(spread(data["y"], region)[0], color="C1", label="the data")
axes.set(xlabel="sd of the regions' shares", ylabel="tables")
axes.legend()
show(figure)

# %% [markdown]
# ## Fit
#
# This is ordinary `pm.sample`, with a trait for each row, so it is much slower than `lz.fit`. Convergence is now ours
# to check.


# %%
def sample(story):
    return pm.sample(
        DRAWS or 600, tune=DRAWS or 300, chains=4, model=story, random_seed=1, progressbar=False, quiet=True
    )


def summary(trace):
    table = az.summary(trace, ["slope", "intercept", "group_sd"], ci_prob=0.95, ci_kind="eti", round_to="none")
    table = table.rename(columns={"eti95_lb": "lower", "eti95_ub": "upper"}).astype({"ess_bulk": int})
    return table[["mean", "sd", "lower", "upper", "ess_bulk", "r_hat"]]


trace = sample(story)
show(summary(trace), f"There were {int(trace['sample_stats']['diverging'].sum())} divergences.")

# %% [markdown]
# ## What identifies it
#
# The items still fix the trait's scale and direction. Our addition brings a new symmetry: add a number to every group's
# effect, and take it from the intercept. The sum to zero removes it. With plain normal effects, only their prior does,
# and the intercept then stands for all conceivable regions instead of these.

# %%
loose = sample(with_groups(items, data, "y", "region", effects=pm.Normal))

# %% tags=["hide"]
figure, each = panels(2, sharex=True, sharey=True)
for axes, (name, own) in zip(each, {"summing to zero": trace, "plain normal": loose}.items()):
    draws = own["posterior"]
    axes.plot(draws["intercept"].values.ravel(), draws["group_effect"].mean("group").values.ravel(), ".", markersize=2)
    axes.set(title=name, xlabel="intercept", ylabel="mean of the group effects")
tight, wide = (summary(own).loc["intercept"] for own in (trace, loose))
show(
    figure,
    f"Without the constraint, the intercept's sd goes from {tight['sd']:.3f} to {wide['sd']:.3f}, and its effective "
    f"sample size from {tight['ess_bulk']:,.0f} to {wide['ess_bulk']:,.0f}.",
)

# %% [markdown]
# ## The same model, on the 2016 election
#
# We take a sample of voters with four answers on race, and group them by state. Plain PyMC is slow on ordinal items, so
# we split each scale in two.

# %%
questions = ["whiteadv", "racerare", "angryracism", "fearraces"]
cces = lz.datasets.load("cces2016")
voters = cces.dropna(subset=[*questions, "votetrump"]).sample(size(1000, 200), random_state=1)
voters[questions] = voters[questions] >= 3
election = with_groups(lz.IdealPoint(questions, anchor="whiteadv"), voters, "votetrump", "state")
states = sample(election)
show(summary(states), f"There were {int(states['sample_stats']['diverging'].sum())} divergences.")

# %% [markdown]
# ## Predictive checks
#
# The adapted model should reproduce the spread between groups. These replicates keep each row's fitted trait, so they
# test the part that we added, and not the measurement model. `lz.fit(...).check()` tests that.


# %%
def replicated_spread(trace, story, groups):
    thinned = trace.sel(draw=slice(None, None, 20))
    made = pm.sample_posterior_predictive(thinned, story, var_names=["outcome"], random_seed=1, progressbar=False)
    return spread(made["posterior_predictive"]["outcome"].to_numpy(), groups)


adapted, by_state = replicated_spread(trace, story, region), replicated_spread(states, election, voters["state"])

# %% tags=["hide"]
figure, (left, right) = panels(2, 2.5)
left.hist(without, 15, color="0.75", label="stock model")
left.hist(adapted, 15, color="C0", label="adapted model")
right.hist(by_state, 15, color="C0")
left.axvline(spread(data["y"], region)[0], color="C1", label="the data")
right.axvline(spread(voters["votetrump"], voters["state"])[0], color="C1")
left.set(title="simulation", xlabel="sd of the regions' shares", ylabel="replicates")
right.set(title="election", xlabel="sd of the states' shares", ylabel="replicates")
figure.legend(loc="outside upper center", ncols=3)
show(figure)

# %% [markdown]
# ## Conclusion and limits

# %% tags=["hide"]
simulated, real = summary(trace), summary(states)
show(
    f"In the simulation, where the truth is 0.8, the slope is now {interval(simulated.loc['slope'])}. "
    f"In the election the slope is {interval(real.loc['slope'])}. Given attitudes, states differ with an sd of "
    f"{interval(real.loc['group_sd'])} on the same scale.",
    f"*Data: {cces.attrs['credit']}*",
)

# %% [markdown]
# The adapted model takes the trait to have the same distribution in every group. It also gives up what `lz.fit` does
# for you: the speed, the longer run when one is needed, and the report. With a few large groups, it is simpler to name
# the group as one of the `covariates`.
#
# ## Exercises
#
# 1. Fit the simulation with `covariates=["region"]` and `levels={"region": []}`. What changes?
# 2. Let the slope vary by group too. What prior does its sd need?
# 3. Simulate regions that differ in their mean trait. Is the slope still right, and which check would tell you?
#
# ## Worked answers
#
# **1.** The slope is mended just as well, and much sooner. But each region is estimated by itself, so there is no
# `group_sd`, and nothing to say about a new region.

# %%
by_region = replace(stock.model, covariates=["region"], levels={"region": []})
show(f"The slope is {interval(lz.fit(by_region, data, seed=1, draws=DRAWS).summary().loc['slope'])}.")

# %% [markdown]
# **2.** One that allows an sd of zero, and is small beside the slope itself. Twenty groups tell little about an sd, so
# a wide prior would show in the result. Here the slopes are in truth all alike.

# %%
with items.build(data) as varying:
    slopes = pm.Normal("slope_raw", 0, 1) + pm.HalfNormal("slope_sd", 0.25) * pm.ZeroSumNormal("slope_z", shape=20)
    levels = pm.Normal("intercept", 0, 1) + pm.HalfNormal("group_sd", 0.5) * pm.ZeroSumNormal("group_z", shape=20)
    probit = levels[region] + slopes[region] * varying["trait_raw"]
    pm.Bernoulli("outcome", pm.math.invprobit(probit.clip(-7, 7)), observed=data["y"].to_numpy(int))
slope_sd = sample(varying)["posterior"]["slope_sd"]
show(f"The slopes' sd is below {slope_sd.quantile(0.95):.2f} with a chance of 95%.")

# %% [markdown]
# **3.** If a region's mean trait goes with its effect on the outcome, the stock model credits the trait with both. No
# check can tell, since the model has never heard of regions. Naming them as a covariate mends it, because the trait is
# regressed on them too.

# %%
trait = (rng.standard_normal(len(region)) + region_effect[region]) / np.hypot(1, region_effect[region].std())
propensity = np.outer(trait, survey.truth["discrimination"]) + survey.truth["item_intercept"]
sorted_ = pd.DataFrame(propensity + rng.standard_normal(propensity.shape) > 0, columns=survey.model.items)
sorted_ = sorted_.assign(region=region, y=0.8 * trait + region_effect[region] + rng.standard_normal(len(region)) > 0)
blind, aware = (lz.fit(own, sorted_, seed=1, draws=DRAWS) for own in (stock.model, by_region))
show(
    f"Without the regions the slope is {interval(blind.summary().loc['slope'])}. {verdict(blind)}",
    f"With them it is {interval(aware.summary().loc['slope'])}.",
)
