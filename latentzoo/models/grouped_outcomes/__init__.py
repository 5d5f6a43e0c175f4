from latentzoo.models.grouped_outcomes.model import GroupedOutcomes

__all__ = ["GroupedOutcomes"]
