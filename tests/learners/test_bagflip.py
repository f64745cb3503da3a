import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import chisquare
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import evenhand as eh
from tests.learners.stand_ins import Recorder, flags
from tests.verifiers.poisoning.enumeration import noisy

TABLE = flags(300)
X, Y = TABLE.drop(columns="y"), TABLE.y


def shown(model):
    return [member.model.X_ for member in model.members_]


def assert_follows(outcomes, expected):
    counts = pd.Series(outcomes).value_counts().to_dict()
    assert counts.keys() == expected.keys()
    wanted = [expected[outcome] * len(outcomes) for outcome in counts]
    assert chisquare(list(counts.values()), wanted).pvalue > 1e-3


@pytest.mark.parametrize(
    "model",
    [
        eh.BagFlip(LogisticRegression(), 5, smooth="both", keep=0.9),
        eh.PartitionEnsemble(n_estimators=3),
    ],
)
def test_check_estimator(model):
    results = check_estimator(model, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("dtype", [np.uint8, float])
@pytest.mark.parametrize(
    ("row", "categories", "sizes"),
    [
        ((0, 1, 7), None, [0, 0, 0]),
        ((0, 1), [0, 1], [2, 2]),
        ((2, 0, 5), {0: range(4), 1: [0, 1]}, [4, 2, 0]),
    ],
)
def test_bags_follow_the_smoothing_distribution(row, categories, sizes, dtype):
    model = eh.BagFlip(Recorder(), 4, bag_size=2500, keep=0.7, categories=categories)
    model.fit(np.array([row] * 2, dtype=dtype), [0, 1])
    assert_follows(list(map(tuple, np.vstack(shown(model)).tolist())), noisy(row, 0.7, sizes))


def test_test_rows_follow_it_too_and_share_a_draw():
    rows = np.array([[2, 0], [1, 1]])
    model = eh.BagFlip(Recorder(), 1500, keep=0.6, smooth_input=True, categories={0: range(3)})
    model.fit(rows, [0, 1]).votes(rows)
    asked = np.array([member.model.asked_ for member in model.members_])
    for at, row in enumerate(rows.tolist()):
        assert_follows(list(map(tuple, asked[:, at].tolist())), noisy(row, 0.6, [3, 0]))
    assert rows.tolist() == [[2, 0], [1, 1]]
    assert (asked[:, 0, 1] != asked[:, 1, 1]).all()


@pytest.mark.parametrize("smooth", ["labels", "both"])
def test_labels_follow_it(smooth):
    model = eh.BagFlip(Recorder(), 2, bag_size=4000, keep=0.7, smooth=smooth, classes=list("abc"))
    model.fit([[1]], ["b"])
    labels = np.concatenate([member.model.y_ for member in model.members_])
    features = {1: 1} if smooth == "labels" else {1: 0.7, 0: 0.3}
    on_labels = {0: 0.15, 1: 0.7, 2: 0.15}
    both = {(x, y): features[x] * on_labels[y] for x in features for y in on_labels}
    assert_follows(list(zip(np.vstack(shown(model))[:, 0], labels, strict=True)), both)


def test_without_noise_it_is_bagging():
    rows = np.arange(5)[:, None] * 1.5
    model = eh.BagFlip(Recorder(), 40, keep=1, smooth="both").fit(rows, [0, 1, 0, 1, 1])
    drawn = np.vstack(shown(model))[:, 0]
    assert_follows(drawn, dict.fromkeys(rows[:, 0], 0.2))
    labels = np.concatenate([member.model.y_ for member in model.members_])
    assert (labels == np.isin(drawn, [1.5, 4.5, 6])).all()


@pytest.mark.parametrize("settings", [{}, {"bins": [-1, 0, 1]}])
def test_one_row_reaches_only_the_bags_that_drew_it(settings):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(size=60), "b": random.choice(list("mn"), 60)})
    table["b"] = table["b"].astype("category")
    poisoned = table.astype({"b": object})
    poisoned.loc[0] = [1e9, "a"]
    y, model = random.integers(2, size=60), eh.BagFlip(Recorder(), 30, bag_size=20, **settings)
    before, after = shown(model.fit(table, y)), shown(model.fit(poisoned, y))
    bags = model.plan(table, y).samples
    spared = [number for number in range(30) if 0 not in bags[number]]
    assert 10 < len(spared) < 30
    assert all(before[number].equals(after[number]) for number in spared)


def test_what_models_see_of_each_kind_of_column():
    table = pd.DataFrame(
        {
            "age": [29.9, 30, 70, np.nan],
            "flag": pd.array([True, False, None, True], dtype="boolean"),
            "grade": [10, 30, 20, 10],
            "sex": ["F", "M", None, "F"],
            "town": ["p", "q", None, "p"],
        }
    )
    declared = {"grade": [10, 20, 30], "sex": ["M", "F", None]}
    model = eh.BagFlip(Recorder(), 1, bag_size=400, bins={"age": [30, 50]}, categories=declared)
    model.fit(table, [0, 1, 0, 1]).predict(table)
    asked = model.members_[0].model.asked_
    assert asked.age.tolist() == [0, 1, 2, 0]
    assert asked.flag.fillna(-1).tolist() == [1, 0, -1, 1]
    assert asked.grade.tolist() == [10, 30, 20, 10]
    assert asked.sex.fillna("gap").tolist() == ["F", "M", "gap", "F"]
    bag = shown(model)[0]
    assert set(bag.town.dropna()) == {"p", "q", ""}
    assert set(bag.grade) == {10, 20, 30}


def test_text_columns_through_a_pipeline_inside():
    table = X.assign(word=np.where(Y == 1, "up", "down"))
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["word"]))
    model = eh.BagFlip(make_pipeline(encode, LogisticRegression()), 3, smooth_input=False)
    assert model.fit(table, Y.map({0: "no", 1: "yes"})).predict(table[:9]).tolist() == [
        "yes" if y else "no" for y in Y[:9]
    ]


@pytest.mark.parametrize("step", [Binarizer(threshold=0.5), OneHotEncoder()])
def test_last_in_a_pipeline(step):
    assert make_pipeline(step, eh.BagFlip(n_estimators=15)).fit(X, Y).score(X, Y) > 0.95


def test_a_bag_with_one_class_votes_for_it():
    model = eh.BagFlip(LogisticRegression(), 50, bag_size=1).fit(X, Y)
    votes = model.votes(X[:2])
    assert votes.sum(axis=1).tolist() == [50, 50]
    assert votes.min() > 10


def test_class_weights_keep_their_labels_when_a_bag_lacks_a_class():
    base = DecisionTreeClassifier(class_weight={"b": 1, "c": 1000})
    model = eh.BagFlip(base, 5, classes=list("abc")).fit(np.zeros((9, 1)), list("bbbbbbbcc"))
    assert model.votes([[0]]).tolist() == [[0, 0, 5]]


def test_a_model_that_writes_into_its_input_harms_no_other():
    def model(copy):
        return eh.BagFlip(make_pipeline(StandardScaler(copy=copy), LogisticRegression()), 6)

    for table in (X.astype(float), X.to_numpy(float)):
        assert (model(False).fit(table, Y).votes(table) == model(True).fit(X, Y).votes(X)).all()


def test_a_prediction_does_not_depend_on_the_other_rows():
    model = eh.BagFlip(n_estimators=20, smooth_input=True).fit(X, Y)
    assert (model.votes(X)[[7, 3]] == model.votes(X.iloc[[7, 3]])).all()


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", int), ("boolean", bool), (object, int)])
def test_labels_keep_their_type(dtype, kind):
    predictions = eh.BagFlip(n_estimators=1).fit(X, Y.astype(dtype)).predict(X)
    assert type(predictions.tolist()[0]) is kind


def test_seeds():
    def votes(**settings):
        return eh.BagFlip(n_estimators=10, **settings).fit(X, Y).votes(X).tolist()

    assert votes() == votes() != votes(random_state=1)
    assert votes(random_state=np.random.RandomState(3)) != votes()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_estimators": 0}, "n_estimators"),
        ({"n_estimators": 10**7}, "n_estimators"),
        ({"bag_size": 0.5}, "bag_size .* 0.5"),
        ({"bag_size": 10**10}, "bag_size"),
        ({"keep": 1.5}, "keep .* 1.5"),
        ({"keep": 0.4}, "at least 1/2, not 0.4"),
        ({"smooth": "feature"}, "Did you mean 'features'"),
        ({"smooth": "labels", "smooth_input": True}, "smooth_input"),
        ({"bins": 4}, "thresholds.* not 4"),
        ({"bins": [2, 1]}, "rising"),
        ({"bins": {"x9": [1]}}, "no column 'x9'"),
        ({"bins": {"x0": [1]}, "categories": {"x0": [0, 1]}}, "both"),
        ({"categories": {"x0": [1, 2]}}, "'x0' holds 0.0"),
        ({"categories": [0, 0, 1]}, "distinct"),
        ({"categories": 2}, "list"),
        ({"classes": [1, 2]}, "label 0"),
        ({"estimator": LinearRegression()}, "classifier"),
        ({"estimator": LogisticRegression}, "classifier"),
        ({"estimator": "tree"}, "classifier"),
        ({"random_state": -1}, "random_state"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(eh.InputError, match=message):
        eh.BagFlip(**settings).fit(X, Y)


def test_bad_tables():
    with pytest.raises(eh.InputError, match="too large"):
        eh.BagFlip().fit(sparse.csr_array((10**5, 10**5)), np.arange(10**5) % 2)
    with pytest.raises(eh.InputError, match="'x0' must hold numbers"):
        eh.BagFlip(n_estimators=1).fit(X, Y).predict(X.assign(x0="high"))
    with pytest.raises(eh.InputError, match="'x0' holds text, which DecisionTreeClassifier"):
        eh.BagFlip().fit(X.assign(x0="high"), Y)
    with pytest.raises(eh.InputError, match="bins: 'x0' holds text"):
        eh.BagFlip(bins={"x0": [1]}).fit(X.assign(x0="high"), Y)


def test_a_tree_votes_as_if_every_column_had_its_noise():
    class Opaque(DecisionTreeClassifier):
        pass

    random = np.random.default_rng(0)
    cells = random.integers(4, size=(200, 12))
    labels = cells[:, :3].sum(axis=1) > 4

    def votes(tree):
        model = eh.BagFlip(tree(), 20, bag_size=12, smooth_input=True, categories=range(4))
        return model.fit(cells, labels).votes(cells).tolist()

    assert votes(DecisionTreeClassifier) == votes(Opaque)
