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


def naive_slope(design: Design, outcome: Response, data: pd.DataFrame, weights: np.ndarray) -> tuple[float, float]:
    """The slope on the row mean, with reversed items turned round, per sd among the rows that have one.

    Returns it with its standard error, or NaNs if the outcome is separated and the slope is infinite.
    """
    score, values = Answers.of(design, data).score(np.sign(design.loadings)), outcome.encode(data)
    scored, used = ~np.isnan(score), ~np.isnan(score + values)
    score /= np.sqrt(np.cov(score[scored], aweights=weights[scored]))
    terms = np.column_stack([score, design.predictors.matrix(data)])[used]
    if outcome.is_graded:
        slope, error = _probit(terms, values[used].astype(int), outcome, weights[used])
    else:
        slope, error = _least_squares(terms, values[used], weights[used])
    return outcome.scale * slope, outcome.scale * error


def _least_squares(terms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    terms = np.column_stack([terms, np.ones(len(y))])
    influence = np.linalg.pinv(terms.T * weights @ terms) @ (terms.T * weights)
    fitted = influence @ y
    return fitted[0], float(np.linalg.norm(influence[0] * (y - terms @ fitted)))


def _probit(terms: np.ndarray, y: np.ndarray, outcome: Response, weights: np.ndarray) -> tuple[float, float]:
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
        return np.nan, np.nan
    scores = rows(fitted)[1]
    influence = np.linalg.pinv(scores.T * weights @ scores)[0] @ (scores.T * weights)
    return fitted[0], float(np.linalg.norm(influence))
