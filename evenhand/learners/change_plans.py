"""Optimized preprocessing's linear program: how likely each kind of row is to become another."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import linprog
from sklearn.metrics import mutual_info_score

from evenhand.ir.schema import Column, Floats, Integers, is_numeric
from evenhand.readers.populations.structure import bins_of
from evenhand.support.errors import InputError

Binned = tuple[Integers, bool]
"""Each row's bin, and whether the bins are in order."""

_DEFAULT_COLUMNS = 3
_MOST_KINDS = 20_000
_MOST_GROUPS = 50
# Among plans that keep the distribution equally well, this prefers the one that changes least.
_PRICE_OF_A_CHANGE = 1e-3


@dataclass(frozen=True, eq=False)
class ChangePlan:
    kind_of_row: Integers
    sources: Integers
    """For each possible move, in order, the kind of row that makes it."""
    targets: Integers
    """For each move, the new bins and then the new label."""
    chances: Floats

    def draw(self, random: np.random.RandomState) -> Integers:
        """For each column and then the label, every row's new bin."""
        tickets = self.kind_of_row + random.random_sample(len(self.kind_of_row))
        first = np.searchsorted(self.sources, self.kind_of_row)
        last = np.searchsorted(self.sources, self.kind_of_row, "right") - 1
        moves = np.searchsorted(np.cumsum(self.chances), tickets, "right").clip(first, last)
        return np.asarray(self.targets[moves].T)


def coarse_bins(cells: pd.Series, most: int) -> Binned:
    column = Column.of(cells)
    return np.unique(bins_of(column, most)[column.codes], return_inverse=True)[1], is_numeric(cells)


def most_telling(bins: Mapping[str, Binned], labels: Integers) -> dict[str, Binned]:
    ranked = sorted(bins, key=lambda name: -mutual_info_score(bins[name][0], labels))
    return {name: bins[name] for name in ranked[:_DEFAULT_COLUMNS]}


def change_plan(
    groups: Integers,
    bins: Mapping[str, Binned],
    labels: Integers,
    min_ratio: float,
    max_distortion: float,
) -> ChangePlan:
    rows = np.column_stack([groups, *(own for own, _ in bins.values()), labels])
    kinds, kind_of_row, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    if len(kinds) > _MOST_KINDS or groups.max() >= _MOST_GROUPS:
        raise InputError(
            f"The limits are {_MOST_GROUPS} groups and {_MOST_KINDS:,} combinations of group, bins "
            f"and label, and there are {groups.max() + 1:,} and {len(kinds):,}."
        )
    sizes, ordered = rows.max(axis=0)[1:] + 1, [is_ordered for _, is_ordered in bins.values()]
    moves = [
        (at, *move) for at, kind in enumerate(kinds) for move in _moves(kind[1:], sizes, ordered)
    ]
    sources, targets = np.array(moves)[:, 0], np.array(moves)[:, 1:]
    changes = (targets != kinds[sources, 1:]).sum(axis=1)
    mass = counts[sources] / len(rows)

    def summed(values: Floats | Integers, into: Integers) -> sparse.csr_array:
        return sparse.csr_array((values, (into, np.arange(len(moves)))), dtype=float)

    cells = np.unique(targets, axis=0, return_inverse=True)[1].ravel()
    joint, given = summed(mass, cells), np.bincount(cells, mass * (changes == 0))
    group_of_move = kinds[sources, 0]
    rates = summed(
        counts[sources] / np.bincount(groups)[group_of_move],
        group_of_move * sizes[-1] + targets[:, -1],
    )
    parity = [
        min_ratio * rates[[one * sizes[-1] + label]] - rates[[other * sizes[-1] + label]]
        for one, other in permutations(range(groups.max() + 1), 2)
        for label in range(sizes[-1])
    ]
    # The further variables are each cell's excess mass. They sum to the total variation distance.
    limits = sparse.block_array(
        [
            [joint, -sparse.eye_array(len(given))],
            [sparse.vstack([summed(changes, sources), *parity]), None],
        ]
    )
    solution = linprog(
        np.r_[_PRICE_OF_A_CHANGE * mass * changes, np.ones(len(given))],
        A_ub=limits,
        b_ub=np.r_[given, np.full(len(kinds), max_distortion), np.zeros(len(parity))],
        A_eq=sparse.hstack(
            [summed(np.ones(len(moves)), sources), sparse.csr_array((len(kinds), len(given)))]
        ),
        b_eq=np.ones(len(kinds)),
    )
    if not solution.success:
        raise InputError(
            f"No plan reaches min_ratio={min_ratio} within max_distortion={max_distortion}. "
            "Lower the first or raise the second."
        )
    chances = solution.x[: len(moves)].clip(min=0)
    return ChangePlan(
        kind_of_row.ravel(), sources, targets, chances / np.bincount(sources, chances)[sources]
    )


def _moves(kind: Integers, sizes: Integers, ordered: list[bool]) -> Iterator[tuple[int, ...]]:
    """Staying or moving in one column, each with any label."""
    own = kind[:-1].tolist()
    places = [own] + [
        [*own[:column], other, *own[column + 1 :]]
        for column, is_ordered in enumerate(ordered)
        for other in range(sizes[column])
        if other != own[column] and (not is_ordered or abs(other - own[column]) == 1)
    ]
    return ((*place, label) for place in places for label in range(sizes[-1]))
