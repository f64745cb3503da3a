"""The proved share for a network with too many inputs to list, against `predict` on them all."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.neural_network import MLPClassifier

import evenhand as eh
from evenhand.solvers.ensembles import splitting

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(("dtype", "width"), [(np.float64, 1e-4), (np.float32, 1e-3)])
def test_a_time_limit_lifts_the_fixed_work(monkeypatch, dtype, width):
    monkeypatch.setattr(splitting, "FIXED_WORK", 1e7)
    random, values = np.random.default_rng(0), np.linspace(-1, 1, 50, dtype=dtype)
    rows = pd.DataFrame({name: random.permutation(values) for name in "uvw"})
    table = pd.concat([rows.assign(s=dtype(value)) for value in range(3)], ignore_index=True)
    model = MLPClassifier((6, 4), learning_rate_init=0.05, max_iter=30, random_state=0)
    model.fit(table, table.u * table.v + table.w + 0.2 * table.s > 0.2)
    assert model.coefs_[0].dtype == dtype
    inputs = pd.DataFrame(product(values, repeat=3), columns=list("uvw"))
    decisions = np.array([model.predict(inputs.assign(s=dtype(value))) for value in range(3)])
    share = (decisions != decisions[0]).any(axis=0).mean()

    options = {"protected": "s", "population": "independent", "favorable": False}
    fixed, timed = (
        eh.verify_individual(model, table, **options, **more).to_dict()["share"]["verified"]
        for more in ({}, {"time_limit": 60.0})
    )
    for lower, upper in (fixed, timed):
        assert lower - 1e-9 <= share <= upper + 1e-9
    assert np.ptp(timed) <= width < 0.01 < min(share, np.ptp(fixed))
