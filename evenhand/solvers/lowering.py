"""Claim: a plain formula with the same value, for any solver that reads clauses.

Each table entry but a context's last gets one random variable: "this outcome, given none of the
earlier ones". Every other new variable is a helper, existential and innermost. A helper that was
left free or made random would change the value.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Literal

import numpy as np
from pysat.pb import EncType, PBEnc

from evenhand.ir.events import Event
from evenhand.ir.formula import Clause, Formula, Matrix, Quantified, Quantifier
from evenhand.ir.network import Choice, Key, ancestry
from evenhand.ir.schema import Integers

Side = Literal["low", "high"]


def lower(formula: Formula, side: Side = "low") -> Formula:
    """Where weights are not exact, the two sides bound the value from below and from above."""
    matrix = formula.matrix
    if not (matrix.events or matrix.constraints):
        return Formula(matrix, formula.prefix)
    named = [*matrix.events, *(each.variable for each in formula.prefix)]
    circuit = _Circuit(max(named, default=0))
    for key, choice in ancestry(formula.network, matrix.keys).items():
        circuit.add_choice(key, choice)
    for variable, event in matrix.events.items():
        circuit.add_event(variable, event)
    for constraint in matrix.constraints:
        circuit.add_constraint(getattr(constraint, side), constraint.bound)

    drawn = {each.variable for each in circuit.chances}
    new = (variable for variable in range(circuit.first, circuit.top + 1) if variable not in drawn)
    helpers = [Quantified(Quantifier.EXISTS, variable) for variable in (*matrix.events, *new)]
    clauses = [*circuit.clauses, *matrix.clauses]
    return Formula(Matrix(clauses), [*formula.prefix, *circuit.chances, *helpers])


class _Circuit:
    """Clauses and their one pool of variables."""

    def __init__(self, top: int) -> None:
        self.first, self.top = top + 1, top
        self.true = self.fresh()
        self.clauses: list[Clause] = [[self.true]]
        self.chances: list[Quantified] = []
        self.occurs: dict[Key, dict[int, int]] = {}
        """For each outcome that has an entry, the literal that says it occurs."""

    def fresh(self) -> int:
        self.top += 1
        return self.top

    def all_of(self, literals: Sequence[int]) -> int:
        open_literals = [literal for literal in literals if literal != self.true]
        if len(open_literals) < 2:
            return open_literals[0] if open_literals else self.true
        gate = self.fresh()
        self.clauses += [[-gate, literal] for literal in open_literals]
        self.clauses.append([gate, *(-literal for literal in open_literals)])
        return gate

    def any_of(self, literals: Sequence[int]) -> int:
        return -self.all_of([-literal for literal in literals])

    def add_choice(self, key: Key, choice: Choice) -> None:
        ways: dict[int, list[int]] = {}
        for context in np.unique(choice.contexts).tolist():
            given = zip(choice.parents, np.unravel_index(context, choice.parent_sizes), strict=True)
            reached = self.all_of([self.occurs[p].get(int(o), -self.true) for p, o in given])
            left = int(choice.totals[context])
            for entry in range(choice.starts[context], choice.starts[context + 1]):
                own, coin = int(choice.counts[entry]), self.true
                if own < left:
                    coin = self.fresh()
                    self.chances.append(Quantified(Quantifier.RANDOM, coin, Fraction(own, left)))
                ways.setdefault(int(choice.outcomes[entry]), []).append(
                    self.all_of([reached, coin])
                )
                if left := left - own:
                    reached = self.all_of([reached, -coin])
        self.occurs[key] = {outcome: self.any_of(literals) for outcome, literals in ways.items()}

    def add_event(self, variable: int, event: Event) -> None:
        occurs = self.occurs[event.key]
        inside = np.searchsorted(event.edges, list(occurs), "right") % 2
        gate = self.any_of(
            [lit for lit, is_in in zip(occurs.values(), inside, strict=True) if is_in]
        )
        self.clauses += [[-variable, gate], [variable, -gate]]

    def add_constraint(self, weights: Mapping[Key, Integers], bound: int) -> None:
        # One outcome of each choice occurs, so its least weight can move into the bound. That
        # leaves positive weights on distinct variables, which is all that python-sat takes.
        literals, amounts = [], []
        for key, by_outcome in weights.items():
            own = {outcome: int(by_outcome[outcome]) for outcome in self.occurs[key]}
            least = min(own.values())
            bound -= least
            for outcome, weight in own.items():
                if weight > least:
                    copy, literal = self.fresh(), self.occurs[key][outcome]
                    self.clauses += [[-copy, literal], [copy, -literal]]
                    literals.append(copy)
                    amounts.append(weight - least)
        if bound > sum(amounts):
            self.clauses.append([])
        elif bound > 0:
            amounts = [min(amount, bound) for amount in amounts]
            encoded = PBEnc.atleast(literals, amounts, bound, self.top, encoding=EncType.adder)
            self.clauses += encoded.clauses
            self.top = max(self.top, encoded.nv)
