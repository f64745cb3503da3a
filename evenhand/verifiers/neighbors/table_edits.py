"""Rows to add or remove before a vote is planned, since they change who the neighbors are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Task, Witness
from evenhand.ir.conditions import AllOf, OneOf
from evenhand.ir.schema import Column, Integers, is_numeric, plain
from evenhand.verifiers.common.replay import changed_table
from evenhand.verifiers.common.targets import admitted_row
from evenhand.verifiers.neighbors.space import Space
from evenhand.verifiers.neighbors.vote_edits import RowEdit, VotePlanner
from evenhand.verifiers.neighbors.votes import Adversary

_MOST_STRETCHED_COLUMNS = 24
_OUTLIER_IN_RANGES = 100


@dataclass(frozen=True, eq=False)
class EditedTable:
    """A changed table, the space that is fitted on it, and what is left of the budget."""

    changes: Witness
    space: Space
    positions: Integers
    """Of the space's points in the training table. Added rows count on from its end."""
    labels: Integers
    """By position."""
    counts: Integers


class TableEditor:
    def __init__(self, task: Task, space: Space, classes: Column, adversary: Adversary) -> None:
        self.task, self.classes, self.adversary = task, classes, adversary
        positions = np.arange(len(task.train))
        self.unchanged = EditedTable(Witness(), space, positions, classes.codes, adversary.counts)
        self._misses = [term for term in task.bias.of_kind(Kind.MISS) if term.count]
        tested = task.bias.tested_columns(Kind.MISS)
        columns = list(dict.fromkeys([*task.features, task.label, *tested]))
        self._template = task.train[columns].iloc[:1].to_dict("records")[0]

    def extend(
        self,
        edited: EditedTable,
        add: Sequence[Mapping[str, Any]] = (),
        remove: Sequence[RowEdit] = (),
    ) -> EditedTable | None:
        """None if that changes nothing, or if the learner refuses the table."""
        if not add and not remove:
            return None
        removed = tuple(sorted([*edited.changes.remove, *(step.row for step in remove)]))
        changes = Witness(remove=removed, add=(*edited.changes.add, *add))
        recipe, table = edited.space.recipe, changed_table(self.task, changes)
        try:
            space = Space(recipe, recipe.steps, table[list(self.task.features)])
        except (ValueError, TypeError):
            return None
        added = pd.Index(self.classes.values).get_indexer([row[self.task.label] for row in add])
        labels = np.concatenate([edited.labels, added])
        spent = np.bincount([step.term for step in remove], minlength=len(edited.counts))
        positions = np.delete(np.arange(len(labels)), np.array(removed, dtype=int))
        return EditedTable(changes, space, positions, labels, edited.counts - spent)

    def neighbors(self, edited: EditedTable, rows: pd.DataFrame, k: int) -> Integers | None:
        """Each row's K neighbors, and as many more as can still be removed."""
        extra = int(edited.counts[~self.adversary.is_flip].sum())
        try:
            nearest = edited.space.neighbors(edited.space.encode(rows), k, extra)
        except (ValueError, TypeError):  # Too few rows are left, or none of some category.
            return None
        return edited.positions[nearest]

    def with_rows_near(
        self, point: Mapping[str, Any], planner: VotePlanner, k: int
    ) -> EditedTable | None:
        """Add rows as near the point as their targets allow, of the rival or of a third class."""
        rows: list[dict[str, Any]] = []
        terms, label = list(self._misses), self.task.label
        for code in dict.fromkeys([planner.rival, *range(len(self.classes))]):
            if code == planner.prediction:
                continue
            value = self.classes.values.array[code]
            for term in list(terms):
                target = AllOf((OneOf(label, (plain(value),)), term.target))
                wanted = {**self._template, **point, label: value}
                if row := admitted_row(target, wanted, self.task.train):
                    rows += [row] * min(term.count, k - len(rows))
                    terms.remove(term)
        return self.extend(self.unchanged, add=rows)

    def rescaled(self, scaled: Sequence[str]) -> Iterator[EditedTable]:
        """Tables on which a scaler weighs one column much more, or much less, than now."""
        train = self.task.train
        names = [name for name in scaled if is_numeric(train[name])]
        if edited := self._outlier(names):
            yield edited
        for name in names[:_MOST_STRETCHED_COLUMNS]:
            others = [other for other in names if other != name]
            for edited in (self._outlier(others), self._outlier([name]), self._trimmed(name)):
                if edited:
                    yield edited

    def _outlier(self, names: Sequence[str]) -> EditedTable | None:
        train = self.task.train
        if not names or not self._misses:
            return None
        wanted = dict(self._template)
        for name in names:
            low, high = float(train[name].min()), float(train[name].max())
            wanted[name] = high + (high - low) * _OUTLIER_IN_RANGES * len(train) ** 0.5
        row = admitted_row(self._misses[0].target, wanted, train)
        return self.extend(self.unchanged, add=[row]) if row else None

    def _trimmed(self, name: str) -> EditedTable | None:
        values = self.task.train[name].to_numpy(dtype=float)
        order, steps = np.argsort(-np.abs(values - values.mean()), kind="stable"), list[RowEdit]()
        for term in map(int, np.flatnonzero(~self.adversary.is_flip)):
            rows = order[self.adversary.takes[order, term]][: self.adversary.counts[term]]
            steps += [RowEdit(int(row), term) for row in rows]
            order = order[~np.isin(order, rows)]
        return self.extend(self.unchanged, remove=steps)
