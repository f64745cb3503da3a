"""Proof files. These modules search for the steps, and `evenhand.checker` has the last word.

No proof is written that the checker rejects, so a fault in a search can only cause a refusal.
"""
