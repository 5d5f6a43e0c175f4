from latentzoo.models.functional_factors.model import FunctionalFactors

__all__ = ["FunctionalFactors"]
