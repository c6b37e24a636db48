"""Tests of hypotheses about coefficients and instruments."""
