"""Claim: a witness is an allowed shift under which the model's own decisions break a requirement.
On a sample, one is found for a requirement that holds with at most half the risk.

The risk is divided before the rows are seen: among requirements and pairs of groups, and among
amounts on grids that are finer and finer. Moves and a person's own weight are fixed functions of
the person. The weights of cells are chosen on a third of the rows, and tested on the others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.special import ndtri

from evenhand.ir.axes import differ
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Flags, Floats
from evenhand.readers.subjects import Subject
from evenhand.verifiers.groups.shift.certifying import least_contrasts
from evenhand.verifiers.groups.shift.decisions import predict
from evenhand.verifiers.groups.shift.figures import Weighting
from evenhand.verifiers.groups.shift.people import drift_ranges
from evenhand.verifiers.groups.shift.results import ShiftWitness
from evenhand.verifiers.groups.shift.search import Explored, Scenario, rounded
from evenhand.verifiers.groups.shift.weights import CellRates, find_frontier

_GRIDS = 12
_SAMPLED_AMOUNTS = 16
_MOST_ATTEMPTS = 4
_SHARE_THAT_CHOOSES = 1 / 3
_PASSES_OVER_TERMS = 3
_PRECISION = 1e-9


@dataclass(frozen=True, eq=False)
class _Lead:
    """Where a requirement may break."""

    amounts: Floats
    kind: RateKind
    pair: tuple[int, int]
    risk: float


class WitnessSearch:
    def __init__(
        self, scenario: Scenario, subject: Subject, weighting: Weighting, seed: int | None
    ) -> None:
        self._scenario, self._subject = scenario, subject
        self._people, self._layout = scenario.mover.people, scenario.figures.layout
        self._confidence = self._layout.settings.confidence
        self._chooses = np.random.default_rng(seed).random(len(self._people)) < _SHARE_THAT_CHOOSES
        terms = zip(scenario.shift.reweightings, weighting.term_cells, strict=True)
        self._cell_terms = [(term.factor, cells) for term, cells in terms if term.columns]
        self._tallies: dict[tuple[float, ...], Floats] = {}

    def find(self, metric: Metric, explored: Sequence[Explored]) -> ShiftWitness | None:
        for each in explored:
            self._tallies |= zip(map(tuple, each.amounts.tolist()), each.reached, strict=True)
        for lead in self._leads(metric):
            if self._scenario.deadline.passed:
                break
            if witness := self._attempt(metric, lead):
                return witness
        return None

    def today(self, metric: Metric) -> ShiftWitness | None:
        """The people as they are, if counting them breaks the requirement."""
        people, rows = self._people, np.arange(len(self._people))
        favored = self._decisions(self._scenario.mover.today)
        figures, pairs = self._scenario.figures, self._layout.pairs(metric)
        tally, found = figures.tally(0 * rows, 1, rows, np.array([~favored, favored])), []
        for kind in metric.rates:
            # Weights would blur which pair is worst today, so each one is counted.
            order = np.argsort(figures.least_contrasts(tally, kind, pairs, metric.is_ratio)[0])
            for pair in map(tuple, pairs[order].tolist()):
                sums = self._sums(kind, pair, favored, people.mass)
                if rates := self._breaking_rates(metric, sums):
                    still = np.zeros(len(self._scenario.shift.drifts)), rows < 0, (), False
                    own = people.table, people.mass, metric, kind, pair, rates
                    found.append(ShiftWitness(*own, *still))
                    break
        return min(found, key=lambda each: each.rates[0] - each.rates[1], default=None)

    def _leads(self, metric: Metric) -> list[_Lead]:
        """The most promising first."""
        scenario, pairs = self._scenario, self._layout.pairs(metric)
        shares = self._shares_of_risk(metric)
        new = [each for each in shares if each not in self._tallies]
        self._tallies |= zip(new, scenario.reached_at(np.array(new)), strict=False)
        if not (amounts := [each for each in shares if each in self._tallies]):
            return []
        tallies, limits = (
            np.array([self._tallies[a] for a in amounts]),
            self._layout.settings.limits,
        )
        family = len(limits) * len(metric.rates) * max(len(pairs), 1)
        risks = np.array([shares[a] for a in amounts]) * (1 - (self._confidence or 0)) / 2 / family
        ranked: list[tuple[float, _Lead]] = []
        for kind in metric.rates:
            corners = scenario.figures.corners(tallies, kind, pairs, metric.is_ratio)
            leads = self._layout.bar(metric) - corners.contrasts
            at = np.flatnonzero(leads > 0)
            if self._confidence is not None:  # In standard errors, beyond those that are needed.
                (low, high), sizes = corners.rates[:, at], corners.sizes[:, at]
                spreads = (corners.rates[:, at] * (1 - corners.rates[:, at]) + 1 / sizes) / sizes
                lead = leads[at] * (high if metric.is_ratio else 1)
                leads[at] = lead / np.sqrt(spreads.sum(axis=0)) + ndtri(risks[corners.region[at]])
            at = at[np.argsort(-leads[at], kind="stable")]
            firsts = np.unique(corners.region[at] * len(pairs) + corners.pair[at], True)[1]
            for best in at[np.sort(firsts)][:_MOST_ATTEMPTS]:
                region, (low, high) = corners.region[best], pairs[corners.pair[best]].tolist()
                own = _Lead(np.array(amounts[region]), kind, (low, high), risks[region])
                ranked.append((-leads[best], own))
        return [own for _, own in sorted(ranked, key=lambda each: each[0])]

    def _shares_of_risk(self, metric: Metric) -> dict[tuple[float, ...], float]:
        """The amounts to look at. Half goes to the corners, and the rest to the grids."""
        scenario, corners = self._scenario, self._scenario.corners()
        if not (count := len(scenario.shift.drifts)):
            return {(): 1.0}
        low, high = drift_ranges(scenario.shift)[:, 0]
        shares = dict.fromkeys(map(tuple, corners.tolist()), 0.5 / len(corners))
        if scenario.decider.why_no_proof:
            steps = np.tile(np.arange(1, _SAMPLED_AMOUNTS * count)[:, None], count)
            spots = np.random.default_rng(0).permuted(steps, axis=0) / (len(steps) + 1)
            inside = rounded(scenario.shift, low + spots * (high - low)).clip(low, high)
            return dict.fromkeys(map(tuple, inside.tolist()), 0.5 / len(inside)) | shares
        if self._confidence is None or not self._tallies:
            return shares | dict.fromkeys(self._tallies, 1.0)
        ends = scenario.figures.unfair_ends(np.array(list(self._tallies.values())), [metric])
        worst = np.array(list(self._tallies))[ends.argmin()]
        for grid in range(1, _GRIDS + 1):
            spot = np.round((worst - low) / (high - low).clip(1e-300) * 2**grid) / 2**grid
            point = rounded(scenario.shift, low + spot * (high - low)).clip(low, high)
            share = 0.5 / (grid * (grid + 1)) / (2**grid + 1) ** count
            shares.setdefault(tuple(point.tolist()), share)
        return shares

    def _attempt(self, metric: Metric, lead: _Lead) -> ShiftWitness | None:
        people, kind, pair = self._people, lead.kind, lead.pair
        side = np.diff(self._layout.members[list(pair)], axis=0)[0, people.group]
        is_high = side > 0
        is_involved = (side != 0) & self._counted(kind, np.ones(len(people), dtype=bool))[1]
        wanted = is_high == people.truth[0] if kind is RateKind.PREDICTIVE_VALUE else is_high
        values, moved, favored, surely = self._move(lead.amounts, is_involved, wanted)
        hits, is_counted = self._counted(kind, surely)
        powers = np.where(hits == is_high, 1, -1) * (is_involved & is_counted)
        own = self._scenario.figures.own_factor**powers

        for term_weights, tested, risk in self._plans(metric, lead, surely, people.mass * own):
            weights = math.prod(term_weights, start=people.mass * own)
            rates = self._breaking_rates(metric, self._sums(kind, pair, favored, weights))
            if not (
                rates and self._breaking_rates(metric, self._sums(kind, pair, surely, weights))
            ):
                continue
            if self._confidence is not None:
                heaviest = [(weights * (side == each)).max() for each in (-1, 1)]
                sums = self._sums(kind, pair, favored, weights * tested) / heaviest
                limit = least_contrasts(sums[0, ::-1, None], sums[1, ::-1, None], risk, metric)[0]
                bar = self._layout.bar(metric)
                if not (limit * bar > 1 if metric.is_ratio else -limit < bar):
                    continue
            table = self._scenario.mover.table_at(np.arange(len(people)), values)
            changes = lead.amounts, moved, term_weights, bool((own != 1).any())
            return ShiftWitness(table, weights, metric, kind, pair, rates, *changes)
        return None

    def _move(
        self, amounts: Floats, is_involved: Flags, wanted: Flags
    ) -> tuple[Floats, Flags, Flags, Flags]:
        """The values, who moved, and the decisions there. Last, the decisions that are wanted only
        where they are sure: all the people of a cell may not get its middle's."""
        scenario, mover = self._scenario, self._scenario.mover
        rows = np.arange(len(self._people))
        each = np.broadcast_to(amounts, (2, len(rows), len(amounts)))
        low, high = mover.boxes(scenario.shift, rows, each, (mover.today, mover.today))
        unmoved = mover.boxes(scenario.shift.without_moves(), rows, each, (mover.today,) * 2)[0]
        ends = (each.ends for each in scenario.shift.changes if not each.is_shared)
        may_stay = all(least <= 0 <= most for least, most in ends)
        values = unmoved.copy() if may_stay else mover.nearest(unmoved, low, high)
        favored = self._decisions(values)
        decisions, at = scenario.decide(rows, each), (wanted.astype(np.int64), rows)
        if (moves := is_involved & decisions.found[at] & (favored != wanted)).any():
            values[moves] = mover.nearest(decisions.values[at], low, high)[moves]
            favored = self._decisions(values)
        surely = favored
        if self._people.spans:
            surely = wanted == scenario.reached(rows, each, decisions)[at]
        return values, np.asarray(differ(values, unmoved).any(axis=1)), favored, surely

    def _decisions(self, values: Floats) -> Flags:
        mover, rows = self._scenario.mover, np.arange(len(values))
        if self._people.favored is not None and mover.is_today(rows, values, values).all():
            return self._people.favored
        return predict(self._subject, mover, rows, values)

    def _plans(
        self, metric: Metric, lead: _Lead, favored: Flags, masses: Floats
    ) -> Iterator[tuple[list[Floats], Flags, float]]:
        """Weights for the terms with cells, the rows to test them on, and the risk of that test."""
        everyone, is_sample = np.ones(len(masses), dtype=bool), self._confidence is not None
        risk = lead.risk / (2 if self._cell_terms else 1)
        if self._cell_terms:
            chooses, tested = (self._chooses, ~self._chooses) if is_sample else (everyone, everyone)
            yield self._cell_weights(metric, lead, favored, masses * chooses), tested, risk
        yield [everyone * 1.0 for _ in self._cell_terms], everyone, risk

    def _cell_weights(
        self, metric: Metric, lead: _Lead, favored: Flags, masses: Floats
    ) -> list[Floats]:
        """The worst weights of one term at a time, with those of the others held."""
        terms, flags = self._cell_terms, self._counted(lead.kind, favored)
        units = self._layout.members[list(lead.pair)][:, self._people.group]
        weights = [np.ones(len(masses)) for _ in terms]
        for step in range(len(terms) * _PASSES_OVER_TERMS if len(terms) > 1 else 1):
            at = step % len(terms)
            (factor, cells), others = terms[at], weights[:at] + weights[at + 1 :]
            held = math.prod(others, start=masses)
            sums = [[np.bincount(cells, held * unit * own) for own in flags] for unit in units]
            low, high = (CellRates(own[:1], own[1:]) for own in np.array(sums))
            if low.sizes.any() and high.sizes.any():
                greatest = np.where((low.sizes + high.sizes)[0] > 0, factor, 1.0)
                greatest[0] = 1
                ends = np.array([1 / greatest, greatest])
                found = find_frontier(low, high, ends, _PRECISION, is_ratio=metric.is_ratio)
                weights[at] = found.weights[0].clip(*ends)[cells]
        return weights

    def _counted(self, kind: RateKind, favored: Flags) -> tuple[Flags, Flags]:
        """Who is in a rate's numerator, and who in its denominator."""
        if kind is RateKind.SELECTION:
            return favored, np.ones_like(favored)
        good, bad = self._people.truth
        if kind is RateKind.PREDICTIVE_VALUE:
            return favored & good, favored & (good | bad)
        own = good if kind is RateKind.TRUE_POSITIVE else bad
        return favored & own, own

    def _sums(self, kind: RateKind, pair: Sequence[int], favored: Flags, weights: Floats) -> Floats:
        """(2, 2): the numerators of the two units' rates, and their denominators."""
        units = self._layout.members[list(pair)][:, self._people.group]
        return np.asarray((np.array(self._counted(kind, favored)) * weights) @ units.T)

    def _breaking_rates(self, metric: Metric, sums: Floats) -> tuple[Fraction, Fraction] | None:
        error = self._people.error * self._scenario.figures.greatest_factor
        if (sums[1] <= error).any():
            return None
        low, high = (Fraction(hits) / Fraction(size) for hits, size in sums.T.tolist())
        margin = Fraction(self._scenario.figures.rounding + (2 * error / (sums[1] - error)).sum())
        limit = self._layout.settings.limits[metric]
        least_allowed = limit * high if metric.is_ratio else high - limit
        return (low, high) if low + margin < least_allowed else None
