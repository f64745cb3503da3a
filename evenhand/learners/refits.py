"""Clones of a user's learner, fitted to other labels and weights on the same rows."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.support.errors import InputError, first_line, listing


def weight_keyword(learner: Any, advice: str) -> str:
    """The keyword that hands weights to the classifier, through Pipelines and searches."""
    if isinstance(learner, Pipeline):
        return f"{learner.steps[-1][0]}__{weight_keyword(learner[-1], advice)}"
    if hasattr(learner, "param_grid") or hasattr(learner, "param_distributions"):
        return weight_keyword(learner.estimator, advice)
    if not has_fit_parameter(learner, "sample_weight"):
        raise InputError(f"{type(learner).__name__} takes no weights. {advice}")
    return "sample_weight"


@dataclass(frozen=True, eq=False)
class Refitter:
    """A Pipeline's transformers are fitted once, to the true labels, and all clones share them."""

    learner: Any
    """Unfitted, but for those transformers."""
    features: Any
    """The rows as `classifier` takes them."""
    classes: pd.Series
    """The unfavorable label, and then the favorable one."""
    inputs: list[str]

    @classmethod
    def of(
        cls, learner: Any, inputs: pd.DataFrame, truth: Flags, classes: pd.Series, seed: int
    ) -> "Refitter":
        """A learner without a seed gets this one."""
        weight_keyword(learner, "repair needs a learner that does.")
        learner, features = clone(learner), inputs
        unseeded = [
            name
            for name, value in learner.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        learner.set_params(**dict.fromkeys(unseeded, seed))
        if type(learner) is Pipeline and len(learner) > 1:
            with _fitting(list(inputs)):
                head = learner[:-1]
                features = head.fit_transform(inputs.copy(), classes.to_numpy()[truth * 1])
            learner.steps[:-1] = head.steps
        return cls(learner, features, classes, list(inputs))

    @property
    def _is_split(self) -> bool:
        return type(self.learner) is Pipeline

    def fit(self, favored: Flags, weights: Floats | None = None, at: Integers | None = None) -> Any:
        """A fitted classifier for `features`, from all rows or those `at` some positions."""
        classifier = clone(self.learner[-1] if self._is_split else self.learner)
        features, labels = self.features, self.classes.to_numpy()[favored * 1]
        if at is not None:
            features, labels = _safe_indexing(features, at), labels[at]
        options = {} if weights is None else {weight_keyword(classifier, ""): weights}
        with _fitting(self.inputs):
            if weights is not None:  # Decisions may be separable, and then have no best fit.
                warnings.simplefilter("ignore", ConvergenceWarning)
            return classifier.fit(features, labels, **options)

    def prepared(self, rows: pd.DataFrame) -> Any:
        """Other rows as a classifier takes them."""
        features = rows[self.inputs]
        for _, step in self.learner.steps[:-1] if self._is_split else ():
            features = features if isinstance(step, str | None) else step.transform(features)
        return features

    def favored(self, classifier: Any, features: Any) -> Flags:
        return np.asarray(np.ravel(classifier.predict(features)) == self.classes.iloc[1])

    def chances(self, classifier: Any) -> Floats:
        """Each row's probability of the favorable label, or its decision if there is none."""
        if not hasattr(classifier, "predict_proba"):
            return self.favored(classifier, self.features).astype(float)
        position = list(classifier.classes_).index(self.classes.iloc[1])
        return np.asarray(classifier.predict_proba(self.features), dtype=float)[:, position]

    def whole(self, classifier: Any) -> Any:
        """The model of the user's own kind that ends in this classifier."""
        if not self._is_split:
            return classifier
        *steps, (name, _) = self.learner.steps
        return Pipeline(**self.learner.get_params(False) | {"steps": [*steps, (name, classifier)]})


@contextmanager
def _fitting(inputs: list[str]) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            yield
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise InputError(
            f"Cannot fit the learner to the columns {listing(inputs)}. It is never given a "
            f"protected column or a recoding of one, so it must ask for none. {first_line(error)}"
        ) from error
