"""How long `verify` works on an ensemble, and what it loads to do so."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier

import evenhand as eh
from evenhand.solvers.ensembles import splitting


@pytest.fixture(scope="module")
def verify():
    train, fresh = eh.loan_applications(1000, 0), eh.loan_applications(2000, 1)
    model = RandomForestClassifier(20, max_depth=5, random_state=0)
    model.fit(train[["age", "income", "debt"]], train["loan"])

    def bounds(**options):
        report = eh.verify(model, fresh, protected=["sex"], favorable="approved", **options)
        return np.array([group["verified"] for group in report.to_dict()["groups"]])

    return bounds


@pytest.mark.parametrize(
    "options", [{"max_width": 0.001}, {"max_width": 0.001, "n_jobs": 2}, {"time_limit": 600}]
)
def test_a_width_or_a_time_limit_lifts_the_fixed_work(verify, options, monkeypatch):
    monkeypatch.setattr(splitting, "FIXED_WORK", 2e7)
    fixed, refined, exact = verify(), verify(**options), verify(max_width=0)
    assert np.array_equal(fixed, verify())
    assert np.ptp(fixed, axis=1).min() > 0.005
    assert np.ptp(refined, axis=1).max() <= options.get("max_width", 0.005)
    assert np.ptp(exact, axis=1).max() == 0
    for bounds in (fixed, refined):
        assert (np.abs(exact[:, 0] - exact[:, 0].clip(*bounds.T)) < 1e-10).all()


def test_the_default_call_loads_no_compiler():
    program = """
import sys, evenhand as eh
from sklearn.ensemble import RandomForestClassifier
rows = eh.loan_applications(600)
model = RandomForestClassifier(10, max_depth=4).fit(rows[["age", "income", "debt"]], rows["loan"])
report = eh.verify(model, rows, protected=["sex"], favorable="approved")
print(report.to_dict()["compiled"], "numba" in sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert run.stdout.split() == ["True", "False"]


def test_a_shift_spends_nothing_on_estimates_of_today(monkeypatch):
    monkeypatch.setattr(splitting, "FIXED_WORK", 1)
    rows = eh.loan_applications(600)
    model = RandomForestClassifier(10, max_depth=4, random_state=0)
    model.fit(rows[["age", "income", "debt"]], rows["loan"])
    for shift in (None, "reweight(1.1)"):
        report = eh.verify(model, rows, protected=["sex"], favorable="approved", shift=shift)
        assert all(bool(each.rate.draws) == (shift is None) for each in report.result.groups)
