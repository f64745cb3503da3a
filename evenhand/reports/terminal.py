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

_PROSE_WIDTH = 100
_COLORS = {Verdict.CERTIFIED: "green", Verdict.REFUTED: "red", Verdict.UNKNOWN: "yellow"}


def show(blocks: Iterable[Block], console: Console) -> None:
    prose_width = min(console.width, _PROSE_WIDTH)
    for position, block in enumerate(filter(_is_shown, blocks)):
        if position:
            console.print()
        match block:
            case Finding(text, None):
                console.print(_text(text), width=prose_width)
            case Finding(text, Verdict() as verdict):
                lead = Text(verdict.upper(), style=f"bold {_COLORS[verdict]}")
                console.print(Text.assemble(lead, ": ", _text(text)), width=prose_width)
            case Table():
                console.print(_text(block.title, "bold"), width=prose_width)
                console.print(_grid(block))
                if block.caption:
                    console.print(Padding(_text(block.caption, "dim"), (0, 1)), width=prose_width)
            case Notes(title, lines):
                bullets = Grid.grid(padding=(0, 1), pad_edge=True)
                for line in lines:
                    bullets.add_row("-", _text(line))
                console.print(_text(title, "bold"), bullets, width=prose_width)
            case Section(title, _, inner):
                console.print(Rule(_text(title, "bold"), align="left"), width=prose_width)
                show(inner, console)


def to_text(blocks: Iterable[Block]) -> str:
    page = io.StringIO()
    width = shutil.get_terminal_size((120, 24)).columns
    show(blocks, Console(file=page, width=width, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _is_shown(block: Block) -> bool:
    return not (isinstance(block, Chart) or (isinstance(block, Table) and block.page_only))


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
