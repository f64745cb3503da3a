"""Stochastic satisfiability (SSAT) formulas.

The value of a formula is the probability that its matrix is true, where the prefix is played from
the outside in: an existential variable takes the better value, a universal one the worse, and a
random one is drawn. The Bayesian network's variables are drawn last. A formula with nothing but a
prefix and clauses is plain: it is what an SDIMACS file holds.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction
from itertools import chain, pairwise
from typing import Any

import numpy as np

from evenhand.ir.events import Event, PBConstraint
from evenhand.ir.network import BayesNet, Key
from evenhand.ir.regions import LinearRegion
from evenhand.ir.schema import Integers
from evenhand.ir.scores import Score

Clause = Sequence[int]
"""Literals: a variable's number, negated for "not"."""


@dataclass(frozen=True, eq=False)
class FlatClauses(Sequence[Clause]):
    """Clauses in two arrays. As lists, they can take longer to build than to solve."""

    literals: Integers
    starts: Integers
    """Where each clause begins, and last the number of literals."""

    @classmethod
    def of(cls, clauses: Sequence[Clause]) -> "FlatClauses":
        if isinstance(clauses, cls):
            return clauses
        starts = np.cumsum([0, *map(len, clauses)])
        return cls(np.fromiter(chain.from_iterable(clauses), np.int64, starts[-1]), starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Clause]:
        literals = self.literals.tolist()
        return (literals[start:end] for start, end in pairwise(self.starts.tolist()))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        return self.literals[self.starts[:-1][index] : self.starts[1:][index]].tolist()


class Quantifier(StrEnum):
    EXISTS = "e"
    FOR_ALL = "a"
    RANDOM = "r"


@dataclass(frozen=True)
class Quantified:
    quantifier: Quantifier
    variable: int
    chance: Fraction | None = None
    """For a random variable, the probability that it is true."""


@dataclass(frozen=True, eq=False)
class Matrix:
    """A conjunction. Many formulas may share one, and engines then analyse it once."""

    clauses: Sequence[Clause] = ()
    events: Mapping[int, Event] = field(default_factory=dict)
    """Variables that stand for events of the network. They do not appear in the prefix."""
    constraints: Sequence[PBConstraint] = ()
    region: LinearRegion | None = None
    """Where some real draws must fall. They are independent of all else, and are drawn last."""
    scores: Sequence[Score] = ()

    def event(self, literal: int) -> Event:
        return self.events[literal] if literal > 0 else self.events[-literal].negated()

    @property
    def keys(self) -> set[Key]:
        """The variables that it mentions."""
        weighed = (key for each in [*self.constraints, *self.scores] for key in each.keys)
        return {event.key for event in self.events.values()}.union(weighed)


@dataclass(frozen=True, eq=False)
class Formula:
    matrix: Matrix
    prefix: Sequence[Quantified] = ()
    """Outermost first. Every variable of the clauses is here or among the events."""
    network: BayesNet = field(default_factory=dict)
    decision_variables: Mapping[Key, int] = field(default_factory=dict)
    """Many-valued variables outside all else, with their sizes. They may be CPTs' parents."""
    decided_by: Quantifier = Quantifier.EXISTS

    @property
    def parts(self) -> set[str]:
        """The names of the parts that it has, by which the engines are chosen."""
        parts = vars(self.matrix) | {"prefix": self.prefix, "decisions": self.decision_variables}
        return {name for name, part in parts.items() if part}

    @property
    def is_plain(self) -> bool:
        return self.parts <= {"prefix", "clauses"}

    def given(self, decisions: Mapping[Key, int]) -> "Formula":
        """The formula once some of its decisions are made."""
        network = {key: cpt.given(decisions) for key, cpt in self.network.items()}
        left = {key: size for key, size in self.decision_variables.items() if key not in decisions}
        return replace(self, network=network, decision_variables=left)
