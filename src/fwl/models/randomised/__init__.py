"""Randomised experiments: arms, strata, covariates, and the adjusted difference between arms."""
