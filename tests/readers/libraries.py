"""Small models from other libraries, each with a `predict` that does not go through Evenhand."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
import skl2onnx
import statsmodels.api as sm
import statsmodels.formula.api as smf
from catboost import CatBoostClassifier, CatBoostRegressor
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from lightgbm import LGBMRegressor
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common.data_types import guess_data_type
from sklearn import ensemble, linear_model
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBRegressor

from tests.readers.models import INPUTS, NUMBERS, fitted, lightgbm, people, prepared, xgboost

CUTOFF = 0.45


@dataclass
class Case:
    model: Any
    predict: Callable[[pd.DataFrame], Any]
    """Classes, or for a regressor its scores."""
    inputs: list[str] = field(default_factory=INPUTS.copy)
    is_regressor: bool = False

    @property
    def options(self):
        cut = {"threshold": CUTOFF, "favorable": "high"} if self.is_regressor else {"favorable": 1}
        return {"features": self.inputs, **cut}

    def decide(self, rows):
        answers = np.ravel(self.predict(rows[self.inputs]))
        return answers >= CUTOFF if self.is_regressor else answers


def complete(seed=0, classes=2):
    table = people(seed, rows=500, classes=classes).dropna().reset_index(drop=True)
    return table.astype({"color": object, "group": object})


def _plain(model, table, is_regressor=False):
    model = fitted(model, table)
    return Case(model, model.predict, is_regressor=is_regressor)


def _regressor(estimator, table):
    return _plain(prepared(estimator), table, is_regressor=True)


def catboost(kind=CatBoostClassifier, **options):
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    return kind(**{"iterations": 8, "depth": 3, "learning_rate": 0.5} | quiet | options)


def _catboost(table, kind=CatBoostClassifier, inputs=INPUTS, **options):
    categories = [name for name in inputs if name not in NUMBERS]
    model = catboost(kind, cat_features=categories, **options).fit(table[inputs], table.y)
    return Case(model, model.predict, inputs, kind is CatBoostRegressor)


def _explainable(table, kind=ExplainableBoostingClassifier, interactions=2):
    few = {"smoothing_rounds": 5, "interaction_smoothing_rounds": 2, "max_rounds": 15}
    model = kind(interactions=interactions, outer_bags=1, n_jobs=1, learning_rate=0.3, **few)
    return _plain(model, table, kind is ExplainableBoostingRegressor)


def _binning():
    optbinning = pytest.importorskip("optbinning", exc_type=ImportError)  # It needs OR-Tools 9.
    return optbinning.BinningProcess(INPUTS, categorical_variables=INPUTS[2:], special_codes=[0])


def _scorecard(table, is_points=False):
    process = _binning()
    from optbinning import Scorecard

    scaling = {"scaling_method": "min_max", "scaling_method_params": {"min": 0, "max": 1}}
    card = Scorecard(process, linear_model.LogisticRegression(), **scaling)
    card.fit(table[INPUTS], table.y)
    return Case(card.score, card.score, INPUTS, True) if is_points else Case(card, card.predict)


def _binned_pipeline(table):
    model = make_pipeline(_binning(), linear_model.LogisticRegression()).fit(table[INPUTS], table.y)
    return Case(model, model.predict)


def _formula(table, fit, terms="size + amount + C(color) + group", **options):
    results = fit(f"y ~ {terms}", table, **options).fit(disp=0)
    if fit in (smf.logit, smf.probit) or isinstance(options.get("family"), sm.families.Binomial):
        return Case(results, lambda rows: results.predict(rows) > 0.5)
    return Case(results, results.predict, is_regressor=True)


def _logit_on_numbers(table):
    results = sm.Logit(table.y, sm.add_constant(table[NUMBERS])).fit(disp=0)
    design = partial(sm.add_constant, has_constant="add")
    return Case(results, lambda rows: results.predict(design(rows)) > 0.5, NUMBERS)


def resampling(estimator):
    pipeline = pytest.importorskip("imblearn.pipeline")
    from imblearn.over_sampling import SMOTE

    return pipeline.make_pipeline(prepared(estimator)[0], SMOTE(random_state=0), estimator)


def session_of(graph):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)


def _exported(estimator, table, is_regressor=False):
    """By skl2onnx, with an input for each column."""
    steps = make_column_transformer((StandardScaler(), NUMBERS), (OneHotEncoder(), INPUTS[2:]))
    typed = table.astype(dict.fromkeys(NUMBERS, np.float32))
    model = fitted(make_pipeline(steps, estimator), typed)
    graph = skl2onnx.convert_sklearn(model, initial_types=guess_data_type(typed[INPUTS]))
    session = session_of(graph)

    def predict(rows):
        rows = rows.astype(typed[INPUTS].dtypes)
        return session.run(None, {name: rows[[name]].to_numpy() for name in INPUTS})[0]

    return Case(graph, predict, is_regressor=is_regressor)


def _on_matrix(graph, decide=lambda first: first, is_regressor=False):
    session = session_of(graph)

    def predict(rows):
        feeds = {session.get_inputs()[0].name: rows.to_numpy(np.float32)}
        return decide(session.run(None, feeds)[0])

    return Case(graph, predict, NUMBERS, is_regressor)


def _booster(estimator, convert, table):
    model = clone(estimator).fit(table[NUMBERS].to_numpy(), table.y)
    return _on_matrix(convert(model, initial_types=[("x", FloatTensorType([None, 2]))]))


def graph_of(nodes, weights, width=1, rows=None):
    """From the two numbers `x` to `y`."""
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [rows, 2])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [rows, width])],
        [numpy_helper.from_array(np.float32(own), name) for name, own in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def dense_network(style, last, width, activation="Relu", rows=None):
    """With the nodes that PyTorch or Keras exports."""
    node, random = helper.make_node, np.random.default_rng(1)
    shapes = {"w": (2, 5), "b": 5, "v": (5, width), "c": width, "scale": 5, "mean": 5}
    weights = {name: random.normal(size=shape) for name, shape in shapes.items()}
    if style == "torch":
        weights |= {"w": weights["w"].T, "v": weights["v"].T, "var": np.full(5, 2)}
        nodes = [
            node("Gemm", ["x", "w", "b"], ["sum"], transB=1),
            node("BatchNormalization", ["sum", "scale", "b", "mean", "var"], ["normal"]),
            node(activation, ["normal"], ["hidden"]),
            node("Gemm", ["hidden", "v", "c"], ["scores"], transB=1),
        ]
    else:
        nodes = [
            node("MatMul", ["x", "w"], ["product"]),
            node("Add", ["product", "b"], ["sum"]),
            node(activation, ["sum"], ["hidden"]),
            node("Mul", ["hidden", "scale"], ["scaled"]),
            node("Sub", ["scaled", "mean"], ["normal"]),
            node("MatMul", ["normal", "v"], ["second"]),
            node("Add", ["second", "c"], ["scores"]),
        ]
    # The last bias centers the scores, so that people get different decisions.
    raw = session_of(graph_of([*nodes, node("Identity", ["scores"], ["y"])], weights, width))
    weights["c"] -= raw.run(None, {"x": complete()[NUMBERS].to_numpy(np.float32)})[0].mean(axis=0)
    return graph_of([*nodes, node(last, ["scores"], ["y"])], weights, width, rows)


def _network(style, last, width, table):
    graph = dense_network(style, last, width)
    if width > 1:
        return _on_matrix(graph, partial(np.argmax, axis=1))
    if last == "Sigmoid":
        return _on_matrix(graph, lambda chances: chances > 0.5)
    return _on_matrix(graph, is_regressor=True)


_NETWORK = {"hidden_layer_sizes": (5, 3), "solver": "lbfgs", "max_iter": 30}
_REGRESSORS = {
    "least squares": linear_model.LinearRegression(),
    "poisson": linear_model.PoissonRegressor(alpha=0),
    "tree": DecisionTreeRegressor(max_depth=4),
    "forest": ensemble.RandomForestRegressor(5, max_depth=4),
    "boosting": ensemble.GradientBoostingRegressor(n_estimators=8, learning_rate=0.4),
    "histogram": ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=8),
    "network": MLPRegressor(hidden_layer_sizes=8, solver="lbfgs", max_iter=30),
    "xgboost": XGBRegressor(n_estimators=8, max_depth=3, n_jobs=1),
    "lightgbm": LGBMRegressor(**lightgbm(objective="poisson").get_params()),
}
_EXPORTED = {
    "logistic": linear_model.LogisticRegression(),
    "tree": DecisionTreeClassifier(max_depth=3),
    "forest": ensemble.RandomForestClassifier(5, max_depth=3),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=6, learning_rate=0.4),
    "network": MLPClassifier(**_NETWORK),
}
OF_MANY_CLASSES = {
    "catboost": _catboost,
    "catboost on numbers": partial(_catboost, inputs=NUMBERS, grow_policy="Depthwise"),
    "additive boosting": partial(_explainable, interactions=0),
    **{f"onnx {name}": partial(_exported, own) for name, own in _EXPORTED.items()},
    "onnx xgboost": partial(_booster, xgboost(), onnxmltools.convert_xgboost),
    "onnx lightgbm": partial(_booster, lightgbm(), onnxmltools.convert_lightgbm),
    "smote": lambda table: _plain(resampling(linear_model.LogisticRegression()), table),
}
LIBRARIES = {
    **OF_MANY_CLASSES,
    **{f"{name} regressor": partial(_regressor, own) for name, own in _REGRESSORS.items()},
    "catboost regressor": partial(_catboost, kind=CatBoostRegressor),
    "explainable boosting": _explainable,
    "explainable regressor": partial(_explainable, kind=ExplainableBoostingRegressor),
    "scorecard": _scorecard,
    "scorecard points": partial(_scorecard, is_points=True),
    "binned pipeline": _binned_pipeline,
    "logit": _logit_on_numbers,
    "probit formula": partial(_formula, fit=smf.probit),
    "binomial glm": partial(_formula, fit=smf.glm, family=sm.families.Binomial()),
    "poisson glm": partial(
        _formula, fit=smf.poisson, terms="np.log(size + 3) + I(amount ** 2) + color + group"
    ),
    "onnx regressor": partial(_exported, _REGRESSORS["forest"], is_regressor=True),
    "onnx torch": partial(_network, "torch", "Identity", 2),
    "onnx torch logit": partial(_network, "torch", "Identity", 1),
    "onnx keras": partial(_network, "keras", "Sigmoid", 1),
    "onnx keras softmax": partial(_network, "keras", "Softmax", 3),
}


@cache
def case_of(kind, classes=2):
    with warnings.catch_warnings(action="ignore"):
        return LIBRARIES[kind](complete(classes=classes))
