"""Claim: what thresholds and calibrations decide, as one question to the estimator inside them.

Each is a monotone function of its inner model's response, so a cut on what it puts out is a cut
on what it is given. They are undone one at a time, from the outside.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sklearn
from scipy.special import logit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.isotonic import IsotonicRegression

from evenhand.ir.schema import plain
from evenhand.readers.estimators.features import precision_of
from evenhand.readers.estimators.wrappers import Thresholded, wrapped_by
from evenhand.readers.models.cuts import DOUBLE, Cut, Link, Question, logistic
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.releases import release_of

_POINTS_ON_A_LINE = 101
_ADDED_BEFORE_LOGARITHM = 1e-12
"""By scikit-learn's temperature scaling before 1.10, to each probability."""
CALIBRATES_LOGITS = release_of(sklearn.__version__) >= (1, 10)
"""From 1.10 it prefers probabilities to scores, and a sigmoid or a temperature gets their logit."""


def question_for(
    wrappers: Sequence[Any], classes: Sequence[Any], question: Question, precision: float
) -> Question:
    """From the question to the outermost wrapper. None of them may average several models.

    `precision` is that of the least precise response that the estimator may give.
    """
    for wrapper in wrappers:
        if isinstance(wrapper, CalibratedClassifierCV):
            (member,) = members_of(wrapper)
            question = before_calibration(question, member, precision)
        elif question.method == "predict":  # A threshold passes the other methods on.
            question = _before_threshold(question.label, wrapper, classes, precision)
    return question


def members_of(calibration: Any) -> list[Any]:
    if len(calibration.classes_) != 2:
        raise NotCompilable("CalibratedClassifierCV is compiled only for two classes")
    return list(calibration.calibrated_classifiers_)


def is_average(wrapper: Any) -> bool:
    return len(getattr(wrapper, "calibrated_classifiers_", ())) > 1


def _before_threshold(
    favorable: int, wrapper: Any, classes: Sequence[Any], precision: float
) -> Question:
    method: Any = "predict_proba"
    if isinstance(wrapper, Thresholded):
        label, threshold = wrapper.position, wrapper.threshold
    else:
        methods = np.atleast_1d(wrapper._get_response_method()).tolist()
        method = next(name for name in methods if hasattr(wrapped_by(wrapper), name))
        if hasattr(wrapper, "best_threshold_"):
            positive, threshold = wrapper._curve_scorer._get_pos_label(), wrapper.best_threshold_
        else:
            positive, threshold = wrapper.pos_label, wrapper.threshold
        label = 1 if positive is None else list(classes).index(plain(positive))
        if isinstance(threshold, str):  # "auto"
            threshold = 0.5 if method == "predict_proba" else 0.0
    if len(classes) > 2 and label != favorable:
        raise NotCompilable("of more than two classes, only the one with the threshold is compiled")
    if math.isnan(threshold):
        raise NotCompilable("its threshold is not a number")
    # numpy may round the threshold to the type of the responses.
    with np.errstate(over="ignore"):
        ends = float(threshold), float(np.float32(threshold) if precision > DOUBLE else threshold)
    return Question(label, method, Cut(min(ends), max(ends), inverted=label != favorable))


def before_calibration(question: Question, member: Any, precision: float) -> Question:
    (calibrator,) = member.calibrators
    if CALIBRATES_LOGITS:
        has_score = not hasattr(member.estimator, "predict_proba")
    else:
        has_score = hasattr(member.estimator, "decision_function")
    if member.method == "temperature":
        link = logistic(precision, float(calibrator.beta_) * (2 if has_score else 1))
        cut = question.on_score(Cut.above(0.5).before(link), link)
    else:
        cut = on_second_probability(question)
        if member.method == "isotonic":
            cut = cut.before(_isotonic(calibrator))
        else:
            slope, offset = -float(calibrator.a_), -float(calibrator.b_)
            cut = cut.before(logistic(precision)).before(_affine(abs(slope), offset, precision))
            cut = cut if slope >= 0 else cut.mirrored()
    if not has_score and CALIBRATES_LOGITS and member.method != "isotonic":
        cut = cut.before(_clipped_logit(precision))
    elif not has_score and member.method == "temperature":
        cut = cut.before(_log_odds(precision))
    return replace(
        question, label=1, method="decision_function" if has_score else "predict_proba", cut=cut
    )


def on_second_probability(question: Question) -> Cut:
    """The first class gets exactly one less the second's, in double precision."""
    if question.method == "predict" or question.label:
        return question.on_score(Cut.above(0.5), lambda chance: (chance, chance))
    return question.cut.before(lambda negated: (1 + negated, 1 + negated)).mirrored()


def _affine(slope: float, offset: float, precision: float) -> Link:
    def link(score: float) -> tuple[float, float]:
        slack = 8 * precision * (abs(slope * score) + abs(offset))
        return slope * score + offset - slack, slope * score + offset + slack

    return link


def _log_odds(precision: float) -> Link:
    def link(chance: float) -> tuple[float, float]:
        chance = min(max(chance, 0.0), 1.0)
        own, other = (math.log(each + _ADDED_BEFORE_LOGARITHM) for each in (chance, 1 - chance))
        slack = -16 * precision * math.log(_ADDED_BEFORE_LOGARITHM)
        return own - other - slack, own - other + slack

    return link


def _clipped_logit(precision: float) -> Link:
    """It clips at the epsilon of the responses' type, which may be more precise than the least."""

    def link(chance: float) -> tuple[float, float]:
        ends = [float(logit(min(max(chance, eps), 1 - eps))) for eps in (2 * precision, 2 * DOUBLE)]
        low, high, slack = min(ends), max(ends), 16 * precision
        return low - slack * (1 + abs(low)), high + slack * (1 + abs(high))

    return link


def interpolation_wavers(dtype: Any) -> bool:
    """Whether SciPy blends a line's two ends, as it does for some types in some releases."""
    ends, level = np.array([0.1, 3], dtype=dtype), np.full(2, 0.7, dtype=dtype)
    points = np.linspace(ends[0], ends[1], _POINTS_ON_A_LINE, dtype=dtype)
    return bool((IsotonicRegression().fit(ends, level).f_(points) != level[0]).any())


def _isotonic(calibrator: Any) -> Link:
    """The calibrator itself, so that a plateau exactly at the threshold is decided."""
    knots = calibrator.X_thresholds_

    def at(scores: Any) -> Any:
        given = np.clip(scores, float(knots[0]), float(knots[-1])).astype(knots.dtype)
        return calibrator.f_(given.ravel()).reshape(given.shape)

    # Each line never falls, but rounding may carry its end past the start of the next.
    around = np.unique([np.nextafter(knots, -np.inf), knots, np.nextafter(knots, np.inf)])
    around = around.clip(knots[0], knots[-1])
    chances = at(around)
    highest = np.maximum.accumulate(chances)
    lowest = np.minimum.accumulate(chances[::-1])[::-1]
    # That holds of a slope times a distance. Interpolation that blends two ends wavers inside.
    slack = 8 * precision_of(knots.dtype) * (len(knots) > 1 and interpolation_wavers(knots.dtype))

    def link(score: float) -> tuple[float, float]:
        given = knots.dtype.type(min(max(score, float(knots[0])), float(knots[-1])))
        chance = float(at(np.array([given]))[0])
        after, before = np.searchsorted(around, given), np.searchsorted(around, given, "right") - 1
        return min(chance, float(lowest[after])) - slack, max(
            chance, float(highest[before])
        ) + slack

    return link
