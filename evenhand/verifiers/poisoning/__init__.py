"""Certificates for any classifier, from the votes of an ensemble built around it."""

from evenhand.verifiers.poisoning.certify import certify_poisoning
from evenhand.verifiers.poisoning.radius import poisoning_radius

__all__ = ["certify_poisoning", "poisoning_radius"]
