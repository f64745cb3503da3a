"""Each way in which one row can change what a Pipeline's steps make of the other rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing as steps
from sklearn.base import clone
from sklearn.compose import make_column_selector as by_type
from sklearn.compose import make_column_transformer as by_column
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.pipelines import NotCompilable, seeded
from evenhand.verifiers.neighbors.selection import Selection
from tests.learners.stand_ins import Recorder

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "size": np.linspace(-2, 9, 60),
        "count": np.arange(60) % 5 + 1,
        "home": ["other", *RANDOM.choice(["own", "rent"], 59)],
    }
).assign(y=lambda table: (table["size"] > 4).astype(int))
TREE, KNN = DecisionTreeClassifier(max_depth=1), KNeighborsClassifier(5)
PARTS = eh.PartitionEnsemble(n_estimators=5)
HOME = (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["home"])
FRACTION = TABLE.assign(count=[1.5, *TABLE["count"][1:]])


def certify(learner, bias, table=TABLE, **options):
    return eh.certify(learner, table, table.iloc[[5, 55]], label="y", bias=bias, **options)


def on(column, *chain):
    return by_column((make_pipeline(*chain), [column]))


def listed_codes(unknown):
    options = {"handle_unknown": "use_encoded_value", "unknown_value": unknown}
    return steps.OrdinalEncoder(categories=[["own", "rent"]], **options)


def after_homes(*branches, **options):
    first = by_column(HOME, remainder="passthrough", verbose_feature_names_out=False)
    return make_pipeline(first.set_output(transform="pandas"), by_column(*branches, **options))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("model", [TREE, KNN, PARTS])
@pytest.mark.parametrize(
    ("prepare", "bias", "table", "cause"),
    [
        (on("home", listed_codes(np.nan), SimpleImputer()), "fake(1)", TABLE, "fills the gaps"),
        (on("size", FunctionTransformer(np.log), SimpleImputer()), "miss(1)", TABLE, "fills the"),
        (on("count", SimpleImputer(missing_values=1)), "fake(1)", TABLE, "fills the gaps"),
        (after_homes(("passthrough", [3])), "fake(1)", TABLE, "features"),
        (after_homes(("passthrough", by_type("home_o"))), "miss(1)", TABLE, "features"),
        (by_column(("passthrough", by_type(dtype_include=int))), "miss(1)", TABLE, "selects"),
        (by_column(("passthrough", by_type(dtype_include=float))), "fake(1)", FRACTION, "selects"),
        (
            by_column(("passthrough", by_type(dtype_include=bool))),
            "miss(1)",
            TABLE.assign(count=TABLE["count"] > 2),
            "selects 'count'",
        ),
        (on("count", FunctionTransformer(np.reciprocal)), "miss(1)", TABLE, "types"),
        (on("count", FunctionTransformer(np.reciprocal)), "fake(1)", FRACTION, "types"),
        (
            on("count", FunctionTransformer(np.log)),
            "miss(1)",
            TABLE.astype({"count": "int8"}),
            "types",
        ),
        (on("home", OneHotEncoder(min_frequency=2)), "miss(1)", TABLE, "pool"),
        (on("home", OneHotEncoder(max_categories=4)), "miss(1)", TABLE, "pool"),
        (on("home", OneHotEncoder(drop="if_binary")), "fake(1)", TABLE, "with drop"),
    ],
)
def test_what_one_row_can_change_is_refused(model, prepare, bias, table, cause):
    learner = make_pipeline(prepare, model)
    with pytest.raises(eh.InputError, match=cause):
        certify(learner, bias, table)


@pytest.mark.parametrize("model", [TREE, KNN])
@pytest.mark.parametrize(
    "prepare",
    [
        by_column(HOME, (SimpleImputer(), by_type(dtype_include="number"))),
        by_column((HOME[0], by_type(dtype_exclude="number")), remainder="passthrough"),
        by_column(
            (make_pipeline(listed_codes(-1), SimpleImputer()), ["home"]), remainder="passthrough"
        ),
        after_homes((FunctionTransformer(np.negative), ["size"]), remainder="passthrough"),
    ],
)
def test_what_one_row_cannot_change_is_certified(model, prepare):
    report = certify(make_pipeline(prepare, model), "miss(1) + fake(1)")
    assert [row.verdict for row in report.rows] == ["certified"] * 2


def test_a_step_that_rounds_otherwise_on_a_sparse_matrix_is_refused():
    codes = OneHotEncoder(categories=[["other", "own", "rent"]])
    first = by_column((codes, ["home"]), remainder="passthrough")
    frozen = StandardScaler(with_mean=False).fit(clone(first).fit_transform(TABLE.iloc[:, :3]))
    learner = make_pipeline(first, FrozenEstimator(frozen), PARTS)
    with pytest.raises(eh.InputError, match="sparse_threshold=0"):
        certify(learner, "fake(1)")
    first.set_params(sparse_threshold=0)
    assert certify(learner, "fake(1)").to_dict()["certified"] == 1


def test_a_gap_that_is_filled_after_scaling_moves_with_the_center():
    learner = make_pipeline(on("size", StandardScaler(), SimpleImputer(strategy="constant")), KNN)
    assert certify(learner, "fake(1)").to_dict()["certified"] == 1
    with pytest.raises(eh.InputError, match="its scale moves"):
        eh.certify(learner, TABLE, TABLE[:1].assign(size=np.nan), label="y", bias="fake(1)")


@pytest.mark.parametrize("kind", ["Int64", "Float64", "float32", "category", object])
def test_columns_of_any_type_may_be_encoded_or_filled(kind):
    table = TABLE.assign(count=TABLE["count"].where(TABLE.index != 7)).astype({"count": kind})
    fill = SimpleImputer(strategy="constant", fill_value=0)
    prepare = by_column(HOME, (fill, ["count"]), remainder="passthrough")
    assert certify(make_pipeline(prepare, TREE), "miss(1) + fake(1)", table).to_dict()["certified"]


def test_a_radius_stops_where_the_steps_would_change():
    encode = OneHotEncoder(handle_unknown="ignore", max_categories=6)
    prepare = by_column((encode, ["home"]), remainder="passthrough")
    for model in (TREE, KNeighborsClassifier(15)):
        report = certify(make_pipeline(prepare, model), "miss(1)", radius=True)
        assert [row.radius for row in report.rows] == [2, 2]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_tolerance_does_not_cross_gaps_that_are_filled():
    learner = make_pipeline(on("size", FunctionTransformer(np.log), SimpleImputer()), KNN)
    with pytest.raises(eh.InputError, match="may not keep its order"):
        certify(learner, None, tolerance={"size": 1})


def test_the_lineage_names_every_column_behind_a_feature():
    numbers = TABLE[["size", "count"]]
    union = make_union(PCA(1), StandardScaler()).fit(numbers)
    lineage = Lineage([union], list(numbers))
    assert [set(each.sources) for each in lineage.features] == [set(numbers), {"size"}, {"count"}]
    with pytest.raises(NotCompilable, match="PCA may mix"):
        lineage.sources()
    in_place = make_union(StandardScaler(copy=False), "passthrough").fit(numbers.copy())
    with pytest.raises(NotCompilable, match="overwrites"):
        Lineage([in_place], list(numbers)).sources()


def stripes():
    table = pd.DataFrame(np.random.default_rng(0).uniform(0, 4, (130, 2)), columns=["a", "b"])
    table["y"] = ((table["a"] // 1 + table["b"] // 2) % 2).astype(int)
    pipeline = Pipeline([("scale", "passthrough"), ("vote", KNN)])
    grid = {"vote": [KNeighborsClassifier()], "vote__n_neighbors": [1, 3, 45]}
    search = GridSearchCV(pipeline, grid, cv=KFold(3))
    real = clone(search).fit(table[:100][["a", "b"]], table["y"][:100])
    return search, table[:100], table[100:], real.predict(table[100:][["a", "b"]]).tolist()


def test_a_grid_may_hold_the_classifier():
    search, train, test, real = stripes()
    report = eh.certify(search, train, test, label="y", bias="flip(1)", refute=False)
    assert [row.prediction for row in report.rows] == real
    assert [each["n_neighbors"] for each in report.result.details["search"]] == [1, 3, 45]


def test_nothing_is_decided_about_a_learner_that_was_misread(monkeypatch):
    search, train, test, real = stripes()
    monkeypatch.setattr(Selection, "winner", lambda self, flips: 45)
    options = {"bias": "flip(0)", "radius": True, "curve": [1], "refute": False}
    report = eh.certify(search, train, test, label="y", **options)
    assert [row.prediction for row in report.rows] == real
    assert {(row.verdict, row.radius) for row in report.rows} == {("unknown", None)}
    assert not report.curve()["certified"].any()


def test_steps_in_a_grid_are_seeded():
    search = GridSearchCV(Pipeline([("mix", None), ("vote", KNN)]), [{"mix": [PCA()]}])
    assert seeded(search, 7).param_grid[0]["mix"][0].random_state == 7
    assert search.param_grid[0]["mix"][0].random_state is None


@pytest.mark.parametrize("model", [TREE, KNN, PARTS])
def test_a_subclass_of_the_learner_is_refused(model):
    own = type("Own", (type(model),), {})
    with pytest.raises(eh.InputError, match="Own"):
        certify(own(), "flip(1)", features=["size"])


@pytest.mark.parametrize("model", [TREE, KNN, PARTS])
def test_a_pipeline_may_cache_its_steps(model, tmp_path):
    plain = make_pipeline(on("size", StandardScaler()), model)
    cached = clone(plain).set_params(memory=str(tmp_path))
    assert certify(cached, "flip(1)").rows == certify(plain, "flip(1)").rows


def test_text_among_numbers_reaches_one_part_alone():
    numbers = TABLE[["size", "count"]].assign(count=TABLE["count"].where(TABLE.index != 7))
    mixed = pd.concat([numbers, pd.DataFrame({"size": [1.0], "count": ["4+"]})])
    before, after = (
        eh.PartitionEnsemble(Recorder(), 5).fit(table, np.arange(len(table)) % 2)
        for table in (numbers, mixed)
    )
    pairs = zip(before.members_, after.members_, strict=True)
    assert sum(not one.model.X_.equals(other.model.X_) for one, other in pairs) == 1
    assert np.array_equal(after.votes(mixed).sum(axis=1), [5] * len(mixed))


@pytest.mark.parametrize(
    ("ensemble", "bias", "cells", "reason"),
    [
        (eh.PartitionEnsemble, "fake(1)", ["a", 1] * 30, "mostly text"),
        (eh.PartitionEnsemble, "miss(1)", [1.0, *[np.nan] * 59], "mostly text"),
        (eh.BagFlip, "poison(1)", ["a", *[1] * 59], "all the text"),
    ],
)
def test_a_column_whose_type_one_row_decides_gives_no_certificate(ensemble, bias, cells, reason):
    learner = ensemble(make_pipeline(on("size", "passthrough"), TREE), 9)
    for row in certify(learner, bias, TABLE.assign(count=cells)).rows:
        assert (row.verdict, reason in row.reason) == ("unknown", True)


def test_arrow_columns_are_certified_as_plain_ones_are():
    table = FRACTION.drop(columns="home")
    arrow = table.convert_dtypes(dtype_backend="pyarrow")
    learner = make_pipeline(StandardScaler(), KNN)
    plain, found = (certify(learner, "fake(1)", own).to_frame() for own in (table, arrow))
    assert list(found["verdict"]) == list(plain["verdict"]) == ["certified"] * 2
