"""A model kind and a solver from outside the package."""

from fractions import Fraction

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evenhand as eh
from evenhand.readers.models import registered

LOANS = eh.loan_applications(300)
REAL = LOANS.assign(income=LOANS["income"] + 0.5)
GROUPS = {"protected": ["sex"], "favorable": True}
CHOICE = "p cnf 3 2\ne 1 0\nr 0.3 2 0\nr 0.6 3 0\n-1 2 0\n1 3 0\n"


@pytest.fixture(autouse=True)
def _no_readers(monkeypatch):
    monkeypatch.setattr(registered, "_READERS", {})


class Notch:
    def predict(self, rows):
        is_notched = (rows["income"] > 50000.61) & (rows["income"] < 50000.62)
        return (rows["income"] > 30000) & ~is_notched & (rows["work"] != "none")


def read_notch(model, limit=30000):
    inner = eh.TreeNode("50000.61 < income < 50000.62", -1, eh.TreeNode("work == 'none'", 0, 1))
    return eh.TreeScore(["income", "work"], [eh.TreeNode(f"income > {limit}", inner, 0)])


class Difference(ClassifierMixin, BaseEstimator):
    def fit(self, rows, labels):
        self.classes_ = np.array([False, True])
        return self

    def predict(self, rows):
        return np.asarray(rows) @ [1.5, -0.7] + 0.1 > 0


def test_registered_trees_get_proofs_that_name_the_trust():
    assert eh.verify(Notch(), REAL, **GROUPS).to_dict()["groups"][0]["verified"] is None
    eh.register_model(Notch, read_notch)
    report = eh.verify(Notch(), REAL, population="rows", **GROUPS).to_dict()
    for group in report["groups"]:
        rate = Notch().predict(REAL[REAL["sex"] == group["group"]["sex"]]).mean()
        assert group["verified"] == pytest.approx([rate, rate])
    assert any("taken on trust" in line for line in report["assumptions"])
    asked = {"never": "income <= 30000", "increasing": ["income"]}
    never, rising = eh.verify_property(Notch(), REAL, favorable=True, **asked).to_dict()[
        "properties"
    ]
    assert (never["verdict"], rising["verdict"]) == ("certified", "refuted")
    assert 50000.61 < rising["witness"][1]["income"] < 50000.62


def test_a_registered_linear_model_compiles_after_steps():
    eh.register_model(Difference, lambda _: eh.LinearScore({"a": 1.5, "b": -0.7}, 0.1))
    model = make_pipeline(StandardScaler(), Difference()).fit(
        REAL[["income", "debt"]], REAL["loan"]
    )
    ways = {"increasing": ["income"], "decreasing": ["debt"]}
    assert eh.verify_property(model, REAL, favorable=True, **ways).verdict == "certified"
    assert eh.verify_property(model, REAL, favorable=False, **ways).verdict == "refuted"


@pytest.mark.parametrize("verb", [eh.verify, eh.verify_property, eh.encode])
def test_a_wrong_reader_is_caught(verb):
    eh.register_model(Notch, lambda model: read_notch(model, limit=33000))
    own = {eh.verify: {"protected": ["sex"]}, eh.verify_property: {"never": "income < 29000"}}
    with pytest.raises(eh.InputError, match="disagrees"):
        verb(Notch(), REAL, favorable=True, **own.get(verb, {}))


def test_a_subclass_with_its_own_predict_is_not_read():
    class Stricter(Notch):
        def predict(self, rows):
            return super().predict(rows) & (rows["income"] != 77777.25)

    eh.register_model(Notch, read_notch)
    report = eh.verify_property(Stricter(), REAL, favorable=True, never="income < 29000")
    assert report.verdict == "unknown"


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (None, "a LinearScore or a TreeScore"),
        (eh.LinearScore({"income": np.nan}), "finite numbers"),
        (eh.TreeScore(["age"], [eh.TreeNode("debt > 3", 1, 0)]), "not among the inputs"),
        (eh.TreeScore(["age"], [eh.TreeNode("age > 3 or debt > 3", 1, 0)]), "tests one column"),
    ],
)
def test_a_bad_description_is_named(score, cause):
    eh.register_model(Notch, lambda _: score)
    with pytest.raises(eh.InputError, match=f"The reader for Notch failed: .*{cause}"):
        eh.verify(Notch(), REAL, **GROUPS)


def by_text(query):
    return eh.solve(query.to_sdimacs()).probability


@pytest.mark.parametrize("groups", ["list", "search"])
def test_a_function_solves_in_place_of_the_engines(groups):
    rules = eh.Rules("income > 40000 or age > 60")
    options = {"protected": ["sex", "region"], "favorable": True, "groups": groups}
    ours, built_in = (
        eh.verify(rules, LOANS, solver=s, **options).to_dict() for s in (by_text, None)
    )
    for metric, own in built_in["metrics"].items():
        assert ours["metrics"][metric]["verified"] == pytest.approx(own["verified"], abs=1e-6)
    assert any("trust the function by_text" in line for line in ours["assumptions"])


@pytest.mark.parametrize(
    ("answer", "bounds"), [(Fraction(1, 4), [0.25, 0.25]), ((0, 1), [0, 1]), (None, [0, 1])]
)
def test_an_answer_is_taken_on_trust(answer, bounds):
    report = eh.solve(CHOICE, solver=lambda _: answer).to_dict()
    assert report["bounds"] == bounds
    assert "trusted" in report["assumptions"][0]


@pytest.mark.parametrize("answer", [1.5, "0.5", float("nan"), (0.7, 0.2)])
def test_an_answer_that_is_no_probability_is_refused(answer):
    with pytest.raises(eh.InputError, match="solver: the function"):
        eh.solve(CHOICE, solver=lambda _: answer)
