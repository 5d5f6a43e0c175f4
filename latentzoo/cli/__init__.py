"""The command line. This module only parses, so that `--help` imports nothing heavy."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path

from latentzoo import __version__
from latentzoo.data import formats
from latentzoo.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if arguments is None:
        # Imports make a million objects and no garbage. Collecting meanwhile, and at exit, costs a second.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        from latentzoo.cli import commands

        return getattr(commands, options.command)(options)
    except BrokenPipeError:
        return 0
    except (InputError, OSError) as error:
        print(f"latentzoo: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("latentzoo: interrupted. Earlier results are unchanged.", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="latentzoo",
        description="Bayesian latent-variable and measurement-error models.",
        epilog="Exit status: 0 fine, 2 bad input, 3 results written but not converged.",
    )
    parser.add_argument("--version", action="version", version=f"latentzoo {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=text)

    demo = command("demo", "simulate, fit, check and report, with the estimates beside the truth")
    demo.add_argument("model", nargs="?", default="ideal-point", help="see `latentzoo models`")
    demo.add_argument("--out", type=Path, default=Path("latentzoo-demo"), metavar="DIR")
    _sampling(demo, seed=1)

    fit = command("fit", "fit a model file to a data file")
    fit.add_argument("model", type=Path, metavar="MODEL.toml", help="`latentzoo init` writes one")
    _data(fit)
    fit.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the results")
    _sampling(fit, seed=None)

    predict = command("predict", "scores and predictions for the rows of a data file, or a forecast")
    predict.add_argument("fit", type=Path, metavar="FIT.nc")
    _data(predict, optional=True)
    predict.add_argument("--steps", type=int, help="instead of a data file, forecast so many steps of a time series")
    predict.add_argument("--out", type=Path, metavar="FILE", help="a CSV file; by default standard output")

    discover = command("discover", "search for the causal graphs that fit a data file")
    _data(discover)
    for name, text in {
        "observed": "columns without measurement error",
        "measured": "columns with measurement error",
        "covariates": "columns to adjust for",
        "required": "edges such as 'x -> y' that every graph has",
        "forbidden": "edges that no graph has",
    }.items():
        discover.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar="NAME", help=text)
    discover.add_argument(
        "--missing", action="append", default=[], metavar="COLUMN=CODES", help="such as 'q*=8,9'; 'age=' for none"
    )
    discover.add_argument("--max-hidden", type=int, default=1, help="the most hidden causes; by default 1")
    discover.add_argument("--seed", type=int)
    discover.add_argument("--out", type=Path, required=True, metavar="DIR")

    calibrate = command("calibrate", "simulation-based calibration of a model file, at the design of a data file")
    calibrate.add_argument("model", type=Path, metavar="MODEL.toml")
    _data(calibrate)
    calibrate.add_argument("--replicates", type=int, default=200)
    calibrate.add_argument("--seed", type=int, default=0)
    calibrate.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster; by default this machine's cores")
    calibrate.add_argument("--out", type=Path, metavar="DIR", help="for a table, a plot, and replicates to resume from")

    command("models", "list the models")

    init = command("init", "write a model file to start from")
    init.add_argument("model", help="see `latentzoo models`")
    init.add_argument("--out", type=Path, metavar="FILE", help="by default standard output")

    simulate = command("simulate", "write data that suit the model file from `init`")
    simulate.add_argument("model", help="see `latentzoo models`")
    simulate.add_argument("--n", type=int, help="the number of rows")
    simulate.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="any other setting")
    simulate.add_argument("--seed", type=int)
    simulate.add_argument("--out", type=Path, metavar="FILE", help="a CSV file; by default standard output")

    report = command("report", "write the report of a saved fit")
    report.add_argument("fit", type=Path, metavar="FIT.nc")
    report.add_argument("--out", type=Path, metavar="FILE", help="by default report.html beside the fit")
    return parser


def _data(parser: argparse.ArgumentParser, optional: bool = False) -> None:
    parser.add_argument("data", type=Path, nargs="?" if optional else None, metavar="DATA", help=formats.described())
    parser.add_argument("--encoding", help="of a text file, such as cp1252; by default UTF-8")
    parser.add_argument("--sheet", help="which sheet of a workbook")


def _sampling(parser: argparse.ArgumentParser, seed: int | None) -> None:
    parser.add_argument("--seed", type=int, default=seed, help="fixes every random stage")
    parser.add_argument("--draws", type=int, help="a chain; by default 1,000, and more if needed")
    parser.add_argument("--chains", type=int, default=4)
    parser.add_argument("--cores", type=int, help="by default all")
    parser.add_argument("--method", choices=["nuts", "laplace"], default="nuts", help="laplace is a quick look")
