"""Limits on ratios and gaps keep their risk, over every outcome, and decide from few rows."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy.integrate import trapezoid
from scipy.stats import binom, norm

from evenhand.stats import comparisons
from evenhand.stats.comparisons import Comparison, compare_groups
from evenhand.stats.contrasts import critical_score, lower_limits
from evenhand.stats.intervals import lower_limit, upper_limit
from evenhand.stats.shares import Shares
from evenhand.stats.weights import Weights

RATES = np.unique(np.r_[np.linspace(0, 1, 101)[1:], 0.001, 0.003, 0.997, 0.999])


def all_limits(first, second, risk, is_ratio):
    pairs = np.array(list(product(range(len(first)), range(len(second)))))
    return lower_limits(first, second, pairs, risk, is_ratio=is_ratio).reshape(len(first), -1)


def outcomes(rows):
    return Shares.counted(np.arange(rows + 1), rows)


def ranges(hits, rows, is_ratio=True, limit=Fraction(4, 5), **options):
    shares = Shares.counted(hits, rows)
    comparison = Comparison(shares, shares, is_ratio, limit, **options)
    return comparison, compare_groups([comparison], 0.95)[0]


@pytest.mark.parametrize("risk", [0.3, 0.025, 1e-4])
def test_the_critical_score_keeps_its_risk_at_every_angle(risk):
    score, first = critical_score(risk), np.linspace(-8, 8, 32_001)
    chances = []
    for angle in np.linspace(0.05, np.pi / 4, 30):
        needed = (score - np.sin(angle) * first.clip(0)) / np.cos(angle)
        chances.append(trapezoid(norm.pdf(first) * np.where(needed < 0, 1, norm.sf(needed)), first))
    assert 0.98 * risk < max(chances) <= risk


@pytest.mark.parametrize("is_ratio", [True, False])
@pytest.mark.parametrize("sizes", [(1, 1), (5, 5), (5, 60), (60, 5), (30, 40), (2, 400)])
def test_a_limit_keeps_its_risk_exactly(sizes, is_ratio):
    limits = all_limits(*map(outcomes, sizes), 0.025, is_ratio)
    first, second = (binom.pmf(np.arange(n + 1), n, RATES[:, None]) for n in sizes)
    worst = max(
        first[i] @ (limits > (p / q if is_ratio else p - q)) @ second[j]
        for (i, p), (j, q) in product(enumerate(RATES), repeat=2)
    )
    assert 0.005 * (sizes != (1, 1)) < worst <= 0.025


@pytest.mark.parametrize("is_ratio", [True, False])
def test_the_range_of_two_small_groups_covers_exactly(is_ratio):
    sizes = (8, 14)
    found = [ranges(own, sizes, is_ratio)[1].whole for own in product(range(9), range(15))]
    lowers, uppers = np.array([own.to_list() if own else [0, 1] for own in found]).T
    first, second = (binom.pmf(np.arange(n + 1), n, RATES[:, None]) for n in sizes)
    for (i, p), (j, q) in product(enumerate(RATES), repeat=2):
        truth = min(p, q) / max(p, q) if is_ratio else abs(p - q)
        assert np.outer(first[i], second[j]).ravel() @ ((truth < lowers) | (truth > uppers)) <= 0.05


@pytest.mark.parametrize("is_ratio", [True, False])
@pytest.mark.parametrize("heaviest", [3, 30, 10**6])
def test_a_weighted_limit_keeps_its_risk_whatever_the_rows_chances(heaviest, is_ratio):
    random = np.random.default_rng(heaviest)
    units = np.sort(np.ceil(heaviest ** random.random(6))).astype(int)
    patterns, weights = np.array(list(product([False, True], repeat=6))), Weights("w", units, 1)
    shares = Shares.weighted([weights.weigh(np.arange(6), hits) for hits in patterns])
    limits, misses = all_limits(shares, shares, 0.3, is_ratio), []
    for _ in range(1500):
        chances = random.beta(0.5, 0.5, (2, random.choice([1, 6]))) * np.ones(6)
        first, second = np.where(patterns, chances[:, None], 1 - chances[:, None]).prod(axis=2)
        p, q = chances @ units / units.sum()
        misses.append(first @ (limits > (p / q if is_ratio else p - q)) @ second)
    assert 0.03 < max(misses) <= 0.3


@pytest.mark.parametrize("sizes", [(50, 50), (20, 300), (300, 20)])
def test_a_ratio_is_sharper_than_from_separate_intervals(sizes):
    first, second = map(outcomes, sizes)
    lows, highs = (
        lower_limit(first.hits, sizes[0], 0.0125),
        upper_limit(second.hits, sizes[1], 0.0125),
    )
    limits, separate = all_limits(first, second, 0.025, True), lows[:, None] / highs
    gains = (limits - separate)[separate < 1]
    assert gains.min() > -0.04
    assert np.mean(gains >= 0) > 0.9


@pytest.mark.parametrize(
    ("rates", "rows", "verdict", "least"),
    [([0.5] * 2, 500, "certified", 0.8), ([0.3, 0.5], 500, "refuted", 0.9)],
)
def test_few_rows_decide(rates, rows, verdict, least):
    """Stratified draws, on a Fibonacci lattice."""
    points = (np.arange(610)[:, None] * [1, 377] + 0.5) / 610 % 1
    found = (ranges(hits, rows) for hits in binom.ppf(points, rows, rates))
    assert np.mean([asked.verdict(own.whole) == verdict for asked, own in found]) >= least


@pytest.mark.parametrize("most_pairs", [0, 1000])
@pytest.mark.parametrize("reference", [None, 0])
def test_groups_agree_with_the_whole(monkeypatch, most_pairs, reference):
    monkeypatch.setattr(comparisons, "_MOST_PAIRS", most_pairs)
    random, seen = np.random.default_rng(0), set()
    for is_ratio in [True, False] * 20:
        rows = random.integers(300, 3000, 4)
        rates = (hits := random.binomial(rows, random.uniform(0.4, 0.65, 4))) / rows
        limit = Fraction(4, 5) if is_ratio else Fraction(3, 25)
        asked, found = ranges(hits, rows, is_ratio, limit, reference=reference)
        base = rates.max() if reference is None else rates[reference]
        for own, observed in zip(
            found.groups, rates / base if is_ratio else base - rates, strict=True
        ):
            assert own is None or own.lower <= observed <= own.upper
        verdicts = {asked.verdict(own) for own in found.groups if own}
        seen.add(whole := asked.verdict(found.whole))
        assert (whole == "refuted") == ("refuted" in verdicts)
        assert (whole == "certified") == (verdicts == {"certified"})
    assert len(seen) == 3


@pytest.mark.parametrize("most_pairs", [0, 1000])
@pytest.mark.parametrize(("step", "wrong"), [(1e-6, "refuted"), (-1e-6, "certified")])
def test_verdicts_on_many_groups_at_the_edge_hold_together(monkeypatch, most_pairs, step, wrong):
    monkeypatch.setattr(comparisons, "_MOST_PAIRS", most_pairs)
    random, count = np.random.default_rng(0), 0
    for _ in range(100):
        hits = random.binomial([10**5] + [2000] * 9, [0.5] + [0.4 + step] * 9)
        asked, found = ranges(hits, [10**5] + [2000] * 9)
        count += wrong in map(asked.verdict, found.groups[1:])
    assert count <= 5


def test_a_small_group_is_not_swamped_by_the_pairs_of_large_ones():
    found = ranges([5] + [2500] * 7, [30] + [5000] * 7)[1]
    assert found.groups[0].upper < 1.05 * upper_limit(5, 30, 0.05 / 16) / lower_limit(
        2500, 5000, 0.05 / 16
    )


def test_more_claims_widen_only_the_fair_end():
    asked, alone = ranges([300, 500], 1000)
    for own in (compare_groups([asked] * 3, 0.95)[0], compare_groups([asked], 0.95, 3)[0]):
        assert (own.whole.lower, own.whole.upper > alone.whole.upper) == (alone.whole.lower, True)


def test_rates_between_two_counts_use_the_far_ones():
    lowest, highest = Shares.counted([300, 500], 1000), Shares.counted([340, 530], 1000)
    (found,) = compare_groups([Comparison(lowest, highest, is_ratio=True)], 0.95)
    assert found.whole.lower == ranges([300, 530], 1000)[1].whole.lower
    assert found.whole.upper == ranges([340, 500], 1000)[1].whole.upper
