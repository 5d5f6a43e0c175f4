"""What covariances identify, and the path model with the fewest assumptions that identifies it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from latentzoo.identification.equivalence import effects
from latentzoo.identification.graphs import Graph
from latentzoo.models.causal_graph.layout import Layout, PathModel

# The imaginary part of f(x + STEP i) is STEP times the derivative, to rounding error.
STEP = 1e-20


def path_model(graph: Graph, relaxed: Sequence[int] = ()) -> PathModel:
    """The `relaxed` hidden variables give way to free correlations among their children. Observed roots correlate."""
    size, edges = graph.columns, graph.edges.copy()
    children = edges[:size, list(relaxed)]
    edges[:, list(relaxed)] = False
    parentless = ~graph.measured & ~edges[:size].any(axis=1)
    confounded = children[:, children[~parentless].any(axis=0)].any(axis=1)
    shared = np.column_stack([parentless & ~confounded & edges[:, :size].any(axis=0), children])
    return PathModel.of(edges, Layout.of(graph.edges, graph.measured).errors, shared @ shared.T)


def generic(paths: PathModel) -> np.ndarray:
    """Parameters in general position, so that whatever vanishes does so for the graph's sake."""
    flat = np.random.default_rng(0).uniform(0.5, 1.0, paths.size)
    paths.point(flat)["noise_coef_raw"] *= 0.3
    return flat


def identified(paths: PathModel, absent: np.ndarray | None = None) -> np.ndarray:
    """Shape (kinds, effect, cause) over all variables: whether no change of the parameters moves an effect without
    moving a covariance. `absent` marks edges whose weights happen to be zero.
    """
    at = generic(paths)
    if absent is not None:
        at[np.flatnonzero(absent)] = 0
    point = paths.point(at + STEP * 1j * np.eye(len(at)))
    slopes = effects(paths.layout.weights(point["weight_raw"]), paths.layout.sizes[1]).imag / STEP
    return np.all(abs(np.tensordot(_flat_directions(paths, at), slopes, (0, 0))) < 1e-6, axis=0)


def _flat_directions(paths: PathModel, at: np.ndarray) -> np.ndarray:
    """(parameters, directions): the changes that move no covariance."""
    slopes = paths.covariances(paths.point(at + STEP * 1j * np.eye(len(at)))).seen.imag / STEP
    directions, strengths, _ = np.linalg.svd(slopes.reshape(len(at), -1))
    return directions[:, np.sum(strengths > 1e-10 * strengths[0]) :]


def weakest(graph: Graph, doubtful: Sequence[int] = ()) -> PathModel:
    """The path model that identifies the same effects of columns, and has no parameter that it cannot identify.

    A hidden variable whose own effects are not identified, or are `doubtful`, is relaxed if that costs no effect.
    """
    size, known = graph.columns, identified(path_model(graph))
    relaxed: list[int] = []
    for h in range(size, len(graph.edges)):
        if h in doubtful or not known[0, graph.edges[:, h], h].all():
            still = identified(path_model(graph, [*relaxed, h]))
            relaxed += [h] * bool(np.all(still[:, :size, :size] >= known[:, :size, :size]))
    paths = path_model(graph, relaxed)
    # An identified effect is a function of the covariances, so any model that spans the same ones gives the same value.
    while spare := _flat_directions(paths, generic(paths)).shape[1]:
        smaller = (each for each in _without_one(paths) if _flat_directions(each, generic(each)).shape[1] < spare)
        if (found := next(smaller, None)) is None:
            break
        paths = found
    return paths


def _without_one(paths: PathModel) -> Iterator[PathModel]:
    layout = paths.layout
    for k in range(len(layout.errors)):
        yield replace(paths, layout=layout._replace(errors=np.delete(layout.errors, k)))
    for k in reversed(range(len(paths.pairs))):
        yield replace(paths, pairs=np.delete(paths.pairs, k, axis=0))
    for k in np.argsort(-layout.edges[:, 1], kind="stable"):
        yield replace(paths, layout=layout._replace(edges=np.delete(layout.edges, k, axis=0)))
