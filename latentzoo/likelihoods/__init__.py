"""Responses, and the integrators that take latent variables out of a row's likelihood."""
