import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from tests.learners.stand_ins import flags


@pytest.fixture
def bagflip(command, tmp_path):
    for name, table in {"train": flags(1500), "test": flags(20, seed=1)}.items():
        table = table.assign(age=20 + 30 * table.x0, sex=np.where(table.x1, "F", "M"))
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = tmp_path / "train.csv", tmp_path / "test.csv"
    return lambda options, *more: command(
        "certify", "bagflip", *files, "--label", "y", *options.split(), *more
    )


def test_equals_the_library(bagflip, tmp_path):
    outcome = bagflip(
        "--bias backdoor(2) --models 60 --bag-size 20 --keep 0.6 --features x0,x1,x2,x3,x4,x5 "
        "--protected sex --confidence 0.9 --seed 3 --json --html",
        tmp_path / "report.html",
    )
    model = eh.BagFlip(DecisionTreeClassifier(max_depth=6), 60, bag_size=20, keep=0.6)
    options = {"label": "y", "bias": "backdoor(2)", "confidence": 0.9, "random_state": 3}
    expected = eh.certify(model, flags(1500), flags(20, seed=1), **options).to_dict()
    assert (outcome.status, outcome.json["rows"]) == (0, expected["rows"])
    assert [group["group"] for group in outcome.json["groups"]] == [{"sex": "F"}, {"sex": "M"}]
    assert "smooth_input=True" in (tmp_path / "report.html").read_text()


def test_declared_values(bagflip):
    declared = "--bins age=30:40 --categories sex=F:M --classes 0:1:2:3 --models 3 --json"
    assert bagflip(f"--bias poison(1) {declared}").json["details"]["categories"] == 3
    assert bagflip(f"--bias flip(1) --smooth labels {declared}").json["details"]["categories"] == 4
    everywhere = "--bias poison(1) --bins 0.5 --categories sex=F:M --models 3 --json"
    assert bagflip(everywhere).json["details"]["categories"] == 2


def test_partitions_and_the_exit_status(bagflip, tmp_path):
    options = "--partitions 5 --base logistic --require 0.8 --checkpoint"
    passed = bagflip(options, tmp_path / "votes", "--bias", "miss(1)")
    assert (passed.status, "partition ensemble" in " ".join(passed.out.split())) == (0, True)
    assert bagflip(options, tmp_path / "votes", "--bias", "miss(3)").status == 3
    assert len(list((tmp_path / "votes").glob("*/*"))) == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--bias miss(1)", "--partitions"),
        ("--bias flip(1) --partitions 5 --bag-size 9", "--bag-size is a setting of BagFlip"),
        ("--bias poison(1) --base forst", "Did you mean 'forest'"),
        ("--bias poison(1) --bins age=old", "'old'"),
        ("--bias poison(1) --categories sex=F:X", "'sex' holds 'M'"),
        ("--bias poison(1) --categories age=young:old", "'age' must hold numbers"),
        ("--bias poison(1) --classes 0:one", "'one'"),
        ("--bias poison(1) --features y,x0", "not the label"),
        ("", "give a bias"),
    ],
)
def test_bad_input(bagflip, options, message):
    outcome = bagflip(options)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_bins_and_categories_find_columns_in_another_letter_case(bagflip):
    outcome = bagflip("--bias poison(1) --bins AGE=30:40 --categories Sex=F:M --models 3 --json")
    assert (outcome.status, outcome.json["details"]["categories"]) == (0, 3)
