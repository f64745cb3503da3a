"""The rates, rules and figures of a result on groups, in plain words."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import count

from evenhand.ir.bounds import Bounds
from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Value
from evenhand.reports.document import TOO_WIDE, span
from evenhand.verifiers.groups.results import Rate, Settings, View

_WIDEST_RATE = Fraction(1, 2)


@dataclass(frozen=True)
class Vocabulary:
    """What the rates count, in the user's own names."""

    decision: Value | list[Value]
    label: str | None = None
    favorable_label: Value | list[Value] = None
    is_low_good: bool = False
    """Of amounts."""

    @property
    def outcome(self) -> str:
        """A bare 1 or True would not read as a decision."""
        text = _either(self.decision)
        return text if text[0] in "'\"" else f"the decision {text}"

    @property
    def good_label(self) -> str:
        return _either(self.favorable_label)

    def among(self, kind: RateKind) -> str:
        """Whom the rate is taken over, or nothing for everyone."""
        return {
            RateKind.SELECTION: "",
            RateKind.TRUE_POSITIVE: f"among people whose {self.label} is {self.good_label}",
            RateKind.FALSE_POSITIVE: f"among people whose {self.label} is not {self.good_label}",
            RateKind.PREDICTIVE_VALUE: f"among people who get {self.outcome}",
        }[kind]

    def event(self, kind: RateKind) -> str:
        """What those who are counted do, as in "40% ..."."""
        if kind is RateKind.PREDICTIVE_VALUE:
            return f"have {self.label} = {self.good_label}"
        return f"get {self.outcome}"

    def sentence(self, kind: RateKind, text: str, *, is_whole: bool = True) -> str:
        text = ", ".join(filter(None, [self.among(kind), text]))
        return f"{text[0].upper() if is_whole else text[0]}{text[1:]}."

    def title(self, kind: RateKind) -> str:
        return ", ".join(filter(None, [f"How many {self.event(kind)}", self.among(kind)]))

    def rule(self, settings: Settings, *, of_amounts: bool = False) -> str:
        if of_amounts:
            return " ".join(
                f"At every cut-off, the groups' shares beyond it must differ by at most "
                f"{float(100 * limit):g} points."
                if metric.rates
                else f"The groups' means must differ by at most {amount(limit)}."
                for metric, limit in settings.limits.items()
            )
        rules = (
            self.sentence(kind, self._rule(metric, kind, settings))
            for metric in settings.limits
            for kind in metric.rates
        )
        return " ".join([f"The good outcome is {_either(self.decision)}.", *rules])

    def _rule(self, metric: Metric, kind: RateKind, settings: Settings) -> str:
        limit, event = float(100 * settings.limits[metric]), self.event(kind)
        if not metric.is_ratio:
            return f"the shares who {event} must differ by at most {limit:g} points between groups"
        other = "the group with the highest rate"
        if settings.reference and metric is Metric.DISPARATE_IMPACT:
            other = group_name(settings.reference)
        return f"every group must {event} at least {limit:g}% as often as {other}"


def _either(values: Value | list[Value]) -> str:
    return " or ".join(map(repr, values if isinstance(values, list) else [values]))


def against(bounds: Bounds | None, metric: Metric, settings: Settings, places: int = 3) -> str:
    """With as many places as it takes to tell it from a limit, so that 0.7996 is not 0.800."""
    edges = [settings.limits[metric]] if metric in settings.limits else []
    if settings.bands and metric is Metric.DISPARATE_IMPACT:
        edges += settings.bands.starts
    if bounds is None or bounds.width:
        return span(bounds)
    return beside(bounds.lower, edges, places)


def beside(number: Fraction, edges: list[Fraction], places: int) -> str:
    """The number with enough places to lie on its own side of each edge."""

    def sides(value: Fraction) -> list[tuple[bool, bool]]:
        return [(value < edge, value > edge) for edge in edges]

    places = next(n for n in count(places) if n == 15 or sides(round(number, n)) == sides(number))
    return f"{float(round(number, places)):,.{places}f}"


def share(rate: Rate, settings: Settings) -> str:
    if settings.is_declared and (estimate := rate.figure[View.ESTIMATE_INTERVAL]):
        return f"an estimated {span(estimate, as_percent=True)}"
    bounds = rate.figure[settings.leading_view]
    return TOO_WIDE if bounds and bounds.width > _WIDEST_RATE else span(bounds, as_percent=True)


def amount(weight: Fraction | int) -> str:
    return f"{float(weight):,.0f}" if abs(float(weight)) >= 10**4 else f"{float(weight):,.6g}"


def fraction(rate: Rate, between: str = "/") -> str:
    return f"{amount(rate.hits)}{between}{amount(rate.size)}"


def requirement(metric: Metric, settings: Settings) -> str:
    if metric not in settings.limits:
        return ""
    return f"{metric.direction} {float(settings.limits[metric]):,.10g}"
