"""`verify` on a table, and on the population that is learned from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from evenhand.api.question import Question
from evenhand.ir.groups import split_into_groups
from evenhand.ir.population import LearnedPopulation, Learner
from evenhand.ir.schema import require_columns
from evenhand.readers.estimators.behavior import Behavior
from evenhand.readers.estimators.cutoffs import Decider, cut_scores
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.estimators.spelling import mismatches, read_table_for
from evenhand.readers.estimators.training import sign_of_training
from evenhand.readers.outcomes import labels_of
from evenhand.readers.populations.learners import LEARNERS, StructuredLearner, read_structure
from evenhand.readers.populations.pooled import PooledLearner
from evenhand.readers.subjects import Subject, read_subject
from evenhand.readers.tables.names import as_named, renamed
from evenhand.readers.tables.overlap import Overlap, find_overlap
from evenhand.readers.tables.protected import (
    are_too_many_to_list,
    largest_groups,
    read_grouping,
    read_reference,
)
from evenhand.readers.tables.sources import TableSource
from evenhand.readers.tables.weights import read_weights
from evenhand.reports.export import write_queries
from evenhand.reports.verify import Circumstances, VerifyReport
from evenhand.support.errors import InputError, listing, require_choice
from evenhand.verifiers.groups.attribution import attribute
from evenhand.verifiers.groups.estimates import draw_counts, wide_rates, with_estimates
from evenhand.verifiers.groups.judging import judge
from evenhand.verifiers.groups.missing import MissingGroups
from evenhand.verifiers.groups.omissions import count_unknowns, find_omissions
from evenhand.verifiers.groups.proofs import find_rates
from evenhand.verifiers.groups.reasons import NOT_INDEPENDENT, why_trained_is_unknown
from evenhand.verifiers.groups.results import Settings


@dataclass(frozen=True, eq=False)
class RowOptions:
    """The arguments of `verify` that only a table takes."""

    population: str
    structure: Mapping[str, Sequence[str]] | None
    weights: str | None
    unknown: Sequence[object]
    groups: str
    explain: bool
    export: str | Path | None
    n_jobs: int | None
    train: TableSource | None
    id: str | None


def verify_rows(
    question: Question, data: TableSource | None, settings: Settings, options: RowOptions
) -> VerifyReport:
    require_choice("population", options.population, LEARNERS)
    if options.structure is not None and options.population != "network":
        raise InputError(f"structure gives the edges of a network, not of {options.population!r}.")
    if data is None:
        raise InputError("data is needed, unless the population is a declared one.")

    table = read_table_for([question.model], data, question.features)
    question, settings, options = _respelled(table, question, settings, options)
    overlap = _overlap(table, question, options)
    if overlap.left_out:
        table = table[overlap.fresh].reset_index(drop=True)
    grouping = read_grouping(table, settings.protected, question.bins, options.unknown)
    control = read_reference(grouping, question.reference)
    settings = replace(settings, protected=list(grouping), reference=control)
    may_search = _may_search(grouping, settings, options)
    listed = [] if may_search else split_into_groups(grouping, settings.protected)
    if options.weights is not None:
        settings = replace(settings, weights=read_weights(table, options.weights, listed))
    units = settings.weights.units if settings.weights else None
    edges = read_structure(
        table, {} if options.structure is None else options.structure, settings.protected
    )
    named = [name for child, parents in edges.items() for name in (child, *parents)]

    scores = Decider(question.model, table, question.favorable, question.features)
    decider = cut_scores(scores, question.threshold, units)
    subject = _read_subject(question, decider, table, [*grouping, *named])
    outcomes = subject.outcomes
    if outcomes.behavior is Behavior.RANDOM and settings.confidence is None:
        # Even everyone's decisions are then one draw among many.
        settings = replace(settings, confidence=float(1 - settings.risk))
    if subject.compiled is None and (question.goal.solver or options.export):
        raise InputError(f"There is no formula to hand on: {subject.why_not_compiled}.")

    if may_search and subject.compiled:
        pooled = PooledLearner.of(subject.columns, grouping, subject.compiled.columns)
        people = LearnedPopulation("pooled", largest_groups(grouping), pooled)
    elif options.groups == "search":
        raise _needs_list("a model that cannot be compiled")
    else:
        columns, compiled = subject.columns, subject.compiled
        learner: Learner = LEARNERS[options.population](columns, compiled, weights=units)
        if options.structure is not None:
            learner = StructuredLearner(columns, compiled, edges, weights=units)
        groups = listed or split_into_groups(grouping, settings.protected)
        people = LearnedPopulation(options.population, groups, learner, units)
    if options.export is not None:
        write_queries(options.export, subject, people)

    goal, n_jobs = question.goal, options.n_jobs
    rates, extremes = find_rates(subject, people, settings, goal, n_jobs)
    attribution = attribute(subject, people, settings, goal, n_jobs) if options.explain else []
    timed_out, deadline = goal.deadline.passed, question.deadline_after_proofs()
    counts = draw_counts(subject, people, wide_rates(rates, goal), question.random_state, deadline)
    training = overlap.sign
    if settings.confidence is not None and options.id is None and not training:
        training = sign_of_training(question.model, table[list(subject.black_box.inputs)])
    caveat = training and why_trained_is_unknown(training)
    if outcomes.behavior is Behavior.ACROSS_ROWS and settings.confidence is not None:
        caveat = NOT_INDEPENDENT
    missing = MissingGroups.of(rates, outcomes.favored, outcomes.truth, settings)
    rates = with_estimates(rates, counts, settings)
    result = judge(rates, extremes, settings, caveat=caveat, missing=missing)
    circumstances = Circumstances(
        favorable=decider.side or subject.outcomes.favorable,
        subject=subject.black_box.name,
        why_not_compiled=subject.why_not_compiled,
        training_sign=training,
        remarks=mismatches(question.model, table, subject.black_box.inputs),
        goal=goal,
        timed_out=timed_out,
        cutoff=decider.cutoff,
        random_state=question.random_state,
        unknowns=count_unknowns(grouping),
        omissions=find_omissions(result.groups, outcomes.truth, settings, overlap.fresh),
        outcomes=outcomes,
    )
    return VerifyReport(result, settings, circumstances, people, attribution)


def _overlap(table: pd.DataFrame, question: Question, options: RowOptions) -> Overlap:
    if options.train is None:
        return Overlap(np.ones(len(table), dtype=bool), 0, None)
    train = read_table_for([question.model], options.train, question.features)
    train = renamed(train, table.columns)
    inputs = fitted_names(question.model, table.columns) or question.features or list(train)
    (name,) = as_named(table, options.id)
    return find_overlap(table, train, [each for each in inputs if each in table], name)


def _respelled(
    table: pd.DataFrame, question: Question, settings: Settings, options: RowOptions
) -> tuple[Question, Settings, RowOptions]:
    """With every column's name as the table spells it."""
    fields = ("model", "features", "label", "bins", "reference")
    named = {field: as_named(table, getattr(question, field))[0] for field in fields}
    protected, weights = as_named(table, settings.protected, options.weights)
    return (
        replace(question, **named),
        replace(settings, protected=protected),
        replace(options, weights=weights),
    )


def _read_subject(
    question: Question, decider: Decider, table: pd.DataFrame, also: Sequence[str]
) -> Subject:
    label = question.label
    is_spelled_alike = question.favorable_label is None
    if label is not None:
        require_columns(table, [label], "label")
        if is_spelled_alike and decider.side:
            raise InputError(
                f"With scores, favorable_label is required: which value of {label!r} is the good "
                f"outcome? It has {listing(table[label].dropna().drop_duplicates().tolist())}."
            )
    subject = read_subject(
        decider.model,
        decider.table,
        decider.favorable,
        features=decider.features,
        label=label if is_spelled_alike else None,
        also=also,
    )
    if label is None or is_spelled_alike:
        return subject
    truth = question.truth(table[label], None, ())
    others = labels_of(table[label], truth[1])
    return replace(
        subject, outcomes=replace(subject.outcomes, truth=truth, unfavorable_labels=others)
    )


def _may_search(grouping: pd.DataFrame, settings: Settings, options: RowOptions) -> bool:
    """Whether to search for the extreme groups in place of listing them, if the model compiles."""
    obstacles = {
        "the population 'rows'": options.population == "rows",
        "structure": options.structure is not None,
        "explain": options.explain,
        "weights": options.weights is not None,
        "a census": settings.confidence is None,
        "a reference group": settings.reference is not None,
        "a minimum group size": settings.min_group_size or settings.min_group_share,
        "a requirement on error rates": any(metric.needs_label for metric in settings.limits),
    }
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if options.groups == "search" and obstacle:
        raise _needs_list(obstacle)
    return options.groups == "search" or (
        options.groups == "auto" and not obstacle and are_too_many_to_list(grouping)
    )


def _needs_list(obstacle: str) -> InputError:
    return InputError(f"groups cannot be 'search' with {obstacle}, which needs them listed.")
