"""Do two models decide alike, and does a model's formula say what the model does?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from evenhand.api.calls import verb
from evenhand.encoders.conjunctions import simplified
from evenhand.encoders.models import encode
from evenhand.ir.bounds import Bounds
from evenhand.ir.clock import Deadline, OutOfTime
from evenhand.ir.errors import InputError, require_choice, require_jobs, require_number
from evenhand.ir.groups import Group, split_into_groups
from evenhand.ir.intervals import intervals
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments
from evenhand.ir.schema import Column, Columns, Value, plain
from evenhand.ir.verdict import Verdict
from evenhand.readers.estimators.decisions import equal_to
from evenhand.readers.estimators.features import rows_of
from evenhand.readers.estimators.spelling import read_table_for
from evenhand.readers.populations.learners import LEARNERS
from evenhand.readers.subjects import Subject, read_subject
from evenhand.readers.tables.names import as_named
from evenhand.readers.tables.protected import Cuts, read_grouping
from evenhand.readers.tables.sources import TableSource
from evenhand.reports.agreement import AgreementReport
from evenhand.solvers.goal import DEFAULT_WIDTH, Goal
from evenhand.verifiers import agreement
from evenhand.verifiers.agreement import Agreement, Difference, Share
from evenhand.verifiers.groups.proofs import prove_rates

_SECONDS = 60.0
_EFFORT = 0.5

_Decide = Callable[[Assignments], tuple[Value, bool]]
"""One side's decision on one input, and whether that is favorable."""


@verb
def compare(
    model: Any,
    other: Any,
    data: TableSource,
    *,
    favorable: object = None,
    protected: Sequence[str] = (),
    features: Sequence[str] | None = None,
    bins: Cuts | None = None,
    population: Literal["network", "independent", "rows"] = "network",
    confidence: float = 0.95,
    time_limit: float | None = _SECONDS,
    n_jobs: int | None = None,
) -> AgreementReport:
    """Prove that two models favor the same inputs, or find one where they differ.

    The inputs are all combinations of the values in the columns of `data`. The report also gives
    the share on which they differ, of everyone or of each group of the `protected` columns. The
    arguments are as in `verify`.
    """
    deadline = Deadline.after(time_limit)
    require_choice("population", population, LEARNERS)
    require_number("confidence", confidence, 0, 1, strict=True)
    require_jobs(n_jobs)
    table = read_table_for([model, other], data, features)
    protected, features = as_named(table, protected, features)
    first, second = (
        read_subject(each, table, favorable, features=features) for each in (model, other)
    )
    columns = Columns(table, [*first.columns, *second.columns])
    groups = [Group({}, np.arange(len(table)))]
    if len(protected):
        grouping = read_grouping(table, protected, bins)
        groups = split_into_groups(grouping, list(grouping))

    differs = first.outcomes.favored != second.outcomes.favored
    verified: Sequence[Bounds | None] = [None] * len(groups)
    sides = (_predictor(first, columns), _predictor(second, columns))
    if differs.any():
        row = np.flatnonzero(differs)[:1]
        result = _replayed({name: columns[name].codes[row] for name in columns}, columns, *sides)
    elif first.compiled and second.compiled:
        result = _search(first.compiled, second.compiled, columns, deadline, *sides)
    else:
        why = first.why_not_compiled or second.why_not_compiled
        result = Agreement(Verdict.UNKNOWN, reason=f"They agree on the rows, but {why}.")
    if result.verdict is Verdict.CERTIFIED:
        verified = [Bounds.exactly(0)] * len(groups)
    elif first.compiled and second.compiled:
        goal = Goal(DEFAULT_WIDTH / 4, deadline, effort=_EFFORT / 3)
        verified = _shares(
            first.compiled, second.compiled, columns, groups, population, goal, n_jobs
        )

    counts = [int(differs[group.rows].sum()) for group in groups]
    ranges = intervals(counts, [len(group.rows) for group in groups], confidence, len(groups))
    shares = list(map(Share, groups, counts, ranges, verified))
    return AgreementReport(
        replace(result, shares=shares),
        ("The first model", "the second"),
        first.outcomes.favorable,
        confidence,
        LEARNERS[population].description if first.compiled and second.compiled else None,
    )


@verb
def check_encoding(
    model: Any,
    data: TableSource,
    *,
    favorable: object = None,
    features: Sequence[str] | None = None,
    time_limit: float | None = _SECONDS,
) -> AgreementReport:
    """Prove that the clauses and constraints that `verify` solves say what the model does.

    Otherwise find an input where they do not. The inputs are all combinations of the values in the
    columns of `data`. The arguments are as in `verify`.
    """
    deadline = Deadline.after(time_limit)
    table = read_table_for([model], data, features)
    (features,) = as_named(table, features)
    subject = read_subject(model, table, favorable, features=features)
    if subject.compiled is None:
        raise InputError(f"There is no formula to check: {subject.why_not_compiled}.")
    formula = agreement.decoded(encode(subject.compiled, subject.columns))

    def by_formula(values: Assignments) -> tuple[Value, bool]:
        favors = bool(formula.favors(values, 1)[0][0])
        return subject.outcomes.favorable if favors else "another class", favors

    by_model = _predictor(subject, subject.columns)
    result = _search(subject.compiled, formula, subject.columns, deadline, by_model, by_formula)
    return AgreementReport(result, ("The model", "its formula"), subject.outcomes.favorable)


def _predictor(subject: Subject, columns: Mapping[str, Column]) -> _Decide:
    def decide(values: Assignments) -> tuple[Value, bool]:
        decisions: pd.Series = subject.black_box.decide(rows_of(columns, values))
        return plain(decisions.iloc[0]), bool(equal_to(decisions, subject.outcomes.favorable)[0])

    return decide


def _search(
    first: Model, second: Model, columns: Mapping[str, Column], deadline: Deadline, *sides: _Decide
) -> Agreement:
    try:
        values = agreement.find_difference(first, second, columns, deadline)
    except OutOfTime:
        reason = "Time ran out, with no difference found. A longer time limit may decide it."
        return Agreement(Verdict.UNKNOWN, reason=reason)
    return Agreement(Verdict.CERTIFIED) if values is None else _replayed(values, columns, *sides)


def _replayed(values: Assignments, columns: Mapping[str, Column], *sides: _Decide) -> Agreement:
    (decision, favors), (other_decision, other_favors) = (decide(values) for decide in sides)
    if favors == other_favors:
        return Agreement(Verdict.UNKNOWN, reason="A difference was found, but did not replay.")
    row = {name: plain(column.values.array[values[name][0]]) for name, column in columns.items()}
    return Agreement(Verdict.REFUTED, Difference(row, (decision, other_decision)))


def _shares(
    first: Model,
    second: Model,
    columns: Mapping[str, Column],
    groups: Sequence[Group],
    population: str,
    goal: Goal,
    n_jobs: int | None,
) -> list[Bounds]:
    codes: Assignments = {name: column.codes for name, column in columns.items()}
    parts = agreement.parts_of_difference(first, second, codes)
    learner = LEARNERS[population](columns, agreement.conjunction(first, second))
    rows = [group.rows for group in groups]
    # The two pieces of similar margins get closer bounds from a goal that is within reach.
    loose = replace(goal, max_width=2 * min(len(groups), 2) * DEFAULT_WIDTH)
    goals = [goal, goal, *([goal] if len(parts) == 3 else [loose, loose])]
    rates = [
        prove_rates(encode(simplified(part), columns), learner, rows, own, n_jobs)
        for part, own in zip(parts, goals, strict=True)
    ]
    return [
        agreement.differing_share(first, second, [rate for rate in own if rate])
        for own in zip(*rates, strict=True)
    ]
