"""Temporary re-exports, until the callers import from the new place."""

from evenhand.solvers.feasibility.constraints import (
    Box,
    Term,
    scaled_sum,
    total_of_margins,
    total_of_trees,
)
from evenhand.solvers.feasibility.constraints import SumConstraint as Sum
from evenhand.solvers.feasibility.constraints import TreeWalker as Trees
from evenhand.solvers.feasibility.constraints import joint_leaves as together

__all__ = [
    "Box",
    "Sum",
    "Term",
    "Trees",
    "scaled_sum",
    "together",
    "total_of_margins",
    "total_of_trees",
]
