"""A plain formula, simplified and renumbered for the search."""

from dataclasses import dataclass
from fractions import Fraction

from evenhand.ir.clock import Deadline
from evenhand.ir.formula import Formula, Quantifier
from evenhand.solvers.search.definitions import defined_variables
from evenhand.solvers.search.merging import merged
from evenhand.solvers.search.order import priorities
from evenhand.solvers.search.state import DEFINED, EXISTS, FOR_ALL, RANDOM
from evenhand.solvers.solution import blocks, outer_variables, proper_clauses, renumbered

_KINDS = {Quantifier.EXISTS: EXISTS, Quantifier.FOR_ALL: FOR_ALL, Quantifier.RANDOM: RANDOM}


@dataclass(frozen=True)
class Prepared:
    """Variables are numbered from 1 in prefix order, and literals are coded as in the search."""

    names: list[int]
    """Each variable's number in the formula."""
    clauses: list[list[int]]
    kinds: list[int]
    blocks: list[int]
    priorities: list[float]
    weights: list[Fraction]
    outer: int
    innermost: int


def prepare(formula: Formula, deadline: Deadline) -> Prepared:
    reported = set(outer_variables(formula))
    clauses, prefix = renumbered(merged(proper_clauses(formula)), formula.prefix)
    runs = blocks(prefix)
    outer = sum(each.variable in reported for each in prefix)
    innermost = len(prefix) + 1
    if runs and runs[-1][0].quantifier is Quantifier.EXISTS:
        innermost = max(innermost - len(runs[-1]), outer + 1)
    inner = range(innermost, len(prefix) + 1)
    defined = set()
    if inner and len(runs) > 1 and runs[-2][0].quantifier is Quantifier.RANDOM:
        defined = defined_variables(clauses, inner, deadline)

    one = Fraction(1)
    kinds, depths, weights = [EXISTS], [0], [one, one]
    for depth, run in enumerate(runs):
        for each in run:
            is_defined = len(kinds) in defined
            kinds.append(DEFINED if is_defined else _KINDS[each.quantifier])
            # The reported variables go first, even where an unused block has joined two others.
            depths.append(depth - is_defined + (len(depths) > outer))
            if each.chance is not None:
                weights += [each.chance, 1 - each.chance]
            else:
                weights += [one if each.quantifier is Quantifier.EXISTS else 0 * one] * 2
    return Prepared(
        names=[0, *(each.variable for each in prefix)],
        clauses=[[2 * x if x > 0 else 1 - 2 * x for x in clause] for clause in clauses],
        kinds=kinds,
        blocks=depths,
        priorities=priorities(clauses, len(prefix)),
        weights=weights,
        outer=outer,
        innermost=innermost,
    )
