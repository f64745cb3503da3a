"""Claim: a model compiled on cells of a declared population, right on all of each cell.

A continuous column is cut at points, between which it is `monotone`. A model that only tests it
gets the points of `ranges`, so a test changes only between neighboring floats, and the mass of
those cells is reported. Otherwise a feature lies between its values at a cell's ends, and the
weights or the network's error are widened by that.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.axes import Axis, ValueKind
from evenhand.ir.declared import DeclaredPopulation, as_column, is_continuous, values_of
from evenhand.ir.distributions import Categorical, Continuous, Given, bin_edges
from evenhand.ir.events import PBConstraint
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Floats, Integers
from evenhand.ir.scores import ReluNetwork, Score, change_points
from evenhand.readers.estimators.features import rows_of
from evenhand.readers.models.monotone import coded_columns, known_edges
from evenhand.readers.models.ranges import is_stepwise, read_on_ranges
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import Subject, read_subject
from evenhand.support.clock import NEVER, OutOfTime
from evenhand.support.errors import InputError

_FIRST_CELLS = 64
_MOST_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Domain:
    """Outcome i of a continuous column is the cell from its i-th value up to the next."""

    subject: Subject
    model: Model
    columns: Mapping[str, Column]
    unsure: Mapping[str, Integers]
    """For each continuous column, the cells in which the model may be misread."""


def read_domain(
    model: Any,
    population: DeclaredPopulation,
    favorable: object,
    features: Sequence[str] | None,
    max_width: float,
) -> Domain:
    shapes = {name: _distributions(population, name) for name in population.columns}
    values = {
        name: _grid(own, _FIRST_CELLS) if own else _categories(population, name)
        for name, own in shapes.items()
    }
    subject = _subject(model, values, favorable, features)
    continuous = [name for name in subject.black_box.inputs if shapes[name]]
    edges = _known_edges(model, subject, continuous)
    variables = [each for _, own in population.parts for each in own.values()]
    cuts = {name: np.r_[edges[name], bin_edges(variables, name)] for name in continuous}
    if is_stepwise(subject.compiled or Model()):
        return _stepwise(model, subject, {n: np.r_[own, values[n]] for n, own in cuts.items()})

    # Rounding a column to its cells may take a third of the width, over all columns.
    count = min(math.ceil(20 * len(continuous) ** 0.5 / max(max_width, 1e-9)), _MOST_CELLS)
    for name, own in cuts.items():
        grid = _grid(shapes[name], count)
        own = np.r_[own, np.nextafter(edges[name], -np.inf), np.nextafter(edges[name], np.inf)]
        values[name] = np.union1d(grid, own[(grid[0] < own) & (own < grid[-1])])
    subject = _subject(model, values, favorable, features)
    compiled = subject.compiled or Model()
    # A bin's edge lies between neighboring floats. Its jump must not widen every weight.
    unsure = {name: _hairlines(values[name]) for name in continuous}
    margins = tuple(_over_cells(margin, unsure) for margin in compiled.margins)
    scores = tuple(_network_over_cells(score, unsure) for score in compiled.scores)
    compiled = replace(compiled, margins=margins, scores=scores)
    return Domain(subject, compiled, subject.columns, unsure)


def _stepwise(model: Any, subject: Subject, cuts: Mapping[str, Floats]) -> Domain:
    if not cuts:
        return Domain(subject, subject.compiled or Model(), subject.columns, {})
    axes = {
        name: Axis(subject.columns[name], ValueKind.REAL if name in cuts else ValueKind.LISTED)
        for name in subject.black_box.inputs
    }
    favorable = subject.outcomes.favorable
    try:
        ranged = read_on_ranges(model, subject.black_box, axes, favorable, cuts, NEVER)
    except OutOfTime:  # Ctrl-C, with no result to keep yet.
        raise KeyboardInterrupt from None
    cut = {name: Column.of(pd.Series(ranged.points[name], name=name)) for name in cuts}
    sizes: dict[Key, int] = {name: len(ranged.points[name]) + 1 for name in cuts}
    starts = change_points(ranged.model.trees + ranged.model.scores, sizes)
    unsure = {name: np.flatnonzero(starts[name][1:]) for name in cuts}
    return Domain(subject, ranged.model, {**subject.columns, **cut}, unsure)


def _hairlines(points: Floats) -> Integers:
    """The cells between neighboring floats."""
    return np.flatnonzero(np.nextafter(points[:-1], np.inf) == points[1:])


def _subject(model: Any, values: Mapping[str, Any], favorable: object, features: Any) -> Subject:
    """The model on a table in which each column runs through its values."""
    rows = np.arange(max(map(len, values.values())))
    table = pd.DataFrame(
        {
            name: pd.Series(own).iloc[rows % len(own)].reset_index(drop=True)
            for name, own in values.items()
        }
    )
    subject = read_subject(model, table, favorable, features=features, also=list(values))
    if subject.compiled is None:
        raise InputError(
            f"A declared population needs a proof, and {subject.black_box.name} cannot be "
            f"compiled: {subject.why_not_compiled}. Judge it on the population's sample instead."
        )
    return subject


def _distributions(population: DeclaredPopulation, name: str) -> list[Continuous]:
    """Empty unless the column is continuous."""
    variables = [own[name] for _, own in population.parts]
    if len({is_continuous(variable) for variable in variables}) > 1:
        raise InputError(f"{name!r} must be continuous in all parts of the population, or in none.")
    tables = (variable.distributions for variable in variables if isinstance(variable, Given))
    return [each for table in tables for each in table if not isinstance(each, Categorical)]


def _categories(population: DeclaredPopulation, name: str) -> pd.Series:
    return as_column([*{v: 0 for _, own in population.parts for v in values_of(own, name)}])


def _grid(shapes: Sequence[Continuous], cells: int) -> Floats:
    """Points that give each distribution's span at least so many cells."""
    spans = {span for shape in shapes for span in shape.spans}
    pieces = []
    for start, stop in pairwise(sorted({end for span in spans for end in span})):
        narrowest = min((b - a for a, b in spans if a <= start and stop <= b), default=math.inf)
        pieces.append(np.linspace(start, stop, math.ceil(cells * (stop - start) / narrowest) + 2))
    return np.unique(np.concatenate(pieces))


def _other_ends(size: int, unsure: Integers) -> Integers:
    ends = np.minimum(np.arange(size) + 1, size - 1)
    ends[unsure] = unsure
    return ends


def _over_cells(margin: PBConstraint, unsure: Mapping[str, Integers]) -> PBConstraint:
    low, high = dict(margin.low), dict(margin.high)
    for name in unsure.keys() & low.keys():
        other_end = _other_ends(len(low[name]), unsure[name])
        low[name] = np.minimum(low[name], low[name][other_end])
        high[name] = np.maximum(high[name], high[name][other_end])
    return PBConstraint(low, high, margin.bound)


def _network_over_cells(network: Score, unsure: Mapping[str, Integers]) -> ReluNetwork:
    """A ReLU passes on no more of a change than it gets."""
    assert isinstance(network, ReluNetwork)
    moves = np.concatenate(
        [
            np.abs(table[_other_ends(len(table), unsure[str(key)])] - table).max(axis=0)
            if key in unsure
            else np.zeros(table.shape[1])
            for key, table in network.inputs.items()
        ]
    )
    for weights in network.weights:
        moves = moves @ np.abs(weights)
    return replace(network, error=(network.error + float(moves[0])) * (1 + 1e-9))


def _known_edges(model: Any, subject: Subject, continuous: Sequence[str]) -> dict[str, Floats]:
    """Where bins and rules cut each column. Refuses what could change unseen inside a cell."""
    inputs = {name: subject.columns[name] for name in subject.black_box.inputs}
    rows = rows_of(inputs, {name: column.codes for name, column in inputs.items()})
    try:
        edges = {name: known_edges(model, list(inputs), name) for name in continuous}
        if coded := sorted(coded_columns(model, rows).intersection(continuous)):
            raise NotCompilable(f"the model takes the column {coded[0]!r} for categories")
    except NotCompilable as obstacle:
        raise InputError(f"A continuous column cannot be cut into cells: {obstacle}.") from None
    return edges
