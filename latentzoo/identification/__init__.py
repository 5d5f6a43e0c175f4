"""Constraints and conditions that identify latent variables. NumPy only."""

from latentzoo.identification.markers import keys, marker_scale, structural_form
from latentzoo.identification.signs import choose_anchor, orient, signs

__all__ = ["choose_anchor", "keys", "marker_scale", "orient", "signs", "structural_form"]
