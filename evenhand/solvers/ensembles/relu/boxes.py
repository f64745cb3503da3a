"""Boxes in which each column has a range of its sorted outcomes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from evenhand.ir.network import CPT, BayesNet, Key
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.inference import elimination

# A half-space takes an elimination for each frequency, and every box holds every feature.
_MOST_COST_OF_ELIMINATION = 300
_MOST_LISTED = 48
_MOST_CELLS = 2**22


class SortedColumn(NamedTuple):
    table: Floats
    """The features (outcomes, features) of the outcomes that can occur."""
    is_listed: bool
    """If not, every feature is monotone, so that a range is at its extremes at its ends."""
    place: Floats
    """Rises from 0 to at most 1 along the outcomes. Ranges are cut by it."""
    odds: Floats
    """About each outcome's probability. It only steers."""
    below: Integers
    """(contexts, outcomes + 1): the counts of the earlier outcomes."""

    @classmethod
    def of(cls, table: Floats, cpt: CPT, odds: Floats) -> "SortedColumn | None":
        """None if it has too many outcomes to list, and no order in which it is monotone."""
        if cpt.context_count * cpt.size > _MOST_CELLS:
            return None
        order = np.flatnonzero(np.bincount(cpt.outcomes))
        varying = np.flatnonzero(np.ptp(table[order], axis=0))
        is_listed = len(varying) > 1 and len(order) <= _MOST_LISTED
        rank = -odds if is_listed or not len(varying) else table[:, varying[0]]
        order = order[np.argsort(rank[order], kind="stable")]
        steps = np.diff(table[order], axis=0)
        if not is_listed and ((steps > 0).any(axis=0) & (steps < 0).any(axis=0)).any():
            return None
        place = np.arange(len(order)) if is_listed else rank[order] - rank[order[0]]
        counts = np.zeros((cpt.context_count, cpt.size), dtype=np.int64)
        counts[cpt.contexts, cpt.outcomes] = cpt.counts
        below = _running(counts[:, order].T).T
        return cls(table[order], is_listed, place / (place[-1] or 1), odds[order] + 1e-12, below)


class ColumnTable(NamedTuple):
    """Sorted columns, end to end, with a spare slot after each for running sums."""

    is_listed: Flags
    firsts: Integers
    """Each column's start in the next three."""
    places: Floats
    odds_below: Floats
    places_below: Floats
    features: Integers
    """Each column's first feature, and then their number. Feature 0 is the constant 1."""
    feature_firsts: Integers
    moments: Floats
    """Rows of a feature's value, and the running sums of the first two powers of its change."""
    contexts: Integers
    """Each column's first context, and then their number."""
    below_firsts: Integers
    below: Integers
    totals: Integers

    @classmethod
    def of(cls, columns: Sequence[SortedColumn]) -> "ColumnTable":
        moments = [np.zeros((1, 3))]
        for each in columns:
            for values in each.table.T:
                sums = (_running(each.odds * (values - values[0]) ** power) for power in (1, 2))
                moments.append(np.column_stack([np.append(values, 0), *sums]))
        below = [row for each in columns for row in each.below]
        return cls(
            np.array([each.is_listed for each in columns]),
            np.cumsum([0, *(len(each.place) + 1 for each in columns[:-1])]),
            np.concatenate([np.append(each.place, 1.0) for each in columns]),
            np.concatenate([_running(each.odds) for each in columns]),
            np.concatenate([_running(each.odds * each.place) for each in columns]),
            np.cumsum([1, *(each.table.shape[1] for each in columns)]),
            np.cumsum([0, *map(len, moments[:-1])]),
            np.vstack(moments),
            np.cumsum([0, *(len(each.below) for each in columns)]),
            np.cumsum([0, *map(len, below[:-1])]),
            np.concatenate(below),
            np.array([max(row[-1], 1) for row in below]),
        )


class SortedSpace(NamedTuple):
    """The columns that some networks read, and the networks on the features that vary.

    Features that two networks share are held once. Those of a listed column are replaced by an
    indicator for each of its outcomes.
    """

    networks: Sequence[ReluNetwork]
    columns: ColumnTable
    position: Mapping[Key, int]
    plan: elimination.EliminationPlan

    @classmethod
    def of(cls, networks: Sequence[ReluNetwork], population: BayesNet) -> "SortedSpace | None":
        """None if a column cannot be sorted, or where `CrownDomain` gets further for its cost."""
        keys = list(dict.fromkeys(key for each in networks for key in each.keys))
        population = _without_lone_parents(population, keys)
        plan = elimination.plan(population, keys)
        if plan is None or plan.cost > _MOST_COST_OF_ELIMINATION:
            return None
        odds = elimination.approximate_marginals(population)
        features: dict[Key, dict[bytes, Floats]] = {key: {} for key in keys}
        for network in networks:
            for key, table in network.inputs.items():
                features[key] |= {each.tobytes(): each for each in table.T}
        tables = {key: np.column_stack([*own.values()]) for key, own in features.items() if own}
        found = {k: SortedColumn.of(own, population[k], odds[k]) for k, own in tables.items()}
        columns = {key: each for key, each in found.items() if each is not None}
        listed = sum(len(each.table) for each in columns.values() if each.is_listed)
        if len(columns) < len(keys) or listed > _MOST_LISTED:
            return None
        row = {name: at for at, name in enumerate((k, f) for k in keys for f in features[k])}
        tables, maps, constants = {}, [], []
        for key, (table, is_listed, *_) in columns.items():
            varies = np.ptp(table, axis=0) > 0
            tables[key] = np.eye(len(table)) if is_listed else table[:, varies]
            maps.append(table - table[0] if is_listed else np.eye(len(varies))[varies])
            constants.append(table[0] * (is_listed | ~varies))

        def on_new_features(network: ReluNetwork) -> ReluNetwork:
            rows = [row[key, f.tobytes()] for key, own in network.inputs.items() for f in own.T]
            first = np.zeros((len(row), network.weights[0].shape[1]))
            np.add.at(first, rows, network.weights[0])
            weights = (block_diag(*maps) @ first, *network.weights[1:])
            biases = (network.biases[0] + np.concatenate(constants) @ first, *network.biases[1:])
            return ReluNetwork(tables, weights, biases, network.error)

        flat = ColumnTable.of([each._replace(table=tables[key]) for key, each in columns.items()])
        position = {key: at for at, key in enumerate(columns)}
        return cls(list(map(on_new_features, networks)), flat, position, plan)

    def expect(self, factors: NDArray[Any]) -> NDArray[Any]:
        """The expected products of the columns' `factors`, which are (contexts, products)."""
        edges = self.columns.contexts.tolist()

        def factor(key: Key, part: slice) -> NDArray[Any]:
            return factors[edges[self.position[key]] : edges[self.position[key] + 1], part]

        return self.plan.expect(factor, factors.shape[1], None)


def _running(terms: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([np.zeros_like(terms[:1]), terms.cumsum(axis=0)])


def _without_lone_parents(population: BayesNet, leaves: Sequence[Key]) -> BayesNet:
    """The same distribution of the leaves, less each root that only sorts one leaf into bins."""
    children = Counter(parent for cpt in population.values() for parent in cpt.parents)
    simpler = dict(population)
    for key in leaves:
        cpt = population[key]
        if len(cpt.parents) == 1 and children[cpt.parents[0]] == 1:
            root = population[cpt.parents[0]]
            if not root.parents and np.array_equal(root.counts, cpt.totals):
                simpler[key] = CPT.tally({}, cpt.size, 0, cpt.outcomes, cpt.counts)
    return simpler
