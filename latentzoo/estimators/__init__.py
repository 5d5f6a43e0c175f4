"""Estimators that stand beside the models."""
