"""Populations learned from rows, and models on the cells of declared ones."""
