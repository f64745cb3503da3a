"""Which subgroups does a black box treat differently?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from evenhand.api.calls import verb
from evenhand.api.inputs import ResolvedInputs
from evenhand.api.requests.subgroups import ScanRequest, SubgroupRequest
from evenhand.ir.schema import Flags, plain
from evenhand.readers.estimators.classes import other_than
from evenhand.readers.estimators.cutoffs import read_threshold
from evenhand.readers.estimators.decisions import Behavior, equal_to
from evenhand.readers.estimators.training import sign_of_training
from evenhand.readers.outcomes import labels_of, marked
from evenhand.reports.scan import ScanReport
from evenhand.support.clock import Deadline, progress
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.reasons import NOT_INDEPENDENT
from evenhand.verifiers.subgroups.bounding import judge_gaps
from evenhand.verifiers.subgroups.findings import ScanSettings
from evenhand.verifiers.subgroups.sampling import DEFAULT_CONFIDENCE, sample_rows, sample_texts
from evenhand.verifiers.subgroups.scan import (
    RuleLanguage,
    counted_class,
    perturbation_for,
    read_model,
    survey_decisions,
    takes_texts,
)
from evenhand.verifiers.subgroups.terms import TextSpace


@verb(ScanRequest)
def scan(request: ScanRequest) -> ScanReport:
    deadline, confidence = Deadline.after(request.time_limit), request.confidence
    settings = ScanSettings(
        request.min_support,
        confidence,
        request.max_findings,
        request.effort,
        deadline,
        request.n_jobs,
    )
    inputs = ResolvedInputs.read(request, request.data)
    request, table = inputs.request, inputs.table
    label, text, threshold, sample = request.label, request.text, request.threshold, request.sample
    space = rule_language(request, request.protected, request.n_jobs).over(table)
    if threshold and takes_texts(request.model, text) and read_threshold(threshold) is None:
        raise InputError("threshold must be a number for a model that takes a list of texts.")
    decider = inputs.decider()
    box = read_model(decider.model, decider.table, decider.features, text)
    if sample and box.is_column:
        raise InputError(f"sample needs a model to ask about new rows, not {box.name}.")
    with progress("Predicting"):
        decisions = box.decide(decider.table)
    counted, classes = counted_class(box, decisions, decider.favorable)
    behavior = box.behavior(decider.table, decisions)
    if sample:
        _require_sampling(box.name, behavior, is_text=text is not None)
    if behavior is Behavior.RANDOM and confidence is None:
        settings = replace(settings, confidence=DEFAULT_CONFIDENCE)  # Even a census is one draw.
    is_median = decider.cutoff and decider.cutoff.is_median
    if request.max_gap is not None and settings.confidence and is_median:
        raise InputError(
            "max_gap needs a threshold that is a number, or a census: a scan's intervals do "
            "not allow for a cut-off that the rows chose."
        )
    truth = () if label is None else inputs.truth(table[label], counted, classes)
    report = ScanReport(
        box.name,
        decider.cutoff.rule if decider.cutoff and decider.side else counted,
        label,
        space,
        settings,
        survey_decisions(space, equal_to(decisions, counted), truth, settings),
        cutoff=decider.cutoff,
        favorable_label=plain(request.favorable_label),
        behavior=behavior,
        unfavorable=() if decider.side else marked(other_than(counted, classes), box, decisions),
        unfavorable_labels=labels_of(table[label], truth[1]) if truth else (),
    )
    if request.max_gap is not None:
        limit = float(request.max_gap)
        caveat = partial(_caveat, request, table[list(box.inputs)], report)
        report = replace(report, judged=judge_gaps(space, report.surveys, settings, limit, caveat))
    if not sample:
        return report

    def judge(rows: pd.DataFrame) -> Flags:
        return equal_to(box.decide(rows), counted)

    random, margin = np.random.default_rng(request.random_state), request.margin
    if isinstance(space, TextSpace):
        return replace(report, sampled=sample_texts(judge, table, space, margin, settings, random))
    perturbation = perturbation_for(box, table, request.protected, label)
    if not perturbation.steps:
        raise InputError(f"sample: {box.name} has no unprotected numeric input to perturb.")
    conditions = [finding.condition for finding in report.findings]
    with progress("Sampling"):
        sampled = sample_rows(judge, perturbation, conditions, margin, settings, random)
    return replace(report, sampled=sampled)


def _caveat(request: ScanRequest, inputs: pd.DataFrame, report: ScanReport) -> str | None:
    """Why gaps that are bounded on these rows say nothing sure about other people."""
    if report.settings.confidence is None:
        return None
    if report.behavior is Behavior.ACROSS_ROWS:
        return NOT_INDEPENDENT
    if takes_texts(request.model, request.text) or not (
        sign := sign_of_training(request.model, inputs)
    ):
        return None
    return f"The gaps are bounded on these rows, but {sign}. Scan rows that the model has not seen."


def rule_language(
    request: SubgroupRequest, protected: Sequence[str], n_jobs: int | None = None
) -> RuleLanguage:
    own = (request.categorical, request.bins, request.text, request.terms)
    return RuleLanguage(protected, *own, request.min_support, request.max_rules, n_jobs)


def _require_sampling(name: str, behavior: Behavior, *, is_text: bool) -> None:
    """A generated row has no company to be judged in, and a text's one answer is used again."""
    if behavior is Behavior.ACROSS_ROWS or (behavior is Behavior.RANDOM and is_text):
        raise InputError(
            f"sample needs a model that gives a new row one decision, and {name} {behavior.words}."
        )
