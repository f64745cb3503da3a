import json

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.ir.certification import UnknownReason
from evenhand.verifiers.trees import certify, search


def people(size, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(12, size=(size, 3)), columns=["a", "b", "c"])
    table["sex"] = random.integers(2, size=size)
    return table.assign(y=(table.eval("a + b / 2 + 2 * sex") + random.normal(0, 3, size) > 9) * 1)


TRAIN, TEST = people(600, 0), people(60, 1)


def run(bias="flip(1%)", depth=2, train=TRAIN, test=TEST, **options):
    learner = DecisionTreeClassifier(max_depth=depth)
    return eh.certify(learner, train, test, label="y", bias=bias, **options)


def verdicts(report):
    return report.to_frame()["verdict"].to_numpy()


@pytest.mark.parametrize(
    "bias", ["flip(1%)", "miss(1%, sex == 1 and y == 0) + fake(3)", "flip(4, y == 0) + miss(2)"]
)
def test_no_witness_for_one_row_overturns_a_certificate_for_another(bias):
    report = run(bias)
    certified, predictions = verdicts(report) == "certified", report.to_frame()["prediction"]
    assert 0.3 < certified.mean() < 1
    assert (verdicts(report) == "unknown").mean() < 0.05
    for position, row in enumerate(json.loads(json.dumps(report.to_dict()))["rows"]):
        if witness := row.get("witness"):
            table = TRAIN.copy()
            for flipped, label in witness.get("flip", []):
                table.loc[flipped, "y"] = label
            table = table.drop(index=witness.get("remove", []))
            table = pd.DataFrame(table.to_dict("records") + witness.get("add", []))
            tree = DecisionTreeClassifier(max_depth=2, random_state=0)
            tree.fit(table.drop(columns="y"), table["y"])
            changed = tree.predict(TEST.drop(columns="y")) != predictions
            assert changed[position]
            assert not changed[certified].any()


def test_results_repeat_whatever_the_number_of_jobs():
    with parallel_config(backend="threading"):
        assert run(n_jobs=2).to_dict() == run().to_dict()


def test_without_refutation_the_certificates_are_the_same():
    alone = verdicts(run(refute=False))
    assert set(alone) == {"certified", "unknown"}
    assert ((alone == "certified") == (verdicts(run()) == "certified")).all()


def test_the_curve_matches_separate_runs():
    report = run("flip(2)", depth=1, radius=True)
    separate = [run(f"flip({n})", depth=1, refute=False).to_dict()["certified"] for n in (1, 9, 40)]
    assert report.curve([1, 9, 40])["certified"].tolist() == separate
    assert len(set(separate)) == 3


def test_a_time_limit_leaves_rows_unknown():
    rows = run(time_limit=0, radius=True).rows
    assert {(row.verdict, row.reason, row.radius) for row in rows} == {
        ("unknown", UnknownReason.TIME.value, -1)
    }


def test_running_out_of_work_leaves_rows_unknown(monkeypatch):
    monkeypatch.setattr(search, "_WORK_PER_NODE", 1e12)
    assert {row.reason for row in run(refute=False).rows} == {UnknownReason.WORK.value}


@pytest.mark.parametrize(("module", "name"), [(search, "AbstractNode"), (certify, "BiasBudget")])
def test_running_out_of_memory_keeps_the_results_so_far(monkeypatch, module, name):
    monkeypatch.setattr(certify, "_SMALLEST_BATCH", len(TEST) / 2)
    full, real, calls = run(depth=1), getattr(module, name), []

    def fails_the_second_time(*arguments):
        calls.append(arguments)
        if len(calls) > 1:
            raise MemoryError
        return real(*arguments)

    monkeypatch.setattr(module, name, fails_the_second_time)
    rows = run(depth=1).rows
    assert sum(row == expected for row, expected in zip(rows, full.rows, strict=True)) == 30
    assert sum(row.reason == UnknownReason.MEMORY.value for row in rows) == 30


@pytest.fixture
def no_walk(monkeypatch):
    monkeypatch.setattr(
        search._AbstractInterpreter,
        "visit",
        lambda walk, _, __, rows: walk.close(rows, UnknownReason.WORK),
    )


@pytest.mark.usefixtures("no_walk")
@pytest.mark.parametrize("bias", ["flip(2)", "miss(2)"])
def test_a_fully_grown_tree_is_refuted_near_its_queries(bias):
    assert (verdicts(run(bias, depth=None, test=TEST[:10])) == "refuted").mean() >= 0.7


@pytest.mark.parametrize("bias", ["flip(12)", "flip(8, sex == 1) + flip(6, y == 0)"])
def test_the_local_search_alone_refutes_most_of_what_can_be(request, monkeypatch, bias):
    refutable = verdicts(run(bias, test=TEST[:30])) == "refuted"
    request.getfixturevalue("no_walk")
    monkeypatch.setattr(certify, "_DEFAULT_ROUNDS", 1)
    report = run(bias, test=TEST[:30])
    assert (verdicts(report) == "refuted").sum() >= 0.8 * refutable.sum() > 5
    assert report.to_dict() == run(bias, test=TEST[:30], n_jobs=1).to_dict()


def test_vary_covers_every_value_of_a_column():
    train = TRAIN.assign(y=TRAIN["y"] * (TRAIN["sex"] | (TRAIN["a"] > 8)))
    report = run("flip(1)", train=train, vary=["sex"])
    each = [run("flip(1)", train=train, test=TEST.assign(sex=sex)).to_frame() for sex in (0, 1)]
    alike = each[0]["prediction"] == each[1]["prediction"]
    both = (each[0]["verdict"] == "certified") & (each[1]["verdict"] == "certified")
    assert (both & ~alike).any()
    assert ((verdicts(report) == "certified") == (both & alike)).all()
    for position in np.flatnonzero(both & ~alike):
        assert report.rows[position].witness.input == {"sex": 1 - TEST["sex"][position]}


@pytest.mark.parametrize(
    "labels",
    [
        TRAIN["y"].astype("Int64"),
        TRAIN["y"].astype("boolean"),
        TRAIN["y"].astype(bool),
        TRAIN["y"].map({0: "no", 1: "yes"}),
        TRAIN["y"].map({0: "no", 1: "yes"}).astype(pd.CategoricalDtype(["yes", "maybe", "no"])),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_spelling(labels):
    bias = "flip(3) + miss(3)"
    report, plain = run(bias, 1, TRAIN.assign(y=labels)), run(bias, 1)
    assert (verdicts(report) == verdicts(plain)).all()
    assert {repr(row.prediction) for row in report.rows} == set(map(repr, labels.tolist()))


@pytest.mark.parametrize("bias", ["miss(1000000000)", "flip(100%)", "fake(100%)"])
def test_a_bias_beyond_the_table_overturns_everything(bias):
    assert set(verdicts(run(bias, 1, TRAIN[:40], TEST[:5]))) == {"refuted"}


def test_one_class_has_nothing_to_change_to():
    assert set(verdicts(run("flip(1) + miss(1)", train=TRAIN.assign(y=1)))) == {"certified"}
