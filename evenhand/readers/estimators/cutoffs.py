"""Scores to decisions, at a given cut-off or at the median."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from evenhand.ir.schema import Floats, Integers, Value, plain
from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.decisions import BlackBox, gives_scores, name_of, read_black_box
from evenhand.readers.estimators.inputs import as_input, fitted_names, takes_bare_array
from evenhand.readers.estimators.known import Derived
from evenhand.readers.estimators.libraries import adapted
from evenhand.readers.estimators.thresholds import at_threshold
from evenhand.readers.estimators.wrappers import CutRegressor, Thresholded
from evenhand.readers.models.cuts import Cut
from evenhand.readers.tables.numbers import read_numbers
from evenhand.support.errors import InputError

MEDIAN = "median"

_ROUNDING = 1e-5
_RELATIONS = {
    ("high", False): ("at least", np.greater_equal),
    ("low", False): ("below", np.less),
    ("high", True): ("above", np.greater),
    ("low", True): ("below", np.less),
}


@dataclass(frozen=True)
class Cutoff:
    value: float | None
    """None if it is no one number."""
    is_median: bool
    rule: str
    """Which scores are favorable, such as "decile below 5"."""
    side: str | None
    """"high" or "low", for scores that belong to no class."""


@dataclass(frozen=True, eq=False)
class Decider:
    """What to hand to any reader of models, in place of what gave scores."""

    model: Any
    table: pd.DataFrame
    favorable: object
    features: Sequence[str] | None
    cutoff: Cutoff | None = None

    @property
    def side(self) -> str | None:
        return self.cutoff.side if self.cutoff else None


@dataclass(frozen=True, eq=False)
class Scores:
    box: BlackBox
    """It answers with scores."""
    merits: Floats
    """The rows' scores, negated if low ones are good."""
    name: str
    side: str | None
    """As in `Cutoff`."""
    favorable: Value
    """The class whose probability they are, or else True."""

    @property
    def sign(self) -> int:
        return -1 if self.side == "low" else 1


def cut_scores(given: Decider, threshold: object, weights: Integers | None = None) -> Decider:
    """A classifier decides by the probability of `favorable`. Anything else gives scores, and
    then decides True on the side that `favorable` names."""
    if threshold is None:
        return given
    number = read_threshold(threshold)
    scorer = _scorer(given)
    return (
        _cut_plain(scorer, number, weights) if scorer else cut_probabilities(given, number, weights)
    )


def read_scores(given: Decider, default_side: str | None = None) -> Scores:
    """The scores that a threshold would cut."""
    if (scorer := _scorer(given)) is None:
        model = at_threshold(given.model, 0.5, given.favorable)
        box, good = _probabilities(model, given), plain(model.classes_[model.position])
        box = replace(box, name=name_of(given.model))
        chances = read_numbers(box.decide(given.table), "threshold", box.name)
        return Scores(box, chances, f"the probability of {good!r}", None, good)
    box = read_black_box(scorer.model, scorer.table, scorer.features)
    side = _side(default_side if given.favorable is None else given.favorable, box)
    cells = given.table[given.model] if box.is_column else box.decide(given.table)
    merits = read_numbers(cells, "threshold", box.name) * (1 if side == "high" else -1)
    return Scores(box, merits, str(given.model) if box.is_column else "score", side, True)


def _scorer(given: Decider) -> Decider | None:
    """What gives plain scores. None for a classifier."""
    model = adapted(given.model)
    has_side = str(given.favorable).strip().casefold() in ("high", "low")
    if isinstance(model, Adapter) and model.gives_one_probability and has_side:
        model = model.as_scores() if model.classes_.dtype.kind == "i" else model
    if gives_scores(model):
        return _as_function(replace(given, model=model))
    return None if hasattr(model, "classes_") or isinstance(model, BaseEstimator) else given


def _probabilities(model: Thresholded, given: Decider) -> BlackBox:
    box = read_black_box(model, given.table, given.features)
    return replace(
        box, call=lambda rows: model.predict_proba(box.as_input(rows))[:, model.position]
    )


def _side(favorable: object, box: BlackBox) -> str:
    if (side := str(favorable).strip().casefold()) not in ("high", "low"):
        raise InputError(
            f"With a threshold, favorable must say which scores from {box.name} are the good "
            f"ones: 'high' or 'low', not {favorable!r}."
        )
    return side


def read_threshold(threshold: object) -> float | None:
    """None for the median. A number may be given as text."""
    if isinstance(threshold, str) and threshold.strip().casefold() == MEDIAN:
        return None
    if isinstance(threshold, str | Real) and not isinstance(threshold, bool):
        try:
            if math.isfinite(number := float(threshold)):
                return number
        except ValueError:
            pass
    raise InputError(f"threshold must be a number or {MEDIAN!r}, not {threshold!r}.")


def median(scores: Floats, weights: Integers | None) -> float:
    """With weights, that of a table in which each row stands so many times."""
    if weights is None:
        return float(np.median(scores))
    order = np.argsort(scores)
    twice_below = 2 * np.cumsum(weights[order])
    first, last = (np.searchsorted(twice_below, weights.sum(), side) for side in ("left", "right"))
    return float(scores[order[first]] + scores[order[last]]) / 2


def cut_probabilities(
    given: Decider, number: float | None, weights: Integers | None = None
) -> Decider:
    """Where `number` is None, at the median."""
    model = at_threshold(given.model, 0.5 if number is None else number, given.favorable)
    name, value = f"the probability of {given.favorable!r}", number
    if value is None:
        chances = _probabilities(model, given).decide(given.table).to_numpy()
        if (value := median(chances.astype(float), weights)) == 1:
            raise InputError(f"threshold: the median of {name} is 1, so nobody can be above it.")
        # Halfway to the next score, the rounding of tied scores cannot put them on either side.
        following = np.min(chances[chances.astype(float) > value], initial=1)
        halfway = chances.dtype.type((value + float(following)) / 2)
        model = replace(model, threshold=float(halfway if float(halfway) > value else following))
    cutoff = _cutoff(name, "high", value, is_median=number is None)
    return replace(given, model=model, cutoff=replace(cutoff, side=None))


def _as_function(given: Decider) -> Decider:
    """A regressor, which readers of decisions refuse."""
    model, listed = given.model, given.features
    listed = model.inputs_among(listed) if listed and isinstance(model, Adapter) else listed
    features = fitted_names(model, given.table) or listed
    if features is None and takes_bare_array(model):
        raise InputError(f"features must list the columns that {name_of(model)} takes, in order.")

    def predict(rows: pd.DataFrame) -> Any:
        return model.predict(as_input(model, rows))

    function = Derived(model, predict, f"{type(model).__name__}.predict")
    return replace(given, model=function, features=features)


def _cut_plain(given: Decider, number: float | None, weights: Integers | None) -> Decider:
    box = read_black_box(given.model, given.table, given.features)
    side = _side(given.favorable, box)

    def scores_of(rows: pd.DataFrame) -> pd.Series:
        return rows[given.model] if box.is_column else box.decide(rows)

    cells = scores_of(given.table) if len(given.table) else pd.Series(dtype=float)
    scores = read_numbers(cells, "threshold", box.name)
    value = edge = median(scores, weights) if number is None else number
    stored = np.asarray(cells.iloc[:1]).dtype
    if number is not None and stored.kind == "f" and abs(number) <= float(np.finfo(stored).max):
        edge = float(stored.type(number))  # The 0.7 of a float32 column is 0.699999988.
    name = str(given.model) if box.is_column else "score"
    cutoff, passes = (
        _cutoff(name, side, value, is_median=number is None),
        _RELATIONS[side, number is None][1],
    )
    if box.is_column:
        table = given.table.copy(deep=False)
        table[given.model] = passes(scores, edge)
        return Decider(given.model, table, True, None, cutoff)

    if number is None:
        edge = _just_beyond(value, scores, 1 if side == "high" else -1)

    if isinstance(given.model, Derived) and gives_scores(given.model.source):
        cut = Cut.above(edge) if passes is np.greater else Cut.at_least(edge)
        model = CutRegressor(given.model.source, cut if side == "high" else cut.negated())
        return Decider(model, given.table, True, box.inputs, cutoff)

    def decide(rows: pd.DataFrame) -> Any:
        return passes(read_numbers(scores_of(rows), "threshold", box.name), edge)

    name = getattr(given.model, "__name__", type(given.model).__name__)
    return Decider(Derived(given.model, decide, name), given.table, True, box.inputs, cutoff)


def _just_beyond(median: float, scores: Floats, direction: int) -> float:
    """An edge that parts the scores as their median does, but that rounding cannot lift it over."""
    distances = direction * (scores - median)
    nearest = np.min(distances[distances > 0], initial=np.inf)
    edge = median + direction * min(nearest / 4, _ROUNDING * abs(median))
    return float(edge) if math.isfinite(edge) else median


def _cutoff(name: str, side: str, value: float, *, is_median: bool) -> Cutoff:
    number = f"the median of {value:.10g}" if is_median else f"{value:.15g}"
    return Cutoff(value, is_median, f"{name} {_RELATIONS[side, is_median][0]} {number}", side)
