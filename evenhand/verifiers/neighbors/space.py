"""The space in which the classifier measures distance, and scikit-learn's own order in it.

Throughout, a distance is a sum of `|difference| ** power`: the Euclidean one stays squared.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.utils import check_array

from evenhand.ir.schema import Floats, Integers
from evenhand.readers.estimators.features import precision_of
from evenhand.readers.preprocessing.pipelines import as_array
from evenhand.support.errors import InputError
from evenhand.verifiers.neighbors.learner import KNNLearner, chain

MOST_CELLS = 250_000_000
_LARGEST_COORDINATE = 1e100


class Space:
    """Transformers fitted on a table, and that table's rows as points."""

    def __init__(self, recipe: KNNLearner, steps: Sequence[Any], table: Any) -> None:
        self.recipe = recipe
        self.steps = clone(list(steps))
        self._transformer = chain(self.steps)
        self._matrix = checked(self._transformer.fit_transform(table) if steps else table)
        self._voters: dict[int, Any] = {}
        self._precision = max(_precision(table), _precision(self._matrix))

    @cached_property
    def points(self) -> Floats:
        return dense(self._matrix)

    def encode(self, table: Any) -> Any:
        """Rows as the classifier gets them, which may be sparse or in single precision."""
        encoded = checked(self._transformer.transform(table) if self.steps else table)
        self._precision = max(self._precision, _precision(table), _precision(encoded))
        return encoded

    def voter(self, k: int) -> Any:
        """A fitted classifier to ask for neighbors. Its order of ties does not depend on labels."""
        if k not in self._voters:
            no_labels = np.zeros(self._matrix.shape[0], dtype=int)
            self._voters[k] = self.recipe.voter(k).fit(self._matrix, no_labels)
        return self._voters[k]

    def neighbors(self, encoded: Any, k: int, extra: int = 0) -> Integers:
        count = min(k + extra, self._matrix.shape[0])
        return np.asarray(self.voter(k).kneighbors(encoded, count, return_distance=False))

    def rounding(self, norm: Any, distance: Any) -> Any:
        """A bound on the error of one distance, as scikit-learn computes it and as we do.

        `norm` is the query's distance from the origin. The worst case is the expansion
        |x|² - 2x·t + |t|², which errs by (features + 3) ε (|x|² + |t|²), where |t|² is at most
        2 norm + 2 distance. The factor leaves room for both computations and for the steps.
        """
        return 4 * (self._matrix.shape[1] + 8) * self._precision * (3 * norm + 2 * distance)


def distances(queries: Floats, points: Floats, power: int) -> Floats:
    return np.asarray(cdist(queries, points, "sqeuclidean" if power == 2 else "cityblock"))


def dense(matrix: Any) -> Floats:
    if matrix.shape[0] * matrix.shape[1] > MOST_CELLS:
        raise InputError(
            f"The steps turn {matrix.shape[0]:,} rows into {matrix.shape[1]:,} features, and the "
            f"limit is {MOST_CELLS:,} cells. Leave out columns that only identify a row."
        )
    points = np.ascontiguousarray(as_array(matrix), float)
    if (largest := max(points.max(), -points.min())) > _LARGEST_COORDINATE:
        raise InputError(f"A feature reaches {largest:g}, where distances overflow. Scale it.")
    return points


def checked(matrix: Any) -> Any:
    return check_array(matrix, accept_sparse="csr", order="C", input_name="X")


def _precision(table: Any) -> float:
    """A step may work in less precision on one column, and still put out doubles."""
    dtypes = set(table.dtypes) if hasattr(table, "dtypes") else [table.dtype]
    return 2 * precision_of(*dtypes)
