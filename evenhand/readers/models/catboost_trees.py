"""A CatBoost model, from its own JSON, as sums of trees.

A split on categories compares a hash, or a statistic of the labels that is stored by hash. The
model itself tells its outcomes: in a symmetric tree, each split is one bit of the leaf's number.
"""

import json
import math
import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from evenhand.ir.models import Model
from evenhand.ir.schema import Floats, Integers, distinct_rows
from evenhand.readers.estimators.adapters import EstimatorAdapter
from evenhand.readers.estimators.features import Features
from evenhand.readers.models.cuts import SINGLE, Cut, Lead, Question, logistic, rising
from evenhand.readers.models.lookup_trees import TableAxis, lookup_tree
from evenhand.readers.models.splits import Nodes, as_float32
from evenhand.readers.models.tree_sums import SharedTrees
from evenhand.readers.preprocessing.pipelines import NotCompilable, as_array
from evenhand.support.errors import InputError

_BINARY, _MULTICLASS = ("Logloss", "CrossEntropy"), ("MultiClass", "MultiClassOneVsAll")
_PLAIN_SCORES = ("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "LogCosh", "Lq")
_EXPONENTIAL_SCORES = ("Poisson", "Tweedie")

_MOST_CELLS_IN_A_TREE = 2**26
_MOST_CELLS = 2**29
_MOST_NODES = 2**22
_TOO_LARGE = (
    "its splits on combinations of categorical columns are too many to list; with "
    "max_ctr_complexity=1 each split tests one column"
)

_Cells = list[Any]
"""For each categorical feature, what it holds at each value of its column. None for a number."""
_Inputs = tuple[tuple[int, tuple[float, ...] | None], ...]
"""The features that a split reads, in order: a number with its borders, or a category with None."""


@dataclass(frozen=True, eq=False)
class _Export:
    trees: list[Any]
    is_symmetric: bool
    inputs: list[_Inputs]
    """By the index of a split."""
    gaps: dict[int, float]
    """For each numeric feature, the number that a gap is compared as."""
    scale: float
    biases: Floats


class CatBoostTrees(EstimatorAdapter):
    def __init__(self, model: Any) -> None:
        if not model.is_fitted():
            raise InputError(f"Fit the model {type(model).__name__} first: it is not fitted.")
        names = list(model.feature_names_)  # Its `n_features_in_` is lost when it is saved.
        is_array = names == list(map(str, range(len(names))))
        classes = model.classes_ if hasattr(model, "predict_proba") else None
        super().__init__(model, None if is_array else names, len(names), classes)
        self._taken: dict[int, list[Any]] = {at: [] for at in model.get_cat_feature_indices()}

    def categories(self) -> dict[int, list[Any]]:
        """It keeps only their hashes."""
        return {feature: [] for feature in self._taken}

    def may_memorize(self) -> bool:
        return True

    def leaf_weights(self) -> Floats:
        """The training rows' weight in each leaf, tree after tree. Empty if it cannot be read."""
        with suppress(AssertionError):  # As it raises where a leaf has several scores.
            return np.asarray(self.model.get_leaf_weights())
        trees = [] if self._has_text else _exported(pickle.dumps(self.model)).trees
        return np.array([each for tree in trees for each in tree.get("leaf_weights", ())], float)

    @property
    def _has_text(self) -> bool:
        model = self.model
        return bool(model.get_text_feature_indices() or model.get_embedding_feature_indices())

    def intake(self, matrix: Any) -> Any:
        """A category becomes its place in a list, from which `read` takes it back."""
        if self._has_text:
            raise NotCompilable("there is no reader for CatBoost's text or embedding features")
        if not self._taken:
            return matrix
        frame = pd.DataFrame(as_array(matrix) if issparse(matrix) else matrix).copy()
        for feature, taken in self._taken.items():
            taken += frame.iloc[:, feature].tolist()
            frame.isetitem(feature, np.arange(len(taken) - len(frame), len(taken)))
        return frame

    def read(self, features: Features, question: Question) -> Model:
        cells: _Cells = [None] * len(features.sources)
        for feature, taken in self._taken.items():
            cells[feature] = np.array(taken, object)[features.values(feature).astype(np.int64)]
        leads = self._leads(question)
        return _trees(self.model, features, cells).model(leads)

    def _leads(self, question: Question) -> list[Lead]:
        if (loss := _loss_of(self.model)) is None:
            raise NotCompilable("it does not record how it was trained, as after sum_models")
        scores = _PLAIN_SCORES + _EXPONENTIAL_SCORES
        if loss not in (scores if self.gives_scores else _BINARY + _MULTICLASS):
            raise NotCompilable(f"there is no reader for CatBoost's loss {loss}")
        if loss in _MULTICLASS:
            if len(_exported(pickle.dumps(self.model)).biases) != len(self.classes_):
                raise NotCompilable("its classes_count takes in classes that it was not trained on")
            return question.leads(len(self.classes_))
        # Its exponential is a fast one, with less than double precision.
        if self.gives_scores:
            cut = question.cut
            cut = cut if loss in _PLAIN_SCORES else cut.before(rising(np.exp, SINGLE))
            return [Lead(0, None, cut)]
        link, threshold = logistic(SINGLE), self.model.get_probability_threshold()
        second_wins = Cut.above(0) if threshold == 0.5 else Cut.above(threshold).before(link)
        return [Lead(0, None, question.on_score(second_wins, link))]


def of_plain_catboost(model: Any) -> CatBoostTrees:
    """For what `catboost.train` returns, whose `predict` gives raw scores whatever the loss."""
    from catboost import to_classifier, to_regressor

    if not model.is_fitted():
        raise InputError("Fit the model CatBoost first: it is not fitted.")
    if (loss := _loss_of(model)) in _BINARY + _MULTICLASS:
        return CatBoostTrees(to_classifier(model))
    if loss in _PLAIN_SCORES:
        return CatBoostTrees(to_regressor(model))
    raise InputError(
        "It is not clear what the raw scores of this plain CatBoost mean "
        f"(its loss is {loss or 'not recorded'}). Convert it with catboost.to_classifier or "
        "to_regressor, or pass a function that decides."
    )


def _loss_of(model: Any) -> str | None:
    if "params" not in model.get_metadata():
        return None
    return str(model.get_all_params().get("loss_function")).partition(":")[0]


def _trees(estimator: Any, features: Features, cells: _Cells) -> SharedTrees:
    export = _exported(pickle.dumps(estimator))
    if not export.trees:
        raise NotCompilable("it has no trees")
    # Each way to number a column's categories is a further feature.
    numberings: dict[tuple[int, bytes], int] = {}
    if export.is_symmetric:
        members = _symmetric_trees(estimator, export, cells, numberings)
    else:
        members = (_grown_tree(tree, export) for tree in export.trees)
    trees, values, count = [], [], 0
    for nodes, own in members:
        trees.append(nodes)
        values.append(export.scale * own)
        if (count := count + len(own)) > _MOST_NODES and numberings:
            raise NotCompilable(_TOO_LARGE)
    further = list(numberings)

    def seen(feature: int) -> Floats:
        if feature >= len(features.sources):
            return np.frombuffer(further[feature - len(features.sources)][1], np.int64).astype(
                float
            )
        numbers = as_float32(features.values(feature))
        return np.where(np.isnan(numbers), export.gaps[feature], numbers)

    sources = features.sources + [features.sources[feature] for feature, _ in further]
    return SharedTrees(trees, values, export.biases, replace(features, sources=sources), seen)


@lru_cache(maxsize=2)
def _exported(state: bytes) -> _Export:
    """From a model that was just pickled, since one proof reads it many times."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        pickle.loads(state).save_model(str(path), format="json")
        saved = json.loads(path.read_bytes())
    numeric, categorical, statistics = (
        saved["features_info"].get(key, [])
        for key in ("float_features", "categorical_features", "ctrs")
    )
    position = "flat_feature_index"
    inputs: list[_Inputs] = [
        ((each[position], (border,)),) for each in numeric for border in each.get("borders") or ()
    ]
    inputs += [((each[position], None),) for each in categorical for _ in each.get("values", ())]
    for statistic in statistics:
        read: dict[int, Any] = {}
        for part in statistic["elements"]:
            if part["combination_element"] == "float_feature":
                feature = numeric[part["float_feature_index"]][position]
                read[feature] = tuple(sorted({*read.get(feature, ()), part["border"]}))
            else:
                read[categorical[part["cat_feature_index"]][position]] = None
        inputs += [tuple(sorted(read.items()))] * len(statistic["borders"])
    gaps = {
        each[position]: math.inf if each["nan_value_treatment"] == "AsTrue" else -math.inf
        for each in numeric
    }
    scale, biases = saved["scale_and_bias"]
    trees = saved.get("oblivious_trees", saved.get("trees"))
    return _Export(trees, "oblivious_trees" in saved, inputs, gaps, scale, np.array(biases, float))


def _symmetric_trees(
    estimator: Any, export: _Export, cells: _Cells, numberings: dict[tuple[int, bytes], int]
) -> Iterator[tuple[Nodes, Floats]]:
    """Each tree as a table over the bins of its numbers and its categories, and then as nodes."""
    splits = [[each["split_index"] for each in tree["splits"] or ()] for tree in export.trees]
    layouts = [_joined([export.inputs[split] for split in own]) for own in splits]
    combined = [
        _joined([export.inputs[split] for split in own if len(export.inputs[split]) > 1])
        for own in splits
    ]
    sizes = [math.prod(_shape(each, cells)) for each in combined]
    if max(sizes) > _MOST_CELLS_IN_A_TREE or sum(sizes) > _MOST_CELLS:
        raise NotCompilable(_TOO_LARGE)
    outcomes = _outcomes(estimator, export, splits, cells)
    for tree, own, layout in zip(export.trees, splits, layouts, strict=True):
        axes, examples = [], {}
        for feature, borders in layout:
            if borders is not None:
                axes.append(TableAxis(feature, np.array(borders)))
                continue
            # Categories that every split of this tree treats alike share a bin.
            reading = [(outcomes[split], list(dict(export.inputs[split]))) for split in own]
            rows = [np.moveaxis(t, at.index(feature), 0) for t, at in reading if feature in at]
            marks = np.hstack([each.reshape(len(each), -1) for each in rows])
            examples[feature], bins = distinct_rows(marks)
            key = feature, bins.astype(np.int64).tobytes()
            further = len(cells) + numberings.setdefault(key, len(numberings))
            axes.append(TableAxis(further, np.arange(len(examples[feature]) - 1.0)))
        leaves = np.zeros([len(axis.thresholds) + 1 for axis in axes], np.uint16)
        for depth, split in enumerate(own):
            read = dict(export.inputs[split])
            picks: list[Any] = []
            for axis, (feature, borders) in enumerate(layout):
                if feature in read:
                    pick: Any = examples.get(feature)
                    if borders is not None:
                        pick = np.searchsorted(read[feature] or (), (*borders, math.inf))
                    picks.append(np.reshape(pick, [-1] + [1] * (len(layout) - axis - 1)))
            leaves += outcomes[split][tuple(picks)].astype(np.uint16) << depth
        values = np.reshape(tree["leaf_values"], (2 ** len(own), -1))
        values, alike = np.unique(values, axis=0, return_inverse=True)
        nodes, reached = lookup_tree(alike.astype(np.uint16).reshape(-1, 1)[leaves], axes)
        yield nodes, values[reached[:, 0]]


def _joined(inputs: Sequence[_Inputs]) -> _Inputs:
    joined: dict[int, Any] = {}
    for feature, borders in (each for own in inputs for each in own):
        joined[feature] = borders and tuple(sorted({*joined.get(feature, ()), *borders}))
    return tuple(sorted(joined.items()))


def _shape(inputs: _Inputs, cells: _Cells) -> list[int]:
    return [len(borders) + 1 if borders else len(cells[at]) for at, borders in inputs]


def _outcomes(
    estimator: Any, export: _Export, splits: list[list[int]], cells: _Cells
) -> dict[int, Any]:
    """For each split, its outcome in a table over its inputs' bins and categories."""
    places: dict[_Inputs, dict[int, tuple[int, int]]] = {}
    outcomes = {}
    for tree, own in enumerate(splits):
        for depth, split in enumerate(own):
            if all(borders for _, borders in export.inputs[split]):
                outcomes[split] = np.array([False, True])
            else:
                places.setdefault(export.inputs[split], {}).setdefault(split, (tree, depth))
    for inputs, asked in places.items():
        shape = _shape(inputs, cells)
        rows = _every_combination(inputs, shape, cells)
        found: dict[int, Integers] = {}
        for tree in {tree for tree, _ in asked.values()}:
            found[tree] = estimator.calc_leaf_indexes(rows, tree, tree + 1, thread_count=1)[:, 0]
        for split, (tree, depth) in asked.items():
            outcomes[split] = (found[tree] >> depth & 1).astype(bool).reshape(shape)
    return outcomes


def _every_combination(inputs: _Inputs, shape: list[int], cells: _Cells) -> Any:
    """A Pool with a row for each cell of a split's table."""
    from catboost import Pool

    rows = np.zeros((math.prod(shape), len(cells)), dtype=object)
    for (feature, borders), codes in zip(inputs, np.indices(shape), strict=True):
        values = np.array([*borders, math.inf]) if borders else cells[feature]
        rows[:, feature] = values[codes.ravel()]
    return Pool(
        rows, cat_features=[at for at, own in enumerate(cells) if own is not None], thread_count=1
    )


def _grown_tree(root: Any, export: _Export) -> tuple[Nodes, Floats]:
    """A tree that is not symmetric, from its nested nodes."""
    nodes, tests = [root], []
    for node in nodes:
        if "split" not in node:
            tests.append((0, 0.0, -1))
            continue
        (feature, borders), *_ = export.inputs[node["split"]["split_index"]]
        if node["split"]["split_type"] != "FloatFeature" or not borders:
            raise NotCompilable(
                "CatBoost's categorical columns are compiled only with grow_policy='SymmetricTree'"
            )
        tests.append((feature, borders[0], len(nodes)))
        nodes += [node["left"], node["right"]]
    tested, threshold, left = map(np.array, zip(*tests, strict=True))
    values = [np.broadcast_to(node.get("value", 0.0), len(export.biases)) for node in nodes]
    return Nodes(tested, threshold, False, left, left + 1), np.array(values)
