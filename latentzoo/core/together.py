"""Sets of columns that share more than the model's latents: one more independent latent for each set."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, combinations
from typing import Any

import numpy as np
import pandas as pd

from latentzoo.core.fields import members
from latentzoo.errors import InputError, listing
from latentzoo.identification import undetermined
from latentzoo.numerics.placing import placed
from latentzoo.priors.parameters import Parameter
from latentzoo.priors.prior import Prior

MOST_NEW_SETS = 5


@dataclass(frozen=True)
class Together:
    """A set's latent takes over part of each member's error, whose total variance stays as it was.

    A pair tells only the product of its two loadings, so it has one parameter, and a larger set one for each member.
    """

    names: Sequence[str]
    sets: Sequence[Sequence[int]]

    PRIOR = Prior("StudentT", nu=3, sigma=1)

    @staticmethod
    def named(names: Sequence[str], sets: Sequence[Sequence[str]]) -> list[list[int]]:
        """The places of each set's members, which may be glob patterns."""
        found = [sorted(map(list(names).index, members(own, names, "modelled column in `together`"))) for own in sets]
        for given, places in zip(sets, found):
            if len(places) < 2 or found.count(places) > 1:
                raise InputError(
                    f"Each set in `together` needs two or more columns, and is listed once: see {listing(given)}."
                )
        return found

    @staticmethod
    def remedy(
        model: Any, data: pd.DataFrame, pairs: Sequence[tuple[str, str]], weaker: Sequence[tuple[str, str]] = ()
    ) -> Any:
        """The model with sets for pairs of columns that share too much, worst first.

        A set grows, to half of all columns, by those that are paired with most of its members, if only in `weaker`.
        Sets that overlap can leave a column no error of its own, so a column joins its partner's set instead. If the
        model could not identify the sets, fewer or smaller ones are tried.
        """
        names = [name for name, role in model.roles() if role == "measured"]
        old = [[names[j] for j in own] for own in Together.named(names, model.together)]
        linked, grown, new = set(map(frozenset, [*pairs, *weaker])), [list(own) for own in old], list[list[str]]()
        free = [name for name in dict.fromkeys(chain(*pairs, *weaker)) if name not in chain(*old)]
        most = len(names) // 2
        for pair in pairs:
            if set(pair) <= set(free) and len(new) < max(MOST_NEW_SETS - len(old), 2):
                new.append(own := list(pair))
            elif len(set(pair) & set(free)) == 1 and (
                own := next((x for x in grown if set(pair) & set(x) and len(x) < most), [])
            ):
                own += set(pair) - set(own)
            else:
                continue
            for name in free:
                if (
                    name not in own
                    and len(own) < most
                    and 2 * sum(frozenset((name, x)) in linked for x in own) > len(own)
                ):
                    own.append(name)
            free = [name for name in free if name not in own]
        if len(grown + new) == 2 and len(set(chain(*grown, *new))) >= 2 * most > 4:
            # What half of the columns share shows as an excess in the other half too, and one set mends both.
            new = new[:-1]
        options = [grown + own for own in (new, new[:-1], [own[:2] for own in new], new[:1], [])]
        options = [own for own in options if own != old] + [[*old, list(pair)] for pair in pairs[:4]]
        return next(filter(None, (model.amended(data, together=own) for own in options)), None)

    @cached_property
    def membership(self) -> np.ndarray:
        """Shape (columns, sets)."""
        return np.array([[j in own for own in self.sets] for j in range(len(self.names))], bool).reshape(
            len(self.names), -1
        )

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return sorted({pair for own in self.sets for pair in combinations(own, 2)})

    @cached_property
    def _free(self) -> np.ndarray:
        """Shape (sets, columns): where the parameters lie. A pair's is at its second member."""
        return self.membership.T & ~self._first_of_pair

    @cached_property
    def _first_of_pair(self) -> np.ndarray:
        return (self.membership & (self.membership.cumsum(axis=0) == 1) & (self.membership.sum(axis=0) == 2)).T

    def parameter(self, prior: Prior) -> Parameter:
        return Parameter(
            "together_raw", prior, {"shared": [f"{self.names[j]} {k + 1}" for k, j in np.argwhere(self._free)]}
        )

    def split(self, raw: Any) -> tuple[Any, Any]:
        """Of errors with variance 1: their loadings (..., columns, sets), and the sds of what is left."""
        ratio, is_pair = placed(raw, self._free), 1.0 * self._first_of_pair.any(axis=1, keepdims=True)
        first = (((ratio * is_pair).sum(axis=-1, keepdims=True) ** 2 + 0.01) ** 0.5) ** 0.5
        ratio = ratio * (1 - is_pair + is_pair / first) + first * (1.0 * self._first_of_pair)
        sd = (1 + (ratio * ratio).sum(axis=-2)) ** -0.5
        return ratio.mT * sd[..., None], sd

    def correlations(self, raw: np.ndarray) -> tuple[np.ndarray, dict[str, list[str]]]:
        """The draws and coordinates of the errors' correlations."""
        loading, (one, other) = self.split(raw)[0], np.array(self.pairs, int).reshape(-1, 2).T
        labels = [f"{self.names[i]} with {self.names[j]}" for i, j in self.pairs]
        return np.sum(loading[:, one] * loading[:, other], axis=-1), {"related_pair": labels}

    def start(self, residual_correlation: np.ndarray) -> np.ndarray:
        values = [np.zeros(0)]
        for own in self.sets:
            own = residual_correlation[np.ix_(own, own)] * (1 - np.eye(len(own)))
            values.append(own[0, 1:] if len(own) == 2 else np.copysign(0.5, np.linalg.eigh(own)[1][:, -1]))
        return np.concatenate(values)

    def unidentified(self, pattern: np.ndarray, correlated: bool, present: np.ndarray) -> np.ndarray:
        """Which of the model's latents, and then of the sets, the covariances of the `present` cells leave open."""
        paired, is_pair = present.T.astype(np.float32) @ present > 0, self.membership.sum(axis=0) == 2
        for one, other in (own for own in self.sets if len(own) == 2):
            paired[one, other] = paired[other, one] = False
        found = np.zeros(pattern.shape[1] + len(self.sets), bool)
        found[np.append(np.ones(pattern.shape[1], bool), ~is_pair)] = undetermined(
            np.hstack([pattern, self.membership[:, ~is_pair]]), correlated * pattern.shape[1], paired
        )
        return found
