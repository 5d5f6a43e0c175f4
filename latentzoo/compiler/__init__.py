"""All that leans on the internals of Numba, PyTensor or nutpie. It knows no statistics."""
