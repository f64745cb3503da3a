"""The share of each group of which something holds, in words, as a chart and as tables."""

from collections.abc import Sequence
from typing import Any

from evenhand.ir.groups import group_name
from evenhand.reports.charts import MOST_ROWS, Estimate, IntervalChart, ends
from evenhand.reports.document import (
    FITTED,
    FITTED_CAUTION,
    Block,
    Details,
    Table,
    percent,
    plural,
    span,
    span_if_narrow,
)
from evenhand.verifiers.common.shares import Share


def share_fields(share: Share, **counts: int) -> dict[str, Any]:
    return {
        "group": dict(share.group.values),
        "rows": len(share.group.rows),
        **counts,
        "observed": share.observed,
        "verified": share.verified and share.verified.to_list(),
        "interval": share.interval.to_list(),
    }


def share_sentences(everyone: Share, groups: Sequence[Share], does: str) -> list[str]:
    """`does` completes "12 of 100 people ..."."""
    lines = [
        f"{everyone.count:,} of {everyone.judged:,} people ({percent(everyone.observed)}) {does}."
    ]
    if len(groups) > 1 and everyone.count:
        most = max(groups, key=lambda each: each.interval.lower)
        lines.append(
            f"That is most common in the group {_name(most)}, at {most.count:,} of "
            f"{most.judged:,} ({percent(most.observed)})."
        )
    return lines


def share_blocks(
    title: str, shares: Sequence[Share]
) -> tuple[list[Block], list[Block], list[Block]]:
    """The chart, the table, and the fold of fitted shares. Each may be absent."""
    if not shares:
        return [], [], []
    shares = sorted(shares, key=lambda each: (bool(each.group.values), -each.interval.lower))
    marks = [
        Estimate(
            _name(each),
            percent(each.observed),
            each.observed,
            ends(each.interval),
            remark=plural(each.judged, "person", "people"),
        )
        for each in shares[:MOST_ROWS]
    ]
    caption = f"These are the first {MOST_ROWS} of {len(shares):,}." * (len(shares) > MOST_ROWS)
    chart = IntervalChart(title, marks, "Observed", "Likely range", caption=caption)
    rows = [
        [
            _name(each),
            f"{each.count:,}/{each.judged:,}",
            percent(each.observed),
            span(each.interval, as_percent=True),
        ]
        for each in shares
    ]
    proved = [
        [_name(each), percent(each.observed), span_if_narrow(each.verified, as_percent=True)]
        for each in shares
        if each.verified
    ]
    fitted = Table(
        title, ["Group", "In the rows", "Fitted, proved"], proved, caption=FITTED_CAUTION
    )
    return (
        [chart] if any(each.count for each in shares) else [],
        [Table(title, ["Group", "Count", "Share", "Likely range"], rows)],
        [Details(FITTED, [fitted])] if proved else [],
    )


def _name(share: Share) -> str:
    return group_name(share.group.values) or "all rows"
