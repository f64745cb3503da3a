"""The ways in which XGBoost and LightGBM are easily misread."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

import evenhand as eh
from evenhand.readers.models import xgboost_trees
from evenhand.readers.subjects import read_subject
from tests.readers.models import (
    COLORS,
    INPUTS,
    NUMBERS,
    RECORDS_CATEGORIES,
    categorical,
    compiled_exactly,
    fitted,
    lightgbm,
    people,
    prepared,
    xgboost,
)

TABLE = people(3, rows=500)
WITH_CATEGORIES = {
    "xgboost, one against the rest": xgboost(enable_categorical=True, max_cat_to_onehot=9),
    "xgboost, sets": xgboost(enable_categorical=True, max_cat_to_onehot=1),
    "lightgbm, one against the rest": lightgbm(max_cat_to_onehot=9),
    "lightgbm, sets": lightgbm(max_cat_to_onehot=1),
}
each_with_categories = pytest.mark.parametrize(
    "model",
    [
        pytest.param(model, id=name, marks=[RECORDS_CATEGORIES] * ("xgboost" in name))
        for name, model in WITH_CATEGORIES.items()
    ],
)
each_library = pytest.mark.parametrize("make", [xgboost, lightgbm])


@each_with_categories
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_categories_are_matched_by_value_whatever_their_order(model, in_pipeline):
    scale = make_column_transformer((StandardScaler(), NUMBERS), remainder="passthrough")
    steps = [scale.set_output(transform="pandas")] * in_pipeline
    model = fitted(make_pipeline(*steps, clone(model)), categorical(TABLE))
    reordered = TABLE.astype({"color": pd.CategoricalDtype(["unused", *COLORS[::-1]])})
    for table in (categorical(TABLE), TABLE, reordered, TABLE[TABLE.color != "red"]):
        compiled = compiled_exactly(
            model, table, predict=lambda rows: model.predict(_as_trained(rows))
        )
        assert "color" in compiled.columns


def _as_trained(rows):
    return categorical(rows.astype({"color": object}))


@each_with_categories
@pytest.mark.parametrize("ordered", [False, True])
def test_numbers_that_were_categories_are_not_taken_for_codes(model, ordered):
    dtype = pd.CategoricalDtype([3, -2, 0, 1, -1, 2], ordered=ordered)
    model = fitted(clone(model), categorical(TABLE).astype({"size": dtype}))
    compiled_exactly(
        model, TABLE, predict=lambda rows: model.predict(categorical(rows).astype({"size": dtype}))
    )


def test_lightgbm_columns_that_cannot_be_told_apart_are_not_guessed():
    table = TABLE.assign(other=TABLE["size"][::-1].to_numpy())
    dtype = pd.CategoricalDtype([3, -2, 0, 1, -1, 2], ordered=True)
    model = fitted(lightgbm(), table.astype({"size": dtype}), ["size", "other"])
    with pytest.raises(eh.InputError, match="categorical dtype"):
        read_subject(model, table, 1, features=None)
    compiled_exactly(model, table.astype({"size": dtype}))


def test_a_category_never_seen_is_a_gap_to_lightgbm():
    table = TABLE.replace({"color": {"red": "pink"}})
    model = fitted(lightgbm(), categorical(TABLE))
    as_own = {"color": "category", "group": "category"}
    compiled_exactly(model, table, predict=lambda rows: model.predict(rows.astype(as_own)))


@RECORDS_CATEGORIES
def test_a_category_never_seen_is_an_error_to_xgboost():
    table = TABLE.replace({"color": {"red": "pink"}})
    model = fitted(xgboost(enable_categorical=True), categorical(TABLE))
    with pytest.raises(eh.InputError, match="'pink' in the column 'color'"):
        read_subject(model, table, 1, features=None)


@each_with_categories
def test_categories_beyond_ascii(model):
    table = TABLE.replace({"color": {"red": "紅", "blue": "青", "green": "grün"}})
    trained = table.astype({"color": "category", "group": "category"})
    model = fitted(clone(model), trained)
    dtypes = trained.dtypes[INPUTS].to_dict()
    for own in (trained, table):
        compiled_exactly(model, own, predict=lambda rows: model.predict(rows.astype(dtypes)))


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (xgboost(enable_categorical=True, feature_types=["c", "q"], max_cat_to_onehot=1), {}),
        (lightgbm(), {"categorical_feature": [0]}),
    ],
)
def test_codes_that_are_negative_fractional_or_unknown(model, options):
    rows = TABLE.assign(size=TABLE["size"] + 2)[NUMBERS].to_numpy()
    model = clone(model).fit(rows, TABLE.y, **options)
    odd = TABLE.assign(size=np.resize([-3, -0.5, 0, 0.5, 1, 2.9, 3, 4, 5, 40, np.nan], len(TABLE)))
    compiled_exactly(model, odd, features=NUMBERS, predict=lambda r: model.predict(r.to_numpy()))


@pytest.mark.parametrize(
    ("model", "gaps"),
    [
        (lightgbm(zero_as_missing=True), (0,)),
        (lightgbm(use_missing=False), ()),
        (xgboost(missing=0), (0,)),
        (xgboost(missing=-1), (-1,)),
    ],
)
def test_other_values_that_count_as_missing(model, gaps):
    for seed in range(4):
        table = people(seed).fillna({"amount": gaps[0]} if gaps else {})
        model = fitted(clone(model), table, NUMBERS)
        compiled_exactly(model, pd.concat([people(seed), table.assign(amount=1e-40).head(1)]))


@each_library
def test_zeros_that_a_sparse_matrix_leaves_out(make):
    model = fitted(prepared(make(), sparse=True), TABLE)
    compiled_exactly(model, TABLE)


@pytest.mark.parametrize(
    "model",
    [
        *(xgboost(base_score=base) for base in (0.02, 0.5, 0.9)),
        *(xgboost(objective=f"binary:{name}") for name in ("hinge", "logitraw")),
        xgboost(scale_pos_weight=3, num_parallel_tree=2, subsample=0.7),
        lightgbm(sigmoid=0.3, is_unbalance=True),
        lightgbm(objective="cross_entropy", boost_from_average=False),
    ],
)
def test_base_scores_and_objectives(model):
    compiled_exactly(fitted(clone(model), TABLE, NUMBERS), TABLE)


def test_a_misread_base_score_is_caught_by_the_check(monkeypatch):
    model = fitted(xgboost(base_score=0.1, n_estimators=3), TABLE, NUMBERS)
    monkeypatch.setattr(xgboost_trees, "base_scores", lambda learner: np.zeros(1))
    with pytest.raises(eh.InputError, match="disagrees with its fitted parameters"):
        read_subject(model, TABLE, 1, features=None)


def test_a_misread_split_is_caught_where_no_row_shows_it(monkeypatch):
    table = pd.DataFrame({"u": [0, 1, 2] * 40, "v": [0, 1] * 60})
    model = fitted(xgboost(), table.assign(y=(table.u > 0) & (table.v > 0)), ["u", "v"])
    rows = pd.DataFrame({"u": [0, 1], "v": [1, 0]})
    compiled_exactly(model, rows)
    monkeypatch.setattr(xgboost_trees.np, "nextafter", lambda threshold, toward: threshold)
    with pytest.raises(eh.InputError, match=r"such as \{'u': 1, 'v': 1\}"):
        read_subject(model, rows, 1, features=None)


def stopped_early(library):
    noise = TABLE.assign(y=TABLE.y.where(TABLE.index % 3 > 0, 1 - TABLE.y))
    if library == "xgboost":
        model = xgboost(n_estimators=60, early_stopping_rounds=20, learning_rate=0.5)
        return model.fit(TABLE[NUMBERS], TABLE.y, eval_set=[(noise[NUMBERS], noise.y)], verbose=0)
    sets = [lgb.Dataset(each[NUMBERS], each.y) for each in (TABLE, noise)]
    return lgb.train(
        {"objective": "binary", "verbose": -1, "learning_rate": 0.5, "num_threads": 1},
        sets[0],
        valid_sets=sets[1:],
        callbacks=[lgb.early_stopping(20, verbose=False)],
        keep_training_booster=True,
    )


def test_early_stopping_counts_where_predict_counts_it(tmp_path):
    model = stopped_early("xgboost")
    booster, used = model.get_booster(), model.best_iteration + 1
    assert len(compiled_exactly(model, TABLE).scores[0].roots) == used
    whole = compiled_exactly(
        booster, TABLE, predict=lambda r: booster.predict(xgb.DMatrix(r)) > 0.5
    )
    assert len(whole.scores[0].roots) == used + 20
    model.save_model(tmp_path / "model.json")
    saved = compiled_exactly(eh.load_model(tmp_path / "model.json"), TABLE, predict=model.predict)
    assert len(saved.scores[0].roots) == used

    native = stopped_early("lightgbm")
    compiled = compiled_exactly(native, TABLE, predict=lambda rows: native.predict(rows) > 0.5)
    assert len(compiled.scores[0].roots) == native.best_iteration < native.num_trees()


@pytest.mark.parametrize(
    ("objective", "classes"),
    [("binary:logitraw", 2), ("binary:hinge", 2), ("multi:softmax", 3), ("multi:softprob", 2)],
)
def test_native_xgboost_objectives(objective, classes):
    table = people(classes=classes)
    options = {"num_class": classes} if "multi" in objective else {}
    booster = xgb.train({"objective": objective} | options, xgb.DMatrix(table[NUMBERS], table.y), 4)

    def predict(rows):
        raw = booster.predict(xgb.DMatrix(rows), output_margin=True)
        return raw > 0 if raw.ndim == 1 else raw.argmax(axis=1)

    # Where both classes start from one base score, their scores can tie.
    compiled_exactly(booster, table, predict=predict, undecided=0.05 * ("softprob" in objective))


@each_library
def test_a_booster_fitted_on_an_array_needs_features(make):
    model = make().fit(TABLE[NUMBERS].to_numpy(), TABLE.y)
    for own in (model, model.get_booster() if make is xgboost else model.booster_):
        with pytest.raises(eh.InputError, match="features must list the 2 columns"):
            read_subject(own, TABLE, 1, features=None)
        compiled_exactly(
            own, TABLE, features=NUMBERS, predict=lambda r: model.predict(r.to_numpy())
        )


def test_lightgbm_rounds_an_array_of_integers_to_float32():
    table = pd.DataFrame({"x": 2**25 + np.arange(60) % 6, "y": np.arange(60) % 6 > 0})
    model = lightgbm().fit(table[["x"]].to_numpy(float), table.y)
    compiled_exactly(model, table, features=["x"], predict=lambda r: model.predict(r.to_numpy()))


@each_library
@pytest.mark.parametrize("names", [["shoe size", "sum_of money"], [0, 1]])
def test_names_that_a_booster_respells(make, names):
    table = TABLE.rename(columns=dict(zip(NUMBERS, names, strict=True)))
    model = fitted(make(), table, names)
    assert set(compiled_exactly(model, table[table.columns[::-1]]).columns) == set(names)


def test_names_that_lightgbm_spells_alike_are_not_guessed():
    table = TABLE.assign(**{"a b": TABLE["size"], "a_b": -TABLE["size"]})
    model = fitted(lightgbm(), table, ["a b"])
    with pytest.raises(eh.InputError, match="'a b', 'a_b' apart"):
        read_subject(model, table, 1, features=None)
    assert compiled_exactly(model, table, features=["a b"]).columns == ["a b"]


def test_codes_from_an_encoder_that_the_estimator_takes_as_categories():
    encode = make_column_transformer(
        (OrdinalEncoder(), ["group", "color"]), remainder="passthrough"
    )
    last = HistGradientBoostingClassifier(max_iter=5, categorical_features=[1])
    model = fitted(make_pipeline(encode, last), TABLE)
    compiled_exactly(model, TABLE)


def test_what_gives_scores_and_not_classes_is_an_error():
    rows = TABLE[NUMBERS]
    cases = {
        "raw scores": lightgbm(objective=lambda y, raw: (raw - y, 1 + 0 * y)).fit(rows, TABLE.y),
        "'reg:squarederror'": xgb.train({}, xgb.DMatrix(rows, TABLE.y), 1),
        "'regression'": lgb.train({"verbose": -1}, lgb.Dataset(rows, TABLE.y), 1),
        "is a regressor": xgb.XGBRegressor(n_estimators=1).fit(rows, TABLE.y),
        "several labels": xgboost().fit(rows, np.c_[TABLE.y, 1 - TABLE.y]).get_booster(),
        "XGBClassifier first": xgboost(),
        "LGBMClassifier first": lightgbm(),
    }
    for cause, model in cases.items():
        with pytest.raises(eh.InputError, match=cause):
            read_subject(model, TABLE, 1, features=None)
