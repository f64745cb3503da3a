"""Variable elimination in a Bayesian network: the expected product of functions of its leaves.

A whole batch of such products goes through the network at once, as matrix products.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.network import BayesNet, Key, ancestry, parent_keys
from evenhand.ir.schema import Floats
from evenhand.support.clock import Deadline

_MOST_STATES = 2**17
_CELLS_IN_CACHE = 2**16
_CELLS_WAITING = 2**23

Factor = NDArray[Any]
"""Axes for some variables, in the network's order, and a last axis for the batch."""


@dataclass(frozen=True, eq=False)
class _SumOut:
    """Sums one variable out of the product of the factors that mention it."""

    inputs: list[tuple[int, tuple[int, ...]]]
    """Each factor's slot, and the shape that lines its axes up with the others'."""
    table: Floats
    """Axes: variables that the factors mention, the other parents as one, the variable itself."""
    shape: tuple[int, ...]
    order: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class EliminationPlan:
    leaves: list[Key]
    leaf_shapes: list[tuple[int, ...]]
    leaf_orders: list[tuple[int, ...]]
    steps: list[_SumOut]
    results: list[int]
    largest: int
    """The most states in any factor."""
    rounding: float
    """Bounds the error of a result, relative to its value with every number made positive."""

    @property
    def cost(self) -> float:
        """Of one product, in units of about a nanosecond."""
        states = (math.prod(shape) for step in self.steps for _, shape in step.inputs)
        return sum(step.table.size for step in self.steps) / 8 + sum(states) / 2

    def expect(
        self, given: Callable[[Key, slice], Factor], batch: int, deadline: Deadline | None
    ) -> NDArray[Any]:
        """The expected products (batch,), or only the first ones once the deadline has passed.

        `given(leaf, part)` is the leaf's expectation, as (contexts, that part of the batch).
        """
        width = max(_CELLS_IN_CACHE // self.largest, 32)
        # In a wide network, the results of most steps may be waiting at once.
        states = sum(math.prod(step.shape) for step in self.steps)
        width = min(width, max(_CELLS_WAITING // max(states, 1), 4))
        parts = []
        for start in range(0, batch, width):
            parts.append(self._run(given, slice(start, min(start + width, batch))))
            if deadline and deadline.passed:
                break
        return np.concatenate(parts) if parts else np.empty(0)

    def _run(self, given: Callable[[Key, slice], Factor], part: slice) -> NDArray[Any]:
        width = part.stop - part.start
        slots: list[Factor] = [
            given(leaf, part).reshape(*shape, width).transpose(order)
            for leaf, shape, order in zip(
                self.leaves, self.leaf_shapes, self.leaf_orders, strict=True
            )
        ]
        for step in self.steps:
            product, *others = (slots[slot].reshape(*shape, width) for slot, shape in step.inputs)
            for other in others:
                product = product * other
            if product.strides[-1] != product.itemsize:
                product = np.ascontiguousarray(product)
            # A real table acts on the real and imaginary parts alike, at half the cost.
            summed = np.matmul(step.table, product.view(np.float64)).view(product.dtype)
            slots.append(summed.reshape(*step.shape, width).transpose(step.order))
            for slot, _ in step.inputs:
                slots[slot] = _SPENT
        return np.asarray(math.prod((slots[slot] for slot in self.results), start=np.ones(width)))


_SPENT = np.empty(0)


def count_outcomes(network: BayesNet) -> float | None:
    """About how many joint outcomes can occur, or None if the network is too wide to tell."""
    counting = plan(network, network.keys() - parent_keys(network), counting=True)
    if counting is None:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        count = counting.expect(lambda key, _: np.diff(network[key].starts) * 1.0, 1, None)
    return float(np.nan_to_num(count[0], nan=np.inf))


def approximate_marginals(network: BayesNet) -> dict[Key, Floats]:
    """Each variable's distribution (outcomes,), as if its parents were independent."""
    odds: dict[Key, Floats] = {}
    for key, cpt in network.items():
        contexts = np.ones(1)
        for parent in cpt.parents:
            contexts = np.outer(contexts, odds[parent]).ravel()
        own = np.bincount(cpt.outcomes, contexts[cpt.contexts] * cpt.chances, cpt.size)
        odds[key] = own / (own.sum() or 1)
    return odds


def plan(
    network: BayesNet, leaves: Collection[Key], *, counting: bool = False
) -> EliminationPlan | None:
    """The elimination steps. None if a leaf has a child that matters, or the treewidth is high."""
    network = ancestry(network, leaves)
    if parent_keys(network).intersection(leaves):
        return None
    place = {key: position for position, key in enumerate(network)}

    def ordered(keys: Collection[Key]) -> list[Key]:
        return sorted(keys, key=place.__getitem__)

    def sizes(keys: Collection[Key], present: Collection[Key] = network) -> tuple[int, ...]:
        return tuple(network[key].size if key in present else 1 for key in keys)

    def sorting(keys: list[Key] | tuple[Key, ...]) -> tuple[int, ...]:
        return (*(keys.index(key) for key in ordered(keys)), len(keys))

    last = ordered(leaves)
    scopes = {slot: set(network[leaf].parents) for slot, leaf in enumerate(last)}
    steps: list[_SumOut] = []
    largest = max((network[leaf].context_count for leaf in last), default=1)
    for key, cpt in reversed(list(network.items())):  # The elimination order.
        if key in leaves:
            continue
        inputs = {slot: scopes.pop(slot) for slot in list(scopes) if key in scopes[slot]}
        mentioned = ordered(set().union(*inputs.values()) - {key})
        others = [parent for parent in cpt.parents if parent not in mentioned]
        axes = [*mentioned, *others]
        if math.prod(sizes([*axes, key])) > _MOST_STATES:
            return None
        largest = max(largest, math.prod(sizes([*mentioned, key])), math.prod(sizes(axes)))

        table = np.zeros((cpt.context_count, cpt.size))
        table[cpt.contexts, cpt.outcomes] = 1 if counting else cpt.chances
        moved = [cpt.parents.index(axis) for axis in axes if axis in cpt.parents]
        table = table.reshape(*cpt.parent_sizes, cpt.size).transpose(*moved, len(moved))
        table = table.reshape(*sizes(mentioned, cpt.parents), -1, cpt.size)
        small_first = sorted(inputs.items(), key=lambda item: len(item[1]))
        lined_up = [(slot, sizes([*mentioned, key], scope)) for slot, scope in small_first]
        scopes[len(last) + len(steps)] = set(axes)
        steps.append(_SumOut(lined_up, np.ascontiguousarray(table), sizes(axes), sorting(axes)))

    operations = sum(step.table.shape[-1] + 4 * len(step.inputs) for step in steps) + 8 * len(last)
    return EliminationPlan(
        last,
        [network[leaf].parent_sizes for leaf in last],
        [sorting(network[leaf].parents) for leaf in last],
        steps,
        list(scopes),
        largest,
        rounding=(operations + 8) * 2.0**-52,
    )
