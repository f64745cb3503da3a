"""A document as one self-contained web page, or as a piece of a notebook."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup, escape

from evenhand.ir.verdict import Verdict
from evenhand.reports.charts import Axis
from evenhand.reports.document import Block, Section, percent, visible
from evenhand.support.redaction import shown

_MEANINGS = {
    Verdict.CERTIFIED: "Shown to hold, under the assumptions below.",
    Verdict.REFUTED: "Shown not to hold, under the assumptions below.",
    Verdict.UNKNOWN: "Not shown either way. This is not a pass.",
}
_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_RIGHT_TO_LEFT = re.compile(rf"{_LETTER}+(?:[ \u200c\u200d-]+{_LETTER}+)*")


def to_page(title: str, blocks: Sequence[Block], *, witnesses: bool = False) -> str:
    page = _templates().get_template("page.html")
    # A table's line that is named after a section links to it.
    parts = {each.title: at for at, each in enumerate(blocks, 1) if isinstance(each, Section)}
    return page.render(title=title, blocks=blocks, witnesses=witnesses, parts=parts, is_page=True)


def to_fragment(title: str, blocks: Sequence[Block]) -> str:
    fragment = _templates().from_string(
        '<style>{% include "report.css" %}</style>{% include "body.html" %}'
    )
    return fragment.render(title=title, blocks=blocks, parts={})


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("evenhand.reports", ""),
        autoescape=True,
        trim_blocks=True,
        finalize=_finalize,
    )
    templates.filters |= {"prose": _prose, "percent": percent, "kind": lambda b: type(b).__name__}
    templates.tests["verdict"] = lambda cell: isinstance(cell, Verdict)
    templates.globals |= {"meanings": _MEANINGS, "shown": shown, "whole": Axis.around(0, 1)}
    return templates


def _finalize(value: Any) -> Any:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _prose(text: str) -> Markup:
    """Right-to-left words are isolated, or they would reorder the numbers and names around them."""
    return Markup(_RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", str(escape(visible(str(text))))))
