"""Put values in their places by indexing alone, which arrays, traced arrays and tensors all allow."""

from typing import Any

import numpy as np


def placed(values: Any, where: np.ndarray) -> Any:
    """Shape (..., *where.shape): the last axis of `values` fills the true cells in order, and the rest are 0."""
    if not where.any():
        return np.zeros((*values.shape[:-1], *where.shape) if isinstance(values, np.ndarray) else where.shape)
    return values[..., np.maximum(np.cumsum(where).reshape(where.shape) - 1, 0)] * where.astype(float)
