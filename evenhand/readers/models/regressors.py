"""scikit-learn's regressors, whose prediction is cut as a classifier's score is."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, svm

from evenhand.ir.models import Model
from evenhand.readers.estimators.features import Features, precision_of
from evenhand.readers.models import ensembles, linear, networks
from evenhand.readers.models.cuts import DOUBLE, Lead, Question, dividing, rising
from evenhand.readers.models.splits import Nodes, read_grove
from evenhand.readers.models.tree_sums import SharedTrees
from evenhand.readers.preprocessing.pipelines import NotCompilable

LINEAR = (
    linear_model.BayesianRidge,
    linear_model.ElasticNet,
    linear_model.ElasticNetCV,
    linear_model.GammaRegressor,
    linear_model.HuberRegressor,
    linear_model.Lars,
    linear_model.LassoCV,
    linear_model.LinearRegression,
    linear_model.PoissonRegressor,
    linear_model.QuantileRegressor,
    linear_model.Ridge,
    linear_model.RidgeCV,
    linear_model.SGDRegressor,
    linear_model.TweedieRegressor,
    svm.LinearSVR,
)
FORESTS = (ensemble.ExtraTreesRegressor, ensemble.RandomForestRegressor)


def read_linear(estimator: Any, features: Features, question: Question) -> Model:
    if hasattr(estimator, "_base_loss"):
        link, precision = estimator._base_loss.link, precision_of(estimator.coef_.dtype)
        question = _before_link(question, type(link).__name__, max(precision, features.precision))
    return linear.read(estimator, features, question)


def read_tree(estimator: Any, features: Features, question: Question) -> Model:
    grove, cut = read_grove([Nodes.of(estimator.tree_)], features), question.cut
    accepts = (estimator.tree_.value[grove.origin, 0, 0] >= cut.surely) != cut.inverted
    return Model(trees=(grove.as_tree(accepts),))


def read_forest(estimator: Any, features: Features, question: Question) -> Model:
    members = [member.tree_ for member in estimator.estimators_]
    values = [member.value[:, 0, :] for member in members]
    trees = SharedTrees(list(map(Nodes.of, members)), values, np.zeros(1), features)
    return trees.model([Lead(0, None, question.cut.before(dividing(len(members))))])


def read_histogram_boosting(estimator: Any, features: Features, question: Question) -> Model:
    question = _before_link(question, type(estimator._loss.link).__name__, DOUBLE)
    return ensembles.read_histogram_boosting(estimator, features, question)


def read_network(estimator: Any, features: Features, question: Question) -> Model:
    precision = precision_of(estimator.coefs_[0].dtype)
    question = _before_link(question, estimator.out_activation_, precision)
    return networks.read(estimator, features, question)


def _before_link(question: Question, link: str, precision: float) -> Question:
    if link in ("IdentityLink", "identity"):
        return question
    if link not in ("LogLink", "exp"):
        raise NotCompilable(f"there is no reader for the link {link}")
    return replace(question, cut=question.cut.before(rising(np.exp, precision)))
