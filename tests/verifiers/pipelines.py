"""Random Pipelines and searches from every listed step, and every single change to a table."""

import numpy as np
import pandas as pd
from sklearn import decomposition as mixing
from sklearn import feature_selection as selecting
from sklearn import impute
from sklearn import preprocessing as steps
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

FEATURES = ["size", "count", "kind"]
BOUNDED = "miss(1, 0 <= size <= 12 and 0 <= count <= 6)"


def pick(random, *options):
    return options[random.integers(len(options))]


def _one_hot(random):
    return steps.OneHotEncoder(
        handle_unknown="ignore",
        sparse_output=pick(random, False, False, True),
        **pick(random, {}, {}, {}, {"drop": "first"}, {"min_frequency": 2}, {"max_categories": 4}),
    )


def _ordinal(random):
    unknown = {"handle_unknown": "use_encoded_value", "unknown_value": pick(random, -1, np.nan)}
    return steps.OrdinalEncoder(**pick(random, {}, unknown))


def _imputer(random):
    return impute.SimpleImputer(
        strategy=pick(random, "mean", "median", "most_frequent", "constant", "constant"),
        add_indicator=pick(random, False, False, True),
        keep_empty_features=pick(random, False, True),
        missing_values=pick(random, np.nan, np.nan, np.nan, 0),
    )


def _function(random):
    return steps.FunctionTransformer(
        pick(random, None, np.log, np.log1p, np.sqrt, np.tanh, np.reciprocal, np.floor, np.sin)
    )


def _fixed(kind, *arguments, **options):
    return lambda random: clone(kind(*arguments, **options))


_STUMP = DecisionTreeClassifier(max_depth=1)
GENERATORS = {
    "Binarizer": lambda random: steps.Binarizer(threshold=pick(random, 0.5, 2, 5)),
    "FunctionTransformer": _function,
    "MaxAbsScaler": _fixed(steps.MaxAbsScaler),
    "MinMaxScaler": lambda random: steps.MinMaxScaler(clip=pick(random, False, False, True)),
    "RobustScaler": _fixed(steps.RobustScaler),
    "StandardScaler": lambda random: steps.StandardScaler(copy=pick(random, True, False)),
    "PowerTransformer": _fixed(steps.PowerTransformer),
    "QuantileTransformer": _fixed(steps.QuantileTransformer, n_quantiles=4),
    "KBinsDiscretizer": _fixed(steps.KBinsDiscretizer, 3, strategy="uniform"),
    "SplineTransformer": _fixed(steps.SplineTransformer, 2, 1),
    "OneHotEncoder": _one_hot,
    "OrdinalEncoder": _ordinal,
    "TargetEncoder": _fixed(steps.TargetEncoder, cv=2),
    "SimpleImputer": _imputer,
    "MissingIndicator": _fixed(impute.MissingIndicator, features="all"),
    "VarianceThreshold": _fixed(selecting.VarianceThreshold),
    "Normalizer": _fixed(steps.Normalizer),
    "PolynomialFeatures": _fixed(steps.PolynomialFeatures),
    "KernelCenterer": _fixed(steps.KernelCenterer),
    "KNNImputer": _fixed(impute.KNNImputer),
    "IterativeImputer": _fixed(impute.IterativeImputer, max_iter=1),
    "SparseCoder": _fixed(mixing.SparseCoder, np.eye(2), transform_algorithm="threshold"),
    "SelectKBest": _fixed(selecting.SelectKBest, k=1),
    "SelectFromModel": _fixed(selecting.SelectFromModel, _STUMP),
    "RFE": _fixed(selecting.RFE, _STUMP),
    "RFECV": _fixed(selecting.RFECV, _STUMP, cv=2),
    "SequentialFeatureSelector": _fixed(selecting.SequentialFeatureSelector, _STUMP, cv=2),
    **{
        name: _fixed(getattr(selecting, name))
        for name in ["GenericUnivariateSelect", "SelectFdr", "SelectFpr", "SelectFwe"]
    },
    "SelectPercentile": _fixed(selecting.SelectPercentile, percentile=50),
    **{name: _fixed(getattr(mixing, name), 1) for name in ["PCA", "TruncatedSVD", "KernelPCA"]},
    "IncrementalPCA": _fixed(mixing.IncrementalPCA, 1),
    **{
        name: _fixed(getattr(mixing, name), 1, max_iter=2)
        for name in [
            *["DictionaryLearning", "MiniBatchDictionaryLearning", "FactorAnalysis", "FastICA"],
            *["LatentDirichletAllocation", "NMF", "MiniBatchNMF", "SparsePCA"],
            "MiniBatchSparsePCA",
        ]
    },
}
REFITTED = [
    *["Binarizer", "FunctionTransformer", "SimpleImputer", "OneHotEncoder", "OrdinalEncoder"],
    *["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"],
]
"""Those that some certifier takes when rows change."""


def tables(random, rows=12):
    """Training and test rows, where one row may hold a rare category, a gap or a fraction."""
    total = rows + 8
    table = pd.DataFrame(
        {
            "size": random.uniform(0.5, 10, total),
            "count": random.integers(1, 6, total).astype(pick(random, "int64", "int8", float)),
            "kind": random.choice(["b", "d"], total),
        }
    )
    signal = pick(random, table["size"] > 5, table["count"] > 1, table["kind"] == "b")
    table["y"] = signal.astype(int)
    table.loc[[0, 1], "y"] = [0, 1]
    for name, value in [("kind", "a"), ("size", pick(random, np.nan, 0.1)), ("count", 2.5)]:
        if random.random() < 0.3:
            table[name] = table[name].astype(float) if name == "count" else table[name]
            table.loc[[pick(random, 2, 3), *pick(random, [], [rows])], name] = value
    return table[:rows], table[rows:][FEATURES]


def transformer(random, name, train):
    """Steps that use the named one on numbers, beside and after random others."""
    step = GENERATORS[name](random)
    other = GENERATORS[pick(random, *REFITTED)](random)
    chain = pick(random, [step], [step], [step], [other, step], [step, other])
    numbers = pick(random, make_pipeline(*chain), make_pipeline(*chain), make_union(*chain))
    if name == "KernelCenterer":
        numbers = make_pipeline(steps.SplineTransformer(len(train) // 2, 1), step)
    columns = pick(
        random,
        *(["size", "count"], [0, 1], ["count"], make_column_selector(dtype_include="number")),
        make_column_selector(dtype_include="float64"),
    )
    if random.random() < 0.15 and isinstance(columns, list):
        frozen = train[[FEATURES[at] if at in (0, 1) else at for at in columns]]
        numbers = FrozenEstimator(numbers.fit(frozen.copy(), train["y"]))
    listed = {"categories": [["b", "d"]], "handle_unknown": "use_encoded_value"}
    text = pick(
        random,
        *(_one_hot(random), _ordinal(random), "drop", steps.OneHotEncoder(handle_unknown="ignore")),
        steps.OneHotEncoder(categories=[["a", "b", "d"]], handle_unknown="ignore"),
        steps.OrdinalEncoder(**listed, unknown_value=pick(random, -1, np.nan)),
    )
    first = ColumnTransformer(
        [("text", text, ["kind"]), ("numbers", numbers, columns)],
        remainder=pick(random, "drop", "passthrough"),
        sparse_threshold=pick(random, 0, 0.3, 0.6),
        transformer_weights=pick(random, None, None, {"numbers": -2}),
    )
    by_position = ColumnTransformer([("last", clone(other), [pick(random, 1, 2)])])
    later = pick(random, *[[]] * 5, [_imputer(random)], [by_position], [clone(other)])
    return make_pipeline(first, *later)


_GAP_IF_UNKNOWN = {"handle_unknown": "use_encoded_value", "unknown_value": np.nan}
UNSTEADY = {
    "gaps": (steps.OrdinalEncoder(categories=[[0, 2, 4]], **_GAP_IF_UNKNOWN), ["count"]),
    "arithmetic": (steps.FunctionTransformer(np.reciprocal), ["count"]),
    "width": (steps.OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["kind"]),
    "selection": (
        steps.FunctionTransformer(np.tanh),
        make_column_selector(dtype_include="integer"),
    ),
}
"""Branches through which one row can reach what a later step makes of the others."""


def after_unsteady(random, name, train):
    return make_pipeline(
        ColumnTransformer([("first", *UNSTEADY[name]), ("size", "passthrough", ["size"])]),
        ColumnTransformer([("second", impute.SimpleImputer(), [0])]),
    )


def learner(random, model, prepare, bias):
    """`model` is "tree", "neighbors", "partitions" or "bagflip"."""
    tree = DecisionTreeClassifier(max_depth=pick(random, 1, 2))
    if model == "tree":
        return make_pipeline(prepare, tree)
    if model == "neighbors":
        voter = KNeighborsClassifier(pick(random, 3, 5))
        whole = Pipeline([("prepare", prepare), ("vote", voter)])
        if not bias.startswith("flip") or random.random() < 0.6:
            return whole
        ks, bare = [1, 3, 5], Pipeline([("prepare", "passthrough"), ("vote", voter)])
        held = {"prepare": [prepare], "vote": [KNeighborsClassifier(p=1)], "vote__n_neighbors": ks}
        return pick(
            random,
            GridSearchCV(whole, [{"vote__n_neighbors": [k]} for k in ks], cv=KFold(2)),
            GridSearchCV(bare, held, cv=KFold(2)),
            make_pipeline(prepare, GridSearchCV(voter, {"n_neighbors": ks}, cv=2)),
        )
    if model == "bagflip":
        return make_pipeline(prepare, eh.BagFlip(tree, 30, bag_size=3, keep=1, smooth="both"))
    outside = make_pipeline(prepare, eh.PartitionEnsemble(tree, 3))
    return pick(random, outside, outside, eh.PartitionEnsemble(make_pipeline(prepare, tree), 3))


def changed_tables(train, test, bias):
    """Every flip and every removal, and added rows of every sort. Types are as a file gives."""
    if bias.startswith("flip"):
        yield from (train.assign(y=train["y"] ^ (train.index == row)) for row in train.index)
    elif bias.startswith("fake"):
        for row in train.index:
            yield (table := train.drop(index=row))
            if (table["count"] % 1 == 0).all() and (train["count"] % 1 != 0).any():
                yield table.astype({"count": int})
    else:
        rows = [*test.head(3).to_dict("records"), {"size": 0.0, "count": 0.5, "kind": "a"}]
        rows.append({"size": 12.0, "count": 6, "kind": "c"})
        if bias == BOUNDED:
            rows = [row for row in rows if not np.isnan(row["size"])]
        else:
            rows.append({"size": 1e4, "count": 300, "kind": "z"})
            rows.append({"size": np.nan, "count": np.nan, "kind": "b"})
        for row in rows:
            for label in (0, 1):
                yield pd.concat([train, pd.DataFrame([{**row, "y": label}])], ignore_index=True)
