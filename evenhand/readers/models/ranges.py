"""Claim: cells that tile each column's range, and a model compiled on the two ends of each.

A short range of whole numbers is listed in full. Any other must pass `monotone`. Wherever a test
then differs at two neighboring points, more are put between them, until no value lies between the
two. So no test changes inside a cell, and a feature lies between its values at the cell's ends.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.axes import Axes, Axis, ValueKind
from evenhand.ir.models import Model
from evenhand.ir.schema import Column, Flags, Floats, Value, is_numeric
from evenhand.ir.scores import TreeSum, change_points
from evenhand.readers.estimators.decisions import BlackBox, equal_to
from evenhand.readers.estimators.features import rows_of, tabulate
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.estimators.wrappers import parts_of
from evenhand.readers.models.compiling import check_model, read_model
from evenhand.readers.models.monotone import known_edges, sides_of_gap_marks, why_not_by_column
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.clock import Deadline, reading_until

_ALWAYS_LISTED = 2**12
_MOST_LISTED = 2**17
_FIRST_CELLS = 256
_POINTS_IN_A_ROUND = 2**14
_FEWEST_PIECES = 4
_ROWS_CHECKED = 1024

Points = Mapping[str, Floats]
"""For some columns, values in order. A gap among numbers comes last."""


@dataclass(frozen=True, eq=False)
class Ranged:
    model: Model
    """Its outcomes are the points."""
    points: Points
    axes: Axes
    """As given, except that the columns with an obstacle are listed."""
    obstacles: Mapping[str, str]
    """For some columns, why the model is known only on the values that occur."""


def is_stepwise(model: Model) -> bool:
    """Whether it only ever tests its inputs."""
    return not model.margins and all(isinstance(score, TreeSum) for score in model.scores)


def require_fine(*models: Model) -> None:
    """A search takes inputs that a model's parts treat alike to be decided alike."""
    if any(model.is_coarse for model in models):
        raise NotCompilable("its columns have too many joint values to decide each of them")


def read_on_ranges(
    model: Any, black_box: BlackBox, axes: Axes, label: Value, cuts: Points, deadline: Deadline
) -> Ranged:
    """When the model decides `label`. Cells also start at `cuts`. Raises NotCompilable."""
    points, obstacles, wide = {}, {}, []
    for name, axis in axes.items():
        count = axis.high - axis.low + 1 if axis.kind is ValueKind.WHOLE else np.inf
        points[name] = axis.present
        if axis.kind is ValueKind.LISTED:
            cells = axis.column.values
            if is_numeric(cells) and not axis.holds_numbers and cells.notna().any():
                obstacles[name] = f"the column {name!r} holds infinite or very large numbers"
            continue
        try:
            if count > _ALWAYS_LISTED:
                deadline.check()
                edges = known_edges(model, black_box.inputs, name)
                points[name] = _first_points(axis, np.r_[edges, cuts.get(name, [])])
                wide.append(name)
                continue
        except NotCompilable as obstacle:
            if count > _MOST_LISTED:
                obstacles[name] = str(obstacle)
                continue
        points[name] = np.unique(axis.at_most(axis.low + np.arange(count)))
    if obstacles and (why := why_not_by_column(model, black_box.inputs)):
        raise NotCompilable(f"the numbers between those that occur are not covered, since {why}")
    axes = {n: replace(a, kind=ValueKind.LISTED) if n in obstacles else a for n, a in axes.items()}

    def columns() -> dict[str, Column]:
        return {name: _column(axis, points[name]) for name, axis in axes.items()}

    last: tuple[Points, Model] | None = None

    def on_points() -> Model:
        nonlocal last
        if not (last and all(np.array_equal(last[0][name], points[name]) for name in wide)):
            last = dict(points), read_model(model, black_box, columns(), label)
        return last[1]

    def by_tests() -> Mapping[str, Flags]:
        with reading_until(deadline):
            compiled = on_points()
        parts = compiled.trees + compiled.scores if is_stepwise(compiled) else ()
        marks = change_points(parts, {name: len(points[name]) + 1 for name in wide})
        return {name: marks[name][1:-1] for name in wide}

    def refine(find_changes: Callable[[], Mapping[str, Flags]]) -> None:
        """Points that one search has kept must survive the next."""
        kept, is_open = dict(points), bool(wide)
        while is_open:
            deadline.check()
            is_open = False
            for name, changes in find_changes().items():
                lows, highs = points[name][:-1][changes], points[name][1:][changes]
                inner, is_tiled = _between(axes[name], lows, highs)
                points[name] = np.unique(np.r_[kept[name], lows, highs, inner])
                is_open |= not is_tiled

    if wide and (sides := sides_of_gap_marks(model, black_box.inputs)):
        refine(lambda: _by_sides(model, black_box, columns(), {n: points[n] for n in wide}, sides))
    refine(by_tests)

    final = columns()
    rows = rows_of(final, {name: column.codes for name, column in final.items()})
    favored = equal_to(black_box.decide(rows), label)
    with reading_until(deadline):
        check_model(compiled := on_points(), black_box, final, label, favored)
    require_fine(compiled)
    return Ranged(compiled, {n: _with_gap(a, points[n]) for n, a in axes.items()}, axes, obstacles)


def _first_points(axis: Axis, edges: Floats) -> Floats:
    """A grid and the edges, each with its neighbors."""
    shares = np.linspace(0, 1, _FIRST_CELLS + 1)
    grid = axis.at_most(np.r_[axis.low * (1 - shares) + axis.high * shares, 0, edges])
    return np.unique(np.r_[grid, axis.before(grid), axis.after(axis.at_most(edges))])


def _with_gap(axis: Axis, points: Floats) -> Floats:
    return np.concatenate([points, axis.seen[len(axis.present) :]])


def _column(axis: Axis, points: Floats) -> Column:
    """Its rows are the table's first few, each moved down to a point."""
    values, rows = _with_gap(axis, points), axis.seen[axis.column.codes[:_ROWS_CHECKED]]
    return Column(axis.cells(values), np.searchsorted(values, rows, "right") - 1)


def _between(axis: Axis, lows: Floats, highs: Floats) -> tuple[Floats, bool]:
    """Values between each low and its high, and whether they are all that there are."""
    is_open = axis.after(lows) < highs
    lows, highs = lows[is_open], highs[is_open]
    if not len(lows):
        return lows, True
    # Floats of one sign are ordered as their bits are, and zero is always among the points.
    is_whole = axis.kind is ValueKind.WHOLE and max(-axis.low, axis.high) < 2**53
    ends = np.abs([lows, highs])
    least, most = np.sort(ends.astype(np.int64) if is_whole else ends.view(np.int64), axis=0)
    widest = int((most - least).max())
    pieces = min(max(_POINTS_IN_A_ROUND // len(lows), _FEWEST_PIECES), widest)
    steps = np.maximum((most - least) // pieces, 1)
    inner = np.minimum(least + steps * np.arange(1, pieces + 1)[:, None], most)
    numbers = (inner if is_whole else inner.view(float)) * np.where(lows < 0, -1.0, 1.0)
    found = np.r_[axis.at_most(numbers.ravel()), axis.after(lows), axis.before(highs)]
    return found, pieces == widest


def _by_sides(
    model: Any,
    black_box: BlackBox,
    columns: Mapping[str, Column],
    points: Points,
    sides: Callable[[Floats], Floats],
) -> dict[str, Flags]:
    """For each two neighboring points, whether a number that stands for a gap may be between."""
    names = fitted_names(model, black_box.inputs) or black_box.inputs
    features = tabulate(parts_of(model).steps, names, columns, black_box.as_input, _numbers_only)
    changes = {name: np.zeros(len(own) - 1, dtype=bool) for name, own in points.items()}
    for name, own in changes.items():
        for feature in features.positions.get(name, ()):
            values = features.values(int(feature))[: len(own) + 1]
            found = np.where(np.isnan(values), np.inf, sides(values))
            own |= found[1:] != found[:-1]
    return changes


def _numbers_only(matrix: Any) -> Any:
    if not isinstance(matrix, pd.DataFrame):
        return matrix
    return matrix.apply(lambda cells: cells if is_numeric(cells) else np.zeros(len(cells)))
