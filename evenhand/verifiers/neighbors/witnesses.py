"""Turning a weak spot into a witness. Nothing leaves this module without being replayed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Task, Witness
from evenhand.ir.replay import changed_rows, changed_table, confirms
from evenhand.ir.schema import Column, Integers
from evenhand.verifiers.neighbors.plans import Duel, Step
from evenhand.verifiers.neighbors.selection import Flips, Selection
from evenhand.verifiers.neighbors.space import Space
from evenhand.verifiers.neighbors.steering import steer
from evenhand.verifiers.neighbors.targets import admitted_row
from evenhand.verifiers.neighbors.votes import Adversary


@dataclass(frozen=True, eq=False)
class Opening:
    """Rows added or removed before the vote is planned, and the space that results."""

    witness: Witness
    space: Space
    positions: Integers
    """Of the space's points. Added rows count on from the end of the training table."""
    labels: Integers
    counts: Integers
    """What is left of each flip and fake term."""


class Attack:
    """The search for a witness at one input."""

    def __init__(
        self,
        workshop: "Workshop",
        row: int,
        prediction: int,
        values: Mapping[str, Any],
    ) -> None:
        self.workshop, self.row, self.prediction, self.values = workshop, row, prediction, values
        self._input = changed_rows(workshop.task, [row], values)
        self._orders: dict[int, Integers] = {}

    def directly(self, k: int, rival: int) -> Witness | None:
        """Turn the vote among K, in the hope that the search's winner is turned with it."""
        shop, duel = self.workshop, self._duel(rival)
        if shop.selection is None:
            additions = shop.additions(self._input.to_dict("records")[0], duel, k)
            for opening in (shop.unchanged, additions and shop.open(Witness(add=additions))):
                if opening and (witness := self.after(opening, k, rival)):
                    return witness
            return None
        labels, counts, flips = shop.classes.codes.copy(), shop.adversary.counts.copy(), set()
        for each in dict.fromkeys([k, *shop.selection.ks]):
            steps = duel.plan(self._order(each), labels, each, counts)
            if steps is None and each == k:
                return None
            for step in steps or ():
                labels[step.row] = rival
                counts[step.term] -= 1
                flips.add((step.row, rival))
        return self.with_flips(frozenset(flips))

    def by_steering(self, k: int, rival: int) -> Witness | None:
        shop, duel = self.workshop, self._duel(rival)
        if (
            shop.selection is None
            or duel.plan(self._order(k), shop.classes.codes, k, shop.adversary.counts) is None
        ):
            return None
        attempts = steer(shop.selection, duel, self._order(k), k, shop.task.deadline)
        return next(filter(None, map(self.with_flips, attempts)), None)

    def with_flips(self, flips: Flips) -> Witness | None:
        selection = self.workshop.selection
        assert selection is not None
        labels = selection.relabelled(flips)
        turned = [
            k
            for k in selection.ks
            if np.bincount(labels[self._order(k)]).argmax() != self.prediction
        ]
        if not turned:
            return None
        # Drawing new folds is slow, and needless when no choice of K saves the prediction.
        if turned != selection.ks or not selection.is_slow or not selection.can_split(flips):
            if (winner := selection.winner(flips)) not in turned:
                return None
            turned = [winner]
        return self._replayed(Witness(flip=self.workshop.named(sorted(flips))), turned)

    def after(self, opening: Opening, k: int, rival: int) -> Witness | None:
        """For a fixed K: spend what the opening leaves on flips and removals."""
        shop, is_flip = self.workshop, self.workshop.adversary.is_flip
        try:
            encoded = opening.space.encode(self._input)
            extra = int(opening.counts[~is_flip].sum())
            order = opening.positions[opening.space.neighbors(encoded, k, extra)[0]]
        except ValueError:  # Too few rows are left, or none with the input's category.
            return None
        duel = self._duel(rival)
        for steps in self._plans(duel, order, opening, k):
            flips = sorted((step.row, rival) for step in steps if is_flip[step.term])
            removed = [*opening.witness.remove, *(s.row for s in steps if not is_flip[s.term])]
            changes = replace(
                opening.witness, flip=shop.named(flips), remove=tuple(sorted(removed))
            )
            if witness := self._replayed(changes, [k]):
                return witness
        return None

    def _plans(self, duel: Duel, order: Integers, opening: Opening, k: int) -> Iterator[list[Step]]:
        """The smallest plan, and then one that uses every removal, as removals reorder rows."""
        steps = duel.plan(order, opening.labels, k, opening.counts)
        if steps is None:
            return
        yield steps
        if (
            duel.adversary.removals
            and (fuller := duel.plan(order, opening.labels, k, opening.counts, generous=True))
            and fuller != steps
        ):
            yield fuller

    def _duel(self, rival: int) -> Duel:
        return Duel(self.workshop.adversary, self.prediction, rival)

    def _order(self, k: int) -> Integers:
        if not self._orders:
            self._encoded = self.workshop.unchanged.space.encode(self._input)
        if k not in self._orders:
            self._orders[k] = self.workshop.unchanged.space.neighbors(self._encoded, k)[0]
        return self._orders[k]

    def _replayed(self, changes: Witness, ks: Sequence[int]) -> Witness | None:
        shop, witness = self.workshop, replace(changes, input=self.values)
        if witness == Witness():
            return None
        recipe, predicted = (
            shop.unchanged.space.recipe,
            [shop.classes.values.array[self.prediction]],
        )
        tasks = (replace(shop.task, learner=recipe.learner(k)) for k in ks)
        return (
            witness
            if all(confirms(task, witness, [self.row], predicted)[0] for task in tasks)
            else None
        )


class Workshop:
    """What the attacks on all rows share."""

    def __init__(
        self,
        task: Task,
        space: Space,
        classes: Column,
        adversary: Adversary,
        selection: Selection | None,
    ) -> None:
        self.task, self.classes, self.adversary, self.selection = (
            task,
            classes,
            adversary,
            selection,
        )
        positions = np.arange(len(task.train))
        self.unchanged = Opening(Witness(), space, positions, classes.codes, adversary.counts)

    def named(self, flips: Sequence[tuple[int, int]]) -> tuple[tuple[int, Any], ...]:
        return tuple((row, self.classes.values.array[label]) for row, label in flips)

    def additions(self, point: Mapping[str, Any], duel: Duel, k: int) -> tuple[dict[str, Any], ...]:
        """Rows as near to the point as their targets allow: the rival's, or else a third class's."""
        third = [
            code for code in range(len(self.classes)) if code not in (duel.rival, duel.prediction)
        ]
        rows: list[dict[str, Any]] = []
        for code in (duel.rival, *third):
            ...
        return tuple(rows)
