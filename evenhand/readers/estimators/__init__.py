"""Learners and fitted models as objects: their parts, inputs, decisions and files."""
