"""What is asked about groups, and what is found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction

from evenhand.ir.bounds import Bounds, as_written
from evenhand.ir.errors import InputError, require_number
from evenhand.ir.groups import Group
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Verdict


class Metric(StrEnum):
    DISPARATE_IMPACT = "disparate_impact"
    STATISTICAL_PARITY = "statistical_parity"
    EQUALIZED_ODDS = "equalized_odds"


class View(StrEnum):
    """The three ways in which every figure is known."""

    OBSERVED = "observed"
    VERIFIED = "verified"
    INTERVAL = "interval"


Figure = Mapping[View, Bounds | None]
"""None where the figure is undefined, or where that view of it does not exist."""


_ARGUMENTS = {
    "min_ratio": Metric.DISPARATE_IMPACT,
    "max_difference": Metric.STATISTICAL_PARITY,
    "max_odds_difference": Metric.EQUALIZED_ODDS,
}


def read_limits(**arguments: float | None) -> dict[Metric, Fraction]:
    given = {name: limit for name, limit in arguments.items() if limit is not None}
    if not given:
        raise InputError(f"Set one of {' and '.join(arguments)}.")
    for name, limit in given.items():
        require_number(name, limit, 0, 1)
    return {_ARGUMENTS[name]: as_written(limit) for name, limit in given.items()}


@dataclass(frozen=True)
class Settings:
    protected: Sequence[str]
    limits: Mapping[Metric, Fraction]
    """The requirements: a least disparate impact, and a most for each of the others."""
    reference: Mapping[str, Value] | None
    confidence: float | None
    min_group_size: int
    is_declared: bool = False
    """Whether the population was stated and not learned. Its proof then decides alone."""


@dataclass(frozen=True)
class Rate:
    """The share of some rows that got the favorable decision."""

    favored: int
    rows: int
    figure: Figure


@dataclass(frozen=True)
class Judgement:
    figures: Mapping[Metric, Figure]
    verdicts: Mapping[Metric, Verdict]
    """For each requirement."""
    population_verdict: Verdict
    contradicted: bool
    """Whether the rows and the proof decided some requirement in opposite ways."""

    @property
    def verdict(self) -> Verdict:
        return Verdict.of_all(self.verdicts.values())


@dataclass(frozen=True)
class GroupRates:
    group: Group
    rate: Rate
    odds: tuple[Rate, ...]
    """The true and the false positive rate, if there is a label."""
    left_out: str | None
    """Why the group is not in the metrics, if it is not."""
    is_control: bool

    @property
    def has_odds(self) -> bool:
        """Whether no error rate is undefined for lack of people."""
        return all(rate.rows or rate.figure[View.VERIFIED] for rate in self.odds)


@dataclass(frozen=True)
class GroupResult(GroupRates):
    judgement: Judgement


@dataclass(frozen=True)
class Extremes:
    """The highest and lowest verified rate among all groups, and groups that have them."""

    highest: Bounds
    lowest: Bounds
    most_favored: Mapping[str, Value] | None
    least_favored: Mapping[str, Value] | None
    group_count: int


@dataclass(frozen=True)
class Result:
    groups: Sequence[GroupResult]
    overall: Judgement
    most_favored: GroupResult | None
    least_favored: GroupResult | None
    extremes: Extremes | None
    """Present, in place of the two above, when the groups were searched and not listed."""
    reference: Rate | None
    reason: str | None
    """Why the verdict is unknown, and what would decide it."""
    rows_needed: int | None = None
    """How many rows would decide an unknown verdict, if the observed rates held."""


@dataclass(frozen=True)
class Attribution:
    """The figures once one column has the same distribution in all groups."""

    column: str
    figures: Mapping[Metric, Figure]
