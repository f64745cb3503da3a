"""The order in which a property's witness is looked for: rows, a proof, and then more trials."""

from collections.abc import Sequence
from contextlib import suppress

from evenhand.ir.axes import InputWitness, table_of
from evenhand.ir.schema import Floats
from evenhand.ir.verdict import Verdict
from evenhand.readers.estimators.decisions import Behavior
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import Deadline, OutOfTime
from evenhand.verifiers.common.search import Undecided
from evenhand.verifiers.common.shares import InputVerdict
from evenhand.verifiers.properties.conditions import ConditionSearch
from evenhand.verifiers.properties.monotony import MonotonySearch
from evenhand.verifiers.properties.problem import Property, PropertyProblem

_OUT_OF_TIME = "Time ran out, with no witness found. A longer time limit may decide it."

_PropertySearch = ConditionSearch | MonotonySearch


def verify_properties(
    problem: PropertyProblem, properties: Sequence[Property], deadline: Deadline
) -> list[InputVerdict]:
    """A verdict for each. They share the time, and what one leaves goes to those still open."""
    black_box = problem.target.black_box
    if not black_box.is_known_row_by_row:
        behavior = black_box.behavior(table_of(problem.axes, problem.rows))
        if behavior is not Behavior.ROW_BY_ROW:
            reason = f"The model {behavior.words}, so its decision is no function of one input."
            return [InputVerdict(Verdict.UNKNOWN, reason)] * len(properties)
    searches: list[_PropertySearch] = [
        MonotonySearch(problem, each) if each.condition is None else ConditionSearch(problem, each)
        for each in properties
    ]
    results = [InputVerdict(Verdict.UNKNOWN, _OUT_OF_TIME)] * len(searches)
    for _ in range(2):
        waiting = [at for at, each in enumerate(results) if each.reason == _OUT_OF_TIME]
        for done, at in enumerate(waiting):
            own = SolverGoal(deadline=deadline).share(1, len(waiting) - done).deadline
            with suppress(OutOfTime):
                results[at] = _decide(searches[at], own)
    return results


def _decide(search: _PropertySearch, deadline: Deadline) -> InputVerdict:
    deadline.check()
    witness: Floats | None = search.at_rows(deadline)
    if witness is None:
        try:
            witness = search.by_proof(deadline)
        except MemoryError:
            return InputVerdict(Verdict.UNKNOWN, "Memory ran out, with no witness found.")
        except (NotCompilable, Undecided) as why:
            with suppress(NotCompilable):
                witness = search.by_trial(deadline)
            if witness is None:
                reason = f"No witness was found, but there is no proof: {why}."
                return InputVerdict(Verdict.UNKNOWN, reason)
    if witness is None:
        return InputVerdict(Verdict.CERTIFIED)
    problem = search.problem
    return InputVerdict(
        Verdict.REFUTED, witness=InputWitness.at(problem.axes, witness, problem.decide(witness))
    )
