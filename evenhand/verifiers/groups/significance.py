"""Claim: if all groups have one rate, any is called significant with at most the stated risk.

Fisher's exact test is valid for each pair of groups. Bonferroni's correction counts every pair that
could have been tested: all of them, when the rows themselves pick the group to compare with.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from evenhand.verifiers.groups.results import Result, Settings, Significance

# Further from the mean, in roots of the rows, the chances sum to less than the least float.
_REACH = 20
_TIED = 1 + 1e-7


def with_significance(result: Result, settings: Settings) -> Result:
    """Test each group against the reference, or else the most favored. It decides no verdict."""
    if not (compared := result.base(settings)) or settings.is_declared or compared[1].weighed:
        return result
    best, base = result.most_favored, compared[1]
    tested = {
        at
        for at, each in enumerate(result.groups)
        if not each.left_out and not (each.is_control if settings.reference else each is best)
    }
    comparisons = len(tested) if settings.reference else math.comb(len(tested) + 1, 2)
    test = cache(lambda hits, rows: fisher_exact(hits, rows, base.favored, base.rows))
    groups = [
        replace(each, p_value=test(each.rate.favored, each.rate.rows)) if at in tested else each
        for at, each in enumerate(result.groups)
    ]
    significance = Significance(comparisons, float(settings.risk)) if tested else None
    return replace(result, groups=groups, significance=significance)


def fisher_exact(hits: int, rows: int, other_hits: int, other_rows: int) -> float:
    """The two-sided p-value, as SciPy's, but quick enough for thousands of groups."""
    all_hits, reach = hits + other_hits, _REACH * math.isqrt(min(rows, other_rows)) + _REACH + 1
    mean = all_hits * rows // (rows + other_rows)
    first, last = max(all_hits - other_rows, 0, mean - reach), min(all_hits, rows, mean + reach)
    if not first <= hits <= last:
        return 0.0
    own = np.arange(first, last, dtype=float)
    steps = (rows - own) * (all_hits - own) / ((own + 1) * (other_rows - all_hits + own + 1))
    logs = np.concatenate([[0], np.cumsum(np.log(steps))])
    chances = np.exp(logs - logs.max())
    return float(chances[chances <= chances[hits - first] * _TIED].sum() / chances.sum())
