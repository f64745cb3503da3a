"""What a report says, apart from how it is shown. All strings are plain text, never markup."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.ir.bounds import Bounds
from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import Chart


@dataclass(frozen=True)
class Finding:
    """The answer in a sentence or two. It opens the report."""

    text: str
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """This many columns are aligned left; the rest hold numbers."""
    caption: str = ""
    personal: bool = False
    """Whether it holds values of single rows. A page shows those only on request."""
    page_only: bool = False
    """Whether it is too long for the terminal."""


@dataclass(frozen=True)
class Notes:
    title: str
    lines: Sequence[str]
    is_code: bool = False
    """Whether the lines are commands, to be copied."""


@dataclass(frozen=True)
class Section:
    """One report among several."""

    title: str
    verdict: Verdict | None
    blocks: Sequence["Block"]


Block = Finding | Table | Notes | Section | Chart

UNDEFINED = "n/a"

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Control characters as escapes: a value must not move the cursor, recolor or reverse text."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def percent(share: float | None) -> str:
    """Nearly all is never shown as all, nor nearly none as none."""
    if share is None:
        return UNDEFINED
    text = f"{share:.1%}"
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if 0 < share < 1 else text


def span(bounds: Bounds | None, *, as_percent: bool = False) -> str:
    """Bounds to three places, rounded outward so that the text is still true."""
    if bounds is None:
        return UNDEFINED
    form = "{:.1%}" if as_percent else "{:.3f}"
    if bounds.is_exact:
        return form.format(bounds.to_list()[0])
    lower, upper = math.floor(bounds.lower * 1000) / 1000, math.ceil(bounds.upper * 1000) / 1000
    return f"{form.format(lower).rstrip('%')}-{form.format(upper)}"
