"""Training and voting in batches through joblib, with the same result on any back end."""

import math
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate, pairwise, takewhile
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np
import sklearn
from threadpoolctl import ThreadpoolController

from evenhand.ir.schema import Integers
from evenhand.learners.coding import Coded
from evenhand.learners.members import Batch, Member, Recipe, Stream, Votes, randomness
from evenhand.learners.source_code import code_of
from evenhand.support.clock import Deadline, progress
from evenhand.support.errors import InputError, first_line
from evenhand.support.workers import spread

FORMAT_VERSION = 1
"""Of checkpoints."""
_BATCHES = 32
_LARGEST_BATCH = 32

Result = TypeVar("Result")


@dataclass(frozen=True)
class Bags:
    """For each member, `size` draws with replacement."""

    members: int
    size: int
    rows: int
    seed: int

    def __len__(self) -> int:
        return self.members

    def __getitem__(self, number: int) -> Integers:
        return randomness(self.seed, number, Stream.BAG).integers(self.rows, size=self.size)


class Checkpoint:
    """A folder of one job's finished batches, so that interrupted training goes on from there.

    Other data, settings or code lead to another folder, so none is stale.
    """

    def __init__(self, parent: str | Path, job: Any, estimator: Any) -> None:
        versions = (sklearn.__version__, np.__version__, *code_of(estimator))
        try:
            key = joblib.hash((job, *versions), hash_name="sha1")
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            cause = f"checkpoint needs an estimator that can be pickled: {first_line(error):.200}"
            raise InputError(cause) from error
        try:
            self._folder = Path(parent) / f"v{FORMAT_VERSION}-{key}"
            self._folder.mkdir(parents=True, exist_ok=True)
        except (OSError, TypeError) as error:
            raise InputError(f"checkpoint cannot be {parent!r}: {first_line(error)}") from error

    def _path(self, numbers: range) -> Path:
        return self._folder / f"{numbers.start}-{numbers.stop}"

    def save(self, numbers: range, result: Votes | list[Member]) -> None:
        """The file gets its name only once it is whole."""
        try:
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                if isinstance(result, Votes):
                    np.save(file, result.counts.astype(np.min_scalar_type(len(numbers))))
                else:
                    pickle.dump(result, file)
            Path(file.name).replace(self._path(numbers))
        except OSError as error:
            raise InputError(f"Cannot write to {self._folder}: {error.strerror}.") from error

    def votes(self, numbers: range) -> Votes | None:
        """None if the file is missing or damaged. Reading votes runs no code."""
        try:
            return Votes(np.load(self._path(numbers), allow_pickle=False), len(numbers))
        except (OSError, ValueError, EOFError):
            return None

    def members(self, numbers: range) -> list[Member] | None:
        try:
            return list(pickle.loads(self._path(numbers).read_bytes()))
        except (OSError, pickle.UnpicklingError, EOFError):
            return None


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything that decides what an ensemble becomes."""

    recipe: Recipe
    rows: Coded
    labels: Integers
    samples: Bags | Sequence[Integers]
    """For each member, the positions of its training rows."""

    def train(self, n_jobs: int | None, folder: str | Path | None) -> list[Member]:
        saved = None if folder is None else Checkpoint(folder, self, self.recipe.estimator)
        members: list[Member] = []
        open_batches = []
        for numbers in _batches(len(self.samples)):
            if found := saved and saved.members(numbers):
                members += found
            else:
                open_batches.append(numbers)
        tasks = (partial(_train, self._batch(numbers)) for numbers in open_batches)
        for numbers, trained in _run("Training", open_batches, tasks, n_jobs):
            members += trained
            if saved:
                saved.save(numbers, trained)
        return sorted(members, key=lambda member: member.number)

    def train_and_vote(
        self, test: Coded, n_jobs: int | None, folder: str | Path | None, deadline: Deadline
    ) -> Votes:
        """The votes of the members that finish in time. No model outlives its vote."""
        saved = None if folder is None else Checkpoint(folder, (self, test), self.recipe.estimator)
        counts, asked = np.zeros((len(test), len(self.recipe.classes)), dtype=np.int64), 0
        open_batches = []
        for numbers in _batches(len(self.samples)):
            if found := saved and saved.votes(numbers):
                counts, asked = counts + found.counts, asked + found.members
            else:
                open_batches.append(numbers)
        tasks = (
            partial(_train_and_vote, self._batch(numbers), test, deadline)
            for numbers in takewhile(lambda _: not deadline.passed, open_batches)
        )
        for numbers, votes in _run("Training and voting", open_batches, tasks, n_jobs):
            counts, asked = counts + votes.counts, asked + votes.members
            if saved and votes.members == len(numbers):
                saved.save(numbers, votes)
        return Votes(counts, asked)

    def _batch(self, numbers: range) -> Batch:
        samples = [self.samples[number] for number in numbers]
        needed = np.concatenate(samples)
        positions = np.arange(len(needed))
        if len(needed) > len(self.rows):  # Large bags repeat rows, which are sent once.
            needed, positions = np.unique(needed, return_inverse=True)
        ends = accumulate(map(len, samples), initial=0)
        samples = [positions[start:end] for start, end in pairwise(ends)]
        return Batch(self.recipe, numbers, self.rows.take(needed), self.labels[needed], samples)


def vote(recipe: Recipe, members: Sequence[Member], test: Coded, n_jobs: int | None) -> Integers:
    batches = _batches(len(members))
    tasks = (partial(recipe.count_votes, members[at.start : at.stop], test) for at in batches)
    return np.asarray(sum(votes.counts for _, votes in _run("Voting", batches, tasks, n_jobs)))


def _train(batch: Batch) -> list[Member]:
    return list(batch.members(None))


def _train_and_vote(batch: Batch, test: Coded, deadline: Deadline) -> Votes:
    return batch.recipe.count_votes(batch.members(deadline), test)


def _batches(members: int) -> list[range]:
    size = min(math.ceil(members / _BATCHES), _LARGEST_BATCH)
    return [range(start, min(start + size, members)) for start in range(0, members, size)]


def _run(
    description: str,
    batches: Sequence[range],
    tasks: Iterable[Callable[[], Result]],
    n_jobs: int | None,
) -> Iterator[tuple[range, Result]]:
    with progress(description, sum(map(len, batches))) as advance, _one_thread():
        for position, result in enumerate(spread(on_one_thread, tasks, n_jobs)):
            yield batches[position], result
            advance(len(batches[position]))


def on_one_thread(task: Callable[[], Result]) -> Result:
    with _one_thread():
        return task()


def _one_thread() -> Any:
    """Sums in floating point depend on the number of threads, which depends on `n_jobs`."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding the pools takes milliseconds, so it is done again only after an import."""
    return ThreadpoolController()
