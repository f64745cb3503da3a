"""A fitted model to a compiled one, checked against the model's own `predict`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor

from evenhand.ir.conditions import Condition
from evenhand.ir.models import Model
from evenhand.ir.network import Assignments
from evenhand.ir.schema import Column, Flags, Value, plain
from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.boosters import NativeLightGBM, NativeXGBoost, loaded, xgboost_of
from evenhand.readers.estimators.categories import as_codes
from evenhand.readers.estimators.decisions import BlackBox, equal_to
from evenhand.readers.estimators.features import Features, precision_of, rows_of, tabulate
from evenhand.readers.estimators.inputs import fitted_names
from evenhand.readers.estimators.wrappers import CutRegressor, Parts, parts_of
from evenhand.readers.models import (
    ensembles,
    lightgbm_trees,
    linear,
    networks,
    regressors,
    rules,
    trees,
    xgboost_trees,
)
from evenhand.readers.models.averages import read_average
from evenhand.readers.models.cuts import SINGLE, Cut, Question
from evenhand.readers.models.joint import on_columns
from evenhand.readers.models.mixed import MixedFeatures, Mixer
from evenhand.readers.models.monotone import categorical_features, marks_gaps
from evenhand.readers.models.probes import probes, rows_to_check
from evenhand.readers.models.questions import (
    before_calibration,
    is_average,
    members_of,
    on_second_probability,
    question_for,
)
from evenhand.readers.preprocessing.pipelines import NotCompilable, behaves_as
from evenhand.support.clock import check_reading
from evenhand.support.errors import InputError


@dataclass(frozen=True)
class _Reader:
    kinds: type | tuple[type, ...]
    read: Callable[[Any, Features, Question], Model]
    intake: Callable[[Any, Any], Any] = lambda estimator, matrix: matrix
    """What the estimator does to its input before it uses it."""
    origins: Callable[[Any], Any] = lambda estimator: None
    """If that makes other features, the input behind each of them."""


_COST_OF_A_BATCH = 1e8
_WEIGHING = (linear.read, networks.read, regressors.read_linear, regressors.read_network)


_NEAREST = {
    "Bagging": "a random forest",
    "QuadraticDiscriminant": "LinearDiscriminantAnalysis",
    "NB": "LogisticRegression",
    "SVR": "LinearSVR",
    "Stacking": "a single forest, booster or linear model",
}
"""For a part of the name of a kind with no reader, the most similar kind that has one."""


def _readers() -> list[_Reader]:
    xgboost = (NativeXGBoost, *loaded("xgboost", "XGBClassifier"))
    lightgbm = (NativeLightGBM, *loaded("lightgbm", "LGBMClassifier", "LGBMRegressor"))
    return [
        _Reader(trees.KINDS, trees.read, trees.intake),
        _Reader(linear.KINDS, linear.read),
        _Reader(networks.KINDS, networks.read),
        _Reader(ensembles.FORESTS, ensembles.read_forest, trees.intake),
        _Reader(ensemble.AdaBoostClassifier, ensembles.read_adaboost),
        _Reader(
            (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor),
            ensembles.read_gradient_boosting,
        ),
        _Reader(
            ensemble.HistGradientBoostingClassifier,
            ensembles.read_histogram_boosting,
            ensembles.histogram_intake,
        ),
        _Reader(xgboost, xgboost_trees.read, as_codes),
        _Reader(lightgbm, lightgbm_trees.read, lightgbm_trees.intake),
        _Reader(regressors.LINEAR, regressors.read_linear),
        _Reader(DecisionTreeRegressor, regressors.read_tree, trees.intake),
        _Reader(regressors.FORESTS, regressors.read_forest, trees.intake),
        _Reader(
            ensemble.HistGradientBoostingRegressor,
            regressors.read_histogram_boosting,
            ensembles.histogram_intake,
        ),
        _Reader(MLPRegressor, regressors.read_network),
        _Reader(loaded("xgboost", "XGBRegressor"), xgboost_trees.read_regressor, as_codes),
    ]


def _reader_of(estimator: Any) -> _Reader:
    if isinstance(estimator, Adapter):
        kind = type(estimator)
        return _Reader(kind, kind.read, kind.intake, kind.origins)
    methods = ("predict", "predict_proba", "decision_function")
    for reader in _readers():
        if behaves_as(estimator, reader.kinds, *methods):
            return reader
    name = type(estimator).__name__
    nearest = next((own for words, own in _NEAREST.items() if words in name), None)
    if not hasattr(estimator, "predict"):
        name = "a function"
        nearest = "the fitted model inside it, passed with a threshold if it needs one"
    elif type(estimator).__module__.startswith(("keras.", "skorch.", "torch.")):
        nearest = "its export to ONNX"
    raise NotCompilable(
        f"there is no reader for {name}, as there is for "
        f"{nearest or 'trees, forests, boosters, linear models and ReLU networks'}"
    )


def compile_model(
    model: Any, black_box: BlackBox, columns: Mapping[str, Column], favorable: Value, favored: Flags
) -> Model:
    """Compile over the values in `columns`. `favored` is what `predict` said of their rows.

    Raises NotCompilable for a model of another kind, and InputError if the result disagrees
    with `predict` on those rows or at its thresholds.
    """
    if black_box.is_column:
        raise NotCompilable("it holds recorded decisions")
    compiled = read_model(model, black_box, columns, favorable)
    check_model(compiled, black_box, columns, favorable, favored)
    return compiled


def check_model(
    compiled: Model,
    black_box: BlackBox,
    columns: Mapping[str, Column],
    favorable: Value,
    favored: Flags,
) -> None:
    """The checks of `compile_model`."""
    inputs = {name: columns[name] for name in black_box.inputs}
    values: Assignments = {name: column.codes for name, column in inputs.items()}
    rows = rows_to_check(compiled, len(favored))
    checked = {name: codes[rows] for name, codes in values.items()}
    _require_agreement(compiled, black_box, inputs, checked, favored[rows])
    near = probes(compiled, values, {name: len(c) for name, c in inputs.items()}, len(favored))
    decisions = black_box.decide(rows_of(inputs, near))
    _require_agreement(compiled, black_box, inputs, near, equal_to(decisions, favorable))


def read_model(
    model: Any, black_box: BlackBox, columns: Mapping[str, Column], favorable: Value
) -> Model:
    """Compile without the checks."""
    parts = parts_of(model)
    steps, estimator = parts.steps, parts.estimator
    classes = list(map(plain, black_box.classes))
    if isinstance(getattr(estimator, "condition_", None), Condition):
        if steps or parts.wrappers:
            raise NotCompilable("rules are compiled only without other steps around them")
        inputs = dict(zip(estimator.columns_, black_box.inputs, strict=True))
        return rules.read(estimator.condition_, inputs, columns, favorable == classes[1])

    _reader_of(estimator)  # A lack of one is the first thing to report.
    if isinstance(estimator, Adapter):
        estimator.origins()
    if len(classes) < 2 and not behaves_as(estimator, trees.KINDS):
        raise NotCompilable("it knows only one class")
    position, names = classes.index(favorable), fitted_names(model, black_box.inputs)
    own = {}
    for name in black_box.inputs:
        check_reading()
        own[name] = columns[name]
    precision = _response_precision(estimator)

    def read(parts: Parts, question: Question) -> Model:
        mixer = Mixer(parts.steps, names or black_box.inputs, own, black_box.as_input)
        return _read_estimator(parts.estimator, mixer, question)

    def read_member(member: Any, cut: Cut) -> Model:
        inner = parts_of(member.estimator)
        if any(map(is_average, inner.wrappers)):
            raise NotCompilable("it averages calibrated models that are averages themselves")
        question = before_calibration(Question(1, "predict_proba", cut), member, precision)
        outer = steps[: len(steps) - len(parts_of(members[0].estimator).steps)]
        question = question_for(inner.wrappers, classes, question, precision)
        return read(replace(inner, steps=outer + inner.steps), question)

    if parts.wrappers and isinstance(cutoff := parts.wrappers[0], CutRegressor):
        cut = cutoff.cut if position else cutoff.cut.negated()
        return read(parts, Question(1, "decision_function", cut))
    around = list(takewhile(lambda wrapper: not is_average(wrapper), parts.wrappers))
    if len(around) == len(parts.wrappers):
        return read(parts, question_for(around, classes, Question(position), precision))
    members = members_of(parts.wrappers[len(around)])
    cut = on_second_probability(question_for(around, classes, Question(position), precision))
    return read_average([partial(read_member, each) for each in members], cut, own)


def _read_estimator(estimator: Any, mixer: Mixer, question: Question) -> Model:
    reader = _reader_of(estimator)
    intake = partial(reader.intake, estimator)
    is_weighing = reader.read in _WEIGHING
    try:
        mixer.check()
        if not mixer.is_mixed or isinstance(estimator, Adapter):
            origins = reader.origins(estimator)
            features = tabulate(
                mixer.steps, mixer.fitted_on, mixer.columns, mixer.as_input, intake, origins
            )
        else:
            features = mixer.features(intake, for_trees=not is_weighing)
    except (ValueError, TypeError) as error:
        raise NotCompilable(f"its steps fail on some values ({type(error).__name__})") from error
    if mixer.parted and marks_gaps(estimator, features.is_sparse):
        raise NotCompilable("it takes some numbers for gaps")
    if is_weighing or not isinstance(features, MixedFeatures):
        return reader.read(estimator, features, question)
    categorical = {features.sources[at] for at in categorical_features(estimator)}
    if marks_gaps(estimator, features.is_sparse) or not categorical.isdisjoint(features.joints):
        raise NotCompilable(
            "it takes a feature of several columns for categories, or some of its numbers for "
            "gaps, as XGBoost does with a sparse matrix"
        )
    return on_columns(reader.read(estimator, features, question), features.joints, mixer.columns)


def _response_precision(estimator: Any) -> float:
    if isinstance(estimator, Adapter):
        return estimator.precision
    if xgboost_of(estimator) is not None:
        return SINGLE
    weights = getattr(estimator, "coefs_", [getattr(estimator, "coef_", np.zeros(0))])
    return precision_of(weights[0].dtype)


def _require_agreement(
    compiled: Model,
    black_box: BlackBox,
    inputs: Mapping[str, Column],
    values: Assignments,
    favored: Flags,
) -> None:
    surely, possibly = np.empty((2, len(favored)), dtype=bool)
    batch = max(int(_COST_OF_A_BATCH / (1 + sum(each.cost for each in compiled.scores))), 256)
    for start in range(0, len(favored), batch):
        check_reading()
        rows = slice(start, start + batch)
        part = {name: codes[rows] for name, codes in values.items()}
        surely[rows], possibly[rows] = compiled.favors(part, len(favored[rows]))
    if len(wrong := np.flatnonzero(np.where(favored, ~possibly, surely))):
        example: pd.DataFrame = rows_of(inputs, {name: values[name][wrong[:1]] for name in inputs})
        row = {name: plain(example[name].iloc[0]) for name in inputs}
        raise InputError(
            f"The predict method of {black_box.name} disagrees with its fitted parameters on "
            f"{len(wrong):,} of {len(favored):,} rows tried, such as {row}. To judge it on the "
            "rows alone, pass its decisions as a column."
        )
