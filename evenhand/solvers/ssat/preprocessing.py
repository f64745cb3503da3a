"""A plain formula, simplified, renumbered and given a variable order for the search."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from evenhand.ir.formula import Clause, Formula, Quantifier
from evenhand.solvers.ssat.cnf import blocks, outer_variables, proper_clauses, renumbered
from evenhand.solvers.ssat.gates import defined_variables
from evenhand.solvers.ssat.trail import DEFINED, EXISTS, FOR_ALL, RANDOM
from evenhand.support.clock import Deadline

_WIDEST_BAG = 100
_MOST_WORK = 10_000_000
_MOST_NARROWNESS = 30
_WEIGHT = 1.5
_LONGEST = 32
_KINDS = {Quantifier.EXISTS: EXISTS, Quantifier.FOR_ALL: FOR_ALL, Quantifier.RANDOM: RANDOM}


@dataclass(frozen=True)
class Preprocessed:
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


def preprocess(formula: Formula, deadline: Deadline) -> Preprocessed:
    reported = set(outer_variables(formula))
    clauses, prefix = renumbered(_merge_clauses(proper_clauses(formula)), formula.prefix)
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
    return Preprocessed(
        names=[0, *(each.variable for each in prefix)],
        clauses=[[2 * x if x > 0 else 1 - 2 * x for x in clause] for clause in clauses],
        kinds=kinds,
        blocks=depths,
        priorities=_priorities(clauses, len(prefix)),
        weights=weights,
        outer=outer,
        innermost=innermost,
    )


def _merge_clauses(clauses: Sequence[Clause]) -> list[Clause]:
    """The same function in fewer clauses: (A or x) and (A or not x) resolve to just A.

    The literals of each clause must be in order of variable, and they stay so.
    """
    kept: list[Clause] = []
    by_variables = defaultdict(list)
    for clause in clauses:
        by_variables[tuple(map(abs, clause))].append(clause)
    for variables, group in by_variables.items():
        if len(group) == 1 or len(variables) > _LONGEST:
            kept += group
        else:
            kept += _merge_group(variables, group)
    return kept


def _merge_group(variables: Sequence[int], group: Sequence[Clause]) -> list[Clause]:
    """Merge along one variable after another. A literal that is gone is held as 0."""
    rows = dict.fromkeys(map(tuple, group))
    for place in reversed(range(len(variables))):
        for row in [row for row in rows if row[place] > 0]:
            head, tail = row[:place], row[place + 1 :]
            if (twin := (*head, -row[place], *tail)) in rows:
                del rows[row], rows[twin]
                rows[*head, 0, *tail] = None
    return [[literal for literal in row if literal] for row in rows]


def _priorities(clauses: Sequence[Clause], count: int) -> list[float]:
    """A branching bonus for each of the variables 0 to `count`, from a tree decomposition.

    The variables near its root separate the rest. A narrow decomposition counts for more.
    """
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
    """A min-degree elimination order. Each variable keeps the neighbors that outlast it."""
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
