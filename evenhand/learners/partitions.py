"""Partition aggregation (Levine and Feizi, 2021): one model for each disjoint part of the rows.

Claim: adding or removing a row changes what one model is trained on. So does a new label, unless
the row's features occur more than `COPIES_TOGETHER` times; then it may change two.

A row's part is a hash of its features, moved on by one for each copy of the whole row beyond the
first few. Copies are alike, so removing any of them is removing the last. Within a part, rows are
sorted by hash and label, so the order of the table does not matter either.

Text in a column of mostly numbers alters no other row's hash, and only its own part sees the column
as text. So the claim holds as long as numbers stay the majority in a column, or the minority.
"""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.learners.coding import Coded, Coding, count_kinds
from evenhand.learners.members import Recipe
from evenhand.learners.training import Plan
from evenhand.learners.voting import VotingEnsemble

# Further copies are dealt out, or a table with few distinct rows would leave most parts empty.
COPIES_TOGETHER = 4

_ROWS_AT_ONCE = 1024


class PartitionEnsemble(VotingEnsemble):
    """A vote among models trained on disjoint parts, which `certify` can prove robust.

    Parameters
    ----------
    n_estimators
        The number of parts. A unanimous vote survives changes to just under half as many rows.
    estimator, n_jobs, random_state, checkpoint
        As for `BagFlip`.

    Attributes
    ----------
    surplus_copies_
        How many training rows repeat features that `COPIES_TOGETHER` other rows have already.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 50,
        *,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        checkpoint: str | Path | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _coding(self, table: pd.DataFrame) -> Coding:
        coding = Coding.of(table)
        counts = {at: count_kinds(table.iloc[:, at]) for at in coding.text}
        mixed = (at for at, (numbers, texts) in counts.items() if numbers > texts)
        return replace(coding, mixed=frozenset(mixed))

    def _encode(self, table: pd.DataFrame) -> Coded:
        """One added row can widen a column's type, and the other parts must not notice."""
        return replace(super()._encode(table), precision=np.dtype(float))

    def _plan(self, rows: Coded, y: NDArray[Any]) -> Plan:
        classes, labels = np.unique(y, return_inverse=True)
        recipe, count = Recipe(self._template(), classes, self._seed()), int(self.n_estimators)
        high, low = _hashes(rows, recipe.seed).T
        keys = pd.DataFrame({"high": high, "low": low, "label": labels})
        copies = keys.groupby(["high", "low"], sort=False).cumcount().to_numpy()
        self.surplus_copies_ = int((copies >= COPIES_TOGETHER).sum())
        earlier = keys.groupby(["high", "low", "label"], sort=False).cumcount().to_numpy()
        parts = (high % count + np.maximum(earlier + 1 - COPIES_TOGETHER, 0)) % count
        order = np.lexsort((labels, low, high, parts))
        ends = np.bincount(parts, minlength=count).cumsum()
        return Plan(recipe, rows, labels, np.split(order, ends[:-1]))


def _hashes(rows: Coded, seed: int) -> NDArray[np.int64]:
    """128 bits for each row. A weaker hash would let an attacker pass one row off as another."""
    digests = bytearray()
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        numbers = np.array(rows.codes[start : start + _ROWS_AT_ONCE], dtype="<f8", order="C")
        codes = {at: numbers[:, at].astype(np.intp) for at in rows.lookups}
        texts = [known[codes[at]] for at, known in rows.lookups.items() if at not in rows.mixed]
        numbers[:, list(rows.lookups)] = 0
        strays: dict[int, list[Any]] = {}
        for at, (values, is_text) in rows.mixed.items():
            numbers[:, at] = values[codes[at]]
            for row in np.flatnonzero(is_text[codes[at]]).tolist():
                strays.setdefault(row, []).append((at, rows.lookups[at][codes[at][row]]))
        # The sign of a zero or a gap can depend on the column's type.
        numbers = np.where(np.isnan(numbers), np.nan, numbers + 0.0)
        for position, (row, *words) in enumerate(zip(numbers, *texts, strict=True)):
            words += strays.get(position, ())
            digest = hashlib.sha256(row)
            digest.update(f"{seed}{words!a}".encode())
            digests += digest.digest()[:16]
    return np.frombuffer(digests, dtype="<i8").reshape(-1, 2)
