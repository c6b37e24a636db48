"""The variances of worker and firm effects and their covariance, with the bias that estimation error gives them.

Every array of three holds var(worker), var(firm) and cov(worker, firm), in that order. Each is a quadratic form in the
weighted totals of the outcome by match, so its bias is a sum over matches of a coefficient times that total's variance
(Kline, Saggio and Sølvsten 2020). `leave_out` estimates the variances, `exact` and `projected` find the coefficients,
and `further` adds what the error of the controls and of further effects contributes.
"""
