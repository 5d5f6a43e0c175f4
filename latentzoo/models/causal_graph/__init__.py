from latentzoo.models.causal_graph.model import CausalGraph

__all__ = ["CausalGraph"]
