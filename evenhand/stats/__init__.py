"""Confidence limits and tests that are valid at every sample size."""
