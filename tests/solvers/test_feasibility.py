from itertools import product

import numpy as np
import pytest

from evenhand.ir.clock import NEVER, Deadline, OutOfTime
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.feasibility.box_search import BoxSearch
from evenhand.solvers.feasibility.constraints import ReluConstraint, SumConstraint

SIZES = {"a": 3, "b": 70, "c": 4}
POINTS = [dict(zip(SIZES, each, strict=True)) for each in product(*map(range, SIZES.values()))]


def random_sum(random):
    def box():
        keys = random.choice(list(SIZES), random.integers(3), replace=False)
        return {k: sum(int(random.random() < 0.6) << at for at in range(SIZES[k])) for k in keys}

    is_relation = random.random() < 0.3
    terms = [
        [(int(random.integers(-9, 9)), box()) for _ in range(4)] + [(-9, {})] * (not is_relation)
        for _ in range(random.integers(4))
    ]
    weights = {key: random.integers(-5, 5, SIZES[key]) for key in SIZES if random.random() < 0.5}
    return SumConstraint(terms, weights, int(random.integers(-3, 12)), is_relation)


def holds(statement, point):
    values = [
        [value for value, box in term if all(mask >> point[k] & 1 for k, mask in box.items())]
        for term in statement.terms
    ]
    weight = sum(own[point[key]] for key, own in statement.weights.items())
    return all(values) and sum(map(max, values)) + weight >= statement.bound


def all_found(statements):
    search = BoxSearch(SIZES, statements)
    return sorted(iter(lambda: search.find(NEVER), None), key=lambda point: [*point.values()])


def test_it_lists_exactly_the_points_that_satisfy_the_sums():
    counts = []
    for seed in range(60):
        random = np.random.default_rng(seed)
        statements = [random_sum(random) for _ in range(2)]
        expected = [point for point in POINTS if all(holds(each, point) for each in statements)]
        assert all_found(statements) == expected, seed
        counts.append(len(expected))
    assert 10 < counts.count(0) < 50


@pytest.mark.parametrize("seed", range(4))
def test_it_lists_exactly_the_points_at_which_a_network_is_high(seed):
    random = np.random.default_rng(seed)
    inputs = {key: random.normal(size=(size, 2)) for key, size in SIZES.items()}
    weights = [random.normal(size=shape) for shape in [(6, 5), (5, 4), (4, 1)]]
    network = ReluNetwork(inputs, weights, [random.normal(size=w.shape[1]) for w in weights], 0)
    outputs = network.output({k: np.array([p[k] for p in POINTS]) for k in SIZES}, len(POINTS))
    least = np.unique(outputs.round(6))[-11:-9].mean()
    expected = [point for point, output in zip(POINTS, outputs, strict=True) if output >= least]
    assert all_found([ReluConstraint(network, inputs, least)]) == expected


def test_a_limit_is_not_an_answer():
    with pytest.raises(OutOfTime):
        BoxSearch(SIZES, [SumConstraint()]).find(Deadline(0))
    with pytest.raises(OutOfTime):
        BoxSearch(SIZES, [SumConstraint()]).find(NEVER, most_steps=1)
