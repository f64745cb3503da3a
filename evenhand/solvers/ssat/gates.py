"""Claim: these innermost variables are gates: the variables outside them leave at most one value.

Take two copies of the clauses that share the outer variables. If a variable cannot be true in one
and false in the other, it is defined (Padoa's method). The two branches on such a variable are
disjoint events, so the search may take it among the random variables and add the two values.
"""

from collections.abc import Sequence

from pysat.solvers import Solver

from evenhand.ir.formula import Clause
from evenhand.support.clock import Deadline

_CONFLICTS_EACH = 100
_MOST_PROPAGATIONS = 5_000_000


def defined_variables(
    clauses: Sequence[Clause], inner: Sequence[int], deadline: Deadline
) -> set[int]:
    """Those that a bounded effort proves defined. Variables are numbered densely from 1."""
    shift = max(inner)
    twins = {v: v + shift for v in inner}
    twins |= {-v: -twin for v, twin in twins.items()}
    defined: set[int] = set()
    with Solver(name="glucose4") as solver:
        for clause in clauses:
            if deadline.passed:
                return defined
            solver.add_clause(clause)
            solver.add_clause([twins.get(literal, literal) for literal in clause])
        loose: set[int] = set()
        # Copies that start out opposed show many variables to be loose at once.
        solver.set_phases([*inner, *(-twins[v] for v in inner)])
        for variable in inner:
            if deadline.passed or solver.accum_stats()["propagations"] > _MOST_PROPAGATIONS:
                break
            if variable in loose:
                continue
            solver.conf_budget(_CONFLICTS_EACH)
            differs = solver.solve_limited([variable, -twins[variable]])
            if differs:
                model = solver.get_model()
                loose.update(v for v in inner if (model[v - 1] > 0) != (model[v + shift - 1] > 0))
            elif differs is not None:
                defined.add(variable)
                solver.add_clause([variable, -twins[variable]])
                solver.add_clause([-variable, twins[variable]])
    return defined
