"""The figure that opens the page on speed."""

import re

from matplotlib.ticker import NullLocator

from benchmarks import harness
from benchmarks.harness import DOCS
from latentzoo.results.figures import draw, png

CASES = [
    "IdealPoint\n1,000 x 30",
    "IdealPoint\nRehnquist court",
    "GroupedOutcomes\n500 rows",
    "GroupedOutcomes\n20,000 rows",
    "CausalGraph\n2,000 rows",
]


def _races():
    """Each speed table of the page, as {sampler: effective draws a second}."""
    page = (DOCS / "speed.md").read_text("utf-8")
    for table in re.findall(r"\|  \| seconds \| least ESS.*?\n(?!\|)", page, re.DOTALL):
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
    axes.set(xlim=(0.1, 1e6), ylim=(len(CASES) - 0.5, -0.5))
    axes.xaxis.set(major_formatter="{x:,.7g}", minor_locator=NullLocator())


def figure():
    races = list(_races())
    if len(races) < len(CASES):
        raise harness.Absent("run the sections *.speed first")
    (DOCS / "figures" / "speed.png").write_bytes(png(draw(_bars, races)))
    return "![Effective draws a second of each case, beside the fastest other sampler](figures/speed.png)"
