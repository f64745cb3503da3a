"""Claim: a plain CNF formula with the same value, by Tseitin and pseudo-Boolean encoding.

Each outcome but the last gets one variable that says "this one, given none of the earlier ones":
random for a CPT's entry, and outermost for a decision variable. Every other new variable is
auxiliary, existential and innermost. One that was left free or made random would change the value.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

import numpy as np
from pysat.pb import EncType, PBEnc

from evenhand.ir.events import LEAF, Branches, Event, PBConstraint
from evenhand.ir.formula import Clause, Formula, Matrix, Quantified, Quantifier
from evenhand.ir.network import CPT, Key, ancestry, parent_keys
from evenhand.ir.schema import Integers
from evenhand.ir.scores import TreeSum
from evenhand.support.errors import InputError

Side = Literal["low", "high"]

_COARSE_BITS = 16


@dataclass(frozen=True)
class Meaning:
    """The variable is true if `key` has this outcome, given its parents' and no earlier one."""

    key: Key
    outcome: int
    given: Mapping[Key, int]


def sides(formula: Formula) -> tuple[Side, ...]:
    """Where weights are not exact, two plain formulas bound the value from below and above."""
    parts: list[PBConstraint | TreeSum] = [*formula.matrix.constraints, *_sums(formula.matrix)]
    exact = all(each.is_exact for each in parts)
    return ("low",) if exact else ("low", "high")


def _sums(matrix: Matrix) -> list[TreeSum]:
    sums = [each for each in matrix.scores if isinstance(each, TreeSum)]
    if len(sums) < len(matrix.scores):
        raise InputError("A neural network has no form as clauses, to export or to hand on.")
    return sums


def lower(formula: Formula, side: Side = "low") -> Formula:
    return lower_with_meanings(formula, side)[0]


def lower_with_meanings(formula: Formula, side: Side) -> tuple[Formula, dict[int, Meaning]]:
    matrix = formula.matrix
    if not (matrix.events or matrix.constraints or matrix.scores):
        return Formula(matrix, formula.prefix), {}
    circuit = TseitinEncoder(
        max([*matrix.events, *(each.variable for each in formula.prefix)], default=0)
    )
    outer = [
        Quantified(formula.decided_by, variable)
        for key, size in formula.decision_variables.items()
        for variable in circuit.add_decision(key, size)
    ]
    for key, cpt in ancestry(formula.network, matrix.keys).items():
        circuit.add_cpt(key, cpt)
    for variable, event in matrix.events.items():
        circuit.equate(variable, circuit.literal_of(event))
    for constraint in matrix.constraints:
        circuit.add_constraint(getattr(constraint, side), constraint.bound)
    for each in _sums(matrix):
        circuit.add_sum(each, getattr(each, side))

    new = (v for v in range(circuit.true, circuit.top + 1) if v not in circuit.meanings)
    helpers = [Quantified(Quantifier.EXISTS, variable) for variable in (*matrix.events, *new)]
    prefix = [*outer, *formula.prefix, *circuit.chances, *helpers]
    return Formula(Matrix([*circuit.clauses, *matrix.clauses]), prefix), circuit.meanings


def decisions_of(
    formula: Formula, meanings: Mapping[int, Meaning], true: Collection[int]
) -> dict[Key, int]:
    """The decisions that the true outermost variables of the lowered formula stand for."""
    decisions = {key: size - 1 for key, size in formula.decision_variables.items()}
    for variable, meaning in meanings.items():
        if meaning.key in decisions and variable in true:
            decisions[meaning.key] = min(decisions[meaning.key], meaning.outcome)
    return decisions


def coarsened(formula: Formula) -> tuple[Formula, dict[Key, Integers]]:
    """Shorter weights, rounded outward, and the new name of each outcome that they merge.

    As clauses, a constraint costs by the digit and by the outcome.
    """
    rounded = [_rounded(constraint) for constraint in formula.matrix.constraints]
    network, renamed, examples = dict(formula.network), {}, {}
    tested = replace(formula.matrix, constraints=()).keys
    for key in formula.matrix.keys - tested - parent_keys(network):
        weights = [side[key] for each in rounded for side in (each.low, each.high) if key in side]
        _, examples[key], renamed[key] = np.unique(
            weights, axis=1, return_index=True, return_inverse=True
        )
        network[key] = network[key].merged(renamed[key], len(examples[key]))

    def merged(weights: Mapping[Key, Integers]) -> dict[Key, Integers]:
        return {key: own[examples.get(key, slice(None))] for key, own in weights.items()}

    constraints = [PBConstraint(merged(c.low), merged(c.high), c.bound) for c in rounded]
    scores = list(map(_rounded_sum, _sums(formula.matrix)))
    matrix = replace(formula.matrix, constraints=constraints, scores=scores)
    return replace(formula, matrix=matrix, network=network), renamed


def _rounded(constraint: PBConstraint) -> PBConstraint:
    extent = sum(int(np.ptp(weights)) for weights in constraint.low.values())
    shift = max(extent.bit_length() - _COARSE_BITS, 0)
    if not shift:
        return constraint
    # The bound moves into one weight, so that it is rounded outward on both sides too.
    offsets = {next(iter(constraint.low)): constraint.bound}
    return PBConstraint(
        {key: (own - offsets.get(key, 0)) >> shift for key, own in constraint.low.items()},
        {key: -((offsets.get(key, 0) - own) >> shift) for key, own in constraint.high.items()},
        0,
    )


def _rounded_sum(whole: TreeSum) -> TreeSum:
    shift = max(int(np.abs(whole.low).max()).bit_length() - _COARSE_BITS, 0)
    low, high, bound = whole.low >> shift, -(-whole.high >> shift), -(-whole.bound >> shift)
    return replace(whole, low=low, high=high, bound=bound)


class TseitinEncoder:
    """Clauses and their one pool of variables."""

    def __init__(self, top: int) -> None:
        self.top = top
        self.true = self.fresh()
        self.clauses: list[Clause] = [[self.true]]
        self.chances: list[Quantified] = []
        self.meanings: dict[int, Meaning] = {}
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

    def equate(self, variable: int, literal: int) -> None:
        self.clauses += [[-variable, literal], [variable, -literal]]

    def chain(
        self, key: Key, outcomes: Sequence[int], given: Mapping[Key, int]
    ) -> tuple[list[int], list[int]]:
        """One context's new variables, and the literal that says each outcome occurs through it."""
        reached = self.all_of([self.occurs[p].get(o, -self.true) for p, o in given.items()])
        variables, literals = [], []
        for outcome in outcomes[:-1]:
            variables.append(variable := self.fresh())
            self.meanings[variable] = Meaning(key, outcome, given)
            literals.append(self.all_of([reached, variable]))
            reached = self.all_of([reached, -variable])
        return variables, [*literals, reached]

    def add_decision(self, key: Key, size: int) -> list[int]:
        variables, literals = self.chain(key, range(size), {})
        self.occurs[key] = dict(enumerate(literals))
        return variables

    def add_cpt(self, key: Key, cpt: CPT) -> None:
        ways: dict[int, list[int]] = {}
        for context in np.unique(cpt.contexts).tolist():
            own = slice(cpt.starts[context], cpt.starts[context + 1])
            outcomes, counts = cpt.outcomes[own].tolist(), cpt.counts[own].tolist()
            parents = map(int, np.unravel_index(context, cpt.parent_sizes))
            given = dict(zip(cpt.parents, parents, strict=True))
            variables, literals = self.chain(key, outcomes, given)
            left = sum(counts)
            for variable, count in zip(variables, counts, strict=False):
                self.chances.append(Quantified(Quantifier.RANDOM, variable, Fraction(count, left)))
                left -= count
            for outcome, literal in zip(outcomes, literals, strict=True):
                ways.setdefault(outcome, []).append(literal)
        self.occurs[key] = {outcome: self.any_of(literals) for outcome, literals in ways.items()}

    def among(self, key: Key, flags: Sequence[object]) -> int:
        """The literal that says one of the flagged outcomes occurs, in the order of `occurs`."""
        literals = self.occurs[key].values()
        return self.any_of([each for each, flag in zip(literals, flags, strict=True) if flag])

    def literal_of(self, event: Event) -> int:
        return self.among(event.key, event.holds(np.array(list(self.occurs[event.key]))).tolist())

    def add_sum(self, whole: TreeSum, values: Integers) -> None:
        """Each tree is a variable over its leaves, and the sum a constraint on those variables."""
        keys = self.add_trees(whole, whole.roots.tolist())
        self.add_constraint(dict.fromkeys(keys, values), whole.bound)

    def add_trees(self, whole: Branches, roots: Sequence[int]) -> list[Key]:
        """A key for each tree, whose outcomes are its leaves."""
        tests = list(map(self.literal_of, whole.events))
        for root in roots:
            leaves = self.occurs[whole, root] = {}
            pending = [(root, self.true)]
            while pending:
                node, reached = pending.pop()
                if whole.test[node] == LEAF:
                    leaves[node] = reached
                else:
                    test = tests[whole.test[node]]
                    pending.append((int(whole.yes[node]), self.all_of([reached, test])))
                    pending.append((int(whole.no[node]), self.all_of([reached, -test])))
        return [(whole, root) for root in roots]

    def add_constraint(self, weights: Mapping[Key, Integers], bound: int) -> None:
        """The pseudo-Boolean encoding of a constraint, by python-sat's adder networks."""
        self.add_at_least(*self.digits(weights, bound))

    def digits(
        self, weights: Mapping[Key, Integers], bound: int
    ) -> tuple[list[int], list[int], int]:
        """The same constraint as new variables, their weights, and a bound."""
        # One outcome of each variable occurs. So its least weight can move into the bound, and the
        # rest is a few binary digits: positive weights on distinct variables, as python-sat needs.
        digits, amounts = [], []
        for key, by_outcome in weights.items():
            own = by_outcome[list(self.occurs[key])]
            bound -= int(own.min())
            own = own - own.min()
            for place in range(int(own.max()).bit_length()):
                if (flags := own >> place & 1).any():
                    digits.append(self.fresh())
                    amounts.append(1 << place)
                    self.equate(digits[-1], self.among(key, flags.tolist()))
        return digits, amounts, bound

    def add_at_least(self, literals: Sequence[int], amounts: Sequence[int], bound: int) -> None:
        """The positive amounts of the true literals sum to `bound` or more."""
        if bound > sum(amounts):
            self.clauses.append([])
        elif bound > 0:
            amounts = [min(amount, bound) for amount in amounts]
            encoded = PBEnc.atleast(literals, amounts, bound, self.top, encoding=EncType.adder)
            self.clauses += encoded.clauses
            self.top = max(self.top, encoded.nv)
