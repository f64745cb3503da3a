"""Distributions learned from rows: a network, independent columns, or the rows themselves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.ir.declared import in_order
from evenhand.ir.models import Model
from evenhand.ir.network import CPT, BayesNet, Key
from evenhand.ir.schema import Column, Integers, require_columns
from evenhand.readers.populations.structure import MOST_BINS, bins_of, find_parents, influences
from evenhand.support.errors import InputError

_ROW = ("row",)
_MOST_GIVEN_PARENTS = 3


@dataclass(frozen=True, eq=False)
class _FromRows:
    columns: Mapping[str, Column]
    model: Model | None
    weights: Integers | None = field(default=None, kw_only=True)
    """How many times each row of the table counts."""

    @cached_property
    def _needed(self) -> list[str]:
        used = set(self.model.columns if self.model else ())
        return [name for name in self.columns if name in used]

    def _names(self, complete: bool) -> list[str]:
        """The model's columns, and then perhaps the others."""
        return list(dict.fromkeys([*self._needed, *(self.columns if complete else ())]))

    def _weighed(self, rows: Integers) -> tuple[Integers, Integers | None]:
        """The rows that count, and their weights. No rate is reported for rows that have none."""
        if self.weights is None or not (own := self.weights[rows]).any():
            return rows, None
        return rows[own > 0], own[own > 0]

    def _values(
        self,
        name: str,
        rows: Integers,
        parents: Mapping[Key, int],
        contexts: Integers | int,
        counts: Integers | None = None,
    ) -> CPT:
        column = self.columns[name]
        return CPT.tally(parents, len(column), contexts, column.codes[rows], counts)


class RowsLearner(_FromRows):
    description = "the rows themselves"

    def learn(self, rows: Integers, *, complete: bool = False) -> BayesNet:
        rows, counts = self._weighed(rows)
        positions = np.arange(len(rows))
        network: dict[Key, CPT] = {_ROW: CPT.tally({}, len(rows), 0, positions, counts)}
        for name in self._names(complete):
            network[name] = self._values(name, rows, {_ROW: len(rows)}, positions)
        return network


class IndependentLearner(_FromRows):
    description = "each group's own values in every column, drawn independently"

    def learn(self, rows: Integers, *, complete: bool = False) -> BayesNet:
        rows, counts = self._weighed(rows)
        return {name: self._values(name, rows, {}, 0, counts) for name in self._names(complete)}


class NetworkLearner(_FromRows):
    """Columns depend on each other through coarse bins. Inside a bin, values are as in the rows."""

    description = "a Bayesian network learned from each group's rows"

    @cached_property
    def _bins(self) -> dict[str, Integers]:
        return {}

    @cached_property
    def _structures(self) -> dict[tuple[int, bytes], list[tuple[int, tuple[int, ...]]]]:
        """A group's estimate and its proof file need the network that its proof has learned."""
        return {}

    @cached_property
    def _influence(self) -> list[float]:
        """A network has few edges. This steers them to where they affect a rate."""
        needed = {name: self.columns[name] for name in self._needed}
        return influences(self.model, needed) if self.model and needed else []

    def learn(self, rows: Integers, *, complete: bool = False) -> BayesNet:
        rows, counts = self._weighed(rows)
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

        network: dict[Key, CPT] = {}
        for child, parents in self._families(bins, sizes):
            contexts: Integers | int = 0
            for parent in parents:
                contexts = contexts * sizes[parent] + bins[parent].astype(np.int64)
            own, key = bins[child].astype(np.int64), ("bin", names[child])
            given: dict[Key, int] = {("bin", names[parent]): sizes[parent] for parent in parents}
            network[key] = self._bin_table(given, sizes[child], contexts, own, counts)
            network[names[child]] = self._values(
                names[child], rows, {key: sizes[child]}, own, counts
            )
        return network

    def _families(
        self, bins: NDArray[np.uint8], sizes: Sequence[int]
    ) -> Iterable[tuple[int, tuple[int, ...]]]:
        if (key := (len(bins), sha256(bins.data).digest())) not in self._structures:
            self._structures[key] = list(find_parents(bins, sizes, self._influence))
        return self._structures[key]

    def _bin_table(
        self,
        given: Mapping[Key, int],
        size: int,
        contexts: Integers | int,
        own: Integers,
        counts: Integers | None,
    ) -> CPT:
        return CPT.tally(given, size, contexts, own, counts)


@dataclass(frozen=True, eq=False)
class StructuredLearner(NetworkLearner):
    """A network whose edges the user gives. Its tables are counted on the rows."""

    parents: Mapping[str, Sequence[str]]

    description = "a Bayesian network with the given edges, and tables from each group's rows"

    def _names(self, complete: bool) -> list[str]:
        return list(self.columns)

    def _families(
        self, bins: NDArray[np.uint8], sizes: Sequence[int]
    ) -> Iterable[tuple[int, tuple[int, ...]]]:
        position = {name: at for at, name in enumerate(self.columns)}
        parents = {name: self.parents.get(name, ()) for name in self.columns}
        return ((position[n], tuple(position[p] for p in parents[n])) for n in in_order(parents))

    def _bin_table(
        self,
        given: Mapping[Key, int],
        size: int,
        contexts: Integers | int,
        own: Integers,
        counts: Integers | None,
    ) -> CPT:
        """Unjoined parents can take values that no row has. The child then ignores them."""
        table = CPT.tally(given, size, contexts, own, counts)
        unseen = np.flatnonzero(table.totals == 0)
        return CPT.tally(
            given,
            size,
            np.r_[table.contexts, np.repeat(unseen, size)],
            np.r_[table.outcomes, np.tile(np.arange(size), len(unseen))],
            np.r_[table.counts, np.tile(np.bincount(own, counts), len(unseen))],
        )


def read_structure(
    table: pd.DataFrame, structure: Mapping[str, Sequence[str]], protected: Sequence[str]
) -> dict[str, list[str]]:
    """Each group has a network of its own, so edges at protected columns are implied."""
    if not isinstance(structure, Mapping):
        raise InputError(f"structure must map columns to their parents, not be {structure!r}.")
    parents = {}
    for child in require_columns(table, structure, "structure"):
        own = require_columns(table, structure[child], "structure")
        parents[child] = [parent for parent in own if parent not in protected]
        if len(parents[child]) > _MOST_GIVEN_PARENTS:
            raise InputError(f"structure: {child!r} has over {_MOST_GIVEN_PARENTS} parents.")
    in_order(parents)
    return parents


LEARNERS: dict[str, type[NetworkLearner | IndependentLearner | RowsLearner]] = {
    "network": NetworkLearner,
    "independent": IndependentLearner,
    "rows": RowsLearner,
}
