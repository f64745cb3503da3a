"""What is asked of an engine, and what it answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from evenhand.ir.bounds import Bounds
from evenhand.ir.clock import NEVER, Deadline
from evenhand.ir.formula import Formula
from evenhand.solvers.ssat.external import ExternalSolver

DEFAULT_WIDTH = 0.005


@dataclass(frozen=True)
class Goal:
    max_width: float = 0.0
    """An engine that refines its bounds may stop once they are this narrow."""
    deadline: Deadline = NEVER
    solver: ExternalSolver | None = None
    """A program to ask in place of the built-in engines."""
    effort: float = math.inf
    """The share of a fixed amount of work that may go into splitting a score's inputs."""
    threads: int = 1
    """For an engine that can use several. No bound depends on it."""

    def shared_by(self, queries: int) -> "Goal":
        """For the first of so many queries, each of which could use up all the time."""
        spare = self.deadline.remaining * (1 - 1 / queries) if self.deadline != NEVER else 0
        return replace(self, deadline=Deadline(self.deadline.at - spare))

    def is_met(self, bounds: Bounds) -> bool:
        return bounds.is_exact or bounds.width <= self.max_width or self.deadline.passed


Engine = Callable[[Formula, Goal], Bounds | None]
"""Proves bounds on a formula's value, or returns None if the formula does not suit it."""
