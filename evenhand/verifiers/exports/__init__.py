"""A model as a formula over its inputs, for other people's solvers."""
