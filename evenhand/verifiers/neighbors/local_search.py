"""A local search for flips that turn a vote and also make its K win the cross-validation."""

from collections.abc import Iterator

import numpy as np

from evenhand.ir.certification import Task
from evenhand.ir.schema import Floats, Integers
from evenhand.verifiers.neighbors.cv_scores import WORST, CVScores
from evenhand.verifiers.neighbors.selection import Flips, Selection
from evenhand.verifiers.neighbors.vote_edits import VotePlanner

_MOST_WORK = 8_000_000_000
"""In the units of `Selection.cost`."""
_PATIENCE = 20
_MOST_UNDONE = 4

_Choice = dict[int, tuple[int, int]]
"""Each flipped row's new class, and the term that pays for it."""


class LocalSearch:
    def __init__(
        self, task: Task, selection: Selection, planner: VotePlanner, order: Integers, k: int
    ) -> None:
        self.selection, self.planner, self.order, self.k = selection, planner, order, k
        self._deadline, self._random = task.deadline, np.random.default_rng(task.random_state)
        self._level = selection.ks.index(k)
        self._rounds_left = max(_MOST_WORK // (3 * selection.cost), 4)
        self._best: tuple[float, _Choice] = (-np.inf, {})

    def attempts(self) -> Iterator[Flips]:
        """Flips that turn the vote among `order`. The caller stops at the first that will do."""
        budget = self.planner.adversary.flips
        # Each batch of flips costs a cross-validation, so large batches are tried first.
        for batch in dict.fromkeys(-(-budget // rounds) for rounds in (3, 12)):
            yield from self._descend({}, batch)
        failures = 0
        # One flip of a held-out label closes at most two rows of the gap, so a wider one is left.
        while budget > 1 and failures < _PATIENCE and self._best[0] > -2 * budget:
            lead, choice = self._best
            undone = self._random.integers(1, _MOST_UNDONE + 1)
            kept = self._random.permutation(list(choice))[undone:]
            yield from self._descend({int(row): choice[row] for row in kept}, 1)
            failures = 0 if self._best[0] > lead + 0.1 else failures + 1

    def _descend(self, choice: _Choice, batch: int) -> Iterator[Flips]:
        while self._rounds_left and not self._deadline.passed:
            self._rounds_left -= 1
            flips = frozenset((row, label) for row, (label, _) in choice.items())
            if (cv := self.selection.cv_scores(flips, settled=True)) is None:
                return
            if self.planner.shortfall(cv.labels[self.order]) <= 0:
                if self.selection.leaders(cv)[self._level]:
                    yield flips
                if (lead := float(self._lead(cv.scores[WORST]))) >= self._best[0]:
                    self._best = lead, choice
            if not (more := self._next_flips(choice, cv, batch)):
                return
            choice = choice | more

    def _next_flips(self, choice: _Choice, cv: CVScores, batch: int) -> _Choice:
        adversary, rival = self.planner.adversary, self.planner.rival
        terms = [term for _, term in choice.values()]
        counts = adversary.counts - np.bincount(terms, minlength=len(adversary.counts))
        if not counts.any():
            return {}
        merit = self._lead(cv.after_one_flip[WORST])
        merit += self._random.uniform(0, 0.2, merit.shape)
        steps = self.planner.plan(self.order, cv.labels, self.k, counts, merit[:, rival])
        if steps != []:
            return {step.row: (rival, step.term) for step in (steps or [])[:batch]}
        # The vote is turned. What is left goes to flips that do not turn it back.
        merit[np.ix_(self.order, np.arange(merit.shape[1]) != rival)] = -np.inf
        merit[np.arange(len(merit)), cv.labels] = merit[list(choice)] = -np.inf
        best, more = merit.max(axis=1), _Choice()
        for _ in range(batch):
            best[~adversary.takes[:, counts > 0].any(axis=1)] = -np.inf
            if best[row := int(best.argmax())] == -np.inf:
                break
            term = int(np.flatnonzero(adversary.takes[row] & (counts > 0))[0])
            more[row], best[row] = (int(merit[row].argmax()), term), -np.inf
            counts[term] -= 1
        return more

    def _lead(self, scores: Floats) -> Floats:
        """A smooth form of K's lead over its strongest rival, counted in rows."""
        rivals = np.delete(scores, self._level, axis=0)
        deficits = (rivals - scores[self._level]) * len(self.selection.labels)
        largest = deficits.max(axis=0)
        return np.asarray(-largest - np.log(np.exp(deficits - largest).sum(axis=0)))
