"""Claim: a ReLU network whose `error` bounds the rounding of the model's own arithmetic.

Intervals bound every unit over all the columns' values. A layer passes on the errors of its
inputs, times its weights, and adds the rounding of its own sums. A ReLU adds none.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Floats
from evenhand.ir.scores import ReluNetwork
from evenhand.readers.estimators.features import Features, precision_of
from evenhand.readers.models import linear
from evenhand.readers.models.cuts import (
    DOUBLE,
    Cut,
    Lead,
    Question,
    logistic,
    rounding_of_sum,
    softmax_slack,
)
from evenhand.readers.models.mixed import MixedFeatures
from evenhand.readers.preprocessing.mixing import LinearMap
from evenhand.readers.preprocessing.pipelines import NotCompilable

KINDS = (MLPClassifier,)

_MOST_INPUT_CELLS = 50_000_000


def read(estimator: Any, features: Features, question: Question) -> Model:
    precision, scores = precision_of(estimator.coefs_[0].dtype), estimator.n_outputs_
    if scores == 1:
        link = logistic(precision)
        leads = [Lead(0, None, question.on_score(Cut.above(0.5).before(link), link))]
    else:
        leads = question.leads(len(estimator.classes_), softmax_slack(precision))
    layers = list(map(LinearMap.of, estimator.coefs_, estimator.intercepts_))
    if estimator.activation == "identity":
        layers = [reduce(LinearMap.then, layers)]
    if estimator.activation != "relu" and len(layers) > 1:
        raise NotCompilable(
            f"there is no reader for the activation {estimator.activation}, as there is for relu"
        )
    return read_layers(layers, precision, features, leads)


def read_layers(
    layers: Sequence[LinearMap], precision: float, features: Features, leads: Sequence[Lead]
) -> Model:
    """With a ReLU between each two layers. Favors a row if every one of the leads holds."""
    first = layers[0]
    if len(layers) == 1:
        scores = linear.LinearScores(first.weights.T, first.magnitudes.T, first.terms, precision)
        return linear.read_leads(scores, features, leads)
    if isinstance(features, MixedFeatures):
        if features.joints:
            raise NotCompilable(
                "a feature of several columns is followed into trees or a linear model"
            )
        if own := features.projection:
            first = own.then(first)
            precision = max(precision, features.precision)
    if sum(np.prod(table.shape) for table in features.tables.values()) > _MOST_INPUT_CELLS:
        raise NotCompilable(f"its columns' features fill over {_MOST_INPUT_CELLS:,} cells")
    inputs: dict[Key, Floats] = {name: own.toarray() for name, own in features.tables.items()}
    order = np.concatenate([*(features.positions[name] for name in features.tables), [-1]])
    layers = [LinearMap(first.weights[order], first.magnitudes[order], first.terms), *layers[1:]]
    weights, biases = [each.weights[:-1] for each in layers], [each.weights[-1] for each in layers]
    sizes, errors = _outputs(inputs, layers, precision)
    if not np.isfinite(sizes + errors).all():
        raise NotCompilable("its scores are not all finite")

    def lead(signs: Floats, cut: Cut) -> ReluNetwork:
        size, error = float(sizes @ np.abs(signs)), float(errors @ np.abs(signs))
        reach = 2 * (size + error) + 1
        possibly, surely = np.clip([cut.possibly, cut.surely], -reach, reach).tolist()
        # The cut moves into the last bias, and its width and that rounding into the error.
        error += (surely - possibly) / 2 + rounding_of_sum(len(weights[-1]) + 4, DOUBLE) * reach
        last_bias = np.array([biases[-1] @ signs - (possibly + surely) / 2])
        network = ReluNetwork(
            inputs, (*weights[:-1], weights[-1] @ signs[:, None]), (*biases[:-1], last_bias), error
        )
        return network.negated() if cut.inverted else network

    return Model(scores=tuple(lead(each.signs(len(sizes)), each.cut) for each in leads))


def _outputs(
    inputs: Mapping[Key, Floats], layers: Sequence[LinearMap], precision: float
) -> tuple[Floats, Floats]:
    """For each output, the most that its sum's terms come to, signs aside, and its error."""
    first, start = layers[0], 0
    low, high, size, terms = first.weights[-1], first.weights[-1], first.magnitudes[-1], first.terms
    for table in inputs.values():
        rows, start = slice(start, start + table.shape[1]), start + table.shape[1]
        # A single feature is at its extremes at its ends.
        table = np.array([table.min(0), table.max(0)]) if table.shape[1] == 1 else table
        shares = table @ first.weights[rows]
        low, high = low + shares.min(axis=0), high + shares.max(axis=0)
        size = size + (np.abs(table) @ first.magnitudes[rows]).max(axis=0)
        terms += int(np.count_nonzero(table, axis=1).max())
    # The spare terms cover the bias, and the rounding of these bounds themselves.
    error = rounding_of_sum(terms + 4, precision) * size
    for layer in layers[1:]:
        own, bias = layer.weights[:-1], layer.weights[-1]
        low, high = np.maximum(low - 2 * error, 0), np.maximum(high + 2 * error, 0)
        size = np.r_[high, 1] @ layer.magnitudes
        error = error @ np.abs(own) + rounding_of_sum(len(own) + layer.terms + 4, precision) * size
        middle, radius = (low + high) / 2 @ own + bias, (high - low) / 2 @ np.abs(own)
        low, high = middle - radius, middle + radius
    return size, error
