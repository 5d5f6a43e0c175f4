"""Priors, and the table of parameters that a model's two forms share."""

from latentzoo.priors.parameters import Parameter, as_name, declare, draw_point
from latentzoo.priors.prior import Prior

__all__ = ["Parameter", "Prior", "as_name", "declare", "draw_point"]
