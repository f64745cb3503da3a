"""Claim: the same function in fewer clauses. (A or x) and (A or not x) together say just A.

Tables written out row by row, as in planning problems, shrink severalfold.
"""

from collections import defaultdict
from collections.abc import Sequence

from evenhand.ir.formula import Clause

_LONGEST = 32


def merged(clauses: Sequence[Clause]) -> list[Clause]:
    """The literals of each clause must be in order of variable, and they stay so."""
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
