"""Which subgroups does a black box treat differently?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evenhand.api.calls import verb
from evenhand.api.scan_steps import (
    DEFAULT_BINS,
    Bins,
    Rules,
    Terms,
    counted_class,
    perturbation_for,
    read_model,
    scan_decisions,
)
from evenhand.ir.clock import Deadline
from evenhand.ir.errors import InputError, require_count, require_number
from evenhand.ir.schema import Flags, require_columns
from evenhand.readers.decisions import equal_to
from evenhand.readers.spelling import read_table_for
from evenhand.readers.tables import TableSource
from evenhand.reports.scan import ScanReport
from evenhand.verifiers.subgroups.findings import Settings
from evenhand.verifiers.subgroups.sampling import sample_rows, sample_texts
from evenhand.verifiers.subgroups.terms import TextSpace


@verb
def scan(
    model: Any,
    data: TableSource,
    protected: Sequence[str] = (),
    *,
    label: str | None = None,
    favorable: object = None,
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
        The decision to count. Required with more than two classes.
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
        every gap on them counts, and findings are ordered by score.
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
        Cores for the searches. With a label there are three, which can run at once.
    random_state
        The seed of the sampling.
    """
    deadline = Deadline.after(time_limit)
    settings = Settings(min_support, confidence, max_findings, effort, deadline, n_jobs)
    require_number("margin", margin, 0, 1, strict=True)
    require_count("random_state", random_state)
    table = read_table_for([model], data, features)
    if label is not None:
        require_columns(table, [label], "label")
    space = Rules(protected, categorical, bins, text, terms, min_support, max_rules).over(table)
    box = read_model(model, table, features, text)
    if sample and box.is_column:
        raise InputError(f"sample needs a model to ask about new rows, not {box.name}.")
    decisions = box.decide(table)
    counted = counted_class(box, decisions, favorable)
    report = scan_decisions(box, table, space, decisions, counted, label, settings)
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
    sampled = sample_rows(judge, perturbation, conditions, margin, settings, random)
    return replace(report, sampled=sampled)
