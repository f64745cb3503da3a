"""Which subgroups does a black box treat differently?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from evenhand.api.calls import verb
from evenhand.api.scan_steps import (
    DEFAULT_BINS,
    Bins,
    Rules,
    Terms,
    Truth,
    counted_class,
    perturbation_for,
    read_model,
    scan_decisions,
    takes_texts,
)
from evenhand.ir.schema import Flags, plain, require_columns
from evenhand.readers.estimators.classes import other_than
from evenhand.readers.estimators.cutoffs import Decider, cut_scores, read_threshold
from evenhand.readers.estimators.decisions import Behavior, equal_to
from evenhand.readers.estimators.spelling import read_table_for
from evenhand.readers.outcomes import labels_of, read_truth
from evenhand.readers.tables.names import as_named
from evenhand.readers.tables.sources import TableSource
from evenhand.reports.scan import ScanReport
from evenhand.support.clock import Deadline, progress
from evenhand.support.errors import InputError, listing, require_count, require_number
from evenhand.verifiers.subgroups.findings import Settings
from evenhand.verifiers.subgroups.sampling import DEFAULT_CONFIDENCE, sample_rows, sample_texts
from evenhand.verifiers.subgroups.terms import TextSpace


@verb
def scan(
    model: Any,
    data: TableSource,
    protected: Sequence[str] = (),
    *,
    label: str | None = None,
    favorable: object = None,
    threshold: float | Literal["median"] | None = None,
    favorable_label: object = None,
    features: Sequence[str] | None = None,
    min_support: float = 0.05,
    bins: Bins = DEFAULT_BINS,
    categorical: Sequence[str] = (),
    max_rules: int | None = None,
    text: str | None = None,
    terms: Terms | None = None,
    confidence: float | None = 0.95,
    max_findings: int = 10,
    sample: bool = False,
    margin: float = 0.05,
    effort: float = 1,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    random_state: int = 0,
) -> ScanReport:
    """Find the subgroups whose rate of a decision differs from everyone else's.

    A subgroup's score is ``|P(decision | inside) - P(decision | outside)|``.

    Parameters
    ----------
    model
        A fitted classifier, a function from a DataFrame to decisions, or a column of decisions.
    data
        A DataFrame or a path.
    protected
        The columns that rules are made of. They need not be inputs of the model.
    label
        The column of true outcomes. It adds gaps in false positive and false negative rates.
    favorable
        The decision to count. Required with more than two classes, and with `threshold`.
    threshold
        Turns scores into decisions, as in `verify`. A classifier decides `favorable` where its
        probability is at least this. For other scores, `favorable` is "high" or "low".
    favorable_label
        The value of `label` that goes with the counted decision, if it is spelled otherwise.
    features
        The model's inputs, if it does not know their names.
    min_support
        The least share of the rows in a subgroup. For texts, the least share that mentions the
        categories of a rule set.
    bins
        The most bins of equal, round width for a numeric column; or, by column, that number or
        a list of cut points.
    categorical
        Protected columns whose numbers are codes, so that any subset of them is a rule.
    max_rules
        The most rules in a rule set. By default, one for every column or category.
    text, terms
        In place of `protected`: a column of texts, and lists of identity terms by category.
    confidence
        For all intervals together. None means that the rows are everyone of interest, so that
        every gap on them counts, and findings are ordered by score. A model that decides at
        random is then still judged at 0.95.
    max_findings
        The most findings for each rate.
    sample, margin
        Whether to measure on generated inputs too, until each interval is within `margin` of
        its middle: perturbed rows for each finding, or texts with their terms replaced.
    effort
        A multiple of the work that a search of a large rule space may spend on proof.
    time_limit
        Seconds after which the search and the sampling return what they have.
    n_jobs
        Cores for grouping the columns, and for the searches, of which a label makes three.
    random_state
        The seed of the sampling.
    """
    deadline = Deadline.after(time_limit)
    settings = Settings(min_support, confidence, max_findings, effort, deadline, n_jobs)
    require_number("margin", margin, 0, 1, strict=True)
    require_count("random_state", random_state)
    table = read_table_for([model], data, features)
    model, protected, label, features, bins, categorical, text = as_named(
        table, model, protected, label, features, bins, categorical, text
    )
    if label is not None:
        require_columns(table, [label], "label")
    elif favorable_label is not None:
        raise InputError("favorable_label needs label, the column of true outcomes.")
    rules = Rules(protected, categorical, bins, text, terms, min_support, max_rules, n_jobs)
    space = rules.over(table)
    if threshold is not None and takes_texts(model, text) and read_threshold(threshold) is None:
        raise InputError("threshold must be a number for a model that takes a list of texts.")
    decider = cut_scores(Decider(model, table, favorable, features), threshold)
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
    cutoff, truth = decider.cutoff, None
    shown = cutoff.rule if cutoff and cutoff.side else counted
    if label is not None and favorable_label is not None:
        truth = Truth(label, *read_truth(table[label], plain(favorable_label), ()))
    elif label is not None:
        if cutoff and cutoff.side:
            raise InputError(
                f"With scores, favorable_label is required: which value of {label!r} is the good "
                f"outcome? It has {listing(map(plain, table[label].dropna().unique()))}."
            )
        truth = Truth(label, *read_truth(table[label], counted, classes))
    report = scan_decisions(box.name, space, equal_to(decisions, counted), shown, truth, settings)
    report = replace(
        report,
        cutoff=cutoff,
        favorable_label=plain(favorable_label),
        behavior=behavior,
        unfavorable=() if cutoff and cutoff.side else other_than(counted, classes),
        unfavorable_labels=labels_of(table[truth.label], truth.negative) if truth else (),
    )
    if not sample:
        return report

    def judge(rows: pd.DataFrame) -> Flags:
        return equal_to(box.decide(rows), counted)

    random = np.random.default_rng(random_state)
    if isinstance(space, TextSpace):
        return replace(report, sampled=sample_texts(judge, table, space, margin, settings, random))
    perturbation = perturbation_for(box, table, protected, label)
    if not perturbation.steps:
        raise InputError(f"sample: {box.name} has no unprotected numeric input to perturb.")
    conditions = [finding.condition for finding in report.findings]
    with progress("Sampling"):
        sampled = sample_rows(judge, perturbation, conditions, margin, settings, random)
    return replace(report, sampled=sampled)


def _require_sampling(name: str, behavior: Behavior, *, is_text: bool) -> None:
    """A generated row has no company to be judged in, and a text's one answer is used again."""
    if behavior is Behavior.ACROSS_ROWS or (behavior is Behavior.RANDOM and is_text):
        raise InputError(
            f"sample needs a model that gives a new row one decision, and {name} {behavior.words}."
        )
