"""Allocates the search's arrays (see `trail`), and fills them from a preprocessed formula."""

from fractions import Fraction

import numpy as np

from evenhand.solvers.ssat import search, trail
from evenhand.solvers.ssat.cdcl import LITERALS, SIZE
from evenhand.solvers.ssat.component_cache import ENTRY_FIELDS
from evenhand.solvers.ssat.preprocessing import Preprocessed
from evenhand.solvers.ssat.trail import CDCL, CNF, Array, Cache, Components, Stack

Memory = tuple[CNF, CDCL, Components, Cache, Stack]

_TINY = 2.0**-1000
_FLOAT_CONSTANTS = (1.0, _TINY, 1 - 2.0**-46, 1 - 2.0**-38, 2.0**-950)
_EXACT_CONSTANTS = tuple(map(Fraction, (1, 0, 1, 1, 0)))
_FIRST_MOST_LEARNED = 2_000
_LEARNED_ROOM = 2**23
_ENTRY_BYTES = 56
_FRACTIONS_BYTES = 300


def lay_out(formula: Preprocessed, exact: bool, cache_bytes: int) -> Memory:
    cnf = _cnf(formula, exact)
    variables, clauses = len(cnf.kinds), len(formula.clause_starts) - 1
    number = cnf.weights.dtype
    cache = _cache(variables + clauses, number, cache_bytes)
    stack = _stack(variables, cnf.constants[trail.ONE], number)
    return cnf, _cdcl(cnf), _components(variables, clauses), cache, stack


def _indexes(size: int) -> Array:
    """Unsigned, which spares compiled code the test for a negative index."""
    return np.zeros(size, np.uint32)


def _starts(sizes: Array) -> Array:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _cnf(formula: Preprocessed, exact: bool) -> CNF:
    # A stored clause needs two literals to watch.
    sizes = np.diff(formula.clause_starts)
    gaps = np.repeat(formula.clause_starts[1:], np.maximum(2 - sizes, 0))
    literals, sizes = np.insert(formula.literals, gaps, trail.FALSE_LITERAL), np.maximum(sizes, 2)
    owners = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
    constants = np.array(_EXACT_CONSTANTS, object) if exact else np.array(_FLOAT_CONSTANTS)
    one = constants[trail.ONE]
    weights = np.where(np.repeat(formula.kinds <= trail.DEFINED, 2), one, 0 * one)
    for variable, chance in formula.chances.items():
        yes, whole = chance.as_integer_ratio()
        for literal, part in enumerate((yes, whole - yes), start=2 * variable):
            if part:
                weights[literal] = Fraction(part, whole) if exact else max(part / whole, _TINY)
    return CNF(
        literals=literals,
        clause_starts=_starts(sizes),
        occurrences=np.sort(literals.astype(np.int64) << 32 | owners).astype(np.uint32),
        occurrence_starts=_starts(np.bincount(literals, minlength=len(weights))),
        resolvents=np.full(len(literals), -1, np.int64),
        kinds=formula.kinds,
        blocks=formula.blocks,
        priorities=formula.priorities,
        weights=weights,
        constants=constants,
        outer=formula.outer,
        innermost=formula.innermost,
        is_qbf=formula.is_qbf,
    )


def _cdcl(cnf: CNF) -> CDCL:
    count, sizes = len(cnf.kinds), np.diff(cnf.clause_starts)
    places = 1 + _starts(sizes + LITERALS)
    store = _indexes(places[-1] + _LEARNED_ROOM + 8 * count)
    store[places[:-1] + SIZE] = sizes
    shifts = np.repeat(places[:-1] + LITERALS - cnf.clause_starts[:-1], sizes)
    store[np.arange(len(cnf.literals)) + shifts] = cnf.literals
    counters = np.zeros(trail.COUNTERS, np.int64)
    counters[[trail.STORE_END, trail.LEARNED_START]] = places[-1]
    counters[trail.MOST_LEARNED] = _FIRST_MOST_LEARNED
    counters[trail.BUCKETS] = counters[trail.DEPTH] = 1
    return CDCL(
        store=store,
        watches=_indexes(2 * count),
        values=np.zeros(2 * count, np.uint8),
        levels=np.zeros(count, np.int64),
        reasons=_indexes(count),
        trail=_indexes(count),
        level_starts=np.zeros(count + 2, np.int64),
        phases=2 * np.arange(count, dtype=np.uint32) + 1,
        model=_indexes(count),
        activities=np.append(np.zeros(count), 1.0),
        seen=np.zeros(count, np.uint8),
        learned=_indexes(count),
        heap=_indexes(count),
        counters=counters,
    )


def _components(variables: int, clauses: int) -> Components:
    ranges = np.zeros((2 * variables + 2, trail.COMPONENT_FIELDS), np.int64)
    ranges[0, [trail.VARIABLES_END, trail.CLAUSES_END]] = variables, clauses
    return Components(
        variables=np.arange(variables, dtype=np.uint32),
        clauses=np.arange(clauses, dtype=np.uint32),
        ranges=ranges,
        alive=np.zeros(clauses, np.int64),
        shortened=np.zeros(clauses, np.uint8),
        scores=np.zeros(2 * variables),
        roots=_indexes(variables),
        places=_indexes(variables),
        queue=_indexes(variables + clauses),
        queued=np.zeros(variables, np.uint8),
        spare=_indexes(variables + clauses + 1),
        chosen=2 * np.arange(variables, dtype=np.uint32) + 1,
    )


def _cache(items: int, number: Array, size: int) -> Cache:
    entry_bytes = _ENTRY_BYTES + _FRACTIONS_BYTES * number.hasobject
    count = 1 << max(size // (3 * entry_bytes), 1).bit_length() - 1
    return Cache(
        buckets=np.zeros(count, np.int64),
        entries=np.zeros((count, ENTRY_FIELDS), np.int64),
        bounds=np.zeros((count, 2), number),
        keys=_indexes(max((size - count * entry_bytes) // 4, items)),
        codes=np.random.default_rng(0).integers(2**62, size=items),
        marks=np.zeros(2 * items, np.int64),
    )


def _stack(variables: int, one: Array, number: Array) -> Stack:
    """Row 0 collects the answer. Row 1 decides the true literal, in the whole formula."""
    frames = np.zeros((variables + 2, search.FRAME_FIELDS), np.int64)
    frames[:2, [search.CHILD, search.CHILDREN_END]] = 1
    numbers = np.full((variables + 2, search.FRAME_NUMBERS), 0 * one, number)
    numbers[0, trail.LOW] = numbers[:2, trail.HIGH] = numbers[1, search.BRANCH_CEILING] = one
    return Stack(frames, numbers, _indexes(variables))
