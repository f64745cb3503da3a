"""The group fairness metrics. Each is one row of `Metric`."""

from enum import StrEnum
from fractions import Fraction

from evenhand.ir.bounds import Bounds
from evenhand.ir.verdict import Verdict


class RateKind(StrEnum):
    """The rates that a group has. "Positive" means favorable, and all but one need a label."""

    SELECTION = "selection"
    TRUE_POSITIVE = "true_positive"
    FALSE_POSITIVE = "false_positive"
    PREDICTIVE_VALUE = "positive_predictive_value"

    @property
    def key(self) -> str:
        """Its name in JSON, such as `true_positive_rate`."""
        return self.value if self is RateKind.PREDICTIVE_VALUE else f"{self.value}_rate"

    @property
    def words(self) -> str:
        return self.key.replace("_", " ")


class Metric(StrEnum):
    """A row holds the metric's name in JSON, the option that limits it, and the rates compared.

    An option that starts with `min_` limits the lowest rate over the highest. One that starts with
    `max_` limits the highest rate minus the lowest, for each of the rates. A row with no rates
    compares the means of amounts.
    """

    DISPARATE_IMPACT = "disparate_impact", "min_ratio", RateKind.SELECTION
    STATISTICAL_PARITY = "statistical_parity", "max_difference", RateKind.SELECTION
    EQUALIZED_ODDS = (
        "equalized_odds",
        "max_odds_difference",
        RateKind.TRUE_POSITIVE,
        RateKind.FALSE_POSITIVE,
    )
    EQUAL_OPPORTUNITY = "equal_opportunity", "max_opportunity_difference", RateKind.TRUE_POSITIVE
    OPPORTUNITY_RATIO = "opportunity_ratio", "min_opportunity_ratio", RateKind.TRUE_POSITIVE
    PREDICTIVE_PARITY = "predictive_parity", "max_predictive_difference", RateKind.PREDICTIVE_VALUE
    MEAN_DIFFERENCE = "mean_difference", "max_mean_difference"

    option: str
    _rates: tuple[RateKind, ...]

    def __new__(cls, key: str, option: str = "", *rates: RateKind) -> "Metric":
        metric = str.__new__(cls, key)
        metric._value_, metric.option, metric._rates = key, option, rates
        return metric

    @property
    def rates(self) -> tuple[RateKind, ...]:
        return self._rates

    @property
    def is_ratio(self) -> bool:
        return self.option.startswith("min_")

    @property
    def needs_label(self) -> bool:
        return any(kind is not RateKind.SELECTION for kind in self.rates)

    @property
    def direction(self) -> str:
        """The side of its limit on which it must lie."""
        return "at least" if self.is_ratio else "at most"

    @property
    def words(self) -> str:
        return self.value.replace("_", " ").capitalize()

    @property
    def meaning(self) -> str:
        rates = " or ".join(kind.words for kind in self.rates) or "mean amount"
        if self.is_ratio:
            return f"the lowest {rates} over the highest (1 is even)"
        return f"the widest gap in {rates} (0 is even)"

    def verdict(self, value: Bounds, limit: Fraction) -> Verdict:
        return value.at_least(limit) if self.is_ratio else value.at_most(limit)
