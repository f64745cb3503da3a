"""A bias as the single changes that it allows, and how many of each.

Terms apply in the order miss, flip, fake. The net effect on a given row is then a new label, a
removal, or a removal that a flip first made eligible; an added row may be relabelled too. Each of
these is listed with the terms that it draws on, so the list covers every allowed training set.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.conditions import ALWAYS, Between, Condition, OneOf, atoms
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.verifiers.common.targets import bounding_box, intersection
from evenhand.verifiers.trees.impurity import ADDITIONS, REMOVALS, root_prices, tangent
from evenhand.verifiers.trees.problem import Problem
from evenhand.verifiers.trees.sweeps import Positions, Values

LARGEST = float(np.finfo(np.float32).max)
# scikit-learn does not split values within 1e-7, a test that float32 rounding can double.
_MERGED_WITHIN = 2.5e-7


@dataclass(frozen=True, eq=False)
class Addition:
    """Rows of one class that a `miss` term may add."""

    label: int
    uses: Floats
    """1 for each term that one such row draws on."""
    box: Values
    """The least and the greatest value of each feature."""
    models: Integers
    """Training rows whose values meet the term's target, or all of them if none does."""


@dataclass(frozen=True, eq=False)
class Edits:
    """The changes to given rows. `new` is past the last class for a removal."""

    old: Integers
    via: Integers
    """The label that the row has after the flips."""
    new: Integers
    uses: Floats
    """For each edit, 1 for each term that it draws on."""
    profiles: Positions
    """For each row, a number that it shares with the rows that allow the same edits."""
    allowed: Flags
    """By profile and edit."""


class BiasBudget:
    def __init__(self, problem: Problem, bias: Bias) -> None:
        self.problem = problem
        self.terms = [term for term in bias.terms if term.count]
        self.size, self.classes = len(problem.labels), len(problem.classes)
        self.counts = np.array([term.count for term in self.terms], dtype=float)
        self.totals = np.array([bias.count(kind) for kind in (Kind.FLIP, Kind.FAKE, Kind.MISS)])
        self.edits = self._edits()
        self.additions = self._additions()
        self.addable = np.isin(np.arange(self.classes), [each.label for each in self.additions])

        self.removals, added = int(self.totals[REMOVALS]), int(self.totals[ADDITIONS])
        fewest, most = max(self.size - self.removals, 1), self.size + added
        self.least_leaf, self.least_split = problem.least_leaf(fewest), problem.least_split(fewest)
        self.surely_split = problem.least_split(most)
        # A rival must be a legal split after any change. One that loses a whole side costs as
        # much as no split, which the winner still matches.
        leaf = problem.least_leaf(most)
        self.rival_side = leaf + self.removals if leaf > 1 else 1
        self.rival_gap = _MERGED_WITHIN * (added + 1)
        self.by_roots = self.classes == 2 and not (problem.entropy or self.removals or added)
        """Whether cuts are compared by `root_prices`, and not by secants and tangents."""

    def rival_prices(self, sides: Floats, least: float) -> Floats:
        """Prices that never favor a cut, and are exact at these class counts on its sides."""
        if not self.by_roots:
            return tangent(sides, self.problem.entropy, least)
        (first, second), prices = sides.sum(axis=1), np.empty((2, 2))
        root_prices(first, second, np.sign(sides[0, 1] * second - sides[1, 1] * first), prices)
        return prices

    @property
    def has_midpoints(self) -> bool:
        """Whether each threshold lies midway between two of the values that we hold."""
        return not (self.problem.renumbers and (self.removals or self.additions))

    @cached_property
    def added_extent(self) -> Floats:
        """The least and the greatest value of each feature in any added row."""
        boxes = np.array([each.box for each in self.additions], dtype=float)
        boxes = boxes.reshape(-1, 2, len(self.problem.values))
        return np.array([boxes[:, 0].min(0, initial=np.inf), boxes[:, 1].max(0, initial=-np.inf)])

    @cached_property
    def traits(self) -> Floats:
        """For each row: 1, whether it may get another label, and whether it may be removed."""
        removes, allowed = self.edits.new == self.classes, self.edits.allowed
        flags = [np.ones(len(allowed)), allowed[:, ~removes].any(1), allowed[:, removes].any(1)]
        return np.column_stack(flags).astype(float)[self.edits.profiles]

    def _positions(self, kind: Kind) -> list[int]:
        return [position for position, term in enumerate(self.terms) if term.kind is kind]

    def _uses(self, *positions: int) -> Floats:
        return np.bincount(positions, minlength=len(self.terms)).astype(float)

    def _meets(self, position: int) -> Flags:
        """By class and row: whether the row would meet a term's target with that label."""
        task, target = self.problem.task, self.terms[position].target
        if target == ALWAYS:
            return np.ones((self.classes, self.size), dtype=bool)
        table = task.train[list({atom.column for atom in atoms(target)})].copy()
        meets = []
        for label in self.problem.classes:
            table[task.label] = label
            meets.append(target.holds(table))
        return np.array(meets)

    def _edits(self) -> Edits:
        flips, fakes, gone = self._positions(Kind.FLIP), self._positions(Kind.FAKE), self.classes
        meets = {position: self._meets(position) for position in flips + fakes}
        profiles = self.problem.labels
        for flags in (line for table in meets.values() for line in table if not line.all()):
            profiles = pd.factorize(2 * profiles + flags)[0]
        examples = np.empty(profiles.max() + 1, dtype=np.int64)
        examples[profiles] = np.arange(self.size)
        meets = {position: table[:, examples] for position, table in meets.items()}

        found: list[tuple[int, int, int, tuple[int, ...], Flags]] = []
        for old, via in product(range(self.classes), repeat=2):
            has = self.problem.labels[examples] == old
            if via == old:
                found += [(old, via, gone, (fake,), has & meets[fake][old]) for fake in fakes]
                continue
            for flip in flips:
                flippable = has & meets[flip][old]
                found.append((old, via, via, (flip,), flippable))
                found += [
                    (old, via, gone, (flip, fake), flippable & meets[fake][via] & ~meets[fake][old])
                    for fake in fakes
                ]
        found = [edit for edit in found if edit[4].any()]
        olds, vias, news = np.array([edit[:3] for edit in found], np.int64).reshape(-1, 3).T
        uses = np.array([self._uses(*edit[3]) for edit in found]).reshape(
            len(found), len(self.terms)
        )
        allowed = np.array([edit[4] for edit in found], bool).reshape(len(found), len(examples)).T
        return Edits(olds, vias, news, uses, profiles.astype(np.int32), allowed)

    def _additions(self) -> list[Addition]:
        found = []
        for miss in self._positions(Kind.MISS):
            target, meets = self.terms[miss].target, self._meets(miss)
            boxes = [self._hull(target, label) for label in range(self.classes)]
            for first, box in enumerate(boxes):
                if box is None:
                    continue
                models = np.flatnonzero(meets[first] | ~meets[first].any())
                found.append(Addition(first, self._uses(miss), box, models))
                for flip, label in product(self._positions(Kind.FLIP), range(self.classes)):
                    direct = (own := boxes[label]) is not None and np.array_equal(own, box)
                    flippable = intersection([box, self._hull(self.terms[flip].target, first)])
                    if not direct and flippable is not None:
                        found.append(Addition(label, self._uses(miss, flip), flippable, models))
        return found

    def _hull(self, condition: Condition, label: int) -> Values | None:
        """A box around the rows of a class that meet the condition."""
        everything = np.full((2, len(self.problem.values)), [[-LARGEST], [LARGEST]], np.float32)
        return bounding_box(condition, everything, partial(self._test_box, everything, label))

    def _test_box(
        self, everything: Values, label: int, condition: Any, truth: bool
    ) -> Values | None:
        if condition.column == self.problem.task.label:
            row = pd.DataFrame({condition.column: [self.problem.classes[label]]})
            return everything if condition.holds(row)[0] == truth else None
        box = everything.copy()
        for feature, source in enumerate(self.problem.sources):
            if source == condition.column:
                extent = self._extent(condition, truth, feature)
                box[:, feature] = np.clip(extent, -LARGEST, LARGEST)
        return box

    def _extent(self, test: Condition, truth: bool, feature: int) -> tuple[float, float]:
        problem = self.problem
        if isinstance(test, Between):
            if not problem.is_encoded and truth:
                return test.low, test.high
            if not problem.is_encoded and test.low == -np.inf:
                return test.high, np.inf
            if not problem.is_encoded and test.high == np.inf:
                return -np.inf, test.low
        elif isinstance(test, OneOf) and truth and test.values and None not in test.values:
            column = problem.task.train[test.column]
            if all(column.isin([value]).any() for value in test.values):
                seen = problem.values[feature, test.holds(problem.task.train)]
                return seen.min(), seen.max()
        return -np.inf, np.inf
