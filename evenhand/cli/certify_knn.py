"""`evenhand certify knn`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli import certify, shared
from evenhand.cli.shared import flag, option
from evenhand.support.errors import InputError, require_count

if TYPE_CHECKING:
    import pandas as pd


class Metric(StrEnum):
    EUCLIDEAN = "euclidean"
    MANHATTAN = "manhattan"


class Scaler(StrEnum):
    STANDARD = "standard"
    MINMAX = "minmax"
    ROBUST = "robust"
    NONE = "none"


class Scoring(StrEnum):
    ACCURACY = "accuracy"
    BALANCED_ACCURACY = "balanced_accuracy"


def command(
    question: certify.Question,
    output: shared.Output,
    vary: certify.Vary = "",
    tolerance: Annotated[
        str, option("AMOUNTS", "How far columns may move, such as age=2,income=1%.")
    ] = "",
    neighbors: Annotated[
        str,
        typer.Option(
            "--neighbors", "-k", metavar="K", help="K, or several to cross-validate: 5,9,15."
        ),
    ] = "5",
    metric: Annotated[Metric, option("NAME", "euclidean or manhattan.")] = Metric.EUCLIDEAN,
    scaler: Annotated[
        Scaler, option("NAME", "For columns of numbers: standard, minmax, robust or none.")
    ] = Scaler.STANDARD,
    folds: Annotated[int, option("N", "Folds for choosing K.")] = 5,
    stratified: Annotated[
        bool, flag("--stratified/--no-stratified", "Balance the classes over the folds.")
    ] = True,
    scoring: Annotated[
        Scoring, option("NAME", "What the best K maximizes: accuracy or balanced_accuracy.")
    ] = Scoring.ACCURACY,
    refute: certify.Refute = True,
    radius: certify.Radius = False,
) -> None:
    """Certify the predictions of a nearest-neighbor classifier."""
    from sklearn.model_selection import GridSearchCV, KFold

    ks = _whole_numbers(neighbors)
    require_count("--folds", folds, least=2)
    learner = _pipeline(question.inputs, ks[0], metric, scaler)
    if len(ks) > 1:
        grid, cv = {"classify__n_neighbors": ks}, folds if stratified else KFold(folds)
        learner = GridSearchCV(learner, grid, cv=cv, scoring=scoring.value)
    moves = {"vary": shared.names(vary), "tolerance": shared.pairs("--tolerance", tolerance)}
    output.finish(question.ask(learner, **moves, refute=refute, radius=radius))


def _whole_numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"--neighbors takes whole numbers such as 5,9,15, not {text!r}.") from None


def _pipeline(inputs: "pd.DataFrame", k: int, metric: Metric, scaler: Scaler) -> Any:
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

    from evenhand.learners.baselines import with_preparation

    scalers = {
        Scaler.STANDARD: StandardScaler(),
        Scaler.MINMAX: MinMaxScaler(),
        Scaler.ROBUST: RobustScaler(),
        Scaler.NONE: "passthrough",
    }
    pipeline = with_preparation(KNeighborsClassifier(k, metric=metric.value), inputs)
    return pipeline.set_params(prepare__numbers__standardscaler=scalers[scaler])
