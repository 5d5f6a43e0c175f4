"""The usual practice, for comparison: regress the outcome on a standardised score."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.optimize
from scipy.special import ndtr

from latentzoo.data.column import as_numbers
from latentzoo.likelihoods.responses import Response
from latentzoo.models.ideal_point.design import Design

# A probit this steep in one sd of a predictor is a step.
STEP = 4


class Answers(NamedTuple):
    """The items on one scale, on which each runs over a range of 1 and has mean 0."""

    centered: np.ndarray
    """(rows, items), 0 where missing."""
    present: np.ndarray

    @classmethod
    def of(cls, design: Design, data: pd.DataFrame) -> "Answers":
        values = np.column_stack([as_numbers(data[item.name]) / np.ptp(item.values) for item in design.items])
        return cls(np.nan_to_num(values - np.nanmean(values, axis=0)), 1.0 * ~np.isnan(values))

    def score(self, weights: np.ndarray) -> np.ndarray:
        """Each row's weighted mean of the items that it answered, or NaN if there are none."""
        total = self.present @ abs(weights)
        return self.centered @ weights / np.where(total > 0, total, np.nan)


def naive_slopes(design: Design, outcome: Response, data: pd.DataFrame, weights: np.ndarray) -> np.ndarray:
    """The slopes on each trait's row mean, with reversed items turned round, per sd among the rows that have one.

    Returns them and their standard errors, or NaNs if the outcome is separated and a slope is infinite.
    """
    answers, values, count = Answers.of(design, data), outcome.encode(data), len(design.traits)
    keys = np.sign(design.loadings) * (design.home[:, None] == range(count) if design.exploratory else 1)
    scores = np.column_stack([answers.score(own) for own in keys.T])
    scored = ~np.isnan(scores).any(axis=1)
    if (used := scored & ~np.isnan(values)).sum() <= count + len(design.correlation):
        return np.full((2, count), np.nan)
    scores /= np.sqrt(np.diag(np.atleast_2d(np.cov(scores[scored].T, aweights=weights[scored]))))
    terms = np.hstack([scores, design.predictors.matrix(data)])[used]
    if outcome.is_graded:
        return _probit(terms, values[used].astype(int), outcome, weights[used])[:, :count]
    return outcome.scale * _least_squares(terms, values[used], weights[used])[:, :count]


def _least_squares(terms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    terms = np.column_stack([terms, np.ones(len(y))])
    influence = np.linalg.pinv(terms.T * weights @ terms) @ (terms.T * weights)
    fitted = influence @ y
    return np.array([fitted, np.linalg.norm(influence * (y - terms @ fitted), axis=1)])


def _probit(terms: np.ndarray, y: np.ndarray, outcome: Response, weights: np.ndarray) -> np.ndarray:
    count, is_category = terms.shape[1], np.eye(len(outcome.values))[y]

    def rows(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cuts = np.concatenate([[-np.inf], parameters[count:], [np.inf]])
        z = np.array([cuts[y], cuts[y + 1]]) - terms @ parameters[:count]
        chance = np.maximum(ndtr(z[1]) - ndtr(z[0]), 1e-15)
        low, high = (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / chance)[:, :, None]
        return np.log(chance), np.hstack([(low - high) * terms, high * is_category[:, :-1] - low * is_category[:, 1:]])

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        value, scores = rows(parameters)
        return -weights @ value / len(y), -weights @ scores / len(y)

    start = np.concatenate([np.zeros(count), outcome.marginal_cuts(y)])
    fitted = scipy.optimize.minimize(loss, start, jac=True).x
    index = pd.Series(terms @ fitted[:count]).groupby(y).agg(["min", "max"]).to_numpy()
    if np.all(index[:-1, 1] <= index[1:, 0] + 1e-9) or abs(fitted[:count]).max() > STEP:
        return np.full((2, count), np.nan)
    scores = rows(fitted)[1]
    influence = np.linalg.pinv(scores.T * weights @ scores) @ (scores.T * weights)
    return np.array([fitted, np.linalg.norm(influence, axis=1)])
