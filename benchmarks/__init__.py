"""Timings beside the peers, and simulations. Each module with a `main` runs as `python -m benchmarks.NAME`."""
