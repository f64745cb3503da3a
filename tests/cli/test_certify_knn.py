import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

import evenhand as eh


@pytest.fixture
def knn(command, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": random.uniform(18, 70, 110).round(3),
            "debt": random.uniform(0, 9, 110).round(3),
            "sex": random.choice(["F", "M"], 110),
        }
    )
    table["hired"] = np.where(table.age + random.normal(0, 4, 110) > 45, "yes", "no")
    paths = tmp_path / "train.csv", tmp_path / "test.csv"
    table[:100].to_csv(paths[0], index=False)
    table[100:].to_csv(paths[1], index=False)

    def run(*options):
        return command("certify", "knn", *paths, "--label", "hired", *options)

    run.paths = paths
    return run


def test_the_three_notions_are_reported_by_group(knn, tmp_path):
    options = ["--bias", "flip(1) + fake(1)", "--vary", "sex", "--tolerance", "age=2,debt=1%"]
    page = tmp_path / "report.html"
    outcome = knn(*options, "-k", 9, "--protected", "sex", "--json", "--html", page)
    report = outcome.json
    assert outcome.status == 0
    assert 0 < report["certified"] < 1
    assert report["tolerance"] == {"age": 2, "debt": pytest.approx(0.09, abs=0.005)}
    assert [group["group"] for group in report["groups"]] == [{"sex": "F"}, {"sex": "M"}]
    assert "9-nearest-neighbor" in page.read_text()


def test_several_ks_are_cross_validated_as_in_the_library(knn):
    options = ["--features", "age,debt", "--scaler", "none", "--metric", "manhattan", "--json"]
    search = ["-k", "3,9,15", "--folds", 4, "--no-stratified", "--scoring", "balanced_accuracy"]
    report = knn("--bias", "flip(1)", *options, *search).json
    grid = {"n_neighbors": [3, 9, 15]}
    learner = GridSearchCV(
        KNeighborsClassifier(p=1), grid, cv=KFold(4), scoring="balanced_accuracy"
    )
    same = eh.certify(learner, *knn.paths, label="hired", bias="flip(1)", features=["age", "debt"])
    assert report["details"] == same.to_dict()["details"]
    assert report["rows"] == same.to_dict()["rows"]


def test_the_exit_status_follows_the_requirement(knn):
    assert knn("--bias", "flip(1)", "--require", 0.5).status == 0
    assert knn("--bias", "flip(3)", "--require", 0.5).status == 1
    assert knn("--bias", "flip(3)", "--require", 0.5, "--no-refute").status == 3


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["-k", "3,x"], "'3,x'"),
        (["-k", "3,5", "--folds", 1], "--folds"),
        (["--tolerance", "age"], "column=value"),
        (["--tolerance", "sex=1"], "'sex'"),
        (["--features", "agee"], "'age'"),
    ],
)
def test_bad_input_gets_one_line(knn, options, named):
    outcome = knn("--bias", "flip(1)", *options)
    assert outcome.status == 2
    assert named in outcome.err
    assert outcome.err.count("\n") == 1
