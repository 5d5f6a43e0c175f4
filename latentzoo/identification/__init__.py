"""Constraints and conditions that identify latent variables. NumPy only."""

from latentzoo.identification.alignment import align, congruence
from latentzoo.identification.equivalence import equivalent_models
from latentzoo.identification.graphs import Graph, without_errors
from latentzoo.identification.markers import keys, marker_scale, structural_form
from latentzoo.identification.ranks import (
    identifies,
    kruskal_rank,
    most_factors,
    rank_margin,
    signal_rank,
    three_ways,
)
from latentzoo.identification.rotation import quartimin
from latentzoo.identification.signs import choose_anchor, orient, signs
from latentzoo.identification.structure import companions, identified_factors, support, undetermined

__all__ = [
    "Graph",
    "align",
    "choose_anchor",
    "companions",
    "congruence",
    "equivalent_models",
    "identified_factors",
    "identifies",
    "keys",
    "kruskal_rank",
    "marker_scale",
    "most_factors",
    "orient",
    "quartimin",
    "rank_margin",
    "signal_rank",
    "signs",
    "structural_form",
    "support",
    "three_ways",
    "undetermined",
    "without_errors",
]
