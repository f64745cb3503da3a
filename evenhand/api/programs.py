"""Is a probabilistic program fair to its sensitive group?"""

from evenhand.api.calls import verb
from evenhand.api.requests.groups import ProgramRequest
from evenhand.encoders.programs import encode_program
from evenhand.ir.simulation import ProgramPopulation
from evenhand.readers.languages.programs import read_program
from evenhand.reports.verify import Circumstances, VerifyReport
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import Deadline
from evenhand.verifiers.groups.programs import SENSITIVE, judge_program
from evenhand.verifiers.groups.results import Settings, read_limits


@verb(ProgramRequest)
def verify_program(request: ProgramRequest) -> VerifyReport:
    deadline, max_width = Deadline.after(request.time_limit), request.max_width
    limits = read_limits(None, min_ratio=request.min_ratio, max_difference=request.max_difference)
    settings = Settings([SENSITIVE], limits, {SENSITIVE: False}, None, 0, is_declared=True)

    program = read_program(request.path)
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
