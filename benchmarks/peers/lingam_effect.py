# /// script
# requires-python = ">=3.11,<3.12"
# dependencies = ["lingam", "scipy>=1.11"]
# ///
"""DirectLiNGAM's effect of the second column on the third, for each table in an .npz file."""

import json
import sys

import lingam
import numpy as np


def effect(values):
    model = lingam.DirectLiNGAM()
    model.fit(values)
    return model.adjacency_matrix_[2, 1]


print(json.dumps([effect(values) for values in np.load(sys.argv[1]).values()]))
