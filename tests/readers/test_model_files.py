"""Saved boosters and ensembles, as the command reads them."""

import json
import subprocess
import sys

import pandas as pd
import pytest
import skops.io
import xgboost as xgb
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.neural_network import MLPClassifier

import evenhand as eh
from tests.readers.models import (
    HAS_TEMPERATURE,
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

TABLE = people(3)
FILES = ["model.json", "model.ubj", "model.txt"]
BY_GROUP = ["--protected", "group", "--json", "--population", "rows"]


def saved(path, table=None):
    table = categorical(TABLE) if table is None else table
    model = fitted(lightgbm() if path.suffix == ".txt" else xgboost(enable_categorical=True), table)
    getattr(model, "booster_", model).save_model(path)
    return model


def favored(outcome):
    assert outcome.status in (0, 1, 3), outcome.err
    assert all(group["verified"] is not None for group in outcome.json["groups"])
    return sum(group["favored"] for group in outcome.json["groups"])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", FILES)
def test_a_native_file_decides_as_the_model_that_saved_it(tmp_path, name, classes):
    table = categorical(people(classes=classes))
    model = saved(tmp_path / name, table)
    loaded = eh.load_model(tmp_path / name)
    assert list(loaded.classes_) == list(range(classes))
    compiled_exactly(loaded, table, predict=model.predict)


@pytest.mark.parametrize(
    "name", [*(pytest.param(n, marks=RECORDS_CATEGORIES) for n in FILES[:2]), FILES[2]]
)
def test_the_command_takes_a_native_file_and_a_csv(command, tmp_path, name):
    own = saved(tmp_path / name).predict(categorical(TABLE)[INPUTS]).sum()
    TABLE.assign(y=TABLE.y.map({0: "no", 1: "yes"})).to_csv(tmp_path / "rows.csv", index=False)
    start = ["verify", tmp_path / "rows.csv", "--model", tmp_path / name, *BY_GROUP]
    assert favored(command(*start, "--favorable", 1)) == own
    assert "among the classes 0, 1" in command(*start, "--favorable", "yes").err
    named = [*start, "--favorable", "yes", "--label", "y", "--classes"]
    assert favored(command(*named, "no,yes")) == own
    assert "its 2 classes once each" in command(*named, "yes,yes").err


@pytest.mark.parametrize(
    "model",
    [
        lightgbm(),
        pytest.param(xgboost(enable_categorical=True), marks=RECORDS_CATEGORIES),
        ensemble.HistGradientBoostingClassifier(max_iter=8),
    ],
)
def test_a_csv_is_spelled_as_the_booster_learned_it(command, tmp_path, model):
    spaced = TABLE.assign(color=" " + TABLE.color).rename(columns={"size": "shoe size"})
    spaced.to_csv(tmp_path / "rows.csv", index=False)
    table = pd.read_csv(tmp_path / "rows.csv").astype({"color": "category", "group": "category"})
    inputs = ["shoe size", *INPUTS[1:]]
    skops.io.dump(fitted(model, table, inputs), tmp_path / "model")
    options = ["--model", tmp_path / "model", "--favorable", 1, *BY_GROUP]
    outcome = command("verify", tmp_path / "rows.csv", *options)
    assert favored(outcome) == model.predict(table[inputs]).sum()


@pytest.mark.parametrize("name", ["model.json", "model.txt"])
def test_files_as_an_editor_saves_them(tmp_path, name):
    model, text = saved(tmp_path / name), (tmp_path / name).read_text()
    text = json.dumps(json.loads(text), indent=2) if name.endswith("json") else text
    (tmp_path / "edited").write_text(text + "\n\n", encoding="utf-8-sig", newline="\r\n")
    compiled_exactly(eh.load_model(tmp_path / "edited"), categorical(TABLE), predict=model.predict)


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    saved(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    for length in (0, len(data) // 2, len(data) - 9):
        (tmp_path / name).write_bytes(data[:length])
        with pytest.raises(eh.InputError, match="Cannot load the model"):
            eh.load_model(tmp_path / name)


def test_dumps_and_regressors_are_named(tmp_path):
    path, booster = tmp_path / "model.json", fitted(xgboost(), TABLE, NUMBERS).get_booster()
    lightgbms = json.dumps(fitted(lightgbm(), TABLE, NUMBERS).booster_.dump_model())
    regressor = xgb.train({}, xgb.DMatrix(TABLE[NUMBERS], TABLE.y), 1)
    for write, cause in [
        (lambda: booster.dump_model(path), "save_model"),
        (lambda: booster.dump_model(path, dump_format="json"), "save_model"),
        (lambda: path.write_text(lightgbms), "save_model"),
        (lambda: path.write_text('{"a": 1}'), "no XGBoost model"),
        (lambda: regressor.save_model(path), "reg:squarederror"),
    ]:
        write()
        with pytest.raises(eh.InputError, match=cause):
            eh.load_model(path)


@pytest.mark.parametrize(("name", "extra"), [("model.json", "xgboost"), ("model.txt", "lightgbm")])
def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch, name, extra):
    saved(tmp_path / name)
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(eh.InputError, match=rf"evenhand\[{extra}\]"):
        eh.load_model(tmp_path / name)


def test_the_readers_import_no_booster():
    modules = ["subjects", "estimators.model_files", "estimators.thresholds", "estimators.training"]
    imports = "; ".join(f"import evenhand.readers.{name}" for name in modules)
    check = "import sys; sys.exit(bool({'xgboost', 'lightgbm'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", f"{imports}; {check}"], check=True)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesClassifier(2),
        ensemble.GradientBoostingClassifier(n_estimators=2, loss="exponential"),
        ensemble.AdaBoostClassifier(n_estimators=2),
        MLPClassifier(3, max_iter=2),
        FixedThresholdClassifier(xgboost(), threshold=0.3),
        TunedThresholdClassifierCV(lightgbm(), cv=2),
        CalibratedClassifierCV(xgboost(), method="isotonic", ensemble=False, cv=2),
        pytest.param(
            CalibratedClassifierCV(lightgbm(), method="temperature", ensemble=False, cv=2),
            marks=HAS_TEMPERATURE,
        ),
    ],
)
def test_an_ordinary_pipeline_loads_from_skops(tmp_path, estimator):
    model = fitted(prepared(estimator), TABLE)
    skops.io.dump(model, tmp_path / "model.skops")
    loaded = eh.load_model(tmp_path / "model.skops")
    compiled_exactly(loaded, TABLE, predict=model.predict, undecided=0.05)


def test_lightgbms_remarks_stay_out_of_the_report(command, tmp_path, capsys):
    model = fitted(lightgbm(verbose=1, min_data_in_leaf=5), TABLE, NUMBERS)
    capsys.readouterr()
    model.predict(TABLE[NUMBERS])
    assert "[LightGBM]" in capsys.readouterr().out
    skops.io.dump(model, tmp_path / "model")
    TABLE.to_csv(tmp_path / "rows.csv", index=False)
    options = ["--model", tmp_path / "model", "--favorable", 1, *BY_GROUP]
    assert favored(command("verify", tmp_path / "rows.csv", *options))


@pytest.mark.parametrize("kind", ["forest", "boosting"])
def test_fitting_an_ensemble_on_the_spot(command, tmp_path, kind):
    TABLE.assign(town=[f"t{row % 60}" for row in TABLE.index]).to_csv(
        tmp_path / "t.csv", index=False
    )
    options = ["--fit", kind, "--label", "Y", "--favorable", 1, *BY_GROUP]
    assert favored(command("verify", tmp_path / "t.csv", *options))


def test_an_xgboost_file_without_its_categories_takes_no_guess_at_them(tmp_path):
    table = categorical(TABLE).astype({"size": "category"})
    model = saved(tmp_path / "model.json", table)
    older = json.loads((tmp_path / "model.json").read_text())
    older["learner"]["gradient_booster"]["model"].pop("cats", None)
    (tmp_path / "model.json").write_text(json.dumps(older | {"version": [2, 1, 0]}))
    loaded = eh.load_model(tmp_path / "model.json")
    compiled_exactly(loaded, table, predict=model.predict)
    with pytest.raises(eh.InputError, match="does not record the categories of 'size'"):
        eh.verify(loaded, categorical(TABLE), protected="group", favorable=1)
