"""Least squares and two-stage least squares, giving one frozen record."""
