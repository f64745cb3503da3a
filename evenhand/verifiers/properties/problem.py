"""The properties that can be asked of a model, and the model that they are asked of."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand.ir.axes import Axes, rows_on, table_of
from evenhand.ir.conditions import Condition
from evenhand.ir.schema import Flags, Floats
from evenhand.readers.estimators.decisions import equal_to
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.clock import Deadline
from evenhand.verifiers.common.cells import Cells, Target


class PropertyKind(StrEnum):
    ALWAYS = "always"
    NEVER = "never"
    INCREASING = "increasing"
    DECREASING = "decreasing"


@dataclass(frozen=True)
class Property:
    kind: PropertyKind
    subject: str
    """A condition as it was typed, or a column."""
    condition: Condition | None = None
    """For `always` and `never`."""


@dataclass(eq=False)
class PropertyProblem:
    """Arrays of inputs have a row for each, and a column for each axis."""

    target: Target
    """The model and its favorable class."""
    axes: Axes
    """The model's inputs, and the other columns that the properties name."""
    _cells: Cells | None = None

    @cached_property
    def rows(self) -> Floats:
        """The table's rows, in an order that is random and always the same."""
        return np.random.default_rng(0).permutation(rows_on(self.axes))

    def decide(self, inputs: Floats) -> pd.Series:
        return self.target.black_box.decide(table_of(self.axes, inputs))

    def favors(self, inputs: Floats) -> Flags:
        return equal_to(self.decide(inputs), self.target.label)

    def cells(self, deadline: Deadline) -> Cells:
        """The model on the cells of its own inputs, compiled once. Raises NotCompilable."""
        self.require_classes()
        if self._cells is None:
            self._cells = Cells.on_ranges([self.target], self.axes, {}, deadline)
        return self._cells

    def require_classes(self) -> None:
        if not (black_box := self.target.black_box).classes:
            raise NotCompilable(f"{black_box.name} is a black box")
