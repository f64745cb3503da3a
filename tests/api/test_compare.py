import copy
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.encoders.models import encode
from evenhand.ir.events import Event
from evenhand.learners.baselines import with_preparation
from evenhand.readers.models import ranges
from evenhand.verifiers.agreement import verify
from evenhand.verifiers.common.difference import Sides
from tests.solvers.formulas import without_engines
from tests.verifiers.individuals.test_brute_force import COLUMNS, KINDS, case

LOANS = eh.loan_applications(1500)
INPUTS = ["age", "work", "income", "debt"]


def trained(classifier):
    return with_preparation(classifier, LOANS[INPUTS]).fit(LOANS[INPUTS], LOANS.loan)


TREE, LINEAR = trained(DecisionTreeClassifier(max_depth=5)), trained(LogisticRegression())
BOOSTED = trained(GradientBoostingClassifier(n_estimators=20))
NETWORK = trained(MLPClassifier((6,), tol=1, random_state=0))
RULES = eh.Rules("income > 3e4 and debt < 9e3 or age > 60", then="approved", otherwise="denied")


def small_models(random, with_scores):
    table = pd.DataFrame(random.integers(0, 4, (12, 3)), columns=["u", "v", "w"])
    table["group"] = ["a", "b"] * 6

    def one():
        y = (table.u + table.v + random.normal(0, 0.4, 12) > np.median(table.u + table.v)) * 1
        kinds = [DecisionTreeClassifier(max_depth=2, random_state=0), LogisticRegression()]
        if with_scores:
            kinds += [
                GradientBoostingClassifier(n_estimators=5, max_depth=2, learning_rate=0.7),
                RandomForestClassifier(4, max_depth=2),
                MLPClassifier((4,), solver="lbfgs", tol=0.01),
            ]
        rules = eh.Rules("u > 1 and v > 0 or u > 0 and v > 1", then=1, otherwise=0)
        if (kind := random.integers(len(kinds) + 1)) == len(kinds):
            return rules
        return kinds[kind].set_params(random_state=0).fit(table[list("uvw")], y)

    return table, one(), one()


def differs(first, second, table):
    return first.predict(table[list("uvw")]) != second.predict(table[list("uvw")])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("listing", "with_scores"), [(True, False), (False, False), (True, True)])
def test_verdicts_and_shares_match_brute_force(listing, with_scores, monkeypatch):
    monkeypatch.setattr(Sides, "witness_near", lambda *_: None)
    if not listing:
        without_engines(monkeypatch, "inference.enumeration")
    verdicts = []
    for seed in range(30):
        table, first, second = small_models(np.random.default_rng(seed), with_scores)
        options = {"favorable": 1, "protected": ["group"], "population": "independent"}
        report = eh.compare(first, second, table, **options).to_dict()

        def combinations(rows):
            return pd.DataFrame(product(rows.u, rows.v, rows.w), columns=list("uvw"))

        spans = (range(table[name].min(), table[name].max() + 1) for name in "uvw")
        inputs = pd.DataFrame(product(*spans), columns=list("uvw"))
        verdicts.append("refuted" if differs(first, second, inputs).any() else "certified")
        assert report["verdict"] == verdicts[-1], seed
        if report["witness"]:
            assert differs(first, second, pd.DataFrame([{"w": 0} | report["witness"]["input"]]))[0]
        for entry, (_, rows) in zip(report["groups"], table.groupby("group"), strict=True):
            lower, upper = entry["verified"]
            assert lower - 1e-9 <= differs(first, second, combinations(rows)).mean() <= upper + 1e-9
            assert entry["differing"] == differs(first, second, rows).sum()
    assert min(map(verdicts.count, ["certified", "refuted"])) >= 3 - with_scores


def test_a_difference_far_from_every_row_is_found():
    table = pd.DataFrame(np.eye(12, dtype=int)).add_prefix("x")
    never, needle = (LogisticRegression().fit(table, [0, 1] * 6) for _ in range(2))
    never.coef_, never.intercept_ = np.full((1, 12), 0.1), np.array([-1.25])
    needle.coef_, needle.intercept_ = np.full((1, 12), 0.1), np.array([-1.15])
    report = eh.compare(never, needle, table, favorable=1).to_dict()
    assert report["witness"] == {"input": dict.fromkeys(table, 1), "decisions": [0, 1]}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_the_search_alone_matches_brute_force_over_ranges(kind, monkeypatch):
    monkeypatch.setattr(ranges, "_FIRST_CELLS", 2)
    monkeypatch.setattr(ranges, "_POINTS_IN_A_ROUND", 512)
    monkeypatch.setattr(Sides, "witness_near", lambda *_: None)
    monkeypatch.setattr(verify, "prove_shares", lambda *_: None)
    searched = set()
    for seed in range(24):
        # Whole numbers that are listed, whole numbers in cells, and real numbers.
        unit, listed = [(1, 4096), (3, 0), (0.5, 0)][seed % 3]
        monkeypatch.setattr(ranges, "_ALWAYS_LISTED", listed)
        first, table, _ = case(kind, seed, unit)
        second = case(["tree", "linear", "forest", kind][seed // 3 % 4], seed, unit, [1])[0]
        table = table.dropna()
        if ((first.predict(table) == 1) != (second.predict(table) == 1)).any():
            continue
        steps = {"u": 1 if unit >= 1 else unit / 8, "s": 1, "v": 1}
        spans = (np.arange(table[n].min(), table[n].max() + 1e-9, steps[n]) for n in COLUMNS)
        inputs = pd.DataFrame(product(*spans), columns=COLUMNS)
        exists = ((first.predict(inputs) == 1) != (second.predict(inputs) == 1)).any()
        report = eh.compare(first, second, table, favorable=1).to_dict()
        searched.add(report["verdict"])
        if report["verdict"] == "refuted":
            row = pd.DataFrame([report["witness"]["input"]])
            assert (first.predict(row) == 1) != (second.predict(row) == 1)
            assert not ((row < table.min()) | (row > table.max())).any(axis=None)
        else:
            assert (report["verdict"], exists) == ("certified", False), seed
    assert searched == {"certified", "refuted"}


def scorecard(weights, intercept):
    model = LogisticRegression().fit(pd.DataFrame({"a": [0, 1], "b": [0, 1]}), [0, 1])
    model.coef_, model.intercept_ = np.array([weights], dtype=float), np.array([intercept])
    return model


def rules(condition):
    return eh.Rules(condition, then=1, otherwise=0)


def test_thresholds_with_no_row_between_them_differ():
    first, second = rules("a > 40.2"), rules("a > 40.21")
    report = eh.compare(first, second, pd.DataFrame({"a": [0.5, 99]}), favorable=1).to_dict()
    assert 40.2 < report["witness"]["input"]["a"] <= 40.21
    whole = pd.DataFrame({"a": [0, 10**7], "b": 0})
    assert eh.compare(first, second, whole, favorable=1).verdict == "certified"
    assert eh.compare(first, scorecard([1, 0], -40.3), whole, favorable=1).verdict == "certified"


@pytest.mark.parametrize("least", [5, 6])
def test_a_tie_is_settled_by_predict(least, monkeypatch):
    monkeypatch.setattr(Sides, "witness_near", lambda *_: None)
    card, table = scorecard([0.1, 0.1], -0.5), pd.DataFrame({"a": [0, 9], "b": [0, 0]})
    row = pd.DataFrame({"a": [5], "b": [0]})
    alike = card.predict(row) == rules(f"a >= {least}").predict(row)
    verdict = eh.compare(card, rules(f"a >= {least}"), table, favorable=1).verdict
    assert verdict == ("certified" if alike else "refuted")


def test_rescaled_weights_are_certified_only_clear_of_rounding():
    first, second = scorecard([0.1, 0.7], -3.33), scorecard([0.3, 2.1], -9.99)
    table = pd.DataFrame({"a": [0, 50], "b": [0, 9]})
    assert eh.compare(first, second, table, favorable=1).verdict == "certified"
    assert eh.compare(first, second, table + 0.5, favorable=1).verdict != "certified"


@pytest.mark.parametrize("model", [LINEAR, BOOSTED, NETWORK])
def test_a_copy_decides_alike(model):
    report = eh.compare(model, copy.deepcopy(model), LOANS, favorable="approved").to_dict()
    assert (report["verdict"], report["groups"][0]["verified"]) == ("certified", [0, 0])


def test_a_category_that_the_table_lacks_counts_if_both_models_take_it():
    train = pd.DataFrame({"home": ["own", "rent", "boat"]})

    def fitted(rows, labels):
        return make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(rows, labels)

    first, second = fitted(train, [1, 0, 0]), fitted(train, [1, 0, 1])
    report = eh.compare(first, second, train[:2], favorable=1).to_dict()
    assert report["witness"]["input"] == {"home": "boat"}
    narrow = fitted(train[:2], [1, 0])
    assert eh.compare(second, narrow, train[:2], favorable=1).verdict == "certified"


def test_chance_and_other_rows_show_no_difference():
    random = np.random.default_rng(0)
    for model in (
        lambda rows: rows.age.to_numpy() > 90 * random.random(len(rows)),
        lambda rows: rows.age >= rows.age.median(),
    ):
        assert eh.compare(eh.Rules("age > 30"), model, LOANS, favorable=True).verdict == "unknown"


def test_recorded_decisions_are_compared_on_the_rows():
    table = LOANS.assign(old=RULES.predict(LOANS))
    assert eh.compare("old", RULES, table, favorable="approved").verdict == "unknown"
    assert eh.compare("old", TREE, table, favorable="approved").verdict == "refuted"


def test_a_formula_that_is_sure_of_a_tie_must_be_right(monkeypatch):
    card = scorecard([0.1, 0.1], -0.5)
    table = pd.DataFrame({"a": [0, 5, 9], "b": [0, 4, 4]})
    assert eh.check_encoding(card, table, favorable=1).verdict == "certified"

    def overconfident(*arguments):
        encoding = encode(*arguments)
        (whole,) = encoding.matrix.constraints
        matrix = replace(encoding.matrix, constraints=[replace(whole, low=whole.high)])
        return replace(encoding, matrix=matrix)

    monkeypatch.setattr(verify, "encode", overconfident)
    witness = eh.check_encoding(card, table, favorable=1).to_dict()["witness"]
    assert witness == {"input": {"a": 5, "b": 0}, "decisions": [0, 1]}


def test_a_change_to_one_leaf_is_found_if_and_only_if_it_tips_an_input():
    table = pd.DataFrame(np.eye(8, dtype=int)).add_prefix("x")
    train = pd.DataFrame(product([0, 1], repeat=8), columns=table.columns)
    model = GradientBoostingClassifier(n_estimators=30, max_depth=2, learning_rate=0.5)
    model.fit(train, train @ np.arange(1, 9) > 27)
    verdicts = set()
    for step in (1e-6, 0.01, 0.3, 2):
        other = copy.deepcopy(model)
        other.estimators_[0, 0].tree_.value[-1] += step
        differ = (model.predict(train) != other.predict(train)).any()
        verdicts.add(verdict := eh.compare(model, other, table, favorable=True).verdict)
        assert verdict == ("refuted" if differ else "certified")
    assert len(verdicts) == 2


@pytest.mark.parametrize("scale", [0.2, 1, 7])
def test_two_similar_linear_models_get_close_bounds(scale, monkeypatch):
    without_engines(monkeypatch, "inference.enumeration")
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("uvw"))
    first, second = (LogisticRegression().fit(table, [0, 1] * 30) for _ in range(2))
    first.coef_, first.intercept_ = np.array([[1, 2, -1.0]]), np.array([0.3])
    second.coef_, second.intercept_ = scale * np.array([[1.1, 2, -0.9]]), scale * np.array([0.33])
    report = eh.compare(first, second, table, favorable=1, population="independent").to_dict()
    lower, upper = report["groups"][0]["verified"]
    inputs = pd.DataFrame(product(table.u, table.v, table.w), columns=list("uvw"))
    assert upper - 0.045 < lower <= differs(first, second, inputs).mean() <= upper


def test_a_tree_against_a_linear_model_gets_close_bounds():
    entry = eh.compare(TREE, LINEAR, LOANS, favorable="approved").to_dict()["groups"][0]
    lower, upper = entry["verified"]
    assert entry["observed"] - 0.03 < lower <= upper <= lower + 0.005 < entry["observed"] + 0.03


def test_agreement_on_the_rows_alone_is_not_a_proof():
    model = trained(KNeighborsClassifier())
    assert eh.compare(model, model, LOANS, favorable="approved").verdict == "unknown"
    assert eh.compare(model, TREE, LOANS, favorable="approved").verdict == "refuted"


@pytest.mark.parametrize("model", [TREE, LINEAR, RULES, BOOSTED, NETWORK])
@pytest.mark.parametrize("favorable", ["approved", "denied"])
def test_the_encoders_are_right(model, favorable):
    assert eh.check_encoding(model, LOANS, favorable=favorable).verdict == "certified"


def drop_a_clause(matrix):
    return replace(matrix, clauses=matrix.clauses[1:])


def flip_a_literal(matrix):
    first, *rest = matrix.clauses
    return replace(matrix, clauses=[(-first[0], *first[1:]), *rest])


def shift_a_threshold(matrix):
    root = matrix.events[variable := abs(matrix.clauses[0][0])]
    moved = {variable: Event(root.key, (*root.edges[:-1], root.edges[-1] - 1))}
    return replace(matrix, events={**matrix.events, **moved})


def drop_a_weight(matrix):
    (whole,) = matrix.constraints
    low, high = ({**side, "age": 0 * side["age"]} for side in (whole.low, whole.high))
    return replace(matrix, constraints=[replace(whole, low=low, high=high)])


def lower_a_score(matrix):
    (score,) = matrix.scores
    if hasattr(score, "bound"):
        return replace(matrix, scores=[replace(score, bound=score.bound + 2**45)])
    biases = [*score.biases[:-1], score.biases[-1] - 0.1]
    return replace(matrix, scores=[replace(score, biases=biases)])


def nudge_the_bound(matrix):
    return replace(matrix, constraints=[replace(matrix.constraints[0], bound=2**38)])


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        (TREE, drop_a_clause),
        (TREE, flip_a_literal),
        (TREE, shift_a_threshold),
        (RULES, drop_a_clause),
        (LINEAR, drop_a_weight),
        (LINEAR, nudge_the_bound),
        (BOOSTED, lower_a_score),
        (NETWORK, lower_a_score),
    ],
)
def test_broken_encoders_are_caught(model, fault, monkeypatch):
    def broken(*arguments):
        encoding = encode(*arguments)
        return replace(encoding, matrix=fault(encoding.matrix))

    monkeypatch.setattr(verify, "encode", broken)
    witness = eh.check_encoding(model, LOANS, favorable="approved").to_dict()["witness"]
    decision = model.predict(pd.DataFrame([witness["input"]]))[0]
    assert witness["decisions"] in (["approved", "another class"], ["denied", "approved"])
    assert witness["decisions"][0] == decision


def test_the_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOANS.to_csv("loans.csv", index=False)
    skops.io.dump(TREE, "old.skops")
    skops.io.dump(trained(DecisionTreeClassifier(max_depth=2)), "new.skops")
    good = ["--favorable", "approved"]
    assert command("compare", "loans.csv", "old.skops", "old.skops", *good).status == 0
    outcome = command("compare", "loans.csv", "old.skops", "new.skops", *good, "--protected", "sex")
    assert (outcome.status, "sex = female" in outcome.out) == (1, True)
    assert command("check", "loans.csv", "--model", "old.skops", *good).status == 0
    assert command("check", "loans.csv", "--rules", "age > 30", "--favorable", "true").status == 0


def test_categories_that_a_model_never_saw_are_reported():
    report = eh.compare(RULES, TREE, LOANS.replace({"part-time": "casual"}), favorable="approved")
    said = "Second: The model never saw {} in the column 'work'."
    assert said.format("'casual'") in " ".join(str(report).split())
    assert [each for each in report.assumptions if "saw" in each] == [
        said.format("1 of the values")
    ]
