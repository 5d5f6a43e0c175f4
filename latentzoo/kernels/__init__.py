"""Building blocks for compiled likelihoods. They know no statistics."""

from latentzoo.kernels.jit import inlined, kernel

__all__ = ["inlined", "kernel"]
