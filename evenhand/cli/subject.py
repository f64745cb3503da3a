"""The thing that a command judges: a model file, a model fitted on the spot, or a column."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli.shared import names, pairs
from evenhand.ir.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Data = Annotated[Path, typer.Argument(metavar="DATA", help="The table, with one row a person.")]
ModelFile = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="A fitted model, saved with skops.")
]
Fit = Annotated[
    str | None,
    typer.Option(
        metavar="KIND",
        help="Train a tree, logistic, svm, sgd, ridge, rules or mlp model on half of the rows, "
        "and judge it on the rest. Needs --label.",
    ),
]
Decision = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A column of decisions already made.")
]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The true outcomes.")]
RuleText = Annotated[
    str | None,
    typer.Option(
        "--rules",
        metavar="CONDITION",
        help="Decide true where this holds: 'age > 30 or debt == 0'.",
    ),
]
Favorable = Annotated[
    str | None, typer.Option(metavar="VALUE", help="The good outcome.  [required]")
]
Bins = Annotated[
    str, typer.Option(metavar="COLUMN=CUTS", help="Group a numeric column: age=25:40:60.")
]
Population = Annotated[
    str,
    typer.Option(metavar="KIND", help="What proofs are about: network, independent, rows, a file."),
]
AllowPickle = Annotated[
    bool,
    typer.Option(
        "--allow-pickle", help="Load a pickle or joblib model file. That runs any code in it."
    ),
]


@dataclass(frozen=True, eq=False)
class Subject:
    model: Any
    table: "pd.DataFrame"
    """The rows to judge on. Empty if there is no table, as for a declared population."""
    features: list[str] | None
    trained_on: int = 0
    """The rows that went into `--fit` instead."""

    def announce(self) -> None:
        if self.trained_on:
            typer.echo(
                f"Trained on {self.trained_on:,} rows, and judged on the other "
                f"{len(self.table):,}.\n",
                err=True,
            )
            if hasattr(self.model, "condition_"):
                typer.echo(f"{self.model}\n", err=True)


def cuts(bins: str) -> dict[str, Any]:
    """The library checks the numbers, and names what is wrong with them."""
    return {
        name: text if text == "each" else text.split(":")
        for name, text in pairs("--bins", bins).items()
    }


def load_subject(
    data: Path | None,
    *,
    model: Path | None,
    fit: str | None,
    decision: str | None = None,
    rules: str | None = None,
    label: str | None,
    features: str | None,
    allow_pickle: bool,
    encoding: str,
    decimal: str | None = None,
    seed: int,
) -> Subject:
    if [model, fit, decision, rules].count(None) != 3:
        raise InputError(
            "Say what to judge with exactly one option, such as --model FILE or --fit KIND."
        )

    import pandas as pd

    from evenhand.readers.tables import read_table

    if data is None and model is None and rules is None:
        raise InputError("--fit and --decision need DATA.")
    table = pd.DataFrame() if data is None else read_table(data, encoding=encoding, decimal=decimal)
    inputs = None if features is None else names(features)
    if model is not None:
        from evenhand.readers.model_files import load_model
        from evenhand.readers.spelling import spelled_for

        loaded = load_model(model, allow_pickle=allow_pickle)
        return Subject(loaded, spelled_for([loaded], table, inputs), inputs)
    if rules is not None:
        from evenhand.learners.rules import Rules

        return Subject(Rules(rules), table, None)
    if fit is None:
        return Subject(decision, table, None)
    if label is None:
        raise InputError("--fit needs --label, the column to learn.")

    from evenhand.learners.baselines import fit_on_half

    fitted, held_out = fit_on_half(fit, table, label, inputs, seed)
    return Subject(fitted, held_out, None, len(table) - len(held_out))
