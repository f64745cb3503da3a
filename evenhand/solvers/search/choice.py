"""Which decision comes next. Any variable of the outermost block would be right."""

from evenhand.solvers.search.parts import CLAUSE_SCORES
from evenhand.solvers.search.state import (
    EXISTS,
    FOR_ALL,
    RANDOM,
    TRUE_LITERAL,
    UNSET,
    VARIABLES_END,
    VARIABLES_START,
    Parts,
    Problem,
    Sat,
)

_BALANCE_WEIGHT = 3.0
_RELIEF_WEIGHT = 1000.0


def choose(problem: Problem, sat: Sat, parts: Parts, part: int) -> tuple[int, bool]:
    """The literal to try first, and whether its opposite can be left untried.

    The true literal says that the part has only existential variables.
    """
    scores = parts.scores
    best, best_block, best_score, is_contested = 0, len(problem.blocks), 0.0, False
    for place in range(parts.ranges[part, VARIABLES_START], parts.ranges[part, VARIABLES_END]):
        variable = parts.variables[place]
        kind, block = problem.kinds[variable], problem.blocks[variable]
        yes, no = scores[2 * variable], scores[2 * variable + 1]
        if kind == FOR_ALL and yes * no == 0:
            # With one sign only, the opponent always makes it false.
            return 2 * variable + (yes > 0), True
        is_contested |= kind >= FOR_ALL
        if block <= best_block:
            score = yes + no + _BALANCE_WEIGHT * yes * no / (yes + no)
            score += problem.priorities[variable]
            if kind == RANDOM:
                score += _RELIEF_WEIGHT * _relief(problem, sat, parts, variable)
            if block < best_block or score > best_score:
                best, best_block, best_score = variable, block, score
    if not is_contested:
        return TRUE_LITERAL, True
    helpful = 2 * best + (scores[2 * best] < scores[2 * best + 1])
    if problem.kinds[best] == EXISTS:
        return helpful, False
    if problem.kinds[best] == FOR_ALL:
        return helpful ^ 1, False
    # The model's side needs no SAT call.
    return sat.model[best], False


def _relief(problem: Problem, sat: Sat, parts: Parts, variable: int) -> float:
    """How near this variable brings existential ones to having one sign only.

    In a disjunction of terms, each named by an existential variable, this favors short terms.
    """
    relief, starts = 0.0, problem.occurrence_starts
    for occurrence in range(starts[2 * variable], starts[2 * variable + 2]):
        clause = problem.occurrences[occurrence]
        at = problem.clause_starts[clause]
        if problem.clause_starts[clause + 1] == at + 2:
            inner = max(problem.literals[at], problem.literals[at + 1])
            is_open = sat.values[inner] == UNSET and parts.scores[inner] > 0
            if is_open and problem.kinds[inner // 2] == EXISTS:
                share = CLAUSE_SCORES[2] / parts.scores[inner]
                relief += share * share * share * share
    return relief
