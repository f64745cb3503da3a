"""A model's thresholds over cells, within which it is constant or changes smoothly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.encoders.thresholds import Threshold, changes, on_runs, thresholds_of, used_keys
from evenhand.ir.network import Key
from evenhand.ir.schema import Floats, Integers, Value
from evenhand.ir.scores import ReluNetwork
from evenhand.readers.models.ranges import Points, is_stepwise, read_on_ranges
from evenhand.verifiers.individuals.question import Question


@dataclass(frozen=True, eq=False)
class Cells:
    parts: Sequence[Threshold]
    """The model decides one class where all of these hold, or, if inverted, unless they do."""
    ends: Sequence[Threshold | None]
    """For a network, the same at the last value of each cell."""
    inverted: bool
    is_stepwise: bool
    first: Points
    last: Points
    """The ends of each column's cells. A gap among numbers is a cell of its own, the last."""
    obstacles: Mapping[str, str]
    """Of the columns that the model uses, those whose cells do not cover their range, and why."""

    @classmethod
    def of(cls, question: Question, label: Value, cuts: Points) -> "Cells":
        ranged = read_on_ranges(
            question.model, question.black_box, question.axes, label, cuts, question.deadline
        )
        parts, points = thresholds_of(ranged.model), ranged.points
        stepwise = is_stepwise(ranged.model)
        starts = changes(parts, {name: len(own) for name, own in points.items()})
        firsts: dict[Key, Integers] = {}
        lasts: dict[Key, Integers] = {}
        for name, own in points.items():
            if not stepwise:
                starts[name][1:] &= ranged.axes[name].after(own[:-1]) == own[1:]
            firsts[name] = np.flatnonzero(starts[name] | np.isnan(own))
            lasts[name] = np.r_[firsts[name][1:], len(own)] - 1
        used = used_keys(parts)
        return cls(
            [on_runs(part, firsts) for part in parts],
            [on_runs(part, lasts) if isinstance(part, ReluNetwork) else None for part in parts],
            ranged.model.inverted,
            stepwise,
            {name: own[firsts[name]] for name, own in points.items()},
            {name: own[lasts[name]] for name, own in points.items()},
            {name: why for name, why in ranged.obstacles.items() if name in used},
        )

    def holding(self, name: str, values: Floats) -> Integers:
        """The cell of each value."""
        return np.searchsorted(self.first[name], values, "right") - 1

    def matters(self, name: str) -> bool:
        return len(self.first[name]) > 1 or name in self.obstacles
