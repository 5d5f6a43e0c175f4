"""Building blocks for compiled likelihoods. They know no statistics."""

from latentzoo.kernels.jit import borrowing, inlined, kernel

__all__ = ["borrowing", "inlined", "kernel"]
