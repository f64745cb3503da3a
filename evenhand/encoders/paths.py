"""Claim: symbolic execution calls a path condition infeasible only if it has probability 0.

Its inequalities then contradict each other or a draw's range. That is shown in whole numbers, by
comparing parallel inequalities and by Fourier-Motzkin elimination. Past a limit on the work, the
path counts as possible.
"""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from evenhand.ir.regions import Direction, Draw, Inequality, Pieces, tied_sets

Range = tuple[Fraction | None, Fraction | None]
Path = Mapping[Direction, Range]
"""What the tests so far say: each weighted sum lies strictly within its range."""

_MOST_ROWS = 64


def narrowed(
    path: Path, test: Inequality, draws: Sequence[Draw]
) -> tuple[Path | None, Path | None]:
    """The paths on which the test holds and fails. None is one that is impossible."""
    direction, bound = test.direction, test.bound
    low, high = _range(path, direction, draws)
    if low is not None and bound <= low:
        return None, path
    if high is not None and bound >= high:
        return path, None
    below, above = {**path, direction: (low, bound)}, {**path, direction: (bound, high)}
    if not _is_possible(below, direction, draws):
        return None, path
    return (below, above) if _is_possible(above, direction, draws) else (path, None)


def concerning(path: Path, drawn: int) -> Path:
    """The path condition sliced to the inequalities that are tied to the draws in the mask."""
    return {each: path[each] for bits, tied in tied_sets(path) if bits & drawn for each in tied}


def _range(path: Path, direction: Direction, draws: Sequence[Draw]) -> Range:
    if known := path.get(direction):
        return known
    if len(direction) == 1 and isinstance(draw := draws[direction[0][0]], Pieces):
        return draw.edges[0], draw.edges[-1]
    return None, None


def _is_possible(path: Path, changed: Direction, draws: Sequence[Draw]) -> bool:
    first = changed[0][0]
    if len(changed) == 1 and isinstance(draw := draws[first], Pieces) and draw.has_gaps:
        low, high = path[changed]
        if low is not None and high is not None and draw.below(low) == draw.below(high):
            return False
    sums = [direction for direction in path if len(direction) > 1]
    involved = sorted({position for direction in sums for position, _ in direction})
    if first not in involved:
        return True
    rows = []
    for direction in [*sums, *(((position, 1),) for position in involved)]:
        weights = dict(direction)
        for sign, end in zip((-1, 1), _range(path, direction, draws), strict=True):
            if end is not None:
                scale = sign * end.denominator
                rows.append([*(scale * weights.get(p, 0) for p in involved), sign * end.numerator])
    return _has_solution(rows)


def _has_solution(rows: list[list[int]]) -> bool:
    """Each row says that the sum with its weights is below its last entry."""
    while rows and len(rows[0]) > 1:
        rising, falling = [r for r in rows if r[0] > 0], [r for r in rows if r[0] < 0]
        rows = [row[1:] for row in rows if not row[0]]
        if len(rows) + len(rising) * len(falling) > _MOST_ROWS:
            return True
        rows += [
            [up[0] * b - down[0] * a for a, b in zip(up[1:], down[1:], strict=True)]
            for up in rising
            for down in falling
        ]
        # Each step doubles the digits.
        if rows and max(map(abs, rows[-1])).bit_length() > 8_000:
            return True
    return all(row[0] > 0 for row in rows)
