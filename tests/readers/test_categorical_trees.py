"""Trees and forests that split on categories themselves, against their own `predict`."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import ensemble
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import evenhand as eh
from evenhand.readers.estimators.training import sign_of_training
from evenhand.readers.models.monotone import coded_columns
from tests.readers.models import (
    INPUTS,
    NUMBERS,
    categorical,
    compiled_exactly,
    fitted,
    people,
    refusal,
)

pytestmark = pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason="Trees take categories from scikit-learn 1.10.",
)

TABLE = people(3)
KINDS = {
    "tree": DecisionTreeClassifier(max_depth=5),
    "pruned tree": DecisionTreeClassifier(ccp_alpha=0.004),
    "extra tree": ExtraTreeClassifier(max_depth=6),
    "forest": ensemble.RandomForestClassifier(7, max_depth=4),
    "extra trees": ensemble.ExtraTreesClassifier(7, max_depth=4),
}


def trained(kind, categories, table=TABLE, inputs=INPUTS):
    return fitted(clone(KINDS[kind]).set_params(categorical_features=categories), table, inputs)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_decides_as_predict_does(kind):
    # It meets a size and a color that it never saw.
    seen = TABLE[(TABLE["size"] != 1) & (TABLE.color != "red")]
    compiled_exactly(trained(kind, ["size", "color", "group"], seen), TABLE)
    compiled_exactly(trained(kind, "from_dtype", categorical(TABLE)), TABLE, 0)


@pytest.mark.parametrize("kind", KINDS)
def test_training_rows_are_told_from_fresh_ones(kind):
    model = trained(kind, ["size", "color", "group"])
    assert "fill the leaves" in sign_of_training(model, TABLE[INPUTS])
    assert sign_of_training(model, people(4)[INPUTS]) is None


def test_numbers_that_are_categories_have_no_order():
    assert coded_columns(trained("forest", ["size"], inputs=NUMBERS), TABLE[NUMBERS]) == {"size"}


def test_a_saved_model_judges_a_csv(tmp_path):
    table = TABLE.dropna().replace({"NA": "gray"})
    model = trained("forest", ["size", "color", "group"], table)
    skops.io.dump(model, tmp_path / "model.skops")
    table.to_csv(tmp_path / "rows.csv", index=False)
    options = {"protected": "group", "favorable": 1}
    saved = eh.verify(eh.load_model(tmp_path / "model.skops"), tmp_path / "rows.csv", **options)
    assert saved.to_dict()["groups"] == eh.verify(model, table, **options).to_dict()["groups"]


def test_trees_that_each_number_the_categories_are_refused():
    table = TABLE.dropna()
    tree = DecisionTreeClassifier(max_depth=2, categorical_features=[0])
    model = fitted(ensemble.AdaBoostClassifier(tree, n_estimators=3), table, NUMBERS)
    assert "categorical_features" in refusal(model, table)
    assert sign_of_training(model, people(4).dropna()[NUMBERS]) is None


def test_random_splits_of_very_many_categories_are_refused():
    table = pd.DataFrame({"code": np.arange(1025), "y": np.arange(1025) % 2})
    assert "1,025 categories" in refusal(trained("extra tree", [0], table, ["code"]), table)


@pytest.mark.parametrize("categories", [["size"], "from_dtype"])
def test_the_certifier_refuses_them(categories):
    table = TABLE.dropna()[[*NUMBERS, "y"]].astype({"size": "category"})
    tree = DecisionTreeClassifier(max_depth=2, categorical_features=categories)
    with pytest.raises(eh.InputError, match="categorical_features"):
        eh.certify(tree, table, table.head(3), label="y", bias="flip(1)")


@pytest.mark.parametrize("seed", range(8))
def test_individual_verdicts_match_brute_force(seed):
    random = np.random.default_rng(seed)
    values = {"code": np.arange(9), "group": ["a", "b"], "step": np.arange(4)}
    grid = pd.MultiIndex.from_product(values.values(), names=values).to_frame(index=False)
    # Group matters at one code, which lies between others and is in the table for odd seeds only.
    favored = np.where(grid.code == 4, grid.group == "a", random.random(9)[grid.code] < 0.5)
    table = pd.concat([grid.assign(y=favored * 1)] * 4, ignore_index=True)
    kind = ["tree", "forest"][seed // 4]
    model = trained(kind, ["code", "group"], table, list(values))
    judged = grid if seed % 2 else grid[grid.code != 4]
    decided = grid.assign(y=model.predict(grid))
    is_fair = (decided.groupby(["code", "step"]).y.nunique() == 1).all()
    report = eh.verify_individual(model, judged, protected=["group"])
    assert report.verdict == ("certified" if is_fair else "refuted")
