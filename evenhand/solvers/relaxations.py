"""Claim: an upper bound on a formula's value, whatever its remaining picks are.

Given the picks, the choices here are independent. Letting each one take its own best context,
as if the picks could differ from choice to choice, can only raise the value.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np

from evenhand.ir.events import EVERYTHING, LEAF, AtLeast, Edges, Tree, intersection
from evenhand.ir.formula import Formula, Quantifier
from evenhand.ir.network import Choice, Key, Network
from evenhand.ir.schema import Floats, Integers
from evenhand.solvers.boxes import Sides
from evenhand.solvers.branching import as_tree
from evenhand.solvers.goal import Goal
from evenhand.solvers.threshold import bound_threshold

Picked = Mapping[Key, int]
Ceiling = Callable[[Picked], float]

_CERTAIN = 2**40


def relax(formula: Formula, goal: Goal) -> tuple[Ceiling, Picked, Callable[[Key], float]]:
    """A ceiling, a first guess at the best picks, and a measure of how much each pick matters.

    Where the picks are universal, the ceiling is on the chance that some part of the matrix fails.
    """
    guess = dict.fromkeys(formula.picks, 0)
    parents = {parent for choice in formula.network.values() for parent in choice.parents}
    if formula.prefix or formula.matrix.scores or not parents <= formula.picks.keys():
        return lambda picked: 1.0, guess, lambda key: 0.0
    highest = formula.picked_by is Quantifier.EXISTS
    sums = [
        _SumCeiling(formula, constraint if highest else constraint.negated(), goal)
        for constraint in formula.matrix.constraints
    ]
    if sums:
        guess = {key: int(effect.argmax()) for key, effect in sums[0].effects.items()}
    parts: list[Ceiling] = [*sums]
    if formula.matrix.clauses or not sums:
        tree = as_tree(formula.matrix)
        parts.append(_TreeCeiling(tree, formula.network, highest) if tree else lambda picked: 1.0)

    def ceiling(picked: Picked) -> float:
        values = [part(picked) for part in parts]
        return min(min(values) if highest else sum(values), 1.0) * (1 + 2.0**-48)

    def impact(key: Key) -> float:
        if sums:
            return float(np.ptp(sums[0].effects[key]))
        return -float(np.mean([ceiling({key: value}) for value in range(formula.picks[key])]))

    return ceiling, guess, impact


class _TreeCeiling:
    """For the chance of reaching a wanted leaf: each split takes the context that suits it best."""

    def __init__(self, tree: Tree, network: Network, accepting: bool) -> None:
        self.tree, self.network = tree, network
        self.at_leaves = ((tree.accepts == accepting) & (tree.test == LEAF)).astype(float)
        depths = np.zeros(len(tree.test), dtype=np.int64)
        splits: dict[Key, list[tuple[int, Edges, Edges]]] = {}
        for node, box in tree.boxes():
            if tree.test[node] != LEAF:
                depths[[tree.yes[node], tree.no[node]]] = depths[node] + 1
                event = tree.events[tree.test[node]]
                side = box.get(event.key, EVERYTHING)
                splits.setdefault(event.key, []).append(
                    (node, side, intersection(side, event.edges))
                )
        inner = np.flatnonzero(tree.test != LEAF)
        self.levels = [inner[depths[inner] == depth] for depth in np.unique(depths[inner])[::-1]]

        self.going_yes: dict[Key, tuple[Integers, Floats]] = {}
        for key, own in splits.items():
            sides = Sides.of([edges for _, *pair in own for edges in pair])
            chances = sides.chances(network[key])[:, sides.positions]
            reached, yes = chances[:, 0::2], chances[:, 1::2]
            # NaN where a context never reaches the split.
            given = np.divide(yes, reached, out=np.full(yes.shape, np.nan), where=reached > 0)
            self.going_yes[key] = np.array([node for node, _, _ in own]), given
        self.ranges: dict[tuple[Key, tuple[int | None, ...]], Floats] = {}

    def __call__(self, picked: Picked) -> float:
        chances = np.full((2, len(self.at_leaves)), np.nan)
        for key, (nodes, given) in self.going_yes.items():
            known = (key, tuple(map(picked.get, self.network[key].parents)))
            if known not in self.ranges:
                open_contexts = given[self.network[key].contexts_where(picked)]
                self.ranges[known] = np.array([f.reduce(open_contexts) for f in (np.fmin, np.fmax)])
            chances[:, nodes] = self.ranges[known]
        values = self.at_leaves.copy()
        for nodes in self.levels:
            yes, no = values[self.tree.yes[nodes]], values[self.tree.no[nodes]]
            best = no + (yes - no) * chances[(yes > no).view(np.int8), nodes]
            values[nodes] = np.fmax(best, 0)
        return float(values[0]) + (len(self.levels) + 1) * 2.0**-49


class _SumCeiling:
    """For one constraint: each weight is replaced by one that is larger in every open context.

    First, each pick's average effect on every weight moves into one weight of the pick's own.
    The sum stays the same, and a pick that helps here and harms there is no longer credited twice.
    """

    def __init__(self, formula: Formula, constraint: AtLeast, goal: Goal) -> None:
        self.bound, self.goal = constraint.bound, goal
        self.choices = {key: formula.network[key] for key in constraint.high}
        self.effects = {key: np.zeros(size, dtype=np.int64) for key, size in formula.picks.items()}
        self.weights: dict[Key, Integers] = {}
        for key, choice in self.choices.items():
            weights = constraint.high[key][choice.outcomes]
            means = np.bincount(choice.contexts, weights * choice.chances, choice.context_count)
            means = means.reshape(choice.parent_sizes) - means.mean()
            picks = np.unravel_index(choice.contexts, choice.parent_sizes) if choice.parents else ()
            for axis, (parent, values) in enumerate(zip(choice.parents, picks, strict=True)):
                effect = np.moveaxis(means, axis, 0).reshape(means.shape[axis], -1).mean(axis=1)
                self.effects[parent] += effect.astype(np.int64)
                weights = weights - effect.astype(np.int64)[values]
            self.weights[key] = weights
        self.envelopes: dict[tuple[Key, tuple[int | None, ...]], tuple[Choice, Integers]] = {}

    def __call__(self, picked: Picked) -> float:
        network, weights = {}, {}
        for key, choice in self.choices.items():
            known = (key, tuple(map(picked.get, choice.parents)))
            if known not in self.envelopes:
                self.envelopes[known] = _envelope(choice, self.weights[key], picked)
            network[key], weights[key] = self.envelopes[known]
        fixed = sum(
            int(effect[picked[key]] if key in picked else effect.max())
            for key, effect in self.effects.items()
        )
        constraint = AtLeast(weights, weights, self.bound - fixed)
        bounds = bound_threshold(network, constraint, self.goal, insist=False)
        return float(bounds.upper) if bounds else 1.0


def _envelope(choice: Choice, weights: Integers, picked: Picked) -> tuple[Choice, Integers]:
    """A weight at least as likely to reach each level as in any open context, and its values."""
    spans = [slice(*pair) for pair in pairwise(choice.starts.tolist())]
    spans = [spans[context] for context in choice.contexts_where(picked)]
    levels = np.unique(np.concatenate([weights[span] for span in spans]))
    reaching = np.zeros(len(levels))
    for span in spans:
        counts = np.bincount(
            np.searchsorted(levels, weights[span]), choice.counts[span], len(levels)
        )
        reaching = np.maximum(reaching, np.cumsum(counts[::-1])[::-1] / counts.sum())
    tickets = np.minimum(np.floor(reaching * _CERTAIN) + 1, _CERTAIN).astype(np.int64)
    counts = -np.diff(tickets, append=0)
    levels, counts = levels[counts > 0], counts[counts > 0]
    return Choice.tally({}, len(levels), 0, np.arange(len(levels)), counts), levels
