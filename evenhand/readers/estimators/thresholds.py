"""The `threshold=` option: a model that decides by the probability of the favorable class."""

from numbers import Real
from typing import Any

from evenhand.ir.schema import plain
from evenhand.readers.estimators.decisions import name_of, read_favorable, require_classifier
from evenhand.readers.estimators.libraries import adapted
from evenhand.readers.estimators.wrappers import Thresholded
from evenhand.support.errors import InputError


def at_threshold(model: Any, threshold: float, favorable: object) -> Thresholded:
    """A classifier that decides `favorable` where its probability is at least `threshold`."""
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= threshold <= 1:
        raise InputError(f"threshold must be a probability from 0 to 1, not {threshold!r}.")
    model = adapted(model)
    name = name_of(model)
    if hasattr(model, "predict"):
        require_classifier(model)
    if not (hasattr(model, "predict_proba") and hasattr(model, "classes_")):
        raise InputError(
            f"threshold needs a classifier with predict_proba and classes_, and {name} is not one."
        )
    classes = list(map(plain, model.classes_))
    return Thresholded(model, float(threshold), classes.index(read_favorable(favorable, classes)))
