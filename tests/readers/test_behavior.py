"""Models that look across rows or decide at random are told from ordinary ones."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import evenhand as eh
from evenhand.readers.estimators.cutoffs import Decider, cut_scores
from evenhand.readers.estimators.decisions import Behavior, read_black_box

RANDOM = np.random.default_rng(0)


def people(rows):
    random = np.random.default_rng(rows)
    sex = np.resize(["F", "M"], rows)
    score, points = random.normal(size=rows) + (sex == "M"), random.integers(0, 8, rows)
    return pd.DataFrame({"sex": sex, "score": score, "points": points})


def behavior(model, table):
    return read_black_box(model, table).behavior(table)


def with_noise(values):
    """As sums are rounded otherwise in batches of another size."""
    return values + 1e-9 * np.cos(len(values) + np.arange(len(values)))


ROW_BY_ROW = {
    "cut": lambda rows: rows.score > 0.5,
    "constant": lambda rows: np.ones(len(rows)),
    "sorted answers": lambda rows: rows.score.sort_values() > 0,
    "its own dummies": lambda rows: pd.get_dummies(rows).eval("sex_M and not sex_F"),
    "squeezed": lambda rows: np.squeeze(rows[["score"]].to_numpy() > 0),
    "rounding of fractions": lambda rows: with_noise(rows.points / 10) > 0.3,
    "rounding of a sum": lambda rows: with_noise(rows.points * 0.1 + (rows.sex == "M")) >= 1.5,
}
ACROSS_ROWS = {
    "median": lambda rows: rows.score >= rows.score.median(),
    "median with ties": lambda rows: rows.points >= rows.points.median(),
    "mean": lambda rows: rows.points > rows.points.mean(),
    "best five": lambda rows: rows.score.rank(ascending=False) <= 5,
    "quota": lambda rows: rows.groupby("sex").score.rank(pct=True) > 0.7,
    "quartile": lambda rows: pd.qcut(rows.score, 4, labels=False) == 3,
    "scaled": lambda rows: StandardScaler().fit_transform(rows[["score"]]) > 1,
    "of the best": lambda rows: rows.score > 0.5 * rows.score.max(),
}
AT_RANDOM = {
    "coin": lambda rows: RANDOM.random(len(rows)) < 0.5,
    "noisy": lambda rows: rows.score + RANDOM.normal(size=len(rows)) > 0,
    "at ties": lambda rows: rows.points + RANDOM.normal(0, 1e-9, len(rows)) > 3,
    "reseeded": lambda rows: rows.score > np.random.default_rng(1).normal(size=len(rows)),
    "every other": lambda rows: np.arange(len(rows)) % 2,
}
CASES = {
    Behavior.ROW_BY_ROW: ROW_BY_ROW,
    Behavior.ACROSS_ROWS: ACROSS_ROWS,
    Behavior.RANDOM: AT_RANDOM,
}


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in CASES for name in CASES[kind]])
def test_each_behavior_is_found(kind, name):
    assert [behavior(CASES[kind][name], people(rows)) for rows in (60, 700, 9000)] == [kind] * 3


def test_rare_draws_and_ties_broken_by_order():
    table = people(3000)
    assert (
        behavior(lambda rows: rows.points.rank(method="first", pct=True) > 0.55, table)
        is Behavior.ACROSS_ROWS
    )
    for source in (lambda: RANDOM, lambda: np.random.default_rng(1)):

        def seldom(rows, source=source):
            return (rows.score > 0) ^ (source().random(len(rows)) < 0.005)

        assert behavior(seldom, table) is Behavior.RANDOM


def test_an_unlisted_model_gets_the_whole_table_and_few_rows_more():
    asked = []
    box = read_black_box(
        lambda rows: asked.append(len(rows)) or rows.score > 0, table := people(120_000)
    )
    assert box.behavior(table, box.decide(table)) is Behavior.ROW_BY_ROW
    assert asked[0] == len(table)
    assert sum(asked[1:]) < 0.11 * len(table)
    assert len(asked) < 12


def test_only_listed_models_go_without_probing():
    table = people(400)[["score", "points"]]
    centered = FunctionTransformer(lambda rows: rows - rows.mean())
    plain, coin = (
        make_pipeline(StandardScaler(), LogisticRegression()),
        DummyClassifier(strategy="uniform"),
    )
    for model, expected in [
        (plain, Behavior.ROW_BY_ROW),
        (VotingClassifier([("a", plain)]), Behavior.ROW_BY_ROW),
        (make_pipeline(centered, LogisticRegression()), Behavior.ACROSS_ROWS),
        (
            make_pipeline(FrozenEstimator(centered.fit(table)), LogisticRegression()),
            Behavior.ACROSS_ROWS,
        ),
        (coin, Behavior.RANDOM),
        (VotingClassifier([("a", plain), ("b", coin)]), Behavior.RANDOM),
    ]:
        box = read_black_box(model.fit(table, table.score > 0), table)
        assert box.is_known_row_by_row == (expected is Behavior.ROW_BY_ROW)
        assert box.behavior(table) is expected


def test_scores_behave_as_what_gave_them():
    table = people(401)[["score", "points"]]

    def cut(model):
        return read_black_box(
            cut_scores(Decider(model, table, "high", None), "median").model, table
        )

    assert cut(LinearRegression().fit(table, table.score)).is_known_row_by_row
    assert cut(lambda rows: with_noise(rows.score)).behavior(table) is Behavior.ROW_BY_ROW
    table = table.astype(str)  # Nothing here can be nudged.
    assert (
        cut(lambda rows: with_noise(rows.score.astype(float))).behavior(table)
        is Behavior.ROW_BY_ROW
    )
    assert cut(lambda rows: rows.score.rank(pct=True)).behavior(table) is Behavior.ACROSS_ROWS


def test_a_scan_claims_no_census_of_chance_and_samples_no_ranking():
    table = people(2000)
    chance = eh.scan(AT_RANDOM["coin"], table, ["sex"], confidence=None).to_dict()
    assert (chance["behavior"], chance["basis"], chance["confidence"]) == (
        "random",
        ["statistics"],
        0.95,
    )
    ranking = eh.scan(ACROSS_ROWS["median"], table, ["sex"], confidence=None)
    rates = ACROSS_ROWS["median"](table).groupby(table.sex).mean()
    assert ranking.findings[0].score == pytest.approx(rates["M"] - rates["F"])
    assert "looks across rows" in ranking.summary.text
    with pytest.raises(eh.InputError, match="looks across rows"):
        eh.scan(ACROSS_ROWS["median"], table, ["sex"], sample=True)


def test_a_ranking_is_not_mitigated():
    table = people(600).assign(y=lambda rows: rows.score > 0.5)
    model = make_pipeline(
        FunctionTransformer(lambda rows: rows.rank(pct=True)), LogisticRegression()
    )
    with pytest.raises(eh.InputError, match="looks across rows"):
        eh.mitigate(model.fit(table[["score"]], table.y), table, table, ["sex"], label="y")


def test_a_step_inside_a_column_transformer_is_not_overlooked():
    table = people(400)
    ranks = FunctionTransformer(lambda rows: rows.rank(pct=True))
    for steps in (
        make_column_transformer((ranks, ["score"])),
        make_column_transformer(("drop", ["sex"]), remainder=make_pipeline(ranks)),
    ):
        model = make_pipeline(steps, LogisticRegression()).fit(table, table.score > 0)
        assert behavior(model, table) is Behavior.ACROSS_ROWS
