"""Certifying scikit-learn's decision tree against missing, flipped and fake training rows."""

from evenhand.verifiers.trees.certify import certify_tree

__all__ = ["certify_tree"]
