"""The model protocol, and one folder a model."""
