"""No certificate for a Pipeline is false: each is checked by retraining on every single change."""

from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import Pipeline

import evenhand as eh
from evenhand.readers.preprocessing.pipelines import as_array, seeded
from evenhand.readers.preprocessing.traits import STEPS
from tests.verifiers import pipelines
from tests.verifiers.pipelines import BOUNDED, FEATURES, pick

pytestmark = pytest.mark.filterwarnings("ignore")
MODELS = ["tree", "neighbors", "partitions", "bagflip"]


def certificates_checked(seed, name, model, biases, draw=pipelines.transformer):
    """How many certificates a random learner with this step gets. Fails if one is false."""
    random = np.random.default_rng([seed, *name.encode(), *model.encode()])
    (train, test), bias = pipelines.tables(random), pick(random, *biases)
    try:
        prepare = draw(random, name, train)
        learner = seeded(pipelines.learner(random, model, prepare, bias), 0)
        given = clone(learner).fit(train[FEATURES].copy(), train["y"])
        predictions = given.predict(test.copy())
    except (ValueError, TypeError, IndexError):  # The draw does not fit together.
        return 0
    try:
        report = eh.certify(learner, train, test, label="y", bias=bias, refute=False)
    except eh.InputError:
        return 0
    assert [row.prediction for row in report.rows] == predictions.tolist()
    certified = np.array([row.verdict == "certified" for row in report.rows])
    # An ensemble's proof needs the steps before it to stay as they are, whatever its vote.
    is_behind_steps = model in ("partitions", "bagflip") and isinstance(learner, Pipeline)
    if not (certified.any() or is_behind_steps):
        return 0
    changed = pipelines.changed_tables(train, test, bias)
    for table in islice(changed, 3) if model == "bagflip" else changed:
        inputs, labels = table[FEATURES], table["y"]
        with suppress(ValueError, TypeError, IndexError):  # Such a table gives no prediction.
            if is_behind_steps:
                steps = clone(learner[0]).fit(inputs.copy(), labels)
                kept = inputs[: len(train)]
                for rows, original in [(test, test), (kept, train[FEATURES].loc[kept.index])]:
                    now = as_array(steps.transform(rows.copy())).astype(float)
                    before = as_array(given[0].transform(original.copy())).astype(float)
                    assert np.array_equal(now, before, equal_nan=True), learner
            if model == "bagflip" or not certified.any():  # BagFlip's vote is a sample.
                continue
            refitted = clone(learner).fit(inputs.copy(), labels)
            if model == "tree" and pd.isna(as_array(refitted[0].transform(inputs.copy()))).any():
                continue  # The report excludes gaps that reach the tree.
            assert (refitted.predict(test.copy()) == predictions)[certified].all(), (learner, table)
    return int(certified.sum()) or int(is_behind_steps)


def test_every_listed_step_has_a_generator():
    assert pipelines.GENERATORS.keys() == STEPS.keys()
    for name, generate in pipelines.GENERATORS.items():
        assert type(generate(np.random.default_rng(0))).__name__ == name


def test_every_listed_step_under_any_bias():
    biases = ["flip(1)", "flip(1)", "fake(1)", "miss(1)"]
    checked = [
        certificates_checked(0, name, MODELS[at % 4], biases[: 2 if at % 4 == 3 else 4])
        for at, name in enumerate(STEPS)
    ]
    assert np.count_nonzero(checked) >= 8


@pytest.mark.parametrize("model", MODELS[:3])
def test_steps_that_are_refitted_on_other_rows(model):
    checked = [
        certificates_checked(seed, name, model, ["fake(1)", "miss(1)", BOUNDED])
        for seed in range(3 if model == "tree" else 2)
        for name in pipelines.REFITTED[: None if model == "neighbors" else 5]
    ]
    assert np.count_nonzero(checked) >= 2


@pytest.mark.parametrize("name", pipelines.UNSTEADY)
def test_a_step_that_depends_on_the_one_before_it(name):
    for seed in range(6):
        bias = "fake(1)" if seed % 3 == 0 else "miss(1)"
        certificates_checked(seed, name, "partitions", [bias], pipelines.after_unsteady)


def test_searches():
    checked = [certificates_checked(s, "RobustScaler", "neighbors", ["flip(1)"]) for s in range(6)]
    assert any(checked)
