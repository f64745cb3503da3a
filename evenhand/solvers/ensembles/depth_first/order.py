"""The order in which variables are assigned, and each one's distribution given earlier ones.

What narrows the trees most for each bit of its entropy comes first. Where that puts a variable
before its parent, variable elimination turns the edge around.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from evenhand.ir.network import CPT, Assignments, BayesNet, Key, parent_keys
from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.inference.elimination import approximate_marginals

_MOST_CONTEXTS = 2**20
_MOST_AXES = 20
_MOST_BRANCHES = 24
_OUTCOMES_IN_A_RANGE = 4


class Conditional(NamedTuple):
    """As a `CPT`, with chances that are not ratios of counts."""

    parents: tuple[Key, ...]
    contexts: Integers
    outcomes: Integers
    chances: Floats


def with_ranges(network: BayesNet, keys: Collection[Key]) -> BayesNet:
    """The same distribution, in which keys with many outcomes are drawn range by range."""
    odds, result = approximate_marginals(network), {}

    def add(key: Key, cpt: CPT, odds: Floats) -> None:
        count = cpt.size // _OUTCOMES_IN_A_RANGE
        most = _MOST_BRANCHES if cpt.parents else _MOST_BRANCHES // 2
        if np.diff(cpt.starts).max() > most and cpt.context_count * count <= _MOST_CONTEXTS:
            # A range has few outcomes and little mass, or one outcome.
            shares = (odds + 1 / cpt.size) / 2
            places = np.floor(count * (shares.cumsum() - shares / 2))
            ranges = np.unique(places, return_inverse=True)[1]
            coarse, count = ("range", key), int(ranges.max()) + 1
            add(coarse, cpt.merged(ranges, count), np.bincount(ranges, odds).astype(float))
            parents = dict(zip(cpt.parents, cpt.parent_sizes, strict=True)) | {coarse: count}
            contexts = cpt.contexts * count + ranges[cpt.outcomes]
            cpt = CPT.tally(parents, cpt.size, contexts, cpt.outcomes, cpt.counts)
        result[key] = cpt

    for key, cpt in network.items():
        if key in keys:
            add(key, cpt, odds[key])
        else:
            result[key] = cpt
    return result


class _Elimination:
    """Each variable's factor is at first its CPT, and later what summing it out has left."""

    def __init__(self, network: BayesNet, points: Assignments, most: int) -> None:
        self.network, self.points, self.most = network, points, most
        self.scopes = {key: (*cpt.parents, key) for key, cpt in network.items()}
        self.tables: dict[Key, Floats] = {}

    def mentioning(self, key: Key) -> tuple[list[Key], list[Key]]:
        """The factors, and their variables, with this one last."""
        factors = [each for each, scope in self.scopes.items() if key in scope]
        others = (other for each in factors for other in self.scopes[each] if other != key)
        return factors, [*dict.fromkeys(others), key]

    def table(self, key: Key) -> Floats:
        if key not in self.tables:
            dense = np.zeros(((cpt := self.network[key]).context_count, cpt.size))
            dense[cpt.contexts, cpt.outcomes] = cpt.chances
            self.tables[key] = dense.reshape(*cpt.parent_sizes, cpt.size)
        return self.tables[key]

    def entropy(self, key: Key) -> float:
        """Rényi's of order 1/2, given all that are left. 0 if the product is too large."""
        (factors, axes), cpt = self.mentioning(key), self.network[key]
        if factors == [key]:
            return _log(
                np.sqrt(cpt.counts * 1.0 * cpt.totals[cpt.contexts]).sum() / cpt.counts.sum()
            )
        states = math.prod(self.network[each].size for each in axes)
        if states > self.most or len(axes) > _MOST_AXES:
            return 0.0
        at = {each: self.points[each][:, None] for each in axes} | {key: np.arange(cpt.size)[None]}
        odds = np.ones((1, 1))
        for each in factors:
            odds = odds * self.table(each)[tuple(at[axis] for axis in self.scopes[each])]
        return _log(float(np.mean(np.sqrt(odds).sum(axis=1) / np.sqrt(odds.sum(axis=1) + 1e-300))))

    def sum_out(self, key: Key) -> Conditional:
        (factors, axes), cpt = self.mentioning(key), self.network[key]
        if factors == [key]:
            del self.scopes[key]
            return Conditional(cpt.parents, cpt.contexts, cpt.outcomes, cpt.chances)
        joint = np.ones([self.network[each].size for each in axes])
        at: dict[Key, Integers] = dict(zip(axes, np.indices(joint.shape, sparse=True), strict=True))
        for each in factors:
            joint *= self.table(each)[tuple(at[axis] for axis in self.scopes.pop(each))]
        self.scopes[key], self.tables[key] = tuple(axes[:-1]), joint.sum(axis=-1)
        contexts, outcomes = np.nonzero(rows := joint.reshape(-1, cpt.size))
        chances = rows[contexts, outcomes] / self.tables[key].ravel()[contexts]
        return Conditional(self.scopes[key], contexts, outcomes, chances)


def _log(branches: float) -> float:
    return max(math.log(max(branches, 1)), 1e-9)


def in_order(
    network: BayesNet,
    gains: Mapping[Key, float],
    refining: Collection[Key],
    points: Assignments,
    most: int,
) -> dict[Key, Conditional]:
    """Chosen from the last to the first. Those that are `refining` stay after their parents.

    No edge is turned at the price of a table with over `most` states.
    """
    elimination, chosen = _Elimination(network, points, most), {}
    entropies: dict[Key, float] = {}
    while left := [key for key in network if key not in chosen]:
        waiting = parent_keys({key: network[key] for key in left if key in refining})
        new = (key for key in left if key not in waiting and key not in entropies)
        entropies |= {key: elimination.entropy(key) for key in new}
        if not any(entropies.values()):
            return in_order(network, gains, refining, points, 0)
        key = min(filter(entropies.get, entropies), key=lambda key: gains[key] / entropies[key])
        for each in elimination.mentioning(key)[1]:
            entropies.pop(each, None)
        chosen[key] = elimination.sum_out(key)
    return dict(reversed(chosen.items()))
