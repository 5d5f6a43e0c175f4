"""Bring a fit that an earlier release saved up to the current format."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentzoo.core.records import Draws
from latentzoo.data.predictors import Predictors
from latentzoo.priors import Prior
from latentzoo.priors.correlation import correlation_factor, free_numbers
from latentzoo.priors.links import Basis
from latentzoo.priors.sources import SOURCE_PRIORS, law

NO_PREDICTORS = Predictors([], [], [], np.zeros(0), np.zeros(0))


def format_1_priors(model: Any) -> dict[str, Prior]:
    """The defaults of that time that have since changed."""
    return {
        "grouped-outcomes": {"direct_effect": Prior("Normal")},
        "functional-factors": {
            "noise": Prior("Gamma", alpha=2, beta=4),
            "link_amplitude": Prior("Gamma", alpha=3, beta=3),
        },
        "multivariate-measurement": SOURCE_PRIORS | {"error_correlation": Prior("LKJCorr", eta=2)},
    }.get(model.name, {})


def from_format_1(model: Any, design: dict[str, Any], draws: Draws) -> tuple[Any, Any, Draws]:
    """The model, its design as it is saved, and its draws."""
    if model.name == "causal-graph":
        return _causal_graph(model, design, draws)
    if model.name == "ideal-point":
        return model, *_ideal_point(design, draws)
    if model.name == "grouped-outcomes":
        return _grouped_outcomes(model, design, draws)
    if model.name == "functional-factors":
        return _functional_factors(model, design, draws)
    if model.name == "multivariate-measurement":
        return model, *_multivariate_measurement(model, design, draws)
    return model, design, draws


def _multivariate_measurement(model: Any, old: dict[str, Any], draws: Draws) -> tuple[dict[str, Any], Draws]:
    """Format 1 had no covariates, gave a factor's components one sd, and let its skew set its direction.

    Its correlations were those of the noise within the components, and no further normal part was added.
    """
    count, factors, components = draws["source_odds"].shape
    design = old | {"outcome": None, "predictors": NO_PREDICTORS, "predictor_correlation": np.zeros((0, 0))}
    added = {"source_tilt": np.zeros((count, factors)), "direction": np.ones((count, factors))}
    if model.correlated:
        spread = law(draws["source_odds"], draws["source_gap"], components).spread[..., :1]
        root = spread * correlation_factor(draws["factor_correlation_raw"], factors)
        added["factor_correlation_raw"] = free_numbers(np.where(np.eye(factors), 1.0, root @ root.mT))
        added["kept_share"] = np.ones((count, factors))
    design |= {"components": components, "correlated": model.correlated}
    return design, draws | added | {"coef_raw": draws["loading_raw"].mT[:, :0]}


def _functional_factors(model: Any, old: dict[str, Any], draws: Draws) -> tuple[Any, Any, Draws]:
    """Format 1 had smooth factors and no drift. A link that was held straight had a basis of its own, without sines."""
    from latentzoo.models.functional_factors.design import grouped

    sizes, was, frequencies = dict[int, int](), dict[tuple, list[int]](), []
    for group, (channels, _, inputs) in enumerate(grouped(model.q, old["is_index"])):
        frequencies.append(old["frequency"][inputs - 1])
        sizes |= dict.fromkeys(channels, len(Basis(inputs, old["boundary"], frequencies[-1]).orders))
        for j in channels:
            was.setdefault((group, j if j in old["straight"] else -1), []).append(j)
    order = [j for channels in sorted(was.values()) for j in channels]
    edges = np.cumsum([2 if j in old["straight"] else sizes[j] for j in order])
    weights = dict(zip(order, np.split(draws["link_weights"], edges, axis=1)))
    count, factors = draws["path_mean"].shape
    design = old | {"middle": 0.0, "spread": 1.0, "periods": [], "predictors": NO_PREDICTORS}
    design |= {"boundaries": [old["boundary"]] * len(frequencies), "frequencies": frequencies}
    added = {
        "link_weights": np.hstack(
            [np.pad(weights[j], ((0, 0), (0, size - weights[j].shape[1]))) for j, size in sizes.items()]
        ),
        "rough_odds": np.zeros((count, factors)),
        "pattern": np.zeros((count, factors, 1)),
        "coef_raw": np.zeros((count, 0, len(sizes))),
        **dict.fromkeys(("drift_sd_raw", "drift_timescale_raw"), np.zeros((count, 0))),
    }
    return replace(model, drift=False), design, draws | added


def _grouped_outcomes(model: Any, old: dict[str, Any], draws: Draws) -> tuple[Any, Any, Draws]:
    """Format 1 took every outcome as normal, pooled every covariate, and integrated all coefficients out."""
    scaling, count = old["outcomes"], len(draws["sigma_raw"])
    each = zip(scaling["names"], scaling["center"]["values"], scaling["scale"]["values"])
    design: dict[str, Any] = old | {
        "responses": {"columns": [{"name": name, "center": center, "scale": scale} for name, center, scale in each]},
        "stratum": None,
        "strata": [],
        "sets": [],
        "explicit": False,
        "standard_errors": np.zeros(0),
    }
    absent = dict.fromkeys(("direct_scale_raw", "cutpoint_gap", "together_raw"), np.zeros((count, 0)))
    absent["stratum_effect_raw"] = np.zeros((count, 0, len(scaling["names"])))
    return replace(model, family={"*": "normal"}), design, draws | absent


def _ideal_point(old: dict[str, Any], draws: Draws) -> tuple[dict[str, Any], Draws]:
    """Format 1 had one trait, and none of the options that need more latents."""
    outcome, count = old["outcome"], len(old["items"])
    design: dict[str, Any] = old | {
        "outcome": outcome and (outcome["graded"] or {key: outcome[key] for key in ("name", "center", "scale")}),
        "traits": ["trait"],
        "exploratory": False,
        "pattern": np.ones((count, 1), bool),
        "anchors": [old["anchor"]],
        "loadings": old["loadings"] | {"shape": (count, 1)},
        "group": None,
        "shares": [1.0],
        "anchor_rows": [[]],
        **{name: [] for name in ("keys", "sets", "groups", "moderators")},
    }
    absent = "moderation", "correlation", "group_log_sd", "dif_scale", "dif_intercept", "dif_discrimination", "together"
    return design, draws | dict.fromkeys([*(f"{name}_raw" for name in absent), "step"], draws["item_intercept"][:, :0])


def _causal_graph(model: Any, old: dict[str, Any], draws: Draws) -> tuple[Any, Any, Draws]:
    """Format 1 kept every hidden variable, let no noises correlate, and used one kind of moments for all effects."""
    from latentzoo.models.causal_graph.layout import PathModel
    from latentzoo.models.causal_graph.structure import Structure

    cumulants = {"given": np.zeros(0, int), **{name: old[name] for name in ("gaussian", "solution", "misfit")}}
    design = {name: old[name] for name in ("adjusted", "highest", "notes")} | {"cumulants": cumulants}
    if old["highest"] > 2:
        return replace(model, moments="higher"), design | {"covariances": None}, draws
    structure = Structure.of(model)
    paths = PathModel.of(structure.graph.edges, structure.layout.errors, np.zeros((len(model.columns),) * 2, bool))
    design["covariances"] = {"paths": paths, "misfit": old["misfit"]}
    return replace(model, moments="covariances"), design, draws | {"noise_coef_raw": draws["weight_raw"][:, :0]}
