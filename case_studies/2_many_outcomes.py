# %% [markdown]
# # Many outcomes, one exposure
#
# **Did treating gum disease in pregnancy help the gums, or the births?** A trial measured a dozen outcomes, which fall
# into a few domains. This study follows Woodard and colleagues' model to let related outcomes inform each other.

# %%
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from teaching import DRAWS, follow, interval, panels, prior_check, pymc_outline, show, size, verdict

import latentzoo as lz

# %% [markdown]
# ## Why one regression for each outcome falls short
#
# Separate regressions are unbiased, but each ignores what the other outcomes of its domain say. We simulate small
# studies with 20 outcomes in four domains, where the exposure moves every domain, and count how often an interval
# excludes zero on the right side.


# %%
def small_study(seed, **settings):
    study = lz.simulate("grouped-outcomes", n=100, seed=seed, **settings)
    fit, truth = lz.fit(study.model, study.data, seed=seed, draws=DRAWS), study.truth["total_effect"][0]
    tables = {"separate": fit.table("separate"), "grouped": fit.table("effects").query("kind == 'total'")}
    found = {}
    for name, table in tables.items():
        own = table.query("predictor == 'exposure'")
        found[name] = {
            "squared error": np.mean((own["mean"] - truth) ** 2),
            "coverage": np.mean((own["lower"] < truth) & (truth < own["upper"])),
            "power": np.mean(np.where(truth > 0, own["lower"] > 0, own["upper"] < 0)),
        }
    return found


studies = lz.run_study(small_study, size(30, 1), seed=1).table
results = pd.DataFrame({name: pd.DataFrame(list(studies[name])).mean() for name in ("separate", "grouped")})
show(results)

# %% tags=["hide"]
ratio = results.loc["squared error", "separate"] / results.loc["squared error", "grouped"]
show(f"Over {len(studies)} studies, separate regressions would need {ratio:.1f} times the rows to be as precise.")

# %% [markdown]
# ## The model
#
# The exposure moves a latent domain, and the domain moves its outcomes. An outcome may also respond in a way of its
# own. The data decide how large such direct effects tend to be, and so how much the outcomes are pooled.
#
# ```text
# domain        = domain_effect * exposure + noise, correlated between domains
# outcome       = intercept + loading * domain + direct_effect * exposure + Normal(0, sigma)
# direct_effect ~ Cauchy(0, direct_sd)
# total_effect  = loading * domain_effect + direct_effect
# ```

# %%
study = lz.simulate("grouped-outcomes", n=400, outcomes=8, domains=2, predictors=1, seed=1)
show(pymc_outline(study.model.build(study.data)))

# %% [markdown]
# ## What identifies it
#
# Correlations between outcomes identify the loadings, once each domain takes the units of its first outcome. Regression
# identifies each total effect. But add any amount to a domain effect, take `loading` times that amount from each direct
# effect, and the totals are unchanged. Only the prior, by which direct effects centre on zero, makes the split. So more
# rows cannot settle it, and taking that prior away leaves the domain effect adrift.

# %%
rows = []
for n in size([250, 1000, 4000, 16_000, 64_000], [250, 1000]):
    grown = lz.simulate("grouped-outcomes", n=n, outcomes=8, domains=2, predictors=1, direct_sd=0.1, seed=2)
    adrift = replace(grown.model, priors={"direct_sd": lz.Prior("Gamma", alpha=100, beta=50)})
    usual, loose = (lz.fit(model, grown.data, seed=1, draws=DRAWS).idata.posterior for model in (grown.model, adrift))
    sds = usual["total_effect"], usual["domain_effect"], loose["domain_effect"]
    rows.append([n, *(float(draws.std(["chain", "draw"]).mean()) for draws in sds)])
widths = pd.DataFrame(rows, columns=["rows", "total effects", "domain effects", "domain effects, direct_sd near 2"])

# %% tags=["hide"]
figure, axes = panels()
for name in widths.columns[1:]:
    axes.loglog(widths["rows"], widths[name], "o-", label=name)
axes.set_xticks(widths["rows"], [f"{n:,}" for n in widths["rows"]])
axes.set(xlabel="rows", ylabel="posterior sd")
axes.yaxis.set_major_formatter("{x:g}")
axes.minorticks_off()
figure.legend(loc="outside upper center", ncols=3)
show(figure)

# %% [markdown]
# ## Prior check
#
# The trial randomised women to periodontal treatment before or after delivery. Each dental outcome is from the last
# visit, and is adjusted for its own value at the first. The priors should allow outcomes to be unrelated or close,
# within a domain and across domains.

# %%
trial = lz.datasets.load("periodontal")
dental = {
    "inflammation": ["V5..BOP", "V5.GE", "V5.Pl.I", "V5.Calc.I"],
    "pocket": ["V5.PD.avg", "V5..PD.4", "V5..PD.5"],
    "attachment": ["V5.CAL.avg", "V5..CAL.2", "V5..CAL.3"],
}
model = lz.GroupedOutcomes(
    dental | {"birth": ["Birthweight", "GA.at.outcome"]},
    exposure="Group",
    covariates=["Clinic"],
    baseline={name: name.replace("V5", "BL") for names in dental.values() for name in names},
    id="PID",
)
features = {
    "correlation of two pocket outcomes": lambda table: table["V5.PD.avg"].corr(table["V5..PD.4"]),
    "correlation of pocket depth and birth weight": lambda table: table["V5.PD.avg"].corr(table["Birthweight"]),
}
show(prior_check(model, trial, features))

# %% [markdown]
# ## Fit
#
# The forest plot sets the grouped estimates beside separate, baseline-adjusted regressions.

# %%
fit = lz.fit(model, trial, seed=1, draws=DRAWS)
show(fit.answer(), fit.plot("effects"))

# %% [markdown]
# Two simpler relatives pool harder. One has no direct effects. The other, the usual random-effects model, also has
# equal loadings. `lz.compare` scores how well each predicts a woman who was left out.

# %%
relatives = {
    "no direct effects": replace(model, direct_effects=False),
    "equal loadings": replace(model, loadings="unit"),
}
fits = {"full": fit} | {name: lz.fit(other, trial, seed=1, draws=DRAWS) for name, other in relatives.items()}
comparison = lz.compare(fits)
show(comparison.round().astype(int))

# %% [markdown]
# ## Predictive checks
#
# The model says that the domains explain all correlation between outcomes.

# %%
show(verdict(fit), fit.plot("residual_correlations"))

# %% [markdown]
# A problem comes with a `remedy`: the model that allows for it. `follow` fits that, and checks the new fit.

# %%
censored = follow(fit, trial, most=1)

# %% [markdown]
# Correlations are left over, mostly with the same two outcomes. A check can say where a model fails, but it takes
# knowledge of the data to say why. These two are shares of the very sites that `V5..PD.4` and `V5..CAL.2` count, beyond
# a stricter limit. They are no separate measurements, so we leave them out.

# %%
repeats = {"V5..PD.5", "V5..CAL.3"}
leaner = replace(
    model,
    domains={domain: [name for name in names if name not in repeats] for domain, names in model.domains.items()},
    baseline={name: before for name, before in model.baseline.items() if name not in repeats},
)
sound = lz.fit(leaner, trial, seed=1, draws=DRAWS)
show(verdict(sound))

# %% [markdown]
# ## Conclusion and limits

# %% tags=["hide"]
totals = sound.table("effects").query("kind == 'total' and predictor.str.startswith('Group')").set_index("target")
separate = fit.table("separate").query("predictor.str.startswith('Group')").set_index("outcome")
weight, narrower = totals.loc["Birthweight"], (totals["sd"] / separate["sd"]).median()
show(
    f"Treatment changed the mean pocket depth by {interval(totals.loc['V5.PD.avg'])} mm. It changed birth weight by "
    f"{weight['mean']:.0f} g ({weight['lower']:.0f} to {weight['upper']:.0f}). The grouped intervals have a median of "
    f"{narrower:.2f} times the width of the separate ones, and the model that predicts best is "
    f'"{comparison.index[0]}".',
    f"*Data: {trial.attrs['credit']}*",
)

# %% [markdown]
# Pooling pays when a study is small and its outcomes respond alike. A large trial whose outcomes respond differently
# gains little, and the model finds that out by itself. Report the total effects: they are what the data identify.
# Women who missed the last visit are taken to be missing at random.
#
# ## Exercises
#
# 1. Rerun the small studies with `direct_sd=0.3` in the simulation. What happens to the gain?
# 2. Fit 80 randomly chosen women. Do the grouped and the separate intervals differ more than they do above?
# 3. Merge `pocket` and `attachment` into one domain. What do `lz.compare` and the residual correlations say?
#
# ## Worked answers
#
# **1.** Outcomes that respond in their own ways have less to tell each other. The model learns that, and pools less.

# %%
unlike = lz.run_study(partial(small_study, direct_sd=0.3), size(15, 1), seed=1).table
show(pd.DataFrame({name: pd.DataFrame(list(unlike[name])).mean() for name in ("separate", "grouped")}))

# %% [markdown]
# **2.** Only a little. These outcomes respond in ways of their own, so there is little to pool at any size.

# %%
few = lz.fit(model, trial.sample(80, random_state=1), seed=1, draws=DRAWS)
pooled, alone = (few.table(name).query("predictor.str.startswith('Group')") for name in ("effects", "separate"))
widths = pooled.query("kind == 'total'")["sd"].to_numpy() / alone["sd"]
show(f"The grouped intervals have a median of {widths.median():.2f} times the width of the separate ones.")

# %% [markdown]
# **3.** The measures of attachment share much that those of pockets lack. With one domain for both, that is left over.

# %%
domains = {name: own for name, own in model.domains.items() if name != "attachment"}
domains["pocket"] = dental["pocket"] + dental["attachment"]
merged = lz.fit(replace(model, domains=domains), trial, seed=1, draws=DRAWS)
show(lz.compare({"four domains": fit, "merged": merged}).round().astype(int), merged.plot("residual_correlations"))
