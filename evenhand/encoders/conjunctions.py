"""A conjunction of trees as one product tree, or as a sum that counts them.

As clauses, each tree has variables of its own, and a solver cannot see that one tree's test settles
another's.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.ir.events import LEAF, Box, Event, Tree, narrowed
from evenhand.ir.models import Model
from evenhand.ir.scores import counting

_MOST_NODES = 8192
_NODES_OF_A_CLAUSE = 64


def simplified(model: Model) -> Model:
    """The same model with one tree or, if that is too large, with a sum that counts the trees."""
    if len(model.trees) < 2:
        return model
    if (whole := _grafted(model.trees)) is not None:
        return replace(model, trees=(whole,))
    if all(len(tree.test) <= _NODES_OF_A_CLAUSE for tree in model.trees):
        return model
    return replace(model, trees=(), scores=(counting(model.trees), *model.scores))


def _grafted(trees: Sequence[Tree]) -> Tree | None:
    """The product: each tree under the last one's accepting leaves. None if it is too large."""
    events: dict[Event, int] = {}
    pending: list[tuple[int, int, Box]] = [(0, 0, {})]
    nodes = []
    for number, node, box in pending:  # It grows, so that parents come first.
        while True:
            tree = trees[number]
            if tree.test[node] == LEAF:
                if not tree.accepts[node] or number == len(trees) - 1:
                    nodes.append((LEAF, 0, tree.accepts[node]))
                    break
                number, node = number + 1, 0
                continue
            event = tree.events[tree.test[node]]
            yes, no = narrowed(box, event), narrowed(box, event.negated())
            if yes is not None and no is not None:
                nodes.append((events.setdefault(event, len(events)), len(pending), False))
                pending += [(number, tree.yes[node], yes), (number, tree.no[node], no)]
                break
            node = tree.no[node] if yes is None else tree.yes[node]
        if len(pending) > _MOST_NODES:
            return None
    test, first_child, accepts = np.array(nodes, dtype=np.int64).T
    return Tree(list(events), test, first_child, first_child + 1, accepts == 1)
