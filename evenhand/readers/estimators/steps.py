"""What is known about the steps of a scikit-learn Pipeline, whichever verifier asks.

Steps are recognized by their exact type, since a subclass may do anything.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import decomposition, impute, preprocessing
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from evenhand.ir.errors import InputError
from evenhand.readers.estimators.options import is_unsupervised
from evenhand.readers.estimators.pipelines import behaves_as

_ROW_BY_ROW = (
    ColumnTransformer,
    decomposition.PCA,
    decomposition.TruncatedSVD,
    FrozenEstimator,
    impute.MissingIndicator,
    impute.SimpleImputer,
    VarianceThreshold,
)
_INCREASING = (None, np.arcsinh, np.cbrt, np.log, np.log1p, np.log2, np.log10, np.sqrt, np.tanh)


def parts(steps: Sequence[Any], is_last: bool = True) -> Iterator[tuple[Any, bool]]:
    """The transformers that do the steps' work, and whether each one's output is the final one.

    A ColumnTransformer is itself among them only if a function looks at the rows to choose its
    columns. A frozen step counts as one transformer.
    """
    steps = [step for step in steps if not isinstance(step, str | None)]
    for position, step in enumerate(steps):
        ends = is_last and position == len(steps) - 1
        if type(step) is Pipeline:
            yield from parts([inner for _, inner in step.steps], ends)
        elif type(step) is FeatureUnion:
            for _, branch in step.transformer_list:
                yield from parts([branch], ends)
        elif type(step) is ColumnTransformer:
            selections = [selection for _, _, selection in step.transformers]
            if any(callable(s) and type(s) is not make_column_selector for s in selections):
                yield step, ends
            unfitted = [*step.transformers, ("remainder", step.remainder, slice(None))]
            for _, branch, selection in getattr(step, "transformers_", unfitted):
                if np.size(selection):
                    yield from parts([branch], ends)
        else:
            yield step, ends


def is_blind_to_labels(part: Any) -> bool:
    """Whether other labels leave the fitted transformer as it is."""
    return type(part) in _ROW_BY_ROW or is_unsupervised(type(part))


def works_row_by_row(part: Any) -> bool:
    """Whether the fitted transformer is known to treat a row alike, whatever rows come with it."""
    if type(part) is preprocessing.FunctionTransformer:
        return part.func is None or (isinstance(part.func, np.ufunc) and not part.func.signature)
    return type(part) in _ROW_BY_ROW or type(part).__module__.startswith("sklearn.preprocessing.")


def is_increasing(function: Any) -> bool:
    """Whether a FunctionTransformer's `func` is known to keep the order of numbers."""
    return function in _INCREASING


def require_plain_pipeline(learner: Any) -> None:
    """A Pipeline with a `fit` of its own, as one that resamples has, is more than its steps."""
    while isinstance(learner, Pipeline):
        if not behaves_as(learner, Pipeline, "fit", "_fit"):
            name = type(learner).__name__
            raise InputError(f"{name} is not modelled, as it has its own fit. Pass a Pipeline.")
        learner = learner.steps[-1][1]


def as_array(output: Any) -> NDArray[Any]:
    """What a step puts out, made dense if it is sparse."""
    return np.asarray(output.toarray() if sparse.issparse(output) else output)
