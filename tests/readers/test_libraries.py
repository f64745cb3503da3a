"""Models from other libraries: in each verb, from files, and where they get no proof."""

import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
import skops.io
import statsmodels.formula.api as smf
from catboost import CatBoost, CatBoostRegressor, sum_models, to_classifier
from onnx.helper import make_node, make_tensor_value_info
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import evenhand as eh
from evenhand.readers.estimators.thresholds import at_threshold
from evenhand.readers.estimators.training import sign_of_training
from evenhand.verifiers.groups.results import View
from tests.readers.libraries import (
    OF_MANY_CLASSES,
    case_of,
    catboost,
    complete,
    dense_network,
    graph_of,
    resampling,
    session_of,
)
from tests.readers.models import INPUTS, NUMBERS, compiled_exactly, fitted, people

TABLE = complete()
ONE_OF_EACH = [
    "catboost",
    "explainable boosting",
    "additive boosting",
    "scorecard",
    "probit formula",
    "onnx boosting",
    "onnx keras",
    "smote",
]


def judged(model, table=TABLE, **options):
    return eh.verify(model, table, **{"protected": "group", "favorable": 1} | options)


def rates(report, view=View.VERIFIED):
    return [each.rate.figure[view] for each in report.result.groups]


@pytest.mark.parametrize("kind", [*ONE_OF_EACH, "forest regressor", "scorecard points"])
def test_twins_are_found_or_ruled_out(kind):
    case = case_of(kind)
    protected = "group" if "group" in case.inputs else "size"
    values = TABLE[protected].unique()
    decisions = np.array([case.decide(TABLE.assign(**{protected: each})) for each in values])
    report = eh.verify_individual(
        case.model, TABLE, protected=protected, shares=False, **case.options
    )
    is_unfair = (decisions != decisions[0]).any()
    assert report.verdict in (["refuted"] if is_unfair else ["certified", "refuted"])


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_model_is_proved_to_agree_with_its_formula_and_not_with_another(kind):
    case = case_of(kind)
    other = fitted(DecisionTreeClassifier(max_depth=1), TABLE, NUMBERS)
    assert eh.check_encoding(case.model, TABLE, **case.options).verdict == "certified"
    features = case.inputs if case.inputs == NUMBERS else None
    assert eh.compare(case.model, other, TABLE, favorable=1, features=features).verdict == "refuted"


def _with_a_narrow_unfair_band():
    """Only between 0.499 and 0.501 does the group matter, and the second table has nobody there."""
    random = np.random.default_rng(0)
    x = np.r_[random.uniform(0, 0.45, 300), random.uniform(0.499, 0.501, 300)]
    x = np.r_[x, np.full(50, 0.498), np.full(50, 0.502), random.uniform(0.55, 1, 300)]
    table = pd.DataFrame({"x": x, "g": random.integers(0, 2, len(x))})
    table["y"] = ((abs(table.x - 0.5) < 0.0015) & (table.g == 1)).astype(int)
    return table, table[abs(table.x - 0.5) > 0.04]


@pytest.mark.parametrize("kind", ["catboost", "onnx", "regressor", "explainable"])
def test_twins_between_the_rows_are_not_missed(kind):
    train, table = _with_a_narrow_unfair_band()
    inputs, options = train[["x", "g"]], {}
    if kind == "catboost":
        model = catboost(iterations=30).fit(inputs, train.y)
    elif kind == "onnx":
        tree = DecisionTreeClassifier().fit(inputs.to_numpy(), train.y)
        model = skl2onnx.to_onnx(tree, inputs.to_numpy(np.float32))
    elif kind == "regressor":
        model = DecisionTreeRegressor().fit(inputs, train.y)
        options = {"threshold": 0.5, "favorable": "high"}
    else:
        model = type(case_of("explainable boosting").model)(outer_bags=1, n_jobs=1, max_rounds=30)
        model.set_params(learning_rate=0.5, interactions=[(0, 1)]).fit(inputs, train.y)
    report = eh.verify_individual(
        model, table, protected="g", features=["x", "g"], shares=False, **options
    )
    assert report.verdict == "refuted"


@pytest.mark.parametrize(
    "kind",
    [*ONE_OF_EACH, "onnx logistic", "onnx forest", "onnx xgboost", "onnx lightgbm", "onnx network"],
)
def test_a_threshold_on_either_class(kind):
    case = case_of(kind)
    for favorable in (0, 1):
        model = at_threshold(case.model, 0.37, favorable)
        compiled_exactly(model, TABLE, favorable, features=case.inputs)


@pytest.mark.parametrize("side", ["high", "low"])
@pytest.mark.parametrize("threshold", [0.5, "median"])
def test_a_regressors_ties_fall_as_a_columns_do(side, threshold):
    table = pd.DataFrame({"x": [0, 1, 2, 3] * 9, "group": ["a", "b", "b"] * 12})
    model = DecisionTreeRegressor().fit(table[["x"]], table.x.map({0: 0, 1: 0.5, 2: 0.5, 3: 1}))
    options = {"threshold": threshold, "favorable": side, "population": "rows"}
    recorded = judged("score", table.assign(score=model.predict(table[["x"]])), **options)
    assert rates(judged(model, table, **options)) == rates(recorded, View.OBSERVED)


def test_catboost_splits_on_combinations_of_many_categories():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 4, (1500, 5)), columns=list("abcde")).astype(str)
    table["x"] = random.integers(0, 3, len(table))
    codes = table.astype(int)
    labels = ((codes.a + codes.b * codes.c + codes.x) % 3 == 0) ^ (codes.d == codes.e)
    model = catboost(iterations=25, depth=6, max_ctr_complexity=4, cat_features=list("abcde"))
    model.fit(table, labels.astype(int))
    every = pd.MultiIndex.from_product([table[name].unique() for name in table], names=list(table))
    grid = every.to_frame(index=False).assign(group=lambda rows: rows.a)
    report = judged(model, grid, population="rows")
    assert rates(report) == rates(report, View.OBSERVED)


def test_gaps_go_where_each_library_sends_them():
    table = people()
    for mode in ("Min", "Max"):
        compiled_exactly(catboost(nan_mode=mode).fit(table[NUMBERS], table.y), table)
    for kind in ("explainable boosting", "scorecard"):
        compiled_exactly(case_of(kind).model, table.astype({"color": object}))
    for kind in ("onnx xgboost", "onnx lightgbm"):
        case = case_of(kind)
        compiled_exactly(case.model, table, 1, case.decide, NUMBERS)


def test_a_logit_may_be_cut_as_a_score():
    model = case_of("logit").model
    as_score, as_class = (judged(model, threshold=0.4, favorable=good) for good in ("high", 1))
    assert rates(as_score) == rates(as_class)


def test_an_onnx_file_and_a_session_are_the_same_model(tmp_path):
    graph = dense_network("torch", "Softmax", 2, rows=1)
    onnx.save(graph, tmp_path / "net.onnx")
    named = eh.load_model(tmp_path / "net.onnx", classes=["no", "yes"])
    reports = [
        judged(named, favorable="yes", features=NUMBERS),
        judged(session_of(graph), features=NUMBERS),
        judged(pickle.loads(pickle.dumps(named)), favorable="yes", features=NUMBERS),
    ]
    first, *others = map(rates, reports)
    assert all(first)
    assert others == [first] * 2


def test_external_data_is_never_opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = dense_network("torch", "Sigmoid", 1)
    onnx.save(graph, "net.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(eh.InputError, match="external_data=False"):
        eh.load_model("net.onnx")
    with pytest.raises(eh.InputError, match="never opened"):
        judged(onnx.load("net.onnx", load_external_data=False), features=NUMBERS)


def test_a_damaged_onnx_file_is_refused(tmp_path):
    (tmp_path / "net.onnx").write_bytes(dense_network("keras", "Relu", 1).SerializeToString()[:90])
    with pytest.raises(eh.InputError, match="Cannot load the model"):
        eh.load_model(tmp_path / "net.onnx")


def test_a_constant_that_was_exported_as_an_input_is_named():
    graph = graph_of([make_node("Sub", ["x", "mean"], ["y"])], {}, width=2)
    graph.graph.input.append(make_tensor_value_info("mean", onnx.TensorProto.FLOAT, [1, 2]))
    with pytest.raises(eh.InputError, match="'mean' take different numbers of rows"):
        judged(graph, features=NUMBERS)


def test_another_graph_is_judged_on_the_rows():
    report = judged(dense_network("keras", "Sigmoid", 1, "Tanh"), features=NUMBERS)
    assert "Tanh" in report.circumstances.why_not_compiled
    assert "ReLU" in report.circumstances.why_not_compiled


def test_a_graph_that_looks_across_rows_is_found_out():
    nodes = [
        make_node("MatMul", ["x", "w"], ["scores"]),
        make_node("ReduceMean", ["scores"], ["mean"], axes=[0]),
        make_node("Sub", ["scores", "mean"], ["centered"]),
        make_node("Sigmoid", ["centered"], ["y"]),
    ]
    report = judged(graph_of(nodes, {"w": np.ones((2, 1))}), features=NUMBERS)
    assert "across rows" in report.circumstances.why_not_compiled


def test_the_raw_scores_of_a_graph_are_not_taken_for_probabilities():
    numbers = TABLE[NUMBERS].to_numpy(np.float32)
    graph = skl2onnx.to_onnx(LinearSVC().fit(numbers, TABLE.y), numbers, target_opset=17)
    assert all(rates(judged(graph, features=NUMBERS)))
    with pytest.raises(eh.InputError, match="threshold needs"):
        judged(graph, features=NUMBERS, threshold=0.5)


@pytest.mark.parametrize(
    ("terms", "named"), [("size * amount", "size:amount"), ("np.sin(size)", "np.sin")]
)
def test_a_formula_without_a_proof_is_named(terms, named):
    report = judged(smf.logit(f"y ~ {terms}", TABLE).fit(disp=0))
    assert named in report.circumstances.why_not_compiled


def test_a_regressor_needs_a_cut_off():
    for model in (LinearRegression(), catboost(CatBoostRegressor)):
        with pytest.raises(eh.InputError, match="Give threshold"):
            judged(model.fit(TABLE[NUMBERS], TABLE.y))


def test_a_regressor_loads_from_a_skops_file(tmp_path):
    model = fitted(HistGradientBoostingRegressor(max_iter=3), TABLE, NUMBERS)
    skops.io.dump(model, tmp_path / "model.skops")
    report = judged(eh.load_model(tmp_path / "model.skops"), threshold=0.4, favorable="low")
    assert all(rates(report))


@pytest.mark.parametrize(
    "estimator", [DecisionTreeClassifier(max_depth=2), KNeighborsClassifier(), LogisticRegression()]
)
def test_certifiers_refuse_samplers(estimator):
    pipeline = resampling(estimator)
    for learner in (pipeline, GridSearchCV(pipeline, {})):
        with pytest.raises(eh.InputError):
            eh.certify(learner, TABLE, TABLE.head(2), label="y", bias="flip(1)", features=INPUTS)


@pytest.mark.parametrize("kind", ["catboost", "onnx", "resampled"])
def test_memorized_rows_show(kind):
    random = np.random.default_rng(0)
    train, fresh = (pd.DataFrame(random.normal(size=(600, 3)), columns=[*"abc"]) for _ in range(2))
    labels, forest = random.integers(0, 2, 600), RandomForestClassifier(10, random_state=0)
    if kind == "catboost":
        model = catboost(depth=5).fit(train, labels)
    elif kind == "onnx":
        model = skl2onnx.to_onnx(forest.fit(train.to_numpy(), labels), np.float32(train))
    else:
        model = resampling(forest)[1:].fit(train, labels)
    assert sign_of_training(model, train)
    assert sign_of_training(model, fresh) is None


@pytest.mark.parametrize("kind", OF_MANY_CLASSES)
def test_a_model_of_three_classes_gets_proved_rates(kind):
    case = case_of(kind, 3)
    report = judged(case.model, complete(1, 3), population="rows", **case.options)
    for proved, seen in zip(rates(report), rates(report, View.OBSERVED), strict=True):
        assert proved.lower <= seen.lower <= proved.upper


def test_catboost_of_three_classes_shows_its_training_rows():
    train = complete(classes=3)
    model = catboost().fit(train[NUMBERS], train.y)
    assert "fill the leaves" in sign_of_training(model, train[NUMBERS])
    assert sign_of_training(model, complete(1, 3)[NUMBERS]) is None


def test_catboost_without_a_loss_or_a_score_for_each_class_is_judged_on_the_rows():
    inputs = TABLE[NUMBERS]
    summed = to_classifier(sum_models([catboost().fit(inputs, TABLE.y)] * 2))
    assert "sum_models" in judged(summed).circumstances.why_not_compiled
    lacking = catboost(classes_count=4, loss_function="MultiClass").fit(inputs, TABLE.y)
    assert "classes_count" in judged(lacking).circumstances.why_not_compiled


@pytest.mark.parametrize("name", ["catboost", "catboost regressor"])
def test_a_plain_catboost_is_judged_as_its_classifier_or_regressor(name, tmp_path):
    case = case_of(name)
    case.model.save_model(path := str(tmp_path / "model.cbm"))
    plain = judged(CatBoost().load_model(path), **case.options)
    assert plain.circumstances.why_not_compiled is None
    assert rates(plain) == rates(judged(case.model, **case.options))


@pytest.mark.parametrize("loss", ["YetiRank", "Poisson"])
def test_a_plain_catboost_is_refused_where_its_raw_scores_are_no_predictions(loss):
    options = {"loss_function": loss, "iterations": 2, "allow_writing_files": False}
    queries = np.arange(len(TABLE)) // 5
    model = CatBoost(options).fit(TABLE[NUMBERS], TABLE.y, group_id=queries, verbose=False)
    with pytest.raises(eh.InputError, match=f"its loss is {loss}"):
        judged(model)


def test_a_plain_catboost_in_a_pipeline_is_refused_until_it_is_converted():
    step = Normalizer().fit(TABLE[NUMBERS])
    options = {"loss_function": "Logloss", "iterations": 9, "allow_writing_files": False}
    plain = CatBoost(options).fit(rows := step.transform(TABLE[NUMBERS]), TABLE.y, verbose=False)
    for verb in (eh.verify, eh.scan, eh.verify_individual):
        with pytest.raises(eh.InputError, match=r"raw scores.*catboost\.to_classifier"):
            verb(make_pipeline(step, plain), TABLE, protected=["group"], favorable=1)
    groups = judged(make_pipeline(step, to_classifier(plain))).to_dict()["groups"]
    assert sum(each["favored"] for each in groups) == (plain.predict(rows) > 0).sum() > 0


@pytest.mark.parametrize("answers", [(-0.3, 1.7, 0.2), ("denied", "approved"), (0, 2)])
@pytest.mark.parametrize("verb", [eh.verify, eh.scan])
def test_a_model_that_predicts_other_things_than_its_classes_is_refused(verb, answers):
    class Renaming(GaussianNB):
        def predict(self, rows):
            return np.resize(answers, len(rows))

    with pytest.raises(eh.InputError, match="are 0, 1, but it predicts others"):
        verb(Renaming().fit(TABLE[NUMBERS], TABLE.y), TABLE, protected=["group"], favorable=1)


def test_a_model_may_abstain_with_an_answer_that_is_none_of_its_classes():
    table = pd.DataFrame({"x": [0.0, 1, 5, 1], "group": list("aabb")})
    model = RadiusNeighborsClassifier(0.1, outlier_label=-1).fit(table[["x"]][:2], [0, 1])
    with pytest.warns(UserWarning, match="Outlier label"):
        groups = judged(model, table).to_dict()["groups"]
    assert [each["observed"] for each in groups] == [0.5, 0.5]


def test_regressors_are_compared_at_a_cut_off():
    table = pd.DataFrame({"x": np.arange(9.0)})
    line, steeper = (LinearRegression().fit(table, slope * (table.x - 4.5)) for slope in (1, 3))
    table = table.astype(int)
    assert eh.compare(line, steeper, table, threshold=0, favorable="high").verdict == "certified"
    assert eh.compare(line, steeper, table, threshold=1, favorable="high").verdict == "refuted"


def test_a_regressor_under_a_declared_population():
    case = case_of("tree regressor")
    learned = judged(case.model, **case.options)
    declared = judged(case.model, None, population=learned.population, **case.options)
    for own, other in zip(rates(declared), rates(learned), strict=True):
        assert float(own.lower) == pytest.approx(float(other.lower))


@pytest.mark.parametrize("kind", [*ONE_OF_EACH, "xgboost regressor", "scorecard points"])
def test_bounds_under_a_drift_hold_at_each_size_of_it(kind):
    case, table = case_of(kind), TABLE.head(80)
    options = {"shift": "drift(amount, -1, 1)", "confidence": None, **case.options}
    report = judged(case.model, table, min_ratio=None, max_difference=0.01, **options)
    lower, upper = report.to_dict()["metrics"]["statistical_parity"]["shifted"]
    gaps = [
        np.ptp(pd.Series(case.decide(moved) == 1).groupby(table.group).mean())
        for moved in (table.assign(amount=table.amount + step) for step in np.linspace(-1, 1, 9))
    ]
    assert lower - 1e-9 <= min(gaps)
    assert max(gaps) <= upper + 1e-9 < max(gaps) + 0.25


def test_the_nearest_kind_with_a_proof_is_named():
    bayes = fitted(GaussianNB(), TABLE, NUMBERS)
    assert "LogisticRegression" in judged(bayes).circumstances.why_not_compiled
    hidden = judged(lambda rows: bayes.predict(rows[NUMBERS]))
    assert "the fitted model inside it" in hidden.circumstances.why_not_compiled
