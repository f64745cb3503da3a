"""An ONNX graph as a model: onnxruntime gives its decisions, and `onnx_graphs` its structure."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.models import Model
from evenhand.ir.schema import Floats
from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.features import Features
from evenhand.readers.models.cuts import SINGLE, Question
from evenhand.readers.models.onnx_graphs import GraphReading, attributes_of, class_labels
from evenhand.readers.models.onnx_trees import TreeEnsemble
from evenhand.readers.models.onnx_values import OutputForm, PredictedLabel, ScoreOutput, Scorer
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.errors import InputError, first_line

_PASSING = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_FLOATS = ("tensor(float)", "tensor(double)", "tensor(float16)")
_ROUNDING = 1e-3
_ON_THE_CPU = {"CPUExecutionProvider", "AzureExecutionProvider"}
_EXTERNAL = (
    "it keeps weights in another file, which is never opened. Save it as one file: "
    "torch.onnx.export(..., external_data=False), or onnx.save(onnx.load(path), path)"
)


class OnnxModel(Adapter):
    """Its decision is its label, or the highest of several outputs, or one sigmoid above a half.
    Any other single output is a score."""

    name = "ONNX graph"
    precision = SINGLE

    def __init__(self, source: Any) -> None:
        """`source` is a file's bytes, a ModelProto or an InferenceSession."""
        self.obstacle: str | None = None
        if hasattr(source, "get_providers"):
            vars(self)["_session"] = source
            self.data = source._model_bytes or Path(source._model_path).read_bytes()
            if not set(source.get_providers()) <= _ON_THE_CPU:
                self.obstacle = "its session runs on another device than the CPU"
            if _has_external_data(self._proto):
                self.obstacle = _EXTERNAL
        else:
            self.data = source if isinstance(source, bytes) else source.SerializeToString()
        self._read_inputs()
        self._read_outputs()

    def __getstate__(self) -> dict[str, Any]:
        cached = ("_session", "_proto", "reading", "_feature_session")
        return {name: value for name, value in vars(self).items() if name not in cached}

    @property
    def gives_scores(self) -> bool:
        return self.label_output is None and super().gives_scores

    @property
    def predict_proba(self) -> Any:
        if not self._gives_chances:
            raise AttributeError("The graph gives no probabilities.")
        return self._probabilities

    @cached_property
    def _proto(self) -> Any:
        import onnx

        return onnx.ModelProto.FromString(self.data)

    @cached_property
    def _session(self) -> Any:
        return _start(self._proto)

    @cached_property
    def reading(self) -> GraphReading:
        if self.obstacle:
            raise NotCompilable(self.obstacle)
        try:
            return GraphReading(self._proto.graph, self.shapes, self.batch)
        except (ValueError, IndexError) as error:
            raise NotCompilable("the shapes of its tensors do not fit together") from error

    def _read_inputs(self) -> None:
        from onnx.helper import tensor_dtype_to_np_dtype

        declared = {each.name: each.type.tensor_type for each in self._proto.graph.input}
        self.shapes, self.dtypes, batches = {}, {}, {}
        for each in self._session.get_inputs():
            rows, *shape = each.shape or [None, None]
            if not each.type.startswith("tensor") or not all(isinstance(n, int) for n in shape):
                raise InputError(
                    f"The ONNX input {each.name!r} must be a tensor with a fixed number of columns."
                )
            self.shapes[each.name] = shape
            self.dtypes[each.name] = tensor_dtype_to_np_dtype(declared[each.name].elem_type)
            batches[rows if isinstance(rows, int) and rows > 0 else None] = each.name
        if len(batches) > 1:
            raise InputError(
                f"The ONNX inputs {' and '.join(map(repr, batches.values()))} take different "
                "numbers of rows, so one is no column. Keras exports a Normalization layer so, "
                "without its means: use a Rescaling layer in its place."
            )
        self.batch = next(iter(batches), None)
        self.n_features_in_ = sum(map(math.prod, self.shapes.values()))
        if 1 < len(self.shapes) == self.n_features_in_:
            self.feature_names_in_ = list(self.shapes)

    def _read_outputs(self) -> None:
        outputs = self._session.get_outputs()
        labels = [o for o in outputs if o.type.startswith("tensor") and o.type not in _FLOATS]
        numbers = [each for each in outputs if each not in labels]
        if len(labels) > 1 or (not labels and len(numbers) != 1):
            raise InputError(
                f"The ONNX graph has {len(outputs)} outputs. It needs one label or one of scores."
            )
        self.label_output = labels[0].name if labels else None
        self.score_output = numbers[0].name if len(numbers) == 1 else None
        width, last = self._width(numbers[0]) if self.score_output else 0, self._last_operator()
        if labels:
            if len(own := self._own_labels()):
                self.classes_ = self.labels = np.array(own)
                self.numbers_its_classes = list(own) == list(range(len(own)))
            gives_chances = width == len(own) > 1 and self._may_be_chances()
        else:
            gives_chances = last == "Softmax" or (last == "Sigmoid" and width == 1)
            self.gives_one_probability = gives_chances and width == 1
            if width != 1 or gives_chances:
                self.classes_, self.numbers_its_classes = np.arange(max(width, 2)), True
        self._gives_chances = gives_chances

    def _may_be_chances(self) -> bool:
        """Beside its label, a support vector machine or a ridge classifier gives raw scores."""
        with suppress(NotCompilable):
            outputs = self.outputs()
            is_raw = outputs[0].form in (OutputForm.RAW, OutputForm.NEGATED)
            return not is_raw or isinstance(outputs[0].scorer, TreeEnsemble)
        return True

    def _width(self, output: Any) -> int:
        with suppress(NotCompilable):
            if isinstance(known := self.reading[output.name], np.ndarray):
                return known.size
        if not output.type.startswith("tensor"):
            return len(self._own_labels())
        return math.prod(size for size in output.shape[1:] if isinstance(size, int))

    def _last_operator(self) -> str | None:
        makers = {name: node for node in self._proto.graph.node for name in node.output}
        node = makers.get(self.score_output)
        while node is not None and node.op_type in _PASSING:
            node = makers.get(node.input[0])
        return None if node is None else str(node.op_type)

    def _own_labels(self) -> Any:
        with suppress(NotCompilable):
            if isinstance(known := self.reading[self.label_output or ""], PredictedLabel):
                return known.classes
        last = (node for node in self._proto.graph.node if node.op_type == "ZipMap")
        makers = (node for node in self._proto.graph.node if self.label_output in node.output)
        return next(filter(None, (class_labels(attributes_of(n)) for n in (*last, *makers))), [])

    def _feeds(self, rows: Any) -> dict[str, Any]:
        frame, feeds, start = pd.DataFrame(rows), {}, 0
        for name, shape in self.shapes.items():
            own = [cells for _, cells in frame.iloc[:, start : start + math.prod(shape)].items()]
            cells = np.column_stack([_as_type(each, self.dtypes[name], name) for each in own])
            feeds[name], start = cells.reshape(-1, *shape), start + len(own)
        return feeds

    def run(self, rows: Any, output: Any, session: Any = None) -> Any:
        """One output (rows, numbers). A graph for a fixed number of rows gets so many at a time."""
        feeds, count, parts = self._feeds(rows), len(rows), []
        size = self.batch or count
        padded = {
            name: own[np.arange(count + -count % size) % count] for name, own in feeds.items()
        }
        for start in range(0, count, size):
            batch = {name: own[start : start + size] for name, own in padded.items()}
            (part,) = (session or self._session).run([output], batch)
            if isinstance(part, list):  # A dictionary of probabilities for each row.
                part = pd.DataFrame(part)[self.labels].to_numpy(np.float32)
            parts.append(part.reshape(size, -1))
        return np.concatenate(parts)[:count]

    def _probabilities(self, rows: Any) -> Any:
        chances = self.run(rows, self.score_output)
        if ((chances < -_ROUNDING) | (chances > 1 + _ROUNDING)).any():
            raise InputError("threshold needs probabilities, and the ONNX graph gives raw scores.")
        return np.hstack([1 - chances, chances]) if self.gives_one_probability else chances

    def predict(self, rows: Any) -> Any:
        if self.label_output is not None:
            labels = self.run(rows, self.label_output)
            return self.classes_[labels.astype(int)] if self.numbers_its_classes else labels
        scores = self.run(rows, self.score_output)
        if self.gives_scores:
            return scores[:, 0]
        chosen = scores[:, 0] > 0.5 if self.gives_one_probability else scores.argmax(axis=1)
        return self.decided(chosen, np.isnan(scores).any(axis=1))

    def outputs(self) -> list[ScoreOutput]:
        """What its scores or its probabilities hold."""
        known = self.reading[self.score_output or ""]
        outputs = list(known.flat) if isinstance(known, np.ndarray) else [known]
        if not all(isinstance(each, ScoreOutput) for each in outputs):
            raise NotCompilable("its output comes from neither trees nor a dense layer")
        if self.gives_one_probability:
            return [replace(outputs[0], form=OutputForm.ONE_MINUS_SIGMOID), outputs[0]]
        return outputs

    def label(self) -> PredictedLabel:
        if self.label_output is None:
            return PredictedLabel.of_highest(self.outputs())
        known = self.reading[self.label_output]
        if not isinstance(known, PredictedLabel) or len(set(known.classes)) < len(known.classes):
            raise NotCompilable("its label comes from neither trees nor a dense layer")
        return known

    def scorer(self) -> Scorer:
        return self.outputs()[0].scorer if self.gives_scores else self.label().scorer

    @cached_property
    def _feature_session(self) -> Any:
        """Runs the nodes that compute the scorer's features, and no others."""
        from onnx import helper

        graph, source, nodes = self._proto.graph, self.scorer().source, []
        needed = {source}
        for node in reversed(graph.node):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        part = helper.make_graph(
            [*nodes[::-1], helper.make_node("Identity", [source], [f"{source} features"])],
            "features",
            [each for each in graph.input if each.name in self.shapes],
            [helper.make_empty_tensor_value_info(f"{source} features")],
            [each for each in graph.initializer if each.name in needed],
        )
        versions = {"": 13} | {each.domain: each.version for each in self._proto.opset_import}
        imports = [helper.make_opsetid(*each) for each in versions.items()]
        ir_version = max(self._proto.ir_version, 4)
        return _start(helper.make_model(part, opset_imports=imports, ir_version=ir_version))

    def intake(self, matrix: Any) -> Any:
        session = self._feature_session
        return self.run(matrix, session.get_outputs()[0].name, session)

    @property
    def has_double_features(self) -> bool:
        return bool(self._feature_session.get_outputs()[0].type == "tensor(double)")

    def spelling(self, column: str) -> str:
        """As skl2onnx names the input for a column."""
        return column if column in self.shapes else re.sub(r"^(?=\d)|[^\w+]", "_", column)

    def may_memorize(self) -> bool:
        return any(node.op_type.startswith("TreeEnsemble") for node in self._proto.graph.node)

    def is_row_by_row(self) -> bool:
        try:
            return bool(self.scorer() and (not hasattr(self, "predict_proba") or self.outputs()))
        except NotCompilable:
            return False

    def categories(self) -> dict[int, list[Any]]:
        try:
            known = self.reading.categories
        except NotCompilable:
            return {}
        return {
            at: [np.nan if each == "nan" else each for each in own] for at, own in known.items()
        }

    def origins(self) -> list[int]:
        return [each.origin for each in self.reading[self.scorer().source].flat]

    def edges(self, position: int) -> Floats:
        scorer = self.scorer()
        is_trees = isinstance(scorer, TreeEnsemble)
        equated = scorer.compared_for_equality() if isinstance(scorer, TreeEnsemble) else ()
        features = enumerate(self.reading[scorer.source].flat)
        own = [e.is_monotone and at not in equated for at, e in features if e.origin == position]
        if not all(own) or (len(own) > 1 and not is_trees):
            raise NotCompilable(
                f"input {position + 1} of the ONNX graph may reach its scores only once, through "
                "monotone operators alone"
            )
        return np.zeros(0)

    def read(self, features: Features, question: Question) -> Model:
        scorer = self.scorer()
        if question.method == "predict":
            leads = self.label().leads(question.label)
        else:
            output = self.outputs()[0 if self.gives_scores else question.label]
            if output.scorer.source != scorer.source:
                raise NotCompilable("its label and its probabilities come from different features")
            scorer, leads = output.scorer, [output.lead(question.cut)]
        return scorer.model(features, leads, self.has_double_features)


def _start(proto: Any) -> Any:
    import onnxruntime

    if _has_external_data(proto):
        raise InputError(f"The ONNX graph is not whole: {_EXTERNAL}.")
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        return onnxruntime.InferenceSession(
            proto.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
    except Exception as error:  # Its errors have no common base.
        raise InputError(f"onnxruntime cannot run the graph: {first_line(error)}") from error


def _has_external_data(proto: Any) -> bool:
    def messages(message: Any) -> Iterator[Any]:
        yield message
        for field in message.DESCRIPTOR.fields:
            if field.message_type is not None:
                value = getattr(message, field.name)
                if not hasattr(value, "DESCRIPTOR"):
                    yield from (inner for each in value for inner in messages(each))
                elif message.HasField(field.name):
                    yield from messages(value)

    tensors = (each for each in messages(proto) if each.DESCRIPTOR.name == "TensorProto")
    return any(each.data_location or each.external_data for each in tensors)


def _as_type(cells: pd.Series, dtype: Any, name: str) -> Any:
    """A gap in text is "nan", as exporters spell it."""
    if dtype.kind == "O":
        return np.where(cells.isna(), "nan", cells.astype(object).map(str).to_numpy(object))
    numbers = cells.to_numpy(dtype=float, na_value=np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        cast = cells.to_numpy(dtype) if cells.dtype.kind in "iu" and not cells.hasnans else None
        cast = numbers.astype(dtype) if cast is None else cast
    if dtype.kind != "f" and (cast != numbers).any():
        raise InputError(
            f"The ONNX input {name!r} takes {dtype}, and its column holds other values."
        )
    return cast
