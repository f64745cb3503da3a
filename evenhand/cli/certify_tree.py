"""`evenhand certify tree`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli import certify, shared
from evenhand.ir.errors import require_choice, require_count

if TYPE_CHECKING:
    import pandas as pd


def command(
    train: certify.Train,
    test: certify.Test,
    label: certify.Label,
    bias: certify.Bias = None,
    max_depth: Annotated[
        int, typer.Option("--max-depth", "--depth", metavar="N", help="The depth of the tree.")
    ] = 2,
    criterion: Annotated[str, typer.Option(metavar="NAME", help="gini or entropy.")] = "gini",
    min_samples_leaf: Annotated[
        int, typer.Option(metavar="N", help="The fewest rows in a leaf.")
    ] = 1,
    min_samples_split: Annotated[
        int, typer.Option(metavar="N", help="The fewest rows in a node that is split.")
    ] = 2,
    features: shared.Features = None,
    protected: certify.Protected = "",
    vary: Annotated[
        str, typer.Option(metavar="COLUMNS", help="Let these take any value seen in training.")
    ] = "",
    require: certify.Require = None,
    refute: certify.Refute = True,
    radius: certify.Radius = False,
    time_limit: shared.TimeLimit = None,
    jobs: shared.Jobs = None,
    seed: shared.Seed = 0,
    encoding: shared.Encoding = "utf-8-sig",
    as_json: shared.Json = False,
    html: shared.Html = None,
) -> None:
    """Certify a decision tree against missing, flipped and fake training rows.

    Text columns are one-hot encoded, and gaps in numbers count as lower than any value seen.
    """
    require_count("--max-depth", max_depth, 1)
    require_choice("--criterion", criterion, ("gini", "entropy"))
    require_count("--min-samples-leaf", min_samples_leaf, 1)
    require_count("--min-samples-split", min_samples_split, 2)

    from sklearn.tree import DecisionTreeClassifier

    from evenhand.api import certify as api
    from evenhand.ir.schema import require_columns
    from evenhand.readers.tables import read_table

    train_table, test_table = (read_table(path, encoding=encoding) for path in (train, test))
    inputs = [name for name in train_table.columns if name != label]
    if features is not None:
        inputs = require_columns(train_table, shared.names(features), "features", "TRAIN")
    tree = DecisionTreeClassifier(
        criterion=criterion,
        max_depth=max_depth,
        min_samples_leaf=min_samples_leaf,
        min_samples_split=min_samples_split,
    )
    report = api.certify(
        _with_encoding(tree, train_table[inputs], test_table),
        train_table,
        test_table,
        label=label,
        bias=bias,
        features=inputs,
        protected=shared.names(protected),
        vary=shared.names(vary),
        require=require,
        refute=refute,
        radius=radius,
        time_limit=time_limit,
        n_jobs=jobs,
        random_state=seed,
    )
    shared.finish(report, as_json, html)


def _with_encoding(tree: Any, inputs: "pd.DataFrame", test: "pd.DataFrame") -> Any:
    """Only steps whose refit is modelled, and none at all for a table of complete numbers."""
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    from evenhand.ir.schema import is_numeric

    texts = [name for name in inputs.columns if not is_numeric(inputs[name])]
    steps = [(OneHotEncoder(handle_unknown="ignore"), texts)] if texts else []
    for name, column in inputs.drop(columns=texts).items():
        if column.hasnans or (name in test.columns and test[name].hasnans):
            lowest = column.min() if column.count() else 0
            below = lowest - 1 - abs(lowest)
            fill = SimpleImputer(strategy="constant", fill_value=below, keep_empty_features=True)
            steps.append((fill, [name]))
    if not steps:
        return tree
    return make_pipeline(make_column_transformer(*steps, remainder="passthrough"), tree)
