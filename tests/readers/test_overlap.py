"""Training rows are left out by id, and otherwise only noticed."""

import io

import numpy as np
import pandas as pd
import pytest

import evenhand as eh
from evenhand.readers.tables.overlap import find_overlap


def coarse(rows, random):
    """About half of such people share all their values with one of 2,000 others."""
    ages, counts = random.integers(18, 70, rows), random.geometric(0.15, rows)
    return pd.DataFrame({"age": ages, "count": counts, "town": random.choice(list("abcd"), rows)})


def ids(table, train):
    pair = (
        pd.DataFrame({"id": own, "x": np.arange(len(own)) + 0.5 * at})
        for at, own in enumerate((table, train))
    )
    return find_overlap(*pair, ["x"], "id")


@pytest.mark.parametrize(
    "own", [[7, 8], ["7", "8"], [7.0, 8.0], ["007", "008"], [" 7", "x"], ["7.0", "8"]]
)
@pytest.mark.parametrize("others", [[7, 9], ["7", "a"], [7.0, None], ["0007", "0009"]])
def test_an_id_is_the_same_however_it_is_typed(own, others):
    overlap = ids(own, others)
    assert (list(overlap.fresh), overlap.left_out, overlap.sign) == ([False, True], 1, None)


def test_ids_that_only_look_alike_are_kept_apart():
    assert list(ids(["7", "007", "aB"], ["7", "Ab"]).fresh) == [False, True, True]
    assert list(ids([2**60, 2**60 + 1], [str(2**60)]).fresh) == [False, True]
    with pytest.raises(eh.InputError, match="too long"):
        ids([2**60, 2**60 + 1], [float(2**60)])
    with pytest.raises(eh.InputError, match="everyone"):
        ids([1, 2], [1, 2, 3])


def test_rows_without_an_id_are_kept_and_judged_by_their_values():
    assert list(ids([None, "NA", "a"], [None, "NA", "a"]).fresh) == [True, True, False]
    people = pd.DataFrame({"id": range(600), "x": np.random.default_rng(0).random(600)})
    nameless = people.assign(id=people.id.mask(people.id.between(200, 299)))
    for table, train in ((nameless[200:], people[:300]), (people[200:], nameless[:300])):
        overlap = find_overlap(table, train, ["x"], "id")
        assert overlap.fresh.all()
        assert overlap.sign.startswith("100 of its")


def test_matches_are_weighed_against_the_training_tables_own_duplicates():
    random = np.random.default_rng(0)
    for _ in range(30):
        train, fresh = coarse(2000, random), coarse(2000, random)
        assert 0.4 < len(fresh.merge(train.drop_duplicates())) / 2000 < 0.6
        assert find_overlap(fresh, train, list(train), None).sign is None
        mixed = find_overlap(pd.concat([fresh[600:], train[:600]]), train, list(train), None)
        assert (mixed.fresh.all(), mixed.left_out) == (True, 0)
        assert "match training rows" in mixed.sign


@pytest.mark.parametrize("kind", [np.float32, np.float64])
@pytest.mark.parametrize("form", [None, "%.2f", "%.6f", "%g", "%.4g", "%.10g"])
def test_numbers_match_after_a_file_has_rounded_them(kind, form):
    people = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 4)) * [1, 30, 1e4, 0.1])
    people = people.add_prefix("x").mask(lambda table: table > 1e4)
    saved = pd.read_csv(io.StringIO(people.astype(kind).to_csv(index=False, float_format=form)))
    if kind is np.float32 and form:
        people = people.astype(kind)
    for table, train in ((saved, people), (people, saved)):
        sign = find_overlap(table[200:], train[:300], list(people), None).sign
        assert sign.startswith("100 of its rows")
