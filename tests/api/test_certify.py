import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

TABLE = pd.DataFrame({"age": [20, 30, 40, 50], "y": [0, 0, 1, 1]})
FITTED = DecisionTreeClassifier().fit(TABLE[["age"]], TABLE["y"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learner": DecisionTreeClassifier}, "must be a scikit-learn classifier"),
        ({"learner": SGDClassifier()}, "SGDClassifier cannot be certified"),
        ({"learner": FrozenEstimator(FITTED)}, "never retrained"),
        ({"label": "ages"}, "Did you mean 'age'"),
        ({"train": TABLE.assign(y=[0, None, 1, 1])}, "empty in 1 of"),
        ({"test": TABLE.rename(columns={"age": "ages"})}, "test table has no column 'age'.*'ages'"),
        ({"test": TABLE.astype(str)}, "Only one of the two tables holds numbers in 'age'"),
        ({"features": ["age", "y"]}, "not the label"),
        ({"bias": None}, "nothing to certify"),
        ({"protected": ["sex"]}, "protected: the test table has no column 'sex'"),
        ({"tolerance": ["age"]}, "must map columns"),
        ({"tolerance": {"age": "-1%"}}, "tolerance for 'age'"),
        ({"tolerance": {"age": "wide"}}, "not an amount"),
        ({"require": 90}, "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    usual = {"train": TABLE, "test": TABLE, "label": "y", "bias": "flip(1)"}
    with pytest.raises(eh.InputError, match=message):
        eh.certify(**{"learner": DecisionTreeClassifier(), **usual, **arguments})
