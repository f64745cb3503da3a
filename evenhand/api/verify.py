"""Does a fitted model treat groups alike?"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from evenhand.api.calls import verb
from evenhand.api.declared import verify_declared
from evenhand.ir.clock import Deadline
from evenhand.ir.declared import DeclaredPopulation
from evenhand.ir.errors import (
    InputError,
    require_choice,
    require_count,
    require_jobs,
    require_number,
)
from evenhand.ir.groups import split_into_groups
from evenhand.ir.population import LearnedPopulation, Learner
from evenhand.readers.pooled import PooledLearner
from evenhand.readers.populations import LEARNERS, StructuredLearner, read_structure
from evenhand.readers.protected import (
    Cuts,
    are_too_many_to_list,
    largest_groups,
    read_grouping,
    read_reference,
)
from evenhand.readers.spelling import mismatches, read_table_for
from evenhand.readers.subjects import Subject, read_subject
from evenhand.readers.tables import TableSource
from evenhand.readers.training import sign_of_training
from evenhand.reports.export import write_queries
from evenhand.reports.verify import Circumstances, VerifyReport
from evenhand.solvers.goal import DEFAULT_WIDTH, Goal
from evenhand.solvers.outside import find_solver
from evenhand.verifiers.groups.attribution import attribute
from evenhand.verifiers.groups.judging import judge
from evenhand.verifiers.groups.proofs import find_rates
from evenhand.verifiers.groups.results import Metric, Settings, read_limits


@verb
def verify(
    model: Any,
    data: TableSource | None = None,
    *,
    protected: Sequence[str],
    favorable: object = None,
    label: str | None = None,
    features: Sequence[str] | None = None,
    population: str | Path | DeclaredPopulation | LearnedPopulation = "network",
    structure: Mapping[str, Sequence[str]] | None = None,
    min_ratio: float | None = 0.8,
    max_difference: float | None = None,
    max_odds_difference: float | None = None,
    reference: Mapping[str, object] | None = None,
    bins: Cuts | None = None,
    confidence: float | None = 0.95,
    min_group_size: int = 0,
    groups: Literal["auto", "list", "search"] = "auto",
    explain: bool = False,
    max_width: float | None = None,
    solver: str | Path | None = None,
    export: str | Path | None = None,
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
        Or a `DeclaredPopulation`, or its JSON or TOML file; `data` is then not used.
    structure
        The network's edges, as each column's parents, in place of learning them.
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
    groups
        "list" proves each group's rate. "search" finds the most and least favored of all
        combinations of protected values without listing them. "auto" searches if they are many.
    explain
        Whether to find how the metrics change as each input is made alike in all groups.
    max_width
        Refine each `verified` rate until its bounds are this close. By default trees are exact
        and linear models reach 0.005.
    solver
        The name or path of SharpSSAT or ssatABC, to ask in place of the built-in engines.
    export
        A new or empty folder in which to write every query as SDIMACS.
    time_limit
        Seconds after which the proofs stop with the bounds that they have.
    n_jobs, random_state
        As in scikit-learn. No result of `verify` depends on either.
    """
    width = DEFAULT_WIDTH if max_width is None else max_width
    require_number("max_width", width, 0, 1)
    goal = Goal(width, Deadline.after(time_limit), None if solver is None else find_solver(solver))
    limits = read_limits(
        min_ratio=min_ratio, max_difference=max_difference, max_odds_difference=max_odds_difference
    )
    if max_odds_difference is not None and label is None:
        raise InputError("max_odds_difference needs label, the column of true outcomes.")
    if confidence is not None:
        require_number("confidence", confidence, 0, 1, strict=True)
    require_choice("groups", groups, ("auto", "list", "search"))
    require_count("min_group_size", min_group_size)
    require_jobs(n_jobs)

    if isinstance(population, str | Path) and Path(population).suffix.lower() in (".json", ".toml"):
        population = DeclaredPopulation.load(population)
    if isinstance(population, LearnedPopulation):
        population = population.declared()
    if isinstance(population, DeclaredPopulation):
        for_rows: dict[str, object] = {
            "structure": structure,
            "min_group_size": min_group_size,
            "explain": explain,
        }
        for_rows |= {"groups": groups == "search", "export": export}
        if unusable := [name for name, given in for_rows.items() if given]:
            raise InputError(f"{unusable[0]} does not apply to a declared population.")
        settings = Settings(protected, limits, None, None, 0, is_declared=True)
        return verify_declared(
            model, population, settings, goal, favorable, label, features, reference, bins
        )
    require_choice("population", population := str(population), LEARNERS)
    if structure is not None and population != "network":
        raise InputError(f"structure gives the edges of a network, not of {population!r}.")
    if data is None:
        raise InputError("data is needed, unless the population is a declared one.")

    table = read_table_for([model], data, features)
    grouping = read_grouping(table, protected, bins)
    control = read_reference(grouping, reference)
    settings = Settings(list(grouping), limits, control, confidence, min_group_size)
    edges = None if structure is None else read_structure(table, structure, settings.protected)
    named = [name for child, parents in (edges or {}).items() for name in (child, *parents)]
    subject = read_subject(
        model, table, favorable, features=features, label=label, also=[*grouping, *named]
    )
    if subject.compiled is None and (solver or export):
        raise InputError(f"There is no formula to hand on: {subject.why_not_compiled}.")

    needs_list = {
        "the population 'rows'": population == "rows",
        "structure": edges,
        "explain": explain,
    }
    if _searches(groups, grouping, subject, settings, needs_list) and subject.compiled:
        pooled = PooledLearner.of(subject.columns, grouping, subject.compiled.columns)
        people = LearnedPopulation("pooled", largest_groups(grouping), pooled)
    else:
        learner: Learner = LEARNERS[population](subject.columns, subject.compiled)
        if edges is not None:
            learner = StructuredLearner(subject.columns, subject.compiled, edges)
        people = LearnedPopulation(population, split_into_groups(grouping, list(grouping)), learner)
    if export is not None:
        write_queries(export, subject, people)

    rates, extremes = find_rates(subject, people, settings, goal, n_jobs)
    inputs = table[list(subject.black_box.inputs)]
    training_sign = None if confidence is None else sign_of_training(model, inputs)
    attribution = attribute(subject, people, settings, goal, n_jobs) if explain else []
    circumstances = Circumstances(
        subject.outcomes.favorable,
        subject.black_box.name,
        subject.why_not_compiled,
        training_sign,
        mismatches(model, table, subject.black_box.inputs),
        goal,
        goal.deadline.passed,
    )
    result = judge(rates, extremes, settings, training_sign)
    return VerifyReport(result, settings, circumstances, people, attribution)


def _searches(
    groups: str,
    grouping: pd.DataFrame,
    subject: Subject,
    settings: Settings,
    needs_list: Mapping[str, object],
) -> bool:
    """Whether to search for the extreme groups in place of listing them all."""
    obstacles = {
        "a model that cannot be compiled": subject.compiled is None,
        **needs_list,
        "a census": settings.confidence is None,
        "a reference group": settings.reference is not None,
        "a minimum group size": settings.min_group_size > 0,
        "max_odds_difference": Metric.EQUALIZED_ODDS in settings.limits,
    }
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if groups == "search" and obstacle:
        raise InputError(f"groups cannot be 'search' with {obstacle}, which needs them listed.")
    return groups == "search" or (
        groups == "auto" and not obstacle and are_too_many_to_list(grouping)
    )
