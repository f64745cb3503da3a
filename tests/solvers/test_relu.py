"""Bounds for ReLU networks, at every round of splitting, against a list of all outcomes."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from evenhand.ir.network import CPT
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers.ensembles import relu
from evenhand.solvers.ensembles.relu.boxes import SortedSpace
from evenhand.solvers.ensembles.relu.halfspaces import WAVES, mass_above
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference.enumeration import list_outcomes

SIZES = {"long": 150, "short": 6, "kind": 4, "flag": 2}


def population(random):
    """Two columns share a parent, one has a parent of its own, and some outcomes cannot occur."""
    bins, flags = random.integers(3, size=400), random.integers(2, size=400)
    network = {"bin": CPT.tally({}, 3, 0, bins), "lone": CPT.tally({}, 2, 0, flags)}
    for key in ("long", "short"):
        drawn = (random.random(400) ** (1 + 2 * bins) * (SIZES[key] - 1)).astype(int)
        network[key] = CPT.tally({"bin": 3}, SIZES[key], bins, drawn)
    kinds = flags + random.integers(3, size=400)
    network["kind"] = CPT.tally({"lone": 2}, 4, flags, kinds)
    return network | {"flag": CPT.tally({}, 2, 0, random.integers(2, size=7))}


def networks(random, widths, count, *, whole=False, origin=0.0):
    """Copies that differ in a constant feature. Whole numbers make many outputs exactly 0."""
    tidy = np.round if whole else np.asarray
    inputs = {key: tidy(random.normal(size=(size, 1))) for key, size in SIZES.items()}
    inputs["kind"] = np.eye(4)
    inputs["long"] = origin + np.c_[inputs["long"], -(inputs["long"] ** 3)]
    sizes = [9, *widths, 1]
    weights = [tidy(random.normal(size=each)) for each in pairwise(sizes)]
    biases = [tidy(random.normal(size=size)) for size in sizes[1:]]
    biases[0] -= origin * weights[0][:2].sum(axis=0)
    drawn = {key: random.integers(size, size=99) for key, size in SIZES.items()}
    copies = [inputs | {"flag": np.c_[inputs["flag"], [at, at]]} for at in range(count)]
    biases[-1] -= np.median(ReluNetwork(copies[0], weights, biases, 0).output(drawn, 99))
    return [ReluNetwork(each, weights, biases, 1e-12 if whole else 0.02) for each in copies]


@pytest.mark.parametrize("seed", range(48))
def test_every_round_encloses_the_value_and_the_last_is_close(seed):
    random, or_none = np.random.default_rng(seed), seed % 2 == 1
    drawn, widths = population(random), [(), (6,), (5, 4), (4, 4, 4, 3)][seed // 2 % 4]
    own = networks(random, widths, 1 + seed % 3, whole=16 <= seed < 32, origin=1e4 * (seed >= 40))
    if 32 <= seed < 40:
        own.append(replace(networks(random, (3, 3), 1)[0], inputs=own[0].inputs))
    listing = list_outcomes(drawn, 10**6)
    outputs = np.array([each.output(listing.outcomes, len(listing)) for each in own])
    surely, possibly = (
        listing.chances @ ((outputs > edge).all(axis=0) | (outputs < -edge).all(axis=0) & or_none)
        for edge in (own[0].error, -own[0].error)
    )

    def checks(_, bounds):
        assert bounds.lower <= surely + 1e-13
        assert bounds.upper >= possibly - 1e-13
        return False

    found = relu.bound_networks(own, drawn, SolverGoal(), math.inf, checks, or_none=or_none)
    checks(0, found)
    assert found.width <= possibly - surely + (1e-6 if seed < 40 else 1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_mass_of_a_half_space_is_bounded_closely(seed):
    random = np.random.default_rng(seed)
    drawn = population(random)
    (network,) = networks(random, (), 1)
    space = SortedSpace.of([network], drawn)
    listing = list_outcomes(drawn, 10**6)
    (sorted_network,), outputs = space.networks, network.output(listing.outcomes, len(listing))
    shifts = np.quantile(outputs, np.linspace(0.01, 0.99, 50))
    functions = np.tile(np.r_[sorted_network.biases[0], sorted_network.weights[0][:, 0]], (50, 1))
    functions[:, 0] -= shifts + 1e-9
    values = outputs - shifts[:, None]
    ranges = np.tile([[0, len(each)] for each in sorted_network.inputs.values()], (50, 1, 1))
    reach = np.abs(values).max(axis=1)
    found = mass_above(space, ranges, functions, reach, np.ones(50))
    assert (found <= (values >= 0) @ listing.chances).all()
    assert (found >= (values >= 2 * reach[:, None] / WAVES) @ listing.chances - 0.02).all()


def test_one_box_settles_most_of_a_linear_score():
    random = np.random.default_rng(0)
    own, drawn = networks(random, (), 1), population(random)
    assert relu.bound_networks(own, drawn, SolverGoal(), 0, lambda *_: True).width < 0.15
