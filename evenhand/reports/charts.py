"""What a chart shows, and where its marks go. charts.html draws it; the terminal leaves it out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evenhand.ir.bounds import Bounds
from evenhand.reports.status import GroupStatus

MOST_ROWS = 20
"""A chart with more groups than this shows the ones that matter most. Its table has them all."""

Span = tuple[float, float]
Steps = Sequence[tuple[int, float]]


def ends(bounds: Bounds | None) -> Span | None:
    """A range to draw. One number is no range."""
    return None if bounds is None or bounds.is_exact else (float(bounds.lower), float(bounds.upper))


@dataclass(frozen=True)
class ChartAxis:
    low: float
    high: float
    ticks: Sequence[float]

    @classmethod
    def around(cls, low: float, high: float, *, least_step: float = 0.01) -> "ChartAxis":
        """The shortest axis with a few round steps that holds both numbers."""
        rough = max((high - low) / 5, least_step)
        power = 10 ** math.floor(math.log10(rough))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * 0.999)
        first = math.floor(round(low / step, 9))
        last = max(math.ceil(round(high / step, 9)), first + 1)
        return cls(first * step, last * step, [n * step for n in range(first, last + 1)])

    def at(self, value: float) -> float:
        """How far along the axis a value lies, in percent."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)


@dataclass(frozen=True)
class Estimate:
    name: str
    text: str
    """The figure in words, for those who cannot see the marks."""
    value: float | None = None
    interval: Span | None = None
    proved: Span | None = None
    """Only under a declared population, where the proof decides."""
    status: GroupStatus | None = None
    remark: str = ""
    """Shown under the name, such as the group's size."""


@dataclass(frozen=True)
class Threshold:
    name: str
    value: float
    interval: Span | None = None


@dataclass(frozen=True)
class IntervalChart:
    """One share for each row, with its uncertainty, beside a line to compare it with."""

    title: str
    rows: Sequence[Estimate]
    value_name: str
    interval_name: str
    threshold: Threshold | None = None
    caption: str = ""
    tick_format: str = "{:.0f}%"
    tick_scale: float = 100
    proved_name: str = "Proved for the declared population"

    @property
    def axis(self) -> ChartAxis:
        marks: list[Estimate | Threshold] = [*self.rows, *filter(None, [self.threshold])]
        values = [0.0, *(mark.value for mark in marks if mark.value is not None)]
        values += [end for mark in marks for end in mark.interval or ()]
        values += [end for row in self.rows for end in row.proved or ()]
        return ChartAxis.around(min(values), max(values))


@dataclass(frozen=True)
class ShareBar:
    name: str
    shares: Mapping[str, float]
    """By verdict."""
    remark: str = ""


@dataclass(frozen=True)
class ShareChart:
    """Each group's rows, split by verdict."""

    title: str
    rows: Sequence[ShareBar]
    caption: str = ""


@dataclass(frozen=True)
class Curve:
    """Each step is a budget, and the share from there to the next step. The first is at 0."""

    name: str
    text: str
    certified: Steps
    not_refuted: Steps


@dataclass(frozen=True)
class CurveChart:
    """The shares of each verdict as the budget grows: for everyone, and then for each group."""

    title: str
    overall: Curve
    groups: Sequence[Curve]
    last_budget: int
    marked_budget: int
    caption: str = ""

    @property
    def axis(self) -> ChartAxis:
        """Budgets are whole, so each one has a strip of its own."""
        ticks = ChartAxis.around(0, self.last_budget, least_step=1).ticks
        shown = [tick for tick in ticks if tick <= self.last_budget]
        return ChartAxis(-0.5, self.last_budget + 0.5, shown)

    def path(self, steps: Steps) -> str:
        """An SVG path from left to right, in a box of 100 by 100."""
        axis = self.axis
        corners = (f"H{axis.at(budget - 0.5):g}V{100 - 100 * share:.2f}" for budget, share in steps)
        return f"M0 {100 - 100 * steps[0][1]:.2f}{''.join(corners)}H100"


@dataclass(frozen=True)
class LineChart:
    """One figure over time or over a size, beside its limit. Each row's name is its tick."""

    title: str
    rows: Sequence[Estimate]
    positions: Sequence[float]
    """Of the rows along the horizontal axis, rising."""
    axis_name: str
    value_name: str
    threshold: Threshold
    caption: str = ""

    @property
    def axis(self) -> ChartAxis:
        values = [row.value for row in self.rows if row.value is not None]
        values += [end for row in self.rows for end in row.interval or ()]
        return ChartAxis.around(0, max([self.threshold.value, *values]))

    @property
    def points(self) -> list[tuple[float, Estimate]]:
        """Each row, after how far along it lies in percent."""
        first, last = self.positions[0], self.positions[-1]
        margin = (last - first) / 12 or 1
        across = ChartAxis(first - margin, last + margin, ())
        return list(zip(map(across.at, self.positions), self.rows, strict=True))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """As many names as fit side by side on a phone."""
        room = min(max(len(row.name) for row in self.rows) * 3 + 4, 34)
        ticks: list[tuple[float, str]] = []
        for x, row in self.points:
            if not ticks or x - ticks[-1][0] >= room:
                ticks.append((x, row.name))
        return ticks


Chart = IntervalChart | ShareChart | CurveChart | LineChart
