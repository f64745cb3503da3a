"""Bayesian networks: many-valued random variables, each drawn from a CPT given its parents."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.ir.schema import Floats, Integers

Key = Hashable
Assignments = Mapping[Key, Integers]
"""For each variable, its outcome in each of several draws."""


@dataclass(frozen=True, eq=False)
class CPT:
    """A sparse conditional probability table over the outcomes 0 to `size` - 1.

    A context numbers one combination of the parents' outcomes, the last parent counting fastest.
    The arrays are (entries,), with one entry for each outcome that can occur, sorted by context and
    then outcome. An entry's probability is its count over the total of its context. Contexts that
    cannot occur need no entries.
    """

    parents: tuple[Key, ...]
    parent_sizes: tuple[int, ...]
    size: int
    contexts: Integers
    outcomes: Integers
    counts: Integers

    @classmethod
    def tally(
        cls,
        parents: Mapping[Key, int],
        size: int,
        contexts: Integers | int,
        outcomes: Integers,
        counts: Integers | None = None,
    ) -> "CPT":
        """The table that these observations give. `parents` maps each parent to its size."""
        cells = contexts * size + outcomes
        if math.prod(parents.values()) * size <= 8 * len(cells) + 4096:
            totals = np.bincount(cells, counts)
            seen = np.flatnonzero(totals)
            totals = totals[seen]
        else:
            seen, positions = np.unique(cells, return_inverse=True)
            totals = np.bincount(positions, counts)
        return cls(
            tuple(parents),
            tuple(parents.values()),
            size,
            *np.divmod(seen, size),
            totals.astype(np.int64, copy=False),
        )

    @property
    def context_count(self) -> int:
        return math.prod(self.parent_sizes)

    @cached_property
    def starts(self) -> Integers:
        """The position of each context's first entry, and last the number of entries."""
        return np.searchsorted(self.contexts, np.arange(self.context_count + 1))

    @cached_property
    def totals(self) -> Integers:
        return np.bincount(self.contexts, self.counts, self.context_count).astype(np.int64)

    @cached_property
    def chances(self) -> Floats:
        return self.counts / self.totals[self.contexts]

    def merged(self, new_outcome: Integers, size: int) -> "CPT":
        """The CPT with its outcomes renamed, and those of one name joined."""
        parents = dict(zip(self.parents, self.parent_sizes, strict=True))
        return CPT.tally(parents, size, self.contexts, new_outcome[self.outcomes], self.counts)

    def contexts_where(self, known: Mapping[Key, int]) -> Integers:
        """The contexts, in order, that agree with the known outcomes of some parents."""
        contexts = np.arange(self.context_count).reshape(self.parent_sizes)
        return np.ravel(contexts[tuple(known.get(parent, slice(None)) for parent in self.parents)])

    def given(self, known: Mapping[Key, int]) -> "CPT":
        """The CPT conditioned on the parents whose outcome is known."""
        if known.keys().isdisjoint(self.parents):
            return self
        remaining = self.contexts_where(known)
        kept = np.isin(self.contexts, remaining)
        others = [at for at, parent in enumerate(self.parents) if parent not in known]
        return CPT(
            tuple(self.parents[at] for at in others),
            tuple(self.parent_sizes[at] for at in others),
            self.size,
            np.searchsorted(remaining, self.contexts[kept]),
            self.outcomes[kept],
            self.counts[kept],
        )

    def contexts_of(self, assignments: Assignments, count: int) -> Integers:
        contexts = np.zeros(count, dtype=np.int64)
        for parent, size in zip(self.parents, self.parent_sizes, strict=True):
            contexts = contexts * size + assignments[parent]
        return contexts


BayesNet = Mapping[Key, CPT]
"""A Bayesian network. Parents come before their children."""


def parent_keys(network: BayesNet) -> set[Key]:
    """The keys that some CPT depends on."""
    return {parent for cpt in network.values() for parent in cpt.parents}


def ancestry(network: BayesNet, keys: Iterable[Key]) -> BayesNet:
    """The part of the network that decides the outcomes of `keys`."""
    needed = set(keys)
    for key in reversed(list(network)):
        if key in needed:
            needed.update(network[key].parents)
    return {key: cpt for key, cpt in network.items() if key in needed}


def draw(network: BayesNet, count: int, random: np.random.Generator) -> Assignments:
    """Ancestral sampling: for each variable, its outcomes (count,)."""
    drawn: dict[Key, Integers] = {}
    for key, cpt in network.items():
        contexts = cpt.contexts_of(drawn, count)
        first, last = cpt.starts[contexts], cpt.starts[contexts + 1] - 1
        below = np.cumsum(cpt.chances)
        tickets = below[first] - cpt.chances[first] + random.random(count)
        drawn[key] = cpt.outcomes[np.searchsorted(below, tickets, "right").clip(first, last)]
    return drawn
