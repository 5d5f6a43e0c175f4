"""From a model's target to draws: compile, find the mode, whiten, sample."""
