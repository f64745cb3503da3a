"""The bound on a weighted sum of favored rows, against retraining on every allowed change."""

import numpy as np
import pytest

from evenhand.support.clock import NEVER
from evenhand.verifiers.trees import certify_tree
from tests.verifiers.trees.oracle import Case
from tests.verifiers.trees.test_soundness import BIASES, OPTIONS


def check(number, option):
    terms, shape = BIASES[number]
    case = Case.random([number, option], terms, **shape, **OPTIONS[option])
    rows, random = np.arange(len(case.queries)), np.random.default_rng(number)
    joint = certify_tree(case.certify(refute=False).task).joint(
        lambda own: np.equal(own, 1), rows, NEVER
    )
    favored = np.array([case.predict(table, 0) == 1 for table in case.tables()])
    # The last weights pick out the very decisions of some table.
    some = np.unique(favored, axis=0)[:12]
    for weights in [*random.normal(size=(6, len(rows))), *(2.0 * some - 1)]:
        assert joint.most(weights)[0] >= (favored @ weights).max() - 1e-9


@pytest.mark.parametrize(("number", "option"), [(0, 4), (2, 5), (5, 3), (10, 0), (12, 1)])
def test_no_table_beats_the_bound(number, option):
    check(number, option)
