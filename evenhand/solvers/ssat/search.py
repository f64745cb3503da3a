"""Claim: bounds on an SSAT formula's value, by DPLL search with component caching.

Every branch gets a lower and an upper bound, and one that is not searched counts as 0 to 1. So the
alpha-beta windows that cut the search short decide only how narrow the bounds are, never whether
they hold. A branch is split only once CDCL has shown it satisfiable. A component with only
existential variables is then worth 1, and learned clauses cannot spoil a cached value.

In a QBF a lost branch is not closed: it yields a clause, and the search jumps back. Such a clause
only narrows the existential player's choices, so a value of 1 holds. No other value is claimed.
"""

from evenhand.solvers.ssat.cdcl import (
    SATISFIABLE,
    UNDECIDED,
    asserting_level,
    assume,
    backtrack,
    reduce_universal,
    satisfy,
    watch_all,
)
from evenhand.solvers.ssat.component_cache import find, recall, recall_assignment, remember
from evenhand.solvers.ssat.components import (
    CLAUSE_SCORES,
    find_resolvents,
    forced_weight,
    split,
    times,
)
from evenhand.solvers.ssat.trail import (
    CDCL,
    CNF,
    DEFINED,
    DEPTH,
    EXISTS,
    FALSE,
    FOR_ALL,
    HIGH,
    HITS,
    LOW,
    NARROW,
    NEARLY_ONE,
    NEGLIGIBLE,
    ONE,
    RANDOM,
    ROUND,
    SAVED_END,
    TINY,
    TRUE_LITERAL,
    UNSET,
    UNSPLIT,
    VARIABLES_END,
    VARIABLES_START,
    WORK,
    Cache,
    Components,
    Number,
    Stack,
)

# A frame is one decision. These are its whole numbers,
COMPONENT, LITERAL, STAGE, SIDE, CHILD, CHILDREN_END, ENTRY, SAVED, FRAME_FIELDS = range(9)
# and these its probabilities: bounds on the branch in hand and on the first branch, and the
# windows of the frame and of the branch. A value outside its window need not be known exactly.
FIRST_LOW, FIRST_HIGH, FLOOR, CEILING, BRANCH_FLOOR, BRANCH_CEILING, FRAME_NUMBERS = range(2, 9)
# A branch's stage, and which of a frame's branches it is.
NEW, RENEWED, OPEN, SKIPPED = range(4)
ONLY, FIRST, SECOND = range(3)

_STEP_WORK = 30
_FIRST_ROUND_WORK = 200
_ACTIVITY_WEIGHT = 10.0
_BALANCE_WEIGHT = 3.0
_RELIEF_WEIGHT = 1000.0


def advance(
    cnf: CNF, cdcl: CDCL, components: Components, cache: Cache, stack: Stack, until: int, stop: bool
) -> None:
    """Search until the work counter reaches `until`, or the saved assignments need more space.

    With `stop`, close every frame with what is known. Row 0 of the stack ends up with the answer.
    """
    counters, frames, numbers = cdcl.counters, stack.frames, stack.numbers
    if not counters[WORK] and not stop:
        watch_all(cdcl)
        find_resolvents(cnf, cache.marks)
        counters[WORK] += len(cnf.literals) + 1
    while counters[DEPTH] and (stop or counters[WORK] < until):
        depth = counters[DEPTH]
        counters[WORK] += _STEP_WORK
        hopeless = stop or numbers[depth, HIGH] <= numbers[depth, BRANCH_FLOOR]
        if frames[depth, STAGE] <= RENEWED:
            if hopeless:
                frames[depth, STAGE] = SKIPPED
            else:
                _start_branch(cnf, cdcl, components, stack)
        elif frames[depth, CHILD] < frames[depth, CHILDREN_END] and not hopeless:
            _open_component(cnf, cdcl, components, cache, stack)
        elif counters[SAVED_END] + cnf.outer > len(stack.saved) and not stop:
            return
        else:
            _end_branch(cnf, cdcl, components, cache, stack, stop)


def _start_branch(cnf: CNF, cdcl: CDCL, components: Components, stack: Stack) -> None:
    depth, frames, numbers = cdcl.counters[DEPTH], stack.frames, stack.numbers
    component, literal = frames[depth, COMPONENT], frames[depth, LITERAL]
    start = components.ranges[component, VARIABLES_START]
    end = components.ranges[component, VARIABLES_END]
    is_new = literal != TRUE_LITERAL and frames[depth, STAGE] == NEW
    # A first branch that changed the model left its own literal there, so this is never stale.
    has_model = is_new and cdcl.model[literal // 2] == literal
    if has_model:
        has_model = not assume(cdcl, literal, depth)
        if cnf.is_qbf:
            # A model need not satisfy what Q-resolution has learned.
            for place in range(start, end):
                has_model &= cdcl.values[cdcl.model[components.variables[place]]] != FALSE
        if not has_model:
            backtrack(cdcl, depth)
    answer = SATISFIABLE
    if not has_model:
        answer = satisfy(cdcl, literal, depth, components.variables, start, end)
    if answer == UNDECIDED:
        backtrack(cdcl, depth)
        return
    if cnf.is_qbf and depth > 1 and _backjump(cnf, cdcl, components, stack, answer):
        return
    frames[depth, STAGE] = OPEN
    weight = 0 * cnf.constants[ONE]
    if answer == SATISFIABLE:
        weight = forced_weight(cnf, cdcl, components, component, literal)
        if weight <= numbers[depth, BRANCH_FLOOR]:
            numbers[depth, HIGH] = weight
            return
        # Only in a first try at a first branch are the scores still the component's own.
        is_first = is_new and frames[depth, SIDE] == FIRST
        may_wait = cnf.is_qbf and is_first and cnf.kinds[literal // 2] == EXISTS
        frames[depth, CHILDREN_END] = split(
            cnf, cdcl, components, component, literal, frames[depth, CHILD], may_wait
        )
    numbers[depth, LOW], numbers[depth, HIGH] = _flushed(cnf, weight), weight


def _backjump(cnf: CNF, cdcl: CDCL, components: Components, stack: Stack, answer: int) -> bool:
    """If this branch of a QBF is lost, start anew the earliest one that the cause bears on."""
    depth, frames = cdcl.counters[DEPTH], stack.frames
    is_restart = cdcl.counters[WORK] >> cdcl.counters[ROUND] > _FIRST_ROUND_WORK * len(cnf.literals)
    cdcl.counters[ROUND] += is_restart
    if answer == SATISFIABLE and not is_restart:
        forced, component = 0, frames[depth, COMPONENT]
        for place in range(
            components.ranges[component, VARIABLES_START],
            components.ranges[component, VARIABLES_END],
        ):
            variable = components.variables[place]
            is_set = cnf.kinds[variable] == FOR_ALL and cdcl.values[2 * variable] != UNSET
            if is_set and variable != frames[depth, LITERAL] // 2:
                forced = max(forced, variable)
        if not forced:
            return False
        is_restart = not reduce_universal(cnf, cdcl, forced)
    level = 1 if is_restart else asserting_level(cdcl)
    backtrack(cdcl, level)
    if level < depth:
        cdcl.counters[DEPTH], cdcl.counters[SAVED_END] = level, frames[level + 1, SAVED]
    frames[level, STAGE], one = RENEWED, cnf.constants[ONE]
    stack.numbers[level, LOW], stack.numbers[level, HIGH] = 0 * one, one
    frames[level, CHILD] = frames[level, CHILDREN_END] = frames[level - 1, CHILDREN_END]
    return True


def _open_component(
    cnf: CNF, cdcl: CDCL, components: Components, cache: Cache, stack: Stack
) -> None:
    """Take the branch's next component from the cache, or push a decision on it."""
    depth, frames, numbers = cdcl.counters[DEPTH], stack.frames, stack.numbers
    component, one = frames[depth, CHILD], cnf.constants[ONE]
    frames[depth, CHILD] += 1
    literal, is_only = _choose_literal(cnf, cdcl, components, component)
    if literal == TRUE_LITERAL:
        for place in range(
            components.ranges[component, VARIABLES_START],
            components.ranges[component, VARIABLES_END],
        ):
            components.chosen[components.variables[place]] = cdcl.model[components.variables[place]]
        return

    floor, ceiling = numbers[depth, BRANCH_FLOOR] / numbers[depth, HIGH], one
    is_last = frames[depth, CHILD] == frames[depth, CHILDREN_END]
    if is_last and numbers[depth, BRANCH_CEILING] < numbers[depth, LOW]:
        ceiling = numbers[depth, BRANCH_CEILING] / numbers[depth, LOW]
    entry, low, high = 0, 0 * one, one
    if not components.ranges[component, UNSPLIT]:
        entry = find(cache, components, cdcl.counters, component)
        low, high = recall(cache, entry)
    is_final = low + cnf.constants[NEGLIGIBLE] >= high * cnf.constants[NARROW]
    if is_final or high <= floor or low >= ceiling * cnf.constants[NEARLY_ONE]:
        cdcl.counters[HITS] += 1
        if cnf.outer:
            recall_assignment(cache, entry, components.chosen, cnf.outer)
        _multiply(cnf, stack, depth, low, high)
        return
    if high < one or low > 0:
        # A component that comes back is worth solving for good.
        floor, ceiling = 0 * one, one

    depth = cdcl.counters[DEPTH] = depth + 1
    frames[depth, COMPONENT], frames[depth, ENTRY] = component, entry
    frames[depth, SAVED] = cdcl.counters[SAVED_END]
    numbers[depth, FLOOR], numbers[depth, CEILING] = floor, ceiling
    if cnf.kinds[literal // 2] in (DEFINED, RANDOM):
        floor -= cnf.weights[literal ^ 1]
    _new_branch(cnf, stack, depth, literal, ONLY if is_only else FIRST, floor, ceiling)


def _new_branch(
    cnf: CNF, stack: Stack, depth: int, literal: int, side: int, floor: Number, top: Number
) -> None:
    frames, numbers, one = stack.frames, stack.numbers, cnf.constants[ONE]
    frames[depth, LITERAL], frames[depth, SIDE], frames[depth, STAGE] = literal, side, NEW
    frames[depth, CHILD] = frames[depth, CHILDREN_END] = frames[depth - 1, CHILDREN_END]
    numbers[depth, LOW] = 0 * one
    numbers[depth, HIGH] = cnf.weights[literal] if cnf.kinds[literal // 2] == RANDOM else one
    numbers[depth, BRANCH_FLOOR] = max(floor, cnf.constants[TINY])
    numbers[depth, BRANCH_CEILING] = top


def _end_branch(
    cnf: CNF, cdcl: CDCL, components: Components, cache: Cache, stack: Stack, stop: bool
) -> None:
    depth, frames, numbers = cdcl.counters[DEPTH], stack.frames, stack.numbers
    literal, side, one = frames[depth, LITERAL], frames[depth, SIDE], cnf.constants[ONE]
    kind, is_outer = cnf.kinds[literal // 2], 0 < literal // 2 <= cnf.outer
    if frames[depth, STAGE] == OPEN:
        backtrack(cdcl, depth)
    components.chosen[literal // 2] = literal
    low, high = numbers[depth, LOW], numbers[depth, HIGH]
    if frames[depth, CHILD] < frames[depth, CHILDREN_END]:
        low = 0 * one

    if side == FIRST:
        floor, ceiling = _second_window(cnf, stack, depth, low, high)
        if not (is_outer and (stop or floor >= one)):
            numbers[depth, FIRST_LOW], numbers[depth, FIRST_HIGH] = low, high
            if is_outer:
                _save(cnf, cdcl, components, stack)
            _new_branch(cnf, stack, depth, literal ^ 1, SECOND, floor, ceiling)
            return
        # The second branch counts as 0 to 1, and the first one's assignment stands.
        low, high = (low, one) if kind == EXISTS else (0 * one, high)
    elif side == SECOND:
        first_low, first_high = numbers[depth, FIRST_LOW], numbers[depth, FIRST_HIGH]
        if is_outer and (first_low >= low if kind == EXISTS else first_high <= high):
            for place in range(frames[depth, SAVED], cdcl.counters[SAVED_END]):
                components.chosen[stack.saved[place] // 2] = stack.saved[place]
        if kind == EXISTS:
            low, high = max(low, first_low), max(high, first_high)
        elif kind == FOR_ALL:
            low, high = min(low, first_low), min(high, first_high)
        else:
            low, high = min(low + first_low, one), min(high + first_high, one)

    outer = cnf.outer if is_outer or side == ONLY else 0
    remember(cache, cdcl.counters, frames[depth, ENTRY], low, high, components.chosen, outer)
    cdcl.counters[DEPTH], cdcl.counters[SAVED_END] = depth - 1, frames[depth, SAVED]
    _multiply(cnf, stack, depth - 1, low, high)


def _second_window(
    cnf: CNF, stack: Stack, depth: int, low: Number, high: Number
) -> tuple[Number, Number]:
    """Where the second branch's value matters, given the first's. A floor of 1 skips it."""
    floor, ceiling = stack.numbers[depth, FLOOR], stack.numbers[depth, CEILING]
    one, nearly_one = cnf.constants[ONE], cnf.constants[NEARLY_ONE]
    kind = cnf.kinds[stack.frames[depth, LITERAL] // 2]
    if kind == EXISTS:
        # A tie up to rounding is no gain.
        return one if low >= ceiling * nearly_one else max(floor, low / nearly_one), ceiling
    if kind == FOR_ALL:
        return one if high <= floor else floor, min(ceiling, high)
    return one if low >= ceiling else floor - high, ceiling - low


def _save(cnf: CNF, cdcl: CDCL, components: Components, stack: Stack) -> None:
    component = stack.frames[cdcl.counters[DEPTH], COMPONENT]
    for place in range(
        components.ranges[component, VARIABLES_START], components.ranges[component, VARIABLES_END]
    ):
        if components.variables[place] <= cnf.outer:
            stack.saved[cdcl.counters[SAVED_END]] = components.chosen[components.variables[place]]
            cdcl.counters[SAVED_END] += 1


def _multiply(cnf: CNF, stack: Stack, depth: int, low: Number, high: Number) -> None:
    numbers = stack.numbers
    numbers[depth, LOW] = _flushed(cnf, numbers[depth, LOW] * low)
    numbers[depth, HIGH] = times(numbers[depth, HIGH], high, cnf.constants[TINY])


def _flushed(cnf: CNF, low: Number) -> Number:
    return low if low > cnf.constants[TINY] else 0 * low


def _choose_literal(
    cnf: CNF, cdcl: CDCL, components: Components, component: int
) -> tuple[int, bool]:
    """The branching heuristic: the literal to try first, and whether to skip its opposite.

    Any variable of the outermost block would be right. TRUE_LITERAL says that the component has
    only existential variables.
    """
    scores = components.scores
    best, best_block, best_score, is_contested = 0, len(cnf.blocks), 0.0, False
    for place in range(
        components.ranges[component, VARIABLES_START], components.ranges[component, VARIABLES_END]
    ):
        variable = components.variables[place]
        kind, block = cnf.kinds[variable], cnf.blocks[variable]
        yes, no = scores[2 * variable], scores[2 * variable + 1]
        if kind == FOR_ALL and yes * no == 0:
            # A pure universal literal is always made false.
            return 2 * variable + (yes > 0), True
        is_contested |= kind >= FOR_ALL
        if block <= best_block:
            score = yes + no + _BALANCE_WEIGHT * yes * no / (yes + no)
            score += cnf.priorities[variable]
            if cnf.is_qbf:
                score += _ACTIVITY_WEIGHT * cdcl.activities[variable] / cdcl.activities[-1]
            if kind == RANDOM:
                score += _RELIEF_WEIGHT * _relief(cnf, cdcl, components, variable)
            if block < best_block or score > best_score:
                best, best_block, best_score = variable, block, score
    if not is_contested:
        return TRUE_LITERAL, True
    helpful = 2 * best + int(scores[2 * best] < scores[2 * best + 1])
    if cnf.kinds[best] == EXISTS:
        # No one side suits all formulas, so each round of a QBF's search favors another.
        turn = cdcl.counters[ROUND] % 3
        return helpful if turn == 0 else 2 * best + 1 if turn == 1 else cdcl.model[best], False
    if cnf.kinds[best] == FOR_ALL:
        return helpful ^ 1, False
    # The model's side needs no SAT call.
    return cdcl.model[best], False


def _relief(cnf: CNF, cdcl: CDCL, components: Components, variable: int) -> float:
    """A score for how near this variable brings existential ones to being pure literals.

    In a disjunction of terms, each named by an existential variable, this favors short terms.
    """
    relief, starts = 0.0, cnf.occurrence_starts
    for occurrence in range(starts[2 * variable], starts[2 * variable + 2]):
        clause = cnf.occurrences[occurrence]
        at = cnf.clause_starts[clause]
        if cnf.clause_starts[clause + 1] == at + 2:
            inner = max(cnf.literals[at], cnf.literals[at + 1])
            is_open = cdcl.values[inner] == UNSET and components.scores[inner] > 0
            if is_open and cnf.kinds[inner // 2] == EXISTS:
                share = CLAUSE_SCORES[2] / components.scores[inner]
                relief += share * share * share * share
    return relief
