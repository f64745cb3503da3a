"""Classes of the user's own, compiled from what a registered reader says of them.

The user's `predict` still makes every decision, so the result is checked against it like any other.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.conditions import AllOf, AnyOf, Between, Condition, Not, OneOf, atoms
from evenhand.ir.descriptions import LinearScore, TreeNode, TreeScore
from evenhand.ir.models import Model
from evenhand.ir.schema import Floats
from evenhand.readers.estimators.adapters import EstimatorAdapter
from evenhand.readers.estimators.features import Features
from evenhand.readers.languages.conditions import read_condition
from evenhand.readers.models import linear
from evenhand.readers.models.cuts import DOUBLE, Cut, Question, rounding_of_sum
from evenhand.readers.models.splits import Nodes, read_grove
from evenhand.readers.models.tree_sums import tree_sum
from evenhand.readers.preprocessing.pipelines import NotCompilable, as_array, behaves_as
from evenhand.support.errors import InputError, first_line, listing

Reader = Callable[[Any], LinearScore | TreeScore]

_READERS: dict[type, Reader] = {}
_MOST_NODES = 1_000_000
_ROUND_NUMBER_BITS = 16

_parsed = lru_cache(maxsize=2**14)(read_condition)


def register_model(cls: type, reader: Reader) -> None:
    """Give a class of your own proofs. `reader(model)` returns a `LinearScore` or a `TreeScore`.

    What it returns is checked against the model's `predict`, on the rows and at its thresholds.
    Subclasses are read too, unless they replace `predict`. A later call replaces the reader.
    """
    if not (isinstance(cls, type) and hasattr(cls, "predict")):
        raise InputError(f"cls must be a class with a predict method, not {cls!r}.")
    if not callable(reader):
        raise InputError(f"reader must be a function of one model, not {reader!r}.")
    _READERS[cls] = reader


def as_registered(model: Any) -> "RegisteredModel | None":
    """The adapter for a model whose class has a reader."""
    kind = next((each for each in type(model).__mro__ if each in _READERS), None)
    if kind is None or not behaves_as(model, kind, "predict"):
        return None
    try:
        score = _READERS[kind](model)
        if isinstance(score, LinearScore):
            return RegisteredLinear(model, score)
        if isinstance(score, TreeScore):
            return RegisteredTrees(model, score)
        raise InputError(
            f"it must return a LinearScore or a TreeScore, not {type(score).__name__}."
        )
    except Exception as error:
        cause = error if isinstance(error, InputError) else first_line(error)
        raise InputError(f"The reader for {kind.__name__} failed: {cause}") from error


class RegisteredModel(EstimatorAdapter):
    def __init__(self, model: Any, inputs: Sequence[str], score: LinearScore | TreeScore) -> None:
        if isinstance(inputs, str) or not len(inputs) or len(set(inputs)) < len(inputs):
            raise InputError("the inputs must be one or more columns, each named once.")
        if len(score.classes) != 2 or len(set(score.classes)) != 2:
            raise InputError("classes must be two different decisions.")
        super().__init__(model, inputs, len(inputs), score.classes)
        self.intercept_ = _number(score.intercept)

    def is_row_by_row(self) -> bool:
        return False  # The reader says so, but `predict` is probed.

    def read(self, features: Features, question: Question) -> Model:
        if question.method != "predict":
            raise NotCompilable("its reader describes its decisions, and not its probabilities")
        return self._read(features, question)

    @abstractmethod
    def _read(self, features: Features, question: Question) -> Model: ...


class RegisteredLinear(RegisteredModel):
    def __init__(self, model: Any, score: LinearScore) -> None:
        super().__init__(model, list(score.weights), score)
        self.coef_ = np.array([[_number(weight) for weight in score.weights.values()]])

    def intake(self, matrix: Any) -> Any:
        return matrix

    def _read(self, features: Features, question: Question) -> Model:
        if any(np.isnan(table.data).any() for table in features.tables.values()):
            raise NotCompilable("a LinearScore does not say what a gap counts for")
        return linear.read(self, features, question)


class RegisteredTrees(RegisteredModel):
    """Each distinct condition is a feature, which is 1 where it holds."""

    def __init__(self, model: Any, score: TreeScore) -> None:
        super().__init__(model, score.inputs, score)
        self.conditions: dict[Condition, int] = {}
        self.trees: list[Nodes] = []
        self.values: list[Floats] = []
        for tree in score.trees:
            self._add(tree)
        if not self.conditions:
            raise InputError("trees must hold at least one TreeNode.")
        self.columns = list(map(self._column, self.conditions))

    def _add(self, tree: TreeNode) -> None:
        nodes: list[TreeNode | float] = [tree]
        rows, room = [], _MOST_NODES - sum(map(len, self.values))
        for node in nodes:  # It grows, so that parents come first.
            if len(nodes) > room:
                raise InputError(f"the limit is {_MOST_NODES:,} nodes.")
            if isinstance(node, TreeNode):
                condition = _parsed(node.condition, "a TreeNode")
                feature = self.conditions.setdefault(condition, len(self.conditions))
                rows.append((feature, len(nodes), 0.0))
                nodes += [node.no, node.yes]
            else:
                rows.append((0, -1, _number(node)))
        features, no, values = map(np.array, zip(*rows, strict=True))
        self.trees.append(Nodes(features, 0.5, False, no, no + 1))
        self.values.append(values)

    def _column(self, condition: Condition) -> str:
        if not _only_compares(condition):
            raise InputError("a TreeNode compares a column with values, and does no arithmetic.")
        name, *others = dict.fromkeys(atom.column for atom in atoms(condition))
        if others:
            raise InputError(f"a TreeNode tests one column, and not {listing([name, *others])}.")
        if name not in self.feature_names_in_:
            raise InputError(f"a TreeNode tests {name!r}, which is not among the inputs.")
        return name

    def _atoms(self, position: int) -> list[OneOf | Between]:
        tests = (atom for condition in self.conditions for atom in atoms(condition))
        return [atom for atom in tests if atom.column == self.feature_names_in_[position]]

    def origins(self) -> list[int]:
        return list(map(self.feature_names_in_.index, self.columns))

    def categories(self) -> dict[int, list[Any]]:
        named = {
            at: [v for atom in self._atoms(at) if isinstance(atom, OneOf) for v in atom.values]
            for at in set(self.origins())
        }
        texts = {
            at: [value for value in own if isinstance(value, str)] for at, own in named.items()
        }
        return {at: list(dict.fromkeys(own)) for at, own in texts.items() if own}

    def edges(self, position: int) -> Floats:
        ends = (
            end
            for atom in self._atoms(position)
            for end in ((atom.low, atom.high) if isinstance(atom, Between) else atom.values)
        )
        return np.array([end for end in ends if isinstance(end, int | float)], dtype=float)

    def may_memorize(self) -> bool:
        return True

    def intake(self, matrix: Any) -> Any:
        frame = matrix if isinstance(matrix, pd.DataFrame) else pd.DataFrame(as_array(matrix))
        frame = frame.set_axis(self.feature_names_in_, axis=1)
        return np.column_stack([each.holds(frame) for each in self.conditions]).astype(float)

    def _read(self, features: Features, question: Question) -> Model:
        grove = read_grove(self.trees, features, features.values)
        values, base = grove.at_leaves(self.values), self.intercept_
        # Points, as on a scorecard, add up exactly, and so ties are decided.
        scaled = np.ldexp(np.r_[values, base], _ROUND_NUMBER_BITS)
        is_exact = not (scaled % 1).any() and np.abs(scaled).sum() < 2**50
        share = 0 if is_exact else rounding_of_sum(len(self.trees) + 2, DOUBLE)
        cut, errors = question.on_score(Cut.above(0), None), share * np.abs(values)
        return Model(
            scores=(tree_sum(grove, values, errors, cut, base, share * abs(base), [values]),)
        )


def _only_compares(condition: Condition) -> bool:
    match condition:
        case Not(part):
            return _only_compares(part)
        case AllOf(parts) | AnyOf(parts):
            return all(map(_only_compares, parts))
    return isinstance(condition, OneOf | Between)


def _number(value: object) -> float:
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise InputError(
            f"a weight, a leaf and an intercept must be finite numbers, not {value!r}."
        )
    return float(value)
