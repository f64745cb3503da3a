"""Can retraining on generated rows narrow a subgroup's gap, and at what cost?"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from evenhand.api.calls import verb
from evenhand.api.inputs import ResolvedInputs, require_training_labels, seed_of
from evenhand.api.requests.subgroups import MitigateRequest
from evenhand.api.scan import rule_language
from evenhand.ir.schema import require_columns
from evenhand.readers.estimators.classes import other_than, read_labels
from evenhand.readers.estimators.decisions import Behavior, equal_to
from evenhand.readers.outcomes import labels_of, marked
from evenhand.reports.mitigate import MitigationReport, Standing
from evenhand.reports.scan import ScanReport
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError
from evenhand.verifiers.subgroups.findings import Measure, ScanSettings, SubgroupGap
from evenhand.verifiers.subgroups.gaps import radius_for
from evenhand.verifiers.subgroups.generators import Replacement
from evenhand.verifiers.subgroups.mitigation import Retraining, retrain
from evenhand.verifiers.subgroups.sampling import DEFAULT_CONFIDENCE
from evenhand.verifiers.subgroups.scan import (
    counted_class,
    perturbation_for,
    read_model,
    survey_decisions,
)
from evenhand.verifiers.subgroups.terms import TextSpace

_TUNING_SHARE = 1 / 3
_MAX_FINDINGS = 10


@verb(MitigateRequest)
def mitigate(request: MitigateRequest) -> MitigationReport:
    deadline, seed = Deadline.after(request.time_limit), seed_of(request.random_state)
    settings = ScanSettings(request.min_support, request.confidence, _MAX_FINDINGS, 1, deadline)
    if not isinstance(model := request.model, BaseEstimator):
        raise InputError(f"mitigate needs a scikit-learn classifier to clone, not {model!r:.80}.")
    inputs = ResolvedInputs.read(request, request.train)
    request, train, test = inputs.request, inputs.table, inputs.second_table(request.test)
    label, text, finding = request.label, request.text, request.finding
    require_training_labels(train, label, [request.favorable, *getattr(model, "classes_", ())])
    require_columns(test, [label], "label", "the test table")
    rules, random = rule_language(request, request.protected), np.random.default_rng(seed)
    is_tuning = random.permutation(len(test)) < _TUNING_SHARE * len(test)
    tuning, held_out = (test[part].reset_index(drop=True) for part in (is_tuning, ~is_tuning))
    space, held_out_space = rules.over(train), rules.over(held_out)
    box = read_model(model, train, request.features, text)
    require_columns(test, box.inputs, f"The inputs of {box.name}", "the test table")
    decisions = box.decide(train)
    counted, classes = counted_class(box, decisions, request.favorable)
    if (behavior := box.behavior(train, decisions)) is Behavior.ACROSS_ROWS:
        raise InputError(
            f"mitigate must ask about generated rows, but {box.name} {behavior.words}."
        )
    if behavior is Behavior.RANDOM and settings.confidence is None:
        settings = replace(settings, confidence=DEFAULT_CONFIDENCE)  # Even a census is one draw.
    inputs.truth(train[label], counted, classes)
    truth = inputs.truth(held_out[label], counted, classes)
    if any(read_labels(own[label], classes).isna().all() for own in (tuning, held_out) if len(own)):
        raise InputError(f"label: the column {label!r} is empty in too many of the test rows.")
    if finding is None:
        hits = equal_to(decisions, counted)
        found = survey_decisions(space, hits, (), settings)[0].findings
        if not found:
            raise InputError("There is nothing to mitigate: a scan of train finds no subgroup.")
        finding = found[0]
    elif not isinstance(finding, SubgroupGap) or finding.measure is not Measure.DECISIONS:
        raise InputError(f"finding must be one of a scan's findings, not {finding!r:.80}.")

    job = Retraining(model, box, train, label, text, counted, finding.condition, seed)
    generator = (
        Replacement(train, space)
        if isinstance(space, TextSpace)
        else perturbation_for(box, train, request.protected, label)
    )
    for table in (tuning, held_out):
        job.members(table, "test")
    best, trials = retrain(
        job.trial(model, tuning, train.iloc[:0], None),
        job.candidates(generator, decisions, random),
        lambda added, source: job.trial(job.fit(added), tuning, added, source),
        request.max_accuracy_loss,
        settings.deadline,
    )

    def standing(fitted: Any) -> Standing:
        decided = job.decide(fitted, held_out)
        risk = settings.risk_of_each_end(2)
        radius = 0.0 if risk is None else float(radius_for(risk))
        gap = SubgroupGap.of(job.condition, Measure.DECISIONS, job.split(held_out, decided), radius)
        fresh = ScanReport(
            box.name,
            counted,
            label,
            held_out_space,
            settings,
            survey_decisions(held_out_space, equal_to(decided, counted), truth, settings),
            behavior=behavior,
            unfavorable=marked(other_than(counted, classes), box, decided),
            unfavorable_labels=labels_of(held_out[label], truth[1]),
        )
        return Standing(gap, job.accuracy(held_out, decided), fresh)

    return MitigationReport(
        standing(model),
        standing(best.model),
        best,
        tuple(trials),
        len(tuning),
        request.max_accuracy_loss,
    )
