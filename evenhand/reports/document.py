"""What a report says, apart from how it is shown. All strings are plain text, never markup."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.ir.bounds import Bounds
from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import Chart
from evenhand.reports.status import GroupStatus
from evenhand.reports.summary import Summary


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

    def holds_numbers(self, column: int) -> bool:
        cells = (row[column] for row in self.rows)
        return column >= self.text_columns and not any(map(is_verdict, cells))


@dataclass(frozen=True)
class Notes:
    title: str
    lines: Sequence[str]
    is_code: bool = False
    """Whether the lines are commands, to be copied."""


@dataclass(frozen=True)
class FileText:
    """The text of a file, line for line."""

    title: str
    text: str


@dataclass(frozen=True)
class Details:
    """Blocks that are folded away on the page, and that the terminal shows only on request."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Section:
    """One report among several."""

    title: str
    verdict: Verdict | None
    blocks: Sequence["Block"]


Block = Summary | Table | Notes | FileText | Details | Section | Chart

UNDEFINED = "n/a"
TOO_WIDE = "too wide to say"
FITTED = "In a population fitted to the rows"
FITTED_CAUTION = (
    "This population is a simplified model of the rows. Its figures are not those of real people, "
    "and may lie outside the likely ranges. They never grant a verdict."
)

_WIDEST_FIGURE = 0.1

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def method(assumptions: Sequence[str], *before: Block) -> Details:
    """The fold that ends a report."""
    return Details("Method and assumptions", [*before, Notes("What this rests on", assumptions)])


def is_verdict(cell: str) -> bool:
    return isinstance(cell, GroupStatus | Verdict)


def visible(text: str) -> str:
    """Control characters as escapes: a value must not move the cursor, recolor or reverse text."""
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def copyable(command: str) -> list[str]:
    """A command's words, each option with its value, quoted so that they can be pasted back."""

    def quoted(word: str) -> str:
        if visible(word) == word:
            return shlex.quote(word)
        return "$'" + re.sub(rf"['\\]|{_UNPRINTABLE.pattern}", as_bytes, word) + "'"

    def as_bytes(found: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02x}" for byte in found[0].encode(errors="surrogateescape"))

    if not command.startswith("evenhand "):  # A Python call.
        return re.split(r"(?<=,) (?=\w+=)", command)
    pieces = [""]
    for word in map(quoted, shlex.split(command)):
        is_value = re.fullmatch(r"--[\w-]+", pieces[-1]) and not word.startswith("--")
        pieces += [f"{pieces.pop()} {word}" if is_value else word]
    return pieces[1:]


def plural(count: int, noun: str, several: str = "") -> str:
    return f"{count:,} {noun if count == 1 else several or noun + 's'}"


def level(confidence: float) -> str:
    """A confidence as a round figure that is still true: an audit's 98.34% is "over 98%"."""
    exact = round(100 * confidence, 8)
    if exact == round(exact, 1):
        return f"{exact:g}%"
    return f"over {math.floor(exact) if exact < 99 else math.floor(10 * exact) / 10:g}%"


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


def span_if_narrow(bounds: Bounds | None, *, as_percent: bool = False) -> str:
    """For proved bounds that decide nothing, and that would be misread as a figure if wide."""
    is_wide = bounds is not None and bounds.width > _WIDEST_FIGURE
    return TOO_WIDE if is_wide else span(bounds, as_percent=as_percent)
