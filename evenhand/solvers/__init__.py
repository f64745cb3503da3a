"""The solver interface: `probability`, `optimize` and `find_model`, over one registry of engines.

An engine is imported when a query first suits it, so no query loads a library that it does not use.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import Key
from evenhand.ir.schema import Integers
from evenhand.solvers.goal import SolverGoal, SolverResult
from evenhand.support.clock import Deadline

MOST_ADDED = 64
"""How often `ModelSearch.require` may be called."""


class Engine(NamedTuple):
    """A function with its entry's signature. One for `probability` may decline, with None."""

    function: str
    """As module:name, within this package."""
    requires: str = ""
    allows: str = ""
    """It gets a query with all the required `Formula.parts`, and no others but these."""
    is_last_resort: bool = False

    def suits(self, parts: set[str]) -> bool:
        return {*self.requires.split()} <= parts <= {*self.requires.split(), *self.allows.split()}

    def __call__(self, *query: Any) -> Any:
        module, name = self.function.split(":")
        return getattr(import_module(f"{__name__}.{module}"), name)(*query)


_DISCRETE = "events clauses constraints"
_ANY = f"{_DISCRETE} prefix scores decisions"

# For each entry, in the order tried.
ENGINES = {
    "probability": (
        Engine("volumes:solve", "region"),
        Engine("ensembles.portfolio:solve", "scores", _DISCRETE),
        Engine("inference.enumeration:solve_if_few", "", _DISCRETE),
        Engine("inference.boxes:solve", "", "events clauses"),
        Engine("pseudo_boolean.conjunctions:solve_constraints", "constraints", "events"),
        Engine("pseudo_boolean.conjunctions:solve_with_clauses", "clauses constraints", "events"),
        Engine("inference.enumeration:solve", "", _DISCRETE),
        Engine("ssat.solver:solve", "", f"{_DISCRETE} prefix", is_last_resort=True),
    ),
    "optimize": (
        Engine("ssat.external:optimize", "external", _ANY),
        Engine("ssat.solver:optimize", "", "prefix clauses"),
        Engine("ssat.branch_and_bound:optimize", "decisions", _ANY),
    ),
    "find_model": (
        Engine("feasibility.box_search:BoxSearch", "", "SumConstraint ReluConstraint"),
        Engine("feasibility.smt:SmtSearch", "Miter"),
    ),
}


class ModelSearch(Protocol):
    """An incremental search for models: points that satisfy all of some constraints."""

    steps: int
    """The boxes looked at so far, by an engine that counts them."""

    def find(self, deadline: Deadline, most_steps: int = ...) -> dict[Key, int] | None:
        """The next model, or None if there is no other. Raises OutOfTime at either limit."""

    def require(self, weights: Mapping[Key, Integers], bound: int) -> None:
        """From now on, the weights of a model's outcomes must sum to `bound` or more."""


def probability(formula: Formula, goal: SolverGoal) -> Bounds:
    """Proved bounds on the formula's value: as narrow as the goal asks, or the best reached."""
    if goal.deadline.passed:
        return ANY_PROBABILITY
    parts = formula.parts
    if parts != {"region"} and (goal.solver or parts & {"region", "decisions"}):
        return optimize(formula, goal).bounds
    best: Bounds | None = None
    for engine in _suited("probability", parts):
        if not (best and engine.is_last_resort) and (bounds := engine(formula, goal)):
            best = bounds & (best or ANY_PROBABILITY)
            if goal.is_met(best):
                break
    return best or ANY_PROBABILITY


def optimize(formula: Formula, goal: SolverGoal) -> SolverResult:
    """Bounds on the formula's value, and outermost decisions whose own value is within them."""
    if goal.deadline.passed and not formula.is_plain:
        return SolverResult(ANY_PROBABILITY)
    if region := formula.matrix.region:
        # The real draws are independent of the rest, so the two values multiply.
        half = replace(goal, max_width=goal.max_width / 2)
        inside = probability(Formula(Matrix(region=region)), half)
        rest = optimize(replace(formula, matrix=replace(formula.matrix, region=None)), half)
        product = Bounds(inside.lower * rest.bounds.lower, inside.upper * rest.bounds.upper)
        return replace(rest, bounds=product, value=None)
    parts = formula.parts | {"external"} if goal.solver else formula.parts
    engine = next(_suited("optimize", parts), None)
    return engine(formula, goal) if engine else SolverResult(probability(formula, goal))


def find_model(sizes: Mapping[Key, int], constraints: Sequence[object]) -> ModelSearch:
    """A search of variables with these numbers of outcomes, under `feasibility.constraints`."""
    kinds = {type(each).__name__ for each in constraints}
    if (engine := next(_suited("find_model", kinds), None)) is None:
        raise TypeError(f"No engine takes {' with '.join(sorted(kinds))}.")
    search: ModelSearch = engine(sizes, constraints)
    return search


def _suited(entry: str, parts: set[str]) -> Iterator[Engine]:
    return (engine for engine in ENGINES[entry] if engine.suits(parts))
