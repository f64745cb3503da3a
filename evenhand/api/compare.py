"""Do two models decide alike, and does a model's formula say what the model does?"""

from dataclasses import replace
from functools import partial

import numpy as np

from evenhand.api.calls import verb
from evenhand.api.inputs import ResolvedInputs
from evenhand.api.proving import provable
from evenhand.api.requests.inputs import CompareRequest, EncodingRequest
from evenhand.ir.groups import Group, split_into_groups
from evenhand.proofs.inputs import agreement_proof
from evenhand.readers.estimators.spelling import mismatches
from evenhand.readers.models.learned_values import read_axes
from evenhand.readers.populations.learners import LEARNERS
from evenhand.readers.subjects import read_subject
from evenhand.readers.tables.protected import read_grouping
from evenhand.reports.agreement import AgreementReport
from evenhand.support.clock import Deadline, reading_until
from evenhand.support.redaction import joined
from evenhand.verifiers.agreement.verify import check_formula, compare_models
from evenhand.verifiers.common.shares import ShareSettings


@verb(CompareRequest)
def compare(request: CompareRequest) -> AgreementReport:
    deadline = Deadline.after(request.time_limit)
    inputs = ResolvedInputs.read(request, request.data)
    request, table = inputs.request, inputs.table
    deciders = (
        inputs.decider(),
        replace(inputs, request=replace(request, model=request.other)).decider(),
    )
    (model, other), protected = (each.model for each in deciders), request.protected
    with reading_until(deadline):
        first, second = (
            read_subject(each.model, each.table, each.favorable, features=each.features)
            for each in deciders
        )
    groups = [Group({}, np.arange(len(table)))]
    if len(protected):
        grouping = read_grouping(table, protected, request.bins)
        groups = split_into_groups(grouping, list(grouping))

    axes = read_axes([(model, first.black_box), (other, second.black_box)], table)
    axes = {name: axes[name] for name in table if name in axes}
    settings = ShareSettings(groups, request.population, request.confidence, request.n_jobs)
    result = compare_models((model, other), (first, second), axes, settings, deadline)
    report = AgreementReport(
        result,
        ("The first model", "the second"),
        deciders[0].side or first.outcomes.favorable,
        {name: axis.kind for name, axis in axes.items()},
        request.confidence if result.shares else None,
        LEARNERS[request.population].description if first.compiled and second.compiled else None,
        [
            joined(side, remark)
            for side, own, subject in (("First:", model, first), ("Second:", other, second))
            for remark in mismatches(own, table, subject.black_box.inputs)
        ],
    )
    prove = partial(agreement_proof, (model, other), (first, second), axes, result)
    return provable(report, request, prove)


@verb(EncodingRequest)
def check_encoding(request: EncodingRequest) -> AgreementReport:
    deadline = Deadline.after(request.time_limit)
    inputs = ResolvedInputs.read(request, request.data)
    request, table = inputs.request, inputs.table
    with reading_until(deadline):
        subject = read_subject(request.model, table, request.favorable, features=request.features)
    result = check_formula(subject, deadline)
    return AgreementReport(result, ("The model", "its formula"), subject.outcomes.favorable)
