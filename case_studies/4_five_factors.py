# %% [markdown]
# # Five factors from three four-column measurements
#
# **Can three instruments with four readings each reveal five hidden quantities?** None could alone, and ordinary factor
# analysis cannot say which five. Hu shows that skewness can.

# %%
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import special_ortho_group
from teaching import DRAWS, follow, interval, panels, prior_check, pymc_outline, show, size, verdict

import latentzoo as lz
from latentzoo.identification import align, congruence, most_factors

factors = size(5, 2)
example = lz.simulate("multivariate-measurement", n=size(2000, 400), factors=factors, seed=1)
data, blocks, true = example.data, example.model.blocks, example.truth["loading"]


def matched(estimate):
    """In the order and with the signs that best fit the truth."""
    order, sign = align(estimate, true)
    return estimate[:, order] * sign


def agreement(estimate):
    """The cosine of the angle between each estimated and true column of loadings."""
    return np.diag(congruence(matched(estimate), true))


# %% [markdown]
# ## Why covariances fail
#
# Rotate the loadings, and the covariances stay exactly as they were. So any method that sees only covariances, such as
# principal components, picks a rotation by convention. The third moments between blocks do change.

# %%
rotated = true @ special_ortho_group.rvs(factors, random_state=1)


def third_moments(loading):
    """E[a_i b_j c_k], if each factor had a skew of 1."""
    return np.einsum("if,jf,kf->ijk", *np.split(loading, 3))


_, strengths, directions = np.linalg.svd(data - data.mean(), full_matrices=False)
components = (directions.T * strengths)[:, :factors] / np.sqrt(len(data))

# %% tags=["hide"]
figure, each = panels(2)
for axes, (name, moments) in zip(each, {"covariances": lambda x: x @ x.T, "third moments": third_moments}.items()):
    axes.plot(moments(true).ravel(), moments(rotated).ravel(), ".")
    axes.set(title=name, xlabel="with the true loadings", ylabel="with rotated loadings")
cosines = agreement(components)
show(
    figure, f"Principal components match the true loadings with cosines of {cosines.min():.2f} to {cosines.max():.2f}."
)

# %% [markdown]
# ## The model
#
# ```text
# block  = intercept + loading @ factors + error       errors may correlate within a block, but not between blocks
# factor ~ a skewed mixture of normals                 independent, with mean 0 and variance 1
# ```
#
# A product of three columns, one from each block, has no error in its mean, since the errors are independent:
# `E[a_i b_j c_k] = sum over factors of skew * loading[a_i] * loading[b_j] * loading[c_k]`.

# %%
model = lz.MultivariateMeasurement(blocks, n_factors=factors)
show(pymc_outline(model.build(data)))

# %% [markdown]
# ## What identifies it
#
# By Kruskal's theorem, a three-way table has only one such decomposition into `L` terms if the blocks' Kruskal ranks
# add up to `2 L + 2`. A block's rank is at most its width, which bounds the number of factors.

# %%
widths = [(2, 2, 2), (3, 3, 3), (4, 4, 4), (2, 4, 8), (6, 6, 6)]
show(pd.DataFrame({"widths": map(str, widths), "most factors": map(most_factors, widths)}))

# %% [markdown]
# The other condition is skew. With Gaussian factors and the same loadings, the table of third moments is all zeros.

# %%
gaussian = lz.simulate("multivariate-measurement", n=len(data), factors=factors, sources="normal", seed=1)
show("> " + lz.moment_loadings(gaussian.data, blocks, factors, seed=1).notes[-1])

# %% [markdown]
# ## Prior check
#
# The priors should allow columns that are skewed either way or not at all, and any correlation between blocks.

# %%
features = {
    "skew of a1": lambda table: table["a1"].skew(),
    "correlation of a1 and b1": lambda table: table["a1"].corr(table["b1"]),
}
show(prior_check(model, data, features))

# %% [markdown]
# ## Fit, where we know the truth
#
# The moments alone choose the number of factors and give a first estimate. The posterior uses the factors' whole
# shape.

# %%
moments = lz.moment_loadings(data, blocks, seed=1)
show(moments.choice)
fit = lz.fit(model, data, seed=1, draws=DRAWS)
estimates = {
    "principal components": components,
    "moments": lz.moment_loadings(data, blocks, factors, seed=1).loadings.to_numpy(),
    "posterior mean": fit.idata.posterior["loading"].mean(["chain", "draw"]).to_numpy(),
}

# %% tags=["hide"]
figure, each = panels(3, 2.7, sharex=True, sharey=True)
for axes, (name, estimate) in zip(each, estimates.items()):
    axes.axline((0, 0), slope=1, color="0.7", linewidth=0.8)
    axes.plot(true.ravel(), matched(estimate).ravel(), ".")
    axes.set(title=name, xlabel="true loading")
each[0].set_ylabel("estimate")
errors = {name: np.sqrt(np.mean((matched(estimate) - true) ** 2)) for name, estimate in estimates.items()}
show(
    figure,
    f"The moments choose {moments.n_factors} factors. The root mean square errors are: "
    f"{', '.join(f'{name} {error:.3f}' for name, error in errors.items())}. {verdict(fit)}",
)

# %% [markdown]
# Kotlarski's identity recovers each factor's density from two noisy measurements of it, and assumes no shape. It is a
# second opinion on the fitted mixtures, though a blurred one: it must be smoothed, so its peaks are lower.

# %%
show(fit.plot("densities"))

# %% [markdown]
# ## Fit, on earnings
#
# Hu's application splits earnings into a permanent part and transitory shocks. Shocks persist for a year or two, so
# neighbouring years share errors. We split five years of a panel into three blocks, carelessly at first.

# %%
panel = lz.datasets.load("earnings")
people = panel.query("year == 1976").set_index("id")[["education", "experience", "gender", "ethnicity"]]
people = people.join(np.log(panel.pivot(index="id", columns="year", values="wage")).add_prefix("wage"))
waves = {"early": ["wage1976"], "middle": ["wage1977", "wage1979"], "late": ["wage1981", "wage1982"]}
permanent = lz.MultivariateMeasurement(waves, covariates=["education", "experience", "gender", "ethnicity"])
careless = lz.fit(permanent, people, seed=1, draws=DRAWS)
show(verdict(careless))

# %% [markdown]
# The checks see that 1976 and 1977 share a shock. Their `remedy` puts the two in one block, which leaves a year between
# any two blocks. `follow` fits it, and checks the new fit.

# %%
earnings = follow(careless, people)
show(earnings.plot("effects"))

# %% tags=["hide"]
summary = earnings.summary()
loading, schooling = summary.loc["loading[wage1979, f1]", "mean"], summary.loc["factor_coef[education, f1]"]
show(
    f"The one factor is permanent earnings. One sd of it is {loading:.2f} in log wages in 1979, so a year of "
    "schooling, "
    f"worth {interval(schooling)} sds, goes with wages that are {np.expm1(loading * schooling['mean']):.0%} higher for "
    "good. The shocks of 1981 and 1982 correlate "
    f"{interval(summary.loc['error_correlation[wage1981 with wage1982]'])}: "
    "had each year been a block of its own, that would have passed for permanent.",
    f"*Data: {panel.attrs['credit']}*",
)

# %% [markdown]
# Five columns leave little to test the model with, so read the factor as what the years have most in common.
#
# ## Fit, on biopsies
#
# Four features of cell nuclei are each summarised in three ways: by their mean, their standard error and their worst
# value. It is tempting to call those three measurements.

# %%
biopsies = lz.datasets.load("breast-cancer")
names = ("radius", "texture", "smoothness", "concavity")
summaries = {block: [f"x.{name}_{block}" for name in names] for block in ("mean", "se", "worst")}
cells = lz.fit(lz.MultivariateMeasurement(summaries, size(None, 2)), biopsies, seed=1, draws=DRAWS)
show(cells.answer(), cells.plot("loadings"))

# %% [markdown]
# ## Predictive checks

# %%
show(verdict(cells), cells.plot("predictive"))

# %% [markdown]
# ## Conclusion and limits

# %% tags=["hide"]
show(
    f"Where the assumptions hold, {len(data):,} rows gave all {factors} factors, with cosines of "
    f"{agreement(estimates['posterior mean']).min():.3f} or more, and no rotation to choose. On the {len(biopsies)} "
    f"biopsies, {len(cells.check().problems)} checks fail.",
    f"*Data: {biopsies.attrs['credit']}*",
)

# %% [markdown]
# That is no surprise. All three summaries come from the same nuclei in the same image, so their errors are not
# independent, and the loadings describe the table without being the true ones. The theorem needs measurements that
# are separate by design: other raters, other instruments, other days.
#
# ## Exercises
#
# 1. Simulate with `sources="laplace"`, which is far from Gaussian but has no skew. What is reported, and why?
# 2. Add one shared normal error to `a1` and `b2`. How large must it be before a check fails?
# 3. Simulate two factors with `correlation=0.4`, and fit them as independent. Follow the checks to a sound fit.
#
# ## Worked answers
#
# **1.** Third moments see only skew. The factors' directions are then unknown, and so no loadings are reported.

# %%
even = lz.simulate("multivariate-measurement", n=len(data), factors=2, sources="laplace", seed=1)
show(lz.fit(even.model, even.data, seed=1, draws=DRAWS).answer())

# %% [markdown]
# **2.** Each column's own error has an sd of 0.5.

# %%
two, rows = lz.simulate("multivariate-measurement", n=len(data), factors=2, seed=1), []
for sd in size([0.1, 0.2, 0.3], [0.3]):
    shared = np.random.default_rng(1).normal(0, sd, len(data))
    tied = lz.fit(
        two.model, two.data.assign(a1=two.data["a1"] + shared, b2=two.data["b2"] + shared), seed=1, draws=DRAWS
    )
    rows.append([sd, tied.check()["errors across blocks"].verdict, tied.check()["errors across blocks"].shift])
show(pd.DataFrame(rows, columns=["sd of the shared error", "verdict", "shift, in sds"]))

# %% [markdown]
# **3.** The covariances fit either way. But the directions of the two skews are no longer at right angles.

# %%
related = lz.simulate("multivariate-measurement", n=len(data), factors=2, correlation=0.4, seed=1)
wrong = lz.fit(replace(related.model, correlated=False), related.data, seed=1, draws=DRAWS)
show(verdict(wrong))
right = follow(wrong, related.data)
errors = [
    np.sqrt(np.mean(x.model.errors(x.result, related.truth)["loading"].mean(axis=0) ** 2)) for x in (wrong, right)
]
show("The loadings' root mean square error falls from {:.3f} to {:.3f}.".format(*errors))
