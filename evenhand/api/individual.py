"""Would anyone get another decision if only their protected values were different?"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from evenhand.api.calls import verb
from evenhand.ir.groups import Group, split_into_groups
from evenhand.ir.schema import is_numeric, plain, require_columns
from evenhand.readers.estimators.decisions import (
    BlackBox,
    classes_of,
    read_black_box,
    read_favorable,
)
from evenhand.readers.estimators.spelling import mismatches, read_table_for
from evenhand.readers.estimators.thresholds import at_threshold
from evenhand.readers.models.learned_values import knows_baseline, read_axes
from evenhand.readers.populations.learners import LEARNERS
from evenhand.readers.tables.names import as_named
from evenhand.readers.tables.protected import Cuts, by_column, read_grouping
from evenhand.readers.tables.recodings import Recoding, find_recodings
from evenhand.readers.tables.sources import TableSource
from evenhand.readers.tables.tolerances import read_tolerances
from evenhand.reports.individual import IndividualReport, Scope
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError, require_choice, require_jobs, require_number
from evenhand.verifiers.common.shares import ShareSettings
from evenhand.verifiers.individuals.problem import Block, TwinProblem
from evenhand.verifiers.individuals.verify import verify_twins

_SECONDS = 60.0
_MOST_CODES = 25


@verb
def verify_individual(
    model: Any,
    data: TableSource,
    *,
    protected: Sequence[str] = (),
    tolerance: Mapping[str, float | str] | None = None,
    favorable: object = None,
    threshold: float | None = None,
    features: Sequence[str] | None = None,
    shares: bool = True,
    bins: Cuts | None = None,
    population: Literal["network", "independent", "rows"] = "network",
    confidence: float = 0.95,
    time_limit: float | None = _SECONDS,
    n_jobs: int | None = None,
) -> IndividualReport:
    """Prove that no twins get different decisions, or find twins that do.

    Twins are two inputs within the ranges of `data` that are equal, except in the protected
    columns and within the tolerances. Inputs that recode a protected column, such as its dummies,
    change with it. Categories that the model has learned count even if `data` lacks them.

    Parameters
    ----------
    model
        A fitted classifier or Pipeline, any object with `predict`, or a function. What cannot be
        compiled can be refuted, but is certified only if it is not given those columns.
    data
        A DataFrame or a path. It gives each column's range, and the rows for the shares.
    protected
        The columns in which twins may differ freely.
    tolerance
        How far twins may differ in other columns: an amount, as in ``{"age": 2}``, or a
        percentage of the column's range, such as ``"2%"``.
    favorable
        The good outcome. Only `threshold` needs it, since any two classes count as different.
    threshold
        Decide `favorable` where its probability is at least this.
    features
        The model's input columns, in order. Required if it was fitted on a bare array.
    shares
        Whether to find the share of people whose decision depends on their protected values.
    bins
        For a numeric protected column, where the groups of the shares start.
    population
        What the `verified` shares are about, as in `verify`.
    confidence
        For the intervals of all shares together. The verdict does not depend on it.
    time_limit
        Seconds after which the verdict is unknown, and the shares are what is known by then.
    n_jobs
        As in scikit-learn, for the proved shares. No result depends on it.
    """
    deadline = Deadline.after(time_limit)
    require_choice("population", population, LEARNERS)
    require_number("confidence", confidence, 0, 1, strict=True)
    require_jobs(n_jobs)
    if isinstance(model, str):
        raise InputError(
            f"model: recorded decisions, as in the column {model!r}, do not say what a twin would "
            "get. Pass the model or a function."
        )
    if threshold is not None:
        model = at_threshold(model, threshold, favorable)
    table = read_table_for([model], data, features)
    protected, tolerance, features, bins = as_named(table, protected, tolerance, features, bins)
    protected = require_columns(table, protected, "protected")
    amounts = read_tolerances(table, {} if tolerance is None else tolerance)
    black_box = read_black_box(model, table, features)
    recodings = [
        each.with_baseline()
        if each.lacks_baseline and knows_baseline(model, black_box, table, list(each.levels))
        else each
        for each in find_recodings(table, protected, black_box.inputs)
    ]
    _require_twins(table, protected, recodings, amounts)
    groups = _groups(table, protected, bins)
    problem = _problem(model, black_box, table, protected, recodings, amounts, deadline)
    classes = black_box.classes or classes_of(black_box, black_box.decide(table), favorable)
    good = None if favorable is None else read_favorable(favorable, classes)

    settings = ShareSettings(groups, population, confidence, n_jobs)
    result = verify_twins(problem, settings if shares and protected else None, good)
    is_proved = any(share.verified for share in result.shares)
    return IndividualReport(
        result,
        Scope(
            protected, amounts, {name: axis.kind for name, axis in problem.axes.items()}, recodings
        ),
        good,
        confidence if result.shares else None,
        LEARNERS[population].description if is_proved else None,
        mismatches(model, table, black_box.inputs),
    )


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
