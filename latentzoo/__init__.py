"""Bayesian latent-variable and measurement-error models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latentzoo import datasets as datasets
    from latentzoo.data.frames import read_table as read_table
    from latentzoo.diagnostics.calibration import calibrate as calibrate
    from latentzoo.diagnostics.comparison import compare as compare
    from latentzoo.diagnostics.consistency import consistency as consistency
    from latentzoo.diagnostics.groups import prior_predictive as prior_predictive
    from latentzoo.discovery import discover as discover
    from latentzoo.errors import ConvergenceWarning as ConvergenceWarning
    from latentzoo.errors import InputError as InputError
    from latentzoo.fitting import Fit as Fit
    from latentzoo.fitting import fit as fit
    from latentzoo.fitting import load as load
    from latentzoo.models.causal_graph import CausalGraph as CausalGraph
    from latentzoo.models.functional_factors import FunctionalFactors as FunctionalFactors
    from latentzoo.models.grouped_outcomes import GroupedOutcomes as GroupedOutcomes
    from latentzoo.models.ideal_point import IdealPoint as IdealPoint
    from latentzoo.models.ideal_point.split_half import split_half as split_half
    from latentzoo.models.multivariate_measurement import MultivariateMeasurement as MultivariateMeasurement
    from latentzoo.models.multivariate_measurement.moment_loadings import moment_loadings as moment_loadings
    from latentzoo.models.registry import simulate as simulate
    from latentzoo.priors import Prior as Prior
    from latentzoo.studies import run_study as run_study

__version__ = "0.1.0"

# Names are imported on first use, so that `latentzoo --help` answers at once.
_HOMES = {
    "CausalGraph": "models.causal_graph",
    "ConvergenceWarning": "errors",
    "Fit": "fitting",
    "FunctionalFactors": "models.functional_factors",
    "GroupedOutcomes": "models.grouped_outcomes",
    "IdealPoint": "models.ideal_point",
    "InputError": "errors",
    "MultivariateMeasurement": "models.multivariate_measurement",
    "Prior": "priors",
    "calibrate": "diagnostics.calibration",
    "compare": "diagnostics.comparison",
    "consistency": "diagnostics.consistency",
    "discover": "discovery",
    "fit": "fitting",
    "load": "fitting",
    "moment_loadings": "models.multivariate_measurement.moment_loadings",
    "prior_predictive": "diagnostics.groups",
    "read_table": "data.frames",
    "run_study": "studies",
    "simulate": "models.registry",
    "split_half": "models.ideal_point.split_half",
}
__all__ = ["datasets", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("latentzoo.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'latentzoo' has no attribute {name!r}")
    return getattr(import_module(f"latentzoo.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
