# %% [markdown]
# # Attenuation with a latent predictor
#
# **How strongly do racial attitudes predict a vote?** Nobody observes an attitude. We observe a few survey answers,
# and the usual analysis averages them and regresses the outcome on that score. This study follows Jessee and Jerzak's
# slides to show that its slope is too small, by how much, and what to do instead.

# %%
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import norm
from teaching import DRAWS, follow, interval, panels, prior_check, pymc_outline, show, size, verdict

import latentzoo as lz

rng = np.random.default_rng(1)


def slope(x, y):
    return np.cov(x, y)[0, 1] / np.var(x, ddof=1)


def standardised(x):
    return (x - x.mean()) / x.std(ddof=1)


# %% [markdown]
# ## Why regressing on a score fails
#
# Let a score be the trait plus an error of sd `s`. The textbook says that the slope shrinks by `1 / (1 + s²)`. But a
# latent trait has no units, so we standardise the score, and that undoes part of the shrinkage. What is left is
# `1 / sqrt(1 + s²)`. The textbook cure, an instrument, then overshoots by the same factor.

# %%
trait, first, second, noise = rng.standard_normal((4, 20_000))
outcome, error_sds = trait + 0.5 * noise, np.linspace(0, 2, 9)
scores = [(standardised(trait + s * first), standardised(trait + s * second)) for s in error_sds]
naive = [slope(one, outcome) for one, _ in scores]
instrumented = [slope(other, outcome) / slope(other, one) for one, other in scores]

# %% tags=["hide"]
figure, axes = panels()
s = np.linspace(0, 2, 100)
axes.plot(s, np.sqrt(1 + s**2), "C1", label="instrumented: sqrt(1 + s²)")
axes.plot(s, 1 / np.sqrt(1 + s**2), "C0", label="standardised score: 1 / sqrt(1 + s²)")
axes.plot(s, 1 / (1 + s**2), ":", color="0.4", label="textbook: 1 / (1 + s²)")
axes.plot(error_sds, naive, "oC0", error_sds, instrumented, "oC1")
axes.axhline(1, color="0.7", linewidth=0.8)
axes.set(xlabel="s, the sd of the score's error (points are simulated)", ylabel="estimate / true slope")
axes.legend()
show(figure)

# %% [markdown]
# ### Five estimators
#
# The slides simulate surveys of 1,000 people and 30 yes-or-no items, with a true slope of 0.4. Two halves of the items
# give two scores, whose correlation `r` tells how noisy they are. `lz.split_half` multiplies the instrumented slope by
# `sqrt(r)`. Two of the five estimators use the true trait, which only a simulation has.


# %%
def five_estimators(seed):
    survey = lz.simulate("ideal-point", n=1000, items=30, seed=seed)
    data, trait = survey.data, survey.truth["trait"]
    found = lz.split_half(data, ["q*"], "y", anchor="q1", bootstrap=0, seed=seed).summary()["estimate"]
    score = data[survey.model.items] @ np.sign(survey.truth["discrimination"])
    return {
        "true trait": slope(trait, data["y"]),
        "naive": found["naive"],
        "instrumented": found["iv"],
        "corrected, with the true error": found["naive"] / np.corrcoef(score, trait)[0, 1],
        "corrected, by split halves": found["corrected"],
    }


estimates = lz.run_study(five_estimators, size(200, 3), seed=1).table.drop(columns=["seed", "error"])

# %% tags=["hide"]
figure, axes = panels(height=2.4)
axes.boxplot(estimates, orientation="horizontal", tick_labels=list(estimates), medianprops={"color": "C0"})
axes.axvline(0.4, color="C1", linewidth=1)
axes.set(xlabel=f"slope in {len(estimates)} surveys (the line is the truth)")
axes.invert_yaxis()
means = estimates.mean()
show(
    figure,
    f"On average the naive slope is {means['naive']:.3f}, the instrumented one {means['instrumented']:.3f}, and the "
    f"split-half correction {means['corrected, by split halves']:.3f}.",
)

# %% [markdown]
# ### More items help, and more people do not
#
# The slides tabulate this by rows and items, on their extract of a real survey. Here it is on simulations of the same
# sizes. Each cell has the mean naive slope, then the mean corrected one.


# %%
def mean_estimates(rows, items):
    surveys = (
        lz.simulate("ideal-point", n=rows, items=items, seed=seed) for seed in range(size(200_000 // (rows + 500), 1))
    )
    each = [lz.split_half(s.data, ["q*"], "y", anchor="q1", splits=10, bootstrap=0, seed=1).summary() for s in surveys]
    return "{naive:.3f}, {corrected:.3f}".format(**sum(table["estimate"] for table in each) / len(each))


sizes = pd.Index([60, 519, 4491, 38_851], name="rows")
show(pd.DataFrame({f"{items} items": [mean_estimates(rows, items) for rows in sizes] for items in (13, 21, 30)}, sizes))

# %% [markdown]
# The correction still falls a little short, since a mean of yes-or-no answers is not quite linear in the trait.
#
# ### Why the slides' variance formula overshoots
#
# The slides divide the instrumented slope by `sqrt(1 + Var(x1 - x2) / 2)`. For raw scores, half the variance of their
# difference is indeed `s²`. For standardised scores it is `1 - r = s² / (1 + s²)`, which is less, so too little is
# divided out. The estimate tends to `slope / sqrt(r (2 - r))`. That hardly matters with 30 items, but it does with 6.

# %%
short = lz.simulate("ideal-point", n=size(20_000, 500), items=6, seed=2)
halves = lz.split_half(short.data, ["q*"], "y", anchor="q1", bootstrap=size(500, 10), seed=1)
show(halves.summary()[["estimate", "lower", "upper"]])

# %% tags=["hide"]
r = halves.splits["r"].median()
show(f"The halves correlate {r:.2f}, so the formula should give {0.4 / np.sqrt(r * (2 - r)):.3f} instead of 0.4.")

# %% [markdown]
# ## The model
#
# A joint model needs no correction, because it never treats a score as known.
#
# ```text
# trait       ~ Normal(0, 1)
# P(item = 1) = Phi(discrimination * trait + item_intercept)
# outcome     ~ Normal(intercept + slope * trait, sigma)
# ```
#
# `build` gives these equations as a PyMC model, with a trait for each row. `lz.fit` sums the traits out instead.

# %%
survey = lz.simulate("ideal-point", n=size(2000, 300), items=6, seed=3)
model = lz.IdealPoint(items=["q*"], outcome="y", anchor="q1")
show(pymc_outline(model.build(survey.data)))

# %% [markdown]
# ## What identifies it
#
# Stretch the trait by any number, and divide the discriminations and the slope by that number: no probability changes.
# The number may be negative. So two conventions pick one answer: the trait has variance 1, and it rises with the
# `anchor`. Below, the likelihood of the answers and outcomes is the same for four very different slopes.

# %%
truth, signs = survey.truth, 2 * survey.data.filter(like="q").to_numpy() - 1


def log_likelihood(trait, discrimination, slope):
    answers = norm.logcdf(signs * (np.outer(trait, discrimination) + truth["item_intercept"]))
    return answers.sum() + norm.logpdf(survey.data["y"], slope * trait, truth["sigma"]).sum()


stretched = [
    (c, truth["slope"] / c, log_likelihood(c * truth["trait"], truth["discrimination"] / c, truth["slope"] / c))
    for c in (1.0, 4.0, 0.25, -1.0)
]
show(pd.DataFrame(stretched, columns=["stretch", "slope", "log-likelihood"]))

# %% [markdown]
# ## Prior check
#
# Before seeing the answers, the model should allow easy and hard items, and a relation of either sign and any strength.

# %%
features = {
    "share who say yes to q1": lambda table: table["q1"].mean(),
    "correlation of q1 and y": lambda table: table["q1"].corr(table["y"]),
}
show(prior_check(model, survey.data, features))

# %% [markdown]
# ## Fit, where we know the truth
#
# One tempting shortcut is to fit the items alone, draw each person's trait from its posterior, and regress on every
# draw. That is called composition. Each draw adds noise that is unrelated to the outcome.

# %%
fit = lz.fit(model, survey.data, seed=1, draws=DRAWS)
scores = lz.fit(lz.IdealPoint(items=["q*"], anchor="q1"), survey.data, seed=1, draws=DRAWS).scores()
composition = np.mean([slope(rng.normal(scores["trait"], scores["trait_sd"]), survey.data["y"]) for _ in range(200)])

# %% tags=["hide"]
slopes = fit.table("slopes")
show(
    f"The truth is {truth['slope']}. The joint model finds {interval(slopes.loc['joint'])}, the naive regression "
    f"{slopes.loc['naive', 'mean']:.3f}, and composition {composition:.3f}. {verdict(fit)}"
)

# %% [markdown]
# ## Fit, on the 2016 election
#
# The Cooperative Congressional Election Study asked four questions on race, each with five answers. The outcome is a
# vote for Donald Trump, so the slope is that of a probit.

# %%
cces = lz.datasets.load("cces2016").head(size(100_000, 1000))
attitudes = lz.IdealPoint(["whiteadv", "racerare", "angryracism", "fearraces"], "votetrump", anchor="whiteadv")
vote = lz.fit(attitudes, cces, seed=1, draws=DRAWS)
show(vote.answer(), vote.plot("slope"), vote.table("items")[["answers", "discrimination", "lower", "upper"]])

# %% [markdown]
# ## Predictive checks
#
# The model says that the trait is all that the items and the vote have in common. Replicated surveys test that.

# %%
show(verdict(vote), vote.plot("predictive"))

# %% [markdown]
# Each problem comes with a `remedy`: the model that allows for it. `fit.check().remedy` joins them.
# `follow` fits that, checks the new fit, and goes on while problems are left.

# %%
sound = follow(vote, cces)

# %% [markdown]
# ## Conclusion and limits

# %% tags=["hide"]
slopes = vote.table("slopes")["mean"]
show(
    f"With only four items, the score understates the slope by {1 - slopes['naive'] / slopes['joint']:.0%}: "
    f"{slopes['naive']:.2f} against {slopes['joint']:.2f}. All {len(cces):,} respondents do nothing to mend that. "
    f"After the remedies the slope is {interval(sound.summary().loc['slope'])}.",
    f"*Data: {cces.attrs['credit']}*",
)

# %% [markdown]
# The correction is only as good as the measurement model. Where the checks find items that share more than the trait,
# the questions tap more than one attitude, and the slope belongs to what they have most in common. It is an
# association, not an effect: the votes were not randomised, and we used no covariates or survey weights.
#
# ## Exercises
#
# 1. How many items does the naive slope need to come within 2% of the truth? Predict it from `r`, then simulate.
# 2. Add `covariates=["collegeed", "female"]` to the election model. Why must the trait be regressed on them too?
# 3. Drop `fearraces` and refit. Which of the slope and the checks changes more, and why?
#
# ## Worked answers
#
# **1.** The naive slope is the truth times the root of the score's reliability, so we need a reliability of `0.98²`.
# The Spearman-Brown formula gives that of 30 items from `r`, and then the length that is needed. The slope
# still falls a little short, since a mean of yes-or-no answers is not quite linear in the trait.

# %%
thirty = lz.simulate("ideal-point", n=size(20_000, 500), items=30, seed=1).data
r = lz.split_half(thirty, ["q*"], "y", anchor="q1", bootstrap=0, seed=1).splits["r"].median()
needed = round(15 * (1 - r) / r * 0.98**2 / (1 - 0.98**2))
long = lz.simulate("ideal-point", n=size(20_000, 500), items=needed, seed=1).data
naive = lz.split_half(long, ["q*"], "y", anchor="q1", bootstrap=0, seed=1).summary().loc["naive", "estimate"]
show(f"With {needed} items the naive slope is {naive / 0.4:.1%} of the truth.")

# %% [markdown]
# **2.** Education goes with the attitude. A model in which it did not would have only the covariate's own coefficient
# to carry that link, and would misplace each person's trait. Here the trait's regression is `trait_coef`.

# %%
adjusted = lz.fit(replace(attitudes, covariates=["collegeed", "female"]), cces, seed=1, draws=DRAWS)
show(adjusted.summary().filter(regex="^slope|coef", axis=0)[["mean", "lower", "upper"]])

# %% [markdown]
# **3.** The other three carry the trait, so the slope moves little. But it is in the pairs that the checks name,
# and three items leave fewer pairs to test.

# %%
fewer = lz.fit(replace(attitudes, items=["whiteadv", "racerare", "angryracism"]), cces, seed=1, draws=DRAWS)
show(f"The slope is {interval(fewer.summary().loc['slope'])}. {verdict(fewer)}")
