"""Would a prediction survive biased or poisoned training data?"""

import math
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction

import pandas as pd

from evenhand.api.calls import verb
from evenhand.api.inputs import ResolvedInputs, require_training_labels, seed_of
from evenhand.api.requests import CertifyRequest
from evenhand.ir.certification import Task
from evenhand.ir.groups import split_into_groups
from evenhand.ir.schema import is_numeric, require_columns
from evenhand.readers.languages.bias import read_bias
from evenhand.readers.preprocessing.pipelines import seeded
from evenhand.readers.tables.cells import refuse_numbers_as_text
from evenhand.readers.tables.names import as_named
from evenhand.readers.tables.tolerances import read_tolerances
from evenhand.reports.certify import CertifyReport
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError, listing
from evenhand.verifiers.common.driver import certifier_for, run_certifier

_MOST_BUDGETS = 200
_AMOUNT = re.compile(r"(?P<count>[0-9]{1,12})|(?P<share>[0-9]{0,3}\.?[0-9]{1,20})\s*%")


@verb(CertifyRequest)
def certify(request: CertifyRequest) -> CertifyReport:
    deadline, seed = Deadline.after(request.time_limit), seed_of(request.random_state)
    certifier_for(request.learner)  # Refuses a learner before any table is read.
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
        confidence=request.confidence or CertifyRequest.confidence,
        deadline=deadline,
        n_jobs=request.n_jobs,
        random_state=seed,
    )
    if not (task.bias.terms or task.vary or task.tolerance):
        raise InputError("There is nothing to certify: give a bias, such as 'flip(1%)'.")
    splitting = require_columns(test, protected, "protected", "the test table")
    groups = split_into_groups(test, splitting) if splitting else []
    budgets = _budgets(request.curve, task)
    result, reaches = run_certifier(task, budgets)
    return CertifyReport(task, result, groups, request.require, reaches, budgets)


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
