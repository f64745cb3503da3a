"""The inequalities that certificates rest on, and the solver, each against direct computation."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import entropy as shannon

from evenhand.verifiers.trees import bins, impurity, milp, split_domain, sweeps


def true_cost(counts, entropy):
    size = counts.sum()
    return size and size * (shannon(counts) if entropy else 1 - ((counts / size) ** 2).sum())


@pytest.mark.parametrize("entropy", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 8])
def test_the_cost_lies_between_secant_and_tangent_after_any_changes(classes, entropy):
    random = np.random.default_rng(classes)
    for _ in range(40):
        counts = random.integers(random.choice([7, 40]), size=classes).astype(float)
        totals, tally = random.integers(3, size=3), np.column_stack([counts] * 3)
        ranges, below = np.empty((classes, 2)), np.empty(classes)
        impurity.share_ranges(tally, totals, np.ones(classes, bool), ranges)
        impurity.secant(ranges, tally, totals, entropy, below)
        above = impurity.tangent(counts, entropy, 0.5)
        for _ in range(10):
            changed, (source, sink) = counts.copy(), random.integers(classes, size=2)
            flipped = min(changed[source], totals[impurity.FLIPS])
            changed[source] -= min(changed[source], flipped + totals[impurity.REMOVALS])
            changed[sink] += flipped + totals[impurity.ADDITIONS]
            cost = true_cost(changed, entropy)
            assert impurity.cost(changed, entropy) == pytest.approx(cost, abs=1e-12)
            assert below @ changed - 1e-10 <= cost <= above @ changed + 1e-10
            assert (ranges[:, 0] * changed.sum() <= changed + 1e-12).all()
            assert (ranges[:, 1] * changed.sum() >= changed - 1e-12).all()


@pytest.mark.parametrize("entropy", [False, True])
def test_with_many_classes_the_secant_is_close_to_the_worst_flips(entropy):
    counts, totals = np.full(20, 50.0), np.array([5, 0, 0])
    tally, ranges, below = np.column_stack([counts] * 3), np.empty((20, 2)), np.empty(20)
    impurity.share_ranges(tally, totals, np.zeros(20, bool), ranges)
    impurity.secant(ranges, tally, totals, entropy, below)
    counts[:2] += 5, -5
    assert 0 <= true_cost(counts, entropy) - below @ counts + 1e-9 < 0.01


def test_root_prices_total_the_root_of_the_saving_under_one_sign():
    prices = np.empty((2, 2))
    for sides in np.random.default_rng(0).integers(9, size=(200, 2, 2)).astype(float):
        size, totals = sides.sum(), []
        saving = true_cost(sides.sum(axis=0), False) - sum(true_cost(s, False) for s in sides)
        for sign in (1.0, -1.0):
            impurity.root_prices(*sides.sum(axis=1), sign, prices)
            totals.append((prices * sides).sum())
            assert (prices >= 0).all()
        assert 2 * (size**1.5 - min(totals)) ** 2 == pytest.approx(size * saving, abs=1e-9)


@pytest.mark.parametrize("by_sums", [False, True])
def test_the_solver_agrees_with_enumeration(by_sums):
    random, statuses = np.random.default_rng(0), set()
    points = np.array([[*point, 0] for point in product(range(4), repeat=4)], dtype=float)
    for _ in range(300):
        matrix = random.integers(-9, 10, size=(5, 5)) / 3
        constants = random.integers(-9, 10, size=5) / 3
        program = matrix, constants, points[-1].copy(), random.normal(size=5)
        if by_sums:
            status, point, _ = milp.solve_by_sums(*program, np.array([0, 0, 1, 1]), 1000)
        else:
            status, point, _ = milp.solve(*program, 0, 1000)
        feasible = (points @ matrix.T + constants >= -1e-9).all(axis=1).any()
        assert status == (milp.SOLVED if feasible else milp.INFEASIBLE)
        if feasible:
            assert (matrix @ point.round() + constants >= -1e-9).all()
        statuses.add(status)
    assert len(statuses) == 2


def test_an_unfinished_solve_is_not_infeasible():
    matrix, constants = np.array([[2.0, -2, 0], [-2, 2, 0]]), np.array([-1.0, 1])
    program = matrix, constants, np.array([50.0, 50, 0]), np.ones(3)
    assert milp.solve(*program, 0, 5)[0] == milp.UNDECIDED
    assert milp.solve(*program, 0, 1000)[0] == milp.INFEASIBLE


@pytest.mark.parametrize(("upper", "is_refuted"), [(2, False), (1, True)])
def test_multipliers_close_a_branch_only_if_the_data_bear_them_out(upper, is_refuted):
    at_least_two = np.array([[1.0]]), np.array([-2.0]), np.zeros(1), np.array([float(upper)])
    assert milp._is_farkas_certificate(np.ones(1), 1.0, *at_least_two) == is_refuted
    assert not milp._is_farkas_certificate(np.ones(1), -1.0, *at_least_two)


@pytest.mark.parametrize("entropy", [False, True])
def test_a_sweep_that_leaps_over_equal_values_finds_the_cheapest_cuts(entropy):
    random = np.random.default_rng(0)
    shown = random.random((12, 30)) < np.linspace(0, 1, 12)[:, None]
    values = (random.integers(1, 5, size=shown.shape) * shown).astype(np.float32)
    labels, order = random.integers(3, size=30), values.argsort().astype(np.int32)
    nobody = np.empty((12, 0), np.float32), np.empty((12, 0), np.int64)
    costs, _, _, floors = sweeps.best_cuts(
        order, np.arange(12), values, labels, *nobody, np.bincount(labels) * 1.0, entropy, 4, 0.0
    )
    for column, cost, floor in zip(values, costs, floors, strict=True):
        cuts = [(labels[column <= low], labels[column > low]) for low in np.unique(column)]
        each = np.array([sum(true_cost(np.bincount(s), entropy) for s in cut) for cut in cuts])
        legal = [min(map(len, cut)) >= 4 for cut in cuts]
        assert (cost, floor) == pytest.approx((each[legal].min(initial=np.inf), each.min()))


@pytest.mark.parametrize("classes", [2, 3])
def test_flips_keep_the_saving_of_a_cut_within_its_bounds(classes):
    random, reached = np.random.default_rng(classes), 0

    def saving(labels, at):
        parts = labels, labels[:at], labels[at:]
        whole, left, right = (true_cost(np.bincount(part), False) for part in parts)
        return whole - left - right

    for at in range(1, 9):
        labels = np.sort(random.integers(classes, size=9))
        least, most = (
            split_domain.saving_after(saving(labels, at), at, 9 - at, n) for n in (-2, 2)
        )
        for rows, new in product(combinations(range(9), 2), product(range(classes), repeat=2)):
            changed = labels.copy()
            changed[list(rows)] = new
            after = saving(changed, at)
            assert least - 1e-6 <= after <= most + 1e-6
            reached += after > most - 1e-6
    assert reached


@pytest.mark.parametrize("most_bins", [4, 9, 128])
@pytest.mark.parametrize("totals", [(0, 0, 0), (1, 0, 0), (0, 2, 0), (0, 0, 2), (1, 1, 1)])
def test_no_side_of_a_split_turns_a_query_that_is_out_of_reach(monkeypatch, most_bins, totals):
    monkeypatch.setattr(bins, "MOST_BINS", most_bins)
    random, safe = np.random.default_rng(most_bins), 0
    flips, removals, additions = totals
    for _ in range(30):
        values = random.integers(16, size=(2, 90)).astype(np.float32)
        labels = random.choice(3, 90, p=[0.1, 0.8, 0.1])
        rows = np.flatnonzero(random.random(90) < 0.8).astype(np.int32)
        queries = (random.integers(-2, 34, size=(2, 40)) / 2).astype(np.float32)
        binned = bins.ValueBins.of(values, values.argsort())
        counts = bins.histogram(binned, rows, labels, 3)
        asked = queries, np.arange(40), np.ones(40, np.int64)
        at_risk = bins.within_reach(binned, counts, np.array(totals), *asked)
        for feature, threshold, left in product(range(2), np.arange(-2, 18, 0.5), (True, False)):
            side = rows[(values[feature, rows] <= threshold) == left]
            votes = np.bincount(labels[side], minlength=3)
            rival = votes[[0, 2]].max() + flips + additions
            if rival >= max(votes[1] - flips - removals, 1):
                assert at_risk[(queries[feature] <= threshold) == left].all()
        safe += (~at_risk).sum()
    assert safe > 50
