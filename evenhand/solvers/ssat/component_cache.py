"""Claim: component caching finds an entry only for the very same clauses.

A component is fixed by its variables and by which of its clauses have lost a literal, since any
clause with all its variables in it is open. Keys are compared in full; the Zobrist hash only finds
them. Entries and keys are in two ring buffers, so the oldest are evicted and memory is capped.
"""

from evenhand.solvers.ssat.trail import (
    BUCKETS,
    CLAUSES_END,
    CLAUSES_START,
    ENTRIES,
    HIGH,
    KEYS_END,
    LOW,
    STAMP,
    VARIABLES_END,
    VARIABLES_START,
    WORK,
    Array,
    Cache,
    Components,
    Number,
)

# A cache entry.
HASH, OLDER, KEY_START, KEY_SIZE, ENTRY_FIELDS = range(5)


def find(cache: Cache, components: Components, counters: Array, component: int) -> int:
    """The serial number of the component's entry. A new entry has the bounds 0 and 1."""
    key, first_clause = components.spare, len(components.scores)
    size = code = 0
    for place in range(
        components.ranges[component, VARIABLES_START], components.ranges[component, VARIABLES_END]
    ):
        key[size] = 2 * components.variables[place]
        size += 1
    for place in range(
        components.ranges[component, CLAUSES_START], components.ranges[component, CLAUSES_END]
    ):
        key[size] = first_clause + 2 * components.clauses[place]
        size += components.shortened[components.clauses[place]]
    for place in range(size):
        code ^= cache.codes[key[place] // 2]
    counters[WORK] += 4 * size

    serial = cache.buckets[code & (counters[BUCKETS] - 1)]
    while _is_kept(cache, counters, serial):
        row = _row(cache, serial)
        same_hash = cache.entries[row, HASH] == code and cache.entries[row, KEY_SIZE] == size
        if same_hash and _has_key(cache, counters, row, key):
            return int(serial)
        serial = cache.entries[row, OLDER]
    return _add(cache, counters, key, size, code)


def recall(cache: Cache, serial: int) -> tuple[Number, Number]:
    row = _row(cache, serial)
    return cache.bounds[row, LOW], cache.bounds[row, HIGH]


def recall_assignment(cache: Cache, serial: int, chosen: Array, outer: int) -> None:
    start, end = _key_range(cache, _row(cache, serial))
    for place in range(start, end):
        if cache.keys[place] // 2 <= outer:
            chosen[cache.keys[place] // 2] = cache.keys[place]


def remember(
    cache: Cache, counters: Array, serial: int, low: Number, high: Number, chosen: Array, outer: int
) -> None:
    """Store bounds, and in the key's spare bits the assignment that goes with them."""
    if not _is_kept(cache, counters, serial):
        return
    row = _row(cache, serial)
    cache.bounds[row, LOW], cache.bounds[row, HIGH] = low, high
    if outer:
        start, end = _key_range(cache, row)
        for place in range(start, end):
            if cache.keys[place] // 2 <= outer:
                cache.keys[place] = chosen[cache.keys[place] // 2]


def _row(cache: Cache, serial: int) -> int:
    return serial & (len(cache.entries) - 1)


def _key_range(cache: Cache, row: int) -> tuple[int, int]:
    start = cache.entries[row, KEY_START] % len(cache.keys)
    return start, start + cache.entries[row, KEY_SIZE]


def _is_kept(cache: Cache, counters: Array, serial: int) -> bool:
    if serial <= max(counters[ENTRIES] - len(cache.entries), 0):
        return False
    return bool(
        counters[KEYS_END] - cache.entries[_row(cache, serial), KEY_START] <= len(cache.keys)
    )


def _has_key(cache: Cache, counters: Array, row: int, key: Array) -> bool:
    """Whether two keys of one size hold the same items, in any order."""
    counters[STAMP] += 1
    start, end = _key_range(cache, row)
    for place in range(end - start):
        cache.marks[key[place] // 2] = counters[STAMP]
    shared = 0
    for place in range(start, end):
        shared += cache.marks[cache.keys[place] // 2] == counters[STAMP]
    return shared == end - start


def _add(cache: Cache, counters: Array, key: Array, size: int, code: int) -> int:
    start = counters[KEYS_END] % len(cache.keys)
    if start + size > len(cache.keys):
        counters[KEYS_END] += len(cache.keys) - start
        start = 0
    for place in range(size):
        cache.keys[start + place] = key[place]
    serial = counters[ENTRIES] = counters[ENTRIES] + 1
    row = _row(cache, serial)
    cache.entries[row, HASH], cache.entries[row, KEY_SIZE] = code, size
    cache.entries[row, KEY_START] = counters[KEYS_END]
    cache.bounds[row, LOW], cache.bounds[row, HIGH] = 0, 1
    counters[KEYS_END] += size

    first = serial
    if counters[BUCKETS] <= serial < len(cache.buckets):
        # Few buckets at first, so that a short search touches little memory.
        counters[BUCKETS] = min(4 * counters[BUCKETS], len(cache.buckets))
        for bucket in range(counters[BUCKETS]):
            cache.buckets[bucket] = 0
        first = 1
    for each in range(first, serial + 1):
        row = _row(cache, each)
        bucket = cache.entries[row, HASH] & (counters[BUCKETS] - 1)
        cache.entries[row, OLDER], cache.buckets[bucket] = cache.buckets[bucket], each
    return int(serial)
