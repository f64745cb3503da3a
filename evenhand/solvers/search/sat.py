"""Claim: whether a part is satisfiable under the decisions so far, by clause learning.

Learned clauses follow from the whole formula by resolution. They say something about one part only
if all other parts are satisfiable, which the search makes sure of before it opens any of them.
"""

from evenhand.solvers.search.state import (
    FALSE,
    FALSE_LITERAL,
    LEARNED,
    LEARNED_START,
    LITERALS,
    MOST_LEARNED,
    NEXT,
    PROPAGATED,
    RESTARTS,
    SIZE,
    STORE_END,
    TRAIL_END,
    TRUE,
    UNSET,
    USED,
    WORK,
    Array,
    Sat,
)

UNSATISFIABLE, SATISFIABLE, UNDECIDED = range(3)
_ROOT_LEVEL = 1
_RESTART_CONFLICTS = 64
_MOST_RESTART_FACTOR = 16
_BUMP_GROWTH = 1.05
_MOST_ACTIVITY = 1e100
_ALWAYS_KEPT_SIZE = 3


def assume(sat: Sat, literal: int, level: int) -> int:
    """Open a level with this literal. Returns a clause that is now false, or 0."""
    sat.level_starts[level] = sat.counters[TRAIL_END]
    _assign(sat, literal, level, 0)
    return _propagate(sat, level)


def undo(sat: Sat, level: int) -> None:
    """Take back this level and all later ones."""
    start = sat.level_starts[level]
    for place in range(start, sat.counters[TRAIL_END]):
        literal = sat.trail[place]
        sat.values[literal] = sat.values[literal ^ 1] = UNSET
        sat.phases[literal // 2] = literal
    sat.counters[TRAIL_END] = sat.counters[PROPAGATED] = start


def satisfy(sat: Sat, literal: int, base: int, variables: Array, start: int, end: int) -> int:
    """Assume the literal at level `base`, and put values for a part's variables in the model.

    Only that level is left open. UNDECIDED is a restart: undo the level and call again.
    """
    counters = sat.counters
    room = len(sat.store) - len(sat.levels) - 2 * LITERALS
    if counters[LEARNED] > counters[MOST_LEARNED] or counters[STORE_END] > room:
        _forget(sat)
    run = counters[RESTARTS] + 1
    allowed = _RESTART_CONFLICTS * min(run & -run, _MOST_RESTART_FACTOR)
    level, cursor, waiting, conflicts = base, start, 0, 0
    conflict = assume(sat, literal, base)
    while True:
        if conflict:
            conflicts += 1
            if level == _ROOT_LEVEL:
                return UNSATISFIABLE
            clause = _learn(sat, conflict, level)
            if level == base:
                return UNSATISFIABLE
            if conflicts > allowed or counters[STORE_END] > room:
                counters[RESTARTS] += 1
                return UNDECIDED
            level = max(base, sat.levels[sat.store[clause + LITERALS + 1] // 2])
            undo(sat, level + 1)
            _assign(sat, sat.store[clause + LITERALS], level, clause)
            conflict = _propagate(sat, level)
            waiting = -1
            continue

        # Most calls meet no conflict, and any order will do for them.
        variable = 0
        if not conflicts:
            while cursor < end and not variable:
                if sat.values[2 * variables[cursor]] == UNSET:
                    variable = variables[cursor]
                cursor += 1
        else:
            if waiting < 0:
                waiting = _fill_heap(sat, variables, start, end)
            while waiting and not variable:
                if sat.values[2 * sat.heap[0]] == UNSET:
                    variable = sat.heap[0]
                waiting -= 1
                _sift(sat.heap, sat.activities, sat.heap[waiting], 0, waiting)
        if not variable:
            break
        level += 1
        conflict = assume(sat, sat.phases[variable], level)

    for place in range(start, end):
        positive = 2 * variables[place]
        sat.model[positive // 2] = positive + (sat.values[positive] == FALSE)
    if level > base:
        undo(sat, base + 1)
    return SATISFIABLE


def watch_all(sat: Sat) -> None:
    for literal in range(len(sat.watches)):
        sat.watches[literal] = 0
    clause = 1
    while clause < sat.counters[STORE_END]:
        _watch(sat.store, sat.watches, clause)
        clause += LITERALS + sat.store[clause + SIZE]


def _watch(store: Array, watches: Array, clause: int) -> None:
    for side in range(2):
        literal = store[clause + LITERALS + side]
        store[clause + NEXT + side] = watches[literal]
        watches[literal] = 2 * clause + side


def _assign(sat: Sat, literal: int, level: int, reason: int) -> None:
    sat.values[literal], sat.values[literal ^ 1] = TRUE, FALSE
    sat.levels[literal // 2], sat.reasons[literal // 2] = level, reason
    sat.trail[sat.counters[TRAIL_END]] = literal
    sat.counters[TRAIL_END] += 1


def _propagate(sat: Sat, level: int) -> int:
    store, watches, values, counters = sat.store, sat.watches, sat.values, sat.counters
    visits = conflict = 0
    while counters[PROPAGATED] < counters[TRAIL_END] and not conflict:
        false = sat.trail[counters[PROPAGATED]] ^ 1
        counters[PROPAGATED] += 1
        link, previous = watches[false], 0
        while link:
            visits += 1
            clause, side = link // 2, link & 1
            following = store[clause + NEXT + side]
            other = store[clause + LITERALS + 1 - side]
            if values[other] != TRUE:
                place, end = clause + LITERALS + 2, clause + LITERALS + store[clause + SIZE]
                while place < end and values[store[place]] == FALSE:
                    place += 1
                if place < end:
                    literal = store[place]
                    store[place], store[clause + LITERALS + side] = false, literal
                    store[clause + NEXT + side], watches[literal] = watches[literal], link
                    if previous:
                        store[previous] = following
                    else:
                        watches[false] = following
                    link = following
                    continue
                if values[other] == FALSE:
                    conflict = clause
                    break
                _assign(sat, other, level, clause)
            link, previous = following, clause + NEXT + side
    counters[WORK] += visits
    return conflict


def _learn(sat: Sat, conflict: int, level: int) -> int:
    """Resolve until one literal of this level is left, and store the clause with that one first."""
    store, seen, learned, activities = sat.store, sat.seen, sat.learned, sat.activities
    bump = len(activities) - 1
    size, unresolved, place, pivot, clause = 0, 0, sat.counters[TRAIL_END], 0, conflict
    while True:
        store[clause + USED] = 1
        for at in range(clause + LITERALS, clause + LITERALS + store[clause + SIZE]):
            variable = store[at] // 2
            if variable != pivot and not seen[variable] and sat.levels[variable] > _ROOT_LEVEL:
                seen[variable] = 1
                activities[variable] += activities[bump]
                if sat.levels[variable] == level:
                    unresolved += 1
                else:
                    learned[size] = store[at]
                    size += 1
        place -= 1
        while not seen[sat.trail[place] // 2]:
            place -= 1
        pivot = sat.trail[place] // 2
        seen[pivot] = 0
        unresolved -= 1
        if not unresolved:
            break
        clause = sat.reasons[pivot]

    clause = sat.counters[STORE_END]
    second = end = clause + LITERALS + 1
    store[second - 1], store[second] = sat.trail[place] ^ 1, FALSE_LITERAL
    for index in range(size):
        if not _is_implied(sat, learned[index] // 2):
            store[end] = learned[index]
            if sat.levels[store[end] // 2] > sat.levels[store[second] // 2]:
                store[second], store[end] = store[end], store[second]
            end += 1
    for index in range(size):
        seen[learned[index] // 2] = 0
    end = max(end, second + 1)
    store[clause + SIZE], store[clause + USED] = end - clause - LITERALS, 0
    _watch(store, sat.watches, clause)
    sat.counters[STORE_END] = end
    sat.counters[LEARNED] += 1

    activities[bump] *= _BUMP_GROWTH
    if activities[bump] > _MOST_ACTIVITY:
        for variable in range(len(activities)):
            activities[variable] /= _MOST_ACTIVITY
    return int(clause)


def _is_implied(sat: Sat, variable: int) -> bool:
    """Whether the rest of the clause being learned forces this variable."""
    reason = sat.reasons[variable]
    if not reason:
        return False
    for at in range(reason + LITERALS, reason + LITERALS + sat.store[reason + SIZE]):
        other = sat.store[at] // 2
        if not sat.seen[other] and sat.levels[other] > _ROOT_LEVEL:
            return False
    return True


def _forget(sat: Sat) -> None:
    """Keep the learned clauses that are short, new or of use, in at most half of their room."""
    store, counters = sat.store, sat.counters
    clause = end = counters[LEARNED_START]
    # Levels that are open now are never resolved on again, so they can lose their reasons.
    for place in range(counters[TRAIL_END]):
        if sat.reasons[sat.trail[place] // 2] >= clause:
            sat.reasons[sat.trail[place] // 2] = 0
    recent = counters[STORE_END] - (counters[STORE_END] - clause) // 8
    most = (clause + len(store)) // 2
    kept = 0
    while clause < counters[STORE_END]:
        size = store[clause + SIZE]
        wanted = size <= _ALWAYS_KEPT_SIZE or store[clause + USED] > 0 or clause >= recent
        if wanted and end + LITERALS + size <= most:
            for offset in range(LITERALS + size):
                store[end + offset] = store[clause + offset]
            store[end + USED] = 0
            end += LITERALS + size
            kept += 1
        clause += LITERALS + size
    counters[STORE_END], counters[LEARNED] = end, kept
    counters[MOST_LEARNED] = max(counters[MOST_LEARNED] + 20, kept + kept // 2)
    watch_all(sat)


def _fill_heap(sat: Sat, variables: Array, start: int, end: int) -> int:
    size = 0
    for place in range(start, end):
        if sat.values[2 * variables[place]] == UNSET:
            sat.heap[size] = variables[place]
            size += 1
    for place in range(size // 2 - 1, -1, -1):
        _sift(sat.heap, sat.activities, sat.heap[place], place, size)
    sat.counters[WORK] += end - start
    return size


def _sift(heap: Array, activities: Array, variable: int, place: int, size: int) -> None:
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and activities[heap[child + 1]] > activities[heap[child]]:
            child += 1
        if activities[heap[child]] <= activities[variable]:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = variable
