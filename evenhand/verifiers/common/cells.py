"""Claim: cells that tile every axis, inside which no model's test changes.

So a model of trees is constant in a cell. A linear model or a network has each feature between its
values at the cell's two ends.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from evenhand.encoders.models import on_runs, thresholds_of
from evenhand.ir.axes import Axes
from evenhand.ir.conditions import Condition, atoms
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Floats, Integers, Value
from evenhand.ir.scores import ReluNetwork, Threshold, TreeSum, change_points, used_keys
from evenhand.readers.estimators.decisions import BlackBox
from evenhand.readers.models.compiling import read_model
from evenhand.readers.models.ranges import Points, is_stepwise, read_on_ranges, require_fine
from evenhand.support.clock import Deadline, reading_until


@dataclass(frozen=True, eq=False)
class Target:
    """A fitted model, and the class whose inputs are asked about."""

    model: Any
    black_box: BlackBox
    label: Value

    @classmethod
    def of_condition(cls, condition: Condition) -> "Target":
        """The condition as a model of rules, and the inputs on which it holds."""
        names = tuple(dict.fromkeys(atom.column for atom in atoms(condition)))
        black_box = BlackBox(
            "the condition", names, (False, True), condition.holds, is_known_row_by_row=True
        )
        return cls(SimpleNamespace(condition_=condition, columns_=names), black_box, True)


@dataclass(frozen=True, eq=False)
class CellModel:
    """A compiled model whose outcomes are cells."""

    parts: Sequence[Threshold]
    """It decides its class where all of these hold, or, if inverted, unless they do."""
    ends: Sequence[Threshold | None]
    """For a part that is a network, the same at the last value of each cell."""
    inverted: bool


@dataclass(frozen=True, eq=False)
class Cells:
    models: Sequence[CellModel]
    is_stepwise: bool
    """Whether every model only tests its inputs."""
    first: Points
    last: Points
    """The ends of each column's cells. A gap among numbers is a cell of its own, the last."""
    obstacles: Mapping[str, str]
    """Of the columns that a model uses, those whose cells do not cover their range, and why."""

    @classmethod
    def of(
        cls, models: Sequence[Model], axes: Axes, points: Points, obstacles: Mapping[str, str]
    ) -> "Cells":
        """From models whose outcomes are the `points`, as `compile_on_ranges` gives them."""
        require_fine(*models)
        parts = [thresholds_of(model) for model in models]
        stepwise = all(map(is_stepwise, models))
        sizes: dict[Key, int] = {name: len(own) for name, own in points.items()}
        starts = change_points((part for own in parts for part in own), sizes)
        firsts: dict[Key, Integers] = {}
        lasts: dict[Key, Integers] = {}
        for name, own in points.items():
            if not stepwise and name not in obstacles:
                starts[name][1:] &= axes[name].after(own[:-1]) == own[1:]
            firsts[name] = np.flatnonzero(starts[name] | np.isnan(own))
            lasts[name] = np.r_[firsts[name][1:], len(own)] - 1
        on_cells = [
            CellModel(
                [on_runs(part, firsts) for part in own],
                [on_runs(part, lasts) if isinstance(part, ReluNetwork) else None for part in own],
                model.inverted,
            )
            for model, own in zip(models, parts, strict=True)
        ]
        return cls(
            on_cells,
            stepwise,
            {name: own[firsts[name]] for name, own in points.items()},
            {name: own[lasts[name]] for name, own in points.items()},
            obstacles,
        )

    @classmethod
    def on_ranges(
        cls, targets: Sequence[Target], axes: Axes, cuts: Points, deadline: Deadline
    ) -> "Cells":
        """Cells also start at `cuts`. Raises NotCompilable."""
        models, points, obstacles = compile_on_ranges(targets, axes, cuts, deadline)
        return cls.of(models, axes, points, obstacles)

    def holding(self, name: str, values: Floats) -> Integers:
        """The cell of each value."""
        return np.searchsorted(self.first[name], values, "right") - 1

    def matters(self, name: str) -> bool:
        return len(self.first[name]) > 1 or name in self.obstacles

    def wide_columns(self, found: Mapping[Key, int]) -> list[str]:
        """The columns in which a score changes inside these cells."""
        parts = (part for model in self.models for part in model.parts)
        weighed = used_keys(part for part in parts if not isinstance(part, TreeSum))
        return [
            name
            for name, first in self.first.items()
            if name in weighed and first[found[name]] < self.last[name][found[name]]
        ]


def compile_on_ranges(
    targets: Sequence[Target], axes: Axes, cuts: Points, deadline: Deadline
) -> tuple[list[Model], Points, dict[str, str]]:
    """The models on shared points, those points, and why they do not cover some columns."""
    ranged = []
    for each in targets:
        own = {name: axes[name] for name in each.black_box.inputs}
        ranged.append(read_on_ranges(each.model, each.black_box, own, each.label, cuts, deadline))
    obstacles = {
        name: why
        for each in ranged
        for name, why in each.obstacles.items()
        if name in used_keys(thresholds_of(each.model))
    }
    if len(ranged) == 1:
        return [ranged[0].model], ranged[0].points, obstacles
    # More points leave a model's own cells whole, since each test changes between two neighbors.
    points = {
        name: np.unique(
            np.concatenate([axis.seen[:1], *(each.points.get(name, []) for each in ranged)])
        )
        for name, axis in axes.items()
    }
    no_rows = np.zeros(0, dtype=np.int64)
    columns = {name: Column(axes[name].cells(own), no_rows) for name, own in points.items()}
    with reading_until(deadline):
        models = [read_model(each.model, each.black_box, columns, each.label) for each in targets]
    return models, points, obstacles
