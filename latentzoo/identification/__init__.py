"""Constraints and conditions that identify latent variables. NumPy only."""

from latentzoo.identification.signs import choose_anchor, orient, signs

__all__ = ["choose_anchor", "orient", "signs"]
