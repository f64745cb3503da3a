"""Distributions learned from rows: a network, independent columns, or the rows themselves."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.ir.models import Model
from evenhand.ir.network import Choice, Key, Network
from evenhand.ir.schema import Column, Integers
from evenhand.readers.structure import MOST_BINS, bins_of, find_parents, influences

_ROW = ("row",)


@dataclass(frozen=True, eq=False)
class _FromRows:
    columns: Mapping[str, Column]
    model: Model | None

    @cached_property
    def _needed(self) -> list[str]:
        used = set(self.model.columns if self.model else ())
        return [name for name in self.columns if name in used]

    def _names(self, complete: bool) -> list[str]:
        """The model's columns, and then perhaps the others."""
        return list(dict.fromkeys([*self._needed, *(self.columns if complete else ())]))

    def _values(
        self, name: str, rows: Integers, parents: Mapping[Key, int], contexts: Integers | int
    ) -> Choice:
        column = self.columns[name]
        return Choice.tally(parents, len(column), contexts, column.codes[rows])


class RowsLearner(_FromRows):
    description = "the rows themselves"

    def learn(self, rows: Integers, *, complete: bool = False) -> Network:
        positions = np.arange(len(rows))
        network: dict[Key, Choice] = {_ROW: Choice.tally({}, len(rows), 0, positions)}
        for name in self._names(complete):
            network[name] = self._values(name, rows, {_ROW: len(rows)}, positions)
        return network


class IndependentLearner(_FromRows):
    description = "each group's own values in every column, drawn independently"

    def learn(self, rows: Integers, *, complete: bool = False) -> Network:
        return {name: self._values(name, rows, {}, 0) for name in self._names(complete)}


class NetworkLearner(_FromRows):
    """Columns depend on each other through coarse bins. Inside a bin, values are as in the rows."""

    description = "a Bayesian network learned from each group's rows"

    @cached_property
    def _bins(self) -> dict[str, Integers]:
        return {}

    @cached_property
    def _influence(self) -> list[float]:
        """A network has few edges. This steers them to where they affect a rate."""
        needed = {name: self.columns[name] for name in self._needed}
        return influences(self.model, needed) if self.model and needed else []

    def learn(self, rows: Integers, *, complete: bool = False) -> Network:
        names = self._names(complete)
        bins = np.empty((len(names), len(rows)), dtype=np.uint8)
        sizes = []
        for position, name in enumerate(names):
            if name not in self._bins:
                self._bins[name] = bins_of(self.columns[name])
            own = self._bins[name][self.columns[name].codes[rows]]
            renumbered = np.cumsum(np.bincount(own, minlength=MOST_BINS) > 0) - 1
            bins[position] = renumbered[own]
            sizes.append(int(renumbered[-1]) + 1)

        network: dict[Key, Choice] = {}
        for child, parents in find_parents(bins, sizes, self._influence):
            contexts: Integers | int = 0
            for parent in parents:
                contexts = contexts * sizes[parent] + bins[parent].astype(np.int64)
            own, key = bins[child].astype(np.int64), ("bin", names[child])
            given: dict[Key, int] = {("bin", names[parent]): sizes[parent] for parent in parents}
            network[key] = Choice.tally(given, sizes[child], contexts, own)
            network[names[child]] = self._values(names[child], rows, {key: sizes[child]}, own)
        return network


LEARNERS: dict[str, type[NetworkLearner | IndependentLearner | RowsLearner]] = {
    "network": NetworkLearner,
    "independent": IndependentLearner,
    "rows": RowsLearner,
}
