"""Claim: the exact value, as a rational, when the network has few joint outcomes.

Every joint outcome of positive probability is listed with that probability as a whole number
over one common denominator, and the matrix is evaluated on each.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.bounds import Bounds
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import BayesNet, Key
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.scores import all_hold
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference.clause_trees import as_tree
from evenhand.solvers.inference.elimination import count_outcomes

_MOST_CELLS = 40_000_000
_WORTH_COUNTING = 10_000


@dataclass(frozen=True, eq=False)
class Listing:
    """Joint outcomes. `entries` says which entry of each table each of them took."""

    outcomes: Mapping[Key, Integers]
    entries: Mapping[Key, Integers]
    chances: Floats

    def __len__(self) -> int:
        return len(self.chances)


def solve_if_few(formula: Formula, goal: SolverGoal) -> Bounds | None:
    """Tried first, as a rational can settle an exact tie. Two constraints allow a longer list."""
    return solve(formula, goal, 2_000_000 if len(formula.matrix.constraints) > 1 else 2_000)


def solve(formula: Formula, goal: SolverGoal, most: int = 4_000_000) -> Bounds | None:
    """None past `most` joint outcomes, or the length of a root's CPT if that is greater."""
    network = formula.network
    roots = [len(cpt.counts) for cpt in network.values() if not cpt.parents]
    most = max([min(most, _MOST_CELLS // (len(network) + 1)), *roots])
    if most > _WORTH_COUNTING and (count_outcomes(network) or 0) > most:
        return None
    if (listing := list_outcomes(network, most)) is None:
        return None
    accepted = _clauses_hold(formula.matrix, listing)
    thresholds = [*formula.matrix.constraints, *formula.matrix.scores]
    surely, possibly = all_hold(thresholds, listing.outcomes, len(listing))
    numerators, denominator = exact_chances(network, listing)
    return Bounds(
        Fraction(int(numerators[accepted & surely].sum()), denominator),
        Fraction(int(numerators[accepted & possibly].sum()), denominator),
    )


def _clauses_hold(matrix: Matrix, listing: Listing) -> Flags:
    if (tree := as_tree(matrix)) is not None:
        return tree.holds(listing.outcomes, len(listing))
    accepted = np.ones(len(listing), dtype=bool)
    for clause in matrix.clauses:
        satisfied = np.zeros(len(listing), dtype=bool)
        for event in map(matrix.event, clause):
            satisfied |= event.holds(listing.outcomes[event.key])
        accepted &= satisfied
    return accepted


def list_outcomes(network: BayesNet, most: int, least_chance: float = 0.0) -> Listing | None:
    """The joint outcomes at least that likely, or None if listing them takes more than `most`."""
    outcomes: dict[Key, Integers] = {}
    entries: dict[Key, Integers] = {}
    chances = np.ones(1)
    for key, cpt in network.items():
        contexts = cpt.contexts_of(outcomes, len(chances))
        taken = cpt.starts[contexts]
        branches = cpt.starts[contexts + 1] - taken
        count = int(branches.sum())
        if count > most:
            return None
        if count > len(chances):
            origin = np.repeat(np.arange(len(chances)), branches)
            taken = np.arange(count) + (taken + branches - np.cumsum(branches))[origin]
            chances = chances[origin] * cpt.chances[taken]
            if least_chance:
                likely = chances >= least_chance
                origin, taken, chances = origin[likely], taken[likely], chances[likely]
            outcomes = {earlier: values[origin] for earlier, values in outcomes.items()}
            entries = {earlier: values[origin] for earlier, values in entries.items()}
        outcomes[key], entries[key] = cpt.outcomes[taken], taken
    return Listing(outcomes, entries, chances)


def exact_chances(network: BayesNet, listing: Listing) -> tuple[NDArray[Any], int]:
    """The listed outcomes' probabilities: numerators (outcomes,), and their one denominator."""
    numerators: NDArray[Any] = np.ones(len(listing), dtype=np.int64)
    denominator = 1
    for key, cpt in network.items():
        totals = cpt.totals[cpt.contexts]
        if (cpt.counts == totals).all():
            continue
        shared = np.gcd(cpt.counts, totals)
        counts, totals = cpt.counts // shared, totals // shared
        common = math.lcm(*np.unique(totals).tolist())
        denominator *= common
        kind = np.int64 if denominator < 2**63 else object
        scaled = counts.astype(kind) * (common // totals.astype(kind))
        numerators = numerators.astype(kind, copy=False) * scaled[listing.entries[key]]
    return numerators, denominator
