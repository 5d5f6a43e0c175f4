"""What the case studies share: their size, their figures, and one way to show results in a script or a notebook."""

import io
import os
import sys
from itertools import count
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import latentzoo as lz
from latentzoo.results.figures import STYLE

REDUCED = bool(os.environ.get("LATENTZOO_REDUCED"))
DRAWS = 50 if REDUCED else None
_numbers = count(1)
matplotlib.rcParams.update(STYLE)


def size(full, reduced):
    """LATENTZOO_REDUCED=1 gives a quick run that only shows that the code works."""
    return reduced if REDUCED else full


def show(*things):
    """Text, tables and figures. A script prints the first two, and writes figures to ./figures."""
    for thing in things:
        if isinstance(thing, pd.DataFrame):
            index = not pd.api.types.is_integer_dtype(thing.index) or thing.index.name is not None
            thing = thing.astype(object).where(thing.notna(), None).to_markdown(index=index, floatfmt=".3f")
        if isinstance(thing, Figure):
            _show_figure(thing)
        elif "ipykernel" in sys.modules:
            from IPython.display import Markdown, display

            display(Markdown(str(thing)))
        else:
            print(thing, end="\n\n")


def _show_figure(figure):
    whole, small = io.BytesIO(), io.BytesIO()
    figure.savefig(whole, dpi=110)
    Image.open(whole).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(small, "png", optimize=True)
    if "ipykernel" in sys.modules:
        from IPython import display

        display.display(display.Image(small.getvalue()))
    else:
        path = Path("figures", f"{Path(sys.argv[0]).stem}-{next(_numbers)}.png")
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(small.getvalue())
        print(f"Wrote {path}", end="\n\n")


def panels(columns=1, height=2.8, **shared):
    figure = Figure((7.5, height), layout="constrained")
    return figure, figure.subplots(1, columns, **shared)


def interval(row):
    """A row of a summary, in words."""
    return f"{row['mean']:.3f} (95% interval {row['lower']:.3f} to {row['upper']:.3f})"


def verdict(fit):
    """How the chains went, every problem, and the names of the notes."""
    checks = fit.check()
    failed = [f"- **{finding.name}:** {finding.message.split(' In a model file')[0]}" for finding in checks.problems]
    opening = f"{checks['convergence'].message} " if fit.converged else ""
    if checks.notes:
        opening += f"Notes, which leave the answer standing: {', '.join(f'`{x.name}`' for x in checks.notes)}. "
    return "\n".join([opening + ("These are problems:\n" if failed else "No check finds a problem."), *failed])


def follow(fit, data, most=3):
    """Fit the model that mends a fit's problems, and so on while any is left. Returns the last fit."""
    for number in range(1, 1 + size(most, 1)):
        if remedy := fit.check().remedy:
            fit = lz.fit(remedy, data, seed=1, draws=DRAWS)
            show(f"**After remedy {number}.** {fit.answer()}", verdict(fit))
    return fit


def pymc_outline(story):
    """The random variables of a PyMC model, from its priors to its likelihood."""
    counts = {name: int(np.prod(shape)) for name, shape in story.eval_rv_shapes().items()}
    rows = [(f"`{rv.name}`", rv.owner.op._print_name[0], counts.get(rv.name, "observed")) for rv in story.basic_RVs]
    return pd.DataFrame(rows, columns=["variable", "distribution", "values"])


def prior_check(model, data, features):
    """For each {label: function of a table}, its values in tables drawn from the priors, and in the data."""
    tree = lz.prior_predictive(model, data, draws=size(300, 10), seed=1)
    made = tree["prior_predictive"].to_dataset().isel(chain=0)
    tables = [made.isel(draw=draw, drop=True).to_dataframe() for draw in range(made.sizes["draw"])]
    figure, each = panels(len(features), 2.2, squeeze=False)
    for axes, (label, feature) in zip(each[0], features.items()):
        with np.errstate(all="ignore"):
            values = np.array([feature(table) for table in tables])
        axes.hist(values[np.isfinite(values)], 30, color="0.75", label="from the priors")
        axes.axvline(feature(tree["observed_data"].to_dataset().to_dataframe()), color="C1", label="the data")
        axes.set(xlabel=label, ylabel="tables")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure
