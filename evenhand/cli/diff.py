"""`evenhand diff`."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli import shared


def command(
    before: Annotated[Path, typer.Argument(metavar="BEFORE", help="The output of verify --json.")],
    after: Annotated[Path, typer.Argument(metavar="AFTER", help="The same, after a change.")],
    output: shared.Output,
) -> None:
    """What changed between two verifications?"""
    from evenhand.api.change import before_after

    output.finish(before_after(before, after))
