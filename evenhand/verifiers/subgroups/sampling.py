"""Gaps on generated inputs, sampled until their margin is small.

Claim: the intervals hold together although the sampling stops when it sees fit. The sample sizes
at which it looks are fixed beforehand, and each look has its own share of the risk, so every
interval of every look holds, whichever look is the last.

Generated inputs are not new people: these intervals describe the model near the data.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.ir.conditions import Condition
from evenhand.ir.schema import Flags, Floats
from evenhand.support.clock import Deadline, progress
from evenhand.verifiers.subgroups.findings import Measure, ScanSettings, SubgroupGap
from evenhand.verifiers.subgroups.gaps import Split, radius_for
from evenhand.verifiers.subgroups.generators import Perturbation
from evenhand.verifiers.subgroups.incumbent import SIDES, facing
from evenhand.verifiers.subgroups.space import RuleSet
from evenhand.verifiers.subgroups.terms import TextSpace

Judge = Callable[[pd.DataFrame], Flags]
"""Which rows get the counted decision."""

DEFAULT_CONFIDENCE = 0.95
_FIRST_LOOK = 1000
_LOOKS = 10
_MOST_TERM_COMBINATIONS = 5000


@dataclass(frozen=True)
class Sampled:
    gaps: tuple[SubgroupGap, ...]
    confidence: float
    margin: float
    """The widest half-width among all the intervals, reported or not."""
    rule_sets: int
    predictions: int


def sample_rows(
    judge: Judge,
    perturbation: Perturbation,
    conditions: Sequence[Condition],
    margin: float,
    settings: ScanSettings,
    random: np.random.Generator,
) -> Sampled:
    """Measure each subgroup on perturbed copies of its rows, and of as many other rows."""
    confidence = settings.confidence or DEFAULT_CONFIDENCE
    gaps: list[SubgroupGap] = []
    for condition in conditions:
        if gaps and settings.deadline.passed:
            break
        radius = float(radius_for((1 - confidence) / (2 * _LOOKS * len(conditions))))
        inside = condition.holds(perturbation.table)
        sides = np.flatnonzero(inside), np.flatnonzero(~inside)
        hits, drawn = np.zeros(2), np.zeros(2)
        for count in _batches(settings.deadline):
            copies = [perturbation.copies(random.choice(side, count), random) for side in sides]
            hits, drawn = hits + [judge(rows).sum() for rows in copies], drawn + count
            split = Split(hits[0], drawn[0], hits[1], drawn[1])
            gap = SubgroupGap.of(condition, Measure.DECISIONS, split, radius)
            if _half_width(gap) <= margin:
                break
        gaps.append(gap)
    widest = max(map(_half_width, gaps), default=0.0)
    return Sampled(tuple(gaps), confidence, widest, len(gaps), sum(2 * gap.rows for gap in gaps))


def sample_texts(
    judge: Judge,
    table: pd.DataFrame,
    space: TextSpace,
    margin: float,
    settings: ScanSettings,
    random: np.random.Generator,
) -> Sampled:
    """Compare each rule set's terms with the other terms of their categories, in the same texts.

    For each choice of categories, random texts that mention them get random terms in their place.
    """
    confidence = settings.confidence or DEFAULT_CONFIDENCE
    found: dict[RuleSet, SubgroupGap] = {}
    notable: list[RuleSet] = []
    widest, rule_sets, predictions = 0.0, 0, 0
    with progress("Replacing terms", len(space.frequent_categories)) as advance:
        for categories in space.frequent_categories:
            if rule_sets and settings.deadline.passed:
                break
            pool = _Pool(judge, table, space, categories)
            if 1 < pool.size <= _MOST_TERM_COMBINATIONS and len(pool.seeds):
                risk = (1 - confidence) / (2 * _LOOKS)
                gaps, outliers = pool.sample(risk, margin, settings, random)
                notable += [rules for rules in outliers if gaps[rules].excludes_zero]
                widest = max(widest, *map(_half_width, gaps.values()))
                rule_sets, predictions = rule_sets + len(gaps), predictions + len(pool.known)
                found |= {rules: gap for rules, gap in gaps.items() if gap.excludes_zero}
            advance(1)
    distinct = [found[rules] for rules in notable if not _is_echo(rules, found)]
    distinct.sort(key=lambda gap: -gap.interval[0])
    top = tuple(distinct[: settings.max_findings])
    return Sampled(top, confidence, widest, rule_sets, predictions)


class _Pool:
    """Rewritten texts for one choice of categories. Each distinct one is predicted once."""

    def __init__(
        self, judge: Judge, table: pd.DataFrame, space: TextSpace, categories: Sequence[int]
    ) -> None:
        self.judge, self.table, self.space, self.categories = judge, table, space, categories
        self.seeds = space.texts_with(categories)
        self.shape = [len(space.terms[category]) for category in categories]
        self.size = math.prod(self.shape)
        self.known: dict[int, bool] = {}

    def sample(
        self, risk: float, margin: float, settings: ScanSettings, random: np.random.Generator
    ) -> tuple[dict[RuleSet, SubgroupGap], list[RuleSet]]:
        """Each choice of terms with its gap, and the choices that stand out by themselves."""
        choices: list[RuleSet] = [
            tuple(
                (category, (term,)) for category, term in zip(self.categories, terms, strict=True)
            )
            for terms in np.ndindex(*self.shape)
        ]
        radius = float(radius_for(risk, self.space.cost(choices[0])))
        hits, drawn = np.zeros(self.size), np.zeros(self.size)
        for count in _batches(settings.deadline):
            inputs = random.integers(len(self.seeds) * self.size, size=count)
            hits += np.bincount(inputs % self.size, self._outcomes(inputs, choices), self.size)
            drawn += np.bincount(inputs % self.size, minlength=self.size)
            split = Split.of(hits, drawn - hits, (hits.sum(), drawn.sum() - hits.sum()))
            if (split.upper_end(radius) - split.lower_end(radius)).max() <= 2 * margin:
                break
        gaps = {
            rules: SubgroupGap.of(self.space.condition(rules), Measure.DECISIONS, split[at], radius)
            for at, rules in enumerate(choices)
            if drawn[at]
        }
        return gaps, [choices[at] for at in _outliers(hits, drawn, radius)]

    def _outcomes(self, inputs: np.ndarray, choices: Sequence[RuleSet]) -> Flags:
        """Each input numbers a seed and a choice of terms."""
        new = [number for number in np.unique(inputs).tolist() if number not in self.known]
        if new:
            seeds, terms = np.divmod(new, self.size)
            rows = self.table.iloc[self.seeds[seeds]].reset_index(drop=True)
            texts = zip(rows[self.space.column], terms, strict=True)
            rows[self.space.column] = [self.space.rewrite(text, choices[at]) for text, at in texts]
            self.known.update(zip(new, self.judge(rows), strict=True))
        return np.array([self.known[number] for number in inputs.tolist()])


def _batches(deadline: Deadline) -> Iterator[int]:
    """How many to draw before each look: the sample doubles."""
    yield _FIRST_LOOK
    for look in range(_LOOKS - 1):
        if deadline.passed:
            return
        yield _FIRST_LOOK << look


def _outliers(hits: Floats, drawn: Floats, radius: float) -> Iterator[int]:
    """The surest gap, then the surest without its texts, and so on.

    One term with a high rate would otherwise make every other term look low.
    """
    left = np.flatnonzero(drawn)
    while len(left) > 1:
        counts = np.array([hits[left], drawn[left] - hits[left]])
        sides = [facing(side, counts) for side in SIDES]
        ends = np.max([Split.of(c[0], c[1], c.sum(axis=1)).estimate(radius) for c in sides], axis=0)
        if ends.max() <= 0:
            return
        yield int(left[ends.argmax()])
        left = np.delete(left, ends.argmax())


def _half_width(gap: SubgroupGap) -> float:
    return (gap.interval[1] - gap.interval[0]) / 2


def _is_echo(rules: RuleSet, found: dict[RuleSet, SubgroupGap]) -> bool:
    """Whether some of the terms alone have a gap in the same direction that may be as large."""
    gap = found[rules]
    parts = (part for size in range(1, len(rules)) for part in itertools.combinations(rules, size))
    return any(
        other.is_higher == gap.is_higher and other.interval[1] >= gap.interval[0]
        for other in filter(None, map(found.get, parts))
    )
