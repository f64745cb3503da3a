"""Proofs about all inputs. A claim lists cases that no input, or pair of inputs, may meet.

Steps rule out every case of a certified claim. A refuted one has its witness, and no steps.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from evenhand.ir.axes import Axes, ValueKind
from evenhand.ir.events import Event, PBConstraint, Tree
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Column, Flags, Value, plain
from evenhand.ir.scores import counting
from evenhand.ir.verdict import Verdict
from evenhand.proofs import records
from evenhand.proofs.boxes import BoxModel, as_mask
from evenhand.proofs.input_steps import Forbidden, InputSearch, Move
from evenhand.proofs.records import NO_ORDER, Order, Record, refusal
from evenhand.readers.models.directions import keeps_order, moves_one_way
from evenhand.readers.models.ranges import Points, require_fine
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import Subject
from evenhand.support.clock import NEVER
from evenhand.verifiers.common.cells import CellModel, Cells, Target, compile_on_ranges
from evenhand.verifiers.common.shares import InputVerdict
from evenhand.verifiers.individuals.problem import Block, TwinProblem
from evenhand.verifiers.properties.problem import Property, PropertyKind, PropertyProblem

_MOVES = {PropertyKind.INCREASING: "up", PropertyKind.DECREASING: "down"}
_FORBIDDEN = {PropertyKind.ALWAYS: False, PropertyKind.NEVER: True}
_Rows = Sequence[Mapping[str, Value]]


def twins_proof(problem: TwinProblem, result: InputVerdict) -> Record:
    """No class is decided for one twin and not for the other, or the witness says otherwise."""
    rows = _witness_of(result)
    if problem.black_box.mitigator:
        raise refusal(f"{problem.black_box.name}, since it decides at random")
    if not (classes := list(map(plain, problem.black_box.classes))):
        raise refusal(f"{problem.black_box.name}, since it is a black box")
    # Of two different classes, one is not the first.
    targets = [Target(problem.model, problem.black_box, each) for each in classes[1:] or classes]
    space = _Space(targets, problem.axes, rows)
    for number, target in enumerate(targets):
        space.add_target(number, "model", [target.label])
    tied = [space.add_levels(block) for block in problem.tied if len(block.names) > 1]
    consistent = [(number, at, True) for number in tied for at in (0, 1)]
    moves: dict[str, Move] = dict.fromkeys(problem.protected, "any")
    moves |= {name: float(amount) for name, amount in problem.tolerance.items()}
    cases = [
        Forbidden([(number, 0, True), (number, 1, False), *consistent], moves)
        for number in range(len(targets))
    ]
    if rows and result.witness and result.witness.decisions[0] == classes[0]:
        rows = rows[::-1]
    return space.proof(cases, rows)


def agreement_proof(
    models: Sequence[Any], subjects: Sequence[Subject], axes: Axes, result: InputVerdict
) -> Record:
    """Neither model favors an input that the other does not, or the witness says otherwise."""
    rows = _witness_of(result)
    for subject in subjects:
        if subject.compiled is None:
            raise refusal(f"{subject.black_box.name}, since {subject.why_not_compiled}")
    targets = [
        Target(model, subject.black_box, subject.outcomes.favorable)
        for model, subject in zip(models, subjects, strict=True)
    ]
    cases = [Forbidden([(0, 0, first), (1, 0, not first)], {}) for first in (True, False)]
    space = _Space(targets, axes, rows)
    for number, name in enumerate(["first model", "second model"]):
        space.add_target(number, name, [targets[number].label])
    return space.proof(cases, rows)


def property_proof(
    problem: PropertyProblem, properties: Sequence[Property], results: Sequence[InputVerdict]
) -> Record:
    """No input or pair breaks any of the properties, or the witness breaks one."""
    order = [Verdict.REFUTED, Verdict.UNKNOWN, Verdict.CERTIFIED]
    rows, target = _witness_of(min(results, key=lambda r: order.index(r.verdict))), problem.target
    if not target.black_box.classes:
        raise refusal(f"{target.black_box.name}, since it is a black box")
    conditions = [Target.of_condition(each.condition) for each in properties if each.condition]
    space = _Space([target, *conditions], problem.axes, rows)
    moving = [] if rows else [each.subject for each in properties if each.kind in _MOVES]
    space.add_target(0, "model", [target.label], space.order_of(0, moving))
    cases, numbers = [], count(1)
    for each in properties:
        if each.kind in _MOVES:
            cases.append(
                Forbidden([(0, 0, True), (0, 1, False)], {each.subject: _MOVES[each.kind]})
            )
        else:
            number = space.add_target(next(numbers), each.subject, None)
            cases.append(Forbidden([(number, 0, True), (0, 0, _FORBIDDEN[each.kind])], {}))
    return space.proof(cases, rows)


def _witness_of(result: InputVerdict) -> _Rows:
    if result.verdict is Verdict.UNKNOWN:
        raise refusal("an unknown verdict about inputs, since nothing is proved")
    return result.witness.inputs if result.witness else []


class _Space:
    """Cells that tile the axes, and models on them. A witness's numbers get cells of their own."""

    def __init__(self, targets: Sequence[Target], axes: Axes, rows: _Rows) -> None:
        ranged = [name for name, axis in axes.items() if axis.kind is not ValueKind.LISTED]
        cuts = {
            name: np.array([row[name] for row in rows if row[name] is not None], dtype=float)
            for name in ranged
        }
        try:
            models, points, obstacles = compile_on_ranges(targets, axes, cuts, NEVER)
            require_fine(*models)
        except NotCompilable as why:
            raise refusal(f"this model, since {why}") from None
        for model in models:
            records.require_covered(model, axes)
        read = {name for target in targets for name in target.black_box.inputs}
        points = {name: points[name] if name in read else axis.seen for name, axis in axes.items()}
        listed = {name for name in axes if name not in ranged or name in obstacles}
        self._targets, self._axes = targets, axes
        self._cells = Cells.of([*models, _telling_apart(listed, points)], axes, points, obstacles)
        self._sizes: dict[Key, int] = {name: len(own) for name, own in self._cells.first.items()}
        self._columns = {name: self._column(name, name in listed) for name in axes}
        self._models: list[Record] = []
        self._searched: list[BoxModel] = []
        self._by_formula: dict[str, BoxModel] = {}

    def _column(self, name: str, is_listed: bool) -> Record:
        axis, first, last = self._axes[name], self._cells.first[name], self._cells.last[name]
        if is_listed:
            return records.listed_column(axis.cells(first).array)
        is_whole = axis.kind is ValueKind.WHOLE
        ends = zip(first.tolist(), last.tolist(), strict=True)
        values = [
            None if np.isnan(a) else [int(a), int(b)] if is_whole else [a, b] for a, b in ends
        ]
        bits = 8 * axis.float_type.itemsize
        return {"values": values, "range": {"whole": is_whole, "bits": bits}}

    def _add(
        self, name: str, decides: list[Value] | None, model: CellModel, order: Order = NO_ORDER
    ) -> int:
        parts, inverted = records.sums_of(model.parts), bool(model.inverted)
        record = records.model_record(name, decides, parts, inverted, self._sizes, order)
        self._models.append(record)
        # The search knows copies by their identity.
        formula = json.dumps([inverted, record["scores"]])
        own = BoxModel.of(parts, inverted, self._sizes, order)
        self._searched.append(self._by_formula.setdefault(formula, own))
        return len(self._models) - 1

    def add_target(
        self, number: int, name: str, decides: list[Value] | None, order: Order = NO_ORDER
    ) -> int:
        """Put a target among the proof's models, and give its number there."""
        return self._add(name, decides, self._cells.models[number], order)

    def order_of(self, number: int, moving: Sequence[str]) -> Order:
        """What is known of how a target's scores follow these columns."""
        target, parts, cells = self._targets[number], self._cells.models[number].parts, self._cells
        directions: dict[Key, str] = {}
        if len(parts) == 1 and isinstance(margin := parts[0], PBConstraint):
            no_rows = np.zeros(0, dtype=np.int64)
            columns = {
                name: Column(axis.cells(np.union1d(cells.first[name], cells.last[name])), no_rows)
                for name, axis in self._axes.items()
                if name in target.black_box.inputs
            }
            for name in filter(margin.low.__contains__, moving):
                ends = np.array([margin.low[name], margin.high[name]])
                ways = set(np.sign(np.diff(ends[:, ~_gaps(self._columns[name])])).flat) - {0}
                if len(ways) == 1 and moves_one_way(target.model, target.black_box, columns, name):
                    directions[name] = "up" if ways == {1} else "down"
        return Order(bool(moving) and keeps_order(target.model), directions)

    def add_levels(self, block: Block) -> int:
        """The number of a new model, true where the block's columns are at one of its levels."""
        columns = zip(block.names, block.levels.T, strict=True)
        levels = np.column_stack([self._cells.holding(name, own) for name, own in columns])
        others = [
            Tree.any_of(
                [Event(n, (at, at + 1)).negated() for n, at in zip(block.names, own, strict=True)]
            )
            for own in levels.tolist()
        ]
        name = f"{', '.join(block.names)} are as in some row"
        return self._add(name, None, CellModel([counting(others)], [None], inverted=True))

    def proof(self, cases: Sequence[Forbidden], rows: _Rows) -> Record:
        forbidden = [
            {
                "conditions": [{"model": m, "input": at, "is": it} for m, at, it in own.conditions],
                "moves": {str(name): move for name, move in own.moves.items()},
            }
            for own in cases
        ]
        claim = {
            "verdict": (Verdict.REFUTED if rows else Verdict.CERTIFIED).value,
            "forbidden": forbidden,
            "witness": [{str(name): row[name] for name in self._axes} for row in rows] or None,
        }
        proof = records.proof_record(claim, self._columns, self._models, None, [])
        records.as_text(proof)  # Refuses what is too large before the search.
        if not rows:
            first, last = self._cells.first, self._cells.last
            gaps = {name: as_mask(_gaps(own)) for name, own in self._columns.items()}
            searches = (InputSearch(self._searched, case, first, last, gaps) for case in cases)
            proof["steps"] = [search.steps() for search in searches]
        return proof


def _telling_apart(names: Collection[str], points: Points) -> Model:
    """A model with which each value of these columns is a cell."""
    return Model((Tree.any_of([Event(n, tuple(range(len(points[n])))) for n in names]),))


def _gaps(column: Record) -> Flags:
    return np.array([value is None for value in column["values"]])
