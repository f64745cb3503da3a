"""Does a fitted model treat groups alike?"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from evenhand.api.calls import verb
from evenhand.api.decisions import (
    are_amounts,
    read_amount_range,
    read_decisions,
    read_requirements,
    with_counts_read,
    with_favorable_read,
)
from evenhand.api.inputs import ResolvedInputs
from evenhand.api.proving import provable
from evenhand.api.requests.groups import VerifyRequest, is_population_file
from evenhand.api.shift import for_today, idle_terms, requested_shift
from evenhand.ir.bounds import as_written
from evenhand.ir.declared import DeclaredPopulation, is_continuous
from evenhand.ir.distributions import Bins
from evenhand.ir.groups import split_into_groups
from evenhand.ir.population import LearnedPopulation, Learner
from evenhand.ir.schema import Flags, Value, require_columns
from evenhand.proofs.rates import declared_proof, learned_proof
from evenhand.readers.estimators.behavior import Behavior
from evenhand.readers.estimators.cutoffs import (
    Decider,
    read_threshold,
)
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.estimators.spelling import mismatches
from evenhand.readers.estimators.training import sign_of_training
from evenhand.readers.outcomes import labels_of
from evenhand.readers.populations.domains import read_domain
from evenhand.readers.populations.learners import LEARNERS, StructuredLearner, read_structure
from evenhand.readers.populations.pooled import PooledLearner
from evenhand.readers.tables.overlap import Overlap, find_overlap
from evenhand.readers.tables.protected import (
    Cuts,
    are_too_many_to_list,
    by_column,
    largest_groups,
    read_grouping,
    read_reference,
)
from evenhand.readers.tables.strata import read_clusters, read_strata
from evenhand.readers.tables.weights import read_weights
from evenhand.reports.export import write_queries
from evenhand.reports.verify import Circumstances, VerifyReport
from evenhand.solvers.goal import DEFAULT_WIDTH, SolverGoal
from evenhand.solvers.ssat.external import find_solver
from evenhand.support.clock import NEVER, Deadline, reading_until
from evenhand.support.errors import (
    InputError,
    require_choice,
)
from evenhand.verifiers.groups.bands import Bands
from evenhand.verifiers.groups.omissions import count_unknowns, find_omissions
from evenhand.verifiers.groups.reasons import why_trained_is_unknown
from evenhand.verifiers.groups.results import USUAL_RISK, Settings, read_limits
from evenhand.verifiers.groups.shift.cells import cells_of, values_table
from evenhand.verifiers.groups.shift.verify import people_of, under_shift, verify_shift
from evenhand.verifiers.groups.verify import Resources, verify_declared, verify_rows

_FOR_ROWS = ("structure", "weights", "unknown", "min_group_size", "min_group_share", "explain")


@verb(VerifyRequest)
def verify(request: VerifyRequest) -> VerifyReport:
    width, time_limit, confidence = request.max_width, request.time_limit, request.confidence
    goal = SolverGoal(
        DEFAULT_WIDTH if width is None else width,
        Deadline.after(time_limit),
        None if request.solver is None else find_solver(request.solver),
        effort=1 if width is None and time_limit is None else math.inf,
    )
    resources = Resources(goal, time_limit, request.n_jobs, request.random_state)
    if request.id is not None and request.train is None:
        raise InputError("id needs train, the table of people to leave out.")
    settings = Settings(
        request.protected,
        read_limits(request.label, **read_requirements(request)),
        None,
        confidence,
        request.min_group_size,
        min_group_share=as_written(request.min_group_share),
        bands=None if request.bands is None else Bands.at(request.bands),
        risk=USUAL_RISK if confidence is None else 1 - as_written(confidence),
        missing_groups=request.missing_groups,
        is_pooled=request.pooled,
        amount_range=read_amount_range(request.amount_range),
    )
    unknown: Any = () if request.unknown is None else request.unknown
    request = replace(request, unknown=list(unknown) if is_list_like(unknown) else [unknown])

    population = request.population
    if isinstance(population, str | Path) and is_population_file(population):
        population = DeclaredPopulation.load(population)
    if isinstance(population, LearnedPopulation):
        population = population.declared()
    if isinstance(population, DeclaredPopulation):
        return _under_population(request, population, settings, resources)
    if request.assume_population:
        raise InputError(
            "assume_population needs a population that was learned before, or its file."
        )
    require_choice("population", kind := str(population), LEARNERS)
    if request.structure is not None and kind != "network":
        raise InputError(f"structure gives the edges of a network, not of {kind!r}.")
    if request.data is None:
        raise InputError("data is needed, unless the population is a declared one.")
    return _on_rows(ResolvedInputs.read(request, request.data), settings, resources)


def _on_rows(
    inputs: ResolvedInputs[VerifyRequest], settings: Settings, resources: Resources
) -> VerifyReport:
    inputs, origins, counts = with_counts_read(inputs)
    settings = replace(settings, counts=counts)
    if (overlap := _overlap(inputs)).left_out:
        inputs = replace(inputs, table=inputs.table[overlap.fresh].reset_index(drop=True))
    inputs = with_favorable_read(inputs)
    request, table, kind = inputs.request, inputs.table, str(inputs.request.population)
    grouping, within, stratum_bins = _grouping(request, table)
    control = read_reference(grouping, request.reference)
    shift = requested_shift(request, table, "the table")
    settings = replace(settings, protected=list(grouping), reference=control, within=within)
    may_search = _may_search(grouping, settings, request)
    listed = [] if may_search else split_into_groups(grouping, settings.protected)
    if request.weights is not None:
        settings = replace(settings, weights=read_weights(table, request.weights, listed))
    if request.cluster is not None:
        settings = replace(settings, clusters=read_clusters(table, request.cluster, listed))
    strata = read_strata(table, within, stratum_bins, len(listed))
    units = settings.weights.units if settings.weights else counts
    edges = read_structure(
        table, {} if request.structure is None else request.structure, settings.protected
    )
    named = [name for child, parents in edges.items() for name in (child, *parents)]

    needs_formula = may_search or request.solver or request.export is not None
    with reading_until(NEVER if needs_formula else resources.goal.deadline):
        decisions = read_decisions(inputs, units, strata, [*grouping, *named])
    subject, settings = decisions.subject, replace(settings, has_chosen_cut=bool(decisions.cut))
    if request.explain or shift:  # These ask the model about changed rows.
        subject = replace(subject, mixture=None)
    elif not (settings.clusters or grouping.isna().any(axis=None)):
        settings = replace(settings, chances=subject.chances)
    outcomes, columns, compiled = subject.outcomes, subject.columns, subject.compiled
    is_one_draw = outcomes.behavior is Behavior.RANDOM and settings.chances is None
    if is_one_draw and settings.confidence is None:
        # Even everyone's decisions are then one draw among many.
        settings = replace(settings, confidence=float(1 - settings.risk))
    if compiled is None and (request.solver or request.export):
        raise InputError(f"There is no formula to hand on: {subject.why_not_compiled}.")

    if may_search and compiled:
        pooled = PooledLearner.of(columns, grouping, compiled.columns)
        people = LearnedPopulation("pooled", largest_groups(grouping), pooled)
    elif request.groups == "search":
        raise _needs_list("a model that cannot be compiled")
    else:
        outline = subject.mixture.outline(columns) if subject.mixture else compiled
        learner: Learner = LEARNERS[kind](columns, outline, weights=units)
        if request.structure is not None:
            learner = StructuredLearner(columns, outline, edges, weights=units)
        groups = listed or split_into_groups(grouping, settings.protected)
        people = LearnedPopulation(kind, groups, learner, units)
    if request.export is not None:
        write_queries(request.export, subject, people)

    sign = overlap.sign
    if settings.confidence is not None and request.id is None and not sign:
        sign = sign_of_training(request.model, table[list(subject.black_box.inputs)])
    today = for_today(request, resources, is_declared=False)
    found = verify_rows(
        subject,
        people,
        settings,
        today,
        explain=request.explain,
        training_sign=sign,
        strata=strata,
        cut=decisions.cut,
        amounts=decisions.amounts,
    )
    shifted = shift and verify_shift(
        decisions.model,
        subject,
        people_of(table, outcomes, found.result, settings),
        shift,
        found.result,
        settings,
        resources,
        caveat=sign and why_trained_is_unknown(sign),
    )
    circumstances = Circumstances(
        favorable=decisions.favorable,
        subject=subject.black_box.name,
        why_not_compiled=None if subject.mixture else subject.why_not_compiled,
        training_sign=sign,
        remarks=[
            *mismatches(request.model, table, subject.black_box.inputs),
            *idle_terms(shift, subject.black_box.inputs, table),
        ],
        goal=resources.goal,
        timed_out=found.timed_out,
        cutoff=decisions.cutoff,
        top=decisions.top,
        counts=request.counts,
        random_state=request.random_state,
        unknowns=count_unknowns(grouping, counts),
        omissions=find_omissions(
            found.result.groups, outcomes.truth, settings, overlap.fresh, origins
        ),
        outcomes=outcomes,
        label=request.label,
        favorable_labels=_good_labels(table[request.label], outcomes.truth)
        if request.label
        else [],
    )
    result = under_shift(shifted, settings) if shifted else found.result
    report = VerifyReport(result, found.settings, circumstances, people, found.attribution, shifted)
    return provable(report, request, partial(learned_proof, subject, people, found))


def _good_labels(labels: pd.Series, truth: tuple[Flags, ...]) -> list[Value]:
    """As the table spells them, however they were typed."""
    return list(labels_of(labels, truth[0]))


def _overlap(inputs: ResolvedInputs[VerifyRequest]) -> Overlap:
    request, table = inputs.request, inputs.table
    if request.train is None:
        return Overlap(np.ones(len(table), dtype=bool), 0, None)
    train = inputs.second_table(request.train)
    names = fitted_names(request.model, table.columns) or request.features or list(train)
    return find_overlap(table, train, [name for name in names if name in table], request.id)


def _grouping(request: VerifyRequest, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str], Cuts]:
    """The protected columns as groups, the columns that make strata, and the bins of those."""
    within, bins, others = (
        require_columns(table, () if request.within is None else request.within, "within"),
        request.bins,
        {},
    )
    if within and isinstance(bins, Mapping):
        others = {name: own for name, own in bins.items() if name in within}
        bins = {name: own for name, own in bins.items() if name not in within}
    grouping = read_grouping(table, request.protected, bins, request.unknown or ())
    decided = [request.model] if isinstance(request.model, str) else []
    if both := [name for name in within if name in (*grouping, *decided)]:
        raise InputError(f"within cannot name {both[0]!r}, which is protected or is the decision.")
    return grouping, within, others


def _may_search(grouping: pd.DataFrame, settings: Settings, request: VerifyRequest) -> bool:
    """Whether to search for the extreme groups in place of listing them, if the model compiles."""
    obstacles = {
        "the population 'rows'": request.population == "rows",
        "structure": request.structure is not None,
        "explain": request.explain,
        "shift": request.shift is not None,
        "weights": request.weights is not None,
        "within": bool(settings.within),
        "cluster": request.cluster is not None,
        "a census": settings.confidence is None,
        "a reference group": settings.reference is not None,
        "a minimum group size": settings.min_group_size or settings.min_group_share,
        "a requirement on error rates": any(metric.needs_label for metric in settings.limits),
    }
    obstacle = next((name for name, applies in obstacles.items() if applies), None)
    if request.groups == "search" and obstacle:
        raise _needs_list(obstacle)
    return request.groups == "search" or (
        request.groups == "auto" and not obstacle and are_too_many_to_list(grouping)
    )


def _needs_list(obstacle: str) -> InputError:
    return InputError(f"groups cannot be 'search' with {obstacle}, which needs them listed.")


def _under_population(
    request: VerifyRequest, population: DeclaredPopulation, settings: Settings, resources: Resources
) -> VerifyReport:
    for_rows = {name: getattr(request, name) for name in (*_FOR_ROWS, "export")}
    for_rows |= {"groups": request.groups == "search", "train": request.train is not None}
    for_rows |= {name: getattr(request, name) is not None for name in ("top", "cluster", "counts")}
    for_rows |= {"within": request.within, "threshold='all'": are_amounts(request)}
    for_rows |= {"A list of favorable values": is_list_like(request.favorable)}
    if unusable := [name for name, given in for_rows.items() if given]:
        raise InputError(f"{unusable[0]} does not apply to a declared population.")
    inputs = ResolvedInputs.of(request, header := pd.DataFrame(columns=population.columns))
    request, label = inputs.request, inputs.request.label
    protected = require_columns(header, request.protected, "protected", "the population")
    require_columns(header, [label] if label else [], "label", "the population")
    grouped, variables = population, {name: name for name in protected}
    for name, cuts in by_column("bins", request.bins, header[protected]).items():
        if not isinstance(cuts, str):
            variables[name] = f"_group {name}"
            grouped = grouped.replaced(variables[name], Bins(name, cuts))
    for name in [*variables.values(), *([label] if label else [])]:
        if is_continuous(grouped.parts[0][1][name]):
            raise InputError(f"{name!r} is continuous. Give bins for it.")

    decider = Decider(request.model, header, request.favorable, request.features)
    if request.threshold is not None:
        if read_threshold(request.threshold) is None:
            raise InputError(
                "A declared population has no rows to take a median of. Give a number."
            )
        decider = inputs.decider()
    domain = read_domain(
        decider.model, grouped, decider.favorable, decider.features, resources.goal.max_width
    )
    black_box, good = domain.subject.black_box, domain.subject.outcomes.favorable
    truth = {}
    if label:
        truth[label] = inputs.truth(domain.columns[label].values, good, black_box.classes)
    shift = None
    if request.shift is not None:
        shift = requested_shift(request, values_table(population, domain), "the population")
    is_learned = population.learned and not request.assume_population
    found = verify_declared(
        grouped,
        domain,
        list(variables.values()),
        truth,
        replace(settings, protected=protected, confidence=None, is_declared=True),
        for_today(request, resources, is_declared=True),
        reference=request.reference,
        is_learned=is_learned,
    )
    shifted = shift and verify_shift(
        decider.model,
        domain.subject,
        cells_of(grouped, domain, shift, list(variables.values()), truth, found.result),
        shift,
        found.result,
        found.settings,
        resources,
        is_learned=is_learned,
    )
    values = pd.DataFrame({name: domain.columns[name].values for name in black_box.inputs})
    circumstances = Circumstances(
        favorable=decider.side or good,
        subject=black_box.name,
        why_not_compiled=None,
        training_sign=None,
        remarks=[
            *mismatches(request.model, values, black_box.inputs),
            *idle_terms(shift, black_box.inputs),
        ],
        goal=resources.goal,
        timed_out=found.timed_out,
        cutoff=decider.cutoff,
        random_state=request.random_state,
        is_assumed=request.assume_population and population.learned,
        outcomes=domain.subject.outcomes,
        label=label,
        favorable_labels=_good_labels(domain.columns[label].values, truth[label]) if label else [],
    )
    result = under_shift(shifted, found.settings) if shifted else found.result
    report = VerifyReport(result, found.settings, circumstances, population, shifted=shifted)
    prove = partial(declared_proof, grouped, domain, list(variables.values()), truth, found)
    return provable(report, request, prove)
