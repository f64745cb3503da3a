"""Claim: a mitigator's chance of a class is a weighted sum of compiled models' decisions.

ExponentiatedGradient draws one of its classifiers. ThresholdOptimizer draws, by the row's group,
one of two thresholds or a constant. So its rate is the same sum of those models' rates.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import FixedThresholdClassifier

from evenhand.ir.bounds import Bounds
from evenhand.ir.events import Event, Tree
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments
from evenhand.ir.schema import Column, Flags, Floats, Integers
from evenhand.readers.estimators.decisions import equal_to, gives_scores, read_black_box
from evenhand.readers.estimators.features import rows_of
from evenhand.readers.estimators.libraries import adapted
from evenhand.readers.estimators.mitigators import Mitigator, group_keys
from evenhand.readers.estimators.wrappers import CutRegressor
from evenhand.readers.models.compiling import compile_model
from evenhand.readers.models.cuts import Cut
from evenhand.readers.preprocessing.pipelines import NotCompilable

_ROUNDING = 1e-12
_MOST_GROUPS = 10_000
_METHODS = ("predict_proba", "decision_function", "predict")


@dataclass(frozen=True, eq=False)
class MixturePart:
    weight: float
    model: Model
    """With no parts, it always decides class 1."""
    among: Mapping[str, Flags] = field(default_factory=dict)
    """It does so only for these values of the sensitive columns."""

    @property
    def whole(self) -> Model:
        tests = [Tree.any_of([Event.where(name, own)]) for name, own in self.among.items()]
        return replace(self.model, trees=(*self.model.trees, *tests))

    def reaches(self, columns: Mapping[str, Column], rows: Integers) -> bool:
        """Whether a population that has only these rows' values can meet it."""
        return all(own[columns[name].codes[rows]].any() for name, own in self.among.items())


@dataclass(frozen=True, eq=False)
class Mixture:
    parts: Sequence[MixturePart]
    inverted: bool
    """Whether class 0 is the favorable one."""

    def outline(self, columns: Mapping[str, Column]) -> Model:
        """For a population to be learned around: its heaviest model, naming every column."""
        main = max(self.parts, key=lambda part: (bool(part.model.columns), part.weight)).model
        used = dict.fromkeys(str(name) for part in self.parts for name in part.whole.columns)
        return MixturePart(1, main, {name: _everyone(columns[name]) for name in used}).whole

    def rate(self, rates: Sequence[Bounds]) -> Bounds:
        """From the rate of each part."""
        pairs = [(Fraction(part.weight), own) for part, own in zip(self.parts, rates, strict=True)]
        lower = sum(weight * own.lower for weight, own in pairs) - Fraction(_ROUNDING)
        upper = sum(weight * own.upper for weight, own in pairs) + Fraction(_ROUNDING)
        lower, upper = (1 - upper, 1 - lower) if self.inverted else (lower, upper)
        return Bounds(*(min(max(end, Fraction(0)), Fraction(1)) for end in (lower, upper)))


def read_mixture(
    mitigator: Mitigator, columns: Mapping[str, Column], chances: Floats, inverted: bool
) -> Mixture:
    """`chances` are its own, of class 1, for the rows of `columns`. Raises NotCompilable."""
    inputs = {name: columns[name] for name in mitigator.inputs}
    rows = rows_of(inputs, {name: column.codes for name, column in inputs.items()})

    def compiled(model: Any, label: Any) -> Model:
        box = read_black_box(model, rows, mitigator.inputs)
        return compile_model(model, box, columns, label, equal_to(box.decide(rows), label))

    parts = []
    for weight, rule, among in weighted_rules(mitigator, columns):
        model = Model() if rule is True else compiled(*rule)
        if model.inverted:
            raise NotCompilable("there is no reader for a mitigator around this model")
        parts.append(MixturePart(weight, model, among))
    if not parts:
        raise NotCompilable("it never decides class 1")
    codes: Assignments = {name: columns[name].codes for name in mitigator.feature_names_in_}
    ends = [part.weight * np.array(part.whole.favors(codes, len(rows))) for part in parts]
    lowest, highest = np.sum(ends, axis=0).clip(0, 1)
    if ((chances < lowest - _ROUNDING) | (chances > highest + _ROUNDING)).any():
        raise NotCompilable("its chances do not follow from the models inside it")
    return Mixture(parts, inverted)


_Rule = bool | tuple[Any, Any]
"""Always or never class 1, or else where a model decides some label."""
_Rules = Iterator[tuple[float, _Rule, Mapping[str, Flags]]]


def weighted_rules(
    mitigator: Mitigator, columns: Mapping[str, Column]
) -> Iterator[tuple[float, Literal[True] | tuple[Any, Any], Mapping[str, Flags]]]:
    """The rules that add to the chance of class 1, each with the values that it applies to."""
    rules = _thresholds if mitigator.sensitive else _members
    for weight, rule, among in rules(mitigator, columns):
        if weight < -_ROUNDING:
            raise NotCompilable("one of its chances is negative")
        if weight > 0 and rule is not False:
            yield float(weight), rule, among


def _members(mitigator: Mitigator, columns: Mapping[str, Column]) -> _Rules:
    first = mitigator.inputs[0]
    for number, weight in mitigator.model.weights_.items():
        member = mitigator.model.predictors_[number]
        is_constant = type(member) is DummyClassifier and member.strategy == "constant"
        rule = bool(member.constant) if is_constant else (member, 1)
        yield weight, rule, {first: _everyone(columns[first])} if is_constant else {}


def _thresholds(mitigator: Mitigator, columns: Mapping[str, Column]) -> _Rules:
    sensitive = {name: columns[name] for name in mitigator.sensitive}
    if math.prod(map(len, sensitive.values())) > _MOST_GROUPS:
        raise NotCompilable(f"its sensitive columns form over {_MOST_GROUPS:,} groups")
    grid = pd.DataFrame(product(*map(range, map(len, sensitive.values()))), columns=[*sensitive])
    keys = group_keys(rows_of(sensitive, {name: grid[name].to_numpy() for name in grid}))
    thresholder = mitigator.model.interpolated_thresholder_
    for key, own in thresholder.interpolation_dict.items():
        for _, codes in grid[(keys == key).to_numpy()].iterrows():
            among = {name: np.arange(len(sensitive[name])) == code for name, code in codes.items()}
            ignored = own.get("p_ignore", 0.0)
            yield ignored * own.get("prediction_constant", 0.0), True, among
            for chance, operation in ((own.p0, own.operation0), (own.p1, own.operation1)):
                yield (1 - ignored) * chance, _rule(thresholder, operation), among


def _rule(thresholder: Any, operation: Any) -> _Rule:
    estimator, method = thresholder.estimator_, thresholder._predict_method
    if method == "auto":
        method = next(name for name in _METHODS if hasattr(estimator, name))
    is_above, threshold = bool(operation.operator == ">"), float(operation.threshold)
    if math.isinf(threshold):
        return is_above == (threshold < 0)
    cut = Cut.above(threshold) if is_above else Cut.at_least(threshold)
    if gives_scores(estimator):
        return CutRegressor(adapted(estimator), cut), is_above
    first, second = estimator.classes_
    if method == "predict":
        passes = bool(operation(first)), bool(operation(second))
        return passes[0] if passes[0] == passes[1] else (estimator, second if passes[1] else first)
    model = FixedThresholdClassifier(estimator, threshold=cut.surely, response_method=method)
    model.estimator_ = estimator
    return model, second if is_above else first


def _everyone(column: Column) -> Flags:
    return np.ones(len(column), dtype=bool)
