"""The poster's Algorithm 1: every model that has a given mixing matrix W*."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np

from latentzoo.errors import InputError
from latentzoo.identification.graphs import ZERO, Graph

MOST_MEMBERS = 20_000


@dataclass(frozen=True)
class Choice:
    """For each group, the row of W* that is its cogent variable, and the column that is that one's noise."""

    centers: tuple[int, ...]
    noises: tuple[int, ...]

    def weights(self, reduced: np.ndarray) -> np.ndarray:
        """The model's edges. The other columns of W* become hidden variables. Keeps leading axes."""
        centers, noises, (rows, sources) = list(self.centers), list(self.noises), reduced.shape[-2:]
        hidden = [column for column in range(sources) if column not in noises]
        total = reduced[..., noises] / reduced[..., centers, noises][..., None, :]
        direct = (total - np.eye(rows)[:, centers]) @ np.linalg.inv(total[..., centers, :])
        weights = np.zeros((*reduced.shape[:-2], rows + len(hidden), rows + len(hidden)))
        weights[..., :rows, centers] = direct
        weights[..., :rows, rows:] = reduced[..., hidden] - direct @ reduced[..., centers, :][..., hidden]
        return weights


def blocks(reduced: np.ndarray, measured: np.ndarray) -> list[tuple[list[int], list[int]]] | None:
    """The ancestral groups from the support of W*: each one's possible centers and noises. None if no model has it.

    A cogent variable and its own noise are a *pivot*: every row that the noise reaches has all the row's sources.
    """
    support = (abs(reduced) > ZERO).astype(int)
    pivots = (support > 0) & (support @ (1 - support).T @ support == 0)
    rows_of: dict[tuple[int, ...], list[int]] = {}
    for row, own in enumerate(pivots):
        rows_of.setdefault(tuple(np.flatnonzero(own).tolist()), []).append(row)
    found = []
    for columns, rows in rows_of.items():
        observed = [row for row in rows if not measured[row]]
        if len(observed) > bool(columns):
            return None
        if columns:
            found.append((observed or rows, list(columns)))
    return found


def equivalent_models(reduced: np.ndarray, measured: np.ndarray, direct: bool = True) -> list[tuple[Choice, Graph]]:
    """The graphs that share a reduced mixing matrix.

    Args:
        reduced: W*.
        measured: For each column, whether it has measurement error.
        direct: Keep only the members with the fewest edges, and not the whole ancestral class.

    Returns:
        Each member, with the choice of rows and sources that gives it. Empty if no graph has this matrix.

    Raises:
        InputError: If the class is too large to list.
    """
    groups = blocks(reduced, measured)
    if groups is None:
        return []
    options = [list(product(rows, columns)) for rows, columns in groups]
    if (count := math.prod(map(len, options))) > MOST_MEMBERS:
        raise InputError(f"This graph has {count:,} equivalents, and the limit is {MOST_MEMBERS:,}. Simplify it.")
    choices = [
        Choice(tuple(row for row, _ in picks), tuple(column for _, column in picks)) for picks in product(*options)
    ]
    members = [(choice, Graph(choice.weights(reduced), measured)) for choice in choices]
    fewest = min(graph.edges.sum() for _, graph in members)
    return [(choice, graph) for choice, graph in members if not direct or graph.edges.sum() == fewest]


def effects(weights: np.ndarray, columns: int) -> np.ndarray:
    """Shape (..., 2, columns, columns): the direct and the total effect of each column (last axis) on each."""
    direct = weights[..., :columns, :columns]
    return np.stack([direct, np.linalg.inv(np.eye(columns) - direct) - np.eye(columns)], axis=-3)


def signature(edges: np.ndarray, columns: int) -> tuple:
    """Equal for graphs that differ only in the order of their hidden variables."""
    return edges[:columns, :columns].tobytes(), *sorted(
        edges[:columns, h].tobytes() for h in range(columns, len(edges))
    )
