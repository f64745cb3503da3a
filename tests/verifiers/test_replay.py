import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from evenhand.ir.certification import Task, Witness
from evenhand.readers.languages.bias import read_bias
from evenhand.verifiers.common.replay import changed_table, confirms, within_bias

TRAIN = pd.DataFrame({"x": [0, 1, 2, 3], "group": list("aabb"), "y": [0, 0, 1, 1]})


def task_for(bias, train=TRAIN, **options):
    test, parsed = pd.DataFrame({"x": [0, 3]}), read_bias(bias, train, "y")
    return Task(DecisionTreeClassifier(random_state=0), train, test, ("x",), "y", parsed, **options)


@pytest.mark.parametrize(
    ("bias", "witness", "allowed"),
    [
        ("flip(1)", Witness(flip=((0, 1),)), True),
        ("flip(1)", Witness(flip=((0, 1), (1, 1))), False),
        ("flip(1)", Witness(flip=((0, 7),)), False),
        ("flip(1)", Witness(flip=((-1, 0),)), False),
        ("flip(1)", Witness(remove=(0,)), False),
        ("fake(2)", Witness(remove=(0, 0)), False),
        ("fake(2)", Witness(remove=(4,)), False),
        ("flip(1, y == 1)", Witness(flip=((0, 1),)), False),
        ("flip(1) + flip(1, x == 0)", Witness(flip=((0, 1), (1, 1))), True),
        ("flip(1) + flip(1, x == 0)", Witness(flip=((2, 0), (1, 1))), False),
        ("fake(1, y == 1) + flip(1)", Witness(flip=((0, 1),), remove=(0,)), True),
        ("miss(1)", Witness(add=({"x": 0.5, "y": 1},)), True),
        ("miss(1)", Witness(add=({"y": 1},)), False),
        ("miss(1, group == 'a')", Witness(add=({"x": 0, "y": 1},)), False),
        ("miss(1, group == 'a')", Witness(add=({"x": 0, "y": 1, "group": "b"},)), False),
        ("miss(1, group == 'a')", Witness(add=({"x": 0, "y": 1, "group": "a"},)), True),
    ],
)
def test_a_witness_must_stay_within_the_bias(bias, witness, allowed):
    assert within_bias(task_for(bias), witness) is allowed


def test_retraining_decides_which_rows_are_refuted():
    witness = Witness(flip=((0, 1),))
    assert confirms(task_for("flip(1)"), witness, [0, 1], [0, 1]).tolist() == [True, False]
    assert not confirms(task_for("flip(0)"), witness, [0, 1], [0, 1]).any()


@pytest.mark.parametrize(
    ("options", "refuted"),
    [({}, False), ({"vary": ("x",)}, True), ({"tolerance": {"x": 2}}, True)],
)
def test_a_changed_input_must_be_allowed(options, refuted):
    assert confirms(task_for(None, **options), Witness(input={"x": 2}), [0], [0])[0] == refuted


@pytest.mark.parametrize("dtype", ["category", "boolean", "bool", "string", "object"])
def test_changes_keep_the_dtypes(dtype):
    train = TRAIN.astype({"y": dtype, "group": "category"})
    last = train["y"].iloc[-1]
    witness = Witness(((0, last),), (1,), ({"x": 0.5, "group": "a", "y": last},))
    table = changed_table(task_for(None, train), witness)
    assert table["x"].tolist() == [0, 2, 3, 0.5]
    assert table["y"].tolist() == [last] * 4
    assert table.dtypes[["y", "group"]].equals(train.dtypes[["y", "group"]])
    assert train["y"].iloc[0] != last
