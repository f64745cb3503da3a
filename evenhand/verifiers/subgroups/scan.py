"""From a table and a model to the surveys of a scan: its rule space, decisions and searches."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.schema import Flags, Value, is_numeric, plain, require_columns
from evenhand.readers.estimators.decisions import (
    BlackBox,
    classes_of,
    read_black_box,
    read_favorable,
)
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.tables.cells import refuse_numbers_as_text
from evenhand.support.errors import InputError, listing, require_count, require_number
from evenhand.support.workers import spread_with_progress
from evenhand.verifiers.subgroups.axes import Categories, RangeAxis, RuleAxis
from evenhand.verifiers.subgroups.findings import Measure, ScanSettings, Survey, survey
from evenhand.verifiers.subgroups.generators import Perturbation
from evenhand.verifiers.subgroups.tables import TableSpace
from evenhand.verifiers.subgroups.terms import IDENTITY_TERMS, TextSpace, read_terms

_DEFAULT_BINS = 10
_FEW_VALUES = 10
_MOST_BINS = 100
_MOST_COLUMNS = 500


@dataclass(frozen=True)
class RuleLanguage:
    """Which rule sets a scan may form. `over` gives their space for a table."""

    protected: Sequence[str]
    categorical: Sequence[str]
    bins: int | Mapping[str, int | Sequence[float]]
    text: str | None
    terms: Mapping[str, Sequence[str]] | None
    min_support: float
    max_rules: int | None
    n_jobs: int | None = None

    def over(self, table: pd.DataFrame) -> TableSpace | TextSpace:
        protected = require_columns(table, self.protected, "protected")
        if bool(protected) == (self.text is not None):
            raise InputError(
                "Give either protected, a list of columns, or text, a column of texts."
            )
        if self.text is None:
            return self._over_columns(table[protected])
        require_columns(table, [self.text], "text")
        return self._over_texts(table[self.text].astype(object))

    def _over_texts(self, texts: pd.Series) -> TextSpace:
        if pd.api.types.infer_dtype(texts.dropna()) != "string":
            raise InputError(f"text: the column {self.text!r} must hold texts and nothing else.")
        terms = read_terms(IDENTITY_TERMS if self.terms is None else self.terms)
        space = TextSpace(texts, terms, self.min_support, self.max_rules)
        if not space.frequent_categories:
            raise InputError(
                f"No category of terms is mentioned in {self.min_support:.1%} of the texts in "
                f"{self.text!r}. Lower min_support, or give your own terms."
            )
        return space

    def _over_columns(self, protected: pd.DataFrame) -> TableSpace:
        if self.terms is not None:
            raise InputError("terms needs text, the column of texts to look for them in.")
        if protected.shape[1] > _MOST_COLUMNS:
            raise InputError(
                f"protected names {protected.shape[1]} columns, and the limit is {_MOST_COLUMNS}."
            )
        coded = require_columns(protected, self.categorical, "categorical", "protected")
        numeric = [name for name in protected if is_numeric(protected[name]) and name not in coded]
        bins = self._bins(protected[numeric])

        def axis_of(name: str) -> RuleAxis:
            if name in bins:
                return RangeAxis.of(protected[name], bins[name])
            axis = Categories.of(protected[name])
            if axis.size > _FEW_VALUES and name not in coded:
                refuse_numbers_as_text(protected[name])
            return axis

        axes = spread_with_progress("Grouping", axis_of, protected, self.n_jobs, prefer="threads")
        if not (varied := [axis for axis in axes if axis.size > 1]):
            raise InputError(
                f"protected: all rows are alike in {listing(protected)}, so there is no subgroup."
            )
        space = TableSpace(varied, self.min_support, self.max_rules)
        if not space.count[0]:
            raise InputError(
                f"No subgroup holds min_support={self.min_support:g} of the rows. Lower it."
            )
        return space

    def _bins(self, numeric: pd.DataFrame) -> dict[str, int | Sequence[float]]:
        if not isinstance(self.bins, Mapping):
            return dict.fromkeys(numeric, _bin_count("bins", self.bins))
        bins: dict[str, int | Sequence[float]] = dict.fromkeys(numeric, _DEFAULT_BINS)
        for name in require_columns(numeric, self.bins, "bins", "the numeric part of protected"):
            given, role = self.bins[name], f"bins for {name!r}"
            is_list = pd.api.types.is_list_like(given)
            bins[name] = _edges(role, given) if is_list else _bin_count(role, given)
        return bins


def _bin_count(role: str, given: Any) -> int:
    require_count(role, given, 2)
    require_number(role, given, 2, _MOST_BINS)
    return int(given)


def _edges(role: str, given: Any) -> list[float]:
    edges = list(given)
    are_numbers = all(isinstance(edge, Real) and not math.isnan(edge) for edge in edges)
    if not (are_numbers and 0 < len(edges) <= _MOST_BINS and edges == sorted(set(edges))):
        raise InputError(f"{role} must be up to {_MOST_BINS} rising numbers, not {edges!r:.80}.")
    return edges


def takes_texts(model: Any, text: str | None) -> bool:
    """Whether `model` is an estimator, such as a vectorizer's Pipeline, for a list of texts."""
    return text is not None and hasattr(model, "predict") and fitted_names(model) is None


def read_model(
    model: Any, table: pd.DataFrame, features: Sequence[str] | None, text: str | None
) -> BlackBox:
    if text is None or not takes_texts(model, text):
        return read_black_box(model, table, features)
    box = read_black_box(model, table, [text])
    return BlackBox(box.name, (text,), box.classes, lambda rows: model.predict(rows[text].tolist()))


def counted_class(
    box: BlackBox, decisions: pd.Series, favorable: object
) -> tuple[Value, list[Any]]:
    """The class whose rate is compared, and all classes. Of two, either gives the same scores."""
    classes = classes_of(box, decisions, favorable)
    if favorable is None and len(classes) <= 2:
        return plain(classes[-1]), classes
    return read_favorable(favorable, classes), classes


def survey_decisions(
    space: TableSpace | TextSpace, hits: Flags, truth: Sequence[Flags], settings: ScanSettings
) -> tuple[Survey, ...]:
    """One survey for the rate of `hits`, the rows with the counted decision.

    `truth` flags the rows with a favorable and with an unfavorable label, for the error rates.
    """
    measures = {Measure.DECISIONS: (np.ones(len(hits), dtype=bool), hits)}
    if truth:
        measures[Measure.FALSE_POSITIVES] = truth[1], hits
        measures[Measure.FALSE_NEGATIVES] = truth[0], ~hits
    risk = settings.risk_of_each_end(len(measures))
    surveys = spread_with_progress(
        "Searching",
        lambda measure: survey(space, measure, *measures[measure], settings, risk),
        measures,
        settings.n_jobs,
        prefer="threads",
    )
    return tuple(surveys)


def perturbation_for(
    box: BlackBox, table: pd.DataFrame, protected: Sequence[str], label: str | None
) -> Perturbation:
    fixed = {*require_columns(table, protected, "protected"), label}
    return Perturbation(table, [name for name in box.inputs if name not in fixed])
