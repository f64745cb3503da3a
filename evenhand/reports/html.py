"""A document as one self-contained web page."""

from collections.abc import Iterable

import jinja2

from evenhand.reports.document import Block, Finding, Section, Table


def to_page(title: str, blocks: Iterable[Block], *, witnesses: bool = False) -> str:
    loader = jinja2.PackageLoader("evenhand.reports", "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.tests["finding"] = lambda block: isinstance(block, Finding)
    templates.tests["table"] = lambda block: isinstance(block, Table)
    templates.tests["section"] = lambda block: isinstance(block, Section)
    page = templates.get_template("page.html")
    return page.render(title=title, blocks=blocks, witnesses=witnesses)
