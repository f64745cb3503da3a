"""A document as text: its summary and its first table, or on request all of it."""

import io
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.rule import Rule
from rich.table import Table as Grid
from rich.text import Text

from evenhand.ir.verdict import Verdict
from evenhand.reports.document import (
    Block,
    Details,
    FileText,
    Notes,
    Section,
    Table,
    copyable,
    visible,
)
from evenhand.reports.status import GroupStatus
from evenhand.reports.summary import Summary
from evenhand.support.redaction import joined, shown

WIDTH = 80
_MOST_ROWS = 20
_LONG_WORD = 30
_COLORS = {Verdict.CERTIFIED: "green", Verdict.REFUTED: "red", Verdict.UNKNOWN: "yellow"}
_MORE = "For the rest, add --details, or in Python print report.to_text(details=True)."


def show(
    blocks: Sequence[Block], console: Console, *, details: bool = False, witnesses: bool = True
) -> None:
    """Without `witnesses`, no value of a single row is shown."""
    everything = list(_printable(blocks, witnesses))
    chosen = everything if details else _brief(blocks, witnesses)
    if not details:
        console.width = min(console.width, WIDTH)
    for position, block in enumerate(chosen):
        if position:
            console.print()
        _show(block, console, witnesses)
    if chosen != everything:
        console.print()
        console.print(Text(_MORE, "dim"))


def to_text(blocks: Sequence[Block], *, details: bool = False, witnesses: bool = True) -> str:
    page = io.StringIO()
    width = shutil.get_terminal_size((WIDTH, 24)).columns
    console = Console(file=page, width=width, color_system=None, force_jupyter=False)
    show(blocks, console, details=details, witnesses=witnesses)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _printable(blocks: Iterable[Block], witnesses: bool) -> Iterator[Block]:
    """Every block but the charts, unfolded. A section stands for its title."""
    for block in blocks:
        match block:
            case Details() | Section():
                yield from [block] * isinstance(block, Section)
                yield from _printable(block.blocks, witnesses)
            case Table() if not block.page_only and (witnesses or not block.personal):
                yield block
            case Notes() if block.lines:
                yield block
            case Summary() | FileText():
                yield block


def _brief(blocks: Sequence[Block], witnesses: bool) -> list[Block]:
    brief: list[Block] = [each for each in blocks if isinstance(each, Summary)]
    tables = [each for each in blocks if isinstance(each, Table)]
    for table in _printable(tables, witnesses):
        assert isinstance(table, Table)
        if (count := len(table.rows)) > _MOST_ROWS and not table.personal:
            caption = f"These are the first {_MOST_ROWS} of {count:,} lines. {table.caption}"
            table = replace(table, rows=table.rows[:_MOST_ROWS], caption=caption)
        return [*brief, table]
    return brief


def _show(block: Block, console: Console, witnesses: bool) -> None:
    width = min(console.width, WIDTH)
    match block:
        case Summary():
            _show_summary(block, console, witnesses)
        case Table():
            console.print(_text(block.title, "bold"), width=width)
            console.print(_grid(block, console.width))
            if block.caption:
                console.print(_text(block.caption, "dim"), width=width)
        case Notes(title, lines, True):
            console.print(_text(title, "bold"), width=width)
            for line in lines:
                _show_command(line, console)
        case Notes(title, lines):
            bullets = Grid.grid(padding=(0, 1), pad_edge=True)
            bullets.add_column()
            bullets.add_column(overflow="fold")
            for line in lines:
                bullets.add_row("-", _text(shown(line, witnesses)))
            console.print(_text(title, "bold"), bullets, width=width)
        case FileText(title, text):
            console.print(_text(title, "bold"), *map(_text, text.splitlines()), sep="\n")
        case Section(title):
            console.print(Rule(_text(title, "bold"), align="left"), width=width)


def _show_summary(summary: Summary, console: Console, witnesses: bool) -> None:
    width, step = min(console.width, WIDTH), summary.next_step
    headline = _text(shown(summary.headline, witnesses), "bold")
    if verdict := summary.verdict:
        headline = Text.assemble((verdict.upper(), f"bold {_COLORS[verdict]}"), ": ", headline)
    console.print(headline, width=width)
    if finding := joined(*summary.finding):
        console.print(_text(shown(finding, witnesses)), width=width)
    if facts := summary.facts | ({"Next step": step.text} if step else {}):
        grid = Grid.grid(padding=(0, 2))
        grid.add_column(style="bold", no_wrap=True)
        grid.add_column(overflow="fold")
        for heading, text in facts.items():
            grid.add_row(heading, _text(shown(text, witnesses)))
        console.print()
        console.print(grid, width=width)
    if step and step.command:
        console.print()
        _show_command(step.command, console)


def _show_command(command: str, console: Console) -> None:
    """Lines break between words, after a backslash, so that it can be pasted."""
    lines = [" "]
    for word in copyable(command):
        if len(lines[-1]) + len(word) + 3 > min(console.width, WIDTH) and lines[-1].strip():
            lines[-1:] = [f"{lines[-1]} \\", "   "]
        lines[-1] += f" {word}"
    for line in lines:
        console.print(_text(line, "cyan"), soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    """Rich reads no markup in a Text."""
    return Text(visible(text), style=style)


def _cell(cell: str) -> Text:
    verdict = cell.verdict if isinstance(cell, GroupStatus) else cell
    return _text(cell, _COLORS[verdict] if isinstance(verdict, Verdict) else "")


def _grid(table: Table, room: int) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True, pad_edge=False)
    for at, width in enumerate(_widths(table, room - 2 * len(table.columns) + 2)):
        justify: Literal["left", "right"] = "right" if table.holds_numbers(at) else "left"
        grid.add_column(_text(table.columns[at]), justify=justify, overflow="fold", width=width)
    for row in table.rows:
        grid.add_row(*map(_cell, row))
    return grid


def _widths(table: Table, room: int) -> list[int]:
    """Lines break between words while any can. Rich alone would split a name to fit a heading."""
    columns = [set(map(visible, own)) for own in zip(table.columns, *table.rows, strict=True)]
    widths = [min(max(map(cell_len, own)), room) for own in columns]
    least = [max((cell_len(w) for cell in own for w in cell.split()), default=1) for own in columns]
    for _ in range(sum(widths) - room):
        at = max(
            range(len(widths)),
            key=lambda at: (widths[at] > least[at] or widths[at] > _LONG_WORD, widths[at]),
        )
        widths[at] -= 1
    return [max(width, 1) for width in widths]
