"""A newer scikit-learn is tested before a proof rests on it, and another one's files get advice."""

import joblib
import numpy as np
import pytest
import sklearn
import skops.io
from sklearn import decomposition, feature_selection, impute, preprocessing
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.readers import releases
from evenhand.readers.preprocessing.step_checks import step_mismatch
from evenhand.readers.preprocessing.traits import STEPS
from tests.readers.models import NUMBERS, people

TABLE = people(rows=60).dropna()[[*NUMBERS, "y"]]
STEP_CLASSES = [
    kind
    for module in (decomposition, feature_selection, impute, preprocessing)
    for name, kind in vars(module).items()
    if name in STEPS
]
LEARNERS = [DecisionTreeClassifier, KNeighborsClassifier, LogisticRegression, RidgeClassifier]


@pytest.fixture
def newer(monkeypatch):
    monkeypatch.setattr(releases, "NEWEST", (1, 0))
    releases._tried.cache_clear()
    yield
    releases._tried.cache_clear()


def certify(learner):
    return eh.certify(learner, TABLE, TABLE.head(1), label="y", bias="flip(1)", refute=False)


def fit_with(monkeypatch, kind, **options):
    """As a release would, in which the class acts as if it had these options."""
    original = kind.fit

    def fit(self, *arguments, **others):
        return original(self.set_params(**options), *arguments, **others)

    monkeypatch.setattr(kind, "fit", fit)


@pytest.mark.parametrize("kind", STEP_CLASSES)
def test_each_step_has_its_traits(newer, kind):
    assert releases._tried(kind, step_mismatch) is None


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_newer_release_that_acts_alike_is_accepted(newer, kind):
    assert len(certify(make_pipeline(preprocessing.StandardScaler(), kind())).to_frame()) == 1


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        (DecisionTreeClassifier, {"max_features": 1}, "best split"),
        (DecisionTreeClassifier, {"min_impurity_decrease": 0.02}, "stopped before"),
        (DecisionTreeClassifier, {"class_weight": "balanced"}, "best split"),
        (KNeighborsClassifier, {"weights": "distance"}, "vote equally"),
        (KNeighborsClassifier, {"metric": "chebyshev"}, "vote equally"),
        (GridSearchCV, {"scoring": "balanced_accuracy"}, "mean accuracy"),
        (RidgeClassifier, {"alpha": 3.1}, "least squares"),
        (RidgeClassifier, {"gone": 1}, "failed with ValueError"),
        (LogisticRegression, {"C": 0.55}, "gradient"),
        (LogisticRegression, {"tol": 1e-2}, "gradient"),
        (preprocessing.StandardScaler, {"with_std": False}, "another spread"),
        (preprocessing.RobustScaler, {"quantile_range": (10, 90)}, "another spread"),
        (preprocessing.OneHotEncoder, {"drop": "first"}, "one flag for each"),
        (preprocessing.OrdinalEncoder, {"max_categories": 2}, "in their order"),
        (impute.SimpleImputer, {"strategy": "mean"}, "its constant"),
    ],
)
def test_a_newer_release_that_fits_otherwise_is_refused(newer, monkeypatch, kind, options, words):
    fit_with(monkeypatch, kind, **options)
    learner = kind() if kind in LEARNERS else KNeighborsClassifier()
    if kind in STEP_CLASSES:
        learner = make_pipeline(kind(), DecisionTreeClassifier())
    with pytest.raises(eh.InputError, match=f"in a test fit, .*{words}.*Upgrade Evenhand"):
        certify(learner)


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (lambda self, rows: rows + self.labels_[0, 1], "read the labels"),
        (lambda self, rows: rows - self.mean_, "learned from the rows"),
        (lambda self, rows: rows - rows.mean(axis=0), "depended on the other rows"),
        (lambda self, rows: rows[:, ::-1], "other columns"),
        (lambda self, rows: -rows, "order of numbers"),
    ],
)
def test_a_step_that_lost_a_trait_is_found(monkeypatch, transform, words):
    def fit(self, rows, labels=(0, 0)):
        self.mean_, self.labels_ = rows.mean(), np.atleast_2d(labels) * ("labels" in words)
        return self

    monkeypatch.setattr(preprocessing.Binarizer, "fit", fit)
    monkeypatch.setattr(preprocessing.Binarizer, "transform", transform)
    assert words in step_mismatch(preprocessing.Binarizer)


def test_a_release_that_was_checked_is_not_tested(monkeypatch):
    for version in ("1.6.0", "1.10.3"):
        monkeypatch.setattr(sklearn, "__version__", version)
        releases.require_as_assumed(int, lambda kind: "it differed")
    monkeypatch.setattr(sklearn, "__version__", "99.0rc1")
    with pytest.raises(eh.InputError, match="it differed"):
        releases.require_as_assumed(int, lambda kind: "it differed")


class Removed(DecisionTreeClassifier):
    """A class that only the other release has."""


@pytest.mark.parametrize(
    ("version", "advice"), [("1.5.2", "export it to ONNX"), ("9.1.0rc1", "scikit-learn==9.1.0rc1'")]
)
@pytest.mark.parametrize("name", ["model.skops", "model.joblib", "model.joblib.z", "model.gz"])
def test_another_releases_file_gets_advice_though_it_cannot_load(
    tmp_path, monkeypatch, name, version, advice
):
    model = make_pipeline(preprocessing.StandardScaler(), Removed())
    with monkeypatch.context() as then:
        then.setattr(sklearn.base, "__version__", version)
        (skops.io if name.endswith("skops") else joblib).dump(model, tmp_path / name)
    monkeypatch.delitem(globals(), "Removed")
    with pytest.raises(eh.InputError, match=f"saved with scikit-learn {version}.*{advice}"):
        eh.load_model(tmp_path / name, allow_pickle=True)
