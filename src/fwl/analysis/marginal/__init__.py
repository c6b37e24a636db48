"""Average marginal effects of a likelihood model."""
