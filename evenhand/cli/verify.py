"""`evenhand verify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli import shared, subject


def command(
    data: subject.Data,
    protected: Annotated[
        str, typer.Option(metavar="COLUMNS", help="The columns that make the groups: sex,race.")
    ],
    favorable: subject.Favorable = None,
    model: subject.ModelFile = None,
    fit: subject.Fit = None,
    decision: subject.Decision = None,
    rules: subject.RuleText = None,
    label: subject.Label = None,
    features: shared.Features = None,
    min_ratio: Annotated[
        float, typer.Option(metavar="RATIO", help="The least that lowest / highest rate may be.")
    ] = 0.8,
    max_difference: Annotated[
        float | None, typer.Option(metavar="GAP", help="The most that highest - lowest may be.")
    ] = None,
    max_odds_difference: Annotated[
        float | None,
        typer.Option(metavar="GAP", help="The widest gap allowed in true or false positive rates."),
    ] = None,
    reference: Annotated[
        str, typer.Option(metavar="COLUMN=VALUE", help="Take ratios against this control group.")
    ] = "",
    bins: subject.Bins = "",
    population: subject.Population = "network",
    confidence: Annotated[
        float, typer.Option(metavar="LEVEL", help="The confidence for all groups together.")
    ] = 0.95,
    census: Annotated[
        bool, typer.Option("--census", help="The rows are everyone: their exact rates decide.")
    ] = False,
    min_group_size: Annotated[
        int, typer.Option(metavar="ROWS", help="Show smaller groups, but leave them out.")
    ] = 0,
    max_width: Annotated[
        float | None, typer.Option(metavar="WIDTH", help="Refine proved bounds to this width.")
    ] = None,
    groups: Annotated[
        str, typer.Option(metavar="HOW", help="list each group, search for the extremes, or auto.")
    ] = "auto",
    solver: Annotated[
        str | None, typer.Option(metavar="PROGRAM", help="Ask SharpSSAT or ssatABC instead.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write every query there as SDIMACS.")
    ] = None,
    allow_pickle: subject.AllowPickle = False,
    encoding: shared.Encoding = "utf-8-sig",
    decimal: shared.Decimal = None,
    time_limit: shared.TimeLimit = None,
    jobs: shared.Jobs = None,
    seed: shared.Seed = 0,
    as_json: shared.Json = False,
    html: shared.Html = None,
) -> None:
    """Does the model treat groups alike?

    Give the model with --model, --fit, --rules or --decision.
    """
    judged = subject.load_subject(
        data,
        model=model,
        fit=fit,
        decision=decision,
        rules=rules,
        label=label,
        features=features,
        allow_pickle=allow_pickle,
        encoding=encoding,
        decimal=decimal,
        seed=seed,
    )
    from evenhand.api.verify import verify

    # The library checks these and names what is wrong with them.
    choices: Any = {"population": population, "groups": groups}
    report = verify(
        judged.model,
        judged.table,
        protected=shared.names(protected),
        favorable=favorable,
        label=label,
        features=judged.features,
        min_ratio=min_ratio,
        max_difference=max_difference,
        max_odds_difference=max_odds_difference,
        reference=shared.pairs("--reference", reference),
        bins=subject.cuts(bins),
        confidence=None if census else confidence,
        min_group_size=min_group_size,
        max_width=max_width,
        time_limit=time_limit,
        n_jobs=jobs,
        solver=solver,
        export=export,
        **choices,
    )
    judged.announce()
    shared.finish(report, as_json, html)
