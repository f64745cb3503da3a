"""Claim: if the SMT solver z3 finds no outcomes that satisfy the miters, there are none.

Each variable is a bounded integer. Constraints start as free Booleans, tied only by the
implications that hold weight by weight; their sums are spelled out only if that is not enough.
"""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from evenhand.ir.events import LEAF, Event, PBConstraint, Tree
from evenhand.ir.network import Key
from evenhand.ir.schema import Integers
from evenhand.solvers.feasibility.constraints import Miter
from evenhand.support.clock import Deadline, OutOfTime

Term = str
"""In SMT-LIB. Text is built far faster than z3's own objects, and holds no user's text."""

_LONGEST_WAIT = 2**31


def all_of(terms: Iterable[Term]) -> Term:
    return f"(and true {' '.join(terms)})"


def any_of(terms: Iterable[Term]) -> Term:
    return f"(or false {' '.join(terms)})"


def negation(term: Term) -> Term:
    return f"(not {term})"


def _number(value: int) -> Term:
    return str(value) if value >= 0 else f"(- {-value})"


class SmtSearch:
    """A `ModelSearch` for miters. Each model that is found is blocked by a clause."""

    def __init__(self, sizes: Mapping[Key, int], miters: Sequence[Miter]) -> None:
        self.names = {key: f"x{position}" for position, key in enumerate(sizes)}
        self.lines = [
            f"(declare-const {name} Int) (assert (<= 0 {name} {sizes[key] - 1}))"
            for key, name in self.names.items()
        ]
        self.events: dict[Event, Term] = {}
        self.sums: dict[Term, PBConstraint] = {}
        self.asserted, self.steps = list(map(self._differ, miters)), 0

    def event(self, event: Event) -> Term:
        if event not in self.events:
            name, ends = self.names[event.key], [*event.edges, 2**31]
            runs = zip(ends[0::2], ends[1::2], strict=False)
            self.events[event] = self._named(any_of(f"(<= {a} {name} {b - 1})" for a, b in runs))
        return self.events[event]

    def tree(self, tree: Tree) -> Term:
        terms = ["true" if accepts else "false" for accepts in tree.accepts]
        for node in np.flatnonzero(tree.test != LEAF)[::-1]:
            test = self.event(tree.events[tree.test[node]])
            terms[node] = self._named(
                f"(ite {test} {terms[tree.yes[node]]} {terms[tree.no[node]]})"
            )
        return terms[0]

    def at_least(self, weights: Mapping[Key, Any], bound: int) -> Term:
        name = f"s{len(self.sums)}"
        self.lines.append(f"(declare-const {name} Bool)")
        self.sums[name] = PBConstraint(weights, weights, bound)
        return name

    def require(self, weights: Mapping[Key, Integers], bound: int) -> None:
        self.asserted.append(self.at_least(weights, bound))

    def find(self, deadline: Deadline, most_steps: int = 0) -> dict[Key, int] | None:
        lemmas = [
            f"(assert (=> {first} {second}))"
            for first, second in permutations(self.sums, 2)
            if _implies(self.sums[first], self.sums[second])
        ]
        lines = [*self.lines, *lemmas, *(f"(assert {term})" for term in self.asserted)]
        found = self._check(lines, deadline)
        if found is not None and self.sums:
            found = self._check([*lines, *map(self._spelled_out, self.sums)], deadline)
        if found is not None:
            blocking = (f"(distinct {self.names[key]} {value})" for key, value in found.items())
            self.asserted.append(any_of(blocking))
        return found

    def _differ(self, miter: Miter) -> Term:
        sides = []
        for trees, constraints, is_negated in miter.sides:
            accepted = [self.tree(tree) for tree in trees]
            surely = all_of([*accepted, *(self.at_least(c.low, c.bound) for c in constraints)])
            possibly = all_of([*accepted, *(self.at_least(c.high, c.bound) for c in constraints)])
            sides.append(
                (negation(possibly), negation(surely)) if is_negated else (surely, possibly)
            )
        return any_of(all_of([own[0], negation(other[1])]) for own, other in permutations(sides))

    def _named(self, term: Term) -> Term:
        name = f"t{len(self.lines)}"
        self.lines.append(f"(declare-const {name} Bool) (assert (= {name} {term}))")
        return name

    def _spelled_out(self, name: Term) -> str:
        lines, parts = [], []
        for key, weights in self.sums[name].low.items():
            outcome = self.names[key]
            parts.append(part := f"{name}{outcome}")
            least, most = _number(int(weights.min())), _number(int(weights.max()))
            lines.append(f"(declare-const {part} Int) (assert (<= {least} {part} {most}))")
            starts = [0, *(np.flatnonzero(np.diff(weights)) + 1).tolist(), len(weights)]
            lines += [
                f"(assert (=> (<= {a} {outcome} {b - 1}) (= {part} {_number(int(weights[a]))})))"
                for a, b in pairwise(starts)
            ]
        total = f"(+ 0 0 {' '.join(parts)})"
        return "\n".join(
            [*lines, f"(assert (= {name} (>= {total} {_number(self.sums[name].bound)})))"]
        )

    def _check(self, lines: list[str], deadline: Deadline) -> dict[Key, int] | None:
        import z3

        solver = z3.Solver(ctx=z3.Context())
        solver.set(timeout=int(min(deadline.remaining * 1000 + 1, _LONGEST_WAIT)))
        solver.from_string("\n".join(lines))
        answer = solver.check()
        if answer == z3.unknown:
            raise OutOfTime
        if answer == z3.unsat:
            return None
        model = solver.model()
        return {
            key: model.eval(z3.Int(name, solver.ctx), model_completion=True).as_long()
            for key, name in self.names.items()
        }


def _implies(first: PBConstraint, second: PBConstraint) -> bool:
    """Whether some multiple of the first's weights exceeds the second's by too little to matter."""
    extents = [sum(int(np.ptp(own)) for own in each.low.values()) for each in (first, second)]
    for scale in {Fraction(1), Fraction(extents[1], extents[0] or 1)}:
        excess = sum(
            np.max(
                np.asarray(first.low.get(key, 0), dtype=object) * scale.numerator
                - np.asarray(second.low.get(key, 0), dtype=object) * scale.denominator
            )
            for key in {**first.low, **second.low}
        )
        if first.bound * scale.numerator - excess > (second.bound - 1) * scale.denominator:
            return True
    return False
