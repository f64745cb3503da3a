"""`evenhand compare` and `evenhand check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli import shared, subject


def compare(
    data: subject.Data,
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model, saved with skops.")],
    other: Annotated[Path, typer.Argument(metavar="OTHER", help="The model to compare it with.")],
    table_format: shared.TableFormat,
    output: shared.Output,
    favorable: subject.Favorable = None,
    protected: Annotated[str, shared.option("COLUMNS", "Give each group's differing share.")] = "",
    features: shared.Features = None,
    bins: subject.Bins = "",
    population: subject.Population = "network",
    confidence: Annotated[float, shared.option("LEVEL", "For all groups together.")] = 0.95,
    allow_pickle: subject.AllowPickle = False,
    time_limit: shared.TimeLimit = 60,
    jobs: shared.Jobs = None,
) -> None:
    """Do two versions of a model decide alike?"""
    import evenhand as eh
    from evenhand.readers.estimators.spelling import spelled_for

    first, second = (eh.load_model(path, allow_pickle=allow_pickle) for path in (model, other))
    inputs = None if features is None else shared.names(features)
    kind: Any = population
    report = eh.compare(
        first,
        second,
        spelled_for([first, second], table_format.read(data), inputs),
        favorable=favorable,
        protected=shared.names(protected),
        features=inputs,
        bins=subject.cuts(bins),
        population=kind,
        confidence=confidence,
        time_limit=time_limit,
        n_jobs=jobs,
    )
    output.finish(report)


def check(
    data: subject.Data,
    options: subject.SubjectOptions,
    output: shared.Output,
    favorable: subject.Favorable = None,
    time_limit: shared.TimeLimit = 60,
) -> None:
    """Does a model's formula say what the model does?"""
    import evenhand as eh

    judged = options.load(data)
    report = eh.check_encoding(
        judged.model,
        judged.table,
        favorable=favorable,
        features=judged.features,
        time_limit=time_limit,
    )
    output.finish(report)
