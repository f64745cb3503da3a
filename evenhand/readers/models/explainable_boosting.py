"""An explainable boosting machine: a sum of tables, each over the bins of one feature or a few."""

from copy import copy
from typing import Any

import numpy as np

from evenhand.ir.models import Model
from evenhand.ir.schema import Floats
from evenhand.readers.estimators.adapters import EstimatorAdapter
from evenhand.readers.estimators.features import Features
from evenhand.readers.models import linear
from evenhand.readers.models.cuts import DOUBLE, Cut, Lead, Question, logistic, rising
from evenhand.readers.models.lookup_trees import TableAxis, lookup_tree
from evenhand.readers.models.tree_sums import SharedTrees
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.errors import InputError


class ExplainableBoosting(EstimatorAdapter):
    def __init__(self, model: Any) -> None:
        if not hasattr(model, "term_scores_"):
            raise InputError(f"Fit the model {type(model).__name__} first: it is not fitted.")
        names = list(model.feature_names_in_)
        is_array = names == [f"feature_{at:04}" for at in range(len(names))]
        classes = getattr(model, "classes_", None)
        super().__init__(model, None if is_array else names, len(names), classes)

    @property
    def _is_additive(self) -> bool:
        return all(len(term) == 1 for term in self.model.term_features_)

    def categories(self) -> dict[int, list[Any]]:
        levels = enumerate(self.model.bins_)
        return {at: list(own[0]) for at, own in levels if own and isinstance(own[0], dict)}

    def edges(self, position: int) -> Floats:
        """Trees only test the number of a bin, which is monotone."""
        if position in self.categories():
            raise NotCompilable("the model takes a column of many numbers for categories")
        cuts = self.model.bins_[position] if self._is_additive else ()
        return np.concatenate([np.zeros(0), *cuts])

    def may_memorize(self) -> bool:
        return True

    def origins(self) -> list[int]:
        if not self.model.term_features_:
            raise NotCompilable("it has no terms")
        return [feature for term in self.model.term_features_ for feature in term]

    def intake(self, matrix: Any) -> Any:
        """For each term, the bin on each of its axes: it looks them up in tables of numbers."""
        numbered, shapes = copy(self.model), [table.shape[:-1] for table in _tables(self.model)]
        numbered.term_scores_ = [
            np.arange(own.size, dtype=float).reshape(own.shape) // (own.size / np.prod(shape))
            for own, shape in zip(self.model.term_scores_, shapes, strict=True)
        ]
        cells = np.atleast_3d(numbered.eval_terms(matrix))[:, :, 0].astype(np.int64)
        bins = (np.unravel_index(own, shape) for own, shape in zip(cells.T, shapes, strict=True))
        return np.column_stack([axis for own in bins for axis in own])

    def read(self, features: Features, question: Question) -> Model:
        tables, bases = _tables(self.model), np.atleast_1d(self.model.intercept_).astype(float)
        leads = _leads(self.model, question, len(bases))
        if self._is_additive:
            points = [own[features.values(at).astype(np.int64)] for at, own in enumerate(tables)]
            return linear.read_points(points, bases, features, leads)
        members, feature = [], 0
        for table in tables:
            sizes = enumerate(table.shape[:-1], feature)
            members.append(
                lookup_tree(table, [TableAxis(at, np.arange(n - 1.0)) for at, n in sizes])
            )
            feature += table.ndim - 1
        trees, values = zip(*members, strict=True)
        return SharedTrees(trees, values, bases, features, features.values).model(leads)


def _tables(estimator: Any) -> list[Floats]:
    """For each term: (bins of each of its features..., scores)."""
    terms = zip(estimator.term_features_, estimator.term_scores_, strict=True)
    return [scores.reshape(*scores.shape[: len(term)], -1) for term, scores in terms]


def _leads(estimator: Any, question: Question, scores: int) -> list[Lead]:
    if scores > 1:
        return question.leads(scores)
    if hasattr(estimator, "classes_"):
        link = logistic(DOUBLE) if estimator.link_ == "logit" else None
        return [Lead(0, None, question.on_score(Cut.above(0), link))]
    if estimator.link_ not in ("identity", "log"):
        raise NotCompilable(f"there is no reader for the link {estimator.link_}")
    is_log = estimator.link_ == "log"
    return [Lead(0, None, question.cut.before(rising(np.exp)) if is_log else question.cut)]
