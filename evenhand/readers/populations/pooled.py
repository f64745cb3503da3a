"""One distribution for all groups, for when they are too many to learn one each.

Each column is drawn on its own, from a table that depends on a few of the protected columns.
Every combination of protected values then has a distribution, whether or not it has rows.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from evenhand.ir.network import CPT, BayesNet, Key
from evenhand.ir.schema import Column, Integers, Value, plain
from evenhand.readers.populations.learners import IndependentLearner
from evenhand.readers.populations.structure import bins_of

_MOST_CONTEXTS = 32
_MOST_GROUPS_KEPT_APART = 256
_PROFILE = ("profile",)


def pick_of(name: str) -> Key:
    return ("protected", name)


@dataclass(frozen=True, eq=False)
class PooledLearner:
    columns: Mapping[str, Column]
    protected: Mapping[str, Column]
    """The protected columns as they make groups, with no gaps, on the rows at `rows`."""
    rows: Integers
    needed: Sequence[Key]
    _tables: dict[str, CPT] = field(default_factory=dict)

    description = (
        "columns that are drawn independently, each given the protected columns that it depends "
        "on most, and every combination of protected values counts, even one with no rows"
    )

    @classmethod
    def of(
        cls, columns: Mapping[str, Column], grouping: pd.DataFrame, needed: Sequence[Key]
    ) -> "PooledLearner":
        rows = np.flatnonzero(grouping.notna().all(axis=1))
        protected = {name: Column.of(grouping[name].iloc[rows]) for name in grouping}
        return cls(columns, protected, rows, needed)

    @property
    def group_count(self) -> int:
        return math.prod(self.decision_variables.values())

    @cached_property
    def decision_variables(self) -> dict[Key, int]:
        return {pick_of(name): len(column) for name, column in self.protected.items()}

    def values_of(self, picked: Mapping[Key, int]) -> dict[str, Value]:
        return {n: plain(own.values.array[picked[pick_of(n)]]) for n, own in self.protected.items()}

    def tables(self, *, complete: bool = False) -> BayesNet:
        """A CPT for each column, with decision variables as its parents."""
        names = [name for name in self.columns if complete or name in self.needed]
        for name in set(names) - set(self._tables):
            column, parents = self.columns[name], self._parents(name)
            sizes = {pick_of(parent): len(self.protected[parent]) for parent in parents}
            self._tables[name] = CPT.tally(
                sizes, len(column), self._contexts(parents), column.codes[self.rows]
            )
        return {name: self._tables[name] for name in names}

    def learn(self, rows: Integers, *, complete: bool = False) -> BayesNet:
        """The distribution for people whose protected values are those of `rows`."""
        tables = self.tables(complete=complete)
        own = np.flatnonzero(np.isin(self.rows, rows))
        if not len(own):  # A protected value is missing.
            return IndependentLearner(self.columns, None).learn(rows, complete=True)
        codes = {pick_of(name): column.codes[own] for name, column in self.protected.items()}
        if all(np.ptp(values) == 0 for values in codes.values()):
            picked = {key: int(values[0]) for key, values in codes.items()}
            return {name: choice.given(picked) for name, choice in tables.items()}
        each = np.arange(len(own))
        decision_variables = {
            key: CPT.tally({_PROFILE: len(own)}, self.decision_variables[key], each, values)
            for key, values in codes.items()
        }
        return {_PROFILE: CPT.tally({}, len(own), 0, each), **decision_variables, **tables}

    def _contexts(self, parents: Sequence[str]) -> Integers:
        contexts = np.zeros(len(self.rows), dtype=np.int64)
        for parent in parents:
            contexts = contexts * len(self.protected[parent]) + self.protected[parent].codes
        return contexts

    def _parents(self, name: str) -> list[str]:
        """Added one at a time while they pay by the Bayesian information criterion."""
        if name in self.protected:
            return [name]
        column = self.columns[name]
        bins = bins_of(column)[column.codes[self.rows]]

        def score(parents: Sequence[str], most_contexts: int) -> float:
            count = math.prod(len(self.protected[parent]) for parent in parents)
            if count > most_contexts:
                return -math.inf
            table = CPT.tally({_PROFILE: count}, int(bins.max()) + 1, self._contexts(parents), bins)
            if not table.totals.all():  # Some combination would have no distribution.
                return -math.inf
            cost = count * (len(np.unique(table.outcomes)) - 1) * math.log(len(bins)) / 2
            return float(table.counts @ np.log(table.chances)) - cost

        if score(list(self.protected), _MOST_GROUPS_KEPT_APART) > -math.inf:
            return list(self.protected)
        chosen: list[str] = []
        while True:
            options = [chosen, *([*chosen, new] for new in self.protected if new not in chosen)]
            best = max(options, key=lambda parents: score(parents, _MOST_CONTEXTS))
            if best is chosen:
                return chosen
            chosen = best
