"""Fitted models to compiled ones, with a reader for each kind."""
