"""A scikit-learn decision tree, as tests on the user's columns."""

from typing import Any

from sklearn.tree import DecisionTreeClassifier

from evenhand.ir.models import Model
from evenhand.readers.estimators.features import Features
from evenhand.readers.models.cuts import Question
from evenhand.readers.models.splits import Nodes, read_grove
from evenhand.readers.models.tree_sums import tree_sum

KINDS = (DecisionTreeClassifier,)


def takes_categories(estimator: Any) -> bool:
    """Whether it was fitted with `categorical_features`, as trees can be from scikit-learn 1.10."""
    return getattr(estimator, "is_categorical_", None) is not None


def intake(estimator: Any, matrix: Any) -> Any:
    """For a tree or a forest: with categories as codes, and those that it never saw as gaps."""
    return estimator._preprocess_X(matrix, reset=False) if takes_categories(estimator) else matrix


def read(estimator: Any, features: Features, question: Question) -> Model:
    grove = read_grove([Nodes.of(estimator.tree_)], features)
    chances = estimator.tree_.value[:, 0, :]
    if question.method == "predict":
        accepts = chances[grove.origin].argmax(axis=1) == question.label
    else:
        cut, own = question.cut, grove.at_leaves([chances[:, question.label]])
        if ((cut.possibly <= own) & (own < cut.surely)).any():  # Only rounding decides a leaf.
            return Model(scores=(tree_sum(grove, own, 0 * own, cut),))
        accepts = (own >= cut.surely) != cut.inverted
    return Model(trees=(grove.as_tree(accepts),))
