"""Absorbed effects, the R factor, rank and leverage."""
