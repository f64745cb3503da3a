"""What every `evenhand certify` command takes, and does with it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli.shared import Features, Jobs, Seed, TableFormat, TimeLimit, flag, names, option

if TYPE_CHECKING:
    import pandas as pd

    from evenhand.reports.report import Report

Vary = Annotated[str, option("COLUMNS", "These may take any value seen in TRAIN.")]
Refute = Annotated[
    bool, flag("--refute/--no-refute", "Search for a witness for each uncertified row.")
]
Radius = Annotated[bool, flag("--radius", "Find each row's largest certified budget.")]


@dataclass(frozen=True, kw_only=True)
class Question(TableFormat):
    train: Annotated[Path, typer.Argument(metavar="TRAIN", help="The training table.")]
    test: Annotated[Path, typer.Argument(metavar="TEST", help="The rows whose predictions matter.")]
    label: Annotated[str, option("COLUMN", "The column to learn.")]
    bias: Annotated[
        str | None, option("TERMS", "How the true training set may differ: 'flip(1%)'.")
    ] = None
    features: Features = None
    protected: Annotated[str, option("COLUMNS", "Split the results by these columns of TEST.")] = ""
    require: Annotated[
        float | None, option("SHARE", "Exit with 0 only if this share is certified.")
    ] = None
    curve: Annotated[str, option("BUDGETS", "Also decide at these, such as 5,0.5%,1%.")] = ""
    time_limit: TimeLimit = None
    jobs: Jobs = None
    seed: Seed = 0

    @cached_property
    def training(self) -> "pd.DataFrame":
        return self.read(self.train)

    @cached_property
    def testing(self) -> "pd.DataFrame":
        from evenhand.readers.tables.names import renamed

        return renamed(self.read(self.test), self.training.columns)

    @cached_property
    def inputs(self) -> "pd.DataFrame":
        """The training table's features."""
        from evenhand.ir.schema import require_columns
        from evenhand.learners.baselines import require_clean
        from evenhand.readers.tables.names import as_named

        table, where = self.training, "the training table"
        label, features = as_named(table, self.label, names(self.features or ""))
        require_columns(table, label, "label", where)
        # The order of a file's columns must not change the model.
        inputs = table.drop(columns=label).sort_index(axis=1, key=lambda own: own.str.lower())
        if self.features is not None:
            inputs = table[require_columns(table, features, "features", where)]
        require_clean(inputs)
        return inputs

    def ask(self, learner: Any, **options: Any) -> "Report":
        import evenhand as eh

        return eh.certify(
            learner,
            self.training,
            self.testing,
            label=self.label,
            bias=self.bias,
            features=list(self.inputs),
            protected=names(self.protected),
            require=self.require,
            curve=names(self.curve),
            time_limit=self.time_limit,
            n_jobs=self.jobs,
            random_state=self.seed,
            **options,
        )
