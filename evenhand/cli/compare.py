"""`evenhand compare` and `evenhand check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli import shared, subject

Saved = Annotated[Path, typer.Argument(metavar="MODEL", help="A fitted model, saved with skops.")]


def compare(
    data: subject.Data,
    model: Saved,
    other: Annotated[Path, typer.Argument(metavar="OTHER", help="The model to compare it with.")],
    favorable: subject.Favorable = None,
    protected: Annotated[
        str, typer.Option(metavar="COLUMNS", help="Give the differing share of each group.")
    ] = "",
    features: shared.Features = None,
    bins: subject.Bins = "",
    population: subject.Population = "network",
    allow_pickle: subject.AllowPickle = False,
    encoding: shared.Encoding = "utf-8-sig",
    decimal: shared.Decimal = None,
    time_limit: shared.TimeLimit = 60,
    jobs: shared.Jobs = None,
    as_json: shared.Json = False,
    html: shared.Html = None,
) -> None:
    """Do two versions of a model decide alike?"""
    from evenhand.api.compare import compare
    from evenhand.readers.model_files import load_model
    from evenhand.readers.spelling import spelled_for
    from evenhand.readers.tables import read_table

    first, second = (load_model(path, allow_pickle=allow_pickle) for path in (model, other))
    inputs = None if features is None else shared.names(features)
    table = read_table(data, encoding=encoding, decimal=decimal)
    kind: Any = population
    report = compare(
        first,
        second,
        spelled_for([first, second], table, inputs),
        favorable=favorable,
        protected=shared.names(protected),
        features=inputs,
        bins=subject.cuts(bins),
        population=kind,
        time_limit=time_limit,
        n_jobs=jobs,
    )
    shared.finish(report, as_json, html)


def check(
    data: subject.Data,
    favorable: subject.Favorable = None,
    model: subject.ModelFile = None,
    fit: subject.Fit = None,
    rules: subject.RuleText = None,
    label: subject.Label = None,
    features: shared.Features = None,
    allow_pickle: subject.AllowPickle = False,
    encoding: shared.Encoding = "utf-8-sig",
    decimal: shared.Decimal = None,
    time_limit: shared.TimeLimit = 60,
    seed: shared.Seed = 0,
    as_json: shared.Json = False,
    html: shared.Html = None,
) -> None:
    """Does a model's formula say what the model does?"""
    judged = subject.load_subject(
        data,
        model=model,
        fit=fit,
        rules=rules,
        label=label,
        features=features,
        allow_pickle=allow_pickle,
        encoding=encoding,
        decimal=decimal,
        seed=seed,
    )
    from evenhand.api.compare import check_encoding

    report = check_encoding(
        judged.model,
        judged.table,
        favorable=favorable,
        features=judged.features,
        time_limit=time_limit,
    )
    shared.finish(report, as_json, html)
