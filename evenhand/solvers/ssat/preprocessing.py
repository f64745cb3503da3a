"""A plain formula, renumbered for the search, and if need be simplified and given an order."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from evenhand.ir.formula import Clause, FlatClauses, Formula, Quantifier
from evenhand.solvers.ssat.cnf import proper_clauses
from evenhand.solvers.ssat.gates import defined_variables
from evenhand.solvers.ssat.trail import DEFINED, EXISTS, FOR_ALL, RANDOM, Array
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
    literals: Array
    """Clause after clause, each in order of variable."""
    clause_starts: Array
    kinds: Array
    blocks: Array
    priorities: Array
    chances: dict[int, Fraction]
    outer: int
    innermost: int
    is_qbf: bool = False

    def as_qbf(self) -> "Preprocessed":
        """With an opponent in place of chance. If that formula is true, this one is worth 1."""
        kinds = np.array([EXISTS, EXISTS, FOR_ALL, FOR_ALL], np.uint8)[self.kinds]
        return replace(self, kinds=kinds, chances={}, is_qbf=True)


def renumber(formula: Formula, clauses: Sequence[Clause]) -> Preprocessed:
    """The clauses under the formula's prefix, at little more than the cost of reading them.

    Repeated literals, clauses that are always true and unused variables are left out.
    """
    prefix = formula.prefix
    names = np.array([0, *(each.variable for each in prefix)], np.int64)
    kinds = np.array([EXISTS, *(_KINDS[each.quantifier] for each in prefix)], np.uint8)
    is_outer = np.logical_and.accumulate((kinds[1:] == kinds[1:2]) & (kinds[1:] != RANDOM))

    flat = FlatClauses.of(clauses)
    signed, sizes = flat.literals, np.diff(flat.starts)
    by_name, span = np.argsort(names), 2 * len(names)
    codes = 2 * by_name[np.searchsorted(names[by_name], np.abs(signed))] + (signed < 0)
    keys = np.sort(np.repeat(span * np.arange(len(clauses)), sizes) + codes)
    keys = keys[np.diff(keys, prepend=-1) > 0]
    owners, codes = np.divmod(keys, span)
    is_proper = np.ones(len(clauses), bool)
    is_proper[owners[1:][keys[1:] ^ keys[:-1] == 1]] = False
    sizes, codes = np.bincount(owners, minlength=len(clauses))[is_proper], codes[is_proper[owners]]

    is_used = np.bincount(codes >> 1, minlength=len(names)) > 0
    is_used[0] = True
    kept, outer = np.flatnonzero(is_used), int((is_outer & is_used[1:]).sum())
    kinds = kinds[kept]
    # The reported variables go first, even where an unused block has joined two others.
    blocks = np.cumsum(np.diff(kinds, prepend=kinds[:1]) != 0) + (np.arange(len(kept)) > outer)
    entries = ((v, prefix[kept[v] - 1]) for v in np.flatnonzero(kinds == RANDOM).tolist())
    return Preprocessed(
        names=names[kept].tolist(),
        literals=(2 * (np.cumsum(is_used) - 1)[codes >> 1] + (codes & 1)).astype(np.uint32),
        clause_starts=np.append(0, np.cumsum(sizes)),
        kinds=kinds,
        blocks=blocks,
        priorities=np.zeros(len(kept)),
        chances={v: each.chance for v, each in entries if each.chance is not None},
        outer=outer,
        innermost=int(np.flatnonzero(kinds != EXISTS).max(initial=outer)) + 1,
    )


def preprocess(formula: Formula, deadline: Deadline) -> Preprocessed:
    """Renumbered, with clauses merged, gates found and a branching order."""
    plain = renumber(formula, _merge_clauses(proper_clauses(formula)))
    codes = plain.literals.astype(np.int64)
    clauses = list(FlatClauses(np.where(codes & 1, -1, 1) * (codes >> 1), plain.clause_starts))
    kinds, inner = plain.kinds.copy(), range(plain.innermost, len(plain.kinds))
    if inner and kinds[plain.innermost - 1] == RANDOM:
        kinds[list(defined_variables(clauses, inner, deadline))] = DEFINED
    priorities = np.array(_priorities(clauses, len(kinds) - 1, deadline))
    blocks = plain.blocks - (kinds == DEFINED)
    return replace(plain, kinds=kinds, blocks=blocks, priorities=priorities)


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


def _priorities(clauses: Sequence[Clause], count: int, deadline: Deadline) -> list[float]:
    """A branching bonus for each of the variables 0 to `count`, from a tree decomposition.

    The variables near its root separate the rest. A narrow decomposition counts for more.
    """
    neighbors: list[set[int]] = [set() for _ in range(count + 1)]
    for clause in clauses:
        if deadline.passed:
            break
        if len(clause) <= _WIDEST_BAG:
            variables = set(map(abs, clause))
            for variable in variables:
                neighbors[variable] |= variables
    order = _eliminate(neighbors, deadline)
    # Whatever was too tangled to eliminate is the root.
    width = max(count - len(order), 1, *(len(neighbors[variable]) + 1 for variable in order))
    depths = [0] * (count + 1)
    for variable in reversed(order):
        depths[variable] = 1 + max((depths[other] for other in neighbors[variable]), default=0)
    deepest, weight = max(depths) or 1, _WEIGHT * min(count / width, _MOST_NARROWNESS) ** 2
    return [weight * (1 - depth / deepest) for depth in depths]


def _eliminate(neighbors: list[set[int]], deadline: Deadline) -> list[int]:
    """A min-degree elimination order. Each variable keeps the neighbors that outlast it."""
    heap = [(len(bag), variable) for variable, bag in enumerate(neighbors) if variable]
    heapq.heapify(heap)
    order: dict[int, None] = {}
    work = 0
    while heap and heap[0][0] <= _WIDEST_BAG and work < _MOST_WORK and not deadline.passed:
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
