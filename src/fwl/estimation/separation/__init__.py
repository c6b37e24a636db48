"""Separation: rows whose outcome a likelihood model can predict perfectly, so that no finite estimate fits them.

A row is *at a bound* if its outcome is 0, or for a binary outcome also 1. A *separating* combination of the regressors
and effects moves some such rows towards their bound, none away from it, and no other row at all. The rows that any
such combination moves are *separated* (Correia, Guimaraes and Zylkin, "Verifying the existence of maximum likelihood
estimates for generalized linear models").
"""
