"""`solve`: the value of a stochastic satisfiability formula."""

import os

from evenhand.api.calls import verb
from evenhand.readers.languages.sdimacs import parse_sdimacs, read_sdimacs
from evenhand.reports.solve import SolveReport
from evenhand.solvers import optimize
from evenhand.solvers.goal import CACHE_MB, SolverGoal
from evenhand.solvers.ssat.external import find_solver
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError, require_choice, require_count, require_number

_MOST_CACHE_MB = 500_000


@verb
def solve(
    formula: str | os.PathLike[str],
    *,
    solver: str | os.PathLike[str] | None = None,
    exact: bool = False,
    time_limit: float | None = None,
    cache_mb: int = CACHE_MB,
) -> SolveReport:
    """The probability that an SSAT formula is true, when both players play their best.

    Parameters
    ----------
    formula
        The path of an SDIMACS file, or SDIMACS text of several lines.
    solver
        SharpSSAT or ssatABC, by name or by path. The default is the built-in solver.
    exact
        Whether to give the value as a fraction, however large the formula is.
    time_limit
        Seconds after which to stop and report bounds.
    cache_mb
        Megabytes that the built-in solver may use to remember solved parts.
    """
    deadline = Deadline.after(time_limit)
    require_choice("exact", exact, (False, True))
    require_count("cache_mb", cache_mb, 1)
    require_number("cache_mb", cache_mb, 1, _MOST_CACHE_MB)
    if not isinstance(formula, str | os.PathLike):
        raise InputError(f"formula must be a path or SDIMACS text, not {type(formula).__name__}.")
    if not isinstance(solver, str | os.PathLike | None):
        raise InputError(f"solver must be a program's name or path, not {solver!r}.")
    if exact and solver is not None:
        raise InputError(f"exact needs the built-in solver: {solver} prints only seven digits.")
    program = None if solver is None else find_solver(solver)
    is_text = isinstance(formula, str) and "\n" in formula
    read = parse_sdimacs(str(formula)) if is_text else read_sdimacs(formula)
    goal = SolverGoal(deadline=deadline, solver=program, exact=exact, cache_mb=int(cache_mb))
    try:
        solution = optimize(read, goal)
    except MemoryError as error:
        raise InputError(f"There is not enough memory for cache_mb={cache_mb}.") from error
    return SolveReport(read, solution, program.name if program else None, exact)
