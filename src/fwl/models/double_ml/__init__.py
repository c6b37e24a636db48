"""Double machine learning: the theorem with a cross-fitted learner in place of least squares."""
