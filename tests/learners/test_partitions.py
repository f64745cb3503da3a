import numpy as np
import pandas as pd
import pytest

import evenhand as eh
from tests.learners.stand_ins import Recorder, flags


def parts(table, count=7):
    """What each model is trained on, in order."""
    plan = eh.PartitionEnsemble(Recorder(), count).plan(table.drop(columns="y"), table.y)
    cells = np.column_stack([np.asarray(plan.rows.shown()), plan.recipe.classes[plan.labels]])
    return [repr(cells[sample].tolist()) for sample in plan.samples]


def touched(before, after):
    return sum(old != new for old, new in zip(before, after, strict=True))


def mixed(rows, distinct, seed=0):
    random = np.random.default_rng(seed)
    kind = random.integers(distinct, size=rows)
    words = np.array(["p", "q", None])[kind % 3]
    return pd.DataFrame({"number": kind // 3, "word": words, "y": random.choice(list("abc"), rows)})


@pytest.mark.parametrize("distinct", [3, 12, 1000])
def test_an_added_or_removed_row_touches_one_part(distinct):
    table = mixed(60, distinct)
    before = parts(table)
    for row in range(0, 60, 4):
        assert touched(before, parts(table.drop(index=row))) == 1
        assert touched(before, parts(pd.concat([table.iloc[[row]], table]))) == 1
    stranger = pd.DataFrame({"number": [0.5], "word": ["a"], "y": ["A"]})
    assert touched(before, parts(pd.concat([stranger, table]))) == 1


@pytest.mark.parametrize(("distinct", "most"), [(3, 2), (1000, 1)])
def test_a_new_label_touches_two_parts_only_among_many_copies(distinct, most):
    table = mixed(60, distinct)
    before = parts(table)
    flipped = [table.assign(y=table.y.mask(table.index == row, "a")) for row in range(20)]
    assert max(touched(before, parts(other)) for other in flipped) == most


def test_the_order_of_the_rows_does_not_matter():
    table = mixed(80, 20)
    assert parts(table) == parts(table.sample(frac=1, random_state=0))


def test_every_row_is_in_one_part_and_copies_are_spread():
    table = flags(1000, columns=2)
    plan = eh.PartitionEnsemble(n_estimators=20).plan(table[["x0", "x1"]], table.y)
    assert sorted(np.concatenate(plan.samples)) == list(range(1000))
    assert min(map(len, plan.samples)) > 35


def test_models_get_the_same_type_whatever_the_tables():
    model = eh.PartitionEnsemble(Recorder(), 1).fit(np.eye(2, dtype=np.uint8), [0, 1])
    assert model.members_[0].model.X_.dtype == float


def test_an_empty_part_abstains():
    model = eh.PartitionEnsemble(n_estimators=100).fit([[0], [1], [2]], ["a", "b", "b"])
    assert model.votes([[0]]).tolist() == [[1, 2]]
    assert model.predict_proba([[0]]).sum() == 1
