"""Is a probabilistic program fair to its sensitive group?"""

import os

from evenhand.api.calls import verb
from evenhand.encoders.programs import encode_program
from evenhand.ir.simulation import ProgramPopulation
from evenhand.readers.languages.programs import read_program
from evenhand.reports.verify import Circumstances, VerifyReport
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import Deadline
from evenhand.support.errors import require_number
from evenhand.verifiers.groups.programs import SENSITIVE, judge_program
from evenhand.verifiers.groups.results import Settings, read_limits


@verb
def verify_program(
    path: str | os.PathLike[str],
    *,
    min_ratio: float | None = 0.8,
    max_difference: float | None = None,
    max_width: float | None = None,
    time_limit: float | None = None,
) -> VerifyReport:
    """Prove how often a program favors its sensitive group, and everyone else.

    Parameters
    ----------
    path
        A FairSquare `.fr` file. It is parsed, and never executed.
    min_ratio
        The least that the sensitive group's rate over the others' may be. None drops it.
    max_difference
        The most that the two rates may differ, in either direction.
    max_width
        Refine each rate until its bounds are this close. By default, refining stops as soon as
        the verdict is decided.
    time_limit
        Seconds after which the proofs stop with the bounds that they have.
    """
    deadline = Deadline.after(time_limit)
    if max_width is not None:
        require_number("max_width", max_width, 0, 1)
    limits = read_limits(None, min_ratio=min_ratio, max_difference=max_difference)
    settings = Settings([SENSITIVE], limits, {SENSITIVE: False}, None, 0, is_declared=True)

    program = read_program(path)
    encoding = encode_program(program, deadline)
    result = judge_program(encoding, settings, max_width, deadline)

    remarks = ["Arithmetic is that of real numbers, with each constant as it is written."]
    remarks += [
        f"Line {line} tests a continuous value for equality, which has probability 0."
        for line in (encoding.equality_lines if encoding else ())
    ]
    circumstances = Circumstances(
        favorable=True,
        subject=program.name,
        why_not_compiled=None,
        training_sign=None,
        remarks=remarks,
        goal=SolverGoal(1 if max_width is None else max_width, deadline),
        timed_out=deadline.passed,
    )
    return VerifyReport(result, settings, circumstances, ProgramPopulation(program))
