"""A subgroup's gap as JSON, as a table and as a chart."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import pandas as pd

from evenhand.ir.bounds import Bounds
from evenhand.ir.conditions import ALWAYS
from evenhand.ir.schema import Value
from evenhand.reports.charts import MOST_ROWS, Estimate, IntervalChart, Threshold
from evenhand.reports.document import Table, percent, span
from evenhand.reports.frames import frame_of
from evenhand.verifiers.subgroups.findings import Measure, SubgroupGap

_ANY_GAP = SubgroupGap(ALWAYS, Measure.DECISIONS, 0, 1, 0, 1, (0.0, 0.0))


def gap_fields(gap: SubgroupGap, counted: Value) -> dict[str, Any]:
    return {
        "query": gap.query,
        "description": gap.description,
        "measure": gap.measure.value,
        "class": counted,
        "direction": "higher" if gap.is_higher else "lower",
        "support": gap.support,
        "rate": gap.rate,
        "rate_outside": gap.rate_outside,
        "score": gap.score,
        "interval": list(gap.interval),
        "count": gap.count,
        "rows": gap.rows,
        "count_outside": gap.count_outside,
        "rows_outside": gap.rows_outside,
    }


def gap_cells(gap: SubgroupGap) -> list[str]:
    """The two rates, the signed gap and its interval."""
    lower, upper = gap.interval
    interval = span(Bounds(Fraction(lower), Fraction(upper)), as_percent=True)
    return [
        percent(gap.rate),
        percent(gap.rate_outside),
        f"{100 * gap.score:.1f} {'higher' if gap.is_higher else 'lower'}",
        interval.rstrip("%") if lower >= 0 else "includes 0",
    ]


def gap_table(
    title: str, gaps: Sequence[SubgroupGap], caption: str = "", *, has_support: bool = True
) -> Table:
    return Table(
        title,
        [
            "Subgroup",
            "Rows" if has_support else "Draws",
            "Rate",
            "Others",
            "Gap, points",
            "Likely range",
        ],
        [
            [
                gap.description,
                f"{gap.rows:,}" + f" ({gap.support:.0%})" * has_support,
                *gap_cells(gap),
            ]
            for gap in gaps
        ],
        caption=caption,
    )


def gap_frame(gaps: Sequence[SubgroupGap], counted: Value) -> pd.DataFrame:
    """With no gaps, it still has its columns."""
    return frame_of(gap_fields(gap, counted) for gap in gaps or [_ANY_GAP]).head(len(gaps))


def gap_chart(
    title: str, gaps: Sequence[tuple[str, SubgroupGap]], confidence: float | None
) -> IntervalChart:
    def estimate(name: str, gap: SubgroupGap) -> Estimate:
        sign = 1 if gap.rate >= gap.rate_outside else -1
        lower, upper = sorted(sign * end for end in gap.interval)
        return Estimate(
            name,
            f"{100 * sign * gap.score:+.1f}",
            sign * gap.score,
            (lower, upper) if confidence else None,
            remark=f"{gap.rate:.0%} against {gap.rate_outside:.0%}",
        )

    return IntervalChart(
        title,
        [estimate(*named) for named in gaps[:MOST_ROWS]],
        "Gap",
        "Likely range",
        Threshold("No gap", 0),
        "The subgroup's rate minus everyone else's, in percentage points."
        + f" These are the first {MOST_ROWS} of {len(gaps):,}." * (len(gaps) > MOST_ROWS),
        tick_format="{:.0f}",
    )
