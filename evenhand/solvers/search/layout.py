"""A prepared formula, laid out in the search's arrays."""

from fractions import Fraction
from itertools import chain

import numpy as np

from evenhand.solvers.search import state
from evenhand.solvers.search.preparation import Prepared
from evenhand.solvers.search.state import Array, Cache, Parts, Problem, Sat, Stack

Memory = tuple[Problem, Sat, Parts, Cache, Stack]

_TINY = 2.0**-1000
_FLOAT_CONSTANTS = (1.0, _TINY, 1 - 2.0**-46, 1 - 2.0**-38, 2.0**-950)
_EXACT_CONSTANTS = tuple(map(Fraction, (1, 0, 1, 1, 0)))
_FIRST_MOST_LEARNED = 2_000
_LEARNED_ROOM = 2**23
_ENTRY_BYTES = 56
_FRACTIONS_BYTES = 300


def lay_out(formula: Prepared, exact: bool, cache_bytes: int) -> Memory:
    problem = _problem(formula, exact)
    variables, clauses = len(problem.kinds), len(formula.clauses)
    number = problem.weights.dtype
    return (
        problem,
        _sat(problem),
        _parts(variables, clauses),
        _cache(variables + clauses, number, cache_bytes),
        _stack(variables, problem.constants[state.ONE], number),
    )


def _indexes(size: int) -> Array:
    """Unsigned, which spares compiled code the test for a negative index."""
    return np.zeros(size, np.uint32)


def _starts(sizes: Array) -> Array:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def _problem(formula: Prepared, exact: bool) -> Problem:
    # A stored clause needs two literals to watch.
    clauses = [[*each, *[state.FALSE_LITERAL] * (2 - len(each))] for each in formula.clauses]
    sizes = np.fromiter(map(len, clauses), np.int64)
    literals = np.fromiter(chain.from_iterable(clauses), np.uint32)
    owners = np.repeat(np.arange(len(clauses), dtype=np.uint32), sizes)
    if exact:
        weights = np.array(formula.weights, object)
        constants = np.array(_EXACT_CONSTANTS, object)
    else:
        weights = np.array([max(float(w), _TINY) if w else 0.0 for w in formula.weights])
        constants = np.array(_FLOAT_CONSTANTS)
    return Problem(
        literals=literals,
        clause_starts=_starts(sizes),
        occurrences=owners[np.argsort(literals, kind="stable")],
        occurrence_starts=_starts(np.bincount(literals, minlength=len(weights))),
        resolvents=np.full(len(literals), -1, np.int64),
        kinds=np.array(formula.kinds, np.uint8),
        blocks=np.array(formula.blocks, np.int64),
        priorities=np.array(formula.priorities, np.float64),
        weights=weights,
        constants=constants,
        outer=formula.outer,
        innermost=formula.innermost,
    )


def _sat(problem: Problem) -> Sat:
    count, sizes = len(problem.kinds), np.diff(problem.clause_starts)
    places = 1 + _starts(sizes + state.LITERALS)
    store = _indexes(places[-1] + _LEARNED_ROOM + 8 * count)
    store[places[:-1] + state.SIZE] = sizes
    shifts = np.repeat(places[:-1] + state.LITERALS - problem.clause_starts[:-1], sizes)
    store[np.arange(len(problem.literals)) + shifts] = problem.literals
    counters = np.zeros(state.COUNTERS, np.int64)
    counters[[state.STORE_END, state.LEARNED_START]] = places[-1]
    counters[state.MOST_LEARNED] = _FIRST_MOST_LEARNED
    counters[state.BUCKETS] = counters[state.DEPTH] = 1
    return Sat(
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


def _parts(variables: int, clauses: int) -> Parts:
    ranges = np.zeros((2 * variables + 2, state.PART_FIELDS), np.int64)
    ranges[0, [state.VARIABLES_END, state.CLAUSES_END]] = variables, clauses
    return Parts(
        variables=np.arange(variables, dtype=np.uint32),
        clauses=np.arange(clauses, dtype=np.uint32),
        ranges=ranges,
        alive=np.zeros(clauses, np.int64),
        shortened=np.zeros(clauses, np.uint8),
        scores=np.zeros(2 * variables),
        leaders=_indexes(variables),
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
        entries=np.zeros((count, state.ENTRY_FIELDS), np.int64),
        bounds=np.zeros((count, 2), number),
        keys=_indexes(max((size - count * entry_bytes) // 4, items)),
        codes=np.random.default_rng(0).integers(2**62, size=items),
        marks=np.zeros(2 * items, np.int64),
    )


def _stack(variables: int, one: Array, number: Array) -> Stack:
    """Row 0 collects the answer. Row 1 decides the true literal, in the part that holds all."""
    frames = np.zeros((variables + 2, state.FRAME_FIELDS), np.int64)
    frames[1, [state.CHILD, state.CHILDREN_END]] = 1
    numbers = np.full((variables + 2, state.FRAME_NUMBERS), 0 * one, number)
    numbers[0, state.LOW] = numbers[:2, state.HIGH] = numbers[1, state.BRANCH_CEILING] = one
    return Stack(frames, numbers, _indexes(variables))
