"""What one certifier refuses in a Pipeline for the sake of its proofs, all refuse."""

import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from tests.learners.stand_ins import flags

TRAIN, TEST = flags(60, columns=3), flags(6, columns=3, seed=1)
TREE, KNN = DecisionTreeClassifier(max_depth=1), KNeighborsClassifier(3)
each_model = pytest.mark.parametrize("model", [TREE, KNN, eh.PartitionEnsemble(n_estimators=3)])


def certify(learner, bias="flip(1)"):
    return eh.certify(learner, TRAIN, TEST, label="y", bias=bias)


class Resampling(Pipeline):
    def fit(self, X, y):
        return super().fit(X[::2], y[::2])


class Peeking(StandardScaler):
    def partial_fit(self, X, y=None, sample_weight=None):
        return super().partial_fit(X[y == 1])


@each_model
def test_a_pipeline_with_its_own_fit_is_refused(model):
    with pytest.raises(eh.InputError, match="Resampling is not modelled"):
        certify(Resampling([("model", model)]))


def test_so_is_one_inside_a_search():
    with pytest.raises(eh.InputError, match="Resampling is not modelled"):
        certify(GridSearchCV(Resampling([("model", KNN)]), {"model__n_neighbors": [1, 3]}))


@each_model
def test_a_subclass_of_a_harmless_step_is_refused(model):
    step = make_column_transformer(("drop", ["x0"]), remainder=Peeking())
    with pytest.raises(eh.InputError, match="Peeking"):
        certify(make_pipeline(step, model))


@each_model
def test_columns_chosen_by_the_rows_withstand_flips_alone(model):
    varied = make_column_transformer(("passthrough", lambda rows: list(rows.nunique() > 1)))
    assert len(certify(make_pipeline(varied, model)).rows) == len(TEST)
    with pytest.raises(eh.InputError, match="ColumnTransformer"):
        certify(make_pipeline(varied, model), "fake(1)")


def test_a_function_before_a_tree_must_not_look_across_test_rows():
    doubled = make_pipeline(FunctionTransformer(lambda rows: 2 * rows), TREE)
    assert certify(doubled).rows == certify(TREE).rows
    with pytest.raises(eh.InputError, match="depends on the other test rows"):
        certify(make_pipeline(FunctionTransformer(lambda rows: rows - rows.mean()), TREE))
