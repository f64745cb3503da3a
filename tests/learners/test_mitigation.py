import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation

TRAIN, FRESH = eh.loan_applications(6000), eh.loan_applications(6000, random_state=1)
X, Y = TRAIN.drop(columns="loan"), TRAIN.loan
PLAIN = with_preparation(LogisticRegression(), X)


def verified(model):
    return eh.verify(clone(model).fit(X, Y), FRESH, protected=["sex"], favorable="approved")


@pytest.mark.parametrize("method", [eh.Reweighing, eh.OptimizedPreprocessing])
def test_mitigated_models_are_fairer_and_still_get_a_proof(method):
    mitigated = method(PLAIN, ["sex"])
    change = eh.before_after(verified(PLAIN), verified(mitigated)).to_dict()
    ratio = change["metrics"]["disparate_impact"]
    assert ratio["before"]["verified"][1] < 0.68 < 0.75 < ratio["after"]["verified"][0]
    assert cross_val_score(mitigated, X, Y, cv=2).min() > 0.78


def test_weights_make_label_and_group_independent():
    weights = eh.Reweighing(PLAIN, ["sex", "region"]).weights(X, Y)
    for _, rows in X.groupby(["sex", "region"]).indices.items():
        rate = np.average(Y[rows] == "approved", weights=weights[rows])
        assert rate == pytest.approx((Y == "approved").mean())
    with pytest.raises(eh.InputError, match="KNeighborsClassifier takes no weights"):
        eh.Reweighing(KNeighborsClassifier(), ["sex"]).fit(X, Y)


def test_the_repair_meets_its_constraints_and_keeps_the_distribution():
    before = X.copy()
    step = eh.OptimizedPreprocessing(PLAIN, ["sex"], columns=["work", "income"], max_distortion=0.6)
    rows, labels = step.fit_resample(X, Y)
    rates = (labels == "approved").groupby(X.sex).mean()
    assert rates.min() / rates.max() > 0.92
    assert (labels == "approved").mean() == pytest.approx((Y == "approved").mean(), abs=0.02)
    assert 0 < ((rows != X).sum(axis=1) + (labels != Y)).mean() < 0.3
    assert rows.drop(columns=["work", "income"]).equals(X.drop(columns=["work", "income"]))
    assert X.equals(before)
    with pytest.raises(eh.InputError, match="No plan reaches"):
        step.set_params(max_distortion=0.01).fit(X, Y)
