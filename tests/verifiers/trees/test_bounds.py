"""The inequalities that certificates rest on, and the solver, each against direct computation."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import entropy as shannon

from evenhand.verifiers.trees import impurity, milp, sweeps


def true_cost(counts, entropy):
    size = counts.sum()
    return size and size * (shannon(counts) if entropy else 1 - ((counts / size) ** 2).sum())


@pytest.mark.parametrize("entropy", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_cost_lies_between_secant_and_tangent_after_any_changes(classes, entropy):
    random = np.random.default_rng(classes)
    for _ in range(40):
        counts, totals = random.integers(7, size=classes).astype(float), random.integers(3, size=3)
        ranges, below = np.empty((classes, 2)), np.empty(classes)
        impurity.share_ranges(np.column_stack([counts] * 3), totals, np.ones(classes, bool), ranges)
        impurity.secant(ranges, entropy, below)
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
