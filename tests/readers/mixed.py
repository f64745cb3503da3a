"""Pipelines that mix columns, and averages of calibrated models, on a small table."""

import numpy as np
import pandas as pd
from sklearn import decomposition, ensemble, random_projection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.verifiers.groups.results import View
from tests.oracles import contains, rate_by_predicting
from tests.readers.models import fitted, lightgbm, xgboost

NUMBERS = ["debt", "income", "age"]
INPUTS = [*NUMBERS, "group"]
LIMIT = 3


def borrowers(seed=0, rows=400):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "debt": random.integers(0, 12, rows),
            "income": random.choice([0, *random.uniform(2, 30, 11)], rows),
            "age": random.integers(20, 25, rows),
            "group": random.choice(["a", "b"], rows),
        }
    )
    score = table.age / 4 - 3 * table.debt / (table.income + 3) + (table.group == "a")
    score += random.normal(0, 0.7, rows)
    return table.assign(y=(score > score.median()).astype(int))


def with_ratio(frame):
    frame = frame.copy()
    frame["ratio"] = (frame["debt"] / frame.income.replace(0, np.nan)).clip(upper=LIMIT)
    return frame


def ratios_only(frame):
    ratio = np.where(frame.income > 0, frame.debt / frame.income, 0)
    return pd.DataFrame(
        {"ratio": np.log1p(ratio), "over": frame.debt > frame.income, "age": frame.age}
    )


def on_array(array):
    return np.c_[array, array[:, 0] * array[:, 1] - array[:, 2] ** 2]


def encoded(*numeric):
    return make_column_transformer((make_pipeline(*numeric), NUMBERS), (OneHotEncoder(), ["group"]))


def ratio(estimator):
    steps = FunctionTransformer(with_ratio), SimpleImputer(add_indicator=True), StandardScaler()
    return make_pipeline(encoded(*steps), estimator)


def scaled(*rest):
    return make_pipeline(encoded(StandardScaler()), *rest)


def network():
    return MLPClassifier((5,), solver="lbfgs", max_iter=30)


def boosting():
    return ensemble.GradientBoostingClassifier(n_estimators=6, learning_rate=0.4)


KINDS = {
    "pca": scaled(decomposition.PCA(3, whiten=True), MinMaxScaler(), LogisticRegression()),
    "pca of some": make_pipeline(encoded(decomposition.PCA(2), StandardScaler()), LinearSVC()),
    "two maps": scaled(decomposition.TruncatedSVD(4), decomposition.FastICA(3), network()),
    "projection": scaled(random_projection.SparseRandomProjection(4), LogisticRegression()),
    "products": scaled(PolynomialFeatures(), LogisticRegression()),
    "products and pca": make_pipeline(
        encoded(StandardScaler(), PolynomialFeatures(3), decomposition.PCA(6)), LogisticRegression()
    ),
    "clip": make_pipeline(
        encoded(FunctionTransformer(np.clip, kw_args={"a_min": 1, "a_max": 22})), network()
    ),
    "ratio, linear": ratio(LogisticRegression()),
    "ratio, tree": ratio(DecisionTreeClassifier(max_depth=5)),
    "ratio, forest": ratio(ensemble.RandomForestClassifier(5, max_depth=3)),
    "ratio, xgboost": make_pipeline(encoded(FunctionTransformer(with_ratio)), xgboost()),
    "new frame": make_pipeline(FunctionTransformer(ratios_only), lightgbm()),
    "array": make_pipeline(encoded(StandardScaler(), FunctionTransformer(on_array)), boosting()),
    "sigmoids": CalibratedClassifierCV(scaled(LinearSVC()), cv=3),
    "isotonic": scaled(CalibratedClassifierCV(LogisticRegression(), method="isotonic", cv=3)),
    "calibrated boosting": CalibratedClassifierCV(ratio(boosting()), cv=2),
    "calibrated tree": scaled(CalibratedClassifierCV(DecisionTreeClassifier(max_depth=3), cv=3)),
}
RULES = [
    "debt / income < 0.5 and age > 21",
    "debt / income >= 1 or (group == 'a' and 2 * debt - age != -10)",
    "not min(debt, 5) * age > abs(income - 20) * 9 or debt > income",
]
MIXED = [*KINDS, *RULES]


def model_of(kind, table):
    return (
        eh.Rules(kind, then=1, otherwise=0) if kind in RULES else fitted(KINDS[kind], table, INPUTS)
    )


def check_rates(model, table, width):
    report = eh.verify(model, table, protected="group", favorable=1)
    for each in report.result.groups:
        bounds, learner = each.rate.figure[View.VERIFIED], report.population.learner
        inputs = list(model.feature_names_in_)
        assert contains(bounds, rate_by_predicting(model, inputs, 1, learner, each.group.rows))
        assert bounds.width <= width
