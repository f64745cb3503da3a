"""Claim: a model of features of several columns, bracketed by trees over the columns themselves.

For trees, such a feature is first read as a column of its own, whose values are some `points`. A
test that comes out alike at all the points around a box's range does so throughout the box. For a
linear model, the features of each set of columns are one term of the sum.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from evenhand.ir.events import LEAF, Event, Tree
from evenhand.ir.expressions import Enclosure, Expression, Operand, enclose, inputs_of
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Flags, Floats, Integers
from evenhand.ir.scores import TreeSum, counting
from evenhand.readers.models.partitions import Judged, Partition, Runs, partition
from evenhand.readers.preprocessing.pipelines import NotCompilable

_MOST_POINTS = 2**16

Leaf = tuple[str, int]
"""A column, and a number that tells apart the things that are computed from it alone."""


@dataclass(frozen=True, eq=False)
class Joint:
    """A feature of several columns."""

    expression: Expression
    tables: Mapping[Leaf, Floats]
    """Each input of the expression, at each value of its column."""
    points: Floats = field(default_factory=lambda: np.zeros(0))
    """In order, with both infinities, and last a gap."""

    @classmethod
    def of(cls, expression: Expression, tables: Mapping[Leaf, Floats]) -> "Joint":
        return cls(expression, {key: tables[key] for key in inputs_of(expression)})

    @classmethod
    def of_one(cls, column: str, table: Floats) -> "Joint":
        return cls(Operand((column, 0)), {(column, 0): table})

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The number of values of each of its columns."""
        return {name: len(table) for (name, _), table in self.tables.items()}

    def on(self, points: Floats) -> "Joint":
        numbers = np.unique(np.r_[points[~np.isnan(points)], -np.inf, 0, np.inf])
        return replace(self, points=np.r_[numbers, np.nan])

    def on_own_values(self) -> "Joint":
        """With all the values that it takes as points or, if they are many, with a sample."""
        sizes = list(self.sizes.values())
        if prod(sizes) <= _MOST_POINTS:
            starts = np.indices(sizes).reshape(len(sizes), -1).T
        else:
            starts = np.random.default_rng(0).integers(0, sizes, (_MOST_POINTS, len(sizes)))
        return self.on(np.concatenate(self.over(Runs(list(self.sizes), starts, starts + 1))[:2]))

    def over(self, boxes: Runs) -> Enclosure:
        inputs = {key: boxes.enclosure(key[0], table) for key, table in self.tables.items()}
        found = enclose(self.expression, inputs.__getitem__)
        return Enclosure._make(np.broadcast_to(each, len(boxes.starts)) for each in found)

    def outcomes(self, events: Sequence[Event], which: Integers, boxes: Runs) -> Flags:
        """(2, boxes): whether each box's event on the points may hold, and whether it may fail."""
        low, high, may_be_gap = self.over(boxes)
        numbers, gap = self.points[:-1], len(self.points) - 1
        first, last = numbers.searchsorted(low, "right") - 1, numbers.searchsorted(high)
        found = np.zeros((2, len(which)), dtype=bool)
        for number in np.unique(which).tolist():
            own, edges = which == number, np.array(events[number].edges)
            before, after = (edges.searchsorted(end[own], "right") for end in (first, last))
            sides = np.array([[1], [0]])
            found[:, own] = ((before % 2 == sides) | (before != after)) & ~np.isnan(low[own])
            found[:, own] |= (edges.searchsorted(gap, "right") % 2 == sides) & may_be_gap[own]
        return found


def on_columns(model: Model, joints: Mapping[Any, Joint], columns: Mapping[str, Column]) -> Model:
    """The model with tests on the columns in place of its tests on the `joints`."""
    sums = [each for each in model.scores if isinstance(each, TreeSum)]
    if model.margins or len(sums) < len(model.scores):
        raise NotCompilable("a feature of several columns is followed into trees or a linear model")
    sums += [counting(model.trees)] if model.trees else []
    lowered = [_lowered(each, joints, columns) for each in sums]
    scores, is_coarse = [each for each, _ in lowered], any(flag for _, flag in lowered)
    if not model.scores and scores and scores[0].is_exact:
        return Model(_as_trees(scores[0]), inverted=model.inverted)
    if model.inverted and len(scores) == 1:
        return Model(scores=(scores[0].negated(),), is_coarse=is_coarse)
    return Model(scores=tuple(scores), inverted=model.inverted, is_coarse=is_coarse)


def _as_trees(count: TreeSum) -> tuple[Tree, ...]:
    trees = []
    for start, stop in zip(count.roots, [*count.roots[1:], len(count.test)], strict=True):
        test = count.test[start:stop]
        used = np.unique(test[test != LEAF])
        test = np.where(test == LEAF, LEAF, used.searchsorted(test))
        yes, no = count.yes[start:stop] - start, count.no[start:stop] - start
        trees.append(
            Tree([count.events[n] for n in used], test, yes, no, count.low[start:stop] > 0)
        )
    return tuple(trees)


def _lowered(
    score: TreeSum, joints: Mapping[Any, Joint], columns: Mapping[str, Column]
) -> tuple[TreeSum, bool]:
    if not (used := [key for key in score.keys if key in joints]):
        return score, False
    own = {name: columns[name] for key in used for name in joints[key].sizes}
    reads = np.array(
        [[name in joints[key].sizes for name in own] for key in used] + [[False] * len(own)]
    )
    number = {key: at for at, key in enumerate(used)}
    joint_at = np.array([number.get(event.key, -1) for event in score.events] + [-1])[score.test]
    least, most = score.low.tolist(), score.high.tolist()
    tests = np.flatnonzero(score.test != LEAF)[::-1]
    for node, yes, no in zip(
        *(e.tolist() for e in (tests, score.yes[tests], score.no[tests])), strict=True
    ):
        least[node], most[node] = min(least[yes], least[no]), max(most[yes], most[no])
    ends = np.array([least, most], dtype=float)

    def judge(nodes: Integers, boxes: Runs) -> Judged:
        """Follows the tests on joints that a box decides."""
        nodes, going = nodes.copy(), np.arange(len(nodes))
        while len(going := going[joint_at[nodes[going]] >= 0]):
            found, which = np.zeros((2, len(going)), dtype=bool), joint_at[nodes[going]]
            for at in np.unique(which).tolist():
                rows = going[which == at]
                found[:, which == at] = joints[used[at]].outcomes(
                    score.events, score.test[nodes[rows]], boxes[rows]
                )
            going, holds = going[found[0] != found[1]], found[0][found[0] != found[1]]
            nodes[going] = np.where(holds, score.yes[nodes[going]], score.no[nodes[going]])
        return Judged(nodes, ends[0, nodes], ends[1, nodes], reads[joint_at[nodes]])

    keys: list[Key] = [*(key for key in score.keys if key not in joints), *own]
    found = partition(score.roots, judge, own, score, list(dict.fromkeys(keys)))
    # Rounding, or a point that was not sampled, may leave a test open in a box of single values.
    is_open = (score.test[found.grove.origin] != LEAF) & (found.low < found.high)
    return found.as_sum(score.bound), found.is_coarse or bool(is_open.any())


def weighted_trees(
    terms: Sequence[tuple[Joint, float, float]], columns: Mapping[str, Column]
) -> Partition:
    """Trees whose sum brackets that of the features, each with a weight and that weight's error.

    A leaf is infinite where a feature may be infinite or a gap.
    """
    groups: dict[frozenset[str], list[tuple[Joint, float, float]]] = {}
    for term in terms:
        groups.setdefault(frozenset(term[0].sizes), []).append(term)
    members = list(groups.values())
    own = {name: columns[name] for joint, _, _ in terms for name in joint.sizes}

    def judge(tasks: Integers, boxes: Runs) -> Judged:
        low, high = np.zeros((2, len(tasks)))
        varying = np.zeros(boxes.starts.shape, dtype=bool)
        for task in np.unique(tasks).tolist():
            rows = np.flatnonzero(tasks == task)
            for joint, weight, error in members[task]:
                found = joint.over(boxes[rows])
                ends = np.array(found[:2])
                is_finite = np.isfinite(ends).all(axis=0) & ~found.may_be_gap
                ends = np.where(is_finite, ends, 0)
                slack = np.where(is_finite, error * np.abs(ends).max(axis=0), np.inf)
                low[rows] += (weight * ends).min(axis=0) - slack
                high[rows] += (weight * ends).max(axis=0) + slack
                changes = ~is_finite | (ends[0] < ends[1])
                varying[rows] |= np.outer(changes, [name in joint.sizes for name in own])
        return Judged(tasks, low, high, varying)

    return partition(np.arange(len(members)), judge, own, tested=list(own))
