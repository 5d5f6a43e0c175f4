# %% [markdown]
# # Comparing groups
#
# **Do women score higher on neuroticism, or do they only answer the questions differently?** A gap in a sum of answers
# mixes the two. This study separates them, and follows the checks from a first model to one that the data accept.

# %%
from dataclasses import replace

import pandas as pd
from teaching import DRAWS, follow, interval, show, size, verdict

import latentzoo as lz

# %% [markdown]
# ## Why a gap in scores misleads
#
# In this simulation two sides differ by 0.3 sds of the trait. A quarter of the items are also easier for one side to
# agree with, whatever a person's trait. That is called differential item functioning.

# %%
survey = lz.simulate("ideal-point", n=size(2000, 300), items=12, gap=0.3, dif=0.6, seed=1)
alike = lz.IdealPoint(["q*"], covariates=["side"], anchor=survey.model.anchor)
first = lz.fit(alike, survey.data, seed=1, draws=DRAWS)
show(first.answer(), verdict(first))

# %% [markdown]
# ## The model
#
# ```text
# trait       ~ Normal(group_mean, group_sd)
# P(item > k) = Phi(discrimination[group] * trait + item_intercept[group] - cutpoint[k])
# ```
#
# With `group`, any item may differ between the groups.
#
# ## What identifies it
#
# Raise one group's trait, and lower each of its intercepts to match: no answer changes. So the data alone cannot tell a
# gap in the trait from a shift of all items. The prior can. It says that most items differ very little, and lets a few
# differ a lot. The gap is then the one on which most items agree.

# %%
second = lz.fit(replace(alike, group="side"), survey.data, seed=1, draws=DRAWS)
show(second.answer(), second.plot("dif"), verdict(second))

# %% [markdown]
# ## Fit, on a personality test
#
# Some 2,800 people rated five statements, such as "I get angry easily" (`N1`), "I get irritated easily" (`N2`) and
# "I panic easily" (`N5`), from 1 to 6.

# %%
people = lz.datasets.load("personality").head(size(2800, 300))
people["sex"] = people["gender"].map({1: "man", 2: "woman"})
model = lz.IdealPoint(["N[1-5]"], covariates=["sex"], anchor="N1")
plain = lz.fit(model, people, seed=1, draws=DRAWS)
show(plain.answer(), verdict(plain))

# %% [markdown]
# ## From the failed checks to a sound fit
#
# Each problem comes with a `remedy`: the model that allows for it. `fit.check().remedy` joins them.
# `follow` fits that, checks the new fit, and goes on while problems are left.

# %%
sound = follow(plain, people)
show(sound.plot("dif" if "dif" in sound.plots else "trait_effects"))

# %% [markdown]
# ## Conclusion and limits

# %% tags=["hide"]
before, after = (fit.table("trait_effects").iloc[0] for fit in (plain, sound))
show(
    f"If all items worked alike, women would lie {interval(before)} sds above men. Allowing for what the checks found, "
    f"the gap is {interval(after)}.",
    f"*Data: {people.attrs['credit']}*",
)

# %% [markdown]
# With only five items, "most items" means three, so the gap leans on the prior, and its interval says so. If all five
# were worded to suit one group, nothing in these data could show it. The respondents were volunteers on the web.
#
# ## Exercises
#
# 1. Simulate with `dif=0`. What does `group` cost when no item differs?
# 2. Leave out `N5` and fit the plain model. Why is that not the same as allowing for it?
#
# ## Worked answers
#
# **1.** Little, with twelve items. The prior learns that none differs, so the interval hardly grows.

# %%
fair = lz.simulate("ideal-point", n=size(2000, 300), items=12, gap=0.3, seed=1).data
models = {"covariate": alike, "group": second.model}
gaps = {name: lz.fit(own, fair, seed=1, draws=DRAWS).table("trait_effects").iloc[0] for name, own in models.items()}
show(pd.DataFrame(gaps).T[["mean", "sd", "lower", "upper"]])

# %% [markdown]
# **2.** Leaving an item out says that we know which one is at fault, and that the other four are fair. The interval
# then has none of that doubt in it.

# %%
show(lz.fit(replace(model, items=["N[1-4]"]), people, seed=1, draws=DRAWS).answer())
