"""What is asked of an engine, and what it answers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Protocol

from evenhand.ir.bounds import Bounds
from evenhand.ir.formula import Formula
from evenhand.ir.network import Key
from evenhand.support.clock import NEVER, Deadline

DEFAULT_WIDTH = 0.005
CACHE_MB = 1024

Decisions = Mapping[Key, int]
"""An outcome for each of some decision variables."""


@dataclass(frozen=True)
class SolverResult:
    bounds: Bounds
    value: Fraction | None = None
    """For a plain formula, the answer that the bounds surround. None if time ran out."""
    assignment: tuple[int, ...] | None = None
    """For a plain formula, a literal for each variable of an outermost block that is not random."""
    decisions: Decisions | None = None
    """With these or the assignment fixed, the value is still within the bounds."""


class PlainSolver(Protocol):
    @property
    def name(self) -> str: ...

    def solve(self, formula: Formula, deadline: Deadline = ...) -> SolverResult: ...


@dataclass(frozen=True)
class SolverGoal:
    max_width: float = 0.0
    """An engine that refines its bounds may stop once they are this narrow."""
    deadline: Deadline = NEVER
    solver: PlainSolver | None = None
    """An external program to ask in place of the built-in engines."""
    effort: float = math.inf
    """The share of a fixed amount of work that may go into splitting a score's inputs."""
    threads: int = 1
    """For an engine that can use several. No bound depends on it."""
    exact: bool = False
    """Whether a plain formula's value is wanted as a fraction, whatever that costs."""
    cache_mb: int = CACHE_MB
    """For component caching."""

    def share(self, queries: int, waiting: int = 1) -> "SolverGoal":
        """For one of so many queries: its part of the effort, and of the time that is left.

        Time that a query leaves passes on, so it is divided only among those still `waiting`.
        """
        is_shared = self.deadline != NEVER and waiting > 1
        deadline = Deadline.after(self.deadline.remaining / waiting) if is_shared else self.deadline
        return replace(self, effort=self.effort / queries, deadline=deadline)

    def is_met(self, bounds: Bounds) -> bool:
        return bounds.is_exact or bounds.width <= self.max_width or self.deadline.passed
