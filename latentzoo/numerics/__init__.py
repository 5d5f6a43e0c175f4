"""Lanes, special functions, small linear algebra and summaries of arrays. They know no model."""
