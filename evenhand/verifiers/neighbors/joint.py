"""The flips that make a K win and the flips that turn its vote come from one budget.

Claim: if `JointSearch.threats` ends without yielding, no allowed flips both let K win the search
and turn the vote among K neighbors, under any order of ties.

Why: such flips include at least `needed` *useful* moves, which give a possible neighbor a class
other than the prediction. With useful moves listed first, every such set is an increasing
sequence that starts with `needed` of them, and all those sequences are visited. A branch is left
only when `CVScores.reach` or `CVScores.after_one_flip` shows that K loses throughout it, or
the flips left cannot turn the vote. The first two assume fixed folds, so with stratified ones
nothing is left out and the folds are drawn anew.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from evenhand.ir.bias import Bias, Kind, Term
from evenhand.ir.certification import Task, Witness
from evenhand.ir.conditions import AnyOf
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.verifiers.common.replay import within_bias
from evenhand.verifiers.neighbors.cv_scores import BEST, WORST
from evenhand.verifiers.neighbors.regions import Region, VoteBound
from evenhand.verifiers.neighbors.selection import NO_FLIPS, Flips, Selection
from evenhand.verifiers.neighbors.votes import Adversary

MOST_WORK = 3_000_000_000
"""For one row and one K, in the units of `Selection.cost`."""
_HOPELESS = 50
"""Pruning seldom saves more than this factor, so a larger search is not begun."""
_VOTE_COST = 300_000
_SCORE_ROUNDING = 1e-9


class SearchTooLarge(Exception):
    """There are too many sets of flips to go through."""


def contenders(selection: Selection, adversary: Adversary) -> Flags:
    """The levels that the flips may be able to make win, whatever the test row."""
    given, flips = selection.cv_scores(NO_FLIPS), adversary.flips
    hopeful = selection.possible(NO_FLIPS).copy()
    for level in np.flatnonzero(~hopeful).tolist() if flips else ():
        reach = given.reach(level, flips) if given and selection.has_fixed_folds else None
        hopeful[level] = reach is None or np.all(
            reach[0] + _top_sum(reach[1][:, adversary.flippable], flips) >= -_SCORE_ROUNDING
        )
    return hopeful


class JointSearch:
    def __init__(
        self,
        task: Task,
        selection: Selection,
        vote_bound: VoteBound,
        regions: Sequence[Region],
        k: int,
    ) -> None:
        self.task, self.selection = replace(task, bias=vote_bound.adversary.bias), selection
        self.vote_bound, self.regions, self.k = vote_bound, regions, k
        self.level, self.budget = selection.ks.index(k), vote_bound.adversary.flips
        self._work = 0
        self._turns: dict[tuple[Flips, int], bool] = {}
        self._adversary = cache(self._adversary_of)
        self._near = np.zeros(len(vote_bound.labels), dtype=bool)
        for region in regions:
            self._near[region.among_nearest(k).rows] = True
        self.needed = self._fewest_flips()
        is_move = vote_bound.adversary.flippable[:, None] & (
            vote_bound.labels[:, None] != np.arange(len(selection.classes))
        )
        rows, labels = np.nonzero(is_move)
        is_useful = self._near[rows] & (labels != vote_bound.prediction)
        reach = self._reach(NO_FLIPS, self.budget)
        strength = np.zeros(len(rows)) if reach is None else reach[1][reach[0].argmin(), rows]
        order = np.lexsort((-strength, ~is_useful))
        self.rows, self.labels, self.useful = rows[order], labels[order], int(is_useful.sum())

    def threats(self) -> Iterator[Flips]:
        """Flips that do both under some order of ties. Raises SearchTooLarge to give up."""
        return self._explore(NO_FLIPS, 0)

    def after(self, flips: Flips) -> VoteBound:
        labels = self.selection.relabelled(flips)
        return VoteBound(self._adversary(0), labels, self.vote_bound.prediction)

    def _explore(self, flips: Flips, start: int) -> Iterator[Flips]:
        if len(flips) >= self.needed and self._is_threat(flips):
            yield flips
        if len(flips) >= self.budget:
            return
        moves = self._next_moves(flips, start)
        if not flips and len(moves):
            self._require_hope(len(moves))
        for move in moves:
            extended = flips | {(int(self.rows[move]), int(self.labels[move]))}
            if len(extended) == 1 or self._is_allowed(extended):
                yield from self._explore(extended, move + 1)

    def _next_moves(self, flips: Flips, start: int) -> Integers:
        remaining, owed = self.budget - len(flips), max(self.needed - len(flips), 0)
        moves = np.arange(start, self.useful - owed + 1 if owed else len(self.rows))
        for row, _ in flips:
            moves = moves[self.rows[moves] != row]
        if not len(moves) or not self.selection.has_fixed_folds:
            return moves
        if flips and not self._may_turn(flips, remaining):
            return moves[:0]
        self._spend(2 * len(self.selection.classes) * self.selection.cost)
        if remaining == 1 and (cv := self.selection.cv_scores(flips)):
            scores = cv.after_one_flip[:, :, self.rows[moves], self.labels[moves]]
            rivals = np.delete(scores[WORST], self.level, axis=0).max(axis=0)
            return np.asarray(moves[scores[BEST, self.level] >= rivals - _SCORE_ROUNDING])
        if (reach := self._reach(flips, remaining)) is None:
            return moves
        lead, charges = reach
        still_owed = max(owed - 1, 0)
        later = _top_sum(charges[:, np.unique(self.rows[start : self.useful])], still_owed)
        later += _top_sum(charges[:, np.unique(self.rows[start:])], remaining - 1 - still_owed)
        hopeful: Flags = charges[:, self.rows[moves]] + (lead + later)[:, None] >= -_SCORE_ROUNDING
        return np.asarray(moves[hopeful.all(axis=0)])

    def _reach(self, flips: Flips, remaining: int) -> tuple[Floats, Floats] | None:
        if remaining < 2 or not self.selection.has_fixed_folds:
            return None
        cv = self.selection.cv_scores(flips)
        return cv.reach(self.level, remaining) if cv else None

    def _require_hope(self, first_moves: int) -> None:
        """Give up at once where the search cannot end. Fixed folds give the last move for free."""
        depth = self.budget - self.selection.has_fixed_folds
        owed = min(self.needed, depth)
        branches = math.comb(self.useful, owed) * sum(
            math.comb(len(self.rows), free) for free in range(min(depth - owed, 30) + 1)
        )
        kept = branches * first_moves // (self.useful if owed else len(self.rows))
        if kept * self.selection.cost > MOST_WORK * _HOPELESS:
            raise SearchTooLarge

    def _is_threat(self, flips: Flips) -> bool:
        self._spend(_VOTE_COST // 30)
        if not self._may_turn(flips, 0):
            return False
        self._spend(self.selection.cost)
        return bool(self.selection.possible(flips)[self.level])

    def _may_turn(self, flips: Flips, more: int) -> bool:
        """Whether the vote may be turned by these flips and so many more."""
        key = frozenset(flip for flip in flips if self._near[flip[0]]), more
        if key not in self._turns:
            self._spend(_VOTE_COST * len(self.regions))
            after = replace(self.after(key[0]), adversary=self._adversary(more))
            self._turns[key] = self._can_turn(after)
        return self._turns[key]

    def _can_turn(self, vote_bound: VoteBound) -> bool:
        return any(vote_bound.weak_spots(self.regions, self.k, self.task.deadline))

    def _fewest_flips(self) -> int:
        """A lower bound on the flips that turn the vote, by bisection."""
        low, high = 0, self.budget
        while low < high:
            middle = (low + high) // 2
            if self._can_turn(replace(self.vote_bound, adversary=self._adversary(middle))):
                high = middle
            else:
                low = middle + 1
        return low

    def _adversary_of(self, flips: int) -> Adversary:
        anywhere = AnyOf(tuple(term.target for term in self.task.bias.terms if term.count))
        bias = Bias((Term(Kind.FLIP, flips, anywhere),))
        return Adversary(self.task, bias, self.selection.classes)

    def _is_allowed(self, flips: Flips) -> bool:
        if len(self.vote_bound.adversary.counts) == 1:
            return True
        self._spend(5 * _VOTE_COST)
        named = tuple((row, self.selection.classes.values.array[label]) for row, label in flips)
        return within_bias(self.task, Witness(flip=named))

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > MOST_WORK or self.task.deadline.passed:
            raise SearchTooLarge


def _top_sum(charges: Floats, count: int) -> Floats:
    return np.asarray(-np.sort(-charges, axis=1)[:, :count].sum(axis=1))
