"""Claim: two sides favor the same inputs, or here is a replayed input that only one favors."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.encoders.models import Encoding, encode, mapped
from evenhand.ir.axes import Axes, Axis, InputWitness, ValueKind, rows_on, table_of
from evenhand.ir.bounds import Bounds
from evenhand.ir.events import Event, Tree
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats, Value, plain
from evenhand.ir.verdict import Verdict
from evenhand.readers.digests import object_digest
from evenhand.readers.estimators.decisions import Behavior, equal_to
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import NOT_READ_IN_MEMORY, NOT_READ_IN_TIME, Subject
from evenhand.support.clock import Deadline, OutOfTime
from evenhand.support.errors import InputError
from evenhand.verifiers.agreement.shares import prove_shares
from evenhand.verifiers.common.cells import Target, compile_on_ranges
from evenhand.verifiers.common.difference import Sides, find_difference
from evenhand.verifiers.common.search import Undecided, times_alone
from evenhand.verifiers.common.shares import InputVerdict, ShareSettings, count_shares

_SEEDS = 256

_Comparison = tuple[Sides, Flags, Callable[[Floats], tuple[Value, Value]]]
"""The sides, the rows on which they differ, and what each answers for a witness."""


def compare_models(
    models: Sequence[Any],
    subjects: Sequence[Subject],
    axes: Axes,
    settings: ShareSettings,
    deadline: Deadline,
) -> InputVerdict:
    """The verdict over all inputs on the axes, and the share of each group on which they differ.

    Beside a mitigator, the sides are compared by their chances, and nothing is certified.
    """
    for which, subject in zip(("first", "second"), subjects, strict=True):
        behavior, box = subject.outcomes.behavior, subject.black_box
        if box.mitigator:
            behavior = box.as_chances(1).behavior(table_of(axes, rows_on(axes)))
        if behavior is not Behavior.ROW_BY_ROW:
            reason = f"The {which} model {behavior.words}, so one input shows no difference."
            return InputVerdict(Verdict.UNKNOWN, reason=reason)
    first, second = subjects
    mitigators = [own for each in subjects if (own := each.black_box.mitigator)]
    sides, differs, answers = (_by_chances if mitigators else _by_decisions)(
        subjects, axes, deadline
    )
    result = _verdict(partial(_find_witness, models, subjects, sides, differs), answers, axes)
    if result.witness:
        cautions = dict.fromkeys(each.caution for each in mitigators if each.caution)
        result = replace(result, reason=" ".join(cautions) or None)
    verified = None
    if result.verdict is Verdict.CERTIFIED:
        verified = [Bounds.exactly(0)] * len(settings.groups)
    elif first.compiled and second.compiled:
        both = {**first.columns, **second.columns}
        columns = {name: both[name] for name in axes}
        verified = prove_shares(first.compiled, second.compiled, columns, settings, deadline)
    everyone = np.ones_like(differs)
    shares = count_shares(settings.groups, everyone, differs, verified, settings.confidence)
    return replace(result, shares=shares, by_chances=bool(mitigators))


def _by_decisions(subjects: Sequence[Subject], axes: Axes, deadline: Deadline) -> _Comparison:
    first, second = subjects
    times = times_alone(first.black_box, second.black_box)
    return (
        Sides(axes, [partial(_favors, each, axes) for each in subjects], times, deadline),
        first.outcomes.favored != second.outcomes.favored,
        lambda witness: (_decision(first, axes, witness), _decision(second, axes, witness)),
    )


def _by_chances(subjects: Sequence[Subject], axes: Axes, deadline: Deadline) -> _Comparison:
    """A side favors an input if it gives it the greater chance."""
    boxes = [each.black_box.as_chances(each.outcomes.favorable) for each in subjects]

    def chances(inputs: Floats) -> Floats:
        table = table_of(axes, inputs)
        return np.array([box.decide(table) for box in boxes])

    def gives_more(side: int, inputs: Floats) -> Flags:
        own = chances(inputs)
        return np.asarray(own[side] > own[1 - side])

    return (
        Sides(axes, [partial(gives_more, at) for at in (0, 1)], times_alone(*boxes), deadline),
        np.not_equal(*chances(rows_on(axes))),
        lambda witness: tuple(chances(witness)[:, 0].tolist()),
    )


def check_formula(subject: Subject, deadline: Deadline) -> InputVerdict:
    """Whether the model's encoding is right wherever it is sure, on the values that occur."""
    if (why := subject.why_not_compiled) in (NOT_READ_IN_TIME, NOT_READ_IN_MEMORY):
        return InputVerdict(Verdict.UNKNOWN, reason=f"There is no formula to check: {why}.")
    if subject.compiled is None:
        raise InputError(f"There is no formula to check: {subject.why_not_compiled}.")
    models = subject.compiled, _decoded(encode(subject.compiled, subject.columns))
    axes = {name: Axis(column, ValueKind.LISTED) for name, column in subject.columns.items()}
    points = {name: axis.seen for name, axis in axes.items()}

    def by_formula(inputs: Floats) -> Flags:
        columns = zip(points.items(), inputs.T, strict=True)
        codes: dict[Key, Any] = {name: seen.searchsorted(own) for (name, seen), own in columns}
        surely, possibly = models[1].favors(codes, len(inputs))
        return surely | (possibly & _favors(subject, axes, inputs))

    def decisions(witness: Floats) -> tuple[Value, Value]:
        other = subject.outcomes.favorable if by_formula(witness)[0] else "another class"
        return _decision(subject, axes, witness), other

    def find() -> Floats | None:
        times = times_alone(subject.black_box)
        sides = Sides(axes, [partial(_favors, subject, axes), by_formula], times, deadline)
        witness = sides.witness_among(rows_on(axes)[:_SEEDS])
        return find_difference(sides, models, points, {}) if witness is None else witness

    return _verdict(find, decisions, axes)


def _find_witness(
    models: Sequence[Any], subjects: Sequence[Subject], sides: Sides, differs: Flags
) -> Floats | None:
    """Real rows come first, then inputs near them, and then the search of all cells."""
    rows = rows_on(sides.axes)
    if differs.any():
        if (witness := sides.witness_among(rows[differs][:_SEEDS])) is None:
            raise Undecided("the rows on which they differed did not do so when asked again")
        return witness
    why_not = next((each.why_not_compiled for each in subjects if not each.compiled), None)
    if why_not is None and _are_copies(models, subjects):
        return None
    if not any(each.black_box.is_column for each in subjects):
        seeds = np.random.default_rng(0).permutation(len(rows))[:_SEEDS]
        with suppress(InputError):  # A black box need not take values that never occur.
            if (witness := sides.witness_near(rows[seeds])) is not None:
                return witness
    if why_not is not None:
        raise NotCompilable(why_not)
    targets = [
        Target(model, subject.black_box, subject.outcomes.favorable)
        for model, subject in zip(models, subjects, strict=True)
    ]
    compiled, points, obstacles = compile_on_ranges(targets, sides.axes, {}, sides.deadline)
    return find_difference(sides, compiled, points, obstacles, targets)


def _are_copies(models: Sequence[Any], subjects: Sequence[Subject]) -> bool:
    """Copies do the same arithmetic, so they also break every tie alike."""
    if subjects[0].black_box.inputs != subjects[1].black_box.inputs:
        return False
    first, second = map(object_digest, models)
    return models[0] is models[1] or (first is not None and first == second)


def _verdict(
    find: Callable[[], Floats | None],
    decisions: Callable[[Floats], tuple[Value, Value]],
    axes: Axes,
) -> InputVerdict:
    try:
        witness = find()
    except OutOfTime:
        reason = "Time ran out, with no difference found. A longer time limit may decide it."
        return InputVerdict(Verdict.UNKNOWN, reason=reason)
    except MemoryError:
        return InputVerdict(Verdict.UNKNOWN, reason="Memory ran out, with no difference found.")
    except (NotCompilable, Undecided) as why:
        reason = f"No difference was confirmed, but there is no proof: {why}."
        return InputVerdict(Verdict.UNKNOWN, reason=reason)
    if witness is None:
        return InputVerdict(Verdict.CERTIFIED)
    return InputVerdict(Verdict.REFUTED, witness=InputWitness.at(axes, witness, decisions(witness)))


def _favors(subject: Subject, axes: Axes, inputs: Floats) -> Flags:
    return equal_to(subject.black_box.decide(table_of(axes, inputs)), subject.outcomes.favorable)


def _decision(subject: Subject, axes: Axes, witness: Floats) -> Value:
    return plain(subject.black_box.decide(table_of(axes, witness)).iloc[0])


def _decoded(encoding: Encoding) -> Model:
    """What an encoding's clauses, constraints and scores say about the values of the columns."""
    matrix, cells = encoding.matrix, encoding.cells

    def on_values(event: Event) -> Event:
        return Event.where(event.key, event.holds(cells[event.key]))

    def by_value(tables: Mapping[Key, NDArray[Any]], _: object) -> dict[Key, NDArray[Any]]:
        return {key: by_cell[cells[key]] for key, by_cell in tables.items()}

    literals = {literal for clause in matrix.clauses for literal in clause}
    events = {literal: on_values(matrix.event(literal)) for literal in literals}
    return Model(
        tuple(Tree.any_of([events[literal] for literal in clause]) for clause in matrix.clauses),
        tuple(mapped(c, on_values, by_value) for c in matrix.constraints),
        encoding.inverted,
        tuple(mapped(score, on_values, by_value) for score in matrix.scores),
    )
