"""Claim: a ReLU network whose `error` bounds the rounding of an MLPClassifier's own arithmetic.

Intervals bound every unit over all the columns' values. A layer passes on the errors of its
inputs, times its weights, and adds the rounding of its own sums. A ReLU adds none.
"""

from collections.abc import Mapping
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
    Question,
    logistic,
    rounding_of_sum,
    softmax_slack,
)
from evenhand.readers.preprocessing.pipelines import NotCompilable

KINDS = (MLPClassifier,)

_MOST_INPUT_CELLS = 50_000_000


def read(estimator: Any, features: Features, question: Question) -> Model:
    weights = [each.astype(float) for each in estimator.coefs_]
    biases = [each.astype(float) for each in estimator.intercepts_]
    precision, classes = precision_of(estimator.coefs_[0].dtype), len(estimator.classes_)
    if classes == 2:
        link = logistic(precision)
        cuts = {0: question.on_score(Cut.above(0.5).before(link), link)}
    else:
        slack = softmax_slack(precision)
        cuts = {each: Cut.leading(question.label, each, slack) for each in question.rivals(classes)}
    if estimator.activation == "identity" or len(weights) == 1:
        scores = _collapsed(weights, biases, precision)
        own = 1 if classes == 2 else question.label
        leads = (linear.margin(scores, features, own, rival, cut) for rival, cut in cuts.items())
        return Model(margins=tuple(leads))
    if estimator.activation != "relu":
        raise NotCompilable(f"there is no reader for the activation {estimator.activation}")

    if sum(np.prod(table.shape) for table in features.tables.values()) > _MOST_INPUT_CELLS:
        raise NotCompilable(f"its columns' features fill over {_MOST_INPUT_CELLS:,} cells")
    inputs: dict[Key, Floats] = {name: own.toarray() for name, own in features.tables.items()}
    weights[0] = weights[0][np.concatenate([features.positions[name] for name in features.tables])]
    sizes, errors = _outputs(inputs, weights, biases, precision)
    if not np.isfinite(sizes + errors).all():
        raise NotCompilable("its scores are not all finite")

    def lead(rival: int, cut: Cut) -> ReluNetwork:
        signs = np.ones(1) if classes == 2 else np.eye(classes)[[question.label, rival]].T @ [1, -1]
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

    return Model(scores=tuple(lead(rival, cut) for rival, cut in cuts.items()))


def _collapsed(weights: list[Floats], biases: list[Floats], precision: float) -> linear.Scores:
    """Layers with nothing between them are one linear model."""

    def product(layers: list[tuple[Floats, Floats]]) -> Floats:
        joined = (
            np.block([[own, np.zeros((len(own), 1))], [bias, np.ones(1)]]) for own, bias in layers
        )
        return np.asarray(reduce(np.matmul, joined)[:, :-1].T)

    layers = list(zip(weights, biases, strict=True))
    magnitudes = product([(np.abs(own), np.abs(bias)) for own, bias in layers])
    terms = sum(len(bias) + 2 for bias in biases)
    return linear.Scores.of(product(layers), magnitudes, terms, precision)


def _outputs(
    inputs: Mapping[Key, Floats], weights: list[Floats], biases: list[Floats], precision: float
) -> tuple[Floats, Floats]:
    """For each output, the most that its sum's terms come to, signs aside, and its error."""
    low, high, size, terms = biases[0].copy(), biases[0].copy(), np.abs(biases[0]), 0
    starts = np.cumsum([table.shape[1] for table in inputs.values()])
    for table, own in zip(inputs.values(), np.split(weights[0], starts[:-1]), strict=True):
        # A single feature is at its extremes at its ends.
        table = np.array([table.min(0), table.max(0)]) if table.shape[1] == 1 else table
        shares = table @ own
        low, high = low + shares.min(axis=0), high + shares.max(axis=0)
        size = size + (np.abs(table) @ np.abs(own)).max(axis=0)
        terms += int(np.count_nonzero(table, axis=1).max())
    # The spare terms cover the bias, and the rounding of these bounds themselves.
    error = rounding_of_sum(terms + 4, precision) * size
    for own, bias in zip(weights[1:], biases[1:], strict=True):
        low, high = np.maximum(low - 2 * error, 0), np.maximum(high + 2 * error, 0)
        size = high @ np.abs(own) + np.abs(bias)
        error = error @ np.abs(own) + rounding_of_sum(len(own) + 4, precision) * size
        middle, radius = (low + high) / 2 @ own + bias, (high - low) / 2 @ np.abs(own)
        low, high = middle - radius, middle + radius
    return size, error
