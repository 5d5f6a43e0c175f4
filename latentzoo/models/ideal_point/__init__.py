from latentzoo.models.ideal_point.model import IdealPoint

__all__ = ["IdealPoint"]
