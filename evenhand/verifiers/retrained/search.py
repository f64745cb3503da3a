"""The search for a change after which the model is least fair. Every change is really retrained."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.certification import RowResult, Task, Witness
from evenhand.ir.schema import Flags, Floats
from evenhand.verifiers.common.enumeration import predictions_after
from evenhand.verifiers.retrained.rates import Requirements

_MOST_BORROWED = 16
_MOST_MERGES = 32
_MOST_TRIMS = 48


class Retrainings:
    """The allowed changes that were tried, each with the test rows that its model favors."""

    def __init__(self, task: Task, requirements: Requirements) -> None:
        self.task, self.requirements = task, requirements
        self._found: dict[str, tuple[Witness, Flags | None]] = {}

    @property
    def models(self) -> list[tuple[Witness, Flags]]:
        return [(change, own) for change, own in self._found.values() if own is not None]

    def favored(self, predictions: Sequence[Any]) -> Flags:
        return np.asarray(pd.Series(predictions, dtype=object).isin(self.requirements.favorable))

    def record(self, change: Witness, favored: Flags | None) -> None:
        self._found[_key(change)] = change, favored

    def run(self, changes: Iterable[Witness]) -> bool:
        """Retrain after each change that is new. False if time ran out first."""
        new = [
            each for key, each in {_key(c): c for c in changes}.items() if key not in self._found
        ]
        found = predictions_after(self.task, new)
        for change, own in zip(new, found, strict=False):
            self.record(change, self.favored(own) if own else None)
        return len(found) == len(new)

    def after(self, change: Witness) -> Flags | None:
        """None if the change is not allowed, if the learner refuses it, or if time is up."""
        return self._found[_key(change)][1] if self.run([change]) else None

    def raise_total(self, weights: Floats, rows: Sequence[RowResult], more: list[Witness]) -> None:
        """Try for favored rows of a great total weight: by single changes, and then by several."""
        given = self.models[0][1]
        is_useful = np.where(given, -weights, weights) > 0
        useful = [row.witness for row, own in zip(rows, is_useful, strict=True) if own]
        borrowed = sorted({_key(w): w for w in useful if w}.values(), key=size)
        # The smallest ones, which combine best, and a spread of the others.
        step = len(borrowed) // _MOST_BORROWED + 1
        self.run([*more, *borrowed[:_MOST_BORROWED], *borrowed[::step]])

        def gain(favored: Flags | None) -> float:
            return -np.inf if favored is None else float(weights @ favored - weights @ given)

        parts = [(change, gain(own)) for change, own in self.models if gain(own) > 0]
        parts.sort(key=lambda part: -part[1] / size(part[0]))
        for start in parts and (parts[0], max(parts, key=lambda part: part[1])):
            (best, most), tries = start, 0
            for change, _ in parts:
                merged = _union(best, change)
                if size(best) < size(merged) <= self.task.bias.count() and tries < _MOST_MERGES:
                    tries += 1
                    if (own := gain(self.after(merged))) > most:
                        best, most = merged, own

    def trimmed(self, witness: Witness) -> Witness:
        """Drop ever shorter runs of changes, the last first, while a requirement still fails."""
        tries, length = 0, (size(witness) + 1) // 2
        while length:
            for stop in range(size(witness), 0, -length):
                if (tries := tries + 1) > _MOST_TRIMS:
                    return witness
                favored = self.after(shorter := _without(witness, range(stop - length, stop)))
                if favored is not None and self.requirements.are_broken_by(favored):
                    witness = shorter
                elif length > 1:  # The strongest changes come first, so those before it matter too.
                    break
            length = (length + 1) // 2 if length > 1 else 0
        return witness


def size(witness: Witness) -> int:
    return len(witness.flip) + len(witness.remove) + len(witness.add)


def _key(change: Witness) -> str:
    return repr((sorted(change.flip, key=lambda each: each[0]), sorted(change.remove), change.add))


def _union(one: Witness, other: Witness) -> Witness:
    flips, removals = dict(one.flip + other.flip), dict.fromkeys(one.remove + other.remove)
    return Witness(tuple(flips.items()), tuple(removals), one.add + other.add)


def _without(witness: Witness, places: range) -> Witness:
    kept: dict[str, Any] = {}
    start = 0
    for name in ("flip", "remove", "add"):
        own = getattr(witness, name)
        kept[name] = tuple(each for at, each in enumerate(own, start) if at not in places)
        start += len(own)
    return replace(witness, **kept)
