"""Claim: bounds on a formula's value, from the definition of the value, one decision at a time.

Every branch gets a lower and an upper bound, and one that is not searched counts as 0 to 1. So the
windows that cut the search short decide only how narrow the bounds are, never whether they hold.
A branch is split only once it is known to be satisfiable. A part with only existential variables
is then worth 1, and learned clauses cannot spoil a cached value.
"""

from evenhand.solvers.search.cache import find, recall, recall_assignment, remember
from evenhand.solvers.search.choice import choose
from evenhand.solvers.search.parts import find_resolvents, forced_weight, split, times
from evenhand.solvers.search.sat import SATISFIABLE, UNDECIDED, assume, satisfy, undo, watch_all
from evenhand.solvers.search.state import (
    BRANCH_CEILING,
    BRANCH_FLOOR,
    CEILING,
    CHILD,
    CHILDREN_END,
    DEFINED,
    DEPTH,
    ENTRY,
    EXISTS,
    FIRST_HIGH,
    FIRST_LOW,
    FLOOR,
    FOR_ALL,
    HIGH,
    HITS,
    LITERAL,
    LOW,
    NARROW,
    NEARLY_ONE,
    NEGLIGIBLE,
    ONE,
    PART,
    RANDOM,
    SAVED,
    SAVED_END,
    SIDE,
    STAGE,
    TINY,
    TRUE_LITERAL,
    VARIABLES_END,
    VARIABLES_START,
    WORK,
    Cache,
    Number,
    Parts,
    Problem,
    Sat,
    Stack,
)

# A branch's stage, and which of a frame's branches it is.
NEW, OPEN, SKIPPED = range(3)
ONLY, FIRST, SECOND = range(3)
_STEP_WORK = 30


def advance(
    problem: Problem, sat: Sat, parts: Parts, cache: Cache, stack: Stack, until: int, stop: bool
) -> None:
    """Search until the work counter reaches `until`, or the saved assignments need more room.

    With `stop`, close every frame with what is known. Row 0 of the stack ends up with the answer.
    """
    counters, frames, numbers = sat.counters, stack.frames, stack.numbers
    if not counters[WORK] and not stop:
        watch_all(sat)
        find_resolvents(problem, cache.marks)
        counters[WORK] += len(problem.literals) + 1
    while counters[DEPTH] and (stop or counters[WORK] < until):
        depth = counters[DEPTH]
        counters[WORK] += _STEP_WORK
        hopeless = stop or numbers[depth, HIGH] <= numbers[depth, BRANCH_FLOOR]
        if frames[depth, STAGE] == NEW:
            if hopeless:
                frames[depth, STAGE] = SKIPPED
            else:
                _start_branch(problem, sat, parts, stack)
        elif frames[depth, CHILD] < frames[depth, CHILDREN_END] and not hopeless:
            _open_part(problem, sat, parts, cache, stack)
        elif counters[SAVED_END] + problem.outer > len(stack.saved) and not stop:
            return
        else:
            _end_branch(problem, sat, parts, cache, stack, stop)


def _start_branch(problem: Problem, sat: Sat, parts: Parts, stack: Stack) -> None:
    depth, frames, numbers = sat.counters[DEPTH], stack.frames, stack.numbers
    part, literal = frames[depth, PART], frames[depth, LITERAL]
    # A first branch that changed the model left its own literal there, so this is never stale.
    if literal != TRUE_LITERAL and sat.model[literal // 2] == literal:
        assume(sat, literal, depth)
        answer = SATISFIABLE
    else:
        start, end = parts.ranges[part, VARIABLES_START], parts.ranges[part, VARIABLES_END]
        answer = satisfy(sat, literal, depth, parts.variables, start, end)
    if answer == UNDECIDED:
        undo(sat, depth)
        return
    frames[depth, STAGE] = OPEN
    weight = 0 * problem.constants[ONE]
    if answer == SATISFIABLE:
        weight = forced_weight(problem, sat, parts, part, literal)
        if weight <= numbers[depth, BRANCH_FLOOR]:
            numbers[depth, HIGH] = weight
            return
        frames[depth, CHILDREN_END] = split(
            problem, sat, parts, part, literal, frames[depth, CHILD]
        )
    numbers[depth, LOW], numbers[depth, HIGH] = _flushed(problem, weight), weight


def _open_part(problem: Problem, sat: Sat, parts: Parts, cache: Cache, stack: Stack) -> None:
    depth, frames, numbers = sat.counters[DEPTH], stack.frames, stack.numbers
    part, one = frames[depth, CHILD], problem.constants[ONE]
    frames[depth, CHILD] += 1
    literal, is_only = choose(problem, sat, parts, part)
    if literal == TRUE_LITERAL:
        for place in range(parts.ranges[part, VARIABLES_START], parts.ranges[part, VARIABLES_END]):
            parts.chosen[parts.variables[place]] = sat.model[parts.variables[place]]
        return

    floor, ceiling = numbers[depth, BRANCH_FLOOR] / numbers[depth, HIGH], one
    is_last = frames[depth, CHILD] == frames[depth, CHILDREN_END]
    if is_last and numbers[depth, BRANCH_CEILING] < numbers[depth, LOW]:
        ceiling = numbers[depth, BRANCH_CEILING] / numbers[depth, LOW]
    entry = find(cache, parts, sat.counters, part)
    low, high = recall(cache, entry)
    is_final = low + problem.constants[NEGLIGIBLE] >= high * problem.constants[NARROW]
    if is_final or high <= floor or low >= ceiling * problem.constants[NEARLY_ONE]:
        sat.counters[HITS] += 1
        if problem.outer:
            recall_assignment(cache, entry, parts.chosen, problem.outer)
        _multiply(problem, stack, depth, low, high)
        return
    if high < one or low > 0:
        # A part that comes back is worth solving for good.
        floor, ceiling = 0 * one, one

    depth = sat.counters[DEPTH] = depth + 1
    frames[depth, PART], frames[depth, ENTRY] = part, entry
    frames[depth, SAVED] = sat.counters[SAVED_END]
    numbers[depth, FLOOR], numbers[depth, CEILING] = floor, ceiling
    if problem.kinds[literal // 2] in (DEFINED, RANDOM):
        floor -= problem.weights[literal ^ 1]
    _new_branch(problem, stack, depth, literal, ONLY if is_only else FIRST, floor, ceiling)


def _new_branch(
    problem: Problem, stack: Stack, depth: int, literal: int, side: int, floor: Number, top: Number
) -> None:
    frames, numbers, one = stack.frames, stack.numbers, problem.constants[ONE]
    frames[depth, LITERAL], frames[depth, SIDE], frames[depth, STAGE] = literal, side, NEW
    frames[depth, CHILD] = frames[depth, CHILDREN_END] = frames[depth - 1, CHILDREN_END]
    numbers[depth, LOW] = 0 * one
    numbers[depth, HIGH] = (
        problem.weights[literal] if problem.kinds[literal // 2] == RANDOM else one
    )
    numbers[depth, BRANCH_FLOOR] = max(floor, problem.constants[TINY])
    numbers[depth, BRANCH_CEILING] = top


def _end_branch(
    problem: Problem, sat: Sat, parts: Parts, cache: Cache, stack: Stack, stop: bool
) -> None:
    depth, frames, numbers = sat.counters[DEPTH], stack.frames, stack.numbers
    literal, side, one = frames[depth, LITERAL], frames[depth, SIDE], problem.constants[ONE]
    kind, is_outer = problem.kinds[literal // 2], 0 < literal // 2 <= problem.outer
    if frames[depth, STAGE] == OPEN:
        undo(sat, depth)
    parts.chosen[literal // 2] = literal
    low, high = numbers[depth, LOW], numbers[depth, HIGH]
    if frames[depth, CHILD] < frames[depth, CHILDREN_END]:
        low = 0 * one

    if side == FIRST:
        floor, ceiling = _second_window(problem, stack, depth, low, high)
        if not (is_outer and (stop or floor >= one)):
            numbers[depth, FIRST_LOW], numbers[depth, FIRST_HIGH] = low, high
            if is_outer:
                _save(problem, sat, parts, stack)
            _new_branch(problem, stack, depth, literal ^ 1, SECOND, floor, ceiling)
            return
        # The second branch counts as 0 to 1, and the first one's assignment stands.
        low, high = (low, one) if kind == EXISTS else (0 * one, high)
    elif side == SECOND:
        first_low, first_high = numbers[depth, FIRST_LOW], numbers[depth, FIRST_HIGH]
        if is_outer and (first_low >= low if kind == EXISTS else first_high <= high):
            for place in range(frames[depth, SAVED], sat.counters[SAVED_END]):
                parts.chosen[stack.saved[place] // 2] = stack.saved[place]
        if kind == EXISTS:
            low, high = max(low, first_low), max(high, first_high)
        elif kind == FOR_ALL:
            low, high = min(low, first_low), min(high, first_high)
        else:
            low, high = min(low + first_low, one), min(high + first_high, one)

    outer = problem.outer if is_outer or side == ONLY else 0
    remember(cache, sat.counters, frames[depth, ENTRY], low, high, parts.chosen, outer)
    sat.counters[DEPTH], sat.counters[SAVED_END] = depth - 1, frames[depth, SAVED]
    _multiply(problem, stack, depth - 1, low, high)


def _second_window(
    problem: Problem, stack: Stack, depth: int, low: Number, high: Number
) -> tuple[Number, Number]:
    """Where the second branch's value matters, given the first's. A floor of 1 skips it."""
    floor, ceiling = stack.numbers[depth, FLOOR], stack.numbers[depth, CEILING]
    one, nearly_one = problem.constants[ONE], problem.constants[NEARLY_ONE]
    kind = problem.kinds[stack.frames[depth, LITERAL] // 2]
    if kind == EXISTS:
        # A tie up to rounding is no gain.
        return one if low >= ceiling * nearly_one else max(floor, low / nearly_one), ceiling
    if kind == FOR_ALL:
        return one if high <= floor else floor, min(ceiling, high)
    return one if low >= ceiling else floor - high, ceiling - low


def _save(problem: Problem, sat: Sat, parts: Parts, stack: Stack) -> None:
    part = stack.frames[sat.counters[DEPTH], PART]
    for place in range(parts.ranges[part, VARIABLES_START], parts.ranges[part, VARIABLES_END]):
        if parts.variables[place] <= problem.outer:
            stack.saved[sat.counters[SAVED_END]] = parts.chosen[parts.variables[place]]
            sat.counters[SAVED_END] += 1


def _multiply(problem: Problem, stack: Stack, depth: int, low: Number, high: Number) -> None:
    numbers = stack.numbers
    numbers[depth, LOW] = _flushed(problem, numbers[depth, LOW] * low)
    numbers[depth, HIGH] = times(numbers[depth, HIGH], high, problem.constants[TINY])


def _flushed(problem: Problem, low: Number) -> Number:
    return low if low > problem.constants[TINY] else 0 * low
