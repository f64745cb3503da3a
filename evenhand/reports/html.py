"""A document as one self-contained web page."""

from collections.abc import Iterable

import jinja2

from evenhand.reports.document import Block, Finding, Table


def to_page(title: str, blocks: Iterable[Block]) -> str:
    loader = jinja2.PackageLoader("evenhand.reports", "")
    templates = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    templates.tests["finding"] = lambda block: isinstance(block, Finding)
    templates.tests["table"] = lambda block: isinstance(block, Table)
    return templates.get_template("page.html").render(title=title, blocks=blocks)
