"""Making a pair easy to read: near a real row, with few differences, and with short numbers."""

import numpy as np

from evenhand.ir.axes import ValueKind, differ
from evenhand.ir.schema import Floats
from evenhand.verifiers.individuals.problem import Block, Pair, TwinProblem

_ROWS_AIMED_AT = 128
_PASSES = 2
_STOPS = 64


def distances(problem: TwinProblem, inputs: Floats, others: Floats) -> Floats:
    """For each pair, the values that differ. A number counts by its share of the range."""
    total = np.zeros(max(len(inputs), len(others)))
    for axis, own, other in zip(problem.by_position, inputs.T, others.T, strict=True):
        apart = differ(own, other).astype(float)
        if axis.kind is not ValueKind.LISTED and axis.low < axis.high:
            apart = np.fmin(np.abs(own / 2 - other / 2) / (axis.high / 2 - axis.low / 2), apart)
        total += apart
    return total


def _remoteness(problem: TwinProblem, inputs: Floats, others: Floats) -> Floats:
    """Fewer changed columns come first, and then smaller changes."""
    changed = differ(inputs, others).sum(axis=1)
    return np.asarray(changed * (1 + inputs.shape[1]) + distances(problem, inputs, others))


def nearest_row(problem: TwinProblem, point: Floats) -> int:
    return int(_remoteness(problem, problem.rows, point[None]).argmin())


def is_a_row(problem: TwinProblem, point: Floats) -> bool:
    return not differ(problem.rows, point).any(axis=1).all()


def simplified(problem: TwinProblem, pair: Pair) -> Pair:
    """A confirmed pair, no further from the rows. Its first input is the one nearer to a row."""
    pair = _near_a_row(problem, pair)
    for block in problem.tied:
        pair = _with_other_label(problem, pair, block)
    return pair


def _with_other_label(problem: TwinProblem, pair: Pair, block: Block) -> Pair:
    """Two ages in one protected age group are no twins, but one is split from another group's."""
    at = problem.positions(block)
    own, other = block.level_of(pair[:, at])
    if own == other or block.labels[own] != block.labels[other]:
        return pair
    stranger = pair[1].copy()
    stranger[at] = block.levels[np.argmax(block.labels != block.labels[own])]
    return next(filter(problem.confirms, (np.array([each, stranger]) for each in pair)), pair)


def _near_a_row(problem: TwinProblem, pair: Pair) -> Pair:
    if not is_a_row(problem, pair[0]) and is_a_row(problem, pair[1]):
        pair = pair[::-1]
    pair = _with_plain_twin(problem, pair)
    if is_a_row(problem, pair[0]):
        return pair
    pair, row = _toward_rows(problem, pair)
    for at in np.flatnonzero(differ(pair[0], row) & ~np.isnan(pair[0] + row)).tolist():
        if problem.by_position[at].kind is not ValueKind.LISTED:
            values = _on_the_way(problem, at, row[at], pair[0, at])
            pairs = _placed(problem, np.repeat(pair[None], len(values), axis=0), at, values)
            pair = _first_confirmed(problem, pairs, pair)
    return _with_plain_twin(problem, pair)


def _with_plain_twin(problem: TwinProblem, pair: Pair) -> Pair:
    """The twin keeps each value if it can, and else takes one that occurs, or a full step."""
    for at in np.flatnonzero(differ(*pair)):
        axis, (own, other) = problem.by_position[at], pair[:, at]
        if problem.is_protected[at]:
            values = axis.seen[np.argsort(np.abs(axis.seen - other))[:_STOPS]]
        else:
            values = axis.moved(np.array([own]), np.copysign(problem.reach[at], other - own))
        pairs = np.repeat(pair[None], 1 + len(values), axis=0)
        pairs[:, 1, at] = [own, *values]
        pair = _first_confirmed(problem, pairs, pair)
    return pair


def _toward_rows(problem: TwinProblem, pair: Pair) -> tuple[Pair, Floats]:
    """Each input takes the values of its nearest rows, one by one, while the pair stays split."""
    nearest = [np.argsort(distances(problem, problem.rows, each[None])) for each in pair]
    aims = problem.rows[np.concatenate([own[:_ROWS_AIMED_AT] for own in nearest])]
    pairs = np.repeat(np.array([pair, pair[::-1]]), len(aims) // 2, axis=0)
    for at in list(range(pair.shape[1])) * _PASSES:
        moving = np.flatnonzero(differ(pairs[:, 0, at], aims[:, at]))
        if len(moving) and not problem.deadline.passed:
            moved = _placed(problem, pairs[moving], at, aims[moving, at])
            is_split = problem.split(moved[:, 0], moved[:, 1])
            pairs[moving[is_split]] = moved[is_split]
    best = _remoteness(problem, pairs[:, 0], aims).argmin()
    return (pairs[best], aims[best]) if problem.confirms(pairs[best]) else (pair, aims[0])


def _placed(problem: TwinProblem, pairs: Floats, at: int, values: Floats) -> Floats:
    """With these values in each first input. A twin follows, unless the column is protected."""
    pairs, steps = pairs.copy(), np.nan_to_num(pairs[:, 1, at] - pairs[:, 0, at])
    pairs[:, 0, at] = values
    if not problem.is_protected[at]:
        pairs[:, 1, at] = problem.by_position[at].moved(values, steps)
    return pairs


def _on_the_way(problem: TwinProblem, at: int, start: float, stop: float) -> Floats:
    """Round values from `start` toward `stop`, and then `stop` with ever more digits."""
    places = min(2 - int(np.log10(abs(stop / 2 - start / 2) + 1e-290) // 1), 290)
    shares = np.linspace(0, 1, _STOPS)
    grid = [round(float(start * (1 - share) + stop * share), places) for share in shares]
    finer = [round(float(stop), more) for more in range(places, places + 12)]
    return problem.by_position[at].at_most(np.array([*grid, *finer]))


def _first_confirmed(problem: TwinProblem, pairs: Floats, fallback: Pair) -> Pair:
    if problem.deadline.passed:
        return fallback
    # Those that come after the fallback itself are no better, and equal inputs are never split.
    pairs = pairs[np.logical_and.accumulate(differ(pairs, fallback).any(axis=(1, 2)))]
    pairs = pairs[differ(pairs[:, 0], pairs[:, 1]).any(axis=1)]
    split = pairs[problem.split(pairs[:, 0], pairs[:, 1])] if len(pairs) else pairs
    return next((pair for pair in split[:3] if problem.confirms(pair)), fallback)
