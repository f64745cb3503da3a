"""Exact inference in Bayesian networks: enumeration and variable elimination."""
