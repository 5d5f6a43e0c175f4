"""Direct tests that a fitted graph's sources are independent, which keep their power in heavy tails."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from latentzoo.identification.graphs import ZERO

DEGREE = 4
MOST_ROWS = 20_000


class Test(NamedTuple):
    columns: tuple[int, ...]
    p_value: float
    """NaN if these columns have so many sources that none can be set apart."""


class _Combination(NamedTuple):
    """A column less as much of the `helpers` as takes the sources `without` out of it."""

    column: int
    helpers: tuple[int, ...]
    without: tuple[int, ...]

    def weights(self, mixing: np.ndarray) -> np.ndarray:
        weights, lacks = np.eye(len(mixing))[self.column], mixing[:, list(self.without)]
        weights[list(self.helpers)] = -np.linalg.lstsq(lacks[list(self.helpers)].T, lacks[self.column])[0]
        return weights


def tests(values: np.ndarray, generic: np.ndarray, mixings: np.ndarray, given: Sequence[int]) -> list[Test]:
    """`mixings` are draws of the (columns, sources) matrix, whose pattern is `generic`'s. `given` may correlate."""
    values = values[np.lexsort(values.T)[:: -(-len(values) // MOST_ROWS)]]
    pairs = [pair for pair in _disjoint_pairs(generic) if not {pair[0].column, pair[1].column} <= set(given)]
    scores = {
        each: [polynomials_of_ranks(values @ each.weights(mixing)) for mixing in mixings]
        for each in {each for pair in pairs for each in pair}
    }
    found = []
    for one, other in pairs:
        statistics = np.array([(a.T @ b).ravel() for a, b in zip(scores[one], scores[other])]) * len(values) ** 0.5
        found.append(Test((one.column, other.column), _p_value(statistics, len(one.helpers) + len(other.helpers))))

    support = abs(generic) > ZERO
    count, labels = connected_components(support @ support.T)
    for members in (np.flatnonzero(labels == label) for label in range(count)):
        if len(members) > 1 and not any(set(test.columns) <= set(members) for test in found):
            sources = np.flatnonzero(support[members].any(axis=0))
            testable = len(members) == 2 and len(sources) == 3
            p_value = _three_sources(values[:, members], mixings[:, members[:, None], sources]) if testable else np.nan
            found.append(Test(tuple(members), p_value))
    return found


def _disjoint_pairs(generic: np.ndarray) -> Iterator[tuple[_Combination, _Combination]]:
    """For two columns, combinations that keep each one's own noise, share no source, and have as few as they can."""

    def sources(combination: _Combination) -> list[int]:
        return np.flatnonzero(abs(combination.weights(generic) @ generic) > ZERO).tolist()

    def purest(column: int, without: list[int]) -> _Combination | None:
        def works(combination: _Combination) -> bool:
            left = sources(combination)
            return column in left and not set(left) & set(combination.without)

        found = _Combination(column, tuple(j for j in range(len(generic)) if j != column), tuple(without))
        if not works(found):
            return None
        for source in range(generic.shape[1]):
            purer = found._replace(without=tuple(sorted({*found.without, source})))
            found = purer if works(purer) else found
        needed = abs(found.weights(generic)) > ZERO
        return found._replace(helpers=tuple(j for j in found.helpers if needed[j]))

    for i, j in combinations(range(len(generic)), 2):
        trials = [
            (purest(a, []) if pure else _Combination(a, (), ()), b) for pure in (1, 0) for a, b in [(i, j), (j, i)]
        ]
        for first, column in trials:
            if first and (other := purest(column, sources(first))):
                yield purest(first.column, sources(other)) or first, other
                break


def polynomials_of_ranks(values: np.ndarray) -> np.ndarray:
    """Orthonormal ones, which are Legendre's if there are no ties."""
    ranks = pd.Series(values).rank(pct=True).to_numpy()
    powers = np.vander(ranks - 0.5, min(DEGREE + 1, pd.Series(ranks).nunique()), increasing=True)
    return powers @ np.linalg.inv(np.linalg.cholesky(powers.T @ powers)).T[:, 1:]


def _p_value(statistics: np.ndarray, estimated: int) -> float:
    """`statistics` (draws, size) would be standard normal at the true weights, of which `estimated` are in doubt."""
    center = statistics.mean(axis=0)
    _, spread, axes = np.linalg.svd((statistics - center) / len(statistics) ** 0.5, full_matrices=False)
    doubt = spread[:estimated, None] * axes[:estimated]
    return float(chdtrc(len(center), center @ np.linalg.solve(np.eye(len(center)) + doubt.T @ doubt, center)))


def _three_sources(values: np.ndarray, mixings: np.ndarray) -> float:
    """Two columns with three sources have no two combinations that are independent, but three that lack a source each.

    So their log characteristic function is a sum of three ridge functions, and its alternating sum around any hexagon
    whose sides run along those ridges is zero.
    """
    sides = np.array([[1, 0], [0, 1], [-1, -1]])
    corners = np.vstack([np.zeros(2), sides])[:, None] + np.vstack([sides, -sides])
    signs = np.repeat([1, -1], 3)

    def frequencies(mixing: np.ndarray) -> np.ndarray:
        ridges = mixing[::-1] * [[1], [-1]]
        steps = (ridges * np.cross(*ridges))[:, :2].T
        return corners @ steps / np.std(values @ steps.T)

    def waves(points: np.ndarray) -> np.ndarray:
        distinct, place = np.unique(points.reshape(-1, 2).round(12), axis=0, return_inverse=True)
        return np.exp(1j * distinct @ values.T)[place.reshape(points.shape[:-1])]

    def parts(hexagons: np.ndarray) -> np.ndarray:
        """The first hexagon is centred at zero, so its real part vanishes."""
        return np.concatenate([hexagons.real[1:], hexagons.imag])

    # The highest frequency at which the function is still well measured everywhere on the hexagons.
    reach = 4.0
    while abs(waves(reach * frequencies(mixings[0])).mean(axis=-1)).min() < 0.2:
        reach /= 1.25
    influences, statistics = [], []
    for scale in (reach, reach / 2):
        each = waves(scale * frequencies(mixings[0]))
        influences.append(parts(np.einsum("c,hcn->hn", signs, each / each.mean(axis=-1, keepdims=True))))
        means = (waves(scale * frequencies(mixing)).mean(axis=-1) for mixing in mixings)
        statistics.append([parts(np.log(np.prod(mean**signs, axis=1))) for mean in means])
    variance = np.cov(np.vstack(influences)) / len(values)
    whitener = np.linalg.inv(np.linalg.cholesky(variance + 0.01 * np.diag(np.diag(variance)))).T
    return _p_value(np.hstack(statistics) @ whitener, 2)
