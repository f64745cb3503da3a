"""`evenhand verify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli import shared, subject
from evenhand.ir.errors import InputError

_FOR_PROGRAMS = {
    "data",
    "min_ratio",
    "max_difference",
    "max_width",
    "time_limit",
    "as_json",
    "html",
}


def command(
    context: typer.Context,
    data: Annotated[
        Path | None,
        typer.Argument(
            metavar="DATA",
            help="The table, with one row a person; or a .fr program. A declared --population "
            "needs no table.",
        ),
    ] = None,
    protected: Annotated[
        str | None,
        typer.Option(metavar="COLUMNS", help="The columns that make the groups: sex,race."),
    ] = None,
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
    explain: Annotated[
        bool, typer.Option("--explain", help="Show which columns carry the disparity.")
    ] = False,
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

    Give the model with --model, --fit, --rules or --decision. A FairSquare program (.fr) holds
    its own population, groups and model.
    """
    if data is not None and data.suffix.lower() == ".fr":
        _refuse_table_options(context)
        from evenhand.api.programs import verify_program

        proved = verify_program(
            data,
            min_ratio=min_ratio,
            max_difference=max_difference,
            max_width=max_width,
            time_limit=time_limit,
        )
        shared.finish(proved, as_json, html)
    if data is None and not population.lower().endswith((".json", ".toml")):
        raise InputError(
            "Missing argument DATA: a table or a .fr program. Only a --population declared in a "
            ".json or .toml file needs none."
        )
    if protected is None:
        raise InputError("Missing option --protected, the columns that make the groups.")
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
    if explain:
        choices["explain"] = True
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


def _refuse_table_options(context: typer.Context) -> None:
    """An option that was typed is refused even if it has its default value."""
    typed = [
        option.opts[0]
        for option in context.command.params
        if option.name not in _FOR_PROGRAMS
        and (source := context.get_parameter_source(option.name or ""))
        and source.name == "COMMANDLINE"
    ]
    if typed:
        raise InputError(
            f"{', '.join(typed)} cannot be used with a .fr program, which holds its own "
            "population, groups and model."
        )
