import math

import numpy as np
import pytest
from scipy.stats import binom, norm

from evenhand.stats.intervals import lower_limit, upper_limit
from evenhand.verifiers.subgroups.gaps import Split, radius_for, unseen_gap


def every_outcome(rows, rows_outside):
    hits, others = np.meshgrid(np.arange(rows + 1.0), np.arange(rows_outside + 1.0), indexing="ij")
    return Split(hits, np.full_like(hits, rows), others, np.full_like(hits, rows_outside))


@pytest.mark.parametrize(("rows", "rows_outside"), [(3, 40), (60, 70)])
@pytest.mark.parametrize("risk", [0.05, 1e-4])
def test_the_exact_chance_of_overstating_a_gap_is_within_the_risk(rows, rows_outside, risk):
    outcomes = every_outcome(rows, rows_outside)
    lower = outcomes.lower_end(radius_for(risk))
    rates = np.linspace(0.01, 0.99, 21)
    inside = binom.pmf(np.arange(rows + 1), rows, rates[:, None])
    outside = binom.pmf(np.arange(rows_outside + 1), rows_outside, rates[:, None])
    worst = max(
        first @ (lower > rate - other) @ second
        for rate, first in zip(rates, inside, strict=True)
        for other, second in zip(rates, outside, strict=True)
    )
    assert risk / 50 < worst <= risk


@pytest.mark.parametrize("risk", [0.25, 0.025, 1e-6, 1e-40])
def test_the_radius_keeps_the_chance_of_leaving_the_disc_within_the_risk(risk):
    radius = float(radius_for(risk))
    chance = math.erfc(radius / math.sqrt(2)) / 2 + math.exp(-(radius**2) / 2) / 4
    assert 0.6 * risk < chance <= risk


@pytest.mark.parametrize("rule_sets", [2, 1000, 10**12])
def test_rule_sets_that_share_the_risk_stay_within_it_together(rule_sets):
    radius = float(radius_for(0.025, math.log(rule_sets)))
    chance = math.erfc(radius / math.sqrt(2)) / 2 + math.exp(-(radius**2) / 2) / 4
    assert 0.6 * 0.025 < rule_sets * chance <= 0.025


def test_the_staircase_covers_the_whole_disc():
    split, angles = Split.of(40, 20, (70, 130)), np.linspace(0, math.pi / 2, 5000)
    inside = lower_limit(40, 60, norm.sf(4 * np.cos(angles)))
    outside = upper_limit(30, 140, norm.sf(4 * np.sin(angles)))
    assert 0 <= (inside - outside).min() - split.lower_end(4.0) < 0.005


def test_with_many_rows_the_margin_is_the_radius_in_standard_errors():
    split = Split.of(300_000, 700_000, (500_000, 1_500_000))
    error = math.sqrt(0.3 * 0.7 / 1e6 + 0.2 * 0.8 / 1e6)
    assert 4 <= (split.gap - split.lower_end(4.0)) / error <= 4.08
    assert 4 <= (split.upper_end(4.0) - split.gap) / error <= 4.08


@pytest.mark.parametrize("radius", [0.0, 2.0, 6.0])
def test_the_quick_test_never_rejects_a_higher_lower_end(radius):
    random = np.random.default_rng(0)
    rows = np.round(10 ** random.uniform(0, 5, (2, 1500)))
    hits = np.round(rows * random.beta(0.4, 0.4, rows.shape))
    split = Split(hits[0], rows[0], hits[1], rows[1])
    lower = split.lower_end(radius)
    for at in np.flatnonzero(lower > 1e-6):
        assert split[at].may_exceed(lower[at] - 1e-9, radius)
    assert not split.may_exceed(0.5, radius)[split.gap < 0.5].any()


def test_the_lower_end_rises_with_hits_and_falls_with_misses():
    hits, misses = np.meshgrid(np.arange(1.0, 30), np.arange(45.0), indexing="ij")
    lower = Split.of(hits, misses, (30, 45)).lower_end(3.0)
    assert (np.diff(lower, axis=0) >= -1e-12).all()
    assert (np.diff(lower, axis=1) <= 1e-12).all()


def test_a_huge_radius_gives_limits_that_are_numbers():
    lower = Split.of([2, 5, 7995], [7998, 0, 5], (9000, 90_000)).lower_end(np.full(3, 35.0))
    assert ((lower >= -1) & (lower <= 1)).all()


@pytest.mark.parametrize("totals", [(60, 60), (6, 114), (100, 30)])
def test_the_unseen_gap_covers_every_interval_that_includes_zero(totals):
    hits, misses = np.indices(np.add(totals, 1)).reshape(2, -1)
    sized = (hits + misses >= 12) & (hits + misses <= sum(totals) - 12)
    split = Split.of(hits[sized], misses[sized], totals)
    lower, upper = split.lower_end(3.5), split.upper_end(3.5)
    widest = np.maximum(upper, -lower)[(lower <= 0) & (upper >= 0)].max()
    assert widest <= unseen_gap(np.array(totals, dtype=float), 12, 3.5) <= widest + 0.1
