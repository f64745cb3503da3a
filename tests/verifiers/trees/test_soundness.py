"""No false verdict, and most true ones, against retraining on every allowed change."""

import numpy as np
import pytest
import sklearn

from evenhand.readers.releases import release_of
from evenhand.verifiers.trees import abstract_node
from tests.verifiers.trees.oracle import Case

OPTIONS = [
    {"max_depth": 1},
    {"max_depth": 2, "criterion": "entropy"},
    {"max_depth": 3},
    {"max_depth": 2, "min_samples_leaf": 2},
    {"max_depth": 2, "classes": 3},
    {"max_depth": 3, "min_samples_split": 6, "criterion": "entropy"},
    {"max_depth": 2, "min_samples_leaf": 0.25},
    {"max_depth": None},
]
SMALL = {"size": 10, "features": 1}
BIASES = [
    ([("flip", 1, "")], {"size": 16, "features": 3}),
    ([("flip", 2, "")], {"size": 13}),
    ([("flip", 2, ", a >= 2")], {}),
    ([("flip", 4, "")], {"size": 48, "levels": 2}),
    ([("flip", 2, ""), ("fake", 2, "")], {"size": 40, "features": 1}),
    ([("fake", 1, "")], {"levels": 4}),
    ([("fake", 2, "")], {"levels": 4}),
    ([("fake", 3, ", y == 1")], {}),
    ([("miss", 1, "")], {}),
    ([("miss", 2, "")], SMALL),
    ([("miss", 2, ", a == 0 and y == 0")], {}),
    ([("miss", 1, ", not (a > 2 or y == 1)")], {}),
    ([("miss", 1, ", a >= 2"), ("fake", 1, "")], SMALL),
    ([("miss", 1, ", y == 1"), ("flip", 1, ", y == 1")], SMALL),
    ([("fake", 1, ", y == 1"), ("flip", 1, "")], {}),
    ([("flip", 1, ", y == 1"), ("flip", 1, ", a >= 2")], {}),
]


@pytest.mark.parametrize("number", range(len(BIASES)), ids=[str(terms) for terms, _ in BIASES])
def test_verdicts_agree_with_retraining(number):
    terms, shape = BIASES[number]
    cases = [
        Case.random([number, seed], terms, **shape, **options)
        for seed, options in enumerate(OPTIONS)
    ]
    # With one feature, the random state has no ties to break.
    counts = [case.check(seeds=1 if shape is SMALL else 3) for case in cases]
    robust, certified, unknown = np.sum(counts, axis=0)
    assert certified >= 0.8 * robust > 0
    assert unknown <= 0.2 * sum(len(case.queries) for case in cases)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("term", [("flip", 1, ""), ("fake", 2, ""), ("miss", 1, ", a >= 2")])
def test_many_classes_share_one_walk(term, criterion):
    shape = {"size": 72, "classes": 6, "levels": 4, "max_depth": 2, "criterion": criterion}
    counts = [Case.random(seed, [term], **shape).check(seeds=2) for seed in range(3)]
    robust, certified, _ = np.sum(counts, axis=0)
    assert certified >= 0.8 * robust > 0


def test_a_run_of_cuts_is_ruled_out_only_if_each_of_them_is(monkeypatch):
    monkeypatch.setattr(abstract_node, "_SHORTEST_RUN", 2)
    cases = [
        Case.random(seed, [("flip", 1, "")], size=60, levels=30, max_depth=2) for seed in range(10)
    ]
    for case in cases:
        case.rows = [(a, b, y ^ (at % 4 == 0)) for at, (a, b, y) in enumerate(case.rows)]
        case.queries = np.array(case.rows)[:, :2]
    robust, certified, _ = np.sum([case.check(seeds=1) for case in cases], axis=0)
    assert certified >= 0.8 * robust > 0


@pytest.mark.parametrize(
    ("rows", "query"),
    [
        ([(0, 1), (4, 0), (4, 0)], [5]),
        ([(0, 0, 1), (0, 2, 0), (0, 2, 0), (2, 0, 0), (2, 0, 0)], [2, 2]),
    ],
)
def test_a_missing_row_can_create_a_split(rows, query):
    case = Case(rows, np.array([query]), [("miss", 1, "")], {"max_depth": 2}, [])
    (row,) = case.certify().to_dict()["rows"]
    assert row["verdict"] == "refuted"
    assert case.predict(case.replay(row["witness"]), 0) == [1]


def test_a_removed_row_moves_a_threshold_only_so_far():
    rows = [(x, 0) for x in range(10)] + [(x, 1) for x in range(20, 40, 2)]
    case = Case(rows, np.array([[13.9], [14.2], [15.4], [15.6]]), [("fake", 1, "")], {}, [])
    verdicts = [row.verdict for row in case.certify().rows]
    assert verdicts == ["certified", "refuted", "refuted", "certified"]


def test_a_certificate_covers_every_tie_break():
    rows = [(0, 0, 0)] * 5 + [(1, 1, 1)] * 5
    case = Case(rows, np.array([[0, 1], [1, 1]]), [("flip", 0, "")], {"max_depth": 1}, [])
    assert case.robust(seeds=8).tolist() == [False, True]
    assert [row.verdict for row in case.certify().rows] == ["unknown", "certified"]


def test_values_too_close_to_split_are_no_rival():
    rows = [(5e-8 * y, b, y) for y, b in [(0, 0)] * 8 + [(0, 1)] * 2 + [(1, 1)] * 2 + [(1, 0)]]
    case = Case(rows, np.array([[0, 1]]), [("flip", 1, "")], {"max_depth": 1}, [])
    splits_them = release_of(sklearn.__version__) < (1, 8)
    assert case.robust() == splits_them
    assert case.certify().rows[0].verdict == ("unknown" if splits_them else "refuted")


@pytest.mark.parametrize(
    ("rows", "query", "terms", "options"),
    [
        pytest.param(
            [(0, 0)] * 5 + [(10, 1)] * 5,
            0,
            [("fake", 1, ", a == 0 and y == 1"), ("flip", 1, ", y == 0")],
            {"min_samples_leaf": 5},
            id="a flip makes a row removable",
        ),
        pytest.param(
            [(-1, 0), (0, 0)] * 3 + [(1, 1), (20, 1), (20, 0)],
            1,
            [("fake", 1, ", a >= 2")],
            {},
            id="one row holds the threshold in its gap",
        ),
        pytest.param(
            [(0, 0)] * 60 + [(0, 1)] + [(2, 0)] * 5 + [(4, 1)] * 39 + [(4, 0)] * 21,
            2,
            [("miss", 3, "")],
            {},
            id="rows are added between two cuts",
        ),
    ],
)
def test_narrow_routes_to_a_change_are_found(rows, query, terms, options):
    case = Case(rows, np.array([[query]]), terms, {"max_depth": 1, **options}, [query])
    assert case.check().tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("rows", "query", "term", "least_leaf"),
    [
        pytest.param(3, 0, ("fake", 1, ""), 0.25, id="a smaller table allows a smaller leaf"),
        pytest.param(2, 8, ("miss", 1, ", y == 0"), 3, id="a row of the other class fills a leaf"),
    ],
)
def test_a_change_can_make_a_split_legal(rows, query, term, least_leaf):
    options = {"max_depth": 1, "min_samples_leaf": least_leaf}
    case = Case([(0, 1)] * rows + [(10, 0)] * 10, np.array([[query]]), [term], options, [query])
    assert not case.robust()
    assert case.certify().rows[0].verdict != "certified"


def test_the_radius_is_the_largest_safe_budget():
    case = Case.random(5, [("flip", 1, "")], size=11, levels=2, max_depth=1)
    radii = np.array([row.radius for row in case.certify(radius=True).rows])
    assert len(set(radii)) > 1
    for budget in range(4):
        case.terms = [("flip", budget, "")]
        assert ((radii >= budget) == case.robust(seeds=4)).all()
