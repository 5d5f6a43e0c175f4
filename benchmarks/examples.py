"""What the example that opens each model's page prints and draws."""

import re
from functools import partial

from benchmarks.harness import DOCS
from latentzoo.results.figures import png


def _output(page, plot):
    scope = {}
    exec(re.search(r"```python\n(.*?)```", (DOCS / "models" / f"{page}.md").read_text("utf-8"), re.DOTALL)[1], scope)
    fit = scope["fit"]
    (DOCS / "figures" / f"{page}.png").write_bytes(png(fit.plot(plot)))
    problems = ", ".join(f"`{finding.name}`" for finding in fit.check().problems)
    verdict = f"`fit.check()` reports a problem under {problems}." if problems else "`fit.check()` finds no problem."
    return f"> {fit.answer()}\n\n![The plot named {plot}](../figures/{page}.png)\n\n{verdict}"


ideal_point = partial(_output, "ideal-point", "slope")
grouped_outcomes = partial(_output, "grouped-outcomes", "effects")
functional_factors = partial(_output, "functional-factors", "channels")
multivariate_measurement = partial(_output, "multivariate-measurement", "loadings")
causal_graph = partial(_output, "causal-graph", "graph")
