"""Ridge and logistic classifiers under biased training data."""

from evenhand.verifiers.linear.certify import certify_linear

__all__ = ["certify_linear"]
