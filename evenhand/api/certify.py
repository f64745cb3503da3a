"""Would a prediction survive biased or poisoned training data?"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from evenhand.api.calls import verb
from evenhand.api.inputs import ResolvedInputs, require_training_labels, seed_of
from evenhand.api.requests.training import CertifyRequest
from evenhand.ir.certification import Task
from evenhand.ir.groups import Group, split_into_groups
from evenhand.ir.schema import Column, Flags, is_numeric, plain, require_columns, require_value
from evenhand.ir.verdict import Basis
from evenhand.readers.languages.bias import read_bias
from evenhand.readers.outcomes import read_truth
from evenhand.readers.preprocessing.pipelines import seeded
from evenhand.readers.tables.cells import refuse_numbers_as_text
from evenhand.readers.tables.names import as_named
from evenhand.readers.tables.overlap import find_overlap
from evenhand.readers.tables.tolerances import read_tolerances
from evenhand.reports.certify import CertifyReport
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError, listing
from evenhand.verifiers.common.driver import certifier_for, part_of, run_certifier
from evenhand.verifiers.groups.results import read_limits
from evenhand.verifiers.retrained.rates import Requirements
from evenhand.verifiers.retrained.verify import certify_fairness

_MOST_BUDGETS = 200
_SAMPLE = (
    "For the fairness verdict, the test rows are an independent sample of people. A witness is "
    "chosen with those rows in view, so confirm a narrow refutation on fresh ones."
)
_AMOUNT = re.compile(r"(?P<count>[0-9]{1,12})|(?P<share>[0-9]{0,3}\.?[0-9]{1,20})\s*%")


@verb(CertifyRequest)
def certify(request: CertifyRequest) -> CertifyReport:
    deadline, seed = Deadline.after(request.time_limit), seed_of(request.random_state)
    certifier = certifier_for(request.learner)  # Refuses a learner before any table is read.
    resolved = ResolvedInputs.read(request, request.train)
    request, train, test = resolved.request, resolved.table, resolved.second_table(request.test)
    label, (protected,) = request.label, as_named(test, request.protected)
    inputs = _inputs(train, test, label, request.features)
    # A column of gaps alone is read as numbers, which an encoder of text cannot take.
    blank = [name for name in inputs if not (test[name].count() or is_numeric(train[name]))]
    test = test.astype(dict.fromkeys(blank, object))
    movable, where = train[list(inputs)], "the set of features"
    task = Task(
        learner=seeded(request.learner, seed),
        train=train,
        test=test,
        features=inputs,
        label=label,
        bias=read_bias(request.bias, train, label),
        vary=tuple(require_columns(movable, request.vary, "vary", where)),
        tolerance=read_tolerances(movable, request.tolerance or {}, where, " Use vary for it."),
        refute=request.refute,
        radius=request.radius,
        # A vote among random models is one draw, even in a census.
        confidence=request.confidence or Task.confidence,
        deadline=deadline,
        n_jobs=request.n_jobs,
        random_state=seed,
    )
    if not (task.bias.terms or task.vary or task.tolerance):
        raise InputError("There is nothing to certify: give a bias, such as 'flip(1%)'.")
    splitting = require_columns(test, protected, "protected", "the test table")
    groups = split_into_groups(test, splitting) if splitting else []
    budgets = _budgets(request.curve, task)
    asked = _requirements(request, task, groups)
    if asked and certifier.gives_all_radii:
        raise InputError("A fairness verdict is for trees, neighbors and linear models alone.")
    for_rows = replace(task, deadline=part_of(deadline, 2)) if asked else task
    result, reaches = run_certifier(for_rows, budgets)
    fairness = certify_fairness(task, result, asked) if asked else None
    result = replace(result, joint=None)
    if asked and asked.confidence is not None:
        basis, assumptions = (*result.basis, Basis.STATISTICS), (*result.assumptions, _SAMPLE)
        result = replace(result, basis=basis, assumptions=assumptions)
    return CertifyReport(task, result, groups, request.require, reaches, budgets, fairness)


def _requirements(request: CertifyRequest, task: Task, groups: list[Group]) -> Requirements | None:
    given = [name for name, limit in request.limits.items() if limit is not None]
    if not given and request.favorable is None and request.missing_groups == "bound":
        return None
    if not (given and groups) or request.favorable is None:
        raise InputError(
            "A fairness verdict needs protected, favorable and a requirement such as min_ratio."
        )
    if task.vary or task.tolerance:
        raise InputError(
            "A fairness verdict is about the test rows as they are. Drop vary and tolerance."
        )
    limits = read_limits(task.label, **request.limits)
    classes = list(map(plain, Column.of(task.train[task.label]).values.array))
    wanted: Any = request.favorable if is_list_like(request.favorable) else [request.favorable]
    good = {require_value(each, classes, "favorable", "the classes") for each in wanted}
    if not 0 < len(good) < len(classes):
        raise InputError("favorable must name some of the classes, and not all of them.")
    favorable = tuple(classes[at] for at in sorted(good))
    truth: tuple[Flags, ...] = ()
    if any(metric.needs_label for metric in limits):
        require_columns(task.test, [task.label], "label", "the test table")
        each = [read_truth(task.test[task.label], own, classes) for own in favorable]
        truth = np.any([own[0] for own in each], axis=0), np.all([own[1] for own in each], axis=0)
    caveat = None
    if request.confidence and (
        sign := find_overlap(task.test, task.train, task.features, None).sign
    ):
        caveat = f"The requirements hold, but the test table seems to have training rows: {sign}."
    bounds_missing = request.missing_groups == "bound"
    return Requirements(
        groups, favorable, limits, request.confidence, truth, bounds_missing, caveat
    )


def _budgets(curve: Sequence[int | str], task: Task) -> list[int]:
    if isinstance(curve, str) or not isinstance(curve, Iterable):
        raise InputError(f"curve must list budgets, as [5, '0.5%', '1%'], not {curve!r}.")
    budgets, rows = set(), len(task.train)
    for given in curve:
        if not (amount := _AMOUNT.fullmatch(str(given).strip())):
            raise InputError(f"curve: {given!r} is neither a count of rows nor a percentage.")
        budget = int(amount["count"] or math.ceil(Fraction(amount["share"]) * rows / 100))
        if budget > rows:
            raise InputError(f"curve: {given!r} is more than the {rows:,} training rows.")
        budgets.add(budget)
        if len(budgets) > _MOST_BUDGETS:
            raise InputError(f"curve: the limit is {_MOST_BUDGETS} budgets. Try radius=True.")
    if budgets and not task.bias.terms:
        raise InputError("curve scales the bias, so give one, such as 'flip(1%)'.")
    return sorted(budgets)


def _inputs(
    train: pd.DataFrame, test: pd.DataFrame, label: str, features: Sequence[str] | None
) -> tuple[str, ...]:
    require_training_labels(train, label)
    if features is None:
        features = [name for name in train.columns if name != label]
    inputs = require_columns(train, features, "features", "the training table")
    if label in inputs or not inputs:
        raise InputError(f"features must name at least one column, and not the label {label!r}.")
    require_columns(test, inputs, "features", "the test table")
    unlike = [name for name in inputs if is_numeric(train[name]) != is_numeric(test[name])]
    if unlike := [name for name in unlike if test[name].count()]:
        if not train[unlike[0]].count():
            raise InputError(f"The column {unlike[0]!r} is empty in the training table.")
        for table in (train, test):
            refuse_numbers_as_text(table[unlike[0]])
        raise InputError(f"Only one of the two tables holds numbers in {listing(unlike)}.")
    return tuple(inputs)
