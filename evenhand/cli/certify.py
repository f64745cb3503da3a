"""The options that every `evenhand certify` command takes."""

from pathlib import Path
from typing import Annotated

import typer

Train = Annotated[Path, typer.Argument(metavar="TRAIN", help="The training table.")]
Test = Annotated[Path, typer.Argument(metavar="TEST", help="The rows whose predictions matter.")]
Label = Annotated[str, typer.Option(metavar="COLUMN", help="The column to learn.")]
Bias = Annotated[
    str | None,
    typer.Option(metavar="TERMS", help="How the true training set may differ, such as 'flip(1%)'."),
]
Protected = Annotated[
    str, typer.Option(metavar="COLUMNS", help="Split the results by these columns of TEST.")
]
Require = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="Exit with 0 only if this share of rows is certified."),
]
Refute = Annotated[bool, typer.Option(help="Search for a witness for each uncertified row.")]
Radius = Annotated[bool, typer.Option("--radius", help="Find each row's largest certified budget.")]
