"""`verify` under a declared population, which needs no rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from evenhand.api.question import Question
from evenhand.ir.bounds import ANY_PROBABILITY
from evenhand.ir.declared import DeclaredPopulation, is_continuous
from evenhand.ir.distributions import Bins
from evenhand.ir.events import Event, Tree
from evenhand.ir.models import Model
from evenhand.ir.schema import Flags, require_columns
from evenhand.readers.estimators.cutoffs import Decider, cut_probabilities, read_threshold
from evenhand.readers.estimators.spelling import mismatches
from evenhand.readers.populations.domains import Domain, read_domain
from evenhand.readers.tables.protected import by_column, read_reference
from evenhand.reports.verify import Circumstances, VerifyReport
from evenhand.solvers.goal import SolverGoal
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.counting import declared_rates
from evenhand.verifiers.groups.declared import prove_declared
from evenhand.verifiers.groups.estimates import draw_declared, wide_rates, with_estimates
from evenhand.verifiers.groups.judging import judge_declared
from evenhand.verifiers.groups.metrics import Rates
from evenhand.verifiers.groups.results import Settings


def verify_declared(
    question: Question, population: DeclaredPopulation, settings: Settings, *, is_assumed: bool
) -> VerifyReport:
    """`is_assumed` adopts a learned population as if it had been declared."""
    label, goal = question.label, question.goal
    header = pd.DataFrame(columns=population.columns)
    protected = require_columns(header, settings.protected, "protected", "the population")
    require_columns(header, [label] if label else [], "label", "the population")
    grouped, variables = population, {name: name for name in protected}
    for name, cuts in by_column("bins", question.bins, header[protected]).items():
        if not isinstance(cuts, str):
            variables[name] = f"_group {name}"
            grouped = grouped.replaced(variables[name], Bins(name, cuts))
    for name in [*variables.values(), *([label] if label else [])]:
        if is_continuous(grouped.parts[0][1][name]):
            raise InputError(f"{name!r} is continuous. Give bins for it.")

    decider = Decider(question.model, header, question.favorable, question.features)
    if question.threshold is not None:
        if (number := read_threshold(question.threshold)) is None:
            raise InputError(
                "A declared population has no rows to take a median of. Give a number."
            )
        decider = cut_probabilities(decider, number)
    domain = read_domain(
        decider.model, grouped, question.favorable, question.features, goal.max_width
    )
    black_box, good = domain.subject.black_box, domain.subject.outcomes.favorable
    truth = {}
    if label:
        truth[label] = question.truth(domain.columns[label].values, good, black_box.classes)
    deciding = list(variables.values())
    keys, verified = prove_declared(grouped, domain, deciding, truth, goal)
    groups = [dict(zip(protected, key, strict=True)) for key in keys]
    if sum(None not in key for key in keys) < 2:
        raise InputError("At least two groups are needed, and the population has fewer.")

    control = read_reference(pd.DataFrame(groups, dtype=object), question.reference)
    if control and len(control) < len(protected):
        raise InputError("Under a declared population, reference must name every protected column.")
    settings = replace(settings, protected=protected, reference=control)
    if timed_out := goal.deadline.passed:
        # A rate that was not reached may well exist, so the metrics must not pass over it.
        verified = [bounds or ANY_PROBABILITY for bounds in verified]
    afterwards = SolverGoal(0, question.deadline_after_proofs(), goal.solver)
    shares = _label_shares(grouped, domain, deciding, truth, afterwards)
    rates = declared_rates(groups, verified, settings, shares)
    if (wide := wide_rates(rates, goal)) and not afterwards.deadline.passed:
        counts = draw_declared(grouped, domain, deciding, truth, keys, question.random_state)
        rates = with_estimates(rates, {at: counts[at] for at in wide}, settings)

    values = pd.DataFrame({name: domain.columns[name].values for name in black_box.inputs})
    remarks = mismatches(question.model, values, black_box.inputs)
    circumstances = Circumstances(
        good,
        black_box.name,
        None,
        None,
        remarks,
        goal,
        timed_out,
        decider.cutoff,
        question.random_state,
        is_assumed=is_assumed and population.learned,
        outcomes=domain.subject.outcomes,
    )
    result = judge_declared(rates, settings, is_learned=population.learned and not is_assumed)
    return VerifyReport(result, settings, circumstances, population)


def _label_shares(
    population: DeclaredPopulation,
    domain: Domain,
    protected: Sequence[str],
    truth: Mapping[str, Sequence[Flags]],
    goal: SolverGoal,
) -> list[Rates]:
    """Each label's share in each group is the rate of a model that favors just that label."""
    models = (Model((Tree.any_of([Event.where(n, own)]),)) for n in truth for own in truth[n])
    return [
        prove_declared(population, replace(domain, model=model), protected, {}, goal)[1]
        for model in models
    ]
