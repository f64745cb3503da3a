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
Where pairs are too many, or groups are not independent, each group gets limits of its own, and a
contrast joins their far ends.

Strata are like groups: all must pass, so the unfair ends need no correction while all of them do.
Otherwise each stratum has the worst of its groups' ranges, which are corrected for the strata too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import Bounds
from evenhand.ir.schema import Flags, Floats
from evenhand.ir.verdict import Verdict
from evenhand.stats.contrasts import contrast, lower_limits
from evenhand.stats.shares import Shares

_MOST_PAIRS = 1000
_MOST_PAIRS_IN_ALL = 30_000
_MOST_WEIGHTED = 1000


@dataclass(frozen=True, eq=False)
class Comparison:
    """One rate of k groups, by the lowest over the highest or by the widest gap."""

    lowest: Shares
    highest: Shares
    """The same as `lowest`, unless the rates are known only to lie between two counts."""
    is_ratio: bool
    limit: Fraction | None = None
    """The least that the ratio may be, or the most that the gap may."""
    reference: int | None = None
    """The position of the group that all others are compared with, in place of the best."""
    tables: int = 1
    """The shares hold so many runs of the k groups, such as one for each stratum."""
    are_independent: bool = True

    @property
    def size(self) -> int:
        return len(self.lowest) // self.tables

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
    found = [_ranges(each, risk, family)[0] for each in comparisons]
    verdicts = (each.verdict(own.whole) for each, own in zip(comparisons, found, strict=True))
    if multiplicity > 1 or Verdict.of_all(verdicts) is not Verdict.CERTIFIED:
        return found
    return [
        follow_whole(own, is_ratio=c.is_ratio) for c, own in zip(comparisons, found, strict=True)
    ]


def compare_strata(
    comparisons: Sequence[Comparison], confidence: float, strata: int, calls: int = 1
) -> list[list[Ranges]]:
    """As `compare_groups`, by comparison and then by stratum.

    A stratum may have several tables in a row, of which an unknown one is true. Its ranges then
    span theirs. `calls` is the number of such calls that share the risk of a wrong refutation.
    """
    risk, family = (1 - confidence) / 2, len(comparisons) * strata * calls
    found = []
    for each in comparisons:
        tables, run = _ranges(each, risk, family), each.tables // strata
        found.append([_spanning(tables[at : at + run]) for at in range(0, each.tables, run)])
    pairs = list(zip(comparisons, found, strict=True))
    if Verdict.of_all(c.verdict(r.whole) for c, own in pairs for r in own) is Verdict.CERTIFIED:
        return [[follow_whole(r, is_ratio=c.is_ratio) for r in own] for c, own in pairs]
    if strata == 1:
        return found
    return [[_follow_groups(r, is_ratio=c.is_ratio) for r in own] for c, own in pairs]


def _spanning(tables: Sequence[Ranges]) -> Ranges:
    def span(*all_bounds: Bounds | None) -> Bounds | None:
        if len(known := list(filter(None, all_bounds))) < len(all_bounds):
            return None
        return Bounds(min(own.lower for own in known), max(own.upper for own in known))

    groups = map(span, *(each.groups for each in tables))
    return Ranges(span(*(each.whole for each in tables)), list(groups))


def _follow_groups(ranges: Ranges, *, is_ratio: bool) -> Ranges:
    if not (ranges.whole and (known := list(filter(None, ranges.groups)))):
        return ranges
    worst = min if is_ratio else max
    whole = Bounds(worst(own.lower for own in known), worst(own.upper for own in known))
    return Ranges(whole, ranges.groups)


def follow_whole(ranges: Ranges, *, is_ratio: bool) -> Ranges:
    """No group is worse off than the whole. Use it only once everything is certified."""

    def narrowed(own: Bounds, whole: Bounds) -> Bounds:
        return own & (
            replace(own, lower=whole.lower) if is_ratio else replace(own, upper=whole.upper)
        )

    whole = ranges.whole
    return Ranges(whole, [own and whole and narrowed(own, whole) for own in ranges.groups])


def _ranges(comparison: Comparison, risk: float, family: int) -> list[Ranges]:
    """For each table. `risk` is that of one end."""
    size, reference, is_ratio = comparison.size, comparison.reference, comparison.is_ratio
    undefined = Ranges(None, [None] * size)
    if size < 2:
        return [undefined] * comparison.tables
    hits = comparison.lowest.hits.reshape(-1, size)
    is_defined = (hits if reference is None else hits[:, [reference]]).any(axis=1) | (not is_ratio)
    method = _by_pairs if _suits_pairs(comparison) else _by_groups
    wholes, lowers, reversed_ = method(comparison, risk, family)

    # An upper limit on p / q or p - q is a lower limit on q / p or q - p, turned around.
    with np.errstate(divide="ignore"):
        uppers = np.nextafter(1 / reversed_, np.inf) if is_ratio else -reversed_
    if reference is None:
        wholes, lowers, uppers = (own.clip(max=float(is_ratio)) for own in (wholes, lowers, uppers))
    is_defined &= np.isfinite(uppers).all(axis=1)

    def bounds(lower: float, upper: float) -> Bounds:
        ends = (lower, upper) if is_ratio else (-upper, -lower)
        return Bounds(*map(Fraction, ends))

    def table(at: int) -> Ranges:
        groups: list[Bounds | None] = list(map(bounds, lowers[at].tolist(), uppers[at].tolist()))
        if reference is not None:
            groups.insert(reference, None)
        return Ranges(bounds(float(wholes[at]), float(uppers[at].min())), groups)

    return [table(at) if own else undefined for at, own in enumerate(np.asarray(is_defined))]


def _suits_pairs(comparison: Comparison) -> bool:
    pairs = (comparison.size - 1) * (comparison.size if comparison.reference is None else 1)
    is_cheap = comparison.tables == 1 or (
        pairs * comparison.tables <= _MOST_PAIRS_IN_ALL
        and (len(comparison.lowest) <= _MOST_WEIGHTED or not comparison.lowest.masses.any())
    )
    return comparison.are_independent and pairs <= _MOST_PAIRS and is_cheap


def _by_pairs(comparison: Comparison, risk: float, family: int) -> tuple[Floats, Floats, Floats]:
    """For each table, lower limits on the least contrast and, for each group but the reference, on
    its contrast with the best group, and on the best group's with it."""
    size, reference, tables = comparison.size, comparison.reference, comparison.tables
    is_pair = ~np.eye(size, dtype=bool)
    if reference is not None:
        is_pair &= np.arange(size) == reference
    judged, pairs = is_pair.sum(axis=1) > 0, np.argwhere(is_pair | is_pair.T)
    everywhere = (pairs + size * np.arange(tables)[:, None, None]).reshape(-1, 2)
    known: dict[bytes, Floats] = {}

    def limits(risks: Floats) -> Floats:
        if (key := risks.tobytes()) not in known:
            shares, is_ratio = (comparison.lowest, comparison.highest), comparison.is_ratio
            found = lower_limits(*shares, everywhere, risks.ravel(), is_ratio=is_ratio)
            known[key] = np.zeros((tables, size, size))
            known[key][:, *pairs.T] = found.reshape(tables, -1)
        return known[key]

    risks = risk / family * _parts_of_risk(comparison, judged)
    bases = size - 1 if reference is None else 1
    own, reversed_ = limits(risks[:, pairs[:, 0]]), limits(risks[:, pairs[:, 1]] / bases)
    return (
        limits(np.full((tables, len(pairs)), risk))[:, is_pair].min(axis=1),
        np.where(is_pair, own, np.inf).min(axis=2)[:, judged],
        np.where(is_pair, reversed_.swapaxes(1, 2), -np.inf).max(axis=2)[:, judged],
    )


def _parts_of_risk(comparison: Comparison, judged: Flags) -> Floats:
    """Each group's part. A small group gets more, since it gains far more than a large one loses.

    Parts must not depend on the outcomes, as the sizes of rates between two counts do.
    """
    parts = np.ones((comparison.tables, len(judged)))
    if len(judged) > 2:
        is_fixed = comparison.lowest is comparison.highest
        rows = comparison.lowest.rows.reshape(parts.shape) if is_fixed else parts
        noise = 1 / np.sqrt(rows[:, judged] + 10)
        exact = 0.75 * noise / noise.sum(axis=1, keepdims=True) + 0.25 / judged.sum()
        # Rounded down to a few values, each of which costs a search for its critical score.
        parts[:, judged] = 2 ** (np.floor(8 * np.log2(exact)) / 8)
    return parts


def _by_groups(comparison: Comparison, risk: float, family: int) -> tuple[Floats, Floats, Floats]:
    """As `_by_pairs`, in time that grows with the groups, which need not be independent."""
    size, reference = comparison.size, comparison.reference
    judged = np.arange(size) != reference

    def best_other(values: Floats) -> Floats:
        if reference is not None:
            return values[:, [reference]]
        second, first = np.sort(values).T[-2:, :, None]
        return np.asarray(np.where(values == first, second, first))

    def limits(own_risk: float) -> tuple[Floats, Floats]:
        lows = comparison.lowest.lower_limits(own_risk).reshape(-1, size)
        highs = 1 - comparison.highest.complement.lower_limits(own_risk).reshape(-1, size)
        return (
            contrast(lows, best_other(highs), is_ratio=comparison.is_ratio)[:, judged],
            contrast(best_other(lows), highs, is_ratio=comparison.is_ratio)[:, judged],
        )

    return limits(risk / 2)[0].min(axis=1), *limits(risk / (2 * size * family))
