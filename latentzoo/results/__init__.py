"""`fit`, the `Fit` that it returns, its file and its report."""
