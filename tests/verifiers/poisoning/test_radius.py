import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

import evenhand as eh
from evenhand.verifiers.poisoning import regions
from evenhand.verifiers.poisoning.radius import bagging_radius, kl_radius
from evenhand.verifiers.poisoning.regions import Regions, Threat, highest
from tests.verifiers.poisoning.enumeration import by_ratio, samples, survives

MNIST = {"rows": 60_000, "bag_size": 100, "keep": 0.8}


def bounds(count, seed=0):
    random = np.random.default_rng(seed)
    top = 1 - random.random(count) ** 3 * 0.7
    return top, (1 - top) * random.choice([1, 0.6, 0.1], count)


def enumerated(top, runner_up, rows, bag_size, keep, sizes, clean, altered, backdoor):
    """The radius for one attack, which turns the row `clean` into `altered`."""
    before = samples([clean] * rows, backdoor and clean, bag_size, keep, sizes)
    radii = np.full(len(top), -1)
    for count in range(rows + 1):
        table = [altered] * count + [clean] * (rows - count)
        found = by_ratio(before, samples(table, backdoor and altered, bag_size, keep, sizes))
        radii += [survives(found, *pair) for pair in zip(top, runner_up, strict=True)]
    return radii


@pytest.mark.parametrize("backdoor", [False, True])
@pytest.mark.parametrize(
    ("rows", "bag_size", "keep", "categories", "columns", "changes"),
    [
        (4, 3, "0.7", 2, 1, 1),
        (4, 2, "0.8", 2, 2, 1),
        (3, 2, "0.6", 2, 2, 2),
        (5, 2, "0.5", 3, 1, 1),
        (4, 1, "0.4", 4, 2, 2),
        (8, 2, "1", 2, 1, 1),
    ],
)
def test_equals_enumeration(rows, bag_size, keep, categories, columns, changes, backdoor):
    top, runner_up = bounds(40)
    rows_before_and_after = (0,) * columns, (1,) * changes + (0,) * (columns - changes)
    sizes = [categories] * columns
    expected = enumerated(
        top, runner_up, rows, bag_size, Fraction(keep), sizes, *rows_before_and_after, backdoor
    )
    setting = {"rows": rows, "bag_size": bag_size, "categories": categories, "changes": changes}
    found = eh.poisoning_radius(top, runner_up, keep=float(keep), backdoor=backdoor, **setting)
    assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("size", "before", "after", "categories", "is_tight"),
    [
        (0, 0, 1, 2, True),
        (0, 5, 7, math.inf, True),
        (0, 0, 7, math.inf, True),
        (0, 7, 0, math.inf, False),
        (0, 1, 7, math.inf, True),
        (2, 0, 1, 5, False),
        (4, 0, 1, math.inf, False),
    ],
)
def test_the_widest_column_stands_for_the_others(size, before, after, categories, is_tight):
    top, runner_up = bounds(60)
    true = enumerated(top, runner_up, 8, 2, Fraction(3, 5), [size], (before,), (after,), False)
    found = eh.poisoning_radius(top, runner_up, rows=8, bag_size=2, keep=0.6, categories=categories)
    assert (found <= true).all()
    assert (found == true).all() == is_tight


def test_rounding_never_certifies_a_tie():
    """With dyadic numbers, the top class's probability can be put exactly on the limit."""
    keep, checked = Fraction(3, 4), 0
    clean = samples([(0,)] * 8, None, 2, keep, [2])
    for count in range(1, 9):
        table = [(1,)] * count + [(0,)] * (8 - count)
        found = by_ratio(clean, samples(table, None, 2, keep, [2]))
        left, limit = Fraction(1, 2), 0
        for clean_mass, poisoned_mass in found:
            part = min(left / poisoned_mass, 1)
            left, limit = left - part * poisoned_mass, limit + part * clean_mass
        for top in float(limit) + np.arange(-4, 5) * 2.0**-53:
            radius = eh.poisoning_radius(top, 1 - top, rows=8, bag_size=2, keep=0.75)
            assert radius < count or survives(found, top, 1 - top)
            checked += not survives(found, top, 1 - top)
        above = float(limit) + 1e-8
        assert eh.poisoning_radius(above, 1 - above, rows=8, bag_size=2, keep=0.75) == count
    assert checked >= 32


def test_a_bound_that_is_won_by_rounding_alone_is_not_certified():
    top = 0.5 + 0.5 / 3
    for nudged in top + np.arange(-8, 9) * 2.0**-53:
        # One of 6 rows moves a sixth of the probability, so the limit is two thirds.
        radius = eh.poisoning_radius(nudged, 1 - nudged, rows=6, bag_size=1, keep=1)
        assert radius == 0


def least(clean, poisoned, top):
    """The paper's lb, for regions listed in its order."""
    arrays = np.array([clean[::-1]]), np.array([poisoned[::-1]])
    return 1 - highest(*arrays, np.array([0]), np.array([1 - top]))[0]


def test_example_4_1_of_the_paper():
    assert samples([(0,), (1,)], None, 1, Fraction(4, 5), [2])[((1, (1,)),)] == Fraction(2, 5)


def test_examples_5_1_and_5_2_of_the_paper():
    masses = Regions(Threat(2, 1, 0.8, 2, 1, False)).masses(np.array([1]))[0]
    assert masses[::-1] == pytest.approx([0.4, 0.5, 0.1])
    assert least([0.4, 0.5, 0.1], [0.1, 0.5, 0.4], 0.95) == pytest.approx(0.8)
    assert eh.poisoning_radius(0.95, 0.05, rows=2, bag_size=1, keep=0.8) >= 1


def test_example_6_1_of_the_paper():
    assert least([0.4, 0.5], [0.1, 0.5], 0.95) == pytest.approx(0.55)


def test_example_6_2_of_the_paper(monkeypatch):
    monkeypatch.setattr(regions, "MOST_DRAWS", 6)
    masses = Regions(Threat(1000, 150, 0.8, 2, 1, False)).masses(np.array([5]))
    assert 1 - masses.sum() == pytest.approx(1.23e-5, rel=0.005)


def test_theorem_d_1_of_the_paper():
    top = np.array([0.6, 0.9, 0.999])
    stated = 60_000 * np.log(4 * top * (1 - top)) / (2 * 100 * np.log(0.2 / 0.8) * 0.6 * 2)
    found = kl_radius(Threat(60_000, 100, 0.8, 2, 2, False), top, 1 - top)
    assert found.tolist() == np.floor(stated).tolist()


def test_the_papers_largest_radius_for_bagging_on_mnist():
    top = 1e-8 ** (1 / 1000)
    radius = eh.poisoning_radius(top, 1 - top, rows=60_000, bag_size=100, keep=1)
    assert round(radius / 600, 2) == 0.66


def exact_regions(count, rows, bag_size, keep):
    """Two categories and one change, by counting the steps up among the poisoned draws."""
    clean = dict.fromkeys(range(-bag_size, bag_size + 1), Fraction(0))
    share = Fraction(count, rows)
    for draws in range(bag_size + 1):
        weight = math.comb(bag_size, draws) * share**draws * (1 - share) ** (bag_size - draws)
        for up in range(draws + 1):
            ways = math.comb(draws, up) * keep**up * (1 - keep) ** (draws - up)
            clean[2 * up - draws] += weight * ways
    return [(clean[t], clean[-t]) for t in sorted(clean, reverse=True)]


@pytest.mark.parametrize(("top", "runner_up"), [(0.98, 0.02), (0.61, 0.16), (1 - 1e-9, 1e-9)])
def test_a_real_size_in_rationals(top, runner_up):
    radius = eh.poisoning_radius(top, runner_up, rows=60_000, bag_size=60, keep=0.8)
    verdicts = [
        survives(exact_regions(count, 60_000, 60, Fraction(4, 5)), top, runner_up)
        for count in (radius, radius + 1)
    ]
    assert verdicts == [True, False]


@pytest.mark.parametrize("backdoor", [False, True])
def test_the_relaxation_and_the_closed_forms_only_lower_the_radius(monkeypatch, backdoor):
    top, runner_up = bounds(200)
    threat = Threat(50_000, 200, 0.6, 2, 2, backdoor)
    exact = eh.poisoning_radius(top, runner_up, **vars(threat))
    monkeypatch.setattr(regions, "MOST_DRAWS", 5)
    relaxed = eh.poisoning_radius(top, runner_up, **vars(threat))
    closed = np.maximum(kl_radius(threat, top, runner_up), bagging_radius(threat, top, runner_up))
    assert ((closed <= relaxed) | (top <= runner_up)).all()
    assert (relaxed <= exact).all()
    assert (closed < relaxed).any()
    assert (relaxed < exact).any()


def test_very_large_bags_fall_back_on_the_kl_bound():
    threat = Threat(10**8, 10**6, 0.501, 2, 1, False)
    radius = eh.poisoning_radius(0.99, 0.01, **vars(threat))
    assert radius == kl_radius(threat, np.array([0.99]), np.array([0.01]))[0]
    assert binom.sf(regions.MOST_DRAWS, 10**6, radius / 10**8) > 0.99


@pytest.mark.parametrize("changes", [784, 10**6])
def test_many_changes_give_the_radius_of_bagging(changes):
    bagging = eh.poisoning_radius(0.98, 0.02, **MNIST | {"keep": 1})
    assert eh.poisoning_radius(0.98, 0.02, changes=changes, **MNIST) == bagging == 391


def test_shapes_and_ends():
    assert type(eh.poisoning_radius(0.9, 0.1, **MNIST)) is int
    table = eh.poisoning_radius([[0.9], [0.3], [1]], [0, 0.3], **MNIST)
    assert table.shape == (3, 2)
    assert (table[1, 1], table[2, 0]) == (-1, 60_000)
    assert table[0, 1] == eh.poisoning_radius(0.9, 0.3, **MNIST)
    assert eh.poisoning_radius([], [], **MNIST).shape == (0,)
    assert eh.poisoning_radius(0.5 + 1e-15, 0.5, **MNIST) == 0
    assert eh.poisoning_radius(0.51, 0.49, **MNIST | {"keep": 0.5}) == 60_000


def test_a_long_array_equals_its_entries():
    top, runner_up = bounds(2000)
    table = eh.poisoning_radius(top, runner_up, **MNIST)
    singles = [eh.poisoning_radius(top[at], runner_up[at], **MNIST) for at in range(0, 2000, 80)]
    assert table[::80].tolist() == singles


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"p_top": 1.2}, "p_top .* 1.2"),
        ({"p_runner_up": [0.1, math.nan]}, "p_runner_up .* nan"),
        ({"p_top": "high"}, "p_top .* 'high'"),
        ({"p_top": [1, 1], "p_runner_up": [0, 0, 0]}, "shapes"),
        ({"rows": 0}, "rows"),
        ({"rows": 10**400}, "rows"),
        ({"bag_size": 2.5}, "bag_size .* 2.5"),
        ({"keep": 0.4}, "keep .* 0.4"),
        ({"categories": 1}, "categories"),
        ({"changes": 0}, "changes"),
        ({"backdoor": "no"}, "backdoor"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(eh.InputError, match=message):
        eh.poisoning_radius(**{"p_top": 0.9, "p_runner_up": 0.1, **MNIST, **change})
