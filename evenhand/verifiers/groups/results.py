"""What is asked about groups, and what is found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from fractions import Fraction

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds, as_written
from evenhand.ir.groups import Group
from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Floats, Integers, Value
from evenhand.ir.verdict import Verdict
from evenhand.stats.weights import Clusters, Weighed, Weights
from evenhand.support.errors import InputError, require_number
from evenhand.verifiers.groups import metrics
from evenhand.verifiers.groups.bands import Bands

USUAL_RISK = Fraction(1, 20)


class View(StrEnum):
    """The ways in which a figure is known."""

    OBSERVED = "observed"
    VERIFIED = "verified"
    INTERVAL = "interval"
    ESTIMATE = "estimate"
    ESTIMATE_INTERVAL = "estimate_interval"


ESTIMATES = (View.ESTIMATE, View.ESTIMATE_INTERVAL)
"""From people drawn out of the population, where the proved bounds are wide."""

Figure = Mapping[View, Bounds | None]
"""None where the figure is undefined, or where that view of it does not exist."""
NO_FIGURE: Figure = dict.fromkeys(View)


def read_limits(label: str | None, **arguments: float | None) -> dict[Metric, Fraction]:
    given = {name: limit for name, limit in arguments.items() if limit is not None}
    if not given:
        raise InputError(f"Set one of {', '.join(arguments)}.")
    named = {metric.option: metric for metric in Metric}
    for name, limit in given.items():
        require_number(name, limit, 0, 1 if named[name].rates else 1e300)
        if label is None and named[name].needs_label:
            raise InputError(f"{name} needs label, the column of true outcomes.")
    return {named[name]: as_written(limit) for name, limit in given.items()}


@dataclass(frozen=True)
class Settings:
    protected: Sequence[str]
    limits: Mapping[Metric, Fraction]
    """The requirements: the least that a ratio may be, or the most that a gap may."""
    reference: Mapping[str, Value] | None
    confidence: float | None
    min_group_size: int
    is_declared: bool = False
    """Whether the population is given and there are no rows, so that only proofs speak."""
    min_group_share: Fraction = Fraction(0)
    weights: Weights | None = None
    bands: Bands | None = None
    risk: Fraction = USUAL_RISK
    """Of tests and estimates, which a census and a declared population have too."""
    missing_groups: str = "bound"
    """"bound" or "ignore": whether a certificate must cover the people whose group is missing."""
    clusters: Clusters | None = None
    counts: Integers | None = field(default=None, compare=False)
    """How many people each row stands for. There are then no weights or clusters."""
    within: Sequence[str] = ()
    """The columns that make the strata."""
    is_pooled: bool = False
    """Whether the standardized rates decide alone."""
    has_chosen_cut: bool = False
    """Whether the rows chose the cut-off, as they do a median."""
    amount_range: tuple[float, float] | None = None
    """The least and the most that anyone's amount can be."""
    chances: Floats | None = field(default=None, compare=False)
    """Each row's chance of the favorable decision, which then counts in place of a draw."""

    @property
    def leading_view(self) -> View:
        return View.VERIFIED if self.is_declared else View.OBSERVED

    @property
    def deciding_view(self) -> View:
        return View.VERIFIED if self.is_declared else View.INTERVAL

    def metrics(self, *, has_label: bool) -> list[Metric]:
        """Those to report: the required ones, all by selection rate, and with a label all gaps."""
        return [
            metric
            for metric in Metric
            if metric in self.limits
            or (metric.rates and not metric.needs_label)
            or (metric.rates and has_label and not metric.is_ratio)
        ]

    @property
    def rates_required(self) -> list[RateKind]:
        """The selection rate, and the others that a verdict depends on."""
        required = {RateKind.SELECTION, *(kind for metric in self.limits for kind in metric.rates)}
        return [kind for kind in RateKind if kind in required]


@dataclass(frozen=True)
class Rate:
    """The share of some rows that got the favorable decision, or that have the favorable label."""

    favored: int
    rows: int
    figure: Figure
    weighed: Weighed | None = None
    draws: int = 0
    """The people behind the estimate."""
    highest: "Rate | None" = None
    """If the rate is known only between two counts, the higher. The fields above are the lower."""

    @property
    def size(self) -> Fraction | int:
        """The rows' weight, or their number."""
        return self.weighed.total if self.weighed else self.rows

    @property
    def hits(self) -> Fraction | int:
        return self.weighed.hits if self.weighed else self.favored

    @property
    def share(self) -> Fraction | None:
        return Fraction(self.hits) / self.size if self.size else None

    @property
    def as_weighed(self) -> Weighed:
        return self.weighed or Weighed.counted(self.favored, self.rows)

    def __add__(self, other: "Rate") -> "Rate":
        """The counts of both together, with no figure."""
        weighed = self.weighed and other.weighed and self.weighed + other.weighed
        total = Rate(self.favored + other.favored, self.rows + other.rows, NO_FIGURE, weighed)
        if self.highest or other.highest:
            return replace(total, highest=(self.highest or self) + (other.highest or other))
        return total

    def seen_as(self, view: View) -> Bounds | None:
        """Where a rate needed no estimate, its proved bounds stand in."""
        return self.figure[View.VERIFIED if view in ESTIMATES and not self.draws else view]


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
    precision: Rate | None
    """The positive predictive value, if there is a label."""
    label_shares: tuple[Bounds, ...]
    """The group's shares with a favorable and with an unfavorable label."""

    @property
    def rates(self) -> dict[RateKind, Rate]:
        rates = (self.rate, *self.odds, self.precision) if self.precision else (self.rate,)
        return dict(zip(RateKind, rates, strict=False))

    def with_rates(self, rates: Mapping[RateKind, Rate]) -> "GroupRates":
        rate, *others = rates.values()
        precision = others.pop() if others else None
        return replace(self, rate=rate, odds=tuple(others), precision=precision)

    def lacks(self, metric: Metric, view: View) -> bool:
        """Whether the metric compares a rate by label that may be undefined for this group."""
        own = (self.rates[kind].figure[view] for kind in metric.rates)
        return metric.needs_label and any(bounds in (None, ANY_PROBABILITY) for bounds in own)


@dataclass(frozen=True)
class Tally:
    """The rates that one comparison of groups is made from."""

    groups: Sequence[GroupRates]
    reference: Rate | None


@dataclass(frozen=True)
class GroupResult(GroupRates):
    judgement: Judgement
    p_value: float | None = None
    """Of Fisher's exact test against the reference or the most favored group."""
    standardized: "GroupResult | None" = None
    """With strata, its rates at the table's mix of them. The judgement's figures are of these."""
    mean: Figure | None = None
    """Of amounts."""

    def is_below_min_ratio(self, settings: Settings) -> bool | None:
        """Whether the ratio on the rows is strictly below it, whatever the range allows."""
        ratio = self.judgement.figures[Metric.DISPARATE_IMPACT][View.OBSERVED]
        limit = settings.limits.get(Metric.DISPARATE_IMPACT)
        return None if ratio is None or limit is None else ratio.lower < limit


@dataclass(frozen=True)
class Significance:
    comparisons: int
    level: float

    def adjusted(self, p_value: float) -> float:
        return min(p_value * self.comparisons, 1.0)

    def holds_for(self, p_value: float) -> bool:
        return self.adjusted(p_value) <= self.level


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
    significance: Significance | None = None
    with_missing: Mapping[Metric, Bounds | None] = field(default_factory=dict)
    """Each metric on the rows, however the people whose group is missing fall into groups."""
    strata: Sequence["StratumResult"] = ()
    widest_cut: float | None = None
    """For amounts, the cut-off with the widest gap. The groups' rates are those beyond it."""

    def in_worst_stratum(self, metric: Metric) -> Figure:
        """The metric's least fair figure among the strata. Its range decides, unless pooled."""
        pick = metrics.least if metric.is_ratio else metrics.greatest
        figures = [each.result.overall.figures[metric] for each in self.strata]
        return {view: pick([figure[view] for figure in figures]) for view in View}

    def base(self, settings: Settings) -> tuple[Mapping[str, Value], Rate] | None:
        """The group whose rate is the denominator of every ratio, and that rate."""
        if settings.reference:
            return (settings.reference, self.reference) if self.reference else None
        best = self.most_favored
        return (best.group.values, best.rate) if best else None


@dataclass(frozen=True)
class StratumResult:
    values: Mapping[str, Value]
    result: Result
    lacking: Sequence[Group]
    """The groups that count in the table, and have nobody here."""

    @property
    def rows(self) -> int:
        return sum(each.rate.rows for each in self.result.groups)


@dataclass(frozen=True)
class Attribution:
    """The figures once one column has the same distribution in all groups."""

    column: str
    figures: Mapping[Metric, Figure]
