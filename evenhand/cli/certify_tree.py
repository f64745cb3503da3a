"""`evenhand certify tree`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli import certify, shared
from evenhand.cli.shared import option
from evenhand.support.errors import require_choice, require_count

if TYPE_CHECKING:
    import pandas as pd


def command(
    question: certify.Question,
    output: shared.Output,
    max_depth: Annotated[
        int, typer.Option("--max-depth", "--depth", metavar="N", help="The depth of the tree.")
    ] = 2,
    criterion: Annotated[str, option("NAME", "gini or entropy.")] = "gini",
    min_samples_leaf: Annotated[int, option("N", "The fewest rows in a leaf.")] = 1,
    min_samples_split: Annotated[int, option("N", "The fewest rows in a node that is split.")] = 2,
    vary: certify.Vary = "",
    refute: certify.Refute = True,
    radius: certify.Radius = False,
) -> None:
    """Certify a decision tree against missing, flipped and fake training rows.

    Text columns are one-hot encoded, and gaps in numbers count as lower than any value seen.
    """
    require_count("--max-depth", max_depth, 1)
    require_choice("--criterion", criterion, ("gini", "entropy"))
    require_count("--min-samples-leaf", min_samples_leaf, 1)
    require_count("--min-samples-split", min_samples_split, 2)

    from sklearn.tree import DecisionTreeClassifier

    tree = DecisionTreeClassifier(
        criterion=criterion,
        max_depth=max_depth,
        min_samples_leaf=min_samples_leaf,
        min_samples_split=min_samples_split,
    )
    learner = _with_encoding(tree, question.inputs, question.testing)
    output.finish(question.ask(learner, vary=shared.names(vary), refute=refute, radius=radius))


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
