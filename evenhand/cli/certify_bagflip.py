"""`evenhand certify bagflip`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from evenhand.cli import certify, shared
from evenhand.cli.shared import option
from evenhand.support.errors import InputError, require_choice

if TYPE_CHECKING:
    import pandas as pd


def command(
    question: certify.Question,
    output: shared.Output,
    base: Annotated[
        str, option("KIND", "Each model: tree, forest, boosting, logistic, svm, sgd, ridge or mlp.")
    ] = "tree",
    partitions: Annotated[
        int | None, option("N", "Use N disjoint parts in place of BagFlip; covers miss and fake.")
    ] = None,
    models: Annotated[int | None, option("N", "How many models vote.  [default: 1000]")] = None,
    bag_size: Annotated[int | None, option("N", "Rows for each model.  [default: 100]")] = None,
    keep: Annotated[
        float | None, option("SHARE", "The share of values left without noise.  [default: 0.8]")
    ] = None,
    smooth: Annotated[
        str | None, option("WHAT", "features, labels or both.  [default: features]")
    ] = None,
    bins: Annotated[
        str | None, option("LIST", "Thresholds: 'age=30:50,hours=40', or '128' for all numbers.")
    ] = None,
    categories: Annotated[
        str | None, option("LIST", "Possible values: 'sex=F:M', or '0:1:2' for all columns.")
    ] = None,
    classes: Annotated[str | None, option("LIST", "Possible labels, such as 'no:yes'.")] = None,
    confidence: Annotated[float, option("SHARE", "For all certificates together.")] = 0.95,
    checkpoint: Annotated[
        Path | None, option("FOLDER", "Keep the votes there, and resume from them.")
    ] = None,
) -> None:
    """Certify a vote among many models against poisoned rows and backdoors."""
    import evenhand as eh
    from evenhand.readers.tables.names import as_named

    estimator = _estimator(base, question.inputs, question.seed)
    (label,) = as_named(question.training, question.label)
    smoothing = {
        "n_estimators": models,
        "bag_size": bag_size,
        "keep": keep,
        "smooth": smooth,
        "bins": _lists("--bins", bins),
        "categories": _lists("--categories", categories),
        "classes": None if classes is None else _labels(classes, question.training[label]),
    }
    given: dict[str, Any] = {name: value for name, value in smoothing.items() if value is not None}
    learner: Any = eh.BagFlip(estimator, checkpoint=checkpoint, **given)
    if partitions is not None:
        if given:
            setting = next(iter(given)).replace("n_estimators", "models").replace("_", "-")
            raise InputError(f"--{setting} is a setting of BagFlip, which --partitions replaces.")
        learner = eh.PartitionEnsemble(estimator, partitions, checkpoint=checkpoint)
    output.finish(question.ask(learner, confidence=confidence))


def _estimator(kind: str, inputs: "pd.DataFrame", seed: int) -> Any:
    from evenhand.ir.schema import is_numeric
    from evenhand.learners.baselines import KINDS, with_preparation

    require_choice("--base", kind, KINDS)
    classifier = KINDS[kind](seed)
    # A tree needs neither scaling nor imputing, which would take most of the time.
    all_numbers = all(is_numeric(cells) for _, cells in inputs.items())
    if kind == "rules" or (kind == "tree" and all_numbers):
        return classifier
    return with_preparation(classifier, inputs)


def _lists(name: str, text: str | None) -> list[str] | dict[str, list[str]] | None:
    """`a:b` for all columns, or `column=a:b,column=c:d`."""
    if text is None:
        return None
    if "=" not in text:
        return _items(text)
    return {column: _items(items) for column, items in shared.pairs(name, text).items()}


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(":")]


def _labels(text: str, labels: "pd.Series") -> list[Any]:
    """Typed labels, as the table spells them."""
    from evenhand.ir.schema import find_value, is_numeric

    seen, classes = labels.dropna().unique().tolist(), []
    for item in _items(text):
        if (position := find_value(item, seen)) is not None:
            classes.append(seen[position])
        elif not is_numeric(labels):
            classes.append(item)
        elif item.removeprefix("-").isdecimal():
            classes.append(int(item))
        else:
            raise InputError(f"--classes: the labels are whole numbers, and {item!r} is not.")
    return classes
