"""Candidate witnesses: the most influential changes, refitted and chosen again.

For ridge regression under flips, the first choice is the best there is. Retraining decides.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Witness
from evenhand.ir.schema import Flags, Floats, is_numeric
from evenhand.verifiers.linear.learner import LinearTask
from evenhand.verifiers.linear.problem import Changes, PenalizedFit, Positions, inverse

_ROUNDS = 4
_CORNERS = 2000
_CLOSE_ENOUGH = 1e-6


@dataclass(frozen=True, eq=False)
class InfluenceAttack:
    """The changes that raise the score of a pair's second class against its first."""

    linear: LinearTask
    pair: tuple[int, int]

    @cached_property
    def fit(self) -> PenalizedFit:
        return self.linear.fit_of(self.pair)

    def tries(self, direction: Floats) -> Iterator[tuple[Witness, Floats]]:
        """Changes that raise `direction` (d,) times the weights, each with the weights after it."""
        fit, weights, seen = self.fit, self.fit.optimum, []
        solved = self._inverse @ direction
        for _ in range(1 if self._changes.only_flips and not fit.is_logistic else _ROUNDS):
            witness, fit = self._best_change(solved, weights)
            if (key := (set(witness.flip), set(witness.remove), witness.add)) in seen:
                return
            seen.append(key)
            weights = fit.solve(weights, _CLOSE_ENOUGH)
            yield witness, weights
            solved = inverse(fit.hessian(fit.slopes(fit.design @ weights))) @ direction

    def witness(self, flips: Positions, removals: Positions) -> Witness:
        """For two classes."""
        labels = [self.linear.classes[1 - code] for code in self.linear.labels[flips]]
        flipped = tuple(zip(flips.tolist(), labels, strict=True))
        return Witness(flipped, tuple(removals.tolist()))

    def _best_change(self, solved: Floats, weights: Floats) -> tuple[Witness, PenalizedFit]:
        fit, changes, classes = self.fit, self._changes, self.linear.classes
        effects, ends = fit.design @ solved, (0.0 if fit.is_logistic else -1.0, 1.0)
        wanted = np.where(effects > 0, ends[1], ends[0])
        flips = changes.best_rows(Kind.FLIP, effects * (wanted - fit.targets))
        gains = effects * (fit.link(fit.design @ weights) - fit.targets) * self._removable
        gains[flips] = 0
        removals = changes.best_rows(Kind.FAKE, gains)
        targets = fit.targets.copy()
        targets[flips] = wanted[flips]
        design, targets = np.delete(fit.design, removals, 0), np.delete(targets, removals)
        added: list[dict[str, Any]] = []
        for count, table, rows, own in self._newcomers:
            best = int(np.argmax((rows @ solved) * (own - rows @ weights)))
            added += table.iloc[[best]].to_dict("records") * count
            design = np.vstack([design, *[rows[best]] * count])
            targets = np.append(targets, [own[best]] * count)
        flipped = [(row, classes[self.pair[int(effects[row] > 0)]]) for row in flips.tolist()]
        witness = Witness(tuple(flipped), tuple(removals.tolist()), tuple(added))
        return witness, replace(fit, design=design, targets=targets)

    @cached_property
    def _changes(self) -> Changes:
        bias = self.linear.task.bias
        return Changes(self.linear.pools(bias), self.linear.additions(self.pair, bias))

    @cached_property
    def _inverse(self) -> Floats:
        return inverse(self.fit.hessian(self.fit.slopes(self.fit.scores)))

    @cached_property
    def _removable(self) -> Flags:
        """With the label that the row has."""
        task = self.linear.task
        meets = [term.target.holds(task.train) for term in task.bias.of_kind(Kind.FAKE)]
        return np.asarray(np.any([np.zeros(len(task.train), bool), *meets], axis=0))

    @cached_property
    def _newcomers(self) -> list[tuple[int, pd.DataFrame, Floats, Floats]]:
        """For each `miss` term: its count, and rows to choose from, with features and targets."""
        linear, task, found = self.linear, self.linear.task, []
        if not task.bias.count(Kind.MISS):
            return []
        names = [*task.features, *task.bias.tested_columns(Kind.MISS), task.label]
        given = task.train[list(dict.fromkeys(names))]
        random = np.random.default_rng(task.random_state)
        corners = {name: _extremes(cells, random) for name, cells in given.items()}
        people = pd.concat([given, pd.DataFrame(corners)], ignore_index=True)
        rows, (low, high) = linear.encode(people), linear.extent
        is_inside = np.tile(np.all((low <= rows) & (rows <= high), axis=1), 2)
        both = pd.concat([people.assign(**{task.label: linear.classes[c]}) for c in self.pair])
        targets, rows = np.repeat([-1.0, 1.0], len(people)), np.vstack([rows, rows])
        for term in task.bias.of_kind(Kind.MISS):
            if term.count and (own := is_inside & term.target.holds(both)).any():
                found.append((term.count, both[own], rows[own], targets[own]))
        return found


def _extremes(cells: pd.Series, random: np.random.Generator) -> pd.Series:
    """Random ends of a column of numbers, or random categories."""
    values = cells.drop_duplicates()
    if is_numeric(cells) and cells.count():
        values = cells.loc[[cells.idxmin(), cells.idxmax()]]
    return values.iloc[random.integers(len(values), size=_CORNERS)].reset_index(drop=True)
