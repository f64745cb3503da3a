"""Parts of a table, such as strata, counted alike so that all their ranges are found at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from evenhand.ir.groups import Group
from evenhand.ir.metrics import RateKind
from evenhand.ir.schema import Flags
from evenhand.verifiers.groups.counting import bare_rates, measured, row_sets
from evenhand.verifiers.groups.cuts import RISK_OF_THE_CUT, ChosenCut
from evenhand.verifiers.groups.judging import Compared, judge
from evenhand.verifiers.groups.missing import MissingGroups
from evenhand.verifiers.groups.ranges import ranges_by_stratum
from evenhand.verifiers.groups.results import (
    Extremes,
    GroupRates,
    Rate,
    Result,
    Settings,
    Tally,
    View,
)

_MOST_BRACKETS = 24
_MOST_BRACKETED_RATES = 3000


@dataclass(frozen=True)
class Counted:
    """The groups' rates at the rows' cut-off, and at those that the population's may be."""

    observed: Tally
    cases: Sequence[Tally]
    """The rates at the population's cut-off lie within those of one of these."""
    widest: Tally
    """Its rates span all cases."""

    @classmethod
    def at_fixed_cut(cls, tally: Tally) -> "Counted":
        return cls(tally, [tally], tally)

    def shown(self, settings: Settings) -> Tally:
        """The observed rates, with intervals that cover all cases."""

        def join(_: RateKind, rates: Sequence[Rate]) -> Rate:
            interval = rates[1].figure[View.INTERVAL]
            return replace(rates[0], figure={**rates[0].figure, View.INTERVAL: interval})

        if self.widest is self.observed:
            return self.observed
        return combined([self.observed, measured(self.widest, settings)], join)


@dataclass(frozen=True)
class TablePart:
    known: Counted
    """Of the people whose group is known."""
    placed: Counted | None
    """Over every placement of the others, if there are any. It has no figures."""


@dataclass(frozen=True, eq=False)
class WholeTable:
    """What settles, for all of its parts, which groups count and who is favored."""

    groups: Sequence[GroupRates]
    missing: MissingGroups | None
    favored: Flags
    truth: Sequence[Flags]
    settings: Settings
    cut: ChosenCut | None
    parts: int = 1

    def judge(self, extremes: Extremes | None, caveat: str | None) -> Result:
        """The table as one part."""
        judged = partial(
            judge, extremes=extremes, settings=self.settings, caveat=caveat, missing=self.missing
        )
        if not self._brackets:
            return judged(self.groups)
        part = self.part(self.groups)
        (known,), (placed,) = self.ranges([part.known]), self.ranges([part.placed])
        return judged(part.known.shown(self.settings).groups, ranges=known, placed_ranges=placed)

    def part(self, rates: Sequence[GroupRates]) -> TablePart:
        """`rates` are of the table's groups, on the part's rows."""
        observed, groups = self._tallies(rates, self.favored), [each.group for each in rates]
        found = list(map(Counted.at_fixed_cut, observed))
        if self._brackets:
            between = zip(*(self._between(groups, own) for own in self._brackets), strict=True)
            pairs = zip(observed, between, strict=True)
            found = [Counted(own, cases[:-1] or cases, cases[-1]) for own, cases in pairs]
        return TablePart(found[0], found[1] if len(found) > 1 else None)

    def ranges(self, parts: Sequence[Counted | None], calls: int = 1) -> Sequence[Compared | None]:
        """For each part. None in a census."""
        cases = [each.cases for each in parts if each]
        if (confidence := self.settings.confidence) is None or not cases:
            return [None] * len(parts)
        confidence += RISK_OF_THE_CUT * (1 - confidence) * bool(self.cut)
        names = self.settings.metrics(has_label=bool(self.truth))
        return ranges_by_stratum(names, cases, self.settings, confidence, calls)

    @cached_property
    def _brackets(self) -> list[list[Flags]]:
        """Who is favored where rates are lowest and highest, and then where precision is.

        The last bracket spans the others.
        """
        if self.cut is None or self.settings.confidence is None:
            return []
        most = min(_MOST_BRACKETED_RATES // (self.parts * len(self.groups)), _MOST_BRACKETS)
        pairs = self.cut.brackets(self.settings, max(most, 1))
        pairs += [(pairs[0][0], pairs[-1][1])] * (len(pairs) > 1)
        return [
            [surely, possibly, *(surely | (possibly & own) for own in self.truth[::-1])]
            for surely, possibly in pairs
        ]

    def _tallies(self, rates: Sequence[GroupRates], favored: Flags) -> list[Tally]:
        """That of the known, and then perhaps the one over every placement."""
        control = [each.rate for each in rates if each.is_control]
        known = Tally(rates, sum(control[1:], control[0]) if control else None)
        if not (self.missing and self.missing.candidates):
            return [known]
        own = MissingGroups.of(rates, favored, self.truth, self.settings, self.missing)
        return [known, own.spans()] if own else [known]

    def _between(self, groups: Sequence[Group], bracket: Sequence[Flags]) -> list[Tally]:
        rows, ends = row_sets(groups, self.truth), []
        for flags in bracket:
            rates = bare_rates(groups, rows, [None] * len(rows), flags, self.settings, self.groups)
            ends.append(self._tallies(rates, flags))
        return [combined(own, _from_ends) for own in zip(*ends, strict=True)]


def combined(tallies: Sequence[Tally], join: Callable[[RateKind, Sequence[Rate]], Rate]) -> Tally:
    """One tally, each of whose rates is joined from that rate in all of these."""
    groups = []
    for own in zip(*(tally.groups for tally in tallies), strict=True):
        rates = [each.rates for each in own]
        groups.append(own[0].with_rates({k: join(k, [r[k] for r in rates]) for k in rates[0]}))
    references = [tally.reference for tally in tallies if tally.reference]
    return Tally(groups, join(RateKind.SELECTION, references) if references else None)


def _from_ends(kind: RateKind, rates: Sequence[Rate]) -> Rate:
    low, high = rates[2:] if kind is RateKind.PREDICTIVE_VALUE else rates[:2]
    return replace(low, highest=high.highest or high)
