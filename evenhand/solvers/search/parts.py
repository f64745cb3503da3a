"""Claim: after a decision, a part's value is a weight times the values of smaller parts.

The weight is that of the forced literals. An existential variable is dropped with its clauses if it
can always satisfy them: it has one sign only, or it is innermost and all its resolvents are
tautologies, as for a gate that nothing reads. The clauses left fall into parts that share no
variable. Together they say just what the formula says about their variables.
"""

from evenhand.solvers.search.state import (
    CLAUSES_END,
    CLAUSES_START,
    DEFINED,
    FALSE,
    FOR_ALL,
    ONE,
    PART_FIELDS,
    STAMP,
    TINY,
    TRUE_LITERAL,
    UNSET,
    VARIABLES_END,
    VARIABLES_START,
    WORK,
    Array,
    Number,
    Parts,
    Problem,
    Sat,
)

_LAST_BIT = 62
_MOST_RESOLUTION_WORK = 2_000
CLAUSE_SCORES = (1.0, 1.0, 4.0, 2.0, 1.4, 1.0)
"""What an open clause of each length adds to the scores of its literals."""


def times(first: Number, second: Number, tiny: Number) -> Number:
    """A product for an upper bound. It stops falling at `tiny`, so that 0 means exactly 0."""
    product = first * second
    return tiny if product < tiny and first > 0 and second > 0 else product


def forced_weight(problem: Problem, sat: Sat, parts: Parts, part: int, decision: int) -> Number:
    """The weight of the part's assigned variables, which also go into the best assignment."""
    weight = problem.constants[ONE]
    for place in range(parts.ranges[part, VARIABLES_START], parts.ranges[part, VARIABLES_END]):
        variable = parts.variables[place]
        if sat.values[2 * variable] != UNSET:
            literal = 2 * variable + (sat.values[2 * variable] == FALSE)
            kind = problem.kinds[variable]
            # The opponent plays against a forced literal, and wins.
            opposed = kind == FOR_ALL and literal != decision
            parts.chosen[variable] = literal ^ 1 if opposed else literal
            if kind > FOR_ALL or opposed:
                weight = times(weight, problem.weights[literal], problem.constants[TINY])
    return weight


def split(problem: Problem, sat: Sat, parts: Parts, part: int, decision: int, first: int) -> int:
    """Write the smaller parts from row `first` on, the largest last. Returns where they end."""
    ranges = parts.ranges
    start, end = ranges[part, VARIABLES_START], ranges[part, VARIABLES_END]
    sat.counters[STAMP] += 1
    stamp = sat.counters[STAMP]
    for place in range(ranges[part, CLAUSES_START], ranges[part, CLAUSES_END]):
        parts.alive[parts.clauses[place]] = stamp
    _drop_satisfied(problem, sat, parts, start, end, decision == TRUE_LITERAL)
    open_end = _connect(problem, sat, parts, part)

    variables, clauses, leaders, places = (
        parts.variables,
        parts.clauses,
        parts.leaders,
        parts.places,
    )
    last, kept = first, start
    for place in range(start, end):
        variable = variables[place]
        if parts.scores[2 * variable] + parts.scores[2 * variable + 1] > 0:
            variables[place], variables[kept] = variables[kept], variable
            kept += 1
            if leaders[variable] == variable:
                places[variable] = last
                last += 1
    ranges[first, VARIABLES_START], ranges[first, VARIABLES_END] = start, kept
    ranges[first, CLAUSES_START], ranges[first, CLAUSES_END] = ranges[part, CLAUSES_START], open_end
    if last - first < 2:
        return last

    labels = parts.queue
    for place in range(start, kept):
        labels[place] = places[_leader(leaders, variables[place])]
    _group(parts, variables, start, kept, first, last, VARIABLES_START)
    for place in range(ranges[part, CLAUSES_START], open_end):
        at = problem.clause_starts[clauses[place]]
        while sat.values[problem.literals[at]] != UNSET:
            at += 1
        labels[place] = places[_leader(leaders, problem.literals[at] // 2)]
    _group(parts, clauses, ranges[part, CLAUSES_START], open_end, first, last, CLAUSES_START)
    for row in range(first, last - 1):
        size = ranges[row, VARIABLES_END] - ranges[row, VARIABLES_START]
        if size > ranges[last - 1, VARIABLES_END] - ranges[last - 1, VARIABLES_START]:
            for field in range(PART_FIELDS):
                larger = ranges[row, field]
                ranges[row, field], ranges[last - 1, field] = ranges[last - 1, field], larger
    return last


def find_resolvents(problem: Problem, marks: Array) -> None:
    """Clear the bits of tautologies for the innermost existential variables."""
    starts, literals = problem.occurrence_starts, problem.literals
    for variable in range(problem.innermost, len(problem.kinds)):
        middle, end = starts[2 * variable + 1], starts[2 * variable + 2]
        if (middle - starts[2 * variable]) * (end - middle) > _MOST_RESOLUTION_WORK:
            continue
        for own in range(starts[2 * variable], middle):
            clause = problem.occurrences[own]
            for at in range(problem.clause_starts[clause], problem.clause_starts[clause + 1]):
                marks[literals[at] ^ 1] = -1 - clause
            bits = 0
            for opposite in range(middle, end):
                clause, clashes = problem.occurrences[opposite], 0
                for at in range(problem.clause_starts[clause], problem.clause_starts[clause + 1]):
                    clashes += marks[literals[at]] == -1 - problem.occurrences[own]
                if clashes < 2:
                    bits |= 1 << min(opposite - middle, _LAST_BIT)
            problem.resolvents[own] = bits


def _drop_satisfied(
    problem: Problem, sat: Sat, parts: Parts, start: int, end: int, is_root: bool
) -> None:
    """Close the clauses that are true, and those that an existential variable can make true."""
    stamp, starts = sat.counters[STAMP], problem.occurrence_starts
    waiting = 0
    for place in range(start, end):
        variable = parts.variables[place]
        parts.leaders[variable] = variable
        parts.scores[2 * variable] = parts.scores[2 * variable + 1] = 0.0
        if sat.values[2 * variable] != UNSET:
            literal = 2 * variable + (sat.values[2 * variable] == FALSE)
            waiting = _close(problem, sat, parts, starts[literal], starts[literal + 1], waiting)
        elif is_root and problem.kinds[variable] <= DEFINED and not parts.queued[variable]:
            parts.queue[waiting], parts.queued[variable] = variable, 1
            waiting += 1
    while waiting:
        waiting -= 1
        variable = parts.queue[waiting]
        middle, last = starts[2 * variable + 1], starts[2 * variable + 2]
        bits = 0
        for at in range(starts[2 * variable], middle):
            if parts.alive[problem.occurrences[at]] == stamp:
                bits |= problem.resolvents[at]
                if bits < 0:
                    break
        needed = False
        if bits:
            for at in range(middle, last):
                is_open = parts.alive[problem.occurrences[at]] == stamp
                if is_open and bits >> min(at - middle, _LAST_BIT) & 1:
                    needed = True
                    break
        if not needed:
            parts.chosen[variable] = 2 * variable + (bits == 0)
            waiting = _close(problem, sat, parts, starts[2 * variable], last, waiting)
        parts.queued[variable] = 0


def _close(problem: Problem, sat: Sat, parts: Parts, start: int, end: int, waiting: int) -> int:
    """Close the clauses of a range of occurrences, and queue their existential variables."""
    stamp = sat.counters[STAMP]
    for occurrence in range(start, end):
        clause = problem.occurrences[occurrence]
        if parts.alive[clause] == stamp:
            parts.alive[clause] = 0
            for at in range(problem.clause_starts[clause], problem.clause_starts[clause + 1]):
                variable = problem.literals[at] // 2
                is_free = sat.values[2 * variable] == UNSET
                if is_free and not parts.queued[variable] and problem.kinds[variable] <= DEFINED:
                    parts.queue[waiting], parts.queued[variable] = variable, 1
                    waiting += 1
    sat.counters[WORK] += end - start
    return waiting


def _connect(problem: Problem, sat: Sat, parts: Parts, part: int) -> int:
    """Move the open clauses to the front, join their variables and score their literals."""
    clauses, leaders, free = parts.clauses, parts.leaders, parts.spare
    stamp, work = sat.counters[STAMP], 0
    kept = parts.ranges[part, CLAUSES_START]
    for place in range(kept, parts.ranges[part, CLAUSES_END]):
        clause = clauses[place]
        if parts.alive[clause] != stamp:
            continue
        clauses[place], clauses[kept] = clauses[kept], clause
        kept += 1
        start, end, size = problem.clause_starts[clause], problem.clause_starts[clause + 1], 0
        for at in range(start, end):
            free[size] = problem.literals[at]
            size += sat.values[problem.literals[at]] == UNSET
        parts.shortened[clause] = size < end - start
        score = CLAUSE_SCORES[min(size, len(CLAUSE_SCORES) - 1)]
        leader = _leader(leaders, free[0] // 2)
        parts.scores[free[0]] += score
        for at in range(1, size):
            parts.scores[free[at]] += score
            if leaders[free[at] // 2] != leader:
                other = _leader(leaders, free[at] // 2)
                leader, other = min(leader, other), max(leader, other)
                leaders[other] = leaders[free[at] // 2] = leader
        work += end - start
    sat.counters[WORK] += work
    return int(kept)


def _leader(leaders: Array, variable: int) -> int:
    while leaders[variable] != variable:
        leaders[variable] = leaders[leaders[variable]]
        variable = leaders[variable]
    return variable


def _group(
    parts: Parts, items: Array, start: int, end: int, first: int, last: int, field: int
) -> None:
    """Sort a range by the labels in the queue, and note each label's range in its row."""
    ranges, labels = parts.ranges, parts.queue
    for row in range(first, last):
        ranges[row, field + 1] = 0
    for place in range(start, end):
        ranges[labels[place], field + 1] += 1
        parts.spare[place] = items[place]
    taken = start
    for row in range(first, last):
        size = ranges[row, field + 1]
        ranges[row, field] = ranges[row, field + 1] = taken
        taken += size
    for place in range(start, end):
        items[ranges[labels[place], field + 1]] = parts.spare[place]
        ranges[labels[place], field + 1] += 1
