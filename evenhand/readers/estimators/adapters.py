"""Models from outside scikit-learn, given its attributes, and what a proof must know of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from evenhand.ir.models import Model
from evenhand.ir.schema import Flags, Floats
from evenhand.readers.estimators.features import Features
from evenhand.readers.models.cuts import DOUBLE, Question


class Adapter(ABC):
    """It has `n_features_in_`, and `feature_names_in_` if it knows them. A classifier has
    `classes_`. Inputs are known by their positions."""

    name: str
    """What messages call it."""
    classes_: Any
    gives_one_probability = False
    """Whether the model itself puts out only the second class's, which may be cut as a score."""
    numbers_its_classes = False
    """Whether its classes are only positions, which the user may name."""
    precision = DOUBLE
    """Of its probabilities."""

    @property
    def gives_scores(self) -> bool:
        """Whether `predict` gives numbers, which need a cut-off."""
        return not hasattr(self, "classes_")

    @abstractmethod
    def predict(self, rows: Any) -> Any: ...

    @abstractmethod
    def intake(self, matrix: Any) -> Any:
        """The features that `read` compiles over, from its inputs."""

    @abstractmethod
    def read(self, features: Features, question: Question) -> Model: ...

    def origins(self) -> Sequence[int] | None:
        """The one input behind each feature. None if they are the inputs, in order."""
        return None

    def categories(self) -> dict[int, list[Any]]:
        """The inputs that it takes for categories, each with those that it can name."""
        return {}

    def edges(self, position: int) -> Floats:
        """Between these, an input's features are monotone. Raises NotCompilable if unknown."""
        return np.zeros(0)

    def is_row_by_row(self) -> bool:
        return True

    def may_memorize(self) -> bool:
        """Whether it adds up trees, and so may be surest at its training rows."""
        return False

    def inputs_among(self, listed: Sequence[str]) -> list[str]:
        """Of the columns that the user lists, those that it is handed."""
        return list(listed)

    def spelling(self, column: str) -> str:
        """The name that it would know a column by."""
        return column

    def as_scores(self) -> "Adapter":
        """A model that gives one probability, with that as its prediction."""
        scorer = copy(self)
        del scorer.classes_
        scorer.gives_one_probability = False
        return scorer

    def decided(self, positions: Any, is_gap: Flags) -> Any:
        """The classes at these positions, and no decision where the score is not a number."""
        classes = self.classes_[positions.astype(int)]
        return np.where(is_gap, np.nan, classes.astype(object)) if is_gap.any() else classes


class EstimatorAdapter(Adapter):
    """Around a model that has scikit-learn's `predict` itself, and perhaps `predict_proba`."""

    def __init__(self, model: Any, names: Sequence[str] | None, width: int, classes: Any) -> None:
        self.model, self.name, self.n_features_in_ = model, type(model).__name__, width
        if names is not None:
            self.feature_names_in_ = list(names)
        if classes is not None:
            self.classes_ = np.asarray(classes)

    def predict(self, rows: Any) -> Any:
        return self.model.predict(rows)

    @property
    def predict_proba(self) -> Any:
        return self.model.predict_proba
