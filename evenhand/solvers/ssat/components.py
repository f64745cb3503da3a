"""Claim: after a decision, a component's value is a weight times those of smaller components.

The weight is that of the literals that unit propagation forced. An existential variable is dropped
with its clauses if it can always satisfy them: it is a pure literal, or it is innermost and its
clauses are blocked (all resolvents are tautologies), as for a gate that nothing reads. Union-find
parts the clauses left into connected components, which share no variable. Together they say just
what the formula says about their variables.
"""

from evenhand.solvers.ssat.trail import (
    CDCL,
    CLAUSES_END,
    CLAUSES_START,
    CNF,
    COMPONENT_FIELDS,
    DEFINED,
    FALSE,
    FOR_ALL,
    ONE,
    STAMP,
    TINY,
    TRUE_LITERAL,
    UNSET,
    UNSPLIT,
    VARIABLES_END,
    VARIABLES_START,
    WORK,
    Array,
    Components,
    Number,
)

_LAST_BIT = 62
_MOST_RESOLUTION_WORK = 2_000
CLAUSE_SCORES = (1.0, 1.0, 4.0, 2.0, 1.4, 1.0)
"""What an open clause of each length adds to the scores of its literals."""


def times(first: Number, second: Number, tiny: Number) -> Number:
    """A product for an upper bound. It stops falling at `tiny`, so that 0 means exactly 0."""
    product = first * second
    return tiny if product < tiny and first > 0 and second > 0 else product


def forced_weight(
    cnf: CNF, cdcl: CDCL, components: Components, component: int, decision: int
) -> Number:
    """The weight of the component's assigned variables, which also join the best assignment."""
    weight = cnf.constants[ONE]
    for place in range(
        components.ranges[component, VARIABLES_START], components.ranges[component, VARIABLES_END]
    ):
        variable = components.variables[place]
        if cdcl.values[2 * variable] != UNSET:
            literal = 2 * variable + (cdcl.values[2 * variable] == FALSE)
            kind = cnf.kinds[variable]
            # A universal variable takes the opposite of a forced literal, for a value of 0.
            opposed = kind == FOR_ALL and literal != decision
            components.chosen[variable] = literal ^ 1 if opposed else literal
            if kind > FOR_ALL or opposed:
                weight = times(weight, cnf.weights[literal], cnf.constants[TINY])
    return weight


def split(
    cnf: CNF,
    cdcl: CDCL,
    components: Components,
    component: int,
    decision: int,
    first: int,
    may_wait: bool,
) -> int:
    """Write the sub-components from row `first` on, the largest last. Returns where they end.

    With `may_wait`, what is left stays in one piece until the decision's whole block is decided.
    """
    ranges = components.ranges
    start, end = ranges[component, VARIABLES_START], ranges[component, VARIABLES_END]
    cdcl.counters[STAMP] += 1
    stamp = cdcl.counters[STAMP]
    first_clause = ranges[component, CLAUSES_START]
    for place in range(first_clause, ranges[component, CLAUSES_END]):
        components.alive[components.clauses[place]] = stamp
    _drop_satisfied(cnf, cdcl, components, start, end, decision == TRUE_LITERAL)

    variables, clauses, scores = components.variables, components.clauses, components.scores
    roots, places = components.roots, components.places
    open_end, waits = first_clause, False
    for place in range(first_clause, ranges[component, CLAUSES_END]):
        clause = clauses[place]
        if components.alive[clause] == stamp:
            clauses[place], clauses[open_end] = clauses[open_end], clause
            open_end += 1
    for place in range(start, end if may_wait else start):
        variable = variables[place]
        if cnf.blocks[variable] == cnf.blocks[decision // 2]:
            waits |= scores[2 * variable] + scores[2 * variable + 1] > 0
    if waits:
        cdcl.counters[WORK] += end - start + open_end - first_clause
    else:
        for place in range(start, end):
            variable = roots[variables[place]] = variables[place]
            scores[2 * variable] = scores[2 * variable + 1] = 0.0
        _connect(cnf, cdcl, components, first_clause, open_end)

    last, kept = first + waits, start
    ranges[first, UNSPLIT] = waits
    for place in range(start, end):
        variable = variables[place]
        if scores[2 * variable] + scores[2 * variable + 1] > 0:
            variables[place], variables[kept] = variables[kept], variable
            kept += 1
            if not waits and roots[variable] == variable:
                places[variable], ranges[last, UNSPLIT] = last, 0
                last += 1
    ranges[first, VARIABLES_START], ranges[first, VARIABLES_END] = start, kept
    ranges[first, CLAUSES_START], ranges[first, CLAUSES_END] = first_clause, open_end
    if last - first < 2:
        return last

    labels = components.queue
    for place in range(start, kept):
        labels[place] = places[_find_root(roots, variables[place])]
    _group(components, variables, start, kept, first, last, VARIABLES_START)
    for place in range(first_clause, open_end):
        at = cnf.clause_starts[clauses[place]]
        while cdcl.values[cnf.literals[at]] != UNSET:
            at += 1
        labels[place] = places[_find_root(roots, cnf.literals[at] // 2)]
    _group(components, clauses, first_clause, open_end, first, last, CLAUSES_START)
    for row in range(first, last - 1):
        size = ranges[row, VARIABLES_END] - ranges[row, VARIABLES_START]
        if size > ranges[last - 1, VARIABLES_END] - ranges[last - 1, VARIABLES_START]:
            for field in range(COMPONENT_FIELDS):
                larger = ranges[row, field]
                ranges[row, field], ranges[last - 1, field] = ranges[last - 1, field], larger
    return last


def find_resolvents(cnf: CNF, marks: Array) -> None:
    """Clear the bits of tautologies for the innermost existential variables."""
    starts, literals = cnf.occurrence_starts, cnf.literals
    for variable in range(cnf.innermost, len(cnf.kinds)):
        middle, end = starts[2 * variable + 1], starts[2 * variable + 2]
        if (middle - starts[2 * variable]) * (end - middle) > _MOST_RESOLUTION_WORK:
            continue
        for own in range(starts[2 * variable], middle):
            clause = cnf.occurrences[own]
            for at in range(cnf.clause_starts[clause], cnf.clause_starts[clause + 1]):
                marks[literals[at] ^ 1] = -1 - clause
            bits = 0
            for opposite in range(middle, end):
                clause, clashes = cnf.occurrences[opposite], 0
                for at in range(cnf.clause_starts[clause], cnf.clause_starts[clause + 1]):
                    clashes += marks[literals[at]] == -1 - cnf.occurrences[own]
                if clashes < 2:
                    bits |= 1 << min(opposite - middle, _LAST_BIT)
            cnf.resolvents[own] = bits


def _drop_satisfied(
    cnf: CNF, cdcl: CDCL, components: Components, start: int, end: int, is_root: bool
) -> None:
    """Close the clauses that are true, and those that an existential variable can make true."""
    stamp, starts = cdcl.counters[STAMP], cnf.occurrence_starts
    waiting = 0
    for place in range(start, end):
        variable = components.variables[place]
        if cdcl.values[2 * variable] != UNSET:
            components.scores[2 * variable] = components.scores[2 * variable + 1] = 0.0
            literal = 2 * variable + (cdcl.values[2 * variable] == FALSE)
            waiting = _close(cnf, cdcl, components, starts[literal], starts[literal + 1], waiting)
        elif is_root and cnf.kinds[variable] <= DEFINED and not components.queued[variable]:
            components.queue[waiting], components.queued[variable] = variable, 1
            waiting += 1
    while waiting:
        waiting -= 1
        variable = components.queue[waiting]
        middle, last = starts[2 * variable + 1], starts[2 * variable + 2]
        bits = 0
        for at in range(starts[2 * variable], middle):
            if components.alive[cnf.occurrences[at]] == stamp:
                bits |= cnf.resolvents[at]
                if bits < 0:
                    break
        needed = False
        if bits:
            for at in range(middle, last):
                is_open = components.alive[cnf.occurrences[at]] == stamp
                if is_open and bits >> min(at - middle, _LAST_BIT) & 1:
                    needed = True
                    break
        if not needed:
            components.chosen[variable] = 2 * variable + (bits == 0)
            components.scores[2 * variable] = components.scores[2 * variable + 1] = 0.0
            waiting = _close(cnf, cdcl, components, starts[2 * variable], last, waiting)
        components.queued[variable] = 0


def _close(cnf: CNF, cdcl: CDCL, components: Components, start: int, end: int, waiting: int) -> int:
    """Close the clauses of a range of occurrences, and queue their existential variables."""
    stamp = cdcl.counters[STAMP]
    for occurrence in range(start, end):
        clause = cnf.occurrences[occurrence]
        if components.alive[clause] == stamp:
            components.alive[clause] = 0
            for at in range(cnf.clause_starts[clause], cnf.clause_starts[clause + 1]):
                variable = cnf.literals[at] // 2
                is_free = cdcl.values[2 * variable] == UNSET
                if is_free and not components.queued[variable] and cnf.kinds[variable] <= DEFINED:
                    components.queue[waiting], components.queued[variable] = variable, 1
                    waiting += 1
    cdcl.counters[WORK] += end - start
    return waiting


def _connect(cnf: CNF, cdcl: CDCL, components: Components, first: int, last: int) -> None:
    """Join the variables of a range of open clauses, and score their literals."""
    roots, free, work = components.roots, components.spare, 0
    for place in range(first, last):
        clause = components.clauses[place]
        start, end, size = cnf.clause_starts[clause], cnf.clause_starts[clause + 1], 0
        for at in range(start, end):
            free[size] = cnf.literals[at]
            size += cdcl.values[cnf.literals[at]] == UNSET
        components.shortened[clause] = size < end - start
        score = CLAUSE_SCORES[min(size, len(CLAUSE_SCORES) - 1)]
        root = _find_root(roots, free[0] // 2)
        components.scores[free[0]] += score
        for at in range(1, size):
            components.scores[free[at]] += score
            if roots[free[at] // 2] != root:
                other = _find_root(roots, free[at] // 2)
                root, other = min(root, other), max(root, other)
                roots[other] = roots[free[at] // 2] = root
        work += end - start
    cdcl.counters[WORK] += work


def _find_root(roots: Array, variable: int) -> int:
    while roots[variable] != variable:
        roots[variable] = roots[roots[variable]]
        variable = roots[variable]
    return variable


def _group(
    components: Components, items: Array, start: int, end: int, first: int, last: int, field: int
) -> None:
    """Sort a range by the labels in the queue, and note each label's range in its row."""
    ranges, labels = components.ranges, components.queue
    for row in range(first, last):
        ranges[row, field + 1] = 0
    for place in range(start, end):
        ranges[labels[place], field + 1] += 1
        components.spare[place] = items[place]
    taken = start
    for row in range(first, last):
        size = ranges[row, field + 1]
        ranges[row, field] = ranges[row, field + 1] = taken
        taken += size
    for place in range(start, end):
        items[ranges[labels[place], field + 1]] = components.spare[place]
        ranges[labels[place], field + 1] += 1
