"""A model on all of its inputs: whether it keeps some rules, and its formula for other solvers."""

from functools import partial
from typing import Any

import pandas as pd

from evenhand.api.calls import verb
from evenhand.api.inputs import ResolvedInputs
from evenhand.api.proving import provable
from evenhand.api.requests.inputs import EncodeRequest, PropertyRequest
from evenhand.ir.axes import Axis
from evenhand.ir.conditions import atoms
from evenhand.ir.schema import Column, require_columns
from evenhand.proofs.inputs import property_proof
from evenhand.readers.estimators.decisions import (
    Behavior,
    classes_of,
    read_black_box,
    read_favorable,
)
from evenhand.readers.estimators.spelling import mismatches
from evenhand.readers.languages.table_conditions import read_table_condition
from evenhand.readers.models.learned_values import read_axes
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.reports.encoded import EncodedModel
from evenhand.reports.properties import PropertyReport
from evenhand.support.clock import Deadline, OutOfTime
from evenhand.support.errors import InputError
from evenhand.verifiers.common.cells import Target
from evenhand.verifiers.exports.circuit import InputCircuit
from evenhand.verifiers.properties.problem import Property, PropertyKind, PropertyProblem
from evenhand.verifiers.properties.verify import verify_properties


@verb(PropertyRequest)
def verify_property(request: PropertyRequest) -> PropertyReport:
    deadline = Deadline.after(request.time_limit)
    inputs = ResolvedInputs.read(request, request.data)
    table, (target, cutoff) = inputs.table, _target(inputs)
    properties = _properties(inputs.request, table)
    axes = read_axes([(target.model, target.black_box)], table)
    for each in properties:
        names = [a.column for a in atoms(each.condition)] if each.condition else [each.subject]
        axes |= {n: Axis.of(Column.of(table[n]), is_coded=False) for n in names if n not in axes}
        if each.condition is None:
            _require_order(each, axes[each.subject])
    problem = PropertyProblem(target, axes)
    report = PropertyReport(
        problem,
        properties,
        verify_properties(problem, properties, deadline),
        cutoff,
        mismatches(target.model, table, target.black_box.inputs),
    )
    return provable(report, request, partial(property_proof, problem, properties, report.results))


@verb(EncodeRequest)
def encode(request: EncodeRequest) -> EncodedModel:
    deadline = Deadline.after(request.time_limit)
    inputs = ResolvedInputs.read(request, request.data)
    table, (target, cutoff) = inputs.table, _target(inputs)
    model, black_box = target.model, target.black_box
    try:
        if not black_box.classes:
            raise NotCompilable(f"{black_box.name} is a black box")
        if (behavior := black_box.behavior(table)) is not Behavior.ROW_BY_ROW:
            raise NotCompilable(f"the model {behavior.words}")
        circuit = InputCircuit(target, read_axes([(model, black_box)], table), deadline)
    except NotCompilable as why:
        raise InputError(f"There is no formula to write: {why}.") from why
    except OutOfTime as error:
        raise InputError("Time ran out before the formula was whole.") from error
    remarks = [f"The favorable decision is {cutoff}."] if cutoff else []
    remarks += mismatches(model, table, black_box.inputs)
    encoded = EncodedModel(circuit, table, target.label, tuple(remarks))
    if request.save is not None:
        encoded.save(request.save)
    return encoded


def _target(inputs: ResolvedInputs[Any]) -> tuple[Target, str | None]:
    """The model with its favorable class and, with a threshold, which scores that stands for."""
    if isinstance(column := inputs.request.model, str):
        raise InputError(
            f"model: recorded decisions, as in the column {column!r}, do not say what other inputs "
            "would get. Pass the model or a function."
        )
    table, decider = inputs.table, inputs.decider()
    black_box = read_black_box(decider.model, table, decider.features)
    # Cells that the model cannot read would make its inputs range over the wrong values.
    classes = classes_of(black_box, black_box.decide(table), decider.favorable)
    target = Target(decider.model, black_box, read_favorable(decider.favorable, classes))
    return target, decider.cutoff.rule if decider.cutoff else None


def _properties(request: PropertyRequest, table: pd.DataFrame) -> list[Property]:
    properties = []
    for kind in (PropertyKind.ALWAYS, PropertyKind.NEVER):
        if (text := getattr(request, kind)) is not None:
            condition = read_table_condition(text, kind, table)
            properties.append(Property(kind, text.strip(), condition))
    for kind in (PropertyKind.INCREASING, PropertyKind.DECREASING):
        names = require_columns(table, getattr(request, kind), kind)
        properties += [Property(kind, name) for name in names]
    if not properties:
        raise InputError(
            "There is nothing to verify: give always, never, increasing or decreasing."
        )
    return properties


def _require_order(asked: Property, axis: Axis) -> None:
    if not (axis.holds_numbers or axis.column.values.dtype == bool):
        raise InputError(
            f"{asked.kind}: {asked.subject!r} holds no numbers, or some that are too large."
        )
    if len(axis.present) < 2:
        raise InputError(f"{asked.kind}: {asked.subject!r} cannot move, since it has one value.")
