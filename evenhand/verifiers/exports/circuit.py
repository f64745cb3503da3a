"""Claim: each input extends to one solution of the circuit, in which `favored` is its decision.

A column is in the order encoding: a variable for "at least this value", for each value that a test
needs. Every other variable is a gate, and so is fixed by those. A score counts each cell at its
first value, and may be on the wrong side only if it is within `rounding` of its threshold.
"""

import bisect
import math
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from evenhand.ir.axes import Axes, Axis, ValueKind, table_of
from evenhand.ir.conditions import AllOf, AnyOf, Between, Condition, Not, OneOf
from evenhand.ir.events import Event, PBConstraint, Tree
from evenhand.ir.float_sums import FloatSum
from evenhand.ir.network import Key
from evenhand.ir.schema import Floats, Integers
from evenhand.ir.scores import ReluNetwork, Threshold, TreeSum
from evenhand.readers.models.probes import spread
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.solvers.ssat.lowering import TseitinEncoder
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError
from evenhand.verifiers.common.cells import Cells, Target, compile_on_ranges

GAP = math.inf
"""In the order of a column's numbers, a gap comes last."""

_MOST_CUTS = 2048
_MOST_CELLS = 200_000
_NEARLY_LINEAR = 1e-6


@dataclass(frozen=True)
class SumGate:
    """The variable is true if the positive weights of the true literals sum to `bound` or more."""

    variable: int
    weights: Sequence[tuple[int, int]]
    """Each weight, with its literal."""
    bound: int
    clauses: range
    """The positions of the clauses that say so."""


@dataclass(frozen=True, eq=False)
class NetworkGate:
    """The variable is true if the network's output is positive. No clauses say so."""

    variable: int
    network: ReluNetwork
    """Its outcomes are cells."""
    lines: Mapping[Key, Floats]
    """For a column whose features are all linear in it, their slopes and then their offsets."""
    reached: Mapping[Key, Sequence[int]]
    """For each cell of any other column, the literal for being in it or in a later one."""


class InputCircuit(TseitinEncoder):
    def __init__(self, target: Target, axes: Axes, deadline: Deadline) -> None:
        """Raises NotCompilable or OutOfTime."""
        super().__init__(0)
        # A score is then exact at the values that occur.
        cuts = {n: own.present[spread(len(own.present), _MOST_CUTS)] for n, own in axes.items()}
        (model,), self._points, self.obstacles = compile_on_ranges([target], axes, cuts, deadline)
        if model.is_coarse:
            raise NotCompilable("its features are only bounded, and not known at every input")
        self.axes = {
            name: replace(axis, kind=ValueKind.LISTED) if name in self.obstacles else axis
            for name, axis in axes.items()
        }
        self.steps: dict[str, list[tuple[float, int]]] = {}
        """For each column, values in order, each with the literal for "at least this"."""
        self.sums: list[SumGate] = []
        self.networks: list[NetworkGate] = []
        self.rounding = 0.0
        self._cells = Cells.of([model], axes, self._points, self.obstacles)
        if sum(map(len, self._cells.first.values())) > _MOST_CELLS:
            raise InputError(f"The model tells over {_MOST_CELLS:,} values of its inputs apart.")
        for name, axis in self.axes.items():
            self.add_column(name, axis)
        parts = list(map(self._accepts, model.trees))
        for part in (*model.margins, *model.scores):
            deadline.check()
            parts.append(self._holds(part))
        self.favored = self.fresh()
        self.equate(self.favored, self.all_of(parts) * (-1 if model.inverted else 1))

    def snapshot(self) -> "InputCircuit":
        """A copy whose columns and steps no later condition changes."""
        own = copy(self)
        own.axes, own.steps = dict(self.axes), {n: list(each) for n, each in self.steps.items()}
        return own

    def add_column(self, name: str, axis: Axis) -> None:
        self.axes[name], self.steps[name] = axis, [(axis.low, self.true)]
        if np.isnan(axis.seen[-1]):
            self.at_least(name, GAP)

    def at_least(self, name: str, value: float) -> int:
        """The literal for a value that the column may take. A gap is at least anything."""
        steps, value = self.steps[name], GAP if math.isnan(value) else float(value)
        at = bisect.bisect_left(steps, value, key=lambda step: step[0])
        if at == len(steps) or steps[at][0] != value:
            steps.insert(at, (value, new := self.fresh()))
            self.clauses.append([-new, steps[at - 1][1]])
            self.clauses += [[-above, new] for _, above in steps[at + 1 : at + 2]]
        return steps[at][1]

    def literal_of(self, event: Event) -> int:
        name = cast("str", event.key)
        return self._within(name, event, self._points[name])

    def meets(self, condition: Condition) -> int:
        """The literal for a condition on columns that were added."""
        match condition:
            case Not(part):
                return -self.meets(part)
            case AllOf(parts):
                return self.all_of(list(map(self.meets, parts)))
            case AnyOf(parts):
                return self.any_of(list(map(self.meets, parts)))
            case Between(name, low, high):
                points = self._around(name, [low, high])
            case OneOf(name, values):
                points = self._around(name, [v for v in values if isinstance(v, int | float)])
            case _:
                raise InputError("Only comparisons of one column with a value can be encoded.")
        flags = condition.holds(table_of({name: self.axes[name]}, points[:, None]))
        return self._within(name, Event.where(name, flags), points)

    def span(self, name: str, true: Collection[int]) -> tuple[float, float]:
        """The least and the greatest value of a column, in a solution with these true variables."""
        axis, steps = self.axes[name], self.steps[name]
        at = max((at for at, (_, literal) in enumerate(steps) if literal in true), default=0)
        (least, _), (following, _) = [*steps, (GAP, 0)][at : at + 2]
        if least == GAP:
            return math.nan, math.nan
        return least, axis.high if following == GAP else axis.before(np.array([following]))[0]

    def _around(self, name: str, numbers: Sequence[float]) -> Floats:
        """Values of the column, among them each at which a comparison with a number changes."""
        axis = self.axes[name]
        if axis.kind is ValueKind.LISTED:
            return axis.seen
        below = axis.at_most(np.array(numbers, dtype=float))
        return np.unique(np.r_[axis.low, below, axis.after(below), axis.seen[-1]])

    def _within(self, name: str, event: Event, points: Floats) -> int:
        """The literal for an event whose outcomes are the stretches that start at `points`."""
        edges = [self.at_least(name, points[edge]) for edge in event.edges]
        runs = zip(edges[::2], [*edges[1::2], -self.true], strict=False)
        return self.any_of([self.all_of([start, -stop]) for start, stop in runs])

    def _accepts(self, tree: Tree) -> int:
        (key,) = self.add_trees(tree, [0])
        return self.among(key, tree.accepts[list(self.occurs[key])].tolist())

    def _holds(self, part: Threshold) -> int:
        if type(part) is PBConstraint:
            return self._margin(part)
        if type(part) is ReluNetwork:
            return self._network(part)
        if not isinstance(part, TreeSum) or type(part) not in (TreeSum, FloatSum):
            raise NotCompilable("there is no encoding of an average of calibrated models")
        width = int(np.maximum.reduceat(part.high - part.low, part.roots).sum())
        self._may_err(width * (part.unit if isinstance(part, FloatSum) else 1))
        keys = self.add_trees(part, part.roots.tolist())
        return self._sum(dict.fromkeys(keys, part.low), part.bound)

    def _margin(self, margin: PBConstraint) -> int:
        width = 0
        for key, low in margin.low.items():
            firsts, reached = self._firsts(key), self._reached(key)
            highest = np.maximum.reduceat(margin.high[key], firsts)
            width += int((highest - np.minimum.reduceat(low, firsts)).max())
            if key not in self.occurs:
                cells = zip(firsts.tolist(), reached, [*reached[1:], -self.true], strict=True)
                self.occurs[key] = {at: self.all_of([own, -later]) for at, own, later in cells}
        self._may_err(width * margin.unit)
        return self._sum(margin.low, margin.bound)

    def _network(self, network: ReluNetwork) -> int:
        inputs, reached, lines, widths = {}, {}, {}, []
        for key, table in network.inputs.items():
            firsts = self._firsts(key)
            widths.append(np.abs(table[np.r_[firsts[1:], len(table)] - 1] - table[firsts]).max(0))
            # A solver copes far better with one product than with a step for each cell.
            points = self._points[cast("str", key)]
            if self.axes[cast("str", key)].kind is not ValueKind.LISTED and points[-1] > points[0]:
                slopes = (table[-1] - table[0]) / (points[-1] - points[0])
                offsets = table[0] - slopes * points[0]
                misfit = np.abs(points[:, None] * slopes + offsets - table).max(0)
                if (misfit <= _NEARLY_LINEAR * np.ptp(table, axis=0)).all():
                    lines[key] = np.array([slopes, offsets])
                    widths[-1] += misfit + 2**-48 * (np.abs(table).max(0) + np.abs(offsets))
            inputs[key] = table[firsts]
            if key not in lines:
                reached[key] = self._reached(key)
        width = np.concatenate(widths)
        for weights in network.weights:
            width = width @ np.abs(weights)
        self._may_err(width[0] + 2 * network.error)
        on_cells = replace(network, inputs=inputs)
        self.networks.append(NetworkGate(self.fresh(), on_cells, lines, reached))
        return self.top

    def _firsts(self, key: Key) -> Integers:
        """The position of each cell's first point."""
        name = cast("str", key)
        return np.searchsorted(self._points[name], self._cells.first[name])

    def _reached(self, key: Key) -> list[int]:
        """For each cell, the literal that says the input is in it or in a later one."""
        name = cast("str", key)
        return [self.at_least(name, value) for value in self._cells.first[name].tolist()]

    def _may_err(self, amount: float) -> None:
        self.rounding = max(self.rounding, float(amount) * (1 + 2**-40))

    def _sum(self, weights: Mapping[Key, Integers], bound: int) -> int:
        gate, start = self.fresh(), len(self.clauses)
        digits, amounts, needed = self.digits(weights, bound)
        spare = sum(amounts) - needed + 1
        if min(needed, spare) <= 0:
            self.clauses.append([gate if needed <= 0 else -gate])
            return gate
        self.add_at_least([*digits, -gate], [*amounts, needed], needed)
        self.add_at_least([*(-each for each in digits), gate], [*amounts, spare], spare)
        terms = []
        for key, by_outcome in weights.items():
            own = by_outcome[list(self.occurs[key])]
            pairs = zip((own - own.min()).tolist(), self.occurs[key].values(), strict=True)
            terms += [(weight, literal) for weight, literal in pairs if weight]
        self.sums.append(SumGate(gate, terms, needed, range(start, len(self.clauses))))
        return gate
