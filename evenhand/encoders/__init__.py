"""Models and populations to formulas."""
