"""Regression by partialling out."""
