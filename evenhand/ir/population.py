"""The people over whom a claim is made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from evenhand.ir.declared import DeclaredPopulation, column_graph
from evenhand.ir.distributions import Categorical, Given
from evenhand.ir.groups import Group
from evenhand.ir.network import CPT, BayesNet, Key, draw
from evenhand.ir.schema import Column, Floats, Integers, Value, plain
from evenhand.support.errors import InputError, require_count

if TYPE_CHECKING:
    import networkx as nx


class Learner(Protocol):
    """Turns some rows of one table into a distribution."""

    @property
    def description(self) -> str: ...

    @property
    def columns(self) -> Mapping[str, Column]: ...

    def learn(self, rows: Integers, *, complete: bool = False) -> BayesNet:
        """A network with a choice for each column, over the positions of the column's values.

        Unless it is `complete`, it may leave out the columns that the model ignores. The
        distribution of the others is the same either way.
        """


class Population(Protocol):
    @property
    def kind(self) -> str: ...

    @property
    def description(self) -> str:
        """What completes the sentence "Proved rates hold for ..."."""

    def sample(self, n: int, random_state: int | None = 0) -> pd.DataFrame:
        """Draw `n` people, with the model's inputs and the protected columns."""


@dataclass(frozen=True, eq=False)
class LearnedPopulation:
    """Groups in the table's proportions, each with a distribution learned from its own rows."""

    kind: str
    groups: Sequence[Group]
    learner: Learner
    weights: Integers | None = None
    """How many times each row of the table counts."""

    @property
    def shares(self) -> Floats:
        weights = self.weights
        sizes = [len(g.rows) if weights is None else weights[g.rows].sum() for g in self.groups]
        return np.asarray(np.divide(sizes, sum(sizes)))

    @property
    def description(self) -> str:
        return self.learner.description

    def sample(self, n: int, random_state: int | None = 0) -> pd.DataFrame:
        require_count("n", n)
        random = np.random.default_rng(random_state)
        membership = random.choice(len(self.groups), size=n, p=self.shares)
        codes = {name: np.empty(n, dtype=np.int64) for name in self.learner.columns}
        for position in np.unique(membership):
            members = np.flatnonzero(membership == position)
            network = self.learner.learn(self.groups[position].rows, complete=True)
            drawn = draw(network, len(members), random)
            for name in codes:
                codes[name][members] = drawn[name]
        return pd.DataFrame({name: self.learner.columns[name].take(codes[name]) for name in codes})

    def graph(self, group: Mapping[str, Value]) -> "nx.DiGraph":
        """The network of one group, such as `{"sex": "F"}`, with bins folded into their columns."""
        if not (found := [each for each in self.groups if each.values == group]):
            example = dict(self.groups[0].values)
            raise InputError(f"group: there is no group {group!r}. One of them is {example!r}.")
        network = self.learner.learn(found[0].rows, complete=True)
        parents = {_name(key): list(map(_name, own.parents)) for key, own in network.items()}
        return column_graph(parents, self.learner.columns, {})

    def declared(self) -> DeclaredPopulation:
        """The same people in a form to edit, and to verify without rows. It stays learned."""
        networks = (self.learner.learn(group.rows, complete=True) for group in self.groups)
        return DeclaredPopulation(
            [
                (
                    share,
                    {_name(key): self._table(key, own) for key, own in network.items()},
                )
                for share, network in zip(self.shares.tolist(), networks, strict=True)
                if share
            ],
            learned=True,
        )

    def save(self, path: str | Path) -> None:
        """Write it as JSON, for `DeclaredPopulation.load`. The file holds the columns' values."""
        self.declared().save(path)

    def _table(self, key: Key, choice: CPT) -> Given:
        values: Sequence[Value] = range(choice.size)
        if isinstance(key, str):
            values = list(map(plain, self.learner.columns[key].values.array))
        table: dict[int, dict[Value, float]] = {}
        entries = zip(
            choice.contexts.tolist(), choice.outcomes.tolist(), choice.chances.tolist(), strict=True
        )
        for context, outcome, chance in entries:
            row = table.setdefault(context, {})
            row[values[outcome]] = min(row.get(values[outcome], 0) + chance, 1)
        cases = {
            np.unravel_index(c, choice.parent_sizes): Categorical(row) for c, row in table.items()
        }
        return Given(list(map(_name, choice.parents)), cases)

    def __repr__(self) -> str:
        return f"<Population {self.kind!r} of {len(self.groups)} groups>"


def _name(key: Key) -> str:
    return "_" + " ".join(map(str, key)) if isinstance(key, tuple) else str(key)
