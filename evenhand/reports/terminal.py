"""A document as text."""

import io
import shutil
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.rule import Rule
from rich.table import Table as Grid
from rich.text import Text

from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import Chart
from evenhand.reports.document import Block, Finding, Notes, Section, Table, visible
from evenhand.support.redaction import shown

_PROSE_WIDTH = 100
_COLORS = {Verdict.CERTIFIED: "green", Verdict.REFUTED: "red", Verdict.UNKNOWN: "yellow"}


def show(blocks: Iterable[Block], console: Console, *, witnesses: bool = True) -> None:
    """Without `witnesses`, no value of a single row is shown."""
    prose_width = min(console.width, _PROSE_WIDTH)
    for position, block in enumerate(each for each in blocks if _is_shown(each, witnesses)):
        if position:
            console.print()
        match block:
            case Finding(text, None):
                console.print(_text(shown(text, witnesses)), width=prose_width)
            case Finding(text, Verdict() as verdict):
                lead = Text(verdict.upper(), style=f"bold {_COLORS[verdict]}")
                words = _text(shown(text, witnesses))
                console.print(Text.assemble(lead, ": ", words), width=prose_width)
            case Table():
                console.print(_text(block.title, "bold"), width=prose_width)
                console.print(_grid(block))
                if block.caption:
                    console.print(Padding(_text(block.caption, "dim"), (0, 1)), width=prose_width)
            case Notes(title, lines):
                bullets = Grid.grid(padding=(0, 1), pad_edge=True)
                for line in lines:
                    bullets.add_row("-", _text(shown(line, witnesses)))
                console.print(_text(title, "bold"), bullets, width=prose_width)
            case Section(title, _, inner):
                console.print(Rule(_text(title, "bold"), align="left"), width=prose_width)
                show(inner, console, witnesses=witnesses)


def to_text(blocks: Iterable[Block], *, witnesses: bool = True) -> str:
    page = io.StringIO()
    width = shutil.get_terminal_size((120, 24)).columns
    console = Console(file=page, width=width, color_system=None, force_jupyter=False)
    show(blocks, console, witnesses=witnesses)
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _is_shown(block: Block, witnesses: bool) -> bool:
    if isinstance(block, Table):
        return not block.page_only and (witnesses or not block.personal)
    return not isinstance(block, Chart)


def _text(text: str, style: str = "") -> Text:
    """Rich reads no markup in a Text."""
    return Text(visible(text), style=style)


def _grid(table: Table) -> Grid:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for position, name in enumerate(table.columns):
        is_text = position < table.text_columns
        grid.add_column(_text(name), justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    return grid
