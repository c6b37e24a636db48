"""A file per family of covariances, all computed from scores."""
