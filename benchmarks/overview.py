"""The figures that open the README and the page on performance."""

import re

from matplotlib.ticker import NullLocator

import latentzoo as lz
from benchmarks import harness
from latentzoo.results.figures import draw, png

DOCS = harness.HERE.parent / "docs"
CASES = [
    "IdealPoint\n1,000 x 30",
    "GroupedOutcomes\n500 rows",
    "GroupedOutcomes\n20,000 rows",
    "FunctionalFactors\n200 x 20",
    "MultivariateMeasurement\n2,000 x 12",
    "CausalGraph\n2,000 rows",
]


def _races():
    """Each speed table of the page, as {sampler: effective draws a second}."""
    sections = re.findall(
        r"<!-- \w+\.speed -->\n(.*?)<!-- end", (DOCS / "performance.md").read_text("utf-8"), re.DOTALL
    )
    for table in "".join(sections).split("|  | seconds")[1:]:
        rows = [line.split(" | ") for line in table.splitlines()[2:] if line.startswith("|")]
        names = [row[0].strip("|` ") + " (not converged)" * ("converge" in row[5]) for row in rows]
        yield {name: float(row[4].replace(",", "")) for name, row in zip(names, rows) if row[4]}


def _bars(races, figure):
    axes = figure.add_subplot(xscale="log", xlabel="effective draws a second")
    for row, race in enumerate(races):
        ours = race.pop("latentzoo")
        name = max(race, key=race.get)
        for shift, rate, label, color in [(-0.19, ours, "latentzoo", "C0"), (0.19, race[name], name, "0.7")]:
            axes.bar_label(
                axes.barh(row + shift, rate, 0.36, color=color),
                [f"{label}, {rate:,.{0 if rate > 10 else 2}f}"],
                padding=3,
            )
    axes.set_yticks(range(len(CASES)), CASES)
    axes.set(xlim=(0.01, 1e6), ylim=(len(CASES) - 0.5, -0.5))
    axes.xaxis.set(major_formatter="{x:,.7g}", minor_locator=NullLocator())


def figure():
    races = list(_races())
    if len(races) < len(CASES):
        raise harness.Absent("run the sections *.speed first")
    survey = lz.simulate("ideal-point", n=1000, items=8, seed=1)
    pictures = {"speed": draw(_bars, races), "slope": lz.fit(survey.model, survey.data, seed=1).plot("slope")}
    (DOCS / "figures").mkdir(exist_ok=True)
    for name, picture in pictures.items():
        (DOCS / "figures" / f"{name}.png").write_bytes(png(picture))
    return "![Effective draws a second of each model, beside its fastest peer](figures/speed.png)"
