"""Claim: whole-number constraints that bracket a linear classifier's own floating-point decision.

However a sum of n products is ordered or fused, it errs by at most about n roundings of the sum
of their magnitudes. Each column's share of the score is moved down and up by that much, and then
rounded outward. No weight is dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import linear_model, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from evenhand.ir.events import PBConstraint
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Floats
from evenhand.ir.scores import TreeSum
from evenhand.readers.estimators.features import Features, precision_of
from evenhand.readers.models.cuts import DOUBLE, Cut, Lead, Link, Question, logistic
from evenhand.readers.models.joint import Joint, weighted_trees
from evenhand.readers.models.mixed import MixedFeatures
from evenhand.readers.models.tree_sums import tree_sum
from evenhand.readers.preprocessing.mixing import LinearMap
from evenhand.readers.preprocessing.pipelines import NotCompilable, as_array

KINDS = (
    linear_model.LogisticRegression,
    linear_model.Perceptron,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
    linear_model.SGDClassifier,
    LinearDiscriminantAnalysis,
    svm.LinearSVC,
    svm.NuSVC,
    svm.SVC,
)

# Sums of weights then stay exact in a float, and well inside what python-sat encodes.
_WEIGHT_BITS = 50
_ROUND_NUMBER_BITS = 5


@dataclass(frozen=True, eq=False)
class LinearScores:
    """One row for each class, with the intercept last."""

    weights: Floats
    magnitudes: Floats
    """What the model's arithmetic adds up for each weight, signs aside."""
    extra_terms: int
    precision: float

    @classmethod
    def of(
        cls, weights: Floats, magnitudes: Floats, terms: int, precision: float
    ) -> "LinearScores":
        """A lone score is the second class's, and the first one's is zero."""
        if len(weights) == 1:
            weights, magnitudes = (np.vstack([0 * each, each]) for each in (weights, magnitudes))
        return cls(weights, magnitudes, terms, precision)


def read(estimator: Any, features: Features, question: Question) -> Model:
    scores = _scores(estimator)
    if len(scores.weights) > 2:
        return read_leads(scores, features, question.leads(len(scores.weights)))
    second_wins = Cut.at_least(0) if hasattr(estimator, "kernel") else Cut.above(0)
    cut = question.on_score(second_wins, _link(estimator, scores.precision))
    return read_leads(scores, features, [Lead(1, 0, cut)])


def read_leads(scores: LinearScores, features: Features, leads: Sequence[Lead]) -> Model:
    """Favors a row if every one of the leads holds."""
    if isinstance(features, MixedFeatures) and (projection := features.projection):
        own = LinearMap(scores.weights.T, scores.magnitudes.T, scores.extra_terms)
        whole = projection.then(own)
        scores = LinearScores(whole.weights.T, whole.magnitudes.T, whole.terms, scores.precision)
    weights, sizes = (
        np.vstack([each, 0 * each[0]]) for each in (scores.weights, scores.magnitudes)
    )
    padded = replace(scores, weights=weights, magnitudes=sizes)
    pairs = ((each.own, -1 if each.rival is None else each.rival, each.cut) for each in leads)
    if isinstance(features, MixedFeatures) and features.joints:
        sums, flags = zip(*(_with_joints(padded, features, *each) for each in pairs), strict=True)
        return Model(scores=sums, is_coarse=any(flags))
    return Model(margins=tuple(margin(padded, features, *each) for each in pairs))


def _with_joints(
    scores: LinearScores, features: MixedFeatures, favorable: int, rival: int, cut: Cut
) -> tuple[TreeSum, bool]:
    """As `margin`, but by trees. Also whether they are coarse."""
    difference = scores.weights[favorable] - scores.weights[rival]
    magnitude = scores.magnitudes[[favorable, rival]].sum(0)
    precision = max(scores.precision, features.precision)
    error = 2 * (scores.extra_terms + len(difference) + 8) * precision
    terms, size = [], magnitude[-1]
    for name, own in features.positions.items():
        if name in features.joints and magnitude[own[0]]:
            terms.append((features.joints[name], difference[own[0]], error * magnitude[own[0]]))
        elif magnitude[own].any():
            table = features.tables[name]
            terms.append((Joint.of_one(name, table @ difference[own]), 1.0, error))
            size += (abs(table) @ magnitude[own]).max()
    first = next(iter(features.columns))
    terms = terms or [(Joint.of_one(first, np.zeros(len(features.columns[first]))), 1.0, 0.0)]
    grove, low, high, is_coarse = weighted_trees(terms, features.columns)
    # Where a feature has no bounds, its leaf outweighs all the others, and any cut that matters.
    is_known = np.isfinite(high - low)
    low, high = (np.where(is_known, each, 0) for each in (low, high))
    reach = np.maximum.reduceat(np.maximum(-low, high), grove.roots).sum() + size
    ends = [abs(end) for end in (cut.possibly, cut.surely) if np.isfinite(end)]
    if not (is_known.all() or ends):
        raise NotCompilable("a feature of several columns may be infinite or a gap")
    errors = np.where(is_known, (high - low) / 2, 2 * (reach + max(ends, default=0)) + 1)
    errors += 4 * DOUBLE * (np.abs(low) + np.abs(high))
    total = tree_sum(grove, (low + high) / 2, errors, cut, difference[-1], error * size)
    return total, is_coarse or not is_known.all()


def read_points(
    points: Sequence[Floats], bases: Floats, features: Features, leads: Sequence[Lead]
) -> Model:
    """Each feature adds points (values of its column, scores) to the bases."""
    count = len(bases)
    spread = replace(
        features,
        sources=[name for name in features.sources for _ in range(count)],
        positions={
            name: (own[:, None] * count + np.arange(count)).ravel()
            for name, own in features.positions.items()
        },
        tables={
            name: sparse.csc_array(np.hstack([points[at] for at in own]))
            for name, own in features.positions.items()
        },
        precision=DOUBLE,
    )
    weights = np.column_stack([np.tile(np.eye(count), len(points)), bases])
    return read_leads(LinearScores(weights, np.abs(weights), 0, DOUBLE), spread, leads)


def _link(estimator: Any, precision: float) -> Link | None:
    def clipped(score: float) -> tuple[float, float]:
        chance, slack = (min(max(score, -1), 1) + 1) / 2, 4 * precision
        return (
            1.0 if score >= 1 else max(chance - slack, 0),
            0.0 if score <= -1 else min(chance + slack, 1),
        )

    if hasattr(estimator, "kernel"):  # libsvm finds its probabilities by iteration.
        return None
    if getattr(estimator, "multi_class", None) == "multinomial":
        return logistic(precision, 2)  # Before scikit-learn 1.8: a softmax of -score and score.
    return clipped if getattr(estimator, "loss", None) == "modified_huber" else logistic(precision)


def _dense(matrix: Any) -> Floats:
    return np.atleast_2d(as_array(matrix)).astype(float)


def _scores(estimator: Any) -> LinearScores:
    is_kernel_machine = hasattr(estimator, "kernel")
    if is_kernel_machine and (estimator.kernel != "linear" or len(estimator.classes_) > 2):
        raise NotCompilable("an SVC is linear only with a linear kernel and two classes")
    weights = _dense(estimator.coef_)
    weights = np.column_stack([weights, np.broadcast_to(estimator.intercept_, len(weights))])
    magnitudes, extra_terms = np.abs(weights), 0
    if is_kernel_machine:
        # libsvm never forms the weights: it sums over the support vectors.
        vectors = abs(sparse.csr_array(estimator.support_vectors_))
        magnitudes[:, :-1] = np.abs(_dense(estimator.dual_coef_)) @ vectors
        extra_terms = 2 * vectors.shape[0]
    return LinearScores.of(weights, magnitudes, extra_terms, precision_of(estimator.coef_.dtype))


def margin(
    scores: LinearScores, features: Features, favorable: int, rival: int, cut: Cut
) -> PBConstraint:
    """The cut on one class's score less another's."""
    pair = [favorable, rival]
    difference, magnitude = (
        -np.diff(scores.weights[pair], axis=0)[0],
        scores.magnitudes[pair].sum(0),
    )
    shares: dict[Key, Floats] = {}
    sizes: dict[Key, Floats] = {}
    term_count = scores.extra_terms + 4
    used = [column for column, own in features.positions.items() if magnitude[own].any()]
    for column in used or features.sources[:1]:
        # The first column also carries the intercept.
        table, own = features.tables[column], features.positions[column]
        sizes[column] = abs(table) @ magnitude[own] + (0 if shares else magnitude[-1])
        shares[column] = table @ difference[own] + (0 if shares else difference[-1])
        term_count += int(np.bincount(table.indices, minlength=1).max())
    largest = sum(float(size.max()) for size in sizes.values())
    if not np.isfinite(largest):
        raise NotCompilable("its scores are not all finite")

    precision = max(scores.precision, features.precision)
    # Twice the model's rounding covers ours too.
    error = 2 * term_count * precision
    if not scores.extra_terms and _is_round(scores.weights[pair], features, largest * precision):
        error = 0.0
    shift = _WEIGHT_BITS - int(np.frexp(largest)[1])
    low = {
        c: np.floor(np.ldexp(shares[c] - error * sizes[c], shift)).astype(np.int64) for c in sizes
    }
    high = {
        c: np.ceil(np.ldexp(shares[c] + error * sizes[c], shift)).astype(np.int64) for c in sizes
    }
    unit = max(int(reduce(np.gcd, map(np.gcd.reduce, [*low.values(), *high.values()]))), 1)
    low, high = ({c: weights // unit for c, weights in side.items()} for side in (low, high))
    reach = sum(int(np.maximum(-low[column], high[column]).max()) for column in low)
    possibly, surely = cut.in_units(unit / Fraction(2) ** shift, reach)
    low[next(iter(low))] -= surely - possibly
    constraint = PBConstraint(low, high, possibly, float(np.ldexp(unit, -shift)))
    return constraint.negated() if cut.inverted else constraint


def _is_round(weights: Floats, features: Features, rounding: float) -> bool:
    """Whether no product or sum rounds at all, as in a scorecard, where ties are common."""
    numbers = [weights, *(table.data for table in features.tables.values())]
    fits = rounding < 2.0 ** (-2 * _ROUND_NUMBER_BITS)
    return fits and not any((np.ldexp(each, _ROUND_NUMBER_BITS) % 1).any() for each in numbers)
