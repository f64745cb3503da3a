"""Claim: verdicts on amounts hold together with the stated confidence, as those on rates do.

Half of the risk goes to each end. The unfair end of the whole needs no correction. All other ends
are corrected for the groups, the requirements and the strata.

People who are not seen in a group, and could make up a share m of it, widen no gap in rates by more
than m, and no gap in means by more than m times the range. That covers missing groups, and the
strata that standardized figures leave out.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from evenhand.ir.bounds import Bounds, as_written
from evenhand.ir.groups import Group
from evenhand.ir.metrics import Metric
from evenhand.ir.schema import Floats
from evenhand.ir.verdict import Verdict
from evenhand.stats.amounts import AmountSample, gap_reach, greatest_of_the_others, shortfalls
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.counting import count, count_rates
from evenhand.verifiers.groups.missing import MissingGroups
from evenhand.verifiers.groups.ranges import shares_of
from evenhand.verifiers.groups.reasons import why_amounts_are_unknown
from evenhand.verifiers.groups.results import (
    NO_FIGURE,
    Figure,
    GroupRates,
    GroupResult,
    Judgement,
    Result,
    Settings,
    View,
)
from evenhand.verifiers.groups.strata import concluded, groups_by_stratum, in_stratum, with_strata

_GAP, _MEAN = Metric.STATISTICAL_PARITY, Metric.MEAN_DIFFERENCE
_DIGITS = 12
"""Sums of floats are rounded to so many, so that a gap of exactly 0.1 meets a limit of 0.1."""

_Gaps = tuple[Floats, Floats | None, Floats | None]
"""For each group against the best: the observed gap, and its lower and upper limits."""


@dataclass(frozen=True, eq=False)
class _Part:
    groups: Sequence[Group]
    samples: Mapping[int, AmountSample]
    """Of the groups that count and have rows, by position."""
    unseen: float
    """The most that people who are not in a group's sample may make up of it."""


@dataclass(frozen=True, eq=False)
class Amounts:
    merits: Floats
    """The amounts, times `sign`."""
    sign: int
    """1 if high amounts are good, and -1 if low ones are."""


@dataclass(frozen=True, eq=False)
class AmountJudge(Amounts):
    groups: Sequence[GroupRates]
    missing: MissingGroups | None
    """None if those people are ignored."""
    settings: Settings

    def judge(self, strata: Sequence[Group], caveat: str | None) -> Result:
        settings, groups = self.settings, [each.group for each in self.groups]
        (result,) = self._results([self._part(groups, 1)], 1)
        if strata:
            calls = 1 if settings.is_pooled or len(strata) == 1 else 2
            parts = [self._part(own, len(strata)) for own in groups_by_stratum(groups, strata)]
            found = list(map(in_stratum, strata, self._results(parts, calls)))
            (mixed,) = self._results([self._standardized(strata, parts)], calls)
            result = with_strata(mixed, result.groups, found, is_pooled=settings.is_pooled)
        if any(each.has_gap for each in groups):  # Only the verdict is bounded over placements.
            result = replace(result, with_missing=dict.fromkeys(result.overall.figures))
        return concluded(result, caveat, lambda own: why_amounts_are_unknown(own, settings))

    def _part(self, groups: Sequence[Group], strata: int) -> _Part:
        return _Part(groups, self._samples(groups), self._unseen(groups, strata))

    def _samples(
        self, groups: Sequence[Group], factors: Floats | None = None
    ) -> dict[int, AmountSample]:
        """`factors` multiply the rows' weights."""
        weights, clusters, found = self.settings.weights, self.settings.clusters, {}
        for at, group in enumerate(groups):
            rows = group.rows
            own = weights.units[rows].astype(float) if weights else None
            if factors is not None:
                own = factors[rows] * (1 if own is None else own)
            if own is not None:
                rows, own = rows[own > 0], own[own > 0]
            if len(rows) and not self.groups[at].left_out:
                numbers = clusters.numbers[rows] if clusters else None
                found[at] = AmountSample.of(self.merits[rows], own, numbers)
        return found

    def _risk(self, family: int) -> float:
        """Of one end. The share of the people whose group is missing takes half."""
        return float(self.settings.risk) / (4 if self.missing else 2) / max(family, 1)

    def _unseen(self, groups: Sequence[Group], strata: int) -> float:
        if not self.missing:
            return 0
        known = [g.rows for g, like in zip(groups, self.groups, strict=True) if not like.left_out]
        if len(self.missing.candidates) > len(known) or not known:
            return 1
        others = np.concatenate([each.rows for each in groups if each.has_gap])
        unions = [
            (np.r_[own, others], np.arange(len(own) + len(others)) < len(own)) for own in known
        ]
        shares = shares_of([count(*union, self.settings) for union in unions])
        if self.settings.confidence is None:
            return float(1 - shares.means.min())
        return float(1 - shares.lower_limits(self._risk(len(known) * strata)).min())

    def _standardized(self, strata: Sequence[Group], parts: Sequence[_Part]) -> _Part:
        weights, factors = self.settings.weights, np.zeros(len(self.merits))

        def size(group: Group) -> int:
            return int(weights.units[group.rows].sum()) if weights else len(group.rows)

        unseen, counted = 0.0, sum(not each.left_out for each in self.groups)
        for stratum, part in zip(strata, parts, strict=True):
            is_complete = len(part.samples) == counted
            unseen += size(stratum) * (part.unseen if is_complete else 1)
            for at in part.samples if is_complete else ():
                factors[part.groups[at].rows] = size(stratum) / size(part.groups[at])
        groups = [each.group for each in self.groups]
        return _Part(groups, self._samples(groups, factors), unseen / sum(map(size, strata)))

    def _results(self, parts: Sequence[_Part], calls: int) -> list[Result]:
        """If all is certified with no correction, so is each group in each part."""
        family = len(parts) * calls * len(self.settings.limits)
        found = [self._result(part, family, 1) for part in parts]
        if all(each.overall.verdict is Verdict.CERTIFIED for each in found):
            return found
        corrected = [self._result(part, family, family * len(part.samples)) for part in parts]
        return corrected if len(parts) > 1 else [replace(corrected[0], overall=found[0].overall)]

    def _result(self, part: _Part, family: int, certifying: int) -> Result:
        """`family` shares the risk of refuting a part, and `certifying` that of a certificate."""
        settings, own = self.settings, list(part.samples.values())
        risks = self._risk(family * len(own)), self._risk(certifying)
        gaps: dict[Metric, Sequence[Figure]] = {_GAP: [], _MEAN: []}
        cut = np.inf
        if len(own) > 1:
            observed, cuts = shortfalls(own, np.zeros(len(own)))
            cut, largest = float(cuts[observed.argmax()]), max(np.abs(s.values).max() for s in own)
            gaps[_GAP] = _figures(self._rate_gaps(own, observed, *risks), 1)
            gaps[_MEAN] = _figures(self._mean_gaps(own, *risks), largest)

        def judgement(positions: Sequence[int]) -> Judgement:
            figures = {Metric.DISPARATE_IMPACT: NO_FIGURE} | {
                metric: {
                    v: metrics.greatest([listed[at][v] for at in positions if listed]) for v in View
                }
                for metric, listed in gaps.items()
            }
            verdicts = {m: self._verdict(m, figures[m], part.unseen) for m in settings.limits}
            return Judgement(figures, verdicts, Verdict.UNKNOWN, contradicted=False)

        groups, places = [], {at: place for place, at in enumerate(part.samples)}
        for at, rates in enumerate(self._rates_above(cut, part.groups)):
            each = GroupResult(
                **vars(rates), judgement=judgement([places[at]] if at in places else [])
            )
            groups.append(
                self._described(each, part.samples[at], cut, len(own)) if at in places else each
            )
        ranked = sorted(places, key=lambda at: part.samples[at].share_above(cut))
        most, least = (groups[ranked[-1]], groups[ranked[0]]) if len(own) > 1 else (None, None)
        result = Result(groups, judgement(range(len(own))), most, least, None, None, None)
        higher = [float(s.values[s.values > cut][-1]) for s in own if s.values[0] > cut]
        return replace(result, widest_cut=self.sign * (cut + min(higher)) / 2 if higher else None)

    def _rates_above(self, cut: float, groups: Sequence[Group]) -> list[GroupRates]:
        rows, above = [each.rows for each in groups], np.zeros(len(self.merits), dtype=bool)
        for own in rows:
            above[own] = self.merits[own] > cut
        exact = replace(self.settings, confidence=None)
        rates = count_rates(groups, rows, [None] * len(rows), above, exact, self.groups)
        if self.settings.confidence is None:
            return rates
        return [
            replace(g, rate=replace(g.rate, figure={**g.rate.figure, View.INTERVAL: None}))
            for g in rates
        ]

    def _described(
        self, group: GroupResult, sample: AmountSample, cut: float, groups: int
    ) -> GroupResult:
        """With its rate above the cut, its mean, and ranges that hold for all groups together."""
        risk, share = float(self.settings.risk) / groups, sample.share_above(cut)
        mean, is_census = sample.mean, self.settings.confidence is None
        band = 0 if is_census else sample.band(risk)
        limits = (mean, mean) if is_census else self._mean_limits(sample, risk / 2)
        rate = {
            View.OBSERVED: Bounds.exactly(as_written(round(share, _DIGITS))),
            View.INTERVAL: Bounds.probability(share - band, share + band),
        }
        means = {
            View.OBSERVED: Bounds.exactly(Fraction(self.sign * mean)),
            View.INTERVAL: limits and Bounds(*sorted(Fraction(self.sign * end) for end in limits)),
        }
        rates = replace(group.rate, figure={**NO_FIGURE, **rate})
        return replace(group, rate=rates, mean={**NO_FIGURE, **means})

    def _rate_gaps(
        self, own: Sequence[AmountSample], observed: Floats, refuting: float, certifying: float
    ) -> _Gaps:
        if self.settings.confidence is None:
            return observed, observed, observed
        bands, clusters = np.array([each.band(refuting) for each in own]), self.settings.clusters
        reach = gap_reach(own, certifying, are_independent=not (clusters and clusters.span_groups))
        return observed, shortfalls(own, bands)[0] - bands, (observed + reach).clip(max=1)

    def _mean_gaps(self, own: Sequence[AmountSample], refuting: float, certifying: float) -> _Gaps:
        means = np.array([each.mean for each in own])
        observed = means.max() - means
        if self.settings.confidence is None:
            return observed, observed, observed
        if not self.settings.amount_range:
            return observed, None, None
        lows, highs = np.array([self._mean_limits(each, refuting / 2) for each in own]).T
        least, most = np.array([self._mean_limits(each, certifying / 2) for each in own]).T
        return observed, greatest_of_the_others(lows) - highs, greatest_of_the_others(most) - least

    def _mean_limits(self, sample: AmountSample, risk: float) -> tuple[float, float] | None:
        if not (ends := self.settings.amount_range):
            return None
        low, high = sorted(self.sign * end for end in ends)
        return sample.mean_limits(low, high, risk)

    def _verdict(self, metric: Metric, figure: Figure, unseen: float) -> Verdict:
        if (bounds := figure[View.INTERVAL]) is None:
            return Verdict.UNKNOWN
        low, high = (0, 1) if metric is _GAP else self._ends
        upper = bounds.upper + Fraction(unseen * (high - low)) if unseen else bounds.upper
        return metric.verdict(replace(bounds, upper=upper), self.settings.limits[metric])

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """Without a range, means are judged only in a census, where all amounts are seen."""
        return self.settings.amount_range or (self.merits.min(), self.merits.max())


def _figures(gaps: _Gaps, largest: float) -> list[Figure]:
    """`largest` is the size of the numbers that were summed."""
    places = _DIGITS - math.ceil(math.log10(largest or 1))
    observed, lower, upper = (
        None if own is None else [as_written(round(max(x, 0.0), places)) for x in own.tolist()]
        for own in gaps
    )
    return [
        {
            **NO_FIGURE,
            View.OBSERVED: Bounds.exactly(value),
            View.INTERVAL: Bounds(lower[at], upper[at]) if lower and upper else None,
        }
        for at, value in enumerate(observed or ())
    ]
