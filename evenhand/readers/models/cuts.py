"""Claim: a threshold on a monotone function of a score, as a bracketed threshold on the score.

A link gives, for each score, bounds on what the model's arithmetic makes of it. They enclose a
function that never falls, with room for its rounding and ours. So the least score whose lower
bound reaches the threshold passes, as does every greater one, and likewise for failing.
"""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from evenhand.readers.preprocessing.pipelines import NotCompilable

DOUBLE, SINGLE = 2.0**-53, 2.0**-24
"""The relative error of one rounding."""

Link = Callable[[float], tuple[float, float]]

_FARTHEST = 1e100
_UNDERFLOW = 1e-37


def rounding_of_sum(terms: int, precision: float) -> float:
    """The most by which a sum of products errs, in any order, as a share of their magnitudes."""
    share = terms * precision
    return share / (1 - share) if share < 1 else math.inf


@dataclass(frozen=True)
class Cut:
    """A score reaches a threshold that lies from `possibly` to `surely`; or, if inverted, not."""

    possibly: float
    surely: float
    inverted: bool = False

    @classmethod
    def at_least(cls, threshold: float) -> "Cut":
        return cls(threshold, threshold)

    @classmethod
    def above(cls, threshold: float) -> "Cut":
        return cls.at_least(math.nextafter(threshold, math.inf))

    @classmethod
    def leading(cls, own: int, rival: int, slack: float = 0.0) -> "Cut":
        """On one class's score less another's, where the first of the highest scores wins."""
        if slack:
            return cls(-slack, slack)
        return cls.at_least(0.0) if own < rival else cls.above(0.0)

    def negated(self) -> "Cut":
        return replace(self, inverted=not self.inverted)

    def mirrored(self) -> "Cut":
        """The same cut, on the negative of the score."""
        possibly, surely = (math.nextafter(-end, math.inf) for end in (self.surely, self.possibly))
        return Cut(possibly, surely, not self.inverted)

    def before(self, link: Link) -> "Cut":
        """The same cut, on the score that the link is given."""
        return Cut(
            _least(lambda score: link(score)[1] >= self.possibly),
            _least(lambda score: link(score)[0] >= self.surely),
            self.inverted,
        )

    def in_units(
        self, unit: Fraction, reach: int, base: float = 0.0, error: float = 0.0
    ) -> tuple[int, int]:
        """Both ends, for a score that is `base`, within `error`, plus up to `reach` units."""

        def units(end: float, margin: float) -> int:
            rest = Fraction(min(max(end, -_FARTHEST), _FARTHEST)) - Fraction(base)
            return min(max(math.ceil((rest + Fraction(margin)) / unit), -reach), reach + 1)

        return units(self.possibly, -error), units(self.surely, error)


def _least(passes: Callable[[float], bool]) -> float:
    """The least float that passes, by bisection over their bit patterns, which are in order."""

    def number(rank: int) -> float:
        return math.copysign(struct.unpack("d", struct.pack("q", abs(rank)))[0], rank)

    high = struct.unpack("q", struct.pack("d", _FARTHEST))[0]
    low = -high
    if passes(number(low)):
        return -math.inf
    if not passes(number(high)):
        return math.inf
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if passes(number(middle)) else (middle, high)
    return number(high)


def logistic(precision: float, steepness: float = 1.0) -> Link:
    """Also covers one less the logistic of the negated score, and a softmax of two scores."""

    def link(score: float) -> tuple[float, float]:
        chance, slack = float(expit(steepness * score)), 16 * precision
        # However it rounds, it stays on its own side of one half.
        floor, ceiling = 0.5 if score >= 0 else 0.0, 0.5 if score <= 0 else 1.0
        return max(chance - slack, floor), min(chance + slack, ceiling)

    return link


def rising(function: Callable[[Any], Any], precision: float = DOUBLE, floor: float = 0) -> Link:
    """A function that never falls, computed to a few roundings of its own size plus `floor`."""

    def link(score: float) -> tuple[float, float]:
        with np.errstate(over="ignore"):
            value = float(function(score))
        slack = 16 * precision * (abs(value) + floor) + _UNDERFLOW
        return (value - slack, value + slack) if math.isfinite(value) else (value, value)

    return link


def softmax_slack(precision: float) -> float:
    """Scores that differ by more than this keep their order through a softmax."""
    return 16 * precision


def dividing(divisor: float) -> Link:
    """Exact, since the model does this very division."""
    return lambda score: (score / divisor, score / divisor)


@dataclass(frozen=True)
class Lead:
    """A cut on one of a model's scores, less a rival score if there is one."""

    own: int
    rival: int | None
    cut: Cut

    def signs(self, scores: int) -> Any:
        signs = np.zeros(scores)
        signs[self.own] = 1
        if self.rival is not None:
            signs[self.rival] = -1
        return signs


@dataclass(frozen=True)
class Question:
    """Whether an estimator predicts a class, or whether that class's response passes a cut.

    A regressor's prediction is asked about as the `decision_function` of class 1.
    """

    label: int
    """The position of the class."""
    method: Literal["predict", "predict_proba", "decision_function"] = "predict"
    cut: Cut = Cut.at_least(0.0)  # noqa: RUF009

    def on_score(self, second_wins: Cut, link: Link | None) -> Cut:
        """As a cut on the one score of a model of two classes.

        The link gives the second class's probability, and from the negated score the first's.
        """
        if self.method == "predict":
            return second_wins if self.label else second_wins.negated()
        cut = self.cut
        if self.method == "predict_proba":
            if link is None:
                raise NotCompilable("its probabilities are no known function of its score")
            cut = cut.before(link)
        return cut if self.label else cut.mirrored()

    def leads(self, classes: int, slack: float = 0.0) -> list[Lead]:
        """The first of the highest scores wins, unless two are within `slack`."""
        own = self.label
        return [Lead(own, rival, Cut.leading(own, rival, slack)) for rival in self.rivals(classes)]

    def rivals(self, classes: int) -> list[int]:
        """The classes to beat, in a model that has a score for each."""
        if self.method != "predict":
            raise NotCompilable(
                "with more than two classes, a threshold is compiled only for a tree or a forest"
            )
        return [rival for rival in range(classes) if rival != self.label]
