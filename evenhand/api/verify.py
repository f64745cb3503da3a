"""Does a fitted model treat groups alike?"""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any, Literal

from evenhand.encoders.models import encode
from evenhand.ir.bounds import as_written
from evenhand.ir.clock import Deadline
from evenhand.ir.errors import (
    InputError,
    require_choice,
    require_count,
    require_jobs,
    require_number,
)
from evenhand.ir.population import Population
from evenhand.ir.schema import Columns, require_columns
from evenhand.readers.decisions import read_black_box
from evenhand.readers.models import compile_model
from evenhand.readers.outcomes import read_outcomes
from evenhand.readers.pipelines import NotCompilable
from evenhand.readers.populations import LEARNERS
from evenhand.readers.protected import Bins, read_groups
from evenhand.readers.spelling import spelled_for, unknown_categories
from evenhand.readers.tables import TableSource, read_table
from evenhand.readers.training import sign_of_training
from evenhand.reports.verify import Circumstances, VerifyReport
from evenhand.solvers.goal import Goal
from evenhand.verifiers.groups.judging import Prover, judge
from evenhand.verifiers.groups.rates import prove_rates
from evenhand.verifiers.groups.results import Metric, Settings

DEFAULT_WIDTH = 0.005


def verify(
    model: Any,
    data: TableSource,
    *,
    protected: Sequence[str],
    favorable: object = None,
    label: str | None = None,
    features: Sequence[str] | None = None,
    population: Literal["network", "independent", "rows"] = "network",
    min_ratio: float | None = 0.8,
    max_difference: float | None = None,
    max_odds_difference: float | None = None,
    reference: Mapping[str, object] | None = None,
    bins: Bins | None = None,
    confidence: float | None = 0.95,
    min_group_size: int = 0,
    max_width: float | None = None,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> VerifyReport:
    """Compare how often each group gets the favorable decision.

    Parameters
    ----------
    model
        A fitted classifier or Pipeline, any object with `predict`, or the name of a column of
        decisions. Trees and linear models get a proof; the rest are judged on the rows alone.
    data
        A DataFrame or a path, with rows that the model was not trained on.
    protected
        The columns whose combinations make the groups. They need not be inputs of the model.
    favorable
        The good outcome. Required.
    label
        A column of true outcomes, which adds equalized odds.
    features
        The model's input columns, in order. Required if it was fitted on a bare array.
    population
        What the `verified` rates are about. "network": a Bayesian network learned from each
        group's rows. "independent": each column on its own, within each group. "rows": the rows.
    min_ratio
        The least disparate impact: the lowest group's rate over the highest's. None drops it.
    max_difference
        The most statistical parity: the highest rate minus the lowest.
    max_odds_difference
        The most equalized odds: the widest gap in true or in false positive rates.
    reference
        A control group, such as ``{"race": "White"}``. Disparate impact is then the lowest other
        rate over its rate.
    bins
        For a numeric protected column, where its groups start, such as ``{"age": [25, 40]}``,
        or "each" to make every number a group.
    confidence
        For all groups together. None means that the rows are everyone of interest.
    min_group_size
        Smaller groups are shown, but left out of the metrics.
    max_width
        Refine each `verified` rate until its bounds are this close. By default trees are exact
        and linear models reach 0.005.
    time_limit
        Seconds after which the proofs stop with the bounds that they have.
    n_jobs, random_state
        As in scikit-learn. No result of `verify` depends on either.
    """
    width = DEFAULT_WIDTH if max_width is None else max_width
    require_number("max_width", width, 0, 1)
    goal = Goal(width, Deadline.after(time_limit))
    limits = _limits(min_ratio, max_difference, max_odds_difference, label)
    if confidence is not None:
        require_number("confidence", confidence, 0, 1, strict=True)
    require_choice("population", population, LEARNERS)
    require_count("min_group_size", min_group_size)
    require_jobs(n_jobs)

    table = read_table(data)
    if isinstance(data, str | Path):
        table = spelled_for(model, table, features)
    groups, control = read_groups(table, protected, bins or {}, reference)
    if label is not None:
        require_columns(table, [label], "label")
    black_box = read_black_box(model, table, features)
    outcomes = read_outcomes(black_box, table, favorable, label)

    columns = Columns(table, [*black_box.inputs, *groups[0].values])
    prove: Prover | None = None
    why_not_compiled = None
    try:
        compiled = compile_model(model, black_box, columns, outcomes.favorable, outcomes.favored)
    except NotCompilable as obstacle:
        why_not_compiled, learner = str(obstacle), LEARNERS[population](columns, None)
    else:
        learner = LEARNERS[population](columns, compiled)
        encoding = encode(compiled, {name: len(columns[name]) for name in columns})
        prove = partial(prove_rates, encoding, learner, goal=goal, n_jobs=n_jobs)

    inputs = table[list(black_box.inputs)]
    training_sign = None if confidence is None else sign_of_training(model, inputs)
    settings = Settings(limits, control, confidence, min_group_size)
    result = judge(groups, outcomes.favored, outcomes.truth, prove, settings, training_sign)
    circumstances = Circumstances(
        outcomes.favorable,
        black_box.name,
        why_not_compiled,
        training_sign,
        unknown_categories(model, table, black_box.inputs),
        width,
        goal.deadline.passed,
    )
    return VerifyReport(result, settings, circumstances, Population(population, groups, learner))


def _limits(
    min_ratio: float | None,
    max_difference: float | None,
    max_odds_difference: float | None,
    label: str | None,
) -> dict[Metric, Fraction]:
    if max_odds_difference is not None and label is None:
        raise InputError("max_odds_difference needs label, the column of true outcomes.")
    limits = {}
    for metric, name, limit in (
        (Metric.DISPARATE_IMPACT, "min_ratio", min_ratio),
        (Metric.STATISTICAL_PARITY, "max_difference", max_difference),
        (Metric.EQUALIZED_ODDS, "max_odds_difference", max_odds_difference),
    ):
        if limit is not None:
            require_number(name, limit, 0, 1)
            limits[metric] = as_written(limit)
    if not limits:
        raise InputError("Set one of min_ratio, max_difference and max_odds_difference.")
    return limits
