"""Which variables to decide first, so that the formula falls apart early.

Eliminating the variable with the fewest neighbors, over and over, gives a tree decomposition. The
variables near its root separate the rest.
"""

import heapq
from collections.abc import Sequence

from evenhand.ir.formula import Clause

_WIDEST_BAG = 100
_MOST_WORK = 10_000_000
_MOST_NARROWNESS = 30
_WEIGHT = 1.5


def priorities(clauses: Sequence[Clause], count: int) -> list[float]:
    """A bonus for each of the variables 0 to `count`. A narrow decomposition counts for more."""
    neighbors: list[set[int]] = [set() for _ in range(count + 1)]
    for clause in clauses:
        if len(clause) <= _WIDEST_BAG:
            variables = set(map(abs, clause))
            for variable in variables:
                neighbors[variable] |= variables
    order = _eliminate(neighbors)
    # Whatever was too tangled to eliminate is the root.
    width = max(count - len(order), 1, *(len(neighbors[variable]) + 1 for variable in order))
    depths = [0] * (count + 1)
    for variable in reversed(order):
        depths[variable] = 1 + max((depths[other] for other in neighbors[variable]), default=0)
    deepest, weight = max(depths) or 1, _WEIGHT * min(count / width, _MOST_NARROWNESS) ** 2
    return [weight * (1 - depth / deepest) for depth in depths]


def _eliminate(neighbors: list[set[int]]) -> list[int]:
    """The order of elimination. Each variable is left with the neighbors that outlast it."""
    heap = [(len(bag), variable) for variable, bag in enumerate(neighbors) if variable]
    heapq.heapify(heap)
    order: dict[int, None] = {}
    work = 0
    while heap and heap[0][0] <= _WIDEST_BAG and work < _MOST_WORK:
        size, variable = heapq.heappop(heap)
        bag = neighbors[variable]
        if variable in order or size != len(bag):
            continue
        order[variable] = None
        work += size * (size + 20)
        bag.discard(variable)
        for other in bag:
            neighbors[other] |= bag
            neighbors[other].discard(variable)
            heapq.heappush(heap, (len(neighbors[other]), other))
    return list(order)
