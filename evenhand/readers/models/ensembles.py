"""scikit-learn's forests and boosters, as sums of trees."""

from typing import Any

import numpy as np
from sklearn import ensemble

from evenhand.ir.models import Model
from evenhand.ir.schema import Floats, Integers
from evenhand.readers.estimators.features import Features
from evenhand.readers.models import trees
from evenhand.readers.models.cuts import DOUBLE, Cut, Question, dividing, logistic, rounding_of_sum
from evenhand.readers.models.splits import Nodes, read_grove, set_bits
from evenhand.readers.models.tree_sums import Boosted, tree_sum
from evenhand.readers.preprocessing.pipelines import NotCompilable, behaves_as

FORESTS = (ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)

_ROUND_VOTE_BITS = 16


def read_forest(estimator: Any, features: Features, question: Question) -> Model:
    members = [member.tree_ for member in estimator.estimators_]
    grove, count = read_grove(list(map(Nodes.of, members)), features), len(members)

    def votes(label: int) -> tuple[Floats, Floats]:
        # Round shares, such as 0, 1 and one half, add up exactly, and so ties are decided.
        # Any other leaf answers for all the rounding of a sum that it is in.
        shares = grove.at_leaves([member.value[:, 0, label] for member in members])
        is_round = np.ldexp(shares, _ROUND_VOTE_BITS) % 1 == 0
        return shares, np.where(is_round, 0.0, count * rounding_of_sum(count + 6, DOUBLE))

    own, own_errors = votes(question.label)
    if question.method != "predict":
        cut = question.cut.before(dividing(count))
        return Model(scores=(tree_sum(grove, own, own_errors, cut, addends=[own]),))
    leads = []
    for rival in question.rivals(len(estimator.classes_)):
        shares, errors = votes(rival)
        cut = Cut.leading(question.label, rival)
        leads.append(
            tree_sum(grove, own - shares, own_errors + errors, cut, addends=[own, -shares])
        )
    return Model(scores=tuple(leads))


def read_adaboost(estimator: Any, features: Features, question: Question) -> Model:
    members, classes = estimator.estimators_, estimator.classes_
    if not behaves_as(members[0], trees.KINDS, "predict"):
        raise NotCompilable(f"AdaBoost is compiled over trees, not {type(members[0]).__name__}")
    _require_numeric(members)
    grove = read_grove([Nodes.of(member.tree_) for member in members], features)
    weights = estimator.estimator_weights_ / estimator.estimator_weights_.sum()
    chosen = [member.classes_[member.tree_.value[:, 0, :].argmax(axis=1)] for member in members]

    def score(label: int) -> Floats:
        against = -1 / (len(classes) - 1)
        votes = (np.where(each == classes[label], 1, against) for each in chosen)
        return grove.at_leaves(
            [each * weight for each, weight in zip(votes, weights, strict=False)]
        )

    def lead(own: int, rival: int, cut: Cut) -> Any:
        ours, theirs = score(own), score(rival)
        share = rounding_of_sum(len(members) + 10, DOUBLE)
        return tree_sum(grove, ours - theirs, share * (np.abs(ours) + np.abs(theirs)), cut)

    if len(classes) == 2:
        return Model(scores=(lead(1, 0, question.on_score(Cut.above(0), logistic(DOUBLE))),))
    own, rivals = question.label, question.rivals(len(classes))
    return Model(scores=tuple(lead(own, rival, Cut.leading(own, rival)) for rival in rivals))


def read_gradient_boosting(estimator: Any, features: Features, question: Question) -> Model:
    if estimator.init not in (None, "zero"):
        raise NotCompilable(f"it starts from the estimator {type(estimator.init).__name__} (init)")
    _require_numeric(estimator.estimators_.ravel())
    members = [member.tree_ for member in estimator.estimators_.ravel()]
    bases = estimator._raw_predict_init(np.zeros((1, len(features.sources)), np.float32))[0]
    boosted = Boosted(
        list(map(Nodes.of, members)),
        [estimator.learning_rate * member.value[:, 0, 0] for member in members],
        [tree % len(bases) for tree in range(len(members))],
        bases,
        features,
    )
    if len(bases) > 1:
        return boosted.of_many(question)
    link = logistic(DOUBLE, 2 if estimator.loss == "exponential" else 1)
    return boosted.of_two(question.on_score(Cut.at_least(0), link))


def _require_numeric(members: Any) -> None:
    if any(map(trees.takes_categories, members)):
        raise NotCompilable("each of its trees numbers the categorical_features for itself")


def histogram_order(estimator: Any) -> Integers:
    """The features behind those that the trees number, among which the categorical come first."""
    if estimator.is_categorical_ is None:
        return np.arange(estimator.n_features_in_)
    return np.argsort(~estimator.is_categorical_, kind="stable")


def histogram_intake(estimator: Any, matrix: Any) -> Any:
    """With categories as codes, and those that it never saw as gaps."""
    return estimator._preprocess_X(matrix, reset=False)[:, np.argsort(histogram_order(estimator))]


def read_histogram_boosting(estimator: Any, features: Features, question: Question) -> Model:
    members = [member for stage in estimator._predictors for member in stage]
    order, bases = histogram_order(estimator), estimator._baseline_prediction.ravel()
    boosted = Boosted(
        [_histogram_nodes(member, order) for member in members],
        [member.nodes["value"] for member in members],
        [tree % len(bases) for tree in range(len(members))],
        bases,
        features,
        features.values,
    )
    if len(bases) > 1:
        return boosted.of_many(question)
    return boosted.of_two(question.on_score(Cut.above(0), logistic(DOUBLE)))


def _histogram_nodes(predictor: Any, order: Integers) -> Nodes:
    nodes = predictor.nodes
    is_test = nodes["is_leaf"] == 0
    return Nodes(
        order[nodes["feature_idx"]],
        nodes["num_threshold"],
        nodes["missing_go_to_left"],
        np.where(is_test, nodes["left"].astype(np.int64), -1),
        nodes["right"],
        {
            node: set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
            for node in np.flatnonzero(is_test & (nodes["is_categorical"] == 1)).tolist()
        },
    )
