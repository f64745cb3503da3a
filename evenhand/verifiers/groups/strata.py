"""Claim: the verdict on all strata, and those shown for each, hold together with the confidence.

Certifying needs every stratum, since opposite gaps can cancel. If all strata met a requirement, so
would any fixed mix of them. So the standardized rates can refute too, and get half of that risk.

They mix the strata that hold every group, in the table's proportions. Given the sizes, such a rate
is a weighted mean of independent rows. Where they decide alone, a certificate must also hold for
the mix of all strata, with any rate for a group that a stratum lacks.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import weighted_sum
from evenhand.ir.groups import Group
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.verdict import Verdict
from evenhand.stats.weights import mixture
from evenhand.verifiers.groups.counting import measured
from evenhand.verifiers.groups.judging import assess, confirmed, uncertified, with_missing
from evenhand.verifiers.groups.parts import Counted, TablePart, WholeTable, combined
from evenhand.verifiers.groups.reasons import why_strata_are_unknown
from evenhand.verifiers.groups.results import (
    NO_FIGURE,
    GroupRates,
    GroupResult,
    Judgement,
    Rate,
    Result,
    StratumResult,
    Tally,
    View,
)

_Mix = Mapping[RateKind, Mapping[int, Fraction]]
"""For each kind of rate, the shares of some strata, by their position."""


def groups_by_stratum(groups: Sequence[Group], strata: Sequence[Group]) -> list[list[Group]]:
    """For each stratum, every group with its rows there, which may be none."""
    numbers = np.empty(sum(len(each.rows) for each in strata), dtype=np.int64)
    for at, stratum in enumerate(strata):
        numbers[stratum.rows] = at
    found: list[list[Group]] = [[] for _ in strata]
    for group in groups:
        rows = group.rows[np.argsort(numbers[group.rows], kind="stable")]
        pieces = np.split(rows, np.searchsorted(numbers[rows], np.arange(1, len(strata))))
        for own, piece in zip(found, pieces, strict=True):
            own.append(Group(group.values, piece))
    return found


def judge_strata(
    table: WholeTable,
    strata: Sequence[Group],
    rates: Sequence[Sequence[GroupRates]],
    caveat: str | None,
) -> Result:
    """`rates` has each stratum's groups. `caveat` is a reason why nothing can be certified."""
    settings, parts = table.settings, list(map(table.part, rates))
    calls = 1 if settings.is_pooled or len(strata) == 1 else 2
    found = list(map(in_stratum, strata, _decided(table, parts, calls)))
    common, everywhere = _mixes(rates)
    (result,) = _decided(table, [_standardized(table, parts, common)], calls)
    if settings.is_pooled and common != everywhere:
        whole = _standardized(table, parts, everywhere)
        result = confirmed(result, _decided(table, [whole], calls)[0])
        result = replace(result, overall=_unproved(result.overall))
    crude = table.part(table.groups).known.shown(settings).groups
    groups = [GroupResult(**vars(each), judgement=result.overall) for each in crude]
    result = with_strata(result, groups, found, is_pooled=settings.is_pooled)
    return concluded(result, caveat, lambda own: why_strata_are_unknown(own, settings))


def concluded(result: Result, caveat: str | None, why_unknown: Callable[[Result], str]) -> Result:
    """With the reason for an unknown verdict. `caveat` is one why nothing can be certified."""
    was_certified = result.overall.verdict is Verdict.CERTIFIED
    if caveat:
        strata = [replace(each, result=uncertified(each.result)) for each in result.strata]
        result = replace(uncertified(result), strata=strata)
    if result.overall.verdict is not Verdict.UNKNOWN:
        return result
    return replace(result, reason=caveat if was_certified else why_unknown(result))


def in_stratum(stratum: Group, result: Result) -> StratumResult:
    """A stratum that lacks a group can be refuted by the others, but not certified."""
    lacking = [each.group for each in result.groups if not (each.left_out or each.rate.size)]
    if lacking:
        result = uncertified(replace(result, overall=_unproved(result.overall)))
    return StratumResult(stratum.values, result, lacking)


def with_strata(
    result: Result,
    crude: Sequence[GroupResult],
    strata: Sequence[StratumResult],
    *,
    is_pooled: bool,
) -> Result:
    """From the result on standardized rates, that of the table. Its groups have their `crude`
    rates, and its verdicts follow from the strata too."""

    def verdict(standardized: Verdict, own: Iterable[Verdict]) -> Verdict:
        return standardized if is_pooled or standardized is Verdict.REFUTED else Verdict.of_all(own)

    def joined(whole: Judgement, own: Sequence[Judgement]) -> Judgement:
        verdicts: dict[Metric, Verdict] = {
            metric: verdict(standardized, (each.verdicts[metric] for each in own))
            for metric, standardized in whole.verdicts.items()
        }
        proved = verdict(whole.population_verdict, (each.population_verdict for each in own))
        return replace(whole, verdicts=verdicts, population_verdict=proved)

    groups = [
        replace(
            crude[at],
            judgement=joined(each.judgement, [s.result.groups[at].judgement for s in strata]),
            standardized=None if each.left_out else each,
        )
        for at, each in enumerate(result.groups)
    ]
    overall = joined(result.overall, [each.result.overall for each in strata])
    return replace(result, groups=groups, overall=overall, strata=strata)


def _unproved(judgement: Judgement) -> Judgement:
    proved = Verdict.of_all([judgement.population_verdict, Verdict.UNKNOWN])
    return replace(judgement, population_verdict=proved)


def _decided(table: WholeTable, parts: Sequence[TablePart], calls: int) -> list[Result]:
    settings, results = table.settings, []
    known = table.ranges([part.known for part in parts], calls)
    placed = table.ranges([part.placed for part in parts], calls)
    for part, own, spanned in zip(parts, known, placed, strict=True):
        rates = part.known.shown(settings)
        # A standardized reference has its figures, and is no sum of standardized groups.
        is_mixed = rates.reference and rates.reference.figure[View.OBSERVED]
        result = assess(rates.groups, None, settings, rates.reference if is_mixed else None, own)
        if part.placed:
            # Given the ranges, only the figures on the rows are read.
            spans = measured(part.placed.observed, replace(settings, confidence=None))
            result = with_missing(result, spans, settings, spanned)
        results.append(result)
    return results


def _mixes(rates: Sequence[Sequence[GroupRates]]) -> tuple[_Mix, _Mix]:
    """Of the strata in which every group that counts has the rate, and of all strata."""
    sizes = {at: Fraction(sum(g.rate.size for g in own)) for at, own in enumerate(rates)}

    def shares(among: Iterable[int]) -> dict[int, Fraction]:
        kept = [at for at in among if sizes[at]]
        total = sum(sizes[at] for at in kept)
        return {at: sizes[at] / total for at in kept}

    common = {
        kind: shares(at for at in sizes if all(g.left_out or g.rates[kind].size for g in rates[at]))
        for kind in rates[0][0].rates
    }
    return common, dict.fromkeys(common, shares(sizes))


def _standardized(table: WholeTable, parts: Sequence[TablePart], mix: _Mix) -> TablePart:
    def mixed(tallies: Sequence[Tally]) -> Tally:
        return combined(tallies, lambda kind, rates: _mixed(rates, mix[kind]))

    def standardized(strata: Sequence[Counted]) -> Counted:
        observed = measured(mixed([each.observed for each in strata]), table.settings)
        if strata[0].widest is strata[0].observed:
            return Counted.at_fixed_cut(observed)
        widest = mixed([each.widest for each in strata])
        if table.cut and len(table.cut.pools) > 1:  # Each stratum may be in another case.
            return Counted(observed, [widest], widest)
        cases = zip(*(each.cases for each in strata), strict=True)
        return Counted(observed, list(map(mixed, cases)), widest)

    placed = [part.placed for part in parts if part.placed]
    known = standardized([part.known for part in parts])
    return TablePart(known, standardized(placed) if placed else None)


def _mixed(rates: Sequence[Rate], mix: Mapping[int, Fraction]) -> Rate:
    """Where a stratum has no such rate, the result lies between two."""
    own, shares = [rates[at] for at in mix], list(mix.values())

    def end(ends: Sequence[Rate], unseen: int) -> Rate:
        total = Fraction(sum(rate.size for rate in ends))
        weighed = mixture([rate.as_weighed for rate in ends], shares, unseen, total)
        return Rate(sum(r.favored for r in ends), sum(r.rows for r in ends), NO_FIGURE, weighed)

    if any(rate.highest or not rate.size for rate in own):
        return replace(end(own, 0), highest=end([rate.highest or rate for rate in own], 1))
    proved = [bounds for rate in own if (bounds := rate.figure[View.VERIFIED])]
    verified = weighted_sum(proved, shares) if own and len(proved) == len(own) else None
    return replace(end(own, 0), figure={**NO_FIGURE, View.VERIFIED: verified})
