"""FunctionalFactors' own checks."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from latentzoo.core.records import Finding, Result, points, thin
from latentzoo.errors import listing
from latentzoo.identification import support
from latentzoo.models.functional_factors import basis, links, results
from latentzoo.models.functional_factors.design import Design
from latentzoo.numerics.mixing import chain_diagnostics, shortfall
from latentzoo.priors import Prior

if TYPE_CHECKING:
    from latentzoo.models.functional_factors import FunctionalFactors

DUPLICATE = 0.9
LEAST_EXPLAINED = 0.5
FEW = 3
STEADY = 0.97
STRAIGHT = Prior("LogNormal", mu=-4, sigma=0.3)
# In sds of the prior's innovations.
JUMP = 4.5


def checks(model: FunctionalFactors, result: Result[FunctionalFactors, Design]) -> list[Finding]:
    return [check(result) for check in (_basis, _stretches, _jumps, _duplicates, _follows_time, _unexplained, _support)]


def _basis(result: Result[FunctionalFactors, Design]) -> Finding:
    design = result.design
    omitted, reaches = basis.use(result.model, design, result.data, result.draws)
    reach, boundary = max(zip(reaches, design.boundaries), key=lambda pair: pair[0] - pair[1])
    if reach + basis.LEAST_ROOM / 2 > boundary:
        message = (
            f"The factors reach {reach:.1f} sds, at the edge of the links' interval. Look for outliers, or "
            "take logarithms."
        )
        return Finding("basis", False, message)
    if (rough := omitted > 1.25 * basis.MOST_OMITTED).any():
        message = (
            f"The links of {listing(np.array(design.channels.names)[rough])} are rougher than the largest basis can "
            'follow, and come out too smooth. Transform those channels, or try link="index".'
        )
        return Finding("basis", False, message)
    message = (
        f"A finer basis would explain at most {omitted.max():.0%} of a channel's noise variance, and its "
        f"interval (±{boundary:.1f}) holds the factors (±{reach:.1f})."
    )
    return Finding("basis", True, message)


def _name_stretches(result: Result[FunctionalFactors, Design], flags: np.ndarray) -> list[str]:
    """Runs of flagged rows, from shape (sorted rows, factors)."""
    model = result.model
    rows = result.data.iloc[result.design.series(model, result.data).order]
    when, found = rows[model.time].astype(str).to_numpy(), []
    for name, own in zip(result.design.factors, flags.T):
        for start, end in np.flatnonzero(np.diff(own, prepend=False, append=False)).reshape(-1, 2):
            who = f" of {rows[model.subject].iloc[start]}" if model.subject else ""
            found.append(f"{name}{who} at {' to '.join(dict.fromkeys([when[start], when[end - 1]]))}")
    return found


def _stretches(result: Result[FunctionalFactors, Design]) -> Finding:
    """Where the chains disagree by more than chance allows among so many values."""
    order = result.design.series(result.model, result.data).order
    stretches = _name_stretches(result, shortfall(chain_diagnostics(result.posterior[["path"]])["path"])[order] > 2)
    if not stretches:
        return Finding("doubtful stretches", True, "The chains agree on the paths at all times.")
    message = f"The chains disagree on {listing(stretches, 5)}. Do not rely on the scores there."
    return Finding("doubtful stretches", False, message)


def _jumps(result: Result[FunctionalFactors, Design]) -> Finding:
    """All chains can share a stretch that sits on the wrong branch of the links. It shows as a jump at its ends."""
    series, steps = result.design.series(result.model, result.data), []
    for point in points(thin(result.draws, 20)):
        paths = point["paths"] - links.prior_means(series, point)
        steps.append([root @ path for root, path in zip(links.prior_roots(series, point), paths.T)])
    jumps = _name_stretches(result, abs(np.mean(steps, axis=0)).T > JUMP)
    if not jumps:
        return Finding("jumps", True, "No path jumps further than its process would.")
    mean = {name: x.mean(axis=0) for name, x in thin(result.draws, 50).items()}
    slopes, q = links.slopes(result.design, mean, mean["paths"]), result.design.q
    is_monotone = (abs(np.sign(slopes).mean(axis=0)) == 1) & (
        results.channels(result)["explained"] > LEAST_EXPLAINED
    ).to_numpy()[:, None]
    if (is_monotone & q).any(axis=0).all():
        return Finding.note(
            "jumps", f"These paths jump: {listing(jumps, 5)}. Monotone channels show that the jumps are real."
        )
    message = (
        f"These paths jump: {listing(jumps, 5)}. Unless the process really did, the stretch beside a jump may be on "
        "the wrong branch of a link that is not monotone. More channels of that factor alone would settle it."
    )
    return Finding("jumps", False, message)


def _duplicates(result: Result[FunctionalFactors, Design]) -> Finding:
    names = result.design.factors
    correlation = pd.DataFrame(result.draws["paths"].mean(axis=0)).corr("spearman").to_numpy()
    pairs = [
        f"{names[a]} and {names[b]} ({correlation[a, b]:.2f})"
        for a, b in np.argwhere(np.triu(abs(correlation) > DUPLICATE, 1))
    ]
    if not pairs:
        return Finding("duplicate factors", True, "No two factors follow nearly the same path.")
    message = (
        f"Nearly the same path, by rank correlation: {'; '.join(pairs)}. Channels that follow one factor may have "
        "captured the other. Move them in `factors`, or merge the two."
    )
    return Finding("duplicate factors", False, message)


def _follows_time(result: Result[FunctionalFactors, Design]) -> Finding:
    """Any smooth series is a curve of time. So a factor that only rises can explain channels that share nothing."""
    design, model = result.design, result.model
    series, paths = design.series(model, result.data), pd.DataFrame(result.draws["paths"].mean(axis=0))
    values, explained = pd.DataFrame(series.values), results.channels(result)["explained"].to_numpy()
    is_own = design.q & (design.q.sum(axis=1) == 1)[:, None] & (explained > LEAST_EXPLAINED)[:, None]
    found = [
        name
        for k, name in enumerate(design.factors)
        if abs(paths[k].corr(pd.Series(series.time), "spearman")) > STEADY
        and (values.corrwith(paths[k], method="spearman") ** 2 < explained / 2)[is_own[:, k]].any()
    ]
    if not found:
        return Finding("follows time", True, "No factor is merely time, bent by its links to fit each channel.")
    message = (
        f"{listing(found)} only rises or falls with time, and links that turn back trace each channel's own course. "
        "That fits any smooth series, and says nothing of what they share."
    )
    remedy = model.amended(priors={**model.priors, "link_amplitude": STRAIGHT})
    return Finding("follows time", False, message, remedy=remedy)


def _unexplained(result: Result[FunctionalFactors, Design]) -> Finding:
    explained = results.channels(result)["explained"].sort_values()
    if explained.min() >= LEAST_EXPLAINED:
        return Finding(
            "unexplained channels",
            True,
            f"The factors explain at least {explained.min():.0%} of each channel.",
        )
    poor = listing(f"{name} ({share:.0%})" for name, share in explained[explained < LEAST_EXPLAINED].items())
    message = (
        f"Their own factors explain little of {poor}. They are mostly noise, or their factors follow other "
        "channels: check `factors`."
    )
    remedy = result.model.without(list(explained.index[explained < LEAST_EXPLAINED]))
    is_clear = explained[result.design.channels.names].to_numpy() >= LEAST_EXPLAINED
    if remedy is None and (is_clear @ (1 * result.design.q)).min() >= 2:
        return Finding.note("unexplained channels", f"{message} Each factor has two other channels that hold it.")
    return Finding("unexplained channels", False, message, remedy=remedy)


def _support(result: Result[FunctionalFactors, Design]) -> Finding:
    few = np.array(result.design.factors)[support(result.design.q) < FEW]
    if not len(few):
        return Finding("identification", True, f"Theorem 1 holds, and each factor rests on at least {FEW} channels.")
    message = (
        f"{listing(few)} rest on fewer than {FEW} channels, while Theorem 1 needs many. Expect the priors to "
        "matter; add channels."
    )
    return Finding("identification", False, message)
