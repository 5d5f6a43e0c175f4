"""What the benchmarks share: timing, effective draws, studies, rates and peers."""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
import timeit
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import binomtest
from threadpoolctl import threadpool_limits

import latentzoo as lz
from latentzoo.core.density import Density
from latentzoo.numerics.mixing import chain_diagnostics

HERE = Path(__file__).parent
RESULTS = HERE / "results"
DOCS = HERE.parent / "docs"
REFERENCE_DATA = None
SEEDS = (1, 2, 3)
CORES = os.cpu_count()
CHAINS = 4


class Absent(Exception):
    """A peer or a data set is not on this machine. The message says how to get it."""


def reference(name):
    if REFERENCE_DATA is None or not (REFERENCE_DATA / name).exists():
        raise Absent(f"pass --data with a folder that holds {name}; benchmarks/README.md says where it is from")
    return pd.read_csv(REFERENCE_DATA / name)


def r_script(name, package):
    loads = (
        shutil.which("Rscript")
        and not subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True).returncode
    )
    if not loads:
        raise Absent(f"{package} is not installed: apt-get install r-cran-{package.lower()}")
    return ["Rscript", str(HERE / "peers" / name)]


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def gradient_seconds(fit):
    return gradient_at_start(fit.model, fit.design, fit.result.data)


def gradient_at_start(model, design, data):
    density = Density(model.target(design, data, np.random.default_rng(0)))
    theta = density.flatten(density.target.starts[0])
    with threadpool_limits(1):
        return min(timeit.repeat(lambda: density(theta), number=5, repeat=20)) / 5


def command(*arguments, environment=None):
    """Wall seconds and peak megabytes of `latentzoo ARGUMENTS`."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "latentzoo", *map(str, arguments)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, env=os.environ | (environment or {}))
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{line} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def peak_megabytes():
    """Of this process alone, on Linux. `ru_maxrss` would start from the parent's."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def empty_caches(folder):
    return {"LATENTZOO_CACHE": f"{folder}/ours", "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor"}


@dataclass
class Sampled:
    """Draws by chain, draw and value, and the seconds that they took."""

    draws: dict
    seconds: float

    def __post_init__(self):
        self.flat = np.concatenate([np.reshape(x, (*x.shape[:2], -1)) for x in self.draws.values()], axis=-1)
        found = chain_diagnostics(xr.Dataset({"x": (("chain", "draw", "value"), self.flat)}))["x"].to_numpy()
        self.r_hat, self.ess = np.nanmax(found[0]), np.nanmin(found[1:])
        self.mean, self.sd = self.flat.mean(axis=(0, 1)), self.flat.std(axis=(0, 1))
        del self.flat, self.draws


def ours(model, data, names, **settings):
    """The whole `lz.fit` call for each seed, after one that loads the compiled function."""
    with warnings.catch_warnings(action="ignore", category=lz.ConvergenceWarning):
        lz.fit(model, data, seed=0, draws=20, **settings)
    runs = []
    for seed in SEEDS:
        fit, seconds = timed(lz.fit, model, data, seed=seed, **settings)
        runs.append(Sampled({name: fit.idata.posterior[name].to_numpy() for name in names}, seconds))
        # Our figure counts every reported quantity, not only those that the peer has too.
        runs[-1].ess = min(runs[-1].ess, fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None))
        print(f"latentzoo: {seconds:.2f} s, ESS {runs[-1].ess:.0f}, R-hat {runs[-1].r_hat:.3f}", file=sys.stderr)
    return runs


def _compiled(model, data, names):
    import nutpie

    return nutpie.compile_pymc_model(model.build(data), jitter_rvs=set(), var_names=names)


def plain_pymc(model, data, extract, names):
    """`model.build(data)` under nutpie, from the model's own good start. Compiling is not counted."""
    import nutpie

    compiled, runs = _compiled(model, data, names), []
    for seed in SEEDS[:1]:
        with threadpool_limits(1):
            trace, seconds = timed(
                nutpie.sample, compiled, chains=CHAINS, seed=seed, progress_bar=False, save_warmup=False
            )
        runs.append(Sampled(extract(trace.posterior), seconds))
        print(
            f"plain PyMC: {seconds:.0f} s, ESS {runs[-1].ess:.0f}, R-hat {runs[-1].r_hat:.3f}",
            file=sys.stderr,
        )
    return runs


def speed_table(runs):
    """`runs` maps a name to its runs, ours first. A peer with an R-hat above 1.1 gets no ratio."""
    rows, own = [], next(iter(runs.values()))
    for name, each in runs.items():
        if isinstance(each, Absent):
            rows.append({"": name, "seconds": str(each)})
            continue
        rate, r_hat = (
            np.median([run.ess / run.seconds for run in each]),
            np.median([run.r_hat for run in each]),
        )
        row = {
            "": name,
            "seconds": f"{np.median([run.seconds for run in each]):.2f}",
            "least ESS": f"{np.median([run.ess for run in each]):.0f}",
            "largest R-hat": f"{r_hat:.3f}",
            "ESS/s": f"{rate:,.0f}" if rate > 100 else f"{rate:.3g}",
        }
        if each is not own:
            ratio = np.median([run.ess / run.seconds for run in own]) / rate
            row["we are faster by"] = f"{ratio:.0f}x" if ratio > 10 else f"{ratio:.1f}x"
            if r_hat > 1.1:
                row["we are faster by"] = "peer did not converge"
            free = own[0].sd > 1e-12
            gaps = abs(np.mean([run.mean for run in each], axis=0) - own[0].mean)[free] / own[0].sd[free]
            row["gap in means, in sds (median, largest)"] = f"{np.median(gaps):.2f}, {gaps.max():.2f}"
        rows.append(row)
    return markdown(rows)


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Absent as reason:
        return reason


@cache
def workers():
    return ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"), partial(threadpool_limits, 1))


def study(name, task, replicates, seed=0):
    """Finished replicates stay in benchmarks/results, so that a rerun resumes. Delete it to start afresh."""
    found = lz.run_study(task, replicates, seed=seed, executor=workers(), folder=RESULTS / name, name=name)
    if found.failed:
        print(found.table["error"].value_counts().to_string(), file=sys.stderr)
    return found.table


def singly(tasks):
    """Each named task as a study of one replicate. A study would run that in this process, so it is sent elsewhere."""
    pool = workers()
    with ThreadPoolExecutor(CORES) as waiting:
        return list(
            waiting.map(lambda name: study(name, lambda seed: pool.submit(tasks[name], seed).result(), 1), tasks)
        )


def quiet_fit(model, data, seed, **settings):
    with warnings.catch_warnings(action="ignore", category=lz.ConvergenceWarning):
        return lz.fit(model, data, seed=seed, **{"cores": 1, **settings})


def rate(hits, total=None):
    """A count with its exact 95% interval. A failed replicate counts as a miss."""
    if total is None:
        hits, total = sum(hit is True or hit is np.True_ for hit in hits), len(hits)
    low, high = binomtest(int(hits), int(total)).proportion_ci()
    return f"{int(hits)}/{int(total)} ({low:.0%} to {high:.0%})"


def pooled_rate(shares):
    """The mean of per-replicate shares. Cells of one data set are dependent, so the error is over replicates."""
    shares = np.nan_to_num(np.asarray(shares, dtype=float))
    return f"{shares.mean():.1%} ± {100 * shares.std(ddof=1) / np.sqrt(len(shares)):.1f}"


def with_error(values):
    """A mean and its Monte Carlo standard error."""
    return f"{np.mean(values):.4f} ± {np.std(values, ddof=1) / np.sqrt(len(values)):.4f}"


def markdown(rows):
    table = pd.DataFrame(rows).fillna("").astype(str)
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def outcome(fit):
    """How a fit to real data went, and the first sentence of each problem."""
    how = f"{fit.idata.posterior.sizes['draw']:,} draws a chain. {fit.check()['convergence'].message}"
    return "\n".join([how, "", *problems(fit)]).rstrip()


def problems(found):
    return [f"- {f.name}: {f.message.split('. ')[0].rstrip('.')}." for f in found.check().problems]


def errors(draws):
    """For a study's replicate: from draws less the truth, each quantity's mean error and the share covered."""
    found = {}
    for name, x in draws.items():
        lower, upper = np.quantile(x, [0.025, 0.975], axis=0)
        found[name] = {"error": np.ravel(x.mean(axis=0)).tolist(), "covered": float(np.mean((lower < 0) & (upper > 0)))}
    return found


def error_table(name, studies):
    """`studies` maps a title to a task, which returns `errors` and `converged`, and a number of replicates."""
    rows = []
    for title, (task, replicates) in studies.items():
        table = study(f"{name}-{re.sub(r'[^a-z0-9]+', '-', title.lower())}", task, replicates)
        first = {"": title, "converged": rate(table["converged"])}
        for quantity, own in table.items():
            if isinstance(own.dropna().iloc[:1].squeeze(), dict):
                each = np.array([x["error"] for x in own.dropna()])
                worst = np.argmax(abs(each.mean(axis=0)) / (each.std(axis=0) + 1e-300))
                covered = pooled_rate([x["covered"] for x in own.dropna()])
                rows.append(
                    first
                    | {"quantity": quantity, "bias (the clearest)": with_error(each[:, worst]), "covered": covered}
                )
                first = {}
    return markdown(rows)
