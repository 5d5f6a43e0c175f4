"""Which of several fits predicts best, and how much one fit owes to its priors."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.core.records import Point, Result, cell_labels, points, thin
from latentzoo.diagnostics.groups import MOST_VALUES, with_groups
from latentzoo.errors import InputError, listing
from latentzoo.inference.engine import Settings, run

FOLDS = 3
BLOCK = 4
_SERIES = "held-out blocks of time"


def compare(fits: Mapping[str, Any]) -> pd.DataFrame:
    """The expected log predictive density of fits to the same cells, best first.

    Rows are left out one at a time by Pareto-smoothed importance sampling, with their latents integrated
    out; `unreliable_rows` counts those for which that fails. Time series are refitted with blocks held out.

    Args:
        fits: Two or more, by name.

    Returns:
        For each fit, `elpd` and its `difference` from the best, with their standard errors.

    Raises:
        InputError: If the fits do not model the same cells.
    """
    if len(fits) < 2:
        raise InputError("compare needs two or more fits, as {name: fit}.")
    tables = [_cells(found.result) for found in fits.values()]
    for name, table in zip(fits, tables):
        alike = table.shape == tables[0].shape and table.columns.equals(tables[0].columns)
        if not (alike and np.allclose(table, tables[0], equal_nan=True)):
            raise InputError(f"The fit {name!r} models other cells than the first. Fit the same columns and rows.")
    results = [_comparable(found.result, [other.result for other in fits.values()]) for found in fits.values()]
    offered = [_scores(result) for result in results]
    scored = next((name for name in offered[0] if all(name in others for others in offered)), None)
    if scored is None:
        kinds = listing(dict.fromkeys(list(scores)[-1] for scores in offered))
        raise InputError(f"These fits are scored on different things, so they do not compare: {kinds}.")
    each = {
        name: _blocks(result) if scored == _SERIES else _loo(result, scores[scored])
        for name, result, scores in zip(fits, results, offered)
    }
    best = max((rows for rows, _ in each.values()), key=np.sum)
    rows = {
        name: (
            own.sum(),
            own.std() * len(own) ** 0.5,
            (own - best).sum(),
            (own - best).std() * len(own) ** 0.5,
            unreliable,
        )
        for name, (own, unreliable) in each.items()
    }
    columns = ["elpd", "se", "difference", "difference_se", "unreliable_rows"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).sort_values("elpd", ascending=False)


def sensitivity(result: Result) -> pd.DataFrame:
    """ArviZ's power-scaling of the priors and the likelihood, for the headline quantity."""
    import arviz as az

    tree = with_groups(result.as_sampled(), ["log_likelihood", "log_prior"])
    with _quietly():
        return az.psense_summary(tree, var_names=[next(iter(result.posterior))])


def prior_sensitivity(result: Result) -> pd.DataFrame:
    """How far each headline value's posterior moves if the priors count a little more. Above 0.05, they matter."""
    import arviz as az

    name = next(iter(result.posterior))
    with _quietly():
        distance = (
            az.psense(with_groups(result.as_sampled(), ["log_prior"]), var_names=[name], group="prior")[name]
            .to_numpy()
            .ravel()
        )
    return pd.DataFrame({"quantity": cell_labels(result.posterior[name]), "sensitivity": distance})


@contextmanager
def _quietly() -> Iterator[None]:
    """ArviZ's power-scaling uses a name that xarray deprecates, and divides 0 by 0 for a value that is fixed."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning), np.errstate(invalid="ignore"):
        yield


def _comparable(result: Result, others: list[Result]) -> Result:
    model = result.model.for_comparison(result, others)
    return (result if model is result.model else run(model, result.data, Settings(result.seed)).result).as_sampled()


def _scores(result: Result) -> Mapping[str, Any]:
    if any(role == "time" for _, role in result.model.roles()):
        return {_SERIES: None}
    predictive = result.model.predictive(result.design, result.data)
    return predictive.scores or {"rows": predictive.log_likelihood}


def _cells(result: Result) -> pd.DataFrame:
    predictive = result.model.predictive(result.design, result.data)
    return pd.DataFrame(predictive.observed, columns=predictive.columns).sort_index(axis=1)


def _loo(result: Result, rows: Callable[[Point], np.ndarray]) -> tuple[np.ndarray, int]:
    import arviz as az

    sample = points(thin(result.draws, int(np.clip(MOST_VALUES // len(result.data), 100, 1000))))
    values, scores = np.array([rows(point) for point in sample]), np.zeros(len(result.data))
    # A row without modelled cells has no weights to smooth, and scores 0.
    informative = np.ptp(values, axis=0) > 1e-9
    tree = az.from_dict({"posterior": {}, "log_likelihood": {"rows": values[None, :, informative]}})
    found = az.loo(tree, pointwise=True, reff=1.0)
    scores[informative] = found.elpd_i
    return scores, int((found.pareto_k > found.good_k).sum())


def _blocks(result: Result) -> tuple[np.ndarray, int]:
    """Each channel's blocks are held out in turn, at other times than its neighbour's. One score
    for each block of rows.
    """
    model, cells = result.model, _cells(result)
    keys = [name for role in ("subject", "time") for name, own in model.roles() if own == role]
    block = np.argsort(result.data.sort_values(keys).index) // BLOCK
    fold, scores = (block[:, None] + np.arange(cells.shape[1])) % FOLDS, np.zeros(len(cells))
    for held in range(FOLDS):
        rest = result.data.assign(**cells.mask(fold == held))
        predicted = model.predict(run(model, rest, Settings(result.seed, draws=200), result.design).result, None)
        sd = predicted[[f"{name}_sd" for name in cells]].to_numpy()
        density = -(((cells - predicted[cells.columns]) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))
        scores += np.nansum(density.where(fold == held), axis=1)
    return np.bincount(block, scores), 0
