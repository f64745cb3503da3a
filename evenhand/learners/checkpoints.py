"""Finished batches on disk, so that interrupted training goes on where it stopped."""

import pickle
import tempfile
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import sklearn

from evenhand.learners.members import Member, Votes
from evenhand.learners.source_code import code_of
from evenhand.support.errors import InputError, first_line

FORMAT_VERSION = 1


class Checkpoint:
    """A folder for one job. Other data, settings or code lead to another, so none is stale."""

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
