# %% [markdown]
# # Hidden processes behind nonlinear sensors
#
# **Can we recover what drives a set of sensors without knowing how any of them responds?** Wang, Zhang and Shi show
# that we can, if we know which process drives which channel.

# %%
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from teaching import DRAWS, panels, prior_check, pymc_outline, show, size, verdict

import latentzoo as lz
from latentzoo.identification import identified_factors

sensors = lz.simulate("functional-factors", n=size(200, 50), channels=size(20, 10), seed=1)
readings, truth = sensors.data.drop(columns="time"), sensors.truth

# %% [markdown]
# ## Why principal components fail
#
# Two smooth processes drive these channels, through squares, sines and bumps. A linear method sees each curve as a
# direction of its own. We give it every help: only the channels of the first process, and the best of its components.

# %%
own = [name for name in sensors.model.factors["f1"] if name not in sensors.model.factors["f2"]]
components = np.linalg.svd(readings[own] - readings[own].mean(), full_matrices=False)[0].T
best = max(components, key=lambda component: abs(spearmanr(component, truth["f1"])[0]))

# %% tags=["hide"]
figure, each = panels(4, 2.1, sharex=True)
for axes, (label, values) in zip(each, [*readings[own[:3]].items(), ("best component", best)]):
    axes.plot(truth["f1"], values, ".", markersize=3, color="C1" if values is best else "C0")
    axes.set(xlabel="true process", ylabel=label)
linear = abs(spearmanr(best, truth["f1"])[0])
show(figure, f"The best component has a rank correlation of {linear:.2f} with the process.")

# %% [markdown]
# ## The model
#
# ```text
# factor     ~ Gaussian process over time
# link       ~ Gaussian process over the values of a channel's factors
# channel(t) = link(its factors at t) + drift(t) + Normal(0, sigma)
# ```
#
# The table of which factor drives which channel is called Q. In PyMC, each link is a set of normal weights on basis
# functions, and channels with the same factors share a basis.

# %%
show(pymc_outline(sensors.model.build(sensors.data)))

# %% [markdown]
# ## What identifies it
#
# A factor is identified when its channels have no other factor in common. It needs no channel to itself.

# %%
patterns = {
    "{a}, {b}": [[1, 0], [0, 1]],
    "{a, b}, {b, c}, {a, c}": [[1, 1, 0], [0, 1, 1], [1, 0, 1]],
    "{a}, {a, b}": [[1, 0], [1, 1]],
}
known = {name: ", ".join(np.array(list("abc"))[np.flatnonzero(identified_factors(q))]) for name, q in patterns.items()}
show(pd.DataFrame(known.items(), columns=["kinds of channel", "identified"]))

# %% [markdown]
# In the last Q, every channel of `b` also has `a`. Then any channel `g(a, b)` is just as well `h(a, b + 2a)`, with
# `h(a, c) = g(a, c - 2a)`. The readings are the same, and the second process is another one altogether.

# %%
a, b = truth["f1"], truth["f2"]
impostor = b + 2 * a
gap = abs((a + np.sin(2 * b)) - (a + np.sin(2 * (impostor - 2 * a)))).max()
try:
    lz.FunctionalFactors({"a": ["y1", "y2", "y3", "y4"], "b": ["y3", "y4"]}, time="time")
except lz.InputError as error:
    refusal = error

# %% tags=["hide"]
show(
    f"The readings differ by at most {gap:.0e}, yet the impostor's rank correlation with `b` is only "
    f"{spearmanr(b, impostor)[0]:.2f}. So latentzoo refuses such a model:",
    f"> {refusal}",
)

# %% [markdown]
# Even a good Q leaves one freedom: a link can undo any increasing warp of its factor. Read a factor's order, not its
# spacing.
#
# ## Prior check
#
# The priors should allow rough and smooth channels, and any relation between two channels of one process.

# %%
features = {
    "autocorrelation of a channel": lambda table: table[own[0]].autocorr(),
    "correlation of two channels": lambda table: table[own[0]].corr(table[own[1]]),
}
show(prior_check(sensors.model, sensors.data, features))

# %% [markdown]
# ## Fit, where we know the truth

# %%
fit = lz.fit(sensors.model, sensors.data, seed=1, draws=DRAWS)
scores = fit.scores()

# %% tags=["hide"]
figure, each = panels(2)
for axes, name in zip(each, sensors.model.factors):
    axes.vlines(truth[name], scores[f"{name}_lower"], scores[f"{name}_upper"], color="0.8", linewidth=0.8)
    axes.plot(truth[name], scores[name], ".", markersize=3)
    axes.set(xlabel=f"true {name}", ylabel=f"fitted {name}, with 95% intervals")
found = " and ".join(f"{abs(spearmanr(scores[name], truth[name])[0]):.3f}" for name in sensors.model.factors)
show(figure, f"The rank correlations with the truth are {found}. The direction is arbitrary. {verdict(fit)}")

# %% [markdown]
# ## Fit, on two weeks of weather
#
# Three New York airports report temperature, dew point and relative humidity every hour. We say only that temperature
# follows one process, dew point another, and humidity both, and that the processes have a daily cycle.

# %%
hours = lz.datasets.load("weather")
weather = hours.query(f"month == 6 and day <= {size(14, 2)}")
weather = weather.pivot(index="time_hour", columns="origin", values=["temp", "dewp", "humid"])
weather = weather.set_axis(["_".join(pair) for pair in weather.columns], axis=1).reset_index()
model = lz.FunctionalFactors(
    {"warmth": ["temp_*", "humid_*"], "moisture": ["dewp_*", "humid_*"]}, "time_hour", season="1D"
)
june = lz.fit(model, weather, seed=1, draws=DRAWS)
show(june.answer(), june.plot("channels"), june.plot("factors"), june.plot("surfaces"))

# %% [markdown]
# Physics knows the answer. By the Magnus formula, relative humidity is the vapour pressure at the dew point over that
# at the temperature. The fitted channels, which include their drifts, should agree with that.


# %%
def vapour_pressure(fahrenheit):
    celsius = (fahrenheit - 32) / 1.8
    return np.exp(17.625 * celsius / (243.04 + celsius))


smooth = june.predict()
magnus = {
    airport: 100 * vapour_pressure(smooth[f"dewp_{airport}"]) / vapour_pressure(smooth[f"temp_{airport}"])
    for airport in ("EWR", "JFK", "LGA")
}

# %% tags=["hide"]
figure, each = panels(3, 2.6, sharex=True, sharey=True)
for axes, (airport, expected) in zip(each, magnus.items()):
    axes.axline((50, 50), slope=1, color="0.7", linewidth=0.8)
    axes.plot(expected, smooth[f"humid_{airport}"], ".", markersize=3)
    axes.set(title=airport, xlabel="Magnus formula (%)")
each[0].set_ylabel("learned humidity (%)")
show(figure)

# %% [markdown]
# ## Predictive checks
#
# The model says that what the factors leave over is each channel's own drift and noise.

# %%
show(verdict(june), june.plot("predictive"))

# %% [markdown]
# The remedy leaves out two of the humidities. The Magnus formula says why, and that the third should go too: each
# airport computes its humidity from its other two readings, so it repeats their errors and adds nothing.

# %%
measured = lz.fit(replace(model, factors={"warmth": ["temp_*"], "moisture": ["dewp_*"]}), weather, seed=1, draws=DRAWS)
show(measured.answer(), verdict(measured))

# %% [markdown]
# ## Conclusion and limits

# %% tags=["hide"]
gaps = [np.sqrt(np.mean((smooth[f"humid_{airport}"] - expected) ** 2)) for airport, expected in magnus.items()]
show(
    f"The model's humidity lies within {min(gaps):.1f} to {max(gaps):.1f} points of the physical "
    f"law (root mean square, by airport). Humidity itself has an sd of {weather['humid_EWR'].std():.0f} points.",
    f"*Data: {hours.attrs['credit']}*",
)

# %% [markdown]
# The first fit shows the surface, and the second gives the scores to report. Each airport also has weather of its own,
# such as a sea breeze that lasts for hours. The drifts hold it, but take an airport's channels to drift apart from each
# other. The surfaces are known only where the path went. And Q is an assumption: the checks can refute it, but never
# prove it.
#
# ## Exercises
#
# 1. Move one channel of the simulation to the wrong factor, and refit. Which checks notice?
# 2. Blank a day of `humid_JFK`, refit, and compare `predict()` with what you removed. Do the intervals cover it?
# 3. Forecast a day. What does `season` add?
#
# ## Worked answers
#
# **1.** The channel's new factor cannot explain it, so its drift takes nearly all of it.

# %%
factors = {
    "f1": [name for name in sensors.model.factors["f1"] if name != own[0]],
    "f2": [*sensors.model.factors["f2"], own[0]],
}
show(verdict(lz.fit(replace(sensors.model, factors=factors), sensors.data, seed=1, draws=DRAWS)))

# %% [markdown]
# **2.** The other airports give the weather that all share. What is JFK's own, the band must allow for.

# %%
day = weather.index[size(slice(200, 224), slice(20, 30))]
holed = lz.fit(model, weather.assign(humid_JFK=weather["humid_JFK"].drop(day)), seed=1, draws=DRAWS)
filled, removed = holed.predict().loc[day], weather.loc[day, "humid_JFK"]
covered = removed.between(filled["humid_JFK_lower"], filled["humid_JFK_upper"])
show(f"The intervals cover {covered.sum()} of {len(day)} hours. Neighbouring hours are missed or covered together.")

# %% [markdown]
# **3.** Without it a forecast only drifts toward the mean. With it, the next afternoon is warm again.

# %%
fits = {"with a daily cycle": june, "without": lz.fit(replace(model, season=()), weather, seed=1, draws=DRAWS)}

# %% tags=["hide"]
figure, axes = panels()
axes.plot(range(-47, 1), weather["temp_EWR"].tail(48).reindex(range(len(weather) - 48, len(weather))), ".", color="0.3")
for name, each in fits.items():
    ahead = each.forecast(24)
    axes.fill_between(range(1, 25), ahead["temp_EWR_lower"], ahead["temp_EWR_upper"], alpha=0.2)
    axes.plot(range(1, 25), ahead["temp_EWR"], label=name)
axes.set(xlabel="hours after the last reading", ylabel="temperature at Newark (°F)")
axes.legend(loc="upper left")
show(figure)
