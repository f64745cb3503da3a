"""`evenhand diff`."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli import shared


def command(
    before: Annotated[Path, typer.Argument(metavar="BEFORE", help="The output of verify --json.")],
    after: Annotated[Path, typer.Argument(metavar="AFTER", help="The same, after a change.")],
    as_json: shared.Json = False,
    html: shared.Html = None,
) -> None:
    """What changed between two verifications?"""
    from evenhand.api.change import before_after

    shared.finish(before_after(before, after), as_json, html)
