"""Claim: a network within `error` of one part of a declared population, in total variation.

Probabilities become whole counts, and a continuous variable becomes cells. Each variable has a
hidden state that its children depend on: its value, or the stretch between its bins' edges.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

import numpy as np

from evenhand.ir.bounds import as_written
from evenhand.ir.declared import Variables, as_column, is_continuous, parents_of, values_of
from evenhand.ir.distributions import Bins, Categorical, Distribution, Given, bin_edges
from evenhand.ir.network import CPT, BayesNet, Key
from evenhand.ir.schema import Column, Floats, Integers, Value, plain
from evenhand.support.errors import InputError

# Decimals of up to 15 places are then exact, and sums stay exact in a float.
_CERTAIN = 10**15
_MOST_CONTEXTS = 2_000_000


def state_of(name: str) -> Key:
    return ("state", name)


@dataclass(frozen=True, eq=False)
class EncodedPart:
    network: BayesNet
    states: Mapping[str, list[Value]]
    """For each variable that is not continuous, the value of each state."""
    errors: Mapping[Key, Fraction]
    """For each variable, how far its table may be from the truth in any context."""


def encode_part(
    variables: Variables,
    columns: Mapping[str, Column],
    unsure: Mapping[str, Integers],
    observed: Collection[str],
) -> EncodedPart:
    """`observed` names the variables whose state is needed although they have no children."""
    builder = _Builder(variables, columns, unsure)
    parents = {parent for variable in variables.values() for parent in parents_of(variable)}
    for name, variable in variables.items():
        if isinstance(variable, Bins):
            builder.add_bins(name, variable)
        elif variable.is_continuous:
            builder.add_continuous(name, variable)
        else:
            builder.add_categorical(name, variable, name in parents or name in observed)
    return EncodedPart(builder.network, builder.states, builder.errors)


class _Builder:
    def __init__(
        self, variables: Variables, columns: Mapping[str, Column], unsure: Mapping[str, Integers]
    ) -> None:
        self.variables, self.columns, self.unsure = variables, columns, unsure
        self.network: dict[Key, CPT] = {}
        self.errors: dict[Key, Fraction] = {}
        self.states = {
            n: values_of(variables, n) for n, v in variables.items() if not is_continuous(v)
        }

    def add_categorical(self, name: str, variable: Given, needs_state: bool) -> None:
        position = {value: at for at, value in enumerate(self.states[name])}
        rows, error = [], Fraction(0)
        for context, distribution in self._cases(name, variable):
            assert isinstance(distribution, Categorical)
            chances = np.array(list(distribution.chances.values()), dtype=float)
            counts = np.rint(chances * _CERTAIN).astype(np.int64)
            if len(counts) > 1000 or any(
                as_written(p) * _CERTAIN != n for p, n in zip(chances, counts.tolist(), strict=True)
            ):
                error = max(error, Fraction(2 * len(counts), _CERTAIN))
            rows.append(
                (context, np.array([position[plain(v)] for v in distribution.chances]), counts)
            )
        cpt = self._table(self._sizes(variable), len(position), rows)
        if needs_state or name not in self.columns:
            self.network[state_of(name)], self.errors[state_of(name)] = cpt, error
            self._add_value(name)
        else:
            self.network[name] = cpt.merged(self._codes(name), len(self.columns[name]))
            self.errors[name] = error

    def add_bins(self, name: str, bins: Bins) -> None:
        if bins.of in self.states:
            numbers = as_column(self.states[bins.of]).to_numpy(dtype=float)
        else:
            numbers = np.r_[-np.inf, self._cuts(bins.of)]
        outcomes, size = bins.positions(numbers), len(self.states[name])
        self.network[state_of(name)] = CPT.tally(
            {state_of(bins.of): len(numbers)}, size, np.arange(len(numbers)), outcomes % size
        )
        self._add_value(name)

    def add_continuous(self, name: str, variable: Given) -> None:
        cuts, sizes = self._cuts(name), self._sizes(variable)
        points = self.columns[name].values.to_numpy(dtype=float) if name in self.unsure else cuts
        stretch_of_cell = np.searchsorted(cuts, points[:-1], "right")
        stretches, cells, unsure = [], [], 0
        for context, distribution in self._cases(name, variable):
            assert not isinstance(distribution, Categorical)
            below = _counts(distribution.cdf(points))
            if name in self.unsure:
                below[0], below[-1] = 0, _CERTAIN
                counts = np.diff(below)
                unsure = max(unsure, int(counts[self.unsure[name]].sum()))
                kept = np.flatnonzero(counts)
                cells.append(
                    (context * (len(cuts) + 1) + stretch_of_cell[kept], kept, counts[kept])
                )
                stretches.append((context, stretch_of_cell[kept], counts[kept]))
            else:
                stretches.append(
                    (context, np.arange(len(cuts) + 1), np.diff(np.r_[0, below, _CERTAIN]))
                )
        self.network[state_of(name)] = self._table(sizes, len(cuts) + 1, stretches)
        # Each end of a cell is rounded, after an error of its own that is smaller still.
        self.errors[state_of(name)] = Fraction(unsure + 2 * len(points) + 2, _CERTAIN)
        if cells:
            self.network[name] = self._table(
                {**sizes, state_of(name): len(cuts) + 1}, len(points), cells
            )

    def _add_value(self, name: str) -> None:
        if name in self.columns:
            codes = self._codes(name)
            self.network[name] = CPT.tally(
                {state_of(name): len(codes)}, len(self.columns[name]), np.arange(len(codes)), codes
            )

    def _codes(self, name: str) -> Integers:
        position = {plain(value): at for at, value in enumerate(self.columns[name].values.array)}
        return np.array([position[value] for value in self.states[name]])

    def _cuts(self, name: str) -> Floats:
        return np.unique(bin_edges(self.variables.values(), name))

    def _sizes(self, variable: Given) -> dict[Key, int]:
        return {state_of(parent): len(self.states[parent]) for parent in variable.parents}

    def _cases(self, name: str, variable: Given) -> list[tuple[int, Distribution]]:
        if math.prod(self._sizes(variable).values()) > _MOST_CONTEXTS:
            raise InputError(f"The parents of {name!r} have over {_MOST_CONTEXTS:,} combinations.")
        keys = enumerate(product(*(self.states[parent] for parent in variable.parents)))
        return [
            (at, own) for at, key in keys if (own := variable.table.get(key, variable.otherwise))
        ]

    @staticmethod
    def _table(
        parents: Mapping[Key, int],
        size: int,
        rows: Sequence[tuple[int | Integers, Integers, Integers]],
    ) -> CPT:
        contexts = np.concatenate([np.broadcast_to(context, len(own)) for context, own, _ in rows])
        outcomes, counts = (np.concatenate([row[part] for row in rows]) for part in (1, 2))
        return CPT.tally(
            parents, size, contexts[counts > 0], outcomes[counts > 0], counts[counts > 0]
        )


def _counts(cumulative: Floats) -> Integers:
    return np.maximum.accumulate(np.rint(cumulative * _CERTAIN).astype(np.int64))
