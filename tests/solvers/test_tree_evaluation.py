"""Sums of trees at many points at once, and the guess at whether splitting them will help."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from evenhand.ir.events import LEAF, Event
from evenhand.ir.leaf_masks import LeafMasks
from evenhand.ir.network import CPT
from evenhand.ir.scores import TreeSum
from evenhand.solvers.ensembles.forecast import is_out_of_reach
from evenhand.solvers.feasibility.batch import BatchSearch
from evenhand.solvers.feasibility.batch.bounds import Boxes
from evenhand.support.clock import NEVER

VALUES = 12


def grown(random, sizes, keys=4):
    """Trees with these numbers of leaves, whose tests have from no edge to five."""
    events = [
        Event(at % keys, tuple(sorted(random.choice(VALUES, at % 6, replace=False).tolist())))
        for at in range(10 * keys + 1)
    ]
    nodes, roots = [], []
    for size in sizes:
        roots.append(len(nodes))
        leaves = [len(nodes)]
        nodes.append((LEAF, 0, 0))
        while len(leaves) < size:
            node = leaves.pop(random.integers(len(leaves)))
            nodes[node] = (random.integers(len(events)), len(nodes), len(nodes) + 1)
            leaves += nodes[node][1:]
            nodes += [(LEAF, 0, 0)] * 2
    test, yes, no = np.array(nodes).T
    low = random.integers(-(2**40), 2**40, len(test)) * (test == LEAF)
    return TreeSum(events, test, yes, no, np.array(roots), low, low + (test == LEAF), 0)


def one_by_one(score, point):
    total = 0
    for node in score.roots:
        while score.test[node] != LEAF:
            event = score.events[score.test[node]]
            holds = sum(edge <= point[event.key] for edge in event.edges) % 2
            node = score.yes[node] if holds else score.no[node]
        total += score.low[node]
    return total


@pytest.mark.parametrize("largest", [1, 2, 32, 33, 64, 65])
@pytest.mark.parametrize("seed", range(3))
def test_masks_and_walks_reach_the_right_leaves(largest, seed):
    random = np.random.default_rng(seed)
    whole = grown(random, [1, largest, *random.integers(1, largest + 1, 3)])
    points = random.integers(VALUES, size=(300, 4))
    for score in (whole, replace(whole, roots=whole.roots[1:3])):
        assert (LeafMasks.of(score, score.roots) is not None) == (1 < largest <= 64)
        expected = np.array([one_by_one(score, point) for point in points])
        for count in (300, 40):
            low, high = score.totals(dict(enumerate(points[:count].T)), count)
            assert np.array_equal(low, expected[:count])
            assert np.array_equal(high, low + len(score.roots))


def test_only_a_close_call_among_too_many_outcomes_is_out_of_reach():
    score = grown(np.random.default_rng(0), [100] * 100, keys=8)
    network = {key: CPT.tally({}, VALUES, 0, np.arange(VALUES)) for key in score.keys}
    assert is_out_of_reach(score, network, 10**5)
    assert not is_out_of_reach(score, network, 10**9)
    assert not is_out_of_reach(replace(score, bound=70 * 2**40), network, 10**5)
    assert not is_out_of_reach(grown(np.random.default_rng(0), [4] * 100, keys=8), network, 10**5)
    shallow = grown(np.random.default_rng(0), [12] * 100, keys=8)
    assert [is_out_of_reach(shallow, network, boxes) for boxes in (10**5, 10**7)] == [True, False]


@pytest.mark.parametrize("largest", [2, 32, 64, 65])
@pytest.mark.parametrize("free", [0, 2, 4])
def test_boxes_are_decided_as_their_points_are(largest, free):
    random = np.random.default_rng(largest + free)
    score = grown(random, [1, largest, *random.integers(1, largest + 1, 3)])
    score = replace(score, high=score.low)
    # The last column ranges too, and no tree tests it.
    low = random.integers(VALUES - 2, size=(25, 5))
    high = low + random.integers(3, size=low.shape) * np.r_[np.arange(4) < free, True]
    score = replace(score, bound=int(np.median([one_by_one(score, point) for point in low])))
    ranging = [*range(free), 4]
    search = BatchSearch(
        [score],
        {key: low[:, key] for key in range(free, 4)},
        {key: np.ones(VALUES, dtype=bool) for key in ranging},
    )
    boxes = Boxes(np.arange(len(low)), low[:, ranging], high[:, ranging])
    found = search.decide(boxes, np.zeros((2, len(low)), dtype=bool), None, 200, NEVER)
    for at, ends in enumerate(zip(low, high + 1, strict=True)):
        occur = {one_by_one(score, each) >= score.bound for each in product(*map(range, *ends))}
        expected = [False in occur, True in occur]
        assert found.found[:, at].tolist() == found.possible[:, at].tolist() == expected
