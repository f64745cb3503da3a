"""GridSearchCV's choice of K, redone for any flipped labels without refitting the classifier."""

import copy
import threading
import warnings
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from sklearn import model_selection
from sklearn.base import clone

from evenhand.ir.certification import Task
from evenhand.ir.schema import Column, Flags, Floats, Integers
from evenhand.support.errors import InputError
from evenhand.support.workers import spread_with_progress
from evenhand.verifiers.neighbors.cv_scores import BEST, WORST, CVNeighbors, CVScores
from evenhand.verifiers.neighbors.folds import Fold
from evenhand.verifiers.neighbors.learner import KNNLearner, chain
from evenhand.verifiers.neighbors.space import checked

Flips = frozenset[tuple[int, int]]
"""Training rows, each with its new class."""
NO_FLIPS: Flips = frozenset()

_BLIND_SPLITTERS = (
    model_selection.KFold,
    model_selection.LeaveOneOut,
    model_selection.LeavePOut,
    model_selection.PredefinedSplit,
    model_selection.RepeatedKFold,
    model_selection.ShuffleSplit,
    model_selection.TimeSeriesSplit,
)
_REMEMBERED_CELLS = 2**24
_REMEMBERED_OUTCOMES = 200_000
_SLOW = 100_000_000
_MEMORY_LOCK = threading.Lock()
_Value = TypeVar("_Value")


class Selection:
    """Which K the search picks. `ks` is ascending, and a *level* is a position in it."""

    def __init__(self, task: Task, recipe: KNNLearner, classes: Column) -> None:
        self.recipe, self.classes, self.labels = recipe, classes, classes.codes
        self.ks = sorted(recipe.ks)
        turn = np.array([recipe.ks.index(k) for k in self.ks])
        self._comes_before = turn[:, None] < turn
        self._table = task.train[list(task.features)]
        if recipe.outer_steps:
            self._table = chain(clone(recipe.outer_steps)).fit_transform(self._table)
        self._splitter = _splitter(recipe.search.cv, task)
        splits = self._split(self.labels)
        if (fewest := min(len(train) for train, _ in splits)) < self.ks[-1]:
            raise InputError(f"n_neighbors is {self.ks[-1]}, but a fold trains on {fewest} rows.")
        is_listed = not hasattr(recipe.search.cv, "split") and np.iterable(recipe.search.cv)
        self.has_fixed_folds = type(self._splitter) in _BLIND_SPLITTERS or (
            is_listed and all(_is_plain(*split) for split in splits)
        )
        """Whether the folds ignore the labels, and no row plays two parts in one fold."""
        # Rows are taken from an array much faster than from a DataFrame.
        inputs = self._table if recipe.inner_steps else checked(self._table)
        self._fold = partial(Fold, recipe, inputs, task.deadline)
        folds = spread_with_progress(
            "Cross-validating", partial(_settled, self._fold), splits, task.n_jobs, prefer="threads"
        )
        self._neighbors = CVNeighbors.of(folds)
        self._folds: dict[Hashable, Fold] = {
            _key(*split): fold for split, fold in zip(splits, folds, strict=True)
        }
        self._room = max(
            _REMEMBERED_CELLS // (len(self.labels) * 2 + folds[0].voters.size), len(folds)
        )
        self._possible: dict[Hashable, Flags] = {}
        self._given: dict[bool, CVScores] = {}

    @property
    def cost(self) -> int:
        """Roughly the nanoseconds that one more labelling takes. It sets limits, repeatably."""
        cost = 150_000 + 2 * len(self._neighbors.voters) + 100 * self._neighbors.seats.size
        if not self.has_fixed_folds:
            cost += 1_000_000 + 5 * len(self._neighbors.rows) * len(self.labels)
            cost += 2_000_000 * len(self._neighbors.folds) * bool(self.recipe.inner_steps)
        return cost

    @property
    def is_slow(self) -> bool:
        return not self.has_fixed_folds and self.cost > _SLOW

    @property
    def given_scores(self) -> Floats:
        """GridSearchCV's `mean_test_score` on the given labels."""
        cv = self.cv_scores(NO_FLIPS, settled=True)
        assert cv is not None, "The given folds were drawn when this object was made."
        return np.asarray(cv.scores[WORST])

    def can_split(self, flips: Flips) -> bool:
        """Whether the search ends with some K. By default it does even if a fold fails."""
        try:
            self._split(self.relabelled(flips))
        except ValueError:
            return False
        return bool(self.recipe.search.error_score != "raise")

    def relabelled(self, flips: Flips) -> Integers:
        labels = self.labels.copy()
        for row, label in flips:
            labels[row] = label
        return labels

    def cv_scores(self, flips: Flips, *, settled: bool = False) -> CVScores | None:
        """With `settled`, ties are broken as scikit-learn does. None if the search fails."""
        if not flips and settled in self._given:
            return self._given[settled]
        labels = self.relabelled(flips)
        try:
            neighbors = (
                self._neighbors if self.has_fixed_folds or not flips else self._refold(labels)
            )
        except ValueError:
            return None
        balanced = self.recipe.search.scoring == "balanced_accuracy"
        cv = CVScores(
            neighbors.settled if settled else neighbors, labels, len(self.classes), balanced
        )
        if not flips:
            self._given[settled] = cv
        return cv

    def possible(self, flips: Flips) -> Flags:
        """The levels that win under some order of tied distances."""
        return _remember(
            self._possible, flips, _REMEMBERED_OUTCOMES, lambda: self.leaders(self.cv_scores(flips))
        )

    def winner(self, flips: Flips) -> int | None:
        """The K that scikit-learn picks, or None if its search fails."""
        possible = self.possible(flips)
        if possible.sum() > 1:
            possible = self.leaders(self.cv_scores(flips, settled=True))
        return self.ks[possible.argmax()] if possible.sum() == 1 else None

    def leaders(self, cv: CVScores | None) -> Flags:
        """Of equal scores the first in the grid wins."""
        if cv is None:
            return np.ones(len(self.ks), dtype=bool)
        best, rivals = cv.scores[BEST, :, None], cv.scores[WORST]
        beaten = (best < rivals) | ((best == rivals) & self._comes_before.T)
        return np.asarray(~beaten.any(axis=1))

    def _split(self, labels: Integers) -> list[tuple[Integers, Integers]]:
        with warnings.catch_warnings():  # A flip may leave a class with fewer rows than folds.
            warnings.simplefilter("ignore", UserWarning)
            named = self.classes.values.to_numpy()[labels]
            splits = copy.deepcopy(self._splitter).split(self._table, named)
            positions = np.arange(len(labels))
            return [(positions[train], positions[held_out]) for train, held_out in splits]

    def _refold(self, labels: Integers) -> CVNeighbors:
        def fold(split: tuple[Integers, Integers]) -> Fold:
            if len(split[0]) < self.ks[-1]:
                raise ValueError("A fold trains on too few rows.")
            return _remember(self._folds, _key(*split), self._room, lambda: self._fold(split))

        return CVNeighbors.of([fold(split) for split in self._split(labels)])


def _settled(fold_of: Callable[[Any], Fold], split: tuple[Integers, Integers]) -> Fold:
    """Breaking ties as scikit-learn does can take longer than the fold, so its worker does it."""
    fold = fold_of(split)
    fold.chosen()
    return fold


def _splitter(cv: Any, task: Task) -> Any:
    splitter = model_selection.check_cv(cv, task.train[task.label], classifier=True)
    if getattr(splitter, "shuffle", True) and getattr(splitter, "random_state", 0) is None:
        raise InputError(
            f"cv: {type(splitter).__name__} draws new folds at every fit. Give it a random_state."
        )
    return splitter


def _is_plain(train: Integers, held_out: Integers) -> bool:
    return len(np.union1d(train, held_out)) == len(train) + len(held_out)


def _key(train: Integers, held_out: Integers) -> Hashable:
    return train.tobytes(), held_out.tobytes()


def _remember(
    memory: dict[Hashable, _Value], key: Hashable, room: int, make: Callable[[], _Value]
) -> _Value:
    """Least recently used entries go first. Unlike `lru_cache`, a dict can be sent to workers."""
    if (value := memory.get(key)) is None:
        value = make()
    with _MEMORY_LOCK:
        memory.pop(key, None)
        memory[key] = value
        if len(memory) > room:
            del memory[next(iter(memory))]
    return value
