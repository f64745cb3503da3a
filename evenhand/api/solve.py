"""`solve`: the value of a stochastic satisfiability formula."""

import os

from evenhand.api.calls import verb
from evenhand.api.requests.files import SolveRequest
from evenhand.readers.languages.sdimacs import parse_sdimacs, read_sdimacs
from evenhand.reports.solve import SolveReport
from evenhand.solvers import optimize
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.ssat.annotations import solve_annotated
from evenhand.solvers.ssat.external import find_solver
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError


@verb(SolveRequest)
def solve(request: SolveRequest) -> SolveReport:
    deadline = Deadline.after(request.time_limit)
    formula, solver, exact = request.formula, request.solver, request.exact
    if not isinstance(formula, str | os.PathLike):
        raise InputError(f"formula must be a path or SDIMACS text, not {type(formula).__name__}.")
    if exact and solver is not None:
        raise InputError("exact needs the built-in solver, since another's answer may be rounded.")
    program = None if solver is None else find_solver(solver)
    is_text = isinstance(formula, str) and "\n" in formula
    read = parse_sdimacs(str(formula)) if is_text else read_sdimacs(formula)
    goal = SolverGoal(
        deadline=deadline, solver=program, exact=exact, cache_mb=int(request.cache_mb)
    )
    try:
        solution = None if exact or program else solve_annotated(read, read.comments, deadline)
        solution = solution or optimize(read, goal)
    except MemoryError as error:
        raise InputError(f"There is not enough memory for cache_mb={request.cache_mb}.") from error
    return SolveReport(read, solution, program.name if program else None, exact)
