"""Residualising, screening and Fama-MacBeth."""
