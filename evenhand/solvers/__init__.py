"""Formulas to bounds on their value. Nothing here knows about fairness."""
