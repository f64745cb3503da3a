"""Claim: each range holds with the stated confidence, and so do these verdicts together: the one on
all requirements, and each group's on all requirements.

A metric is the least contrast over ordered pairs of groups. Half of the risk goes to each end.

- The unfair end is wrong only if the limit of the truly worst pair is, so it needs no correction
  for the number of pairs or requirements (an intersection-union test).
- The fair end is wrong if any pair's limit is, so it is corrected for both (Bonferroni). Two groups
  count as one pair, since one's fair end is the other's unfair end.
- A group's fair end uses the same limits, so a refuted whole has a refuted group. Its unfair end
  is corrected for the groups and requirements, and is raised to the whole's if all is certified.

A group can be wrongly certified or wrongly refuted, but not both, so those risks fit in one half.
Where pairs are too many, each group gets limits of its own, and a contrast joins their far ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import numpy as np

from evenhand.ir.bounds import Bounds
from evenhand.ir.schema import Flags, Floats
from evenhand.ir.verdict import Verdict
from evenhand.stats.contrasts import contrast, lower_limits
from evenhand.stats.shares import Shares

_MOST_PAIRS = 1000


@dataclass(frozen=True, eq=False)
class Comparison:
    """One rate of k independent groups, by the lowest over the highest or by the widest gap."""

    lowest: Shares
    highest: Shares
    """The same as `lowest`, unless the rates are known only to lie between two counts."""
    is_ratio: bool
    limit: Fraction | None = None
    """The least that the ratio may be, or the most that the gap may."""
    reference: int | None = None
    """The position of the group that all others are compared with, in place of the best."""

    def verdict(self, bounds: Bounds | None) -> Verdict:
        if bounds is None or self.limit is None:
            return Verdict.UNKNOWN
        return bounds.at_least(self.limit) if self.is_ratio else bounds.at_most(self.limit)


@dataclass(frozen=True)
class Ranges:
    """A metric's range for all groups, and each group's against the best. None is undefined."""

    whole: Bounds | None
    groups: Sequence[Bounds | None]


def compare_groups(
    comparisons: Sequence[Comparison], confidence: float, multiplicity: int = 1
) -> list[Ranges]:
    """The ranges for requirements that must all hold. `Comparison.verdict` reads each range.

    `multiplicity` is the number of such calls, as for strata, among which any refutation counts.
    Above 1, groups' certificates hold together across the calls, and do not follow the whole's;
    if every call certifies, apply `follow_whole`.
    """
    risk, family = (1 - confidence) / 2, len(comparisons) * multiplicity
    found = [_ranges(each, risk, family) for each in comparisons]
    verdicts = (each.verdict(own.whole) for each, own in zip(comparisons, found, strict=True))
    if multiplicity > 1 or Verdict.of_all(verdicts) is not Verdict.CERTIFIED:
        return found
    return [
        follow_whole(own, is_ratio=c.is_ratio) for c, own in zip(comparisons, found, strict=True)
    ]


def follow_whole(ranges: Ranges, *, is_ratio: bool) -> Ranges:
    """No group is worse off than the whole. Use it only once everything is certified."""

    def narrowed(own: Bounds, whole: Bounds) -> Bounds:
        return own & (
            replace(own, lower=whole.lower) if is_ratio else replace(own, upper=whole.upper)
        )

    whole = ranges.whole
    return Ranges(whole, [own and whole and narrowed(own, whole) for own in ranges.groups])


def _ranges(comparison: Comparison, risk: float, family: int) -> Ranges:
    """`risk` is that of one end."""
    size, reference, is_ratio = len(comparison.lowest), comparison.reference, comparison.is_ratio
    bases = comparison.lowest.hits if reference is None else comparison.lowest.hits[[reference]]
    undefined = Ranges(None, [None] * size)
    if size < 2 or (is_ratio and not bases.any()):
        return undefined
    is_few = (size - 1) * (size if reference is None else 1) <= _MOST_PAIRS
    if is_few:
        whole, lowers, reversed_ = _by_pairs(comparison, risk, family)
    else:
        whole, lowers, reversed_ = _by_groups(comparison, risk, family)

    # An upper limit on p / q or p - q is a lower limit on q / p or q - p, turned around.
    with np.errstate(divide="ignore"):
        uppers = np.nextafter(1 / reversed_, np.inf) if is_ratio else -reversed_
    if reference is None:
        even = float(is_ratio)
        whole, lowers, uppers = min(whole, even), lowers.clip(max=even), uppers.clip(max=even)
    elif np.isinf(uppers).any():
        return undefined

    def bounds(lower: float, upper: float) -> Bounds:
        ends = (lower, upper) if is_ratio else (-upper, -lower)
        return Bounds(*map(Fraction, ends))

    groups: list[Bounds | None] = list(map(bounds, lowers.tolist(), uppers.tolist()))
    if reference is not None:
        groups.insert(reference, None)
    return Ranges(bounds(whole, float(uppers.min())), groups)


def _by_pairs(comparison: Comparison, risk: float, family: int) -> tuple[float, Floats, Floats]:
    """Lower limits on the least contrast and, for each group but the reference, on its contrast
    with the best group, and on the best group's with it."""
    size, reference = len(comparison.lowest), comparison.reference
    is_pair = ~np.eye(size, dtype=bool)
    if reference is not None:
        is_pair &= np.arange(size) == reference
    judged, pairs = is_pair.sum(axis=1) > 0, np.argwhere(is_pair | is_pair.T)

    @cache
    def limits(*risks: float) -> Floats:
        found = np.zeros((size, size))
        found[*pairs.T] = lower_limits(
            comparison.lowest, comparison.highest, pairs, risks, is_ratio=comparison.is_ratio
        )
        return found

    risks = risk / family * _parts_of_risk(comparison, judged)
    bases = size - 1 if reference is None else 1
    own, reversed_ = limits(*risks[pairs[:, 0]]), limits(*risks[pairs[:, 1]] / bases).T
    return (
        float(limits(*[risk] * len(pairs))[is_pair].min()),
        np.where(is_pair, own, np.inf).min(axis=1)[judged],
        np.where(is_pair, reversed_, -np.inf).max(axis=1)[judged],
    )


def _parts_of_risk(comparison: Comparison, judged: Flags) -> Floats:
    """Each group's part. A small group gets more, since it gains far more than a large one loses.

    Parts must not depend on the outcomes, as the sizes of rates between two counts do.
    """
    parts = np.ones(len(judged))
    if len(judged) > 2:
        rows = comparison.lowest.rows if comparison.lowest is comparison.highest else parts
        noise = 1 / np.sqrt(rows[judged] + 10)
        exact = 0.75 * noise / noise.sum() + 0.25 / len(noise)
        # Rounded down to a few values, each of which costs a search for its critical score.
        parts[judged] = 2 ** (np.floor(8 * np.log2(exact)) / 8)
    return parts


def _by_groups(comparison: Comparison, risk: float, family: int) -> tuple[float, Floats, Floats]:
    """As `_by_pairs`, in time that grows with the groups."""
    size, reference = len(comparison.lowest), comparison.reference
    judged = np.arange(size) != reference

    def best_other(values: Floats) -> Floats:
        if reference is not None:
            return np.full(size, values[reference])
        second, first = np.sort(values)[-2:]
        return np.asarray(np.where(values == first, second, first))

    def limits(own_risk: float) -> tuple[Floats, Floats]:
        lows = comparison.lowest.lower_limits(own_risk)
        highs = 1 - comparison.highest.complement.lower_limits(own_risk)
        return (
            contrast(lows, best_other(highs), is_ratio=comparison.is_ratio)[judged],
            contrast(best_other(lows), highs, is_ratio=comparison.is_ratio)[judged],
        )

    return float(limits(risk / 2)[0].min()), *limits(risk / (2 * size * family))
