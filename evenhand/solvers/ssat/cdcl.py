"""Claim: whether a component is satisfiable, by conflict-driven clause learning (CDCL).

It has two watched literals, first-UIP learning, VSIDS, phase saving and restarts. Learned clauses
follow from the whole formula by resolution. They say something about one component only if all
others are satisfiable, which the search makes sure of before it opens any of them.
"""

from evenhand.solvers.ssat.trail import (
    CDCL,
    CNF,
    FALSE,
    FALSE_LITERAL,
    FOR_ALL,
    LEARNED,
    LEARNED_START,
    MOST_LEARNED,
    NEWEST,
    PROPAGATED,
    RESTARTS,
    STORE_END,
    TRAIL_END,
    TRUE,
    UNSET,
    WORK,
    Array,
)

# A stored clause: its size, whether it was of use lately, the next clause that watches each of its
# first two literals, and then the literals.
SIZE, USED, NEXT, LITERALS = 0, 1, 2, 4

UNSATISFIABLE, SATISFIABLE, UNDECIDED = range(3)
_ROOT_LEVEL = 1
_RESTART_CONFLICTS = 64
_MOST_RESTART_FACTOR = 16
_BUMP_GROWTH = 1.05
_MOST_ACTIVITY = 1e100
_ALWAYS_KEPT_SIZE = 3


def assume(cdcl: CDCL, literal: int, level: int) -> int:
    """Open a decision level with this literal, and propagate. Returns a conflict clause, or 0."""
    cdcl.level_starts[level] = cdcl.counters[TRAIL_END]
    _assign(cdcl, literal, level, 0)
    return _unit_propagate(cdcl, level)


def backtrack(cdcl: CDCL, level: int) -> None:
    """Undo this decision level and all later ones."""
    start = cdcl.level_starts[level]
    for place in range(start, cdcl.counters[TRAIL_END]):
        literal = cdcl.trail[place]
        cdcl.values[literal] = cdcl.values[literal ^ 1] = UNSET
        cdcl.phases[literal // 2] = literal
    cdcl.counters[TRAIL_END] = cdcl.counters[PROPAGATED] = start


def satisfy(cdcl: CDCL, literal: int, base: int, variables: Array, start: int, end: int) -> int:
    """Assume the literal at level `base`, and put values for `variables[start:end]` in the model.

    Only that level is left open. UNDECIDED is a restart: undo the level and call again.
    """
    counters = cdcl.counters
    room = len(cdcl.store) - len(cdcl.levels) - 2 * LITERALS
    if counters[LEARNED] > counters[MOST_LEARNED] or counters[STORE_END] > room:
        _reduce_learned(cdcl)
    run = counters[RESTARTS] + 1
    allowed = _RESTART_CONFLICTS * min(run & -run, _MOST_RESTART_FACTOR)
    level, cursor, waiting, conflicts = base, start, 0, 0
    conflict = assume(cdcl, literal, base)
    while True:
        if conflict:
            conflicts += 1
            if level == _ROOT_LEVEL:
                return UNSATISFIABLE
            clause = _analyze_conflict(cdcl, conflict, level)
            if level == base:
                return UNSATISFIABLE
            if conflicts > allowed or counters[STORE_END] > room:
                counters[RESTARTS] += 1
                return UNDECIDED
            level = max(base, cdcl.levels[cdcl.store[clause + LITERALS + 1] // 2])
            backtrack(cdcl, level + 1)
            _assign(cdcl, cdcl.store[clause + LITERALS], level, clause)
            conflict = _unit_propagate(cdcl, level)
            waiting = -1
            continue

        # Most calls meet no conflict, and any order will do for them.
        variable = 0
        if not conflicts:
            while cursor < end and not variable:
                if cdcl.values[2 * variables[cursor]] == UNSET:
                    variable = variables[cursor]
                cursor += 1
        else:
            if waiting < 0:
                waiting = _fill_heap(cdcl, variables, start, end)
            while waiting and not variable:
                if cdcl.values[2 * cdcl.heap[0]] == UNSET:
                    variable = cdcl.heap[0]
                waiting -= 1
                _sift(cdcl.heap, cdcl.activities, cdcl.heap[waiting], 0, waiting)
        if not variable:
            break
        level += 1
        conflict = assume(cdcl, cdcl.phases[variable], level)

    for place in range(start, end):
        positive = 2 * variables[place]
        cdcl.model[positive // 2] = positive + (cdcl.values[positive] == FALSE)
    if level > base:
        backtrack(cdcl, base + 1)
    return SATISFIABLE


def reduce_universal(cnf: CNF, cdcl: CDCL, forced: int) -> bool:
    """Learn by Q-resolution from a forced universal variable, which the opponent would flip.

    Its reason is resolved until no existential variable lies inside it, and then it is dropped.
    The clause holds in every winning strategy. False if a reason that it needs was forgotten.
    """
    store, seen, levels = cdcl.store, cdcl.seen, cdcl.levels
    seen[forced], size, deepest, is_known = 1, 0, 0, True
    for place in range(cdcl.counters[TRAIL_END] - 1, -1, -1):
        variable = cdcl.trail[place] // 2
        if not seen[variable]:
            continue
        seen[variable] = 0
        cdcl.activities[variable] += cdcl.activities[len(levels)]
        is_own = cnf.kinds[variable] != FOR_ALL
        if variable == forced or (is_own and cnf.blocks[variable] > cnf.blocks[forced]):
            reason = cdcl.reasons[variable]
            is_known &= reason > 0
            if not reason:
                continue
            store[reason + USED] = 1
            for at in range(reason + LITERALS, reason + LITERALS + store[reason + SIZE]):
                seen[store[at] // 2] = levels[store[at] // 2] > _ROOT_LEVEL
            seen[variable] = 0
        else:
            cdcl.learned[size] = cdcl.trail[place] ^ 1
            size += 1
            deepest = max(deepest, cnf.blocks[variable] * is_own)
    # The trail's order puts the two latest literals first, to be watched.
    first = end = cdcl.counters[STORE_END] + LITERALS
    store[first] = store[first + 1] = FALSE_LITERAL
    for index in range(size):
        if cnf.blocks[cdcl.learned[index] // 2] <= deepest:
            store[end] = cdcl.learned[index]
            end += 1
    if is_known:
        _keep(cdcl, max(end, first + 2))
    return is_known


def asserting_level(cdcl: CDCL) -> int:
    """The decision level at which the newest learned clause first has something to say."""
    return int(cdcl.levels[cdcl.store[cdcl.counters[NEWEST] + LITERALS + 1] // 2])


def watch_all(cdcl: CDCL) -> None:
    for literal in range(len(cdcl.watches)):
        cdcl.watches[literal] = 0
    clause = 1
    while clause < cdcl.counters[STORE_END]:
        _watch(cdcl.store, cdcl.watches, clause)
        clause += LITERALS + cdcl.store[clause + SIZE]


def _watch(store: Array, watches: Array, clause: int) -> None:
    for side in range(2):
        literal = store[clause + LITERALS + side]
        store[clause + NEXT + side] = watches[literal]
        watches[literal] = 2 * clause + side


def _assign(cdcl: CDCL, literal: int, level: int, reason: int) -> None:
    cdcl.values[literal], cdcl.values[literal ^ 1] = TRUE, FALSE
    cdcl.levels[literal // 2], cdcl.reasons[literal // 2] = level, reason
    cdcl.trail[cdcl.counters[TRAIL_END]] = literal
    cdcl.counters[TRAIL_END] += 1


def _unit_propagate(cdcl: CDCL, level: int) -> int:
    """Unit propagation over the rest of the trail. Returns a conflict clause, or 0."""
    store, watches, values, counters = cdcl.store, cdcl.watches, cdcl.values, cdcl.counters
    visits = conflict = 0
    while counters[PROPAGATED] < counters[TRAIL_END] and not conflict:
        false = cdcl.trail[counters[PROPAGATED]] ^ 1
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
                _assign(cdcl, other, level, clause)
            link, previous = following, clause + NEXT + side
    counters[WORK] += visits
    return conflict


def _analyze_conflict(cdcl: CDCL, conflict: int, level: int) -> int:
    """Resolve to the first UIP, and store the clause with it first. Returns the clause."""
    store, seen, learned, activities = cdcl.store, cdcl.seen, cdcl.learned, cdcl.activities
    bump = len(activities) - 1
    size, unresolved, place, pivot, clause = 0, 0, cdcl.counters[TRAIL_END], 0, conflict
    while True:
        store[clause + USED] = 1
        for at in range(clause + LITERALS, clause + LITERALS + store[clause + SIZE]):
            variable = store[at] // 2
            if variable != pivot and not seen[variable] and cdcl.levels[variable] > _ROOT_LEVEL:
                seen[variable] = 1
                activities[variable] += activities[bump]
                if cdcl.levels[variable] == level:
                    unresolved += 1
                else:
                    learned[size] = store[at]
                    size += 1
        place -= 1
        while not seen[cdcl.trail[place] // 2]:
            place -= 1
        pivot = cdcl.trail[place] // 2
        seen[pivot] = 0
        unresolved -= 1
        if not unresolved:
            break
        clause = cdcl.reasons[pivot]

    clause = cdcl.counters[STORE_END]
    second = end = clause + LITERALS + 1
    store[second - 1], store[second] = cdcl.trail[place] ^ 1, FALSE_LITERAL
    for index in range(size):
        if not _is_implied(cdcl, learned[index] // 2):
            store[end] = learned[index]
            if cdcl.levels[store[end] // 2] > cdcl.levels[store[second] // 2]:
                store[second], store[end] = store[end], store[second]
            end += 1
    for index in range(size):
        seen[learned[index] // 2] = 0
    _keep(cdcl, max(end, second + 1))

    activities[bump] *= _BUMP_GROWTH
    if activities[bump] > _MOST_ACTIVITY:
        for variable in range(len(activities)):
            activities[variable] /= _MOST_ACTIVITY
    return int(clause)


def _keep(cdcl: CDCL, end: int) -> None:
    """Make a learned clause of the literals written at the end of the store."""
    clause = cdcl.counters[NEWEST] = cdcl.counters[STORE_END]
    cdcl.store[clause + SIZE], cdcl.store[clause + USED] = end - clause - LITERALS, 0
    _watch(cdcl.store, cdcl.watches, clause)
    cdcl.counters[STORE_END] = end
    cdcl.counters[LEARNED] += 1


def _is_implied(cdcl: CDCL, variable: int) -> bool:
    """Clause minimization: whether the rest of the clause being learned forces this variable."""
    reason = cdcl.reasons[variable]
    if not reason:
        return False
    for at in range(reason + LITERALS, reason + LITERALS + cdcl.store[reason + SIZE]):
        other = cdcl.store[at] // 2
        if not cdcl.seen[other] and cdcl.levels[other] > _ROOT_LEVEL:
            return False
    return True


def _reduce_learned(cdcl: CDCL) -> None:
    """Keep the learned clauses that are short, new or used, in at most half of their space."""
    store, counters = cdcl.store, cdcl.counters
    clause = end = counters[LEARNED_START]
    # Levels that are open now are never resolved on again, so they can lose their reasons.
    for place in range(counters[TRAIL_END]):
        if cdcl.reasons[cdcl.trail[place] // 2] >= clause:
            cdcl.reasons[cdcl.trail[place] // 2] = 0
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
    watch_all(cdcl)


def _fill_heap(cdcl: CDCL, variables: Array, start: int, end: int) -> int:
    size = 0
    for place in range(start, end):
        if cdcl.values[2 * variables[place]] == UNSET:
            cdcl.heap[size] = variables[place]
            size += 1
    for place in range(size // 2 - 1, -1, -1):
        _sift(cdcl.heap, cdcl.activities, cdcl.heap[place], place, size)
    cdcl.counters[WORK] += end - start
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
