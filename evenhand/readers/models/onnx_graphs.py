"""Claim: what each tensor of an ONNX graph holds, from a list of operators that keep rows apart.

Any other operator makes its outputs unknown, and all that follows from them. Only the operators
that round alike wherever a row stands may compute features, which onnxruntime then tabulates.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evenhand.readers.estimators.features import precision_of
from evenhand.readers.models.cuts import SINGLE, Cut, Lead
from evenhand.readers.models.onnx_trees import TreeEnsemble
from evenhand.readers.models.onnx_values import (
    DenseLayers,
    InputFeature,
    OutputForm,
    PredictedLabel,
    ScoreOutput,
    Scorer,
)
from evenhand.readers.preprocessing.mixing import LinearMap
from evenhand.readers.preprocessing.pipelines import NotCompilable

_FLOAT, _DOUBLE = 1, 11
_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_MONOTONE = (
    *_ARITHMETIC,
    *_COMPARISONS,
    "Binarizer",
    "Clip",
    "Max",
    "Min",
    "Neg",
    "Relu",
    "Scaler",
)
_OTHER_EXACT = ("Abs", "And", "Ceil", "Equal", "Floor", "IsNaN", "Not", "Or", "Sign", "Where")
_ENCODERS = ("CategoryMapper", "LabelEncoder", "OneHotEncoder")
_FORMS = {"NONE": OutputForm.RAW, "LOGISTIC": OutputForm.SIGMOID, "SOFTMAX": OutputForm.SOFTMAX}


@dataclass(frozen=True, eq=False)
class Constant:
    array: Any


@dataclass(frozen=True, eq=False)
class Operation:
    """A node, with what is known of its inputs. One that is left out is None."""

    kind: str
    names: Sequence[str]
    inputs: Sequence[Any]
    attributes: Mapping[str, Any]

    def constant(self, position: int, attribute: str = "", default: Any = None) -> Any:
        """An input that must be fixed. Older operator sets have it as an attribute."""
        given = self.inputs[position] if position < len(self.inputs) else None
        if given is None:
            return self.attributes.get(attribute, default)
        self.require(isinstance(given, Constant))
        return given.array

    def axis(self, axis: int, rank: int) -> int:
        """Counted from the front. It may not be that of the rows."""
        self.require(axis % rank)
        return int(axis % rank)

    def require(self, condition: object) -> None:
        if not condition:
            raise NotCompilable(f"there is no reader for this use of the ONNX operator {self.kind}")


class GraphReading:
    """`tensors` holds for each name a Constant, an array of descriptions, a PredictedLabel, or the
    NotCompilable that says why it is unknown."""

    def __init__(self, graph: Any, shapes: Mapping[str, Sequence[int]], batch: int | None) -> None:
        """`shapes` has each input's shape without the rows, and `batch` their number if fixed."""
        from onnx.numpy_helper import to_array

        self.batch = batch
        self.tensors: dict[str, Any] = {t.name: Constant(to_array(t)) for t in graph.initializer}
        self.categories: dict[int, list[Any]] = {}
        """By input number, the values that an encoder or a tree names."""
        start = 0
        for name, shape in shapes.items():
            numbers = start + np.arange(np.prod(shape, dtype=int)).reshape(1, *shape)
            self.tensors[name], start = _each(InputFeature, numbers), start + numbers.size
        for node in graph.node:
            try:
                outputs = self._outputs(node)
            except NotCompilable as obstacle:
                outputs = [obstacle] * len(node.output)
            self.tensors.update(zip(node.output, outputs, strict=False))

    def __getitem__(self, name: str) -> Any:
        known = self.tensors.get(name, NotCompilable(f"its tensor {name!r} cannot be read"))
        if isinstance(known, NotCompilable):
            raise NotCompilable(str(known))
        return known

    def _outputs(self, node: Any) -> list[Any]:
        inputs = [self[name] if name else None for name in node.input]
        kind, attributes = node.op_type, attributes_of(node)
        if node.domain not in ("", "ai.onnx", "ai.onnx.ml") or kind not in _OPERATORS:
            raise NotCompilable(
                f"there is no reader for the ONNX operator {kind}, as there is for tree "
                "ensembles, linear models and dense ReLU networks"
            )
        operation = Operation(kind, node.input, inputs, attributes)
        if labels := [each for each in inputs if isinstance(each, PredictedLabel)]:
            return [_relabelled(operation, labels[0])]
        is_fixed = not any(isinstance(each, np.ndarray) for each in inputs)
        outputs = (_folded if is_fixed else _OPERATORS[kind])(self, operation)
        return outputs if isinstance(outputs, list) else [outputs]


def attributes_of(node: Any) -> dict[str, Any]:
    from onnx import helper, numpy_helper

    def decoded(value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], bytes):
            return [each.decode() for each in value]
        if hasattr(value, "raw_data"):
            return numpy_helper.to_array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return {each.name: decoded(helper.get_attribute_value(each)) for each in node.attribute}


def class_labels(attributes: Mapping[str, Any]) -> list[Any]:
    return next((list(own) for name, own in attributes.items() if "classlabels" in name), [])


def _each(function: Callable[..., Any], *arrays: Any) -> Any:
    return np.frompyfunc(function, len(arrays), 1)(*arrays)


def _holds(tensor: Any, kind: type) -> bool:
    return isinstance(tensor, np.ndarray) and all(isinstance(each, kind) for each in tensor.flat)


def _scores(scorer: Scorer, form: OutputForm = OutputForm.RAW) -> Any:
    return _each(lambda index: ScoreOutput(scorer, index, form), np.arange(scorer.width)[None])


def _folded(graph: GraphReading, op: Operation) -> Constant:
    """An operator on constants alone, as exporters leave some."""
    if op.kind == "Constant":
        op.require(len(op.attributes) == 1 and "sparse_value" not in op.attributes)
        ((name, value),) = op.attributes.items()
        return Constant(np.asarray(value, np.float32 if "float" in name else None))
    op.require(op.kind in ("Identity", "Transpose"))
    array = op.constant(0)
    return Constant(array if op.kind == "Identity" else array.transpose(op.attributes.get("perm")))


def _relabelled(op: Operation, label: PredictedLabel) -> PredictedLabel:
    from onnx.helper import tensor_dtype_to_np_dtype

    if op.kind in ("ArrayFeatureExtractor", "Gather"):
        op.require(op.inputs[1] is label and op.constant(0).ndim == 1)
        return replace(label, classes=op.constant(0)[label.classes])
    op.require(op.inputs[0] is label)
    if op.kind == "Cast":
        dtype = tensor_dtype_to_np_dtype(op.attributes["to"])
        op.require(dtype.kind != "O" or isinstance(label.classes[0], str))
        return replace(label, classes=np.array(label.classes).astype(dtype))
    op.require(op.kind in ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"))
    return label


def _rearranged(graph: GraphReading, op: Operation) -> Any:
    """The operators that move numbers within a row."""
    tensor = op.inputs[0]
    op.require(isinstance(tensor, np.ndarray))
    rank = tensor.ndim
    match op.kind:
        case "Concat":
            op.require(all(isinstance(each, np.ndarray) for each in op.inputs))
            return np.concatenate(op.inputs, op.axis(op.attributes["axis"], rank))
        case "Gather":
            return tensor.take(op.constant(1), op.axis(op.attributes.get("axis", 0), rank))
        case "ArrayFeatureExtractor":
            return tensor.take(op.constant(1).ravel(), op.axis(-1, rank))
        case "Flatten":
            op.require(op.axis(op.attributes.get("axis", 1), rank) == 1)
            return tensor.reshape(1, -1)
        case "Squeeze":
            axes = op.constant(1, "axes", np.flatnonzero(np.array(tensor.shape) == 1)[1:])
            return tensor.squeeze(tuple(op.axis(axis, rank) for axis in axes))
        case "Unsqueeze":
            axes = np.ravel(op.constant(1, "axes"))
            return np.expand_dims(tensor, [op.axis(axis, rank + len(axes)) for axis in axes])
        case "Slice":
            starts, ends = op.constant(1, "starts"), op.constant(2, "ends")
            op.require((op.constant(4, default=np.ones(1)) == 1).all())
            axes = op.constant(3, "axes", range(len(starts)))
            for axis, start, end in zip(axes, starts, ends, strict=True):
                if axis % rank or start or end < (graph.batch or 2**31 - 1):
                    tensor = tensor[(slice(None),) * op.axis(axis, rank) + (slice(start, end),)]
            return tensor
        case "Reshape":
            rows, *rest = op.constant(1, "shape").tolist() or [None]
            op.require(rows is not None and rows in (-1, 0, graph.batch) and 0 not in rest)
            op.require(-1 in rest or np.prod(rest) == tensor.size)
            return tensor.reshape(1, *rest)
        case "Dropout":
            op.require(not op.constant(2, default=False))
    return tensor


def _elementwise(graph: GraphReading, op: Operation) -> Any:
    tensors = [each for each in op.inputs if isinstance(each, np.ndarray)]
    constants = [each.array for each in op.inputs if isinstance(each, Constant)]
    shape = np.broadcast_shapes(*(each.shape for each in tensors + constants))
    op.require(shape[0] == 1 and all(each.ndim == len(shape) for each in tensors))
    if not all(_holds(each, InputFeature) for each in tensors):
        op.require(len(tensors) == 1 and _holds(tensors[0], ScoreOutput))
        op.require(tensors[0].shape == shape)
        return _on_scores(op, tensors[0])
    keeps = op.kind in ("Cast", "Imputer")
    if op.kind == "Cast":
        is_monotone = op.attributes["to"] in (_FLOAT, _DOUBLE)
    elif op.kind == "Imputer":
        is_monotone = keeps = bool(np.isnan(op.attributes.get("replaced_value_float", 0)))
    else:
        # Whole numbers may overflow.
        is_monotone = op.kind in _MONOTONE and all(own.dtype.kind == "f" for own in constants)
        is_monotone &= len(tensors) == 1 and not (op.kind == "Div" and op.inputs[1] is tensors[0])

    def combined(first: InputFeature, *others: InputFeature) -> InputFeature:
        if any(other.origin != first.origin for other in others):
            raise NotCompilable(f"its ONNX operator {op.kind} mixes columns")
        return InputFeature(
            first.origin, first.is_monotone and is_monotone, first.is_unchanged and keeps
        )

    return _each(combined, *(np.broadcast_to(each, shape) for each in tensors))


def _on_scores(op: Operation, tensor: Any) -> Any:
    first, forms = tensor.flat[0], {each.form for each in tensor.flat}
    is_first = op.inputs[0] is tensor
    if op.kind == "Cast":
        is_single = isinstance(first.scorer, TreeEnsemble) or first.scorer.precision == SINGLE
        op.require(op.attributes["to"] in ((_FLOAT, _DOUBLE) if is_single else (_DOUBLE,)))
        return tensor
    if op.kind == "Relu":
        return _scores(replace(_layers_of(op, tensor), ends_in_relu=True)).reshape(tensor.shape)
    op.require(op.kind in (*_ARITHMETIC, *_COMPARISONS, "Neg"))
    constant = np.float32(-1) if op.kind == "Neg" else op.constant(int(is_first))
    numbers = np.broadcast_to(constant, tensor.shape).ravel().astype(float)
    if op.kind in _COMPARISONS:
        op.require(is_first and tensor.size == 1)
        is_strict = op.kind in ("Greater", "LessOrEqual")
        cut = Cut.above(numbers[0]) if is_strict else Cut.at_least(numbers[0])
        lead = first.lead(cut if op.kind.startswith("Greater") else cut.negated())
        return PredictedLabel(first.scorer, [False, True], lead)
    if op.kind == "Sub" and not is_first and (numbers == 1).all() and forms == {OutputForm.SIGMOID}:
        return _each(lambda each: replace(each, form=OutputForm.ONE_MINUS_SIGMOID), tensor)
    if (
        op.kind in ("Mul", "Neg")
        and tensor.size == 1
        and numbers[0] == -1
        and forms == {OutputForm.RAW}
    ):
        return _each(lambda each: replace(each, form=OutputForm.NEGATED), tensor)
    op.require(op.kind != "Div" or (is_first and numbers.all()))
    if op.kind in ("Add", "Sub"):
        sign = -1 if op.kind == "Sub" else 1
        signs = np.full(len(numbers), 1 if is_first else sign)
        layer = LinearMap.scaling(signs, sign * numbers if is_first else numbers)
    else:
        layer = LinearMap.scaling(1 / numbers if op.kind == "Div" else numbers)
    return _through(op, tensor, layer, constant.dtype).reshape(tensor.shape)


def _layers_of(op: Operation, tensor: Any) -> DenseLayers:
    """The layers whose outputs the tensor holds, all of them and in order."""
    first = tensor.flat[0]
    op.require(isinstance(first, ScoreOutput) and isinstance(first.scorer, DenseLayers))
    op.require(list(tensor.flat) == list(_scores(first.scorer).flat))
    return first.scorer  # type: ignore[no-any-return]


def _through(op: Operation, tensor: Any, layer: LinearMap, dtype: Any) -> Any:
    """The outputs of one more affine layer."""
    op.require(dtype in (np.float32, np.float64) and len(layer.weights) == tensor.size + 1)
    if _holds(tensor, InputFeature):
        return _scores(DenseLayers(op.names[0], (layer,), precision_of(dtype)))
    return _scores(_layers_of(op, tensor).then(layer, precision_of(dtype)))


def _matrix_input(op: Operation) -> Any:
    op.require(isinstance(op.inputs[0], np.ndarray) and op.inputs[0].ndim == 2)
    return op.inputs[0]


def _product(graph: GraphReading, op: Operation) -> Any:
    weights, own = op.constant(1), op.attributes
    op.require(weights.ndim in (1, 2) and not own.get("transA"))
    matrix = (weights.T if own.get("transB") else weights.reshape(len(weights), -1)).astype(float)
    bias = own.get("beta", 1) * np.ravel(op.constant(2, default=0)).astype(float)
    op.require(np.ndim(op.constant(2)) < 2 or len(op.constant(2)) == 1)
    layer = LinearMap.of(own.get("alpha", 1) * matrix, bias, terms=2)
    scores = _through(op, _matrix_input(op), layer, weights.dtype)
    return scores if weights.ndim == 2 else scores[0]


def _batch_normalization(graph: GraphReading, op: Operation) -> Any:
    op.require(not op.attributes.get("training_mode"))
    scale, bias, mean, variance = (op.constant(at).astype(float) for at in range(1, 5))
    factors = scale / np.sqrt(variance + op.attributes.get("epsilon", 1e-5))
    layer = LinearMap.scaling(np.ones(len(mean)), -mean).then(LinearMap.scaling(factors, bias))
    layer = replace(layer, terms=layer.terms + 8)
    return _through(op, _matrix_input(op), layer, op.constant(1).dtype)


def _squashed(graph: GraphReading, op: Operation) -> Any:
    tensor = op.inputs[0]
    op.require(
        _holds(tensor, ScoreOutput) and all(each.form is OutputForm.RAW for each in tensor.flat)
    )
    if op.kind == "Sigmoid":
        return _each(lambda each: replace(each, form=OutputForm.SIGMOID), tensor)
    scorer = _matrix_input(op).flat[0].scorer
    op.require(op.axis(op.attributes.get("axis", 1), 2))
    op.require(list(tensor.flat) == list(_scores(scorer).flat))
    return _scores(scorer, OutputForm.SOFTMAX if op.kind == "Softmax" else OutputForm.LOG_SOFTMAX)


def _arg_max(graph: GraphReading, op: Operation) -> Any:
    tensor = _matrix_input(op)
    op.require(op.axis(op.attributes.get("axis", 0), 2))
    if _holds(tensor, InputFeature):  # As a column is put into bins.
        op.require(len({each.origin for each in tensor.flat}) == 1)
        bins = np.array([[InputFeature(tensor.flat[0].origin, False, False)]])
        return bins if op.attributes.get("keepdims", 1) else bins[0]
    op.require(not op.attributes.get("select_last_index"))
    return PredictedLabel.of_highest(tensor[0])


def _encoder(graph: GraphReading, op: Operation) -> Any:
    tensor = op.inputs[0]
    op.require(_holds(tensor, InputFeature))
    lists = (own for name, own in op.attributes.items() if name.startswith(("cats_", "keys_")))
    known = max(map(list, lists), key=len, default=[])
    for each in tensor.flat:
        if each.is_unchanged and op.kind != "CategoryMapper":
            graph.categories.setdefault(each.origin, []).extend(known)
    coded = _each(lambda each: InputFeature(each.origin, False, False), tensor)
    return coded[..., None].repeat(len(known), -1) if op.kind == "OneHotEncoder" else coded


def _transformed(op: Operation, scorer: Scorer) -> Any:
    if (name := op.attributes.get("post_transform", "NONE")) not in _FORMS:
        return NotCompilable(f"there is no reader for the ONNX post_transform {name}")
    return _scores(scorer, _FORMS[name])


def _linear(graph: GraphReading, op: Operation) -> Any:
    tensor, own = _matrix_input(op), op.attributes
    weights = np.reshape(own["coefficients"], (-1, tensor.size)).T
    layer = LinearMap.of(weights, np.array(own.get("intercepts", 0.0)), terms=2)
    scorer = _through(op, tensor, layer, np.float32).flat[0].scorer
    if op.kind == "LinearRegressor":
        op.require(own.get("post_transform", "NONE") == "NONE")
        return _scores(scorer)
    classes = class_labels(own)
    if scorer.width == 1 and len(classes) == 2:
        unknown = NotCompilable("its probabilities are no known function of its score")
        return [PredictedLabel(scorer, classes, Lead(0, None, Cut.above(0))), unknown]
    op.require(scorer.width == len(classes))
    return [PredictedLabel(scorer, classes), _transformed(op, scorer)]


def _ensemble(graph: GraphReading, op: Operation) -> Any:
    tensor, own = _matrix_input(op), op.attributes
    op.require(_holds(tensor, InputFeature))
    op.require(own.get("aggregate_function", "SUM") in ("SUM", "AVERAGE"))
    classes = class_labels(own)
    width = len(classes) or own.get("n_targets", 1)
    trees = TreeEnsemble(op.names[0], own, "class" if classes else "target", width)
    op.require(len(trees.bases) in (0, width) or (len(trees.bases), len(classes)) == (1, 2))
    for feature, values in trees.compared_for_equality().items():
        op.require(feature < tensor.size)
        if tensor[0, feature].is_unchanged:
            graph.categories.setdefault(tensor[0, feature].origin, []).extend(values)
    if not classes:
        op.require(own.get("post_transform", "NONE") == "NONE")
        return _scores(trees)
    if len(classes) == 2:
        return _two_classes(op, trees, classes)
    op.require(len(classes) > 2 and (len(trees.bases) or trees.scores_every_class))
    return [PredictedLabel(trees, classes), _transformed(op, trees)]


def _two_classes(op: Operation, trees: TreeEnsemble, classes: list[Any]) -> list[Any]:
    """The standard leaves this case open. These are the ways in which exporters use it."""
    transform = op.attributes.get("post_transform", "NONE")
    index, second_wins, forms = 0, Cut.above(0), None
    if trees.leaf_scores.any():
        # A score for each class, of which onnxruntime compares the second with zero.
        index, (first, second) = 1, trees.weights.T
        op.require(trees.scores_every_class and not len(trees.bases) and (first == -second).all())
        forms = (
            (OutputForm.ONE_MINUS_SIGMOID, OutputForm.SIGMOID) if transform == "LOGISTIC" else None
        )
    elif (trees.leaf_weights < 0).any():
        forms = (
            (OutputForm.ONE_MINUS_SIGMOID, OutputForm.SIGMOID) if transform == "LOGISTIC" else None
        )
    elif transform == "NONE":
        second_wins, forms = Cut.above(0.5), (OutputForm.ONE_MINUS, OutputForm.RAW)
    else:  # With no negative weight, it may take the score for a probability.
        second_wins = Cut(second_wins.possibly, Cut.above(0.5).surely)
    op.require(len(set(trees.bases)) < 2)
    label = PredictedLabel(trees, classes, Lead(index, None, second_wins))
    if forms is None:
        return [label, NotCompilable("its probabilities are no known function of its score")]
    return [label, np.array([[ScoreOutput(trees, index, form) for form in forms]])]


_REARRANGING = """
    ArrayFeatureExtractor Concat Dropout Flatten Gather Identity Reshape Slice Squeeze Unsqueeze
    ZipMap
"""
_OPERATORS: dict[str, Callable[[GraphReading, Operation], Any]] = {
    **dict.fromkeys(_REARRANGING.split(), _rearranged),
    **dict.fromkeys((*_MONOTONE, *_OTHER_EXACT, "Cast", "Imputer"), _elementwise),
    **dict.fromkeys(_ENCODERS, _encoder),
    **dict.fromkeys(("Constant", "Transpose"), _folded),
    **dict.fromkeys(("Gemm", "MatMul"), _product),
    **dict.fromkeys(("LogSoftmax", "Sigmoid", "Softmax"), _squashed),
    **dict.fromkeys(("LinearClassifier", "LinearRegressor"), _linear),
    **dict.fromkeys(("TreeEnsembleClassifier", "TreeEnsembleRegressor"), _ensemble),
    "ArgMax": _arg_max,
    "BatchNormalization": _batch_normalization,
}
