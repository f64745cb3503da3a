"""A checkpoint serves only the code that made it."""

import sys
from types import ModuleType

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.learners.baselines import KINDS, with_preparation
from evenhand.learners.source_code import code_of
from tests.learners.stand_ins import flags

TABLE = flags(40, columns=2)
SOURCE = """
import functools
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

SHIFT = 1

@functools.cache
def factor():
    return 2

def stretch(rows, power=3):
    return rows**power * factor() + SHIFT

class Base(ClassifierMixin, BaseEstimator):
    label = 0

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

class Own(Base):
    def predict(self, X):
        return np.full(len(X), max(self.label, 0))
"""


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Trains with the given source, and counts the checkpoints so far."""

    def train(source):
        module = ModuleType("users_code")
        monkeypatch.setitem(sys.modules, "users_code", module)
        exec(source, vars(module))
        estimator = make_pipeline(FunctionTransformer(module.stretch), module.Own())
        eh.PartitionEnsemble(estimator, 2, checkpoint=tmp_path).fit(TABLE[["x0"]], TABLE["y"])
        return len(list(tmp_path.iterdir()))

    return train


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SHIFT = 1", "SHIFT = 5"),
        ("return 2", "return 4"),
        ("power=3", "power=1"),
        ("+ SHIFT", "- SHIFT"),
        ("label = 0", "label = 1"),
        ("np.unique", "np.sort"),
        ("max(", "min("),
    ],
)
def test_other_code_gets_another_checkpoint(folders, old, new):
    assert folders(SOURCE) == folders("# Only a comment.\n" + SOURCE) == 1
    assert folders(SOURCE.replace(old, new)) == 2


def test_a_library_is_known_by_its_version(monkeypatch):
    before = code_of(FunctionTransformer(pytest.approx))
    monkeypatch.setattr(sys.modules["_pytest"], "__version__", "99")
    assert code_of(FunctionTransformer(pytest.approx)) != before


def test_scikit_learn_adds_nothing_to_the_key_of_earlier_checkpoints():
    steps = make_column_transformer((FunctionTransformer(np.log1p), TABLE.columns))
    assert not code_of(make_pipeline(steps, DecisionTreeClassifier()))
    for kind in KINDS.keys() - {"rules"}:
        assert not code_of(with_preparation(KINDS[kind](0), TABLE))
