"""The members of an ensemble: training one on its rows, and counting its vote."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier

from evenhand.ir.schema import Flags, Integers
from evenhand.learners.coding import Coded
from evenhand.learners.noise import Noise
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError


class Stream(IntEnum):
    """Each member has independent random numbers for each purpose."""

    BAG = 0
    TRAINING = 1
    INPUT = 2


def randomness(seed: int, member: int, stream: Stream) -> np.random.Generator:
    """Numbers that depend on neither the data nor the order in which members are trained."""
    return np.random.default_rng([seed, member, stream])


def is_plain(estimator: Any) -> bool:
    """Whether it is one of scikit-learn's own, with only numbers and words as its settings."""
    return type(estimator).__module__.startswith("sklearn.") and all(
        isinstance(value, str | int | float | None)
        for value in estimator.get_params(deep=False).values()
    )


@dataclass(frozen=True, eq=False)
class Member:
    number: int
    labels: Integers
    """The ensemble's classes that this member saw. Its model predicts positions in this array."""
    model: Any = None
    """None if it saw one class, which it always votes for, or none, so that it abstains."""
    text: frozenset[int] = frozenset()
    """The mixed columns that it saw as text."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """What all members have in common."""

    estimator: Any
    classes: NDArray[Any]
    seed: int
    feature_noise: Noise | None = None
    label_noise: Noise | None = None
    input_noise: Noise | None = None

    @cached_property
    def _settings(self) -> Mapping[str, Any]:
        return dict(self.estimator.get_params())

    @cached_property
    def _own_settings(self) -> Mapping[str, Any]:
        """Those that differ from member to member."""
        varying = ("random_state", "class_weight")
        return {name: v for name, v in self._settings.items() if name.split("__")[-1] in varying}

    @cached_property
    def _is_plain(self) -> bool:
        return is_plain(self.estimator)

    def train(self, number: int, rows: Coded, labels: Integers) -> Member:
        random = randomness(self.seed, number, Stream.TRAINING)
        seed = int(random.integers(2**31))
        if self.feature_noise:
            rows = rows.holding(self.feature_noise.scatter(rows.codes, random))
        if self.label_noise:
            labels = self.label_noise.scatter(labels, random)
        # Some estimators insist on the labels 0 to n - 1, and a bag may lack a class.
        seen = np.flatnonzero(np.bincount(labels))
        if len(seen) < 2:
            return Member(number, seen)
        model = self._fresh_model(seed, seen)
        text = rows.mixed_with_text()
        model.fit(rows.with_text_in(text).shown(), seen.searchsorted(labels))
        return Member(number, seen, model, text)

    def _fresh_model(self, seed: int, seen: Integers) -> Any:
        changed: dict[str, Any] = {}
        for name, value in self._own_settings.items():
            if name.endswith("random_state"):
                changed[name] = seed
            elif isinstance(value, Mapping):
                changed[name] = {at: value.get(y, 1) for at, y in enumerate(self.classes[seen])}
        # Cloning would take a fifth as long as fitting a small tree.
        if self._is_plain:
            return type(self.estimator)(**{**self._settings, **changed})
        return copy.deepcopy(self.estimator).set_params(**changed)

    def count_votes(self, members: Iterable[Member], test: Coded) -> "Votes":
        """Each member's predictions are added up and dropped before the next one is asked."""
        counts = np.zeros((len(test), len(self.classes)), dtype=np.int64)
        starts, asked = np.arange(len(test)) * len(self.classes), 0
        for member in members:
            asked += 1
            if member.model is None:
                counts[:, member.labels] += 1
            else:
                np.add.at(counts.reshape(-1), starts + self._predict(member, test), 1)
        return Votes(counts, asked)

    def _predict(self, member: Member, test: Coded) -> Integers:
        if not self.input_noise:
            return _ask(member, test)
        # All rows share one draw. Each still gets the right distribution, which is all that a
        # union bound needs, and its prediction does not depend on the rows that come with it.
        random = randomness(self.seed, member.number, Stream.INPUT)
        hit = self.input_noise.pick_columns(random)
        read = _columns_read(member.model, len(test.by_column))[hit]
        moved = self.input_noise.moved(test.by_column[hit[read]].T, hit, random, read)
        with test.with_columns(hit[read], moved) as noisy:
            return _ask(member, noisy)


def _columns_read(model: Any, width: int) -> Flags:
    """A small tree tests few columns, and noise on the others would be work for nothing."""
    if type(model) is not DecisionTreeClassifier:
        return np.ones(width, dtype=bool)
    tested = model.tree_.feature
    return np.bincount(tested[tested >= 0], minlength=width) > 0


def _ask(member: Member, test: Coded) -> Integers:
    shown = test.with_text_in(member.text).shown()
    answers = np.asarray(member.model.predict(shown)).reshape(len(test))
    positions = answers.astype(np.intp, copy=False)
    if positions.min() < 0 or positions.max() >= len(member.labels):
        name = type(member.model).__name__
        raise InputError(f"{name} predicted a class that it was not trained on.")
    has_all = member.labels[-1] == len(member.labels) - 1
    return positions if has_all else member.labels[positions]


@dataclass(frozen=True, eq=False)
class Votes:
    counts: Integers
    """A row for each test row, and a column for each class."""
    members: int
    """How many members were asked."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Some members' work, with only the training rows that they need."""

    recipe: Recipe
    numbers: range
    rows: Coded
    labels: Integers
    samples: Sequence[Integers]
    """For each member, its positions in `rows`."""

    def members(self, deadline: Deadline | None) -> Iterator[Member]:
        """Without a deadline, not even Ctrl-C cuts the batch short."""
        for number, sample in zip(self.numbers, self.samples, strict=True):
            if deadline and deadline.passed:
                return
            yield self.recipe.train(number, self.rows.take(sample), self.labels[sample])
