# %% [markdown]
# # A court over time
#
# **Who held the middle of the Rehnquist court, and did the justices move?** Nine people voted on some 45 divided cases
# a term. This study places them term by term, as Martin and Quinn did.

# %%
import io
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
from teaching import DRAWS, REDUCED, interval, panels, show, size, verdict

import latentzoo as lz

# %% [markdown]
# ## Fit, where we know the truth
#
# The cases change from term to term, so a voter's share of votes on one side moves with the docket, even if the voter
# stands still. A model tells the two apart, since it places the cases too. In this simulation we know where everyone
# stood.

# %%
court = lz.simulate("ideal-point", n=9, items=size(45, 10), periods=size(8, 2), seed=1)
fit = lz.fit(court.model, court.data, seed=1, draws=DRAWS)
truth, scores = court.truth["trait"], fit.scores()
show(fit.answer(), verdict(fit))

# %% tags=["hide"]
sign = np.sign(scores["trait"] @ truth)
figure, axes = panels()
axes.vlines(truth, sign * scores["trait_lower"], sign * scores["trait_upper"], color="0.8", linewidth=0.8)
axes.plot(truth, sign * scores["trait"], ".")
axes.set(xlabel="true position", ylabel="fitted, with 95% intervals")
show(figure, f"The fitted positions correlate {abs(np.corrcoef(truth, scores['trait'])[0, 1]):.2f} with the truth.")

# %% [markdown]
# ## The model
#
# ```text
# position[voter, term] ~ Normal(position[voter, term before], step)
# P(vote = 1)           = Phi(discrimination[case] * position + item_intercept[case])
# ```
#
# ## What identifies it
#
# No case is heard in two terms, so only the voters link one term to the next. If the whole court moved to the right
# and its cases with it, no vote would change. The random walk settles that, by preferring the account in which voters
# move least. So read a path against the others, and not by itself. `anchor` names someone who lies high on the scale.
#
# ## Fit, on the Rehnquist court
#
# The same nine justices sat from 1994 to 2004. Their votes are in the R package MCMCpack, so this step needs R.


# %%
def rehnquist():
    """One vote a line."""
    export = 'data(Rehnquist, package = "MCMCpack"); write.csv(Rehnquist, row.names = FALSE)'
    cases = pd.read_csv(io.BytesIO(subprocess.run(["Rscript", "-e", export], capture_output=True, check=True).stdout))
    return cases.drop(columns="time").reset_index(names="case").melt(["case", "term"], None, "justice", "vote")


if REDUCED:
    votes = court.data.rename(columns={"voter": "justice", "period": "term", "number": "case", "yea": "vote"})
else:
    votes = rehnquist()
model = lz.IdealPoint(
    ["*_*"], id="justice", time="term", long={"names": ["term", "case"], "values": "vote"}, anchor=size("Thomas", None)
)
justices = lz.fit(model, votes, seed=1, draws=DRAWS)
show(justices.answer(), justices.plot("paths"))

# %% [markdown]
# A majority needs the middle justice, so the table gives each one's chance of being the median.

# %%
table = justices.table("voters")
show(table["chance_of_median"].unstack("justice").rename(index="{:.0f}".format))

# %% [markdown]
# ## Predictive checks

# %%
show(verdict(justices))

# %% [markdown]
# ## Conclusion and limits

# %% tags=["hide"]
medians = table["chance_of_median"].groupby("justice").mean().sort_values(ascending=False)
show(
    f"Averaged over the terms, {medians.index[0]} was the median with a chance of {medians.iloc[0]:.0%}, and "
    f"{medians.index[1]} with one of {medians.iloc[1]:.0%}. A justice's move in one term has an sd of "
    f"{interval(justices.summary().loc['step'])}, where the whole court has one of 1.",
    "*Data: Spaeth's United States Supreme Court Database, as `Rehnquist` in the R package MCMCpack (Martin, Quinn and "
    "Park).*",
)

# %% [markdown]
# Unanimous cases say nothing about who lies where, and are left out. One dimension describes the usual division, and
# not the odd coalitions on, say, criminal procedure. In simulations of a court this small, the 95% intervals of the
# positions cover a few points too seldom; see [accuracy](../accuracy.md#ideal-points-that-move).
#
# ## Exercises
#
# 1. Fit the court without `time`. Does the order of the justices change?
# 2. Give `step` a prior that all but forbids moving. How much does the largest move shrink?
#
# ## Worked answers
#
# **1.** Each justice now has one position, which is close to the mean of the moving ones.

# %%
fixed = lz.fit(replace(model, time=None), votes, seed=1, draws=DRAWS).table("voters")["trait"]
show(
    pd.DataFrame({"fixed": fixed, "mean over the terms": table["trait"].groupby("justice").mean()}).sort_values("fixed")
)

# %% [markdown]
# **2.** How far a voter seems to move depends on `step`, which is why it is learned and not set.

# %%
stiff = replace(model, priors={"step": lz.Prior("Gamma", alpha=100, beta=5000)})
paths = {"learned": table, "near 0.02": lz.fit(stiff, votes, seed=1, draws=DRAWS).table("voters")}
show(pd.DataFrame({name: own["trait"].groupby("justice").agg(np.ptp) for name, own in paths.items()}))
