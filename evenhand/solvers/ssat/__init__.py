"""Stochastic SAT on clauses: CDCL with component caching, CNF encodings, external solvers."""
