"""Small dense algebra. It knows nothing of columns or samples, and only `cg` imports numba."""
