"""Terms that cover the target rows, learned one at a time by incremental MaxSAT.

Each batch of rows is one MaxSAT problem, which pays for every row that it gets wrong and for every
change to the best term so far. A batch's answer is kept if it does better on all the rows.
"""

from collections import Counter

import numpy as np
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF

from evenhand.ir.schema import Flags, Integers

# MaxSAT is exponential in these, so each batch sees the term's own tests and a few promising ones.
_TESTS_IN_A_BATCH = 16
_PROMISING_TESTS = 48
_ROW_WEIGHT = 2

Term = list[int]
"""The positions of tests that must all hold."""


def cover(
    truth: Flags,
    target: Flags,
    *,
    most_terms: int,
    test_cost: float,
    batch_size: int,
    batches: int,
    random: np.random.RandomState,
) -> list[Term]:
    """`truth` has a row for each test, and a column for each row of the table."""
    terms: list[Term] = []
    cost = test_cost * len(target)
    while len(terms) < most_terms and target.any():
        term = _Search(truth, target, cost).run(batch_size, batches, random)
        covered = truth[term].all(axis=0)
        if 2 * target[covered].sum() - covered.sum() <= cost * len(term):
            break
        if not term:  # It covers every row, so the earlier terms add nothing.
            return [term]
        terms.append(term)
        truth, target = truth[:, ~covered], target[~covered]
    return terms


class _Search:
    def __init__(self, truth: Flags, target: Flags, cost: float) -> None:
        self.truth, self.target, self.cost = truth, target, cost

    def run(self, batch_size: int, batches: int, random: np.random.RandomState) -> Term:
        best: Term = []
        for _ in range(batches):
            # Rows that a shorter term already excludes would teach the batch nothing.
            fixed = [test for test in best if random.random_sample() < 0.5]
            inside = np.flatnonzero(self.truth[fixed].all(axis=0))
            if not len(inside):
                continue
            promising = self._ranked(inside)[:_PROMISING_TESTS]
            tests = [*best, *promising[:4], *random.permutation(promising)]
            tests = [test for test in dict.fromkeys(map(int, tests)) if test not in fixed]
            rows = random.permutation(inside)[:batch_size]
            found = fixed + self._solve(tests[:_TESTS_IN_A_BATCH], rows, best)
            best = max(
                best,
                self._pruned(found),
                self._pruned([*best, *tests[len(best) :][:1]]),
                key=self._gain,
            )
        return sorted(best)

    def _gain(self, term: Term) -> float:
        covered = self.truth[term].all(axis=0)
        return float(2 * self.target[covered].sum() - covered.sum() - self.cost * len(term))

    def _pruned(self, term: Term) -> Term:
        shorter = max(([t for t in term if t != out] for out in term), key=self._gain, default=None)
        return (
            term
            if shorter is None or self._gain(shorter) < self._gain(term)
            else self._pruned(shorter)
        )

    def _ranked(self, rows: Integers) -> Integers:
        """Tests by how strongly they go with the target among these rows."""
        truth, target = self.truth[:, rows], self.target[rows]
        passing = truth.sum(axis=1)
        surplus = truth[:, target].sum(axis=1) - passing * target.mean()
        return np.argsort(-surplus / np.sqrt(passing * (len(rows) - passing) + 1), kind="stable")

    def _solve(self, tests: Term, rows: Integers, previous: Term) -> Term:
        """Variable i says that the i-th of `tests` is in the term."""
        problem = WCNF()
        for variable, test in enumerate(tests, start=1):
            problem.append([variable if test in previous else -variable], weight=1)
        failed = (tuple(np.flatnonzero(~self.truth[tests, row]) + 1) for row in rows)
        kinds = Counter(zip(failed, self.target[rows], strict=True))
        for covered, ((variables, is_target), count) in enumerate(
            kinds.items(), start=len(tests) + 1
        ):
            if is_target:
                problem.extend([[-covered, -int(variable)] for variable in variables])
                problem.append([covered], weight=_ROW_WEIGHT * count)
            elif variables:
                problem.append([*map(int, variables)], weight=_ROW_WEIGHT * count)
        with RC2(problem, adapt=True, exhaust=True, minz=True) as solver:
            true = set(solver.compute() or ())
        return [test for variable, test in enumerate(tests, start=1) if variable in true]
