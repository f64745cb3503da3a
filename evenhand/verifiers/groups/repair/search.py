"""Train the user's learner on the decisions of priced rules, and pick one of the results.

A learner follows its rule only roughly, so each round measures the slacks that it really reached,
and asks the next rule for what is missing. All training rows are tuning rows too: the plain learner
is cross-fitted, and a candidate's figures are corrected for what the estimates memorized.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from evenhand.ir.metrics import RateKind
from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.learners.estimates import as_matrix, blended, boosted_chances, by_sight, halves_of
from evenhand.learners.refits import Refitter
from evenhand.learners.training import on_one_thread
from evenhand.support.clock import Deadline
from evenhand.support.workers import spread
from evenhand.verifiers.groups.repair.outlook import POWER, Constraints, Outlook
from evenhand.verifiers.groups.repair.prices import PricedRule

Scorer = Callable[[Flags, Flags], float]
"""From who has the favorable label, and who is favored. More is better."""

LEAST_KEPT = 0.2
"""A useful model gives each decision at least this part as often as the labels do, and keeps this
part of the plain learner's true positive rate minus its false positive rate."""
NEARLY_CONSTANT = "it gives nearly everyone the same decision"
UNINFORMED = "its decisions say little about the label"
TOO_COSTLY = "it loses more accuracy than is allowed"

_RUINED = (NEARLY_CONSTANT, UNINFORMED)
_BEYOND_CHANCE = 3
"""In standard errors."""
_LEAST_ASKED = 0.3
_LABEL_ROUNDS, _GROUP_ROUNDS = 40, 20
_MOST_CORRECTIONS = 5
_MOST_DRY_RUNS = 8
_NEAR_ENOUGH = 0.15
"""In standard errors of a slack."""
_NEARLY_AS_LIKELY = 0.02
_CUTS_TRIED = 25


@dataclass(frozen=True, eq=False)
class RepairCandidate:
    """A fitted classifier, with its figures on the tuning rows."""

    classifier: Any
    prices: Floats | None
    """None for the plain learner."""
    accuracy: float
    score: float | None
    favored: float
    informedness: float
    outlook: Outlook
    flaw: str | None = None
    """Why it is no repair, however even it is."""


def choose(candidates: Sequence[RepairCandidate]) -> RepairCandidate:
    """The best of those that are likely to pass, or else of those that are likeliest."""
    useful = [each for each in candidates if not each.flaw] or candidates[:1]
    best = max(each.outlook.chance for each in useful)
    if best < _NEARLY_AS_LIKELY:
        return max(useful, key=lambda own: (own.outlook.slacks / own.outlook.errors).min())
    likely = [own for own in useful if own.outlook.chance >= min(best, POWER) - _NEARLY_AS_LIKELY]
    return max(likely, key=lambda own: own.accuracy if own.score is None else own.score)


def is_nearly_constant(favored: float, deserving: float) -> bool:
    """Both are shares of the rows."""
    return favored < LEAST_KEPT * deserving or 1 - favored < LEAST_KEPT * (1 - deserving)


@dataclass(eq=False)
class RepairSearch:
    refitter: Refitter
    constraints: Constraints
    scorer: Scorer | None
    max_accuracy_loss: float | None
    deadline: Deadline
    n_jobs: int | None
    seed: int

    def __post_init__(self) -> None:
        people = self.constraints.people
        self.candidates: list[RepairCandidate] = []
        """The plain learner comes first."""
        self._truth = people.truth[0]
        self._halves = halves_of(self._truth * len(people) + people.group, self.seed)
        scenarios = self.constraints.scenarios(self.refitter.inputs)
        self._scenarios = [list(map(self.refitter.prepared, own)) for own in scenarios]

    def run(self) -> None:
        """Fill `candidates`. Raises `OutOfTime` if the deadline cuts that short."""
        own_chances = self._try_plain()
        plain = self.candidates[0]
        if plain.outlook.chance >= POWER and not plain.flaw and not self.scorer:
            return
        rule = self._rule(own_chances)
        prices, dry = np.zeros(len(rule.matrix)), []
        for _ in range(_MOST_DRY_RUNS):  # As if the learner followed the rule exactly.
            self.deadline.check()
            favored = rule.margins(prices).mean(axis=0) > 0
            dry.append(last := self._measured(None, rule, prices, favored[None, None]))
            if self._is_settled(prices, last):
                break
            rule = rule if last.flaw else replace(rule, matrix=self._matrix(last.outlook))
            prices = self._bracketed(self._corrected(rule, prices, last, 1), dry)
        self._try(rule, [prices / 2, prices] if prices.any() else [prices])
        for _ in range(_MOST_CORRECTIONS):
            earlier, last = [plain, *self.candidates][-2:]
            if last.prices is None or self._is_settled(last.prices, last):
                break
            prices = self._corrected(rule, last.prices, last, _response(rule, earlier, last))
            prices = self._bracketed(prices, self.candidates)
            if np.allclose(prices, last.prices, rtol=0.005) or not self._try(rule, [prices]):
                break

    def _bracketed(self, prices: Floats, tried: Sequence[RepairCandidate]) -> Floats:
        """Corrections swing where the columns say little about the groups. Bisection ends it."""
        too_low: list[Floats] = []
        too_high: list[Floats] = []
        for each in tried:
            if each.prices is not None:
                is_ruined = each.flaw in _RUINED and self.candidates[0].flaw is None
                is_enough = is_ruined or (self._excess(each)[0] >= 0).all()
                (too_high if is_enough else too_low).append(each.prices)
        if not too_high or not (high := min(too_high, key=np.sum)).any():
            return prices
        low = max((own.sum() for own in too_low if own.sum() < high.sum()), default=0)
        if low < prices.sum() < high.sum():
            return prices
        return np.asarray(high * np.sqrt(max(low / high.sum(), 1 / 16)))

    def _matrix(self, outlook: Outlook) -> Floats:
        """Two more constraints, on one more rate, bound the share of all who are favored."""
        matrix = np.pad(self.constraints.matrix(outlook), ((0, 2), (0, 1)))
        matrix[-2:, -1] = 1, -1
        return matrix

    def _excess(self, candidate: RepairCandidate) -> tuple[Floats, Floats]:
        """How far each slack is above the one wanted, and a distance that hardly matters."""
        outlook, base = candidate.outlook, np.array([self._truth.mean(), 1 - self._truth.mean()])
        shares = np.array([candidate.favored, 1 - candidate.favored])
        return (
            np.r_[outlook.slacks - outlook.wanted, shares - _LEAST_ASKED * base],
            np.r_[_NEAR_ENOUGH * outlook.errors, (_LEAST_ASKED - LEAST_KEPT) / 4 * base],
        )

    def _corrected(
        self, rule: PricedRule, prices: Floats, last: RepairCandidate, response: float
    ) -> Floats:
        """The prices that should bring the slacks to those wanted."""
        expected = rule.value_and_slacks(prices)[1]
        return rule.prices_for(expected - self._excess(last)[0] / response, prices)

    def _is_settled(self, prices: Floats, last: RepairCandidate) -> bool:
        """Whether no slack is too small, and none that has a price is too large."""
        excess, negligible = self._excess(last)
        return bool((np.where(prices > 0, abs(excess), -excess) < negligible).all())

    def _all(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        self.deadline.check()
        return list(spread(partial(_in_time, self.deadline), tasks, self.n_jobs))

    def _try_plain(self) -> Floats:
        """Returns the learner's own estimates of the label."""
        fit = partial(_fit_half, self.refitter, self._scenarios, self._truth)
        whole = partial(self.refitter.fit, self._truth)
        plain, *found = self._all([whole, *(partial(fit, half) for half in self._halves)])
        chances, favored = zip(*found, strict=True)
        unseen = by_sight([own.T for own in favored], self._halves)[1].T
        self.candidates.append(self._candidate(plain, None, [(1, unseen)]))
        return by_sight(chances, self._halves)

    def _rule(self, own_chances: Floats) -> PricedRule:
        people, layout, truth = self.constraints.people, self.constraints.layout, self._truth
        matrix, is_coded = as_matrix(people.table[self.refitter.inputs])
        has_gap = np.array([each.group.has_gap for each in layout.groups])
        groups = np.where(has_gap[people.group], -1, people.group)
        labels = partial(boosted_chances, matrix, is_coded, truth * 1, asked=matrix)
        asked = matrix
        if self.constraints.kinds != [RateKind.SELECTION]:  # Groups are then needed by label.
            asked = np.c_[np.r_[matrix, matrix], np.repeat([0, 1], len(truth))]
            matrix, is_coded = np.c_[matrix, truth], np.r_[is_coded, False]
        members = partial(boosted_chances, matrix, is_coded, groups, asked=asked)
        jobs = ((labels, _LABEL_ROUNDS), (members, _GROUP_ROUNDS))
        found = self._all([partial(job, half, n) for job, n in jobs for half in self._halves])

        good = blended([own_chances, by_sight(found[:2], self._halves)[..., 1]], truth)
        units = layout.members[:, : groups.max() + 1].T
        by_label = [
            by_sight([own[part] @ units for own in found[2:]], self._halves)
            for part in (slice(len(truth)), slice(-len(truth), None))
        ]
        false, true = (1 - good[..., None]) * by_label[0], good[..., None] * by_label[1]
        masses = {RateKind.FALSE_POSITIVE: false, RateKind.TRUE_POSITIVE: true}
        everyone = np.ones_like(good)[..., None]
        shares = np.dstack(
            [*(masses.get(k, false + true) for k in self.constraints.kinds), everyone]
        )
        shares /= shares.mean(axis=(0, 1)).clip(min=1e-12)
        gains = 2 * (good - self._best_cut(good[1]))
        return PricedRule(gains, shares, self._matrix(self.candidates[0].outlook))

    def _best_cut(self, chances: Floats) -> float:
        """The probability above which the scorer would have a person favored."""
        if (scorer := self.scorer) is None:
            return 0.5
        cuts = np.quantile(chances, np.linspace(0, 1, _CUTS_TRIED + 2)[1:-1])
        cuts = np.r_[cuts, np.linspace(0.1, 0.9, 9), self._truth.mean()]
        return float(max(cuts, key=lambda cut: scorer(self._truth, chances > cut)))

    def _try(self, rule: PricedRule, all_prices: Sequence[Floats]) -> bool:
        """Whether any of the rules gives both decisions, which a learner needs."""
        margins = [(own, rule.margins(own).mean(axis=0)) for own in all_prices]
        margins = [(prices, own) for prices, own in margins if own.min() < 0 < own.max()]
        fit = partial(_fit_to_rule, self.refitter, self._scenarios)
        found = self._all([partial(fit, own) for _, own in margins])
        for (prices, _), (classifier, favored) in zip(margins, found, strict=True):
            self.candidates.append(self._measured(classifier, rule, prices, favored))
        return bool(margins)

    def _measured(
        self, classifier: Any, rule: PricedRule, prices: Floats, favored: Flags
    ) -> RepairCandidate:
        """The rule is the mean of two, of which one saw each row. So half of their difference is
        memorized, and the classifier inherits that as far as it follows the rule where they differ.
        """
        margins = rule.margins(prices)
        seen, unseen = margins > 0
        follows = (favored[0, 0] == (margins.mean(axis=0) > 0))[seen != unseen]
        part = max(follows.mean() - 0.5, 0) if len(follows) else 0
        terms = [(1, favored), (part, unseen[None, None]), (-part, seen[None, None])]
        return self._candidate(classifier, prices, terms)

    def _candidate(
        self, classifier: Any, prices: Floats | None, terms: Sequence[tuple[float, Flags]]
    ) -> RepairCandidate:
        """Each figure is a weighted sum of those of some decisions, as `_decisions` gives them."""
        truth, scorer = self._truth, self.scorer
        favored = np.sum([part * own[0, 0] for part, own in terms], axis=0)
        tallies = [
            part * self.constraints.tally(own[1:] if len(own) > 1 else own) for part, own in terms
        ]
        new = RepairCandidate(
            classifier,
            prices,
            float(np.where(truth, favored, 1 - favored).mean()),
            sum(part * scorer(truth, own[0, 0]) for part, own in terms) if scorer else None,
            float(favored.mean()),
            float(favored[truth].mean() - favored[~truth].mean()),
            self.constraints.outlook(sum(tallies[1:], tallies[0]).clip(min=0)),
        )
        return replace(new, flaw=self._flaw(new))

    def _flaw(self, new: RepairCandidate) -> str | None:
        plain, most, base = (
            (self.candidates or [new])[0],
            self.max_accuracy_loss,
            self._truth.mean(),
        )
        if is_nearly_constant(new.favored, base):
            return NEARLY_CONSTANT
        variance = new.favored * (1 - new.favored) / (base * (1 - base) * len(self._truth))
        if new.informedness <= max(LEAST_KEPT * plain.informedness, _BEYOND_CHANCE * variance**0.5):
            return UNINFORMED
        return TOO_COSTLY if most is not None and plain.accuracy - new.accuracy > most else None


def _response(rule: PricedRule, earlier: RepairCandidate, last: RepairCandidate) -> float:
    """How far the learner's slacks moved, for each unit that its rule's did."""
    if earlier.prices is None or last.prices is None:
        return 1
    old, new = (rule.value_and_slacks(own)[1][:-2] for own in (earlier.prices, last.prices))
    asked, moved = (new - old) / last.outlook.errors, last.outlook.slacks - earlier.outlook.slacks
    # A small step says more about noise than about the learner, so it is drawn toward 1.
    return float(np.clip((asked @ (moved / last.outlook.errors) + 1) / (asked @ asked + 1), 0.4, 3))


def _in_time(deadline: Deadline, task: Callable[[], Any]) -> Any:
    deadline.check()
    return on_one_thread(task)


def _decisions(refitter: Refitter, scenarios: Sequence[Sequence[Any]], classifier: Any) -> Flags:
    """(today and then the scenarios, ends of the moves, rows)"""
    today = refitter.favored(classifier, refitter.features)
    moved = [[refitter.favored(classifier, end) for end in own] for own in scenarios]
    return np.array([[today] * len(moved[0] if moved else [today]), *moved])


def _fit_half(
    refitter: Refitter, scenarios: Sequence[Sequence[Any]], truth: Flags, half: Integers
) -> tuple[Floats, Flags]:
    classifier = refitter.fit(truth, at=np.sort(half))
    return refitter.chances(classifier), _decisions(refitter, scenarios, classifier)


def _fit_to_rule(
    refitter: Refitter, scenarios: Sequence[Sequence[Any]], margins: Floats
) -> tuple[Any, Flags]:
    classifier = refitter.fit(margins > 0, abs(margins) / abs(margins).mean())
    return classifier, _decisions(refitter, scenarios, classifier)
