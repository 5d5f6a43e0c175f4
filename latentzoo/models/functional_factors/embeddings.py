"""Ways to unroll a cloud of readings into the few coordinates that drive it."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path
from scipy.spatial.distance import cdist
from scipy.special import softmax

LANDMARKS = 250


def embeddings(values: np.ndarray, size: int, follows: np.ndarray) -> Iterator[np.ndarray]:
    """Each of shape (rows, size). `follows` says whether each row but the first continues a series."""
    centered = values - values.mean(axis=0)
    components = np.linalg.svd(centered, full_matrices=False)[0][:, :size]
    landmarks = centered[np.linspace(0, len(values) - 1, min(len(values), LANDMARKS)).astype(int)]
    apart, reach = cdist(landmarks, landmarks) + 1e-9, cdist(centered, landmarks)
    yield components
    for share in (0.012, 0.025, 0.05):
        yield _isomap(apart, reach, size, max(2, int(share * size * len(apart))))
    for centers in (12, 20, 32):
        yield _slow_features(apart, reach, size, min(centers * size, len(apart) // 3), follows)


def _isomap(apart: np.ndarray, reach: np.ndarray, size: int, neighbours: int) -> np.ndarray:
    near = apart <= np.sort(apart, axis=1)[:, neighbours, None]
    edges = np.maximum(apart * near, minimum_spanning_tree(apart).toarray())
    geodesic = shortest_path(edges, directed=False) ** 2
    geodesic -= geodesic.mean(axis=0)
    axes = np.linalg.eigh((geodesic - geodesic.mean(axis=1, keepdims=True)) / -2)[1][:, -size:]
    embedded = axes[np.argpartition(reach, 2, axis=1)[:, :3]].mean(axis=1)
    return embedded - embedded.mean(axis=0)


def _slow_features(apart: np.ndarray, reach: np.ndarray, size: int, centers: int, follows: np.ndarray) -> np.ndarray:
    """The functions of the readings that change most slowly. A path cannot jump between branches of a
    curve, however close they come, so time separates what distance alone would join.
    """
    chosen = [int(apart[0].argmax())]
    for _ in range(centers):
        chosen.append(int(apart[chosen].min(axis=0).argmax()))
    squares = reach[:, chosen] ** 2
    features = softmax(-2 * squares / (np.mean(squares.min(axis=1)) + 1e-9), axis=1)
    changes, features = np.diff(features, axis=0)[follows], features - features.mean(axis=0)
    slowness = changes.T @ changes + 0.05 * np.eye(len(chosen))
    return features @ scipy.linalg.eigh(features.T @ features, slowness)[1][:, -size:]
