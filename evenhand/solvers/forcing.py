"""What a plain formula forces. Outside solvers crash or err unless they are told beforehand."""

from collections import defaultdict
from collections.abc import Sequence

from pysat.solvers import Solver

from evenhand.ir.clock import Deadline
from evenhand.ir.formula import Clause, Formula, Matrix, Quantified, Quantifier

_CONFLICTS_BETWEEN_LOOKS = 5_000


def is_lost(clauses: Sequence[Clause], prefix: Sequence[Quantified]) -> bool:
    """Whether unit clauses force a contradiction or a universal literal."""
    universal = {each.variable for each in prefix if each.quantifier is Quantifier.FOR_ALL}
    left = [set(clause) for clause in clauses]
    holders = defaultdict(list)
    for clause in left:
        for literal in clause:
            holders[literal].append(clause)
    short = [clause for clause in left if len(clause) < 2]
    while short:
        unit = next(iter(short.pop()), 0)
        if not unit or abs(unit) in universal:
            return True
        for clause in holders.pop(-unit, ()):
            clause.remove(-unit)
            if len(clause) < 2:
                short.append(clause)
    return False


def given_literal(formula: Formula, literal: int) -> Formula:
    unmet = (clause for clause in formula.matrix.clauses if literal not in clause)
    return Formula(
        Matrix([[x for x in clause if x != -literal] for clause in unmet]), formula.prefix
    )


def forced_draws(formula: Formula, deadline: Deadline) -> list[int]:
    """The random literals that every solution has. Raises TimeoutError at the deadline."""
    drawn = [each.variable for each in formula.prefix if each.chance is not None]
    candidates, forced = {*drawn, *(-variable for variable in drawn)}, []
    with Solver(name="glucose4", bootstrap_with=formula.matrix.clauses) as solver:
        while candidates:
            if deadline.passed:
                raise TimeoutError
            literal = next(iter(candidates))
            solver.set_phases([-each for each in candidates])
            solver.conf_budget(_CONFLICTS_BETWEEN_LOOKS)
            avoidable = solver.solve_limited([-literal])
            if avoidable:
                candidates.intersection_update(solver.get_model())
            elif avoidable is not None:
                candidates.remove(literal)
                forced.append(literal)
    return forced
