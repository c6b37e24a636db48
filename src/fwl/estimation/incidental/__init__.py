"""The bias that noisy effects give a logit or probit model, and its correction.

The source is Fernandez-Val and Weidner, "Individual and time effects in nonlinear panel models with large N, T".
"""
