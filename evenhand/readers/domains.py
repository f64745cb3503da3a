"""Claim: a model compiled on cells of a declared population, right on all of each cell.

A continuous column is cut at points. Every step that it passes is monotone, or bins it at edges
that are among the points. So inside a cell each test is as at both ends, unless they disagree, and
a linear term lies between its values at the ends. Cells whose ends disagree are split until
their mass is negligible, and that mass is reported.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.impute import SimpleImputer

from evenhand.ir.conditions import Between, atoms
from evenhand.ir.declared import DeclaredPopulation, as_column, is_continuous, values_of
from evenhand.ir.distributions import Bins, Categorical, Continuous, Given
from evenhand.ir.errors import InputError
from evenhand.ir.events import AtLeast
from evenhand.ir.models import Model
from evenhand.ir.schema import Column, Floats, Integers
from evenhand.readers.decisions import fitted_names
from evenhand.readers.models import read_model
from evenhand.readers.pipelines import feature_sources, steps_by_column, unwrap
from evenhand.readers.subjects import Subject, read_subject

_FIRST_CELLS = 64
_MOST_CELLS = 2**17
_SPLIT_INTO = 32
_MOST_ROUNDS = 12
_NEGLIGIBLE = 1e-15
_MONOTONE_FUNCTIONS = (None, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.cbrt, np.arcsinh)
_NOT_MONOTONE = (
    preprocessing.KBinsDiscretizer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.SplineTransformer,
    preprocessing.TargetEncoder,
    SimpleImputer,
)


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
    is_linear = bool(subject.compiled and subject.compiled.margins)
    # Rounding a column to its cells may take a third of the width, over all columns.
    count = min(math.ceil(20 * len(continuous) ** 0.5 / max(max_width, 1e-9)), _MOST_CELLS)
    for name, edges in _known_edges(model, subject, continuous).items():
        grid = _grid(shapes[name], count if is_linear else _FIRST_CELLS)
        edges = np.r_[edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)]
        cuts = np.r_[edges, _cuts(population, name)]
        values[name] = np.union1d(grid, cuts[(grid[0] < cuts) & (cuts < grid[-1])])

    for _ in range(0 if is_linear else _MOST_ROUNDS):
        columns = {name: Column.of(pd.Series(own, name=name)) for name, own in values.items()}
        compiled = read_model(model, subject.black_box, columns, subject.outcomes.favorable)
        heavy = {
            name: cells[_greatest_masses(shapes[name], values[name])[cells] > _NEGLIGIBLE]
            for name, cells in _unsure(compiled, continuous).items()
        }
        if not any(map(len, heavy.values())):
            break
        for name, cells in heavy.items():
            inner = np.linspace(values[name][cells], values[name][cells + 1], _SPLIT_INTO + 1)
            values[name] = np.union1d(values[name], inner)

    subject = _subject(model, values, favorable, features)
    compiled = subject.compiled or Model()
    unsure = _unsure(compiled, continuous)
    for name in continuous if is_linear else ():
        # A bin's edge lies between neighboring floats. Its jump must not widen every weight.
        unsure[name] = np.flatnonzero(np.nextafter(values[name][:-1], np.inf) == values[name][1:])
    margins = tuple(_over_cells(margin, unsure) for margin in compiled.margins)
    return Domain(subject, replace(compiled, margins=margins), subject.columns, unsure)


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


def _cuts(population: DeclaredPopulation, name: str) -> list[float]:
    variables = (variable for _, own in population.parts for variable in own.values())
    return [
        cut for each in variables if isinstance(each, Bins) and each.of == name for cut in each.at
    ]


def _grid(shapes: Sequence[Continuous], cells: int) -> Floats:
    """Points that give each distribution's span at least so many cells."""
    spans = {span for shape in shapes for span in shape.spans}
    pieces = []
    for start, stop in pairwise(sorted({end for span in spans for end in span})):
        narrowest = min((b - a for a, b in spans if a <= start and stop <= b), default=math.inf)
        pieces.append(np.linspace(start, stop, math.ceil(cells * (stop - start) / narrowest) + 2))
    return np.unique(np.concatenate(pieces))


def _greatest_masses(shapes: Sequence[Continuous], points: Floats) -> Floats:
    return np.asarray(np.max([np.diff(shape.cdf(points)) for shape in shapes], axis=0))


def _unsure(model: Model, continuous: Sequence[str]) -> dict[str, Integers]:
    events = [event for tree in model.trees for event in tree.events]
    return {
        name: np.array(
            sorted({e - 1 for event in events if event.key == name for e in event.edges if e}),
            dtype=np.int64,
        )
        for name in continuous
    }


def _over_cells(margin: AtLeast, unsure: Mapping[str, Integers]) -> AtLeast:
    low, high = dict(margin.low), dict(margin.high)
    for name in unsure.keys() & low.keys():
        other_end = np.minimum(np.arange(len(low[name])) + 1, len(low[name]) - 1)
        other_end[unsure[name]] = unsure[name]
        low[name] = np.minimum(low[name], low[name][other_end])
        high[name] = np.maximum(high[name], high[name][other_end])
    return AtLeast(low, high, margin.bound)


def _known_edges(model: Any, subject: Subject, continuous: Sequence[str]) -> dict[str, Floats]:
    """Where bins and rules cut each column. Refuses what could change unseen inside a cell."""
    steps, estimator = unwrap(model)
    edges: dict[str, list[float]] = {name: [] for name in continuous}
    if hasattr(estimator, "condition_"):
        inputs = dict(zip(estimator.columns_, subject.black_box.inputs, strict=True))
        for atom in atoms(estimator.condition_):
            if isinstance(atom, Between) and inputs[atom.column] in edges:
                edges[inputs[atom.column]] += [atom.low, atom.high]
    names = fitted_names(model) or subject.black_box.inputs
    visits, features = steps_by_column(steps, names), Counter(feature_sources(steps, names))
    for name in continuous:
        own = [(step, at) for step, at in visits.get(name, ()) if not _fills_gaps(step)]
        gap_flags = sum(_flags_gaps(step, at) for step, at in visits.get(name, ()))
        if own and isinstance(binner := own[0][0], preprocessing.KBinsDiscretizer):
            edges[name] += list(binner.bin_edges_[own[0][1]])
            is_plain = len(own) == 1 and features[name] - gap_flags == (
                1 if binner.encode == "ordinal" else binner.n_bins_[own[0][1]]
            )
        else:
            is_plain = features[name] - gap_flags <= 1 and all(_is_monotone(s) for s, _ in own)
        if not is_plain:
            kinds = ", ".join(dict.fromkeys(type(step).__name__ for step, _ in own))
            raise InputError(
                f"The continuous column {name!r} goes through {kinds or 'two paths'}. It may enter "
                "the model only once, through either monotone steps or bins alone."
            )
    return {name: np.array(own, dtype=float) for name, own in edges.items()}


def _fills_gaps(step: Any) -> bool:
    return isinstance(step, SimpleImputer) and bool(pd.isna(step.missing_values))


def _flags_gaps(step: Any, position: int) -> bool:
    """Whether the step adds a feature that is constant, since a continuous column has no gaps."""
    return _fills_gaps(step) and step.add_indicator and position in step.indicator_.features_


def _is_monotone(step: Any) -> bool:
    if isinstance(step, preprocessing.FunctionTransformer):
        return step.func in _MONOTONE_FUNCTIONS
    return not isinstance(step, _NOT_MONOTONE)
