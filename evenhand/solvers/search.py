"""Claim: the exact value of any formula, with any prefix, or bounds on it at the deadline.

This is the definition of the value, with four shortcuts that keep it: a unit clause forces its
variable, clauses that share no variable multiply, a repeated part is looked up, and a part with
only existential variables is one SAT call.
"""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from fractions import Fraction

from pysat.solvers import Solver

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.clock import Deadline
from evenhand.ir.formula import Formula, Quantifier
from evenhand.solvers.goal import Goal
from evenhand.solvers.lowering import lower

Clauses = frozenset[frozenset[int]]
# A step yields the parts whose value it needs, so depth is not limited by Python's stack.
Step = Generator[Clauses, Bounds, Bounds]

_MOST_CACHED_CLAUSES = 5_000_000
_FALSE, _TRUE = Bounds.exactly(0), Bounds.exactly(1)


def solve(formula: Formula, goal: Goal) -> Bounds:
    low = _Search(lower(formula, "low"), goal.deadline).run()
    if all(constraint.is_exact for constraint in formula.matrix.constraints):
        return low
    return Bounds(low.lower, _Search(lower(formula, "high"), goal.deadline).run().upper)


class _Search:
    def __init__(self, formula: Formula, deadline: Deadline) -> None:
        self.deadline = deadline
        self.quantified = {each.variable: each for each in formula.prefix}
        self.block: dict[int, int] = {}
        block, previous = 0, None
        for each in formula.prefix:
            block, previous = block + (each.quantifier is not previous), each.quantifier
            self.block[each.variable] = block
        clauses = map(frozenset, formula.matrix.clauses)
        self.clauses = frozenset(c for c in clauses if not any(-literal in c for literal in c))

    def run(self) -> Bounds:
        cache: dict[Clauses, Bounds] = {}
        cached_clauses = 0
        stack: list[tuple[Clauses, Step]] = [(frozenset(), self._given(self.clauses, []))]
        value: Bounds | None = None
        while stack:
            part, step = stack[-1]
            try:
                needed = next(step) if value is None else step.send(value)
            except StopIteration as finished:
                stack.pop()
                if (cached_clauses := cached_clauses + len(part)) > _MOST_CACHED_CLAUSES:
                    cache, cached_clauses = {}, 0
                value = cache[part] = finished.value
                continue
            value = cache.get(needed, ANY_PROBABILITY if self.deadline.passed else None)
            if value is None:
                stack.append((needed, self._branch(needed)))
        return value or ANY_PROBABILITY

    def _branch(self, clauses: Clauses) -> Step:
        activity: Counter[int] = Counter()
        for clause in clauses:
            for literal in clause:
                activity[abs(literal)] += 1 << max(16 - 4 * len(clause), 0)
        if all(self.quantified[v].quantifier is Quantifier.EXISTS for v in activity):
            return self._satisfiable(clauses)
        variable = min(activity, key=lambda v: (self.block[v], -activity[v], v))
        quantifier, chance = self.quantified[variable].quantifier, self.quantified[variable].chance

        yes = yield from self._given(clauses, [variable])
        if (quantifier, yes) in ((Quantifier.EXISTS, _TRUE), (Quantifier.FOR_ALL, _FALSE)):
            return yes
        no = yield from self._given(clauses, [-variable])
        if chance is not None:
            return Bounds(
                chance * yes.lower + (1 - chance) * no.lower,
                chance * yes.upper + (1 - chance) * no.upper,
            )
        pick = max if quantifier is Quantifier.EXISTS else min
        return Bounds(pick(yes.lower, no.lower), pick(yes.upper, no.upper))

    def _given(self, clauses: Clauses, decided: Iterable[int]) -> Step:
        """The value once these literals are true."""
        weight, true = Fraction(1), set(decided)
        while True:
            false = {-literal for literal in true}
            clauses = frozenset(
                clause if clause.isdisjoint(false) else clause - false
                for clause in clauses
                if clause.isdisjoint(true)
            )
            true = {literal for clause in clauses if len(clause) == 1 for literal in clause}
            if frozenset() in clauses or any(-literal in true for literal in true):
                return _FALSE
            if not true:
                break
            for literal in true:
                forced = self.quantified[abs(literal)]
                if forced.quantifier is Quantifier.FOR_ALL:
                    return _FALSE
                if forced.chance is not None:
                    weight *= forced.chance if literal > 0 else 1 - forced.chance

        product = Bounds.exactly(weight)
        for part in _components(clauses):
            if not product.upper:
                break
            value = yield part
            product = Bounds(product.lower * value.lower, product.upper * value.upper)
        return product

    def _satisfiable(self, clauses: Clauses) -> Bounds:
        with Solver(name="glucose4", bootstrap_with=map(list, clauses)) as solver:
            while not self.deadline.passed:
                solver.conf_budget(10_000)
                if (answer := solver.solve_limited()) is not None:
                    return _TRUE if answer else _FALSE
        return ANY_PROBABILITY


def _components(clauses: Clauses) -> list[Clauses]:
    mentions = defaultdict(list)
    for clause in clauses:
        for literal in clause:
            mentions[abs(literal)].append(clause)
    parts = []
    while mentions:
        part, reached = set(), mentions.popitem()[1]
        while reached:
            if (clause := reached.pop()) not in part:
                part.add(clause)
                for literal in clause:
                    reached += mentions.pop(abs(literal), ())
        parts.append(frozenset(part))
    return sorted(parts, key=len)
