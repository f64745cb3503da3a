"""Proofs about all inputs. A claim lists cases that no input, or pair of inputs, may meet.

Steps rule out every case of a certified claim. A refuted one has its witness, and no steps.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from evenhand.ir.axes import Axes, Axis, ValueKind
from evenhand.ir.events import Event, Tree
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Value, plain
from evenhand.ir.scores import counting
from evenhand.ir.verdict import Verdict
from evenhand.proofs import records
from evenhand.proofs.boxes import BoxModel, as_mask
from evenhand.proofs.input_steps import Forbidden, InputSearch, Move
from evenhand.proofs.records import Record, refusal
from evenhand.readers.models.ranges import Points
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import Subject
from evenhand.support.clock import NEVER
from evenhand.verifiers.common.cells import Cells, Target, compile_on_ranges
from evenhand.verifiers.common.shares import InputVerdict
from evenhand.verifiers.individuals.problem import Block, TwinProblem

_Rows = Sequence[Mapping[str, Value]]


def twins_proof(problem: TwinProblem, result: InputVerdict) -> Record:
    """No class is decided for one twin and not for the other, or the witness says otherwise."""
    rows = _witness_of(result)
    if not (classes := list(map(plain, problem.black_box.classes))):
        raise refusal(f"{problem.black_box.name}, since it is a black box")
    # Of two different classes, one is not the first.
    targets = [Target(problem.model, problem.black_box, each) for each in classes[1:] or classes]
    space = _Space(targets, ["model"] * len(targets), problem.axes, rows)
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
    return _Space(targets, ["first model", "second model"], axes, rows).proof(cases, rows)


def _witness_of(result: InputVerdict) -> _Rows:
    if result.verdict is Verdict.UNKNOWN:
        raise refusal("an unknown verdict about inputs, since nothing is proved")
    return result.witness.inputs if result.witness else []


class _Space:
    """Cells that tile the axes, and models on them. A witness's numbers get cells of their own."""

    def __init__(
        self, targets: Sequence[Target], names: Sequence[str], axes: Axes, rows: _Rows
    ) -> None:
        ranged = [name for name, axis in axes.items() if axis.kind is not ValueKind.LISTED]
        cuts = {
            name: np.array([row[name] for row in rows if row[name] is not None], dtype=float)
            for name in ranged
        }
        try:
            models, points, obstacles = compile_on_ranges(targets, axes, cuts, NEVER)
        except NotCompilable as why:
            raise refusal(f"this model, since {why}") from None
        for model in models:
            records.require_covered(model, axes)
        listed = {name for name in axes if name not in ranged or name in obstacles}
        self._axes = axes
        self._cells = Cells.of([*models, _telling_apart(listed, points)], axes, points, obstacles)
        self._sizes: dict[Key, int] = {name: len(own) for name, own in self._cells.first.items()}
        self._columns = {name: self._column(name, name in listed) for name in axes}
        self._models: list[Record] = []
        self._searched: list[BoxModel] = []
        self._by_formula: dict[str, BoxModel] = {}
        for name, target, own in zip(names, targets, self._cells.models, strict=False):
            self._add(name, [target.label], records.sums_of(own.parts), own.inverted)

    def _column(self, name: str, is_listed: bool) -> Record:
        axis, first, last = self._axes[name], self._cells.first[name], self._cells.last[name]
        if is_listed:
            return records.listed_column(axis.cells(first).array)
        is_whole = axis.kind is ValueKind.WHOLE
        ends = zip(first.tolist(), last.tolist(), strict=True)
        values = [
            None if np.isnan(a) else [int(a), int(b)] if is_whole else [a, b] for a, b in ends
        ]
        return {"values": values, "range": {"whole": is_whole, "bits": _bits(axis)}}

    def _add(
        self, name: str, decides: list[Value] | None, parts: Sequence[records.Sum], inverted: bool
    ) -> int:
        record = records.model_record(name, decides, parts, inverted, self._sizes)
        self._models.append(record)
        # The search knows copies by their identity.
        formula = json.dumps([inverted, record["scores"]])
        own = BoxModel.of(parts, inverted, self._sizes)
        self._searched.append(self._by_formula.setdefault(formula, own))
        return len(self._models) - 1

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
        return self._add(name, None, [counting(others)], inverted=True)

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


def _bits(axis: Axis) -> int:
    dtype = axis.column.values.dtype
    own = np.dtype(getattr(dtype, "numpy_dtype", dtype))
    return 8 * own.itemsize if own.kind == "f" else 64


def _gaps(column: Record) -> Flags:
    return np.array([value is None for value in column["values"]])
