"""The one way in: every query is a formula, and its structure picks the engines."""

from dataclasses import replace
from functools import partial

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.clock import Deadline
from evenhand.ir.formula import Formula, Matrix, Quantifier
from evenhand.solvers import volumes
from evenhand.solvers.ensembles import portfolio
from evenhand.solvers.goal import Decisions, Engine, Goal
from evenhand.solvers.inference import boxes, enumeration
from evenhand.solvers.inference.clause_trees import negated
from evenhand.solvers.pseudo_boolean import conjunctions
from evenhand.solvers.ssat import branch_and_bound, lowering, solver
from evenhand.solvers.ssat.external import ExternalSolver


def _list_if_few(formula: Formula, goal: Goal) -> Bounds | None:
    """Listing gives a rational, which can settle an exact tie. Pairs of sums cost far more."""
    most = 2_000_000 if len(formula.matrix.constraints) > 1 else 2_000
    return enumeration.solve(formula, goal, most)


# In the order tried.
STRUCTURED_ENGINES: tuple[Engine, ...] = (
    _list_if_few,
    boxes.solve,
    conjunctions.solve_constraints,
    conjunctions.solve_with_clauses,
    partial(enumeration.solve, most=4_000_000),
)

# A network of real size is out of the general search's reach, and must not hang a default call.
_LAST_RESORT_SECONDS = 20
_MOST_ENTRIES_SEARCHED = 20_000


def probability(formula: Formula, goal: Goal) -> Bounds:
    """Proved bounds on the formula's value: as narrow as the goal asks, or the best reached."""
    if goal.deadline.passed:
        return ANY_PROBABILITY
    if formula.matrix.region:
        return _with_region(formula, goal)[0]
    if formula.picks or goal.solver:
        return optimize(formula, goal)[0]
    if formula.matrix.scores:
        return portfolio.solve(formula, goal) or ANY_PROBABILITY
    best = None
    for engine in STRUCTURED_ENGINES:
        if (bounds := engine(formula, goal)) is not None:
            best = bounds & (best or ANY_PROBABILITY)
            if goal.is_met(best):
                break
    return best or _search(formula, goal)


def _search(formula: Formula, goal: Goal) -> Bounds:
    if sum(len(cpt.counts) for cpt in formula.network.values()) > _MOST_ENTRIES_SEARCHED:
        return ANY_PROBABILITY
    if formula.network and goal.deadline == Deadline():
        goal = replace(goal, deadline=Deadline.after(_LAST_RESORT_SECONDS))
    return solver.solve(formula, goal)


def optimize(formula: Formula, goal: Goal) -> tuple[Bounds, Decisions | None]:
    """As `probability`, with picks whose own value is within the bounds, if there was time for any."""
    if goal.deadline.passed:
        return ANY_PROBABILITY, None
    if formula.matrix.region:
        return _with_region(formula, goal)
    if goal.solver:
        return _ask(goal.solver, formula, goal.deadline)
    return branch_and_bound.optimize(formula, goal, probability)


def _with_region(formula: Formula, goal: Goal) -> tuple[Bounds, Decisions | None]:
    """Only `volumes` sees real draws. They are independent of the rest, so the values multiply."""
    matrix = formula.matrix
    if not (matrix.clauses or matrix.constraints or matrix.scores or formula.picks):
        return volumes.solve(formula, goal) or ANY_PROBABILITY, None
    half = replace(goal, max_width=goal.max_width / 2)
    inside = probability(Formula(Matrix(region=matrix.region)), half)
    discrete = replace(formula, matrix=replace(matrix, region=None))
    rest, decisions = (
        optimize(discrete, half) if formula.picks else (probability(discrete, half), None)
    )
    return Bounds(inside.lower * rest.lower, inside.upper * rest.upper), decisions


def _ask(
    solver: ExternalSolver, formula: Formula, deadline: Deadline
) -> tuple[Bounds, Decisions | None]:
    is_universal = formula.picked_by is Quantifier.FOR_ALL
    # Not every program takes a universal block. The worst picks are the negation's best.
    if is_universal and not formula.prefix and (opposite := negated(formula.matrix)):
        dual = replace(formula, matrix=opposite, picked_by=Quantifier.EXISTS)
        value, decisions = _ask(solver, dual, deadline)
        return value.complement, decisions
    coarse, _ = lowering.coarsened(formula)
    answers = []
    for side in lowering.sides(coarse):
        plain, meanings = lowering.lower_with_meanings(coarse, side)
        answers.append(solver.solve(plain, deadline))
    true = answers[-1 if is_universal else 0].assignment
    decisions = None if true is None else lowering.decisions_of(formula, meanings, set(true))
    return Bounds(answers[0].bounds.lower, answers[-1].bounds.upper), decisions
