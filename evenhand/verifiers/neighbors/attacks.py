"""The search for a witness at one input. Nothing leaves this module without being replayed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.certification import Witness
from evenhand.ir.schema import Integers
from evenhand.verifiers.common.replay import changed_rows, confirms
from evenhand.verifiers.neighbors.local_search import LocalSearch
from evenhand.verifiers.neighbors.selection import Flips, Selection
from evenhand.verifiers.neighbors.table_edits import EditedTable, TableEditor
from evenhand.verifiers.neighbors.vote_edits import VotePlanner

_MOST_REPLANS = 3


class Attack:
    def __init__(
        self, editor: TableEditor, row: int, prediction: int, values: Mapping[str, Any]
    ) -> None:
        self.editor, self.row, self.prediction, self.values = editor, row, prediction, values
        self.task, self.adversary, self.space = (
            editor.task,
            editor.adversary,
            editor.unchanged.space,
        )
        self._orders: dict[int, Integers] = {}

    def on_fixed_k(self, k: int, rival: int) -> Witness | None:
        witness = self.after(self.editor.unchanged, k, rival)
        if witness or not self.adversary.additions:
            return witness
        crowded = self.editor.with_rows_near(
            self._input.to_dict("records")[0], self._planner(rival), k
        )
        return self.after(crowded, k, rival) if crowded else None

    def after(self, edited: EditedTable, k: int, rival: int, replans: int = 0) -> Witness | None:
        """For a fixed K, spend what the edit leaves on flips and removals."""
        orders = self.editor.neighbors(edited, self._input, k)
        return None if orders is None else self.among(edited, orders[0], k, rival, replans)

    def among(
        self, edited: EditedTable, order: Integers, k: int, rival: int, replans: int = 0
    ) -> Witness | None:
        is_flip = self.adversary.is_flip
        steps = self._planner(rival).plan(order, edited.labels, k, edited.counts)
        if steps is None:
            return None
        flips = self._named((step.row, rival) for step in steps if is_flip[step.term])
        removals = [step for step in steps if not is_flip[step.term]]
        removed = tuple(sorted([*edited.changes.remove, *(step.row for step in removals)]))
        witness = self._replayed(replace(edited.changes, flip=flips, remove=removed), [k])
        if witness or replans == _MOST_REPLANS:
            return witness
        # Removals can reorder the other rows, through a scaler or among ties.
        shorter = self.editor.extend(edited, remove=removals)
        return self.after(shorter, k, rival, replans + 1) if shorter else None

    def on_every_k(self, selection: Selection, k: int, rival: int) -> Witness | None:
        """Turn the vote among K, and among as many of the other Ks as the budget allows."""
        labels, counts, flips = selection.labels.copy(), self.adversary.counts.copy(), set()
        for each in dict.fromkeys([k, *selection.ks]):
            steps = self._planner(rival).plan(self._order(each), labels, each, counts)
            if steps is None and each == k:
                return None
            for step in steps or ():
                labels[step.row] = rival
                counts[step.term] -= 1
                flips.add((step.row, rival))
        return self.with_flips(selection, frozenset(flips))

    def can_turn(self, k: int, rival: int) -> bool:
        """Whether flips can turn the vote among K, with ties as scikit-learn breaks them."""
        labels, counts = self.editor.classes.codes, self.adversary.counts
        return self._planner(rival).plan(self._order(k), labels, k, counts) is not None

    def by_local_search(self, selection: Selection, k: int, rival: int) -> Witness | None:
        planner, order = self._planner(rival), self._order(k)
        attempts = LocalSearch(self.task, selection, planner, order, k).attempts()
        return next(filter(None, (self.with_flips(selection, flips) for flips in attempts)), None)

    def with_flips(self, selection: Selection, flips: Flips) -> Witness | None:
        labels = selection.relabelled(flips)

        def is_turned(k: int) -> bool:
            return bool(np.bincount(labels[self._order(k)]).argmax() != self.prediction)

        # Drawing new folds is slow, and needless when no choice of K saves the prediction.
        if selection.is_slow and all(map(is_turned, selection.ks)) and selection.can_split(flips):
            ks = selection.ks
        elif (winner := selection.winner(flips)) and is_turned(winner):
            ks = [winner]
        else:
            return None
        return self._replayed(Witness(flip=self._named(flips)), ks)

    def _planner(self, rival: int) -> VotePlanner:
        return VotePlanner(self.adversary, self.prediction, rival)

    def _named(self, flips: Iterable[tuple[int, int]]) -> tuple[tuple[int, Any], ...]:
        return tuple((row, self.editor.classes.values.array[label]) for row, label in sorted(flips))

    @cached_property
    def _input(self) -> pd.DataFrame:
        return changed_rows(self.task, [self.row], self.values)

    @cached_property
    def _encoded(self) -> Any:
        return self.space.encode(self._input)

    def _order(self, k: int) -> Integers:
        if k not in self._orders:
            self._orders[k] = self.space.neighbors(self._encoded, k)[0]
        return self._orders[k]

    def _replayed(self, changes: Witness, ks: Sequence[int]) -> Witness | None:
        """The witness, if scikit-learn changes its prediction when retrained with each K."""
        witness = replace(changes, input=self.values)
        if not (witness.flip or witness.remove or witness.add or witness.input):
            return None
        predicted = [self.editor.classes.values.array[self.prediction]]
        tasks = (replace(self.task, learner=self.space.recipe.learner(k)) for k in ks)
        is_confirmed = all(confirms(task, witness, [self.row], predicted)[0] for task in tasks)
        return witness if is_confirmed else None
