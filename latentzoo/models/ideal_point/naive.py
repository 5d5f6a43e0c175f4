"""The usual practice, for comparison: regress the outcome on a standardised score."""

import numpy as np
import pandas as pd
import scipy.optimize
from scipy.special import ndtr

from latentzoo.models.ideal_point.design import Design, Outcome, marginal_cuts, rough_trait


def naive_slope(design: Design, outcome: Outcome, data: pd.DataFrame, weights: np.ndarray) -> tuple[float, float]:
    """The slope on the standardised row mean, with reversed items turned round, and its standard error."""
    answers, values = design.responses(data), outcome.encode(data)
    spread = np.nanstd(np.where(answers < 0, np.nan, answers), axis=0)
    used = ~np.isnan(values) & (answers >= 0).any(axis=1)
    score = rough_trait(answers, np.sign(design.loadings) * spread)
    score = (score - np.average(score, weights=weights)) / np.sqrt(np.cov(score, aweights=weights, ddof=0))
    terms = np.column_stack([score, design.predictors.matrix(data)])[used]
    if outcome.graded:
        slope, error = _probit(terms, values[used].astype(int), len(outcome.graded.values), weights[used])
    else:
        slope, error = _least_squares(terms, values[used], weights[used])
    return outcome.scale * slope, outcome.scale * error


def _least_squares(terms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    terms = np.column_stack([terms, np.ones(len(y))])
    influence = np.linalg.pinv(terms.T * weights @ terms) @ (terms.T * weights)
    fitted = influence @ y
    return fitted[0], float(np.linalg.norm(influence[0] * (y - terms @ fitted)))


def _probit(terms: np.ndarray, y: np.ndarray, categories: int, weights: np.ndarray) -> tuple[float, float]:
    count, is_category = terms.shape[1], np.eye(categories)[y]

    def rows(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cuts = np.concatenate([[-np.inf], parameters[count:], [np.inf]])
        z = np.array([cuts[y], cuts[y + 1]]) - terms @ parameters[:count]
        chance = np.maximum(ndtr(z[1]) - ndtr(z[0]), 1e-15)
        low, high = (np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / chance)[:, :, None]
        return np.log(chance), np.hstack([(low - high) * terms, high * is_category[:, :-1] - low * is_category[:, 1:]])

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        value, scores = rows(parameters)
        return -weights @ value / len(y), -weights @ scores / len(y)

    start = np.concatenate([np.zeros(count), marginal_cuts(y, categories)])
    fitted = scipy.optimize.minimize(loss, start, jac=True).x
    scores = rows(fitted)[1]
    influence = np.linalg.pinv(scores.T * weights @ scores)[0] @ (scores.T * weights)
    return fitted[0], float(np.linalg.norm(influence))
