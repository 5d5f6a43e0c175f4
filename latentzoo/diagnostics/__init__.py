"""Whether to believe a fit. These modules know only the model protocol."""
