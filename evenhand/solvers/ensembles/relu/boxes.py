"""Boxes in which each column has a range of its sorted outcomes, and linear functions on them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.ir.network import CPT, BayesNet, Key
from evenhand.ir.schema import Floats, Integers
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
        order = np.unique(cpt.outcomes)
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
        below = np.pad(counts[:, order].cumsum(axis=1), ((0, 0), (1, 0)))
        return cls(table[order], is_listed, place / (place[-1] or 1), odds[order] + 1e-12, below)

    def chances(self, starts: Integers, stops: Integers) -> Floats:
        """Of ranges, with a first axis for the contexts."""
        totals = np.maximum(self.below[:, -1], 1).reshape(-1, *[1] * starts.ndim)
        return np.asarray((self.below.take(stops, 1) - self.below.take(starts, 1)) / totals)


class SortedSpace:
    """The columns that some networks read. Features that two of them share are held once."""

    def __init__(
        self,
        networks: Sequence[ReluNetwork],
        columns: dict[Key, SortedColumn],
        plan: elimination.EliminationPlan,
    ) -> None:
        self.networks, self.columns, self.plan = networks, list(columns.values()), plan
        self.position = {key: at for at, key in enumerate(columns)}
        self.sizes, widths = np.array([each.table.shape for each in self.columns]).T
        self.spans = list(map(slice, np.cumsum(widths) - widths, np.cumsum(widths)))
        self.owner = np.repeat(np.arange(len(widths)), widths)
        self.owns = np.equal.outer(self.owner, np.arange(len(widths))).astype(float)
        self.is_listed = np.array([each.is_listed for each in self.columns])[self.owner]
        self.extents = np.concatenate([np.ptp(each.table, axis=0) for each in self.columns])
        # Columns, and features, lie end to end, with a spare slot after each for running sums.
        self.firsts = np.cumsum(self.sizes + 1) - self.sizes - 1
        self.feature_firsts = np.cumsum(slots := self.sizes[self.owner] + 1) - slots
        self.places = np.concatenate(
            [np.append(each.place, 1.5) + 2 * at for at, each in enumerate(self.columns)]
        )
        self.odds_below, self.places_below = (
            np.concatenate([_running(each.odds * each.place**power) for each in self.columns])
            for power in (0, 1)
        )
        self.values = np.concatenate(
            [np.vstack([each.table, each.table[:1]]).T.ravel() for each in self.columns]
        )
        moved = [(each.odds[:, None], each.table - each.table[0]) for each in self.columns]
        self.moments_below = [
            np.concatenate([_running(odds * table**power).T.ravel() for odds, table in moved])
            for power in (1, 2)
        ]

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

        def on_all_features(network: ReluNetwork) -> ReluNetwork:
            rows = [row[key, f.tobytes()] for key, own in network.inputs.items() for f in own.T]
            first = np.zeros((len(row), network.weights[0].shape[1]))
            np.add.at(first, rows, network.weights[0])
            return replace(network, inputs=tables, weights=(first, *network.weights[1:]))

        return cls(list(map(on_all_features, networks)), columns, plan)

    def masses(self, starts: Integers, stops: Integers) -> Floats:
        def chances(key: Key, part: slice) -> Floats:
            at = self.position[key]
            return self.columns[at].chances(starts[part, at], stops[part, at])

        return self.plan.expect(chances, len(starts), None)


def _running(terms: Floats) -> Floats:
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


class RangeBoxes:
    """A batch of boxes. `starts` and `stops` are (boxes, columns), and no range is empty.

    Arrays are in Fortran order, since numpy is fast only along a long axis, as that of boxes is.
    """

    def __init__(self, space: SortedSpace, starts: Integers, stops: Integers) -> None:
        starts, stops = np.asfortranarray(starts), np.asfortranarray(stops)
        self.space, self.starts, self.stops = space, starts, stops
        first, stop = (own[:, space.owner] + space.feature_firsts for own in (starts, stops))
        low, high = (space.values[at] * ~space.is_listed for at in (first, stop - 1))
        self._middle, self._radius = (low + high) / 2, np.abs(high - low) / 2
        self._listed = [
            (column.table, space.spans[at], self._outside(at))
            for at, column in enumerate(space.columns)
            if column.is_listed
        ]
        self._odds = np.maximum(self._between(space.odds_below, starts, stops), 1e-13)
        odds = self._odds[:, space.owner]
        mean, square = ((own[stop] - own[first]) / odds for own in space.moments_below)
        self.means: Floats = mean + space.values[space.feature_firsts]
        """Like `variances` and `widths`, an estimate for each feature, which only steers."""
        self.variances: Floats = np.maximum(square - mean**2, 0)
        self.widths: Floats = 2 * self._radius
        for _, span, _ in self._listed:
            varies = self.variances[:, span] > 1e-9 * space.extents[span] ** 2
            shared = np.maximum(varies.sum(axis=1, keepdims=True) / 2, 1)
            self.widths[:, span] = varies * space.extents[span] / shared

    def _between(self, below: Floats, starts: Integers, stops: Integers) -> Floats:
        return np.asarray(below[stops + self.space.firsts] - below[starts + self.space.firsts])

    def _outside(self, column: int) -> Floats:
        outcomes = np.arange(self.space.sizes[column])[:, None]
        inside = (self.starts[:, column] <= outcomes) & (outcomes < self.stops[:, column])
        return np.where(inside, 0, np.inf)

    def least(self, functions: Floats) -> Floats:
        """Minimize (boxes or 1, functions, features + 1), with offsets last, over each box."""
        slopes = functions[:, :, :-1]
        least = products(slopes, self._middle) - products(abs(slopes), self._radius)
        for table, span, outside in self._listed:
            values = np.tensordot(table, slopes[:, :, span].T, 1)
            least += (values + outside[:, None]).min(axis=0).T
        return np.asarray(least + functions[:, :, -1])

    def most(self, functions: Floats) -> Floats:
        return -self.least(-functions)

    def moments(self, functions: Floats) -> tuple[Floats, Floats]:
        """About the means and standard deviations of functions, whose offsets follow the slopes."""
        means = products(functions[:, :, :-1], self.means) + functions[:, :, -1]
        variances = products(functions[:, :, :-1] ** 2, self.variances)
        return means, np.sqrt(variances) + 1e-9 * abs(means) + 1e-200

    def cuts(self) -> tuple[Integers, Floats]:
        """For each range: a cut at its mean, and the share of its width that is expected to go."""
        space, starts, stops = self.space, self.starts, self.stops
        means = self._between(space.places_below, starts, stops) / self._odds
        cuts = space.places.searchsorted(means + 2 * np.arange(len(space.columns))) - space.firsts
        cuts = np.maximum(np.minimum(cuts, stops - 1), starts + 1)
        left, right, whole = (
            self._between(space.places, *ends)
            for ends in ((starts, cuts - 1), (cuts, stops - 1), (starts, stops - 1))
        )
        share = (self._between(space.odds_below, starts, cuts) / self._odds).clip(0, 1)
        kept = (share * left + (1 - share) * right) / np.maximum(whole, 1e-12)
        return cuts, np.where(stops - starts > 1, (1 - kept).clip(0.01, 1), 0)


def products(slopes: Floats, points: Floats) -> Floats:
    """Each box's slopes (boxes or 1, functions, features) times its point: (boxes, functions)."""
    if len(slopes) == 1:
        return np.asarray(slopes[0] @ points.T).T
    return np.asarray(np.einsum("bsf,bf->bs", slopes, points))
