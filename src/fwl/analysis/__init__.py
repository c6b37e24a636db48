"""Where a coefficient comes from."""
