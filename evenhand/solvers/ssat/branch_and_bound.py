"""Claim: bounds on the best or worst value over the decision variables, by branch and bound.

These are the ER and UR queries of SSAT, or marginal MAP. The incumbent is worth at least the lower
bound, and all other decisions lie in a branch whose relaxation is no higher than the upper bound.
Given the decisions, the random variables are independent. The relaxation lets each one take its own
best context, as if the decisions could differ from one to the next, which only raises the value.
"""

import heapq
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from itertools import count, pairwise

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import EVERYTHING, LEAF, Edges, PBConstraint, Tree, intersection
from evenhand.ir.formula import Formula, Quantifier
from evenhand.ir.network import CPT, BayesNet, Key, parent_keys
from evenhand.ir.schema import Floats, Integers
from evenhand.solvers import probability
from evenhand.solvers.goal import Decisions, SolverGoal, SolverResult
from evenhand.solvers.inference.boxes import OutcomeRuns
from evenhand.solvers.inference.clause_trees import as_tree
from evenhand.solvers.pseudo_boolean.threshold import bound_threshold

UpperBound = Callable[[Decisions], float]

_CERTAIN = 2**40
_MOST_TREE_BRANCHES = 30_000
_MOST_SUM_BRANCHES = 150
_TIE = 1e-12


def optimize(formula: Formula, goal: SolverGoal) -> SolverResult:
    """Bounds on the value, and the incumbent, whose own value lies within them."""
    highest = formula.decided_by is Quantifier.EXISTS
    has_sums = bool(formula.matrix.constraints or formula.matrix.scores)
    # Of the width: a third for the value found, a third for the upper bounds, a third between them.
    inner = replace(goal.share(_MOST_SUM_BRANCHES), max_width=goal.max_width / 3)
    tolerance = 2 * inner.max_width if has_sums else _TIE
    upper_bound, guess, impact = relax(formula, inner)
    sizes, used = formula.decision_variables, parent_keys(formula.network)
    order = sorted((key for key in sizes if key in used), key=impact, reverse=True)

    def value_of(decisions: Decisions) -> Bounds:
        value = probability(formula.given(decisions), inner)
        return value if highest else value.complement

    best, incumbent, settled = value_of(guess), guess, 0.0
    serial = count()
    open_nodes: list[tuple[float, int, Decisions]] = [(-upper_bound({}), next(serial), {})]
    budget = _MOST_SUM_BRANCHES if has_sums else _MOST_TREE_BRANCHES
    while open_nodes and -open_nodes[0][0] > best.lower + tolerance:
        if budget <= 0 or goal.deadline.passed:
            break
        # From the most promising branch, dive to a full set of decisions if it stays promising.
        negated, _, decisions = heapq.heappop(open_nodes)
        while len(decisions) < len(order) and -negated > best.lower + tolerance:
            key, budget = order[len(decisions)], budget - 1
            branches = [{**decisions, key: value} for value in range(sizes[key])]
            ranked = sorted((-upper_bound(each), next(serial), each) for each in branches)
            (negated, _, decisions), *others = ranked
            for other in others:
                heapq.heappush(open_nodes, other)
        if -negated <= best.lower + tolerance:
            settled = max(settled, -negated)
            continue
        value, budget = value_of({**guess, **decisions}), budget - 1
        settled = max(settled, min(-negated, float(value.upper) + 2.0**-52))
        if value.lower > best.lower + tolerance / 2:
            best, incumbent = value, {**guess, **decisions}

    upper = max(best.lower, Fraction(settled), Fraction(-open_nodes[0][0] if open_nodes else 0))
    bounds = Bounds(best.lower, upper) & ANY_PROBABILITY
    return SolverResult(bounds if highest else bounds.complement, decisions=incumbent)


def relax(
    formula: Formula, goal: SolverGoal
) -> tuple[UpperBound, Decisions, Callable[[Key], float]]:
    """An upper bound given some decisions, a first guess at all, and each variable's impact.

    For universal decisions, the bound is on the chance that some part of the matrix fails.
    """
    sizes, parents = formula.decision_variables, parent_keys(formula.network)
    guess = dict.fromkeys(sizes, 0)
    if formula.prefix or formula.matrix.scores or not parents <= sizes.keys():
        return lambda _: 1.0, guess, lambda key: 0.0
    highest = formula.decided_by is Quantifier.EXISTS
    sums = [
        _SumRelaxation(formula, constraint if highest else constraint.negated(), goal)
        for constraint in formula.matrix.constraints
    ]
    if sums:
        guess = {key: int(effect.argmax()) for key, effect in sums[0].effects.items()}
    parts: list[UpperBound] = [*sums]
    if formula.matrix.clauses or not sums:
        tree = as_tree(formula.matrix)
        parts.append(_TreeRelaxation(tree, formula.network, highest) if tree else lambda _: 1.0)

    def upper_bound(decisions: Decisions) -> float:
        values = [part(decisions) for part in parts]
        return min(min(values) if highest else sum(values), 1.0) * (1 + 2.0**-48)

    def impact(key: Key) -> float:
        if sums:
            return float(np.ptp(sums[0].effects[key]))
        return -float(np.mean([upper_bound({key: value}) for value in range(sizes[key])]))

    return upper_bound, guess, impact


class _TreeRelaxation:
    """Bounds the chance of a wanted leaf: each split takes the context that suits it best."""

    def __init__(self, tree: Tree, network: BayesNet, accepting: bool) -> None:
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
            sides = OutcomeRuns.of([edges for _, *pair in own for edges in pair])
            chances = sides.chances(network[key])[:, sides.positions]
            reached, yes = chances[:, 0::2], chances[:, 1::2]
            # NaN where a context never reaches the split.
            given = np.divide(yes, reached, out=np.full(yes.shape, np.nan), where=reached > 0)
            self.going_yes[key] = np.array([node for node, _, _ in own]), given
        self.ranges: dict[tuple[Key, tuple[int | None, ...]], Floats] = {}

    def __call__(self, decisions: Decisions) -> float:
        chances = np.full((2, len(self.at_leaves)), np.nan)
        for key, (nodes, given) in self.going_yes.items():
            known = (key, tuple(map(decisions.get, self.network[key].parents)))
            if known not in self.ranges:
                open_contexts = given[self.network[key].contexts_where(decisions)]
                self.ranges[known] = np.array([f.reduce(open_contexts) for f in (np.fmin, np.fmax)])
            chances[:, nodes] = self.ranges[known]
        values = self.at_leaves.copy()
        for nodes in self.levels:
            yes, no = values[self.tree.yes[nodes]], values[self.tree.no[nodes]]
            best = no + (yes - no) * chances[(yes > no).view(np.int8), nodes]
            values[nodes] = np.fmax(best, 0)
        return float(values[0]) + (len(self.levels) + 1) * 2.0**-49


class _SumRelaxation:
    """Bounds one constraint: each weight is replaced by one that dominates in every open context.

    First, each decision's average effect on every weight moves into one weight of its own. The sum
    stays the same, and a decision that helps here and harms there is no longer credited twice.
    """

    def __init__(self, formula: Formula, constraint: PBConstraint, goal: SolverGoal) -> None:
        self.bound, self.goal = constraint.bound, goal
        self.cpts = {key: formula.network[key] for key in constraint.high}
        self.effects = {key: np.zeros(n, np.int64) for key, n in formula.decision_variables.items()}
        self.weights: dict[Key, Integers] = {}
        for key, cpt in self.cpts.items():
            weights = constraint.high[key][cpt.outcomes]
            means = np.bincount(cpt.contexts, weights * cpt.chances, cpt.context_count)
            means = means.reshape(cpt.parent_sizes) - means.mean()
            outcomes = np.unravel_index(cpt.contexts, cpt.parent_sizes) if cpt.parents else ()
            for axis, (parent, values) in enumerate(zip(cpt.parents, outcomes, strict=True)):
                effect = np.moveaxis(means, axis, 0).reshape(means.shape[axis], -1).mean(axis=1)
                self.effects[parent] += effect.astype(np.int64)
                weights = weights - effect.astype(np.int64)[values]
            self.weights[key] = weights
        self.envelopes: dict[tuple[Key, tuple[int | None, ...]], tuple[CPT, Integers]] = {}

    def __call__(self, decisions: Decisions) -> float:
        network, weights = {}, {}
        for key, cpt in self.cpts.items():
            known = (key, tuple(map(decisions.get, cpt.parents)))
            if known not in self.envelopes:
                self.envelopes[known] = _envelope(cpt, self.weights[key], decisions)
            network[key], weights[key] = self.envelopes[known]
        fixed = sum(
            int(effect[decisions[key]] if key in decisions else effect.max())
            for key, effect in self.effects.items()
        )
        constraint = PBConstraint(weights, weights, self.bound - fixed)
        bounds = bound_threshold(network, constraint, self.goal, insist=False)
        return float(bounds.upper) if bounds else 1.0


def _envelope(cpt: CPT, weights: Integers, decisions: Decisions) -> tuple[CPT, Integers]:
    """The CPT and values of a weight that stochastically dominates those of all open contexts."""
    spans = [slice(*pair) for pair in pairwise(cpt.starts.tolist())]
    spans = [spans[context] for context in cpt.contexts_where(decisions)]
    levels = np.unique(np.concatenate([weights[span] for span in spans]))
    reaching = np.zeros(len(levels))
    for span in spans:
        counts = np.bincount(np.searchsorted(levels, weights[span]), cpt.counts[span], len(levels))
        reaching = np.maximum(reaching, np.cumsum(counts[::-1])[::-1] / counts.sum())
    at_least = np.minimum(np.floor(reaching * _CERTAIN) + 1, _CERTAIN).astype(np.int64)
    counts = -np.diff(at_least, append=0)
    levels, counts = levels[counts > 0], counts[counts > 0]
    return CPT.tally({}, len(levels), 0, np.arange(len(levels)), counts), levels
