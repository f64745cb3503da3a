"""Claim: bounds on the probability that a formula's ReLU networks all hold, or that none does."""

from dataclasses import replace

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds, weighted_sum
from evenhand.ir.formula import Formula
from evenhand.ir.scores import ReluNetwork
from evenhand.solvers import probability
from evenhand.solvers.ensembles import relu, splitting
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference.elimination import count_outcomes

_FEW_OUTCOMES = 100_000
# A share of the work, and a width. Bounds that are still wider by then are not worth the rest.
_HOPELESS = (0.3, 0.6)


def all_or_none(formula: Formula, goal: SolverGoal) -> Bounds:
    """The formula has only networks. Both cases have the same borders, so one search serves."""
    matrix, work = formula.matrix, goal.effort * splitting.FIXED_WORK
    networks = [each for each in matrix.scores if isinstance(each, ReluNetwork)]

    def gives_up(spent: float, bounds: Bounds) -> bool:
        return spent > _HOPELESS[0] * work and bounds.width > _HOPELESS[1]

    if (count_outcomes(formula.network) or 0) > _FEW_OUTCOMES and (
        bounds := relu.bound_networks(networks, formula.network, goal, work, gives_up, or_none=True)
    ):
        return bounds
    none = replace(formula, matrix=replace(matrix, scores=[each.negated() for each in networks]))
    half = replace(goal, max_width=goal.max_width / 2)
    cases = [probability(formula, half.share(2, waiting=2)), probability(none, half.share(2))]
    return weighted_sum(cases) & ANY_PROBABILITY
