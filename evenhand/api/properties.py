"""Does the model keep these rules on every input?"""

from functools import partial

import pandas as pd

from evenhand.api.calls import verb
from evenhand.api.inputs import ResolvedInputs
from evenhand.api.proving import provable
from evenhand.api.requests import PropertyRequest
from evenhand.ir.axes import Axis
from evenhand.ir.conditions import atoms
from evenhand.ir.schema import Column, require_columns
from evenhand.proofs.inputs import property_proof
from evenhand.readers.estimators.decisions import classes_of, read_black_box, read_favorable
from evenhand.readers.estimators.spelling import mismatches
from evenhand.readers.languages.terms import TermParser
from evenhand.readers.models.learned_values import read_axes
from evenhand.reports.properties import PropertyReport
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError
from evenhand.verifiers.common.cells import Target
from evenhand.verifiers.properties.problem import Property, PropertyKind, PropertyProblem
from evenhand.verifiers.properties.verify import verify_properties


@verb(PropertyRequest)
def verify_property(request: PropertyRequest) -> PropertyReport:
    deadline = Deadline.after(request.time_limit)
    if isinstance(column := request.model, str):
        raise InputError(
            f"model: recorded decisions, as in the column {column!r}, do not say what other inputs "
            "would get. Pass the model or a function."
        )
    inputs = ResolvedInputs.read(request, request.data)
    table, properties = inputs.table, _properties(inputs.request, inputs.table)
    decider = inputs.decider()
    model, black_box = decider.model, read_black_box(decider.model, table, decider.features)
    classes = black_box.classes or classes_of(black_box, black_box.decide(table), decider.favorable)
    favorable = read_favorable(decider.favorable, classes)

    axes = read_axes([(model, black_box)], table)
    for each in properties:
        names = [a.column for a in atoms(each.condition)] if each.condition else [each.subject]
        axes |= {n: Axis.of(Column.of(table[n]), is_coded=False) for n in names if n not in axes}
        if each.condition is None:
            _require_order(each, axes[each.subject])
    problem = PropertyProblem(Target(model, black_box, favorable), axes)
    report = PropertyReport(
        problem,
        properties,
        verify_properties(problem, properties, deadline),
        decider.cutoff.rule if decider.cutoff else None,
        mismatches(model, table, black_box.inputs),
    )
    return provable(report, request, partial(property_proof, problem, properties, report.results))


def _properties(request: PropertyRequest, table: pd.DataFrame) -> list[Property]:
    properties = []
    for kind in (PropertyKind.ALWAYS, PropertyKind.NEVER):
        if (text := getattr(request, kind)) is not None:
            parser = TermParser(text, kind, "age < 30 or debt == 0", table, "the table", None)
            properties.append(Property(kind, parser.text, parser.condition(parser.expression(), 0)))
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
