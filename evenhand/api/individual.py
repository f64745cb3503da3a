"""Would anyone get another decision if only their protected values were different?"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from evenhand.api.calls import verb
from evenhand.api.inputs import ResolvedInputs
from evenhand.api.proving import provable
from evenhand.api.requests.inputs import IndividualRequest
from evenhand.ir.groups import Group, split_into_groups
from evenhand.ir.schema import is_numeric, plain, require_columns
from evenhand.proofs.inputs import twins_proof
from evenhand.readers.estimators.decisions import (
    BlackBox,
    classes_of,
    read_black_box,
    read_favorable,
)
from evenhand.readers.estimators.spelling import mismatches
from evenhand.readers.models.learned_values import knows_baseline, read_axes
from evenhand.readers.populations.learners import LEARNERS
from evenhand.readers.tables.protected import Cuts, by_column, read_grouping
from evenhand.readers.tables.recodings import Recoding, find_recodings
from evenhand.readers.tables.tolerances import read_tolerances
from evenhand.reports.individual import IndividualReport, Scope
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError
from evenhand.verifiers.common.shares import ShareSettings
from evenhand.verifiers.individuals.problem import Block, TwinProblem
from evenhand.verifiers.individuals.verify import verify_twins

_MOST_CODES = 25


@verb(IndividualRequest)
def verify_individual(request: IndividualRequest) -> IndividualReport:
    deadline = Deadline.after(request.time_limit)
    if isinstance(column := request.model, str):
        raise InputError(
            f"model: recorded decisions, as in the column {column!r}, do not say what a twin would "
            "get. Pass the model or a function."
        )
    inputs = ResolvedInputs.read(request, request.data)
    request, table, decider = inputs.request, inputs.table, inputs.decider()
    model, favorable = decider.model, decider.favorable
    protected = require_columns(table, request.protected, "protected")
    amounts = read_tolerances(table, {} if request.tolerance is None else request.tolerance)
    black_box = read_black_box(model, table, decider.features)
    recodings = [
        each.with_baseline()
        if each.lacks_baseline and knows_baseline(model, black_box, table, list(each.levels))
        else each
        for each in find_recodings(table, protected, black_box.inputs)
    ]
    _require_twins(table, protected, recodings, amounts)
    groups = _groups(table, protected, request.bins)
    problem = _problem(model, black_box, table, protected, recodings, amounts, deadline)
    classes = black_box.classes or classes_of(black_box, black_box.decide(table), favorable)
    favorable = 1 if favorable is None and black_box.mitigator else favorable
    good = None if favorable is None else read_favorable(favorable, classes)

    is_default = request.time_limit is IndividualRequest.time_limit  # Not just equal to it.
    is_timed = not is_default and request.time_limit not in (None, math.inf)
    settings = ShareSettings(
        groups, request.population, request.confidence, request.n_jobs, uses_all_time=is_timed
    )
    result = verify_twins(problem, settings if request.shares and protected else None, good)
    is_proved = any(share.verified for share in result.shares)
    report = IndividualReport(
        result,
        Scope(
            protected, amounts, {name: axis.kind for name, axis in problem.axes.items()}, recodings
        ),
        good,
        request.confidence if result.shares else None,
        LEARNERS[request.population].description if is_proved else None,
        mismatches(model, table, black_box.inputs),
    )
    return provable(report, request, partial(twins_proof, problem, result))


def _require_twins(
    table: pd.DataFrame,
    protected: Sequence[str],
    recodings: Sequence[Recoding],
    amounts: Mapping[str, float],
) -> None:
    """Refuse a question that has no twins, since its certificate would say nothing."""
    if not protected and not any(amounts.values()):
        raise InputError("There is nothing to verify: give protected columns, or a tolerance.")
    for name in protected:
        if name in amounts:
            raise InputError(
                f"{name!r} is protected, so it may take any value. Drop its tolerance."
            )
        is_tied = any(name in each.protected and len(each.levels) > 1 for each in recodings)
        if len(values := table[name].dropna().unique()) < 2 and not is_tied:
            only = f"only {plain(values[0])!r}" if len(values) else "no values"
            raise InputError(f"protected: twins cannot differ in {name!r}, which holds {only}.")


def _problem(
    model: Any,
    black_box: BlackBox,
    table: pd.DataFrame,
    protected: Sequence[str],
    recodings: Sequence[Recoding],
    amounts: Mapping[str, float],
    deadline: Deadline,
) -> TwinProblem:
    listed = {name: list(own) for each in recodings for name, own in each.levels.items()}
    varying = [name for name in black_box.inputs if name in protected or name in listed]
    axes = read_axes([(model, black_box)], table, listed=listed, protected=varying)
    reach = {name: amount for name, amount in amounts.items() if amount and name in axes}
    for name in reach:
        if name in listed:
            raise InputError(f"{name!r} changes with a protected column. Drop its tolerance.")
        if not axes[name].holds_numbers:
            raise InputError(f"tolerance: {name!r} holds no numbers, or some that are too large.")
    tied = [Block.of(each, axes) for each in recodings]
    return TwinProblem(model, black_box, axes, varying, reach, deadline, tied)


def _groups(table: pd.DataFrame, protected: Sequence[str], bins: Cuts | None) -> list[Group]:
    """A column of many numbers makes groups only if it has bins."""
    cuts = by_column("bins", bins, table[list(protected)])
    names = [
        name
        for name in protected
        if name in cuts or not is_numeric(table[name]) or table[name].nunique() <= _MOST_CODES
    ]
    if not names:
        return [Group({}, np.arange(len(table)))]
    return split_into_groups(read_grouping(table, names, cuts), names)
