"""What a later scikit-learn may add is refused by every certifier."""

from inspect import Parameter, signature

import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from tests.readers.models import NUMBERS, people

TABLE = people(rows=60).dropna()[[*NUMBERS, "y"]]
LEARNERS = [
    DecisionTreeClassifier(max_depth=1),
    KNeighborsClassifier(3),
    eh.PartitionEnsemble(DecisionTreeClassifier(), n_estimators=3),
]


def certify(learner):
    return eh.certify(learner, TABLE, TABLE.head(2), label="y", bias="flip(1)")


def add_option(monkeypatch, kind):
    """As a release would, that gives the class the option `novel=False`."""
    original, old = kind.__init__, signature(kind.__init__)

    def init(self, *arguments, novel=False, **options):
        original(self, *arguments, **options)
        self.novel = novel

    novel = Parameter("novel", Parameter.KEYWORD_ONLY, default=False)
    init.__signature__ = old.replace(parameters=[*old.parameters.values(), novel])
    monkeypatch.setattr(kind, "__init__", init)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_new_option_of_a_step_must_be_at_its_default(monkeypatch, learner):
    def behind(step):
        return make_pipeline(make_column_transformer((step, NUMBERS)), learner)

    add_option(monkeypatch, Binarizer)
    assert len(certify(behind(Binarizer())).to_frame()) == 2
    with pytest.raises(eh.InputError, match="Binarizer's option novel=True"):
        certify(behind(Binarizer(novel=True)))


def test_a_new_option_of_a_learner_or_a_search_must_be_at_its_default(monkeypatch):
    for kind in (DecisionTreeClassifier, KNeighborsClassifier, GridSearchCV):
        add_option(monkeypatch, kind)
    for learner in (
        DecisionTreeClassifier(novel=True),
        KNeighborsClassifier(novel=True),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, novel=True),
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3], "novel": [True]}),
    ):
        with pytest.raises(eh.InputError, match="option novel=True"):
            certify(learner)


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_new_step_is_not_taken_to_ignore_the_labels(learner):
    novel = type("NovelEncoder", (Binarizer,), {"__module__": Binarizer.__module__})
    with pytest.raises(eh.InputError, match="The step NovelEncoder"):
        certify(make_pipeline(novel(), learner))
