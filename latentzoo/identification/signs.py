"""A latent variable and its negative fit equally well. An anchor says which one is meant.

Signs are settled after sampling: bounding a loading at zero would strand chains in false modes.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np


def choose_anchor(loadings: np.ndarray, names: Sequence[str]) -> int:
    """The strongest indicator among those that point the way most of them do.

    The choice depends neither on the order of the indicators nor on the overall sign of `loadings`.

    Args:
        loadings: One for each indicator.
        names: The indicators' names, which break ties.

    Returns:
        The anchor's position.
    """
    majority = np.sign(np.sign(loadings).sum())
    strength = np.round(loadings * majority if majority else abs(loadings), 9)
    return min(range(len(names)), key=lambda i: (-strength[i], names[i]))


def signs(anchor: np.ndarray) -> np.ndarray:
    """+1 or -1, whichever makes `anchor` positive."""
    return np.where(anchor < 0, -1.0, 1.0)


def orient(draws: Mapping[str, np.ndarray], sign: np.ndarray, odd: Iterable[str]) -> dict[str, np.ndarray]:
    """Multiply every quantity that changes sign with the latent variable, draw by draw.

    Args:
        draws: By name, with draws along the first axis.
        sign: +1 or -1 for each draw.
        odd: The names that change sign.

    Returns:
        All the draws.
    """
    flipped = {name: (draws[name].T * sign).T for name in odd if name in draws}
    return {**draws, **flipped}
