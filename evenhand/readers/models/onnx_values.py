"""What is known of each number in an ONNX tensor, for one row.

A graph is read in three stages: features that each follow from one input, then scores from trees
or dense layers, then probabilities and a label. A tensor is an array of these descriptions, whose
first axis has length 1 and stands for all the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from evenhand.ir.models import Model
from evenhand.readers.estimators.features import Features
from evenhand.readers.models import networks
from evenhand.readers.models.cuts import (
    SINGLE,
    Cut,
    Lead,
    Question,
    logistic,
    rising,
    softmax_slack,
)
from evenhand.readers.models.onnx_trees import TreeEnsemble
from evenhand.readers.preprocessing.mixing import LinearMap
from evenhand.readers.preprocessing.pipelines import NotCompilable

# onnxruntime approximates the logistic and the exponential, to a few roundings of float32.
_APPROXIMATION = 4 * SINGLE
_SIGMOID = logistic(_APPROXIMATION)


@dataclass(frozen=True)
class InputFeature:
    """A function of one of the graph's input numbers."""

    origin: int
    is_monotone: bool = True
    is_unchanged: bool = True
    """But for casts and filled gaps, so that an encoder's categories are the input's."""


@dataclass(frozen=True, eq=False)
class DenseLayers:
    """Affine layers with a ReLU between each two, on the tensor `source`."""

    source: str
    layers: tuple[LinearMap, ...]
    precision: float
    ends_in_relu: bool = False

    @property
    def width(self) -> int:
        return int(self.layers[-1].weights.shape[1])

    def then(self, layer: LinearMap, precision: float) -> "DenseLayers":
        last = (self.layers[-1], layer) if self.ends_in_relu else (self.layers[-1].then(layer),)
        return DenseLayers(self.source, self.layers[:-1] + last, max(self.precision, precision))

    def model(self, features: Features, leads: Sequence[Lead], is_double: bool) -> Model:
        layers = self.layers + (LinearMap.scaling([1.0] * self.width),) * self.ends_in_relu
        return networks.read_layers(layers, self.precision, features, leads)


Scorer = DenseLayers | TreeEnsemble


class OutputForm(Enum):
    RAW = auto()
    NEGATED = auto()
    ONE_MINUS = auto()
    SIGMOID = auto()
    ONE_MINUS_SIGMOID = auto()
    SOFTMAX = auto()
    """Over all the scores."""
    LOG_SOFTMAX = auto()


@dataclass(frozen=True)
class ScoreOutput:
    """One of the scores, or a function of it."""

    scorer: Scorer
    index: int
    form: OutputForm = OutputForm.RAW

    def lead(self, cut: Cut) -> Lead:
        """The cut on this number, as one on the scores."""
        if self.form is OutputForm.LOG_SOFTMAX or (
            self.form is OutputForm.SOFTMAX and self.scorer.width != 2
        ):
            raise NotCompilable("a threshold on a softmax is compiled only for two classes")
        if self.form is OutputForm.SOFTMAX:
            return Lead(self.index, 1 - self.index, cut.before(_SIGMOID))
        if self.form in (OutputForm.SIGMOID, OutputForm.ONE_MINUS_SIGMOID):
            cut = cut.before(_SIGMOID)
        elif self.form is OutputForm.ONE_MINUS:
            cut = cut.before(rising(lambda negated: 1 + negated, SINGLE, floor=1))
        is_rising = self.form in (OutputForm.RAW, OutputForm.SIGMOID)
        return Lead(self.index, None, cut if is_rising else cut.mirrored())


@dataclass(frozen=True, eq=False)
class PredictedLabel:
    """The class with the first of the highest scores, or the second class if `second_wins`."""

    scorer: Scorer
    classes: Any
    second_wins: Lead | None = None
    slack: float = 0.0

    @classmethod
    def of_highest(cls, outputs: Sequence[Any]) -> "PredictedLabel":
        first, last = outputs[0], outputs[-1]
        if all(isinstance(each, ScoreOutput) and each.scorer is first.scorer for each in outputs):
            scorer, classes = first.scorer, list(range(len(outputs)))
            forms, indices = tuple(each.form for each in outputs), [each.index for each in outputs]
            if indices == [first.index] * 2 and forms in _MIDDLES:
                return cls(scorer, classes, last.lead(Cut.above(_MIDDLES[forms])))
            if indices == list(range(scorer.width)) and len(indices) > 1 and len(set(forms)) == 1:
                if first.form is OutputForm.RAW:
                    return cls(scorer, classes)
                if first.form in (OutputForm.SOFTMAX, OutputForm.LOG_SOFTMAX):
                    return cls(scorer, classes, slack=softmax_slack(_APPROXIMATION))
        raise NotCompilable("its class is not that of the highest score or softmax")

    def leads(self, label: int) -> list[Lead]:
        if self.second_wins is None:
            return Question(label).leads(len(self.classes), self.slack)
        cut = self.second_wins.cut
        return [replace(self.second_wins, cut=cut if label else cut.negated())]


_MIDDLES: dict[tuple[OutputForm, ...], float] = {
    (OutputForm.ONE_MINUS_SIGMOID, OutputForm.SIGMOID): 0.5,
    (OutputForm.NEGATED, OutputForm.RAW): 0.0,
}
