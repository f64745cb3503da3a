"""Can retraining on generated rows narrow a subgroup's gap, and at what cost?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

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
from evenhand.ir.conditions import Condition
from evenhand.ir.schema import Column, Flags, Value, require_columns
from evenhand.ir.wording import to_words
from evenhand.readers.estimators.classes import other_than, read_labels
from evenhand.readers.estimators.decisions import Behavior, BlackBox, equal_to
from evenhand.readers.estimators.inputs import as_input
from evenhand.readers.estimators.spelling import read_table_for
from evenhand.readers.outcomes import labels_of, read_truth
from evenhand.readers.preprocessing.pipelines import seeded
from evenhand.readers.tables.names import as_named, renamed
from evenhand.readers.tables.sources import TableSource
from evenhand.reports.mitigate import MitigationReport, Standing
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError, first_line, require_count, require_number
from evenhand.verifiers.subgroups.findings import Gap, Measure, Settings
from evenhand.verifiers.subgroups.gaps import Split, radius_for
from evenhand.verifiers.subgroups.generators import Perturbation, Replacement
from evenhand.verifiers.subgroups.mitigation import Candidates, Source, Trial, retrain
from evenhand.verifiers.subgroups.terms import TextSpace

_TUNING_SHARE = 1 / 3
_CANDIDATES_PER_ROW = 4
_LEAST_CANDIDATES = 1000
_MAX_FINDINGS = 10


@verb
def mitigate(
    model: Any,
    train: TableSource,
    test: TableSource,
    protected: Sequence[str] = (),
    *,
    label: str,
    finding: Gap | None = None,
    favorable: object = None,
    features: Sequence[str] | None = None,
    max_accuracy_loss: float = 0.02,
    min_support: float = 0.05,
    bins: Bins = DEFAULT_BINS,
    categorical: Sequence[str] = (),
    max_rules: int | None = None,
    text: str | None = None,
    terms: Terms | None = None,
    confidence: float = 0.95,
    time_limit: float | None = None,
    random_state: int = 0,
) -> MitigationReport:
    """Retrain clones of a model with generated rows of one subgroup, and keep the best.

    The other options are those of `scan`.

    Parameters
    ----------
    model
        A scikit-learn classifier or Pipeline, fitted on `train`. It is left as it is.
    train, test
        DataFrames or paths. A third of `test` chooses how many rows to add. The rest gives the
        figures before and after, and the fresh scan.
    label
        The column of true outcomes.
    finding
        One of a scan's `findings`. By default, the top finding on `train`.
    max_accuracy_loss
        The most accuracy to give up, as measured on the third of `test`.
    time_limit
        Seconds after which no more retraining starts.
    """
    require_number("confidence", confidence, 0.5, 1)
    require_number("max_accuracy_loss", max_accuracy_loss, 0, 1)
    require_count("random_state", random_state)
    settings = Settings(min_support, confidence, _MAX_FINDINGS, 1, Deadline.after(time_limit))
    if not isinstance(model, BaseEstimator):
        raise InputError(f"mitigate needs a scikit-learn classifier to clone, not {model!r:.80}.")
    train, test = (read_table_for([model], own, features) for own in (train, test))
    protected, label, features, bins, categorical, text = as_named(
        train, protected, label, features, bins, categorical, text
    )
    test = renamed(test, train.columns)
    for kind, table in (("training", train), ("test", test)):
        _require_labels(table, label, kind, [favorable, *getattr(model, "classes_", ())])
    rules = Rules(protected, categorical, bins, text, terms, min_support, max_rules)
    random = np.random.default_rng(random_state)
    is_tuning = random.permutation(len(test)) < _TUNING_SHARE * len(test)
    tuning, held_out = (test[part].reset_index(drop=True) for part in (is_tuning, ~is_tuning))
    space, held_out_space = rules.over(train), rules.over(held_out)
    box = read_model(model, train, features, text)
    require_columns(test, box.inputs, f"The inputs of {box.name}", "the test table")
    decisions = box.decide(train)
    counted, classes = counted_class(box, decisions, favorable)
    if (behavior := box.behavior(train, decisions)) is Behavior.ACROSS_ROWS:
        raise InputError(
            f"mitigate must ask about generated rows, but {box.name} {behavior.words}."
        )
    read_truth(train[label], counted, classes)
    truth = Truth(label, *read_truth(held_out[label], counted, classes))
    if finding is None:
        hits = equal_to(decisions, counted)
        found = scan_decisions(box.name, space, hits, counted, None, settings).findings
        if not found:
            raise InputError("There is nothing to mitigate: a scan of train finds no subgroup.")
        finding = found[0]
    elif not isinstance(finding, Gap) or finding.measure is not Measure.DECISIONS:
        raise InputError(f"finding must be one of a scan's findings, not {finding!r:.80}.")

    job = _Job(model, box, train, label, text, counted, finding.condition, random_state)
    generator = (
        Replacement(train, space)
        if isinstance(space, TextSpace)
        else perturbation_for(box, train, protected, label)
    )
    for table in (tuning, held_out):
        job.members(table, "test")
    best, trials = retrain(
        job.trial(model, tuning, train.iloc[:0], None),
        job.candidates(generator, decisions, random),
        lambda added, source: job.trial(job.fit(added), tuning, added, source),
        max_accuracy_loss,
        settings.deadline,
    )

    def standing(fitted: Any) -> Standing:
        decided = job.decide(fitted, held_out)
        radius = float(radius_for((1 - confidence) / 4))
        gap = Gap.of(job.condition, Measure.DECISIONS, job.split(held_out, decided), radius)
        hits = equal_to(decided, counted)
        fresh = scan_decisions(box.name, held_out_space, hits, counted, truth, settings)
        fresh = replace(
            fresh,
            behavior=behavior,
            unfavorable=other_than(counted, classes),
            unfavorable_labels=labels_of(held_out[label], truth.negative),
        )
        return Standing(gap, job.accuracy(held_out, decided), fresh)

    return MitigationReport(
        standing(model), standing(best.model), best, tuple(trials), len(tuning), max_accuracy_loss
    )


def _require_labels(table: pd.DataFrame, label: str, kind: str, classes: Sequence[Any]) -> None:
    require_columns(table, [label], "label", f"the {kind} table")
    if gaps := int(read_labels(table[label], classes).isna().sum()):
        raise InputError(f"label: the column {label!r} is empty in {gaps:,} of the {kind} rows.")


@dataclass(frozen=True, eq=False)
class _Job:
    model: Any
    box: BlackBox
    train: pd.DataFrame
    label: str
    text: str | None
    counted: Value
    condition: Condition
    random_state: int

    def members(self, table: pd.DataFrame, name: str) -> Flags:
        words = to_words(self.condition)
        try:
            inside = self.condition.holds(table)
        except KeyError as error:
            raise InputError(f"finding: {name} has no column {error} for: {words}.") from error
        if inside.all() or not inside.any():
            raise InputError(f"{name} needs more rows inside and outside the subgroup: {words}.")
        return inside

    def split(self, table: pd.DataFrame, decisions: pd.Series, name: str = "test") -> Split:
        inside, hits = self.members(table, name), equal_to(decisions, self.counted)
        return Split.of((hits & inside).sum(), (~hits & inside).sum(), (hits.sum(), (~hits).sum()))

    def decide(self, fitted: Any, table: pd.DataFrame) -> pd.Series:
        return read_model(fitted, table, self.box.inputs, self.text).decide(table)

    def accuracy(self, table: pd.DataFrame, decisions: pd.Series) -> float:
        classes = Column.of(decisions).values.array
        right = [equal_to(decisions, one) & equal_to(table[self.label], one) for one in classes]
        return float(np.any(right, axis=0).mean())

    def trial(
        self, fitted: Any, tuning: pd.DataFrame, added: pd.DataFrame, source: Source | None
    ) -> Trial:
        decisions = self.decide(fitted, tuning)
        gap = float(self.split(tuning, decisions).gap)
        return Trial(fitted, added, source, gap, self.accuracy(tuning, decisions))

    def candidates(
        self,
        generator: Perturbation | Replacement,
        decisions: pd.Series,
        random: np.random.Generator,
    ) -> Candidates:
        split = self.split(self.train, decisions, "train")
        labels = self.train[self.label]
        is_counted = equal_to(labels, self.counted)
        wanted = labels[~is_counted if split.gap > 0 else is_counted].mode().iloc[0]
        count = max(_CANDIDATES_PER_ROW * int(split.rows), _LEAST_CANDIDATES)
        rows = generator.members(self.condition, count, random)
        if rows.empty:
            raise InputError(
                f"finding: these terms cannot make rows for: {to_words(self.condition)}."
            )
        agree = equal_to(self.box.decide(rows), self.counted) == (split.gap <= 0)
        rows[self.label] = pd.Series(wanted, index=rows.index, dtype=labels.dtype)
        return Candidates(rows, agree, len(self.train), int(split.rows))

    def fit(self, added: pd.DataFrame) -> Any:
        # Shuffled, since some learners and folds take the rows in the order given.
        rows = pd.concat([self.train, added]).sample(frac=1, random_state=self.random_state)
        if takes_texts(self.model, self.text):
            inputs = rows[self.text].tolist()
        else:
            inputs = as_input(self.model, rows[list(self.box.inputs)])
        try:
            return seeded(self.model, self.random_state).fit(inputs, rows[self.label])
        except Exception as error:
            raise InputError(f"Cannot retrain {self.box.name}: {first_line(error)}") from error
