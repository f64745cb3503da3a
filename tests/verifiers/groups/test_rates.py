"""Verified rates of real scikit-learn models, against `predict` on the whole population."""

import warnings
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, preprocessing, svm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import evenhand as eh
from evenhand.learners.baselines import fit_on_half
from evenhand.verifiers.groups.results import View
from tests.oracles import contains, rate_by_predicting
from tests.solvers.formulas import without_engines

INPUTS = ["size", "amount", "color", "group"]
TREES = [DecisionTreeClassifier(max_depth=3), DecisionTreeClassifier(), ExtraTreeClassifier()]
LINEAR = [
    linear_model.LogisticRegression(),
    linear_model.LogisticRegressionCV(Cs=2, cv=2),
    linear_model.SGDClassifier(),
    linear_model.RidgeClassifier(),
    linear_model.Perceptron(fit_intercept=False),
    svm.LinearSVC(),
    LinearDiscriminantAnalysis(),
]
FOR_NUMBERS = [
    preprocessing.StandardScaler(),
    preprocessing.MinMaxScaler(clip=True),
    preprocessing.RobustScaler(),
    preprocessing.KBinsDiscretizer(3, strategy="uniform"),
    preprocessing.KBinsDiscretizer(3, strategy="uniform", encode="ordinal"),
    preprocessing.FunctionTransformer(np.arcsinh),
    preprocessing.SplineTransformer(n_knots=3, degree=2),
    make_union(preprocessing.Binarizer(), preprocessing.PowerTransformer()),
    "passthrough",
]
FOR_CATEGORIES = [
    preprocessing.OneHotEncoder(handle_unknown="ignore"),
    preprocessing.OneHotEncoder(drop="first", sparse_output=False),
    preprocessing.OneHotEncoder(max_categories=3, drop="if_binary"),
    preprocessing.OrdinalEncoder(encoded_missing_value=-1),
    preprocessing.TargetEncoder(),
]


def random_table(random, rows, classes):
    table = pd.DataFrame(
        {
            "size": random.integers(-1, 3, rows),
            "amount": random.choice([*random.normal(0, 2, 3), np.nan], rows),
            "color": random.choice(np.array(["red", "blue", "NA", np.nan], dtype=object), rows),
            "group": random.choice(["a", "b"], rows),
        }
    )
    score = table["size"] + table.amount.fillna(1) / 2 + (table.color == "red")
    rank = (score + random.normal(0, 1, rows)).rank() / (rows + 1)
    table["y"] = np.array(["no", "yes", "maybe"])[(rank * classes).astype(int)]
    return table.astype({"amount": random.choice(["float32", "float64"])})


def random_case(seed, estimators, classes=2):
    """A fitted pipeline, rows to judge it on, and a favorable class."""
    random = np.random.default_rng(seed)

    def one_of(options):
        return options[random.integers(len(options))]

    table = random_table(random, 120, classes)
    numbers = make_pipeline(SimpleImputer(add_indicator=bool(seed % 2)), one_of(FOR_NUMBERS))
    prepare = make_column_transformer(
        (numbers, one_of([["size", "amount"], [0, 1], slice("size", "amount")])),
        (one_of(FOR_CATEGORIES), one_of([["color"], ["color", "group"]])),
        (MissingIndicator(), [False, True, False, False]),
        sparse_threshold=one_of([0, 1]) if estimators is not LINEAR else 0,
    )
    pipeline = clone(make_pipeline(prepare, VarianceThreshold(), one_of(estimators)))
    pipeline.set_params(**{name: seed for name in pipeline.get_params() if "random_state" in name})
    model = GridSearchCV(pipeline, {}, cv=2) if seed % 5 == 0 else pipeline
    with warnings.catch_warnings(action="ignore"):
        model.fit(table[INPUTS], table.y)
    return model, table.head(36), one_of(model.classes_)


def check(model, table, favorable, population, inputs=INPUTS, width=0.005):
    report = eh.verify(
        model, table, protected=["group"], favorable=favorable, label="y", population=population
    )
    true_rate = partial(rate_by_predicting, model, inputs, favorable, report.population.learner)
    deserving = (table.y == favorable).to_numpy()
    for each in report.result.groups:
        rows = each.group.rows
        row_sets = [rows, rows[deserving[rows]], rows[~deserving[rows]]]
        for rate, own in zip([each.rate, *each.odds], row_sets, strict=True):
            if len(own):
                bounds = rate.figure[View.VERIFIED]
                assert contains(bounds, true_rate(own))
                assert bounds.is_exact or bounds.width <= width
    return report


LEFT_OUT = {
    "default": (),
    "listing": ("inference.boxes", "pseudo_boolean"),
    "elimination": ("inference.enumeration",),
    "clauses": ("inference", "pseudo_boolean"),
}


@pytest.fixture(params=LEFT_OUT)
def engine(request, monkeypatch):
    without_engines(monkeypatch, *LEFT_OUT[request.param])
    return request.param


POPULATIONS = ["network", "independent", "rows"]


def test_trees_are_exact(engine):
    for seed in range(9):
        case = random_case(seed + 100 * len(engine), TREES, classes=2 + seed % 2)
        check(*case, POPULATIONS[seed % 3], width=0)


def test_linear_models_reach_the_width(engine):
    for seed in range(3 if engine == "clauses" else 14):
        check(*random_case(seed + 100 * len(engine), LINEAR), POPULATIONS[seed % 3])


def test_linear_models_with_three_classes(engine):
    for seed in range(1 if engine == "clauses" else 4):
        case = random_case(seed + 100 * len(engine), LINEAR, classes=3)
        check(*case, POPULATIONS[seed % 3], width=1 if engine == "elimination" else 0.005)


def test_a_support_vector_machine_with_a_linear_kernel():
    for seed in range(3):
        check(*random_case(seed, [svm.SVC(kernel="linear")]), "independent")


def test_a_bare_tree_sends_gaps_where_it_learned_to():
    for seed in range(5):
        table = random_table(np.random.default_rng(seed), 80, 2)
        model = DecisionTreeClassifier(random_state=0).fit(table[["size", "amount"]], table.y)
        check(model, table.head(40), "yes", "independent", ["size", "amount"], width=0)


def test_thresholds_apply_after_the_cast_to_float32():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0.0, 1.0]}), ["no", "yes"])
    near = [0.5 - 1e-9, 0.5, 0.5 + 1e-9, 0.5 + 1e-7]
    table = pd.DataFrame({"x": near * 2, "group": list("aaaabbbb"), "y": "yes"})
    report = check(model, table, "yes", "independent", ["x"], width=0)
    assert report.to_dict()["groups"][0]["verified"] == [0.25, 0.25]


@pytest.mark.parametrize("favorable", [0, 1])
def test_a_score_of_exactly_zero_goes_to_the_first_class(engine, favorable):
    table = pd.DataFrame(product([0, 1, 2], [0, 1], "ab"), columns=["u", "v", "group"])
    table["y"] = table.v
    model = linear_model.LogisticRegression().fit(table[["u", "v"]], table.y)
    model.coef_, model.intercept_ = np.array([[1.0, 1.0]]), np.array([-2.0])
    report = check(model, table, favorable, "independent", ["u", "v"])
    assert report.to_dict()["groups"][0]["observed"] == [5 / 6, 1 / 6][favorable]


@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_scores_within_rounding_of_zero_are_left_open(kind):
    tenths = pd.DataFrame(product(range(8), range(8), "ab"), columns=["u", "v", "group"])
    table = tenths.astype({"u": kind, "v": kind}).assign(y=tenths.u % 2)
    model = linear_model.LogisticRegression().fit(table[["u", "v"]], table.y)
    model.coef_, model.intercept_ = np.array([[0.1, 0.2]], kind), np.array([-0.7], kind)
    report = check(model, table, 1, "independent", ["u", "v"], width=1)
    assert report.result.groups[0].rate.figure[View.VERIFIED].width == Fraction(4, 64)


def test_independent_means_the_product_of_each_groups_own_columns():
    model, table, favorable = random_case(1, TREES)
    report = eh.verify(
        model, table, protected="group", favorable=favorable, population="independent"
    )
    for entry in report.to_dict()["groups"]:
        rows = table[table.group == entry["group"]["group"]]
        people = rows[["size"]].merge(rows[["amount"]], "cross").merge(rows[["color"]], "cross")
        rate = (model.predict(people.assign(**entry["group"])) == favorable).mean()
        assert entry["verified"] == pytest.approx([rate, rate], abs=1e-12)


@pytest.mark.parametrize("estimators", [TREES, LINEAR])
def test_the_rows_population_gives_the_observed_rates(estimators):
    model, table, favorable = random_case(2, estimators)
    report = eh.verify(model, table, protected="group", favorable=favorable, population="rows")
    for entry in report.to_dict()["groups"]:
        assert entry["verified"] == [entry["observed"]] * 2


@pytest.mark.parametrize("kind", ["tree", "logistic"])
def test_a_large_network_agrees_with_its_own_samples_and_with_the_rows(kind):
    table = eh.loan_applications(12_000)
    model, unseen = fit_on_half(kind, table, "loan", None, 0)
    report = eh.verify(model, unseen, protected=["sex"], favorable="approved")
    people = report.population.sample(200_000, random_state=1)
    assert people.dtypes.equals(unseen.drop(columns="loan").dtypes)
    sampled = (model.predict(people) == "approved") * 1.0
    for entry in report.to_dict()["groups"]:
        lower, upper = entry["verified"]
        assert upper - lower <= (0.005 if kind == "logistic" else 0)
        assert lower - 0.005 < sampled[people.sex == entry["group"]["sex"]].mean() < upper + 0.005
        assert entry["observed"] - 0.015 < lower <= upper < entry["observed"] + 0.015
