"""`evenhand certify bagflip`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli import certify, shared
from evenhand.ir.errors import InputError, require_choice

if TYPE_CHECKING:
    import pandas as pd


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def command(
    train: certify.Train,
    test: certify.Test,
    label: certify.Label,
    bias: certify.Bias = None,
    base: Annotated[
        str, _option("KIND", "Each model: tree, logistic, svm, sgd, ridge or mlp.")
    ] = "tree",
    partitions: Annotated[
        int | None, _option("N", "Use N disjoint parts in place of BagFlip; covers miss and fake.")
    ] = None,
    models: Annotated[int | None, _option("N", "How many models vote.  [default: 1000]")] = None,
    bag_size: Annotated[int | None, _option("N", "Rows for each model.  [default: 100]")] = None,
    keep: Annotated[
        float | None, _option("SHARE", "The share of values left without noise.  [default: 0.8]")
    ] = None,
    smooth: Annotated[
        str | None, _option("WHAT", "features, labels or both.  [default: features]")
    ] = None,
    bins: Annotated[
        str | None, _option("LIST", "Thresholds: 'age=30:50,hours=40', or '128' for all numbers.")
    ] = None,
    categories: Annotated[
        str | None, _option("LIST", "Possible values: 'sex=F:M', or '0:1:2' for all columns.")
    ] = None,
    classes: Annotated[str | None, _option("LIST", "Possible labels, such as 'no:yes'.")] = None,
    confidence: Annotated[float, _option("SHARE", "For all certificates together.")] = 0.95,
    checkpoint: Annotated[
        Path | None, _option("FOLDER", "Keep the votes there, and resume from them.")
    ] = None,
    features: shared.Features = None,
    protected: certify.Protected = "",
    require: certify.Require = None,
    time_limit: shared.TimeLimit = None,
    jobs: shared.Jobs = None,
    seed: shared.Seed = 0,
    encoding: shared.Encoding = "utf-8-sig",
    as_json: shared.Json = False,
    html: shared.Html = None,
) -> None:
    """Certify a vote among many models against poisoned rows and backdoors."""
    import evenhand as eh
    from evenhand.ir.schema import require_columns

    training, testing = (eh.read_table(path, encoding=encoding) for path in (train, test))
    require_columns(training, label, "label", "the training table")
    others = [name for name in training.columns if name != label]
    inputs = others if features is None else shared.names(features)
    require_columns(training, inputs, "features", "the training table")
    estimator = _estimator(base, training[inputs], seed)
    smoothing = {
        "n_estimators": models,
        "bag_size": bag_size,
        "keep": keep,
        "smooth": smooth,
        "bins": _lists("--bins", bins),
        "categories": _lists("--categories", categories),
        "classes": None if classes is None else _labels(classes, training[label]),
    }
    given: dict[str, Any] = {name: value for name, value in smoothing.items() if value is not None}
    learner: Any = eh.BagFlip(estimator, checkpoint=checkpoint, **given)
    if partitions is not None:
        if given:
            option = next(iter(given)).replace("n_estimators", "models").replace("_", "-")
            raise InputError(f"--{option} is a setting of BagFlip, which --partitions replaces.")
        learner = eh.PartitionEnsemble(estimator, partitions, checkpoint=checkpoint)
    report = eh.certify(
        learner.set_params(random_state=seed),
        training,
        testing,
        label=label,
        bias=bias,
        features=inputs,
        protected=shared.names(protected),
        require=require,
        confidence=confidence,
        time_limit=time_limit,
        n_jobs=jobs,
        random_state=seed,
    )
    shared.finish(report, as_json, html)


def _estimator(kind: str, inputs: "pd.DataFrame", seed: int) -> Any:
    from evenhand.ir.schema import is_numeric
    from evenhand.learners.baselines import KINDS, with_preparation

    require_choice("--base", kind, KINDS)
    classifier = KINDS[kind](seed)
    # A tree needs neither scaling nor imputing, which would take most of the time.
    if kind == "tree" and all(is_numeric(cells) for _, cells in inputs.items()):
        return classifier
    return with_preparation(classifier, inputs)


def _lists(option: str, text: str | None) -> list[str] | dict[str, list[str]] | None:
    """`a:b` for all columns, or `column=a:b,column=c:d`."""
    if text is None:
        return None
    if "=" not in text:
        return _items(text)
    return {name: _items(items) for name, items in shared.pairs(option, text).items()}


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
