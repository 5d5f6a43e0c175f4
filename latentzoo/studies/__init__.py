"""Simulation studies: the runner, calibration and consistency."""
