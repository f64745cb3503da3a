"""Do two models decide alike, and does a model's formula say what the model does?"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from evenhand.api.calls import verb
from evenhand.ir.groups import Group, split_into_groups
from evenhand.readers.estimators.spelling import read_table_for
from evenhand.readers.models.learned_values import read_axes
from evenhand.readers.populations.learners import LEARNERS
from evenhand.readers.subjects import read_subject
from evenhand.readers.tables.names import as_named
from evenhand.readers.tables.protected import Cuts, read_grouping
from evenhand.readers.tables.sources import TableSource
from evenhand.reports.agreement import AgreementReport
from evenhand.support.clock import Deadline
from evenhand.support.errors import require_choice, require_jobs, require_number
from evenhand.verifiers.agreement.verify import check_formula, compare_models
from evenhand.verifiers.common.shares import ShareSettings

_SECONDS = 60.0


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

    The inputs range as in `verify_individual`. The report also gives the share on which they
    differ, of everyone or of each group of the `protected` columns. The arguments are as in
    `verify`.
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
    groups = [Group({}, np.arange(len(table)))]
    if len(protected):
        grouping = read_grouping(table, protected, bins)
        groups = split_into_groups(grouping, list(grouping))

    axes = read_axes([(model, first.black_box), (other, second.black_box)], table)
    axes = {name: axes[name] for name in table if name in axes}
    settings = ShareSettings(groups, population, confidence, n_jobs)
    result = compare_models((model, other), (first, second), axes, settings, deadline)
    return AgreementReport(
        result,
        ("The first model", "the second"),
        first.outcomes.favorable,
        {name: axis.kind for name, axis in axes.items()},
        confidence if result.shares else None,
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
    result = check_formula(subject, deadline)
    return AgreementReport(result, ("The model", "its formula"), subject.outcomes.favorable)
