"""The form of IdealPoint for many items and few rows, such as votes: each row's traits are sampled."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from latentzoo.core.records import Coordinates, Draws, Point, Target
from latentzoo.identification import signs
from latentzoo.likelihoods import explicit
from latentzoo.models.ideal_point import rough
from latentzoo.models.ideal_point.design import Design
from latentzoo.models.ideal_point.generative import structure
from latentzoo.models.ideal_point.starts import start
from latentzoo.numerics.pairwise import standardised
from latentzoo.numerics.standardise import TIGHTNESS, USUAL_SPREAD, loose_log_prior, standardise_draws
from latentzoo.priors import Parameter, Prior
from latentzoo.priors.walks import Walks

if TYPE_CHECKING:
    from latentzoo.models.ideal_point import IdealPoint

STRENGTH = Prior("LogNormal", mu=-0.7, sigma=1)


def traits(design: Design, draws: Draws) -> Any:
    """Shape (draws, rows, traits), and standardised."""
    return standardise_draws(draws["trait"].reshape(len(draws["trait"]), -1, len(design.traits)))


def _strengths(later: Any) -> Any:
    """Of each trait's discriminations, against the first's. Without them, a weak trait would shrink most voters, and
    spend its variance on one.
    """
    return np.concatenate([np.ones((*later.shape[:-1], 1)), later], axis=-1)


def completed(design: Design, draws: Draws) -> Draws:
    """With standardised traits, steps in their sds, and the strengths as part of the discriminations."""
    draws, spread = dict(draws), draws["trait"].reshape(len(draws["trait"]), -1).std(axis=1, keepdims=True)
    strength = np.tile(_strengths(draws.pop("strength")), len(design.items))
    changed = {"trait": standardise_draws(draws["trait"]), "step": draws["step"] / spread}
    return draws | changed | {"discrimination_raw": draws["discrimination_raw"] * strength}


def target(model: IdealPoint, design: Design, data: pd.DataFrame) -> Target:
    """The traits are standardised before use. That removes the directions, a shift and a stretch of all rows against
    all items, along which the data say nothing and the sampler would crawl.
    """
    covariates, responses, walks = design.predictors.matrix(data), design.responses, model.walks(data)
    order, guess = walks.order if walks else np.arange(len(data)), _Guess.of(design, data)

    def own(p: Point) -> Any:
        return traits(design, {"trait": p["trait"][None]})[0]

    def natural(p: Point) -> explicit.Explicit:
        return explicit.Explicit(
            own(p)[order].T,
            np.concatenate([p["item_intercept"], p["intercept_raw"]]),
            np.vstack([structure(design, p).discrimination * _strengths(p["strength"]), structure(design, p).slope]),
            p["coef_raw"].reshape(len(p["slope_raw"]), covariates.shape[1]),
            np.concatenate([np.ones(len(responses.columns) - len(p["sigma_raw"])), p["sigma_raw"]]),
            responses.cuts(np.concatenate([p["cutpoint_gap"], p["outcome_gap"]])),
        )

    def trait_prior(p: Point) -> Any:
        loose = sum(loose_log_prior(column) for column in p["trait"].reshape(len(data), -1).T)
        if walks:
            return walks.log_density(p["trait"], p["step"]) + loose * (walks.earlier < 0).mean()
        if len(design.traits) > 1:
            # Several traits are also held uncorrelated, and at their rough axes, which the items could turn freely.
            products, overlap = own(p).T @ own(p) - len(data) * np.eye(len(design.traits)), guess.traits.T @ own(p)
            return loose - TIGHTNESS * (np.sum(products**2) + np.sum((overlap - overlap.T) ** 2)) / len(data)
        s = structure(design, p)
        noise, sd = own(p)[:, 0] - covariates @ s.trait_coef[0], s.trait_root[0, 0, 0]
        return loose - noise @ noise / (2 * sd * sd) - len(noise) * np.log(sd)

    several = {"trait_name": design.traits} if len(design.traits) > 1 else {}
    trait = Parameter("trait", None, {"row": range(len(data))} | several)
    first = start(model, design, data) | {"trait": USUAL_SPREAD * guess.traits.reshape(trait.shape)}
    first["strength"] = guess.scale[1:] / guess.scale[0]
    return Target(
        [*model.parameters(design), Parameter("strength", STRENGTH, {"later_trait": design.traits[1:]}), trait],
        natural,
        explicit.likelihood,
        explicit.pack(responses, responses.encode(data)[order], covariates[order]),
        [first if design.keys else first | guess.items()],
        trait_prior,
        coordinates=guess.coordinates(design, walks),
        use_mode=False,
        short_first_run=True,
        warmup=150,
    )


class _Guess(NamedTuple):
    """The joint mode of probit regressions, in which an ordinal item counts as above its mean or not."""

    traits: np.ndarray
    information: np.ndarray
    """(rows, traits)"""
    coef: np.ndarray
    """(items, traits + 1): the discriminations, and then the intercept."""
    covariance: np.ndarray
    scale: np.ndarray
    """The root mean square of each trait's discriminations."""

    @classmethod
    def of(cls, design: Design, data: pd.DataFrame) -> _Guess:
        codes, count = design.answers.encode(data), len(design.traits)
        sign, x = (
            np.nan_to_num(np.sign(codes - np.nanmean(codes, axis=0) - 1e-9)),
            rough.rough_traits(codes, design.loadings),
        )
        coef, scale = np.zeros((len(design.items), count + 1)), np.full(count, 1.5)

        def scoring(given: np.ndarray, index: np.ndarray, sign: np.ndarray, prior: np.ndarray, at: np.ndarray) -> Any:
            """One step for each column of `index`, and its covariance."""
            z = np.clip(sign * index, -6, 6)
            ratio = rough.normal_density(z) / ndtr(z)
            products = (given[:, :, None] * given[:, None]).reshape(len(given), -1)
            hessian = ((sign**2 * ratio * (ratio + z)).T @ products).reshape(-1, len(prior), len(prior))
            covariance = np.linalg.inv(hessian + np.diag(prior))
            return at + np.einsum("jab,jb->ja", covariance, (sign * ratio).T @ given - prior * at), covariance

        rounds = 10 if count == 1 else 25
        for step in range(rounds):
            given = np.column_stack([x, np.ones(len(x))])
            coef, covariance = scoring(given, given @ coef.T, sign, np.append(scale**-2, 0.16), coef)
            scale = np.sqrt(np.mean(coef[:, :-1] ** 2 + np.diagonal(covariance, axis1=1, axis2=2)[:, :-1], axis=0))
            moved, variance = scoring(coef[:, :-1], coef @ given.T, sign.T, np.ones(count), x)
            if 2 < step < rounds - 3:
                x = standardised(moved)
                x = x @ np.linalg.inv(np.linalg.cholesky(x.T @ x / len(x) + 1e-9 * np.eye(count))).T
                # Principal axes, each pointing as it did.
                axes = np.linalg.svd(coef[:, :-1], full_matrices=False)[2]
                axes = axes.T * signs(np.diag(axes))
                x, coef[:, :-1] = x @ axes, coef[:, :-1] @ axes
        return cls(x, 1 / np.diagonal(variance, axis1=1, axis2=2), coef, covariance, scale)

    def items(self) -> Point:
        return {
            "discrimination_scale": np.array(self.scale[0]),
            "discrimination_raw": self.coef[:, :-1].ravel(),
            "item_intercept": self.coef[:, -1],
        }

    def coordinates(self, design: Design, walks: Walks | None) -> Coordinates:
        """Each item's parameters are whitened. As far as its prior holds them, they also follow that prior's scale."""
        root, count = np.linalg.cholesky(self.covariance), len(design.traits)
        share = np.diagonal(self.covariance, axis1=1, axis2=2)[:, :-1] / self.scale**2
        # An item that splits the voters perfectly is held by its prior alone, whatever its curvature.
        share, error = np.minimum(1.5 * share, 1), self.information**-0.5

        def growth(moved: Point) -> Any:
            """Shape (items, traits + 1). An intercept follows the first trait."""
            scale = np.asarray(moved["discrimination_scale"])[..., None] + moved["strength"] @ np.eye(count)[1:]
            return ((scale - np.log(self.scale))[..., None, :] * share)[..., [*range(count), 0]]

        def walked(moved: Point) -> Any:
            assert walks
            return walks.conditional(
                moved["trait"], np.exp(moved["step"]), self.traits[:, 0], self.information[:, 0] / 2
            )

        def forward(moved: Point) -> Point:
            found = {
                "trait": walked(moved)[0]
                if walks
                else moved["trait"] * error.reshape(moved["trait"].shape[-1 - (count > 1) :])
            }
            if design.keys:
                return found
            normals = moved["discrimination_raw"].reshape(*moved["item_intercept"].shape, count)
            normals = np.concatenate([normals, moved["item_intercept"][..., None]], axis=-1)
            coef = (self.coef + (root * normals[..., None, :]).sum(axis=-1)) * np.exp(growth(moved))
            flat = (coef[..., :-1] / _strengths(np.exp(moved["strength"]))[..., None, :]).reshape(
                moved["discrimination_raw"].shape
            )
            return found | {"discrimination_raw": flat, "item_intercept": coef[..., -1]}

        def back(free: Point) -> Point:
            """Of the start, whose items and walks are at their guesses."""
            trait = 0 * free["trait"] if walks else free["trait"] / error.reshape(free["trait"].shape)
            return {"trait": trait} | {
                name: 0 * free[name] for name in ("discrimination_raw", "item_intercept") if not design.keys
            }

        def log_jacobian(moved: Point) -> Any:
            return (walked(moved)[1] if walks else 0.0) + (
                0.0 if design.keys else growth(moved).sum() - len(share) * moved["strength"].sum()
            )

        return Coordinates(forward, back, log_jacobian)
