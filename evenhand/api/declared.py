"""`verify` under a declared population, which needs no rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from evenhand.ir.declared import DeclaredPopulation, is_continuous
from evenhand.ir.distributions import Bins
from evenhand.ir.errors import InputError
from evenhand.ir.schema import require_columns
from evenhand.readers.domains import read_domain
from evenhand.readers.outcomes import read_truth
from evenhand.readers.protected import Cuts, by_column, read_reference
from evenhand.readers.spelling import mismatches
from evenhand.reports.verify import Circumstances, VerifyReport
from evenhand.solvers.goal import Goal
from evenhand.verifiers.groups.counting import declared_rates
from evenhand.verifiers.groups.declared import prove_declared
from evenhand.verifiers.groups.judging import judge
from evenhand.verifiers.groups.results import Settings


def verify_declared(
    model: Any,
    population: DeclaredPopulation,
    settings: Settings,
    goal: Goal,
    favorable: object,
    label: str | None,
    features: Sequence[str] | None,
    reference: Mapping[str, object] | None,
    bins: Cuts | None,
) -> VerifyReport:
    header = pd.DataFrame(columns=population.columns)
    protected = require_columns(header, settings.protected, "protected", "the population")
    require_columns(header, [label] if label else [], "label", "the population")
    grouped, variables = population, {name: name for name in protected}
    for name, cuts in by_column("bins", bins, header[protected]).items():
        if not isinstance(cuts, str):
            variables[name] = f"_group {name}"
            grouped = grouped.replaced(variables[name], Bins(name, cuts))
    for name in [*variables.values(), *([label] if label else [])]:
        if is_continuous(grouped.parts[0][1][name]):
            raise InputError(f"{name!r} is continuous. Give bins for it.")

    domain = read_domain(model, grouped, favorable, features, goal.max_width)
    black_box, good = domain.subject.black_box, domain.subject.outcomes.favorable
    truth = {}
    if label:
        truth[label] = read_truth(domain.columns[label].values, good, black_box.classes)
    keys, verified = prove_declared(grouped, domain, list(variables.values()), truth, goal)
    groups = [dict(zip(protected, key, strict=True)) for key in keys]
    if sum(None not in key for key in keys) < 2:
        raise InputError("At least two groups are needed, and the population has fewer.")

    control = read_reference(pd.DataFrame(groups, dtype=object), reference)
    if control and len(control) < len(protected):
        raise InputError("Under a declared population, reference must name every protected column.")
    settings = replace(settings, protected=protected, reference=control)
    result = judge(declared_rates(groups, verified, settings), None, settings, None)
    values = pd.DataFrame({name: domain.columns[name].values for name in black_box.inputs})
    remarks = mismatches(model, values, black_box.inputs)
    circumstances = Circumstances(
        good, black_box.name, None, None, remarks, goal, goal.deadline.passed
    )
    return VerifyReport(result, settings, circumstances, population)
