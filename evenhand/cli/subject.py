"""The thing that a command judges: a saved model, one fitted on the spot, rules or a column."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli.shared import Features, Seed, TableFormat, flag, names, option, pairs
from evenhand.support.errors import InputError
from evenhand.support.files import once

if TYPE_CHECKING:
    import pandas as pd

Data = Annotated[Path, typer.Argument(metavar="DATA", help="The table, with one row a person.")]
Favorable = Annotated[str | None, option("VALUE", "The good outcome.  [required]")]
Bins = Annotated[str, option("COLUMN=CUTS", "Group a numeric column: age=25:40:60.")]
Population = Annotated[str, option("KIND", "What proofs are about: network, independent or rows.")]
AllowPickle = Annotated[
    bool, flag("--allow-pickle", "Load a pickle or joblib model file. That runs any code in it.")
]

_MODEL = "A fitted model, saved with skops or by XGBoost or LightGBM."
_CLASSES = "Names for the classes 0, 1, ... of an XGBoost or LightGBM file."
_FIT = (
    "Train a tree, forest, boosting, logistic, svm, sgd, ridge, rules or mlp model on half of the "
    "rows, and judge it on the rest. Needs --label."
)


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


@dataclass(frozen=True, kw_only=True)
class SubjectOptions(TableFormat):
    model: Annotated[Path | None, option("FILE", _MODEL)] = None
    classes: Annotated[str | None, option("NAMES", _CLASSES)] = None
    fit: Annotated[str | None, option("KIND", _FIT)] = None
    decision: Annotated[str | None, option("COLUMN", "A column of decisions already made.")] = None
    rules: Annotated[
        str | None, option("CONDITION", "Decide true where this holds: 'age > 30'.")
    ] = None
    label: Annotated[str | None, option("COLUMN", "The true outcomes.")] = None
    features: Features = None
    allow_pickle: AllowPickle = False
    seed: Seed = 0

    @once
    def load(self, data: Path | None) -> Subject:
        if [self.model, self.fit, self.decision, self.rules].count(None) != 3:
            raise InputError("Give exactly one option of --model, --fit, --rules and --decision.")
        if data is None and self.model is None and self.rules is None:
            raise InputError("--fit and --decision need DATA.")
        if self.classes is not None and self.model is None:
            raise InputError("--classes goes with --model.")

        import pandas as pd

        import evenhand as eh
        from evenhand.readers.estimators.spelling import spelled_for
        from evenhand.readers.tables.names import as_named, renamed

        table = pd.DataFrame() if data is None else self.read(data)
        inputs = None if self.features is None else names(self.features)
        if self.model is not None:
            classes = None if self.classes is None else tuple(names(self.classes))
            loaded = eh.load_model(self.model, allow_pickle=self.allow_pickle, classes=classes)
            return Subject(loaded, spelled_for([loaded], table, inputs), inputs)
        if self.rules is not None:
            rules = eh.Rules(self.rules)
            return Subject(rules, renamed(table, rules.columns_), None)
        if self.fit is None:
            return Subject(self.decision, table, None)
        if self.label is None:
            raise InputError("--fit needs --label, the column to learn.")

        from evenhand.learners.baselines import fit_on_half

        label, inputs = as_named(table, self.label, inputs)
        fitted, held_out = fit_on_half(self.fit, table, label, inputs, self.seed)
        return Subject(fitted, held_out, None, len(table) - len(held_out))

    def read_training(self, path: Path, judged: Subject) -> "pd.DataFrame":
        """The model's training table, read and spelled as the judged table is."""
        from evenhand.readers.estimators.spelling import spelled_for
        from evenhand.readers.tables.names import renamed

        table = renamed(self.read(path), judged.table.columns)
        return table if self.model is None else spelled_for([judged.model], table, judged.features)


def cuts(bins: str) -> dict[str, Any]:
    """The library checks the numbers, and names what is wrong with them."""
    return {
        name: text if text == "each" else text.split(":")
        for name, text in pairs("--bins", bins).items()
    }
