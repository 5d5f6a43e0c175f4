"""One function a command. Results go to stdout, everything else to stderr."""

import inspect
import json
import multiprocessing
import sys
import textwrap
import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.cli.model_file import read_model, template
from latentzoo.core.model import Model
from latentzoo.data.frames import read_table
from latentzoo.errors import ConvergenceWarning, InputError
from latentzoo.models import registry
from latentzoo.output import csv_text, replacing, replacing_results, require_writable, write_csv, write_text
from latentzoo.results import fitting
from latentzoo.results.fitting import Fit
from latentzoo.results.page import cell_text, with_labels

NOT_CONVERGED = 3
SHOWN = 12


def demo(options: Namespace) -> int:
    simulation = registry.simulate(options.model, seed=options.seed)
    found = _fit_and_write(simulation.model, simulation.data, options, inputs=[])
    summary = found.summary()
    # The model's errors put the truth under the fit's own labels, which matters where factors have no fixed order.
    errors = found.model.errors(found.result, simulation.truth)
    offsets = [
        np.ravel(errors[str(name)].mean(axis=0) if name in errors else np.full(variable.shape[2:], np.nan))
        for name, variable in found.result.posterior.filter_by_attrs(in_summary=1).items()
    ]
    summary.insert(0, "truth", (summary["mean"] - np.concatenate(offsets)).round(10))
    return _show(found, summary.dropna(subset="truth"), options.out)


def fit(options: Namespace) -> int:
    model, frame = read_model(options.model), _data(options)
    found = _fit_and_write(model, frame, options, inputs=[options.model, options.data])
    return _show(found, found.summary(), options.out)


def predict(options: Namespace) -> int:
    if (options.data is None) == (options.steps is None):
        raise InputError("`predict` needs either a data file or --steps.")
    _spare([path for path in (options.fit, options.data) if path], [options.out])
    found = fitting.load(options.fit)
    frame = _data(options) if options.data else found.future_rows(options.steps)
    predictions, scores = found.predict(frame), found.scores(frame)
    for note in predictions.attrs["notes"]:
        print(note, file=sys.stderr)
    # The id and the times come first in both, and each factor has four columns.
    rows = pd.concat([scores, predictions.iloc[:, predictions.shape[1] % 4 :]], axis=1)
    _emit(csv_text(_numbered(rows)), options.out)
    return _status(found)


def discover(options: Namespace) -> int:
    from latentzoo.estimators import discovery

    names = ["fit.nc", "model.toml", "report.html", *(f"{name}.csv" for name in discovery.Discovery.tables)]
    _spare([options.data], [options.out / name for name in names])
    settings = {
        name: getattr(options, name)
        for name in ("observed", "measured", "covariates", "required", "forbidden", "max_hidden", "seed")
    }
    codes: dict[str, list[str]] = {
        column: text.split(",") if text else [] for column, _, text in (x.rpartition("=") for x in options.missing)
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = discovery.discover(_data(options), **settings, missing=codes)
    with replacing_results(options.out, keep=[options.data]) as folder:
        for name in found.tables:
            write_csv(found.table(name), folder / f"{name}.csv", index=False)
        if found.best:
            found.best.save(folder / "fit.nc")
            write_text(template(found.best.model), folder / "model.toml")
        found.report(folder / "report.html")
    print(found, f"Wrote the results to {options.out}. Start with report.html.", sep="\n\n")
    return _status(found.best) if found.best else 0


def calibrate(options: Namespace) -> int:
    from latentzoo.results.figures import png
    from latentzoo.studies import calibration

    model, frame, out = read_model(options.model), _data(options), options.out
    _spare([options.data], [out and out / "calibration.csv"])
    with _workers(options.scheduler) as executor:
        settings = {"replicates": options.replicates, "seed": options.seed, "folder": out and out / "replicates"}
        found = calibration.calibrate(model, frame, executor=executor, **settings)
    if out:
        write_csv(found.table(), out / "calibration.csv")
        with replacing(out / "calibration.png") as path:
            path.write_bytes(png(found.plot()))
    print(found)
    return 0 if found.ok else NOT_CONVERGED


@contextmanager
def _workers(scheduler: str | None) -> Iterator[Executor]:
    if scheduler is None:
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            yield pool
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs the `dask` extra, or `pip install distributed`.") from error
    with Client(scheduler) as client:
        yield client.get_executor(pure=False)


def models(options: Namespace) -> int:
    for name in registry.MODELS:
        print(f"{name:<26}{(inspect.getdoc(registry.model_class(name)) or '').splitlines()[0]}")
    return 0


def init(options: Namespace) -> int:
    if options.out and options.out.exists():
        raise InputError(f"{options.out} exists already. Choose another name, or delete it first.")
    _emit(template(registry.simulate(options.model, seed=1).model), options.out)
    return 0


def simulate(options: Namespace) -> int:
    sizes: dict[str, Any] = {} if options.n is None else {"n": options.n}
    for setting in options.set:
        name, _, text = setting.partition("=")
        sizes[name] = text
        with suppress(json.JSONDecodeError):
            sizes[name] = json.loads(text)
    _emit(csv_text(registry.simulate(options.model, seed=options.seed, **sizes).data, index=False), options.out)
    return 0


def report(options: Namespace) -> int:
    path = options.out or options.fit.with_name("report.html")
    _spare([options.fit], [path])
    found = fitting.load(options.fit)
    found.report(path)
    print(path)
    return _status(found)


def _data(options: Namespace) -> pd.DataFrame:
    return read_table(options.data, options.sheet, options.encoding)


def _fit_and_write(model: Model, frame: pd.DataFrame, options: Namespace, inputs: list[Path]) -> Fit:
    names = ["fit.nc", "report.html", *(f"{name}.csv" for name in ["summary", "scores", *model.tables()])]
    if options.out.exists() and not options.out.is_dir():
        raise InputError(f"--out must name a folder, and {options.out} is a file.")
    _spare(inputs, [options.out / name for name in names])
    settings = {name: getattr(options, name) for name in ("seed", "draws", "chains", "cores", "method")}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = fitting.fit(model, frame, **settings)
    with replacing_results(options.out, keep=inputs) as folder:
        found.save(folder / "fit.nc")
        write_csv(found.summary(), folder / "summary.csv")
        write_csv(_numbered(found.scores()), folder / "scores.csv")
        for name in found.tables:
            write_csv(with_labels(found.table(name)), folder / f"{name}.csv", index=False)
        found.report(folder / "report.html")
    return found


def _show(found: Fit, summary: pd.DataFrame, folder: Path) -> int:
    table = summary.filter(["truth", "mean", "sd", "lower", "upper"]).head(SHOWN)
    table = table.rename(columns={"lower": "lower 95%", "upper": "upper 95%"}).rename_axis(None)
    print(textwrap.fill(found.answer(), 100), table.to_string(float_format=cell_text), sep="\n\n")
    if len(summary) > SHOWN:
        print(f"... and {len(summary) - SHOWN} more in summary.csv")
    print("", *(textwrap.fill(str(f), 100, subsequent_indent="     ") for f in found.check()), sep="\n")
    print(f"\nWrote the results to {folder}. Start with report.html.")
    return _status(found)


def _status(found: Fit) -> int:
    if found.converged:
        return 0
    print("latentzoo: the fit has not converged, so do not rely on these results.", file=sys.stderr)
    return NOT_CONVERGED


def _numbered(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.set_axis(pd.RangeIndex(1, len(rows) + 1, name="row"))


def _emit(text: str, path: Path | None) -> None:
    if path:
        write_text(text, path)
    else:
        sys.stdout.write(text)


def _spare(inputs: Iterable[Path], outputs: Iterable[Path | None]) -> None:
    """Before any work, make sure that the outputs can be written and are not the inputs."""
    read = {path.resolve() for path in inputs}
    for path in outputs:
        if path and path.resolve() in read:
            raise InputError(f"The results would overwrite the input {path}. Choose another --out.")
        try:
            if path:
                require_writable(path.parent)
        except OSError as error:
            raise InputError(
                f"Nothing can be written in {path and path.parent} ({error.strerror}). Choose another --out."
            ) from error
