"""Gaps and infinities that a model was not made for."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import evenhand as eh

TRAIN, FRESH = (eh.loan_applications(200, seed).astype({"work": object}) for seed in (0, 1))
ASKED = {"protected": "sex", "favorable": "approved"}


def fitted(*imputer, train=TRAIN):
    encoder = make_pipeline(*imputer, OneHotEncoder(handle_unknown="ignore"))
    steps = make_column_transformer((encoder, ["work"]), (StandardScaler(), ["income", "debt"]))
    inputs = train[["work", "income", "debt"]]
    return make_pipeline(steps, LogisticRegression()).fit(inputs, train.loan)


def with_cells(table, column, value):
    return table.assign(**{column: table[column].mask(table.index < 7, value)})


def test_a_gap_that_an_encoder_never_saw_is_named():
    def remarks(model):
        report = eh.verify(model, with_cells(FRESH, "work", np.nan), **ASKED)
        return [line for line in report.assumptions if "never saw" in line]

    assert remarks(fitted()) == ["The model never saw a gap in the column 'work', which has 7."]
    assert not remarks(fitted(SimpleImputer(strategy="most_frequent")))
    assert not remarks(fitted(train=with_cells(TRAIN, "work", np.nan)))


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "Gaps"), (np.inf, "Infinite values")])
def test_a_number_that_the_model_refuses_is_traced_to_its_column(value, kind):
    with pytest.raises(eh.InputError, match=f"{kind} are in 'debt'"):
        eh.verify(fitted(), with_cells(FRESH, "debt", value), **ASKED)
