"""Claim: each tree parts the grid into tiles, and in a tile its leaf lies between two values.

A leaf is one tile. A threshold on an axis puts its children's tiles side by side. Any other test
could go either way, so its children's tiles are laid over each other, and each overlap takes the
lower of the least values and the higher of the greatest. Where that would make too many, one child
counts as a single tile, with the extremes of all its leaves.
"""

from typing import NamedTuple

import numpy as np

from evenhand.ir.schema import Integers
from evenhand.solvers.ensembles.grids.layout import Atoms, Forest, Places, unsigned

TOP, BOTTOM, LEFT, RIGHT, NEXT = range(5)
FIRST, LAST, COUNT = range(3)

_MOST_OVERLAPS = 32
_TILES_OF_A_NODE = 4
_FAR = 2**31


class Tiles(NamedTuple):
    cuts: Places
    """For each event that is a threshold on an axis, its place; for the others, 0."""
    halves: Places
    """For those: the rectangle in which it holds, and the one in which it does not."""
    sides: Places
    """Of each tile, and the next one in its list. The first tiles are the nodes' own rectangles."""
    values: Integers
    lists: Places
    """Of each node."""


def allocate(atoms: Atoms, forest: Forest) -> Tiles:
    events, nodes = len(atoms.columns) + 1, len(forest.events)
    return Tiles(
        np.zeros(events, dtype=np.uint32),
        np.tile(np.array([0, _FAR], dtype=np.uint32), (events, 4)),
        np.zeros((_TILES_OF_A_NODE * nodes, 5), dtype=np.uint32),
        np.zeros((_TILES_OF_A_NODE * nodes, 2), dtype=np.int64),
        np.zeros((nodes, 3), dtype=np.uint32),
    )


def set_cut(tiles: Tiles, event: int, axis: int, cut: int, holds_after: bool) -> None:
    tiles.cuts[event] = cut
    for side in range(8):
        tiles.halves[event, side] = _FAR * (side % 2)
    after = 0 if holds_after else 4
    tiles.halves[event, after + 2 * axis] = tiles.halves[event, 5 - after + 2 * axis] = cut


def tile(forest: Forest, count: int, ends: Integers, tiles: Tiles) -> None:
    """Give each node its list of tiles, within the box's ends."""
    _find_rectangles(forest, count, ends, tiles)
    sides, values, lists, links = tiles.sides, tiles.values, tiles.lists, forest.links
    one, two, roots = unsigned(1), unsigned(2), unsigned(forest.first_roots[-1])
    free = unsigned(count)
    for back in range(unsigned(count)):
        node = unsigned(count) - one - back
        yes, no = links[roots + two * node], links[roots + two * node + one]
        if yes == node:
            lists[node, FIRST], lists[node, LAST], lists[node, COUNT] = node, node, 1
            values[node, 0], values[node, 1] = forest.values[node, 0], forest.values[node, 1]
        elif tiles.cuts[forest.events[node]]:
            sides[lists[yes, LAST], NEXT] = lists[no, FIRST]
            lists[node, FIRST], lists[node, LAST] = lists[yes, FIRST], lists[no, LAST]
            lists[node, COUNT] = lists[yes, COUNT] + lists[no, COUNT]
        else:
            more, fewer = (yes, no) if lists[yes, COUNT] > lists[no, COUNT] else (no, yes)
            pairs = unsigned(lists[more, COUNT]) * lists[fewer, COUNT]
            if lists[fewer, COUNT] > 1 and pairs <= _MOST_OVERLAPS and free + pairs < len(sides):
                free = _overlay(tiles, node, more, fewer, free)
                continue
            at = lists[more, FIRST]
            for _ in range(lists[more, COUNT]):
                values[at, 0] = min(values[at, 0], forest.values[fewer, 0])
                values[at, 1] = max(values[at, 1], forest.values[fewer, 1])
                at = sides[at, NEXT]
            for field in range(3):
                lists[node, field] = lists[more, field]


def _find_rectangles(forest: Forest, count: int, ends: Integers, tiles: Tiles) -> None:
    sides, halves, links = tiles.sides, tiles.halves, forest.links
    roots, no_cut = unsigned(forest.first_roots[-1]), np.uint32(len(tiles.cuts) - 1)
    for tree in range(roots):
        root = links[tree]
        sides[root, TOP], sides[root, BOTTOM] = ends[0, 0], ends[0, 1]
        sides[root, LEFT], sides[root, RIGHT] = ends[1, 0], ends[1, 1]
    for node in range(unsigned(count)):
        event = forest.events[node] if tiles.cuts[forest.events[node]] else no_cut
        top, bottom = sides[node, TOP], sides[node, BOTTOM]
        left, right = sides[node, LEFT], sides[node, RIGHT]
        for side in range(2):
            child = links[roots + unsigned(2) * node + unsigned(side)]
            sides[child, TOP] = max(top, halves[event, 4 * side + TOP])
            sides[child, BOTTOM] = min(bottom, halves[event, 4 * side + BOTTOM])
            sides[child, LEFT] = max(left, halves[event, 4 * side + LEFT])
            sides[child, RIGHT] = min(right, halves[event, 4 * side + RIGHT])


def _overlay(tiles: Tiles, node: int, first: int, second: int, free: int) -> int:
    """List the overlaps from the tile `free` on, and return the next that is free."""
    sides, values, lists, start = tiles.sides, tiles.values, tiles.lists, free
    own = lists[first, FIRST]
    for _ in range(lists[first, COUNT]):
        other = lists[second, FIRST]
        for _ in range(lists[second, COUNT]):
            top = max(sides[own, TOP], sides[other, TOP])
            bottom = min(sides[own, BOTTOM], sides[other, BOTTOM])
            left = max(sides[own, LEFT], sides[other, LEFT])
            right = min(sides[own, RIGHT], sides[other, RIGHT])
            sides[free, TOP], sides[free, BOTTOM] = top, bottom
            sides[free, LEFT], sides[free, RIGHT] = left, right
            sides[free, NEXT] = free + unsigned(1)
            values[free, 0] = min(values[own, 0], values[other, 0])
            values[free, 1] = max(values[own, 1], values[other, 1])
            free += unsigned((top < bottom) & (left < right))
            other = sides[other, NEXT]
        own = sides[own, NEXT]
    free = max(free, start + unsigned(1))  # Under tests that contradict, one empty tile is kept.
    lists[node, FIRST], lists[node, LAST] = start, free - unsigned(1)
    lists[node, COUNT] = free - start
    return free
