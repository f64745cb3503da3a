"""Certificates for nearest-neighbor predictions."""

from evenhand.verifiers.neighbors.certifier import certify_neighbors

__all__ = ["certify_neighbors"]
