"""A document as one self-contained web page, or as a piece of a notebook."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup, escape

from evenhand.reports.charts import Chart, ChartAxis
from evenhand.reports.document import Block, Section, copyable, is_verdict, percent, visible
from evenhand.reports.summary import MEANINGS
from evenhand.support.redaction import joined, shown

_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_WORDS = rf"{_LETTER}+(?:[ \u200c\u200d./'\"&-]+{_LETTER}+)*"
_RIGHT_TO_LEFT = rf"{_WORDS}(?: ?\({_WORDS}\))?"
_NAMING_KEYS = ("group", "stratum", "favorable", "title", "name")


def to_page(title: str, blocks: Sequence[Block], **options: Any) -> str:
    """The options are `witnesses`, a `byline`, and the `names` that `right_to_left_names` finds."""
    page = _templates().get_template("page.html")
    # A table's line that is named after a section links to it.
    parts = {each.title: at for at, each in enumerate(blocks, 1) if isinstance(each, Section)}
    return page.render(title=title, blocks=blocks, parts=parts, is_page=True, **options)


def to_fragment(title: str, blocks: Sequence[Block], **options: Any) -> str:
    fragment = _templates().from_string(
        '<style>{% include "report.css" %}</style>{% include "body.html" %}'
    )
    return fragment.render(title=title, blocks=blocks, parts={}, **options)


def right_to_left_names(fields: Mapping[str, Any]) -> re.Pattern[str]:
    """Matches the names in a report's JSON whole, punctuation and all, and any other such words."""
    names = {visible(name) for name in _names(fields, False) if re.search(_LETTER, name)}
    whole = (rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(names, key=len, reverse=True))
    return re.compile(f"({'|'.join([*whole, _RIGHT_TO_LEFT])})")


def _names(value: Any, is_name: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from [str(key)] * is_name
            yield from _names(each, is_name or key in _NAMING_KEYS)
    elif isinstance(value, list):
        for each in value:
            yield from _names(each, is_name)
    elif is_name and isinstance(value, str):
        yield value


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("evenhand.reports", ""),
        autoescape=True,
        trim_blocks=True,
        finalize=_finalize,
    )
    templates.filters |= {
        "prose": _prose,
        "percent": percent,
        "kind": lambda block: type(block).__name__,
        "copyable": copyable,
        "css_string": _css_string,
        "lines": _lines,
    }
    templates.tests |= {"verdict": is_verdict, "chart": lambda block: isinstance(block, Chart)}
    templates.globals |= {
        "meanings": MEANINGS,
        "shown": shown,
        "joined": joined,
        "whole": ChartAxis.around(0, 1),
    }
    return templates


def _finalize(value: Any) -> Any:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@jinja2.pass_context
def _prose(context: jinja2.runtime.Context, text: str) -> Markup:
    """Right-to-left names are isolated, or they would reorder the numbers and names around them."""
    pieces = re.split(context.get("names") or f"({_RIGHT_TO_LEFT})", visible(str(text)))
    isolated = Markup("<bdi>{}</bdi>").format
    return Markup().join(isolated(each) if at % 2 else each for at, each in enumerate(pieces))


def _lines(lines: Iterable[str]) -> Markup:
    return Markup("\n").join(escape("\t".join(map(visible, line.split("\t")))) for line in lines)


def _css_string(text: str) -> Markup:
    return Markup('"' + re.sub(r"[^\w ]", lambda c: f"\\{ord(c[0]):x} ", visible(text)) + '"')
