"""Write api.md from the public names, their signatures and their docstrings."""

import inspect
import re
import textwrap
from enum import Enum
from functools import cached_property
from pathlib import Path

import evenhand
from evenhand import testing
from evenhand.reports.report import Report

PAGE = Path(__file__).with_name("api.md")
OPENING = """# API reference

Every name is in `evenhand`, but for the assertions, which are in `evenhand.testing`. Bad input
raises `InputError`. `python docs/make_api.py` writes this page from the source."""


def page():
    public = {name: getattr(evenhand, name) for name in evenhand.__all__}
    functions = {name: each for name, each in public.items() if inspect.isfunction(each)}
    verbs = {name: each for name, each in functions.items() if is_report(returned(each))}
    reports = dict.fromkeys([Report, *map(returned, verbs.values())])
    sections = {
        "Verbs": verbs,
        "Reports": {each.__name__: each for each in reports},
        "Other functions": {name: each for name, each in functions.items() if name not in verbs},
        "Classes": {
            name: each
            for name, each in public.items()
            if inspect.isclass(each) and each not in reports
        },
        "Assertions": {name: getattr(testing, name) for name in testing.__all__},
    }
    contents = [
        (title, ", ".join(f"[`{name}`](#{name.lower()})" for name in names))
        for title, names in sections.items()
    ]
    parts = [OPENING, table(("Kind", "Names"), contents)]
    for title, entries in sections.items():
        parts.append(f"## {title}")
        for name, each in entries.items():
            parts += entry(name, each)
    return "\n\n".join(filter(None, parts)) + "\n"


def returned(function):
    return inspect.signature(function).return_annotation


def is_report(kind):
    return inspect.isclass(kind) and issubclass(kind, Report)


def entry(name, value):
    yield f"### {name}"
    is_class = inspect.isclass(value)
    if not (is_class and issubclass(value, Report | Enum | Exception)):
        line = textwrap.fill(
            call(name, value), 96, subsequent_indent="    ", break_on_hyphens=False
        )
        yield f"```text\n{line}\n```"
    for position, part in enumerate(re.split(r"^(\w[\w ]*)\n-{3,}\n", doc(value), flags=re.M)):
        if position % 2:
            heading = part
        else:
            yield parameters(heading, part) if position else part.strip()
    if is_class:
        yield table(("Member", "Meaning"), members(value))
    elif is_report(kind := returned(value)):
        yield f"Returns [`{kind.__name__}`](#{kind.__name__.lower()})."


def call(name, function):
    """The signature without types, which editors show, and which differ between Pythons."""
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def doc(value):
    text = inspect.cleandoc(value.__doc__ or "").replace("``", "`")
    is_made_up = inspect.isclass(value) and text.startswith(f"{value.__name__}(")  # By dataclass.
    return "" if is_made_up else text


def parameters(heading, text):
    """A numpydoc section as a table, and any prose after it."""
    item = re.compile(r"^(\S.*)\n((?: {4}.*\n?)+)", re.M)
    rows = [(f"`{name}`", meaning) for name, meaning in item.findall(text)]
    return f"{table((heading, 'Meaning'), rows)}\n\n{item.sub('', text).strip()}".strip()


def members(kind):
    """The documented ones that our own classes define, but for those that all reports have."""
    if issubclass(kind, Enum):
        return [(f"`{each.name}`", f'Equals `"{each.value}"`.') for each in kind]
    bases = [base for base in reversed(kind.__mro__) if base.__module__.startswith("evenhand")]
    own = {name: each for base in bases for name, each in vars(base).items()}
    rows = []
    for name, each in own.items():
        is_common = is_report(kind) and kind is not Report and hasattr(Report, name)
        if name.startswith("_") or is_common or not each.__doc__:
            continue
        if isinstance(each, property | cached_property):
            rows.append((f"`{name}`", doc(each)))
        elif inspect.isfunction(each) or isinstance(each, classmethod):
            method = getattr(kind, name)
            rows.append((f"`{call(name, method)}`", doc(method).partition("\n\n")[0]))
    return rows


def table(heading, rows):
    lines = [heading, ("---",) * len(heading), *rows]
    cells = [[" ".join(cell.replace("|", r"\|").split()) for cell in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
