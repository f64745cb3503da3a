"""Sums of trees over a network, laid out as flat arrays with a level for each variable."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.network import CPT, Assignments, BayesNet, Key, draw, parent_keys
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.solvers.ensembles.depth_first import order
from evenhand.solvers.ensembles.depth_first.leaves import SortedLeaves, Words

_POINTS = 128
_MOST_STATES = 2**20
_STARTS: list[Key] = [("start", 0), ("start", 1)]


class Levels(NamedTuple):
    """Levels 0 and 1 have one certain outcome, which leaves every leaf open."""

    parents: Integers
    """(levels, parents, 2): each parent's level and size, padded in front with level 0."""
    is_childless: Flags
    """Then outcomes that leave the same leaves open count as one."""
    first_contexts: Integers
    starts: Integers
    """Each context's first entry."""
    outcomes: Integers
    chances: Floats
    first_masks: Integers
    masks: Words
    """By level and outcome."""
    first_closable: Integers
    closable: Words
    """By level and outcome of the last parent: the leaves that some outcome may close."""


def lay_out(leaves: SortedLeaves, given: BayesNet) -> tuple[Levels, float]:
    """Also a bound on the relative rounding error of any product of chances, one for each level."""
    network = order.with_ranges(given, leaves.whole.keys)
    refining = {*leaves.whole.keys, *(network.keys() - given.keys())}
    points = draw(network, _POINTS, np.random.default_rng(0))
    masks, gains = _masks_and_gains(leaves, network, refining, points)
    # The mask of a sole parent already tells all about a variable that it determines.
    parents = parent_keys(network)
    network = {
        key: cpt
        for key, cpt in network.items()
        if key in parents
        or key not in refining
        or len(cpt.parents) != 1
        or np.diff(cpt.starts).max() > 1
    }
    zero = np.zeros(1, dtype=np.int64)
    chain = dict.fromkeys(_STARTS, order.Conditional((), zero, zero, np.ones(1)))
    most = min(_MOST_STATES, 2**9 * _MOST_STATES // (len(network) ** 2 + 1))
    chain |= order.in_order(network, gains, refining, points, most)
    masks |= dict.fromkeys(_STARTS, leaves.every)
    number = {key: at for at, key in enumerate(chain)}
    scopes = np.full((len(chain), max(len(own.parents) for own in chain.values()) or 1, 2), [0, 1])
    starts, closable, entries = [], [], 0
    for scope, (key, own) in zip(scopes, chain.items(), strict=True):
        for at, parent in enumerate(own.parents, -len(own.parents)):
            scope[at] = number[parent], network[parent].size
        starts.append(entries + np.searchsorted(own.contexts, np.arange(scope[:, 1].prod() + 1)))
        closable.append(_by_last_parent(own, scope[-1, 1], ~masks[key]))
        entries += len(own.contexts)
    levels = Levels(
        scopes,
        ~np.isin(np.arange(len(chain)), scopes[:, :, 0]),
        *_stacked(starts),
        np.concatenate([own.outcomes for own in chain.values()]),
        np.concatenate([own.chances for own in chain.values()]),
        *_stacked([masks[key] for key in chain]),
        *_stacked(closable),
    )
    # A turned table is divided by the very sums that later tables take in, so only the rounding of
    # one sum is left over. The search adds up at most one context's chances.
    summed = (
        int(np.diff(cpt.starts).max()) if chain[key].chances is cpt.chances else 2 * cpt.size
        for key, cpt in network.items()
    )
    return levels, (sum(summed) + 8 * len(chain)) * 2.0**-52


def _stacked(parts: Sequence[NDArray[Any]]) -> tuple[Integers, NDArray[Any]]:
    return np.cumsum([0, *map(len, parts)]), np.concatenate(parts)


def _by_last_parent(table: CPT | order.Conditional, size: int, masks: Words) -> Words:
    """For each outcome of the last parent, the union of the masks of those that may follow it."""
    pairs = np.unique(table.contexts % size * len(masks) + table.outcomes)
    unions = np.zeros((size, masks.shape[1]), dtype=np.uint64)
    np.bitwise_or.at(unions, pairs // len(masks), masks[pairs % len(masks)])
    return unions


def _masks_and_gains(
    leaves: SortedLeaves, network: BayesNet, refining: set[Key], points: Assignments
) -> tuple[dict[Key, Words], dict[Key, float]]:
    """A tested variable lends masks to its ranges and its bin. Their gain is the range of the sums
    that each removes, at some points whose other tested variables are known."""
    masks = {key: leaves.every.repeat(cpt.size, axis=0) for key, cpt in network.items()}
    gains = dict.fromkeys(network, 0.0)
    tested = {key: leaves.masks(key, network[key].size) for key in leaves.whole.keys}
    once, twice = np.zeros((2, _POINTS, leaves.every.shape[1]), dtype=np.uint64)
    for key, own in tested.items():
        twice |= once & ~own[points[key]]
        once |= ~own[points[key]]
    for start in tested:
        key, own = start, tested[start]
        others = leaves.every & ~twice & ~(once & own[points[key]])
        while True:
            masks[key] &= own
            gains[key] -= leaves.mean_range(others & own[points[key]])
            if key not in refining or not (cpt := network[key]).parents:
                break
            own = _by_last_parent(cpt, cpt.parent_sizes[-1], own)
            gains[key] += leaves.mean_range(others & own[points[cpt.parents[-1]]])
            key = cpt.parents[-1]
        gains[key] += leaves.mean_range(others)
    return masks, gains
