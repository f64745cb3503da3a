"""`evenhand verify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli import shared, subject
from evenhand.cli.shared import flag, option
from evenhand.support.errors import InputError

_FOR_PROGRAMS = {
    "data",
    "min_ratio",
    "max_difference",
    "max_width",
    "time_limit",
    *shared.OUTPUT_OPTIONS,
}
_DATA = "The table, with one row a person; or a .fr program. A declared --population needs none."
_POPULATION = "What proofs are about: network, independent, rows, or a .json or .toml file."
_MISSING_GROUPS = "For people of unknown group: bound every way they could fall, or ignore them."
_ID = "It names people: those who are in --train are left out."
_THRESHOLD = (
    "Decide at this score, or at the median. For a column of scores, --favorable is high (at least "
    "the number, or above the median) or low (below it). For a model, it is the class whose "
    "probability is the score."
)


def command(
    *,
    context: typer.Context,
    data: Annotated[Path | None, typer.Argument(metavar="DATA", help=_DATA)] = None,
    protected: Annotated[str | None, option("COLUMNS", "The columns that make the groups.")] = None,
    favorable: subject.Favorable = None,
    options: subject.SubjectOptions,
    threshold: Annotated[str | None, option("SCORE", _THRESHOLD)] = None,
    favorable_label: Annotated[
        str | None, option("VALUE", "The good value of --label, if it is not --favorable.")
    ] = None,
    weights: Annotated[str | None, option("COLUMN", "Count each row by this weight.")] = None,
    min_ratio: Annotated[float, option("RATIO", "The least lowest / highest rate.")] = 0.8,
    max_difference: Annotated[
        float | None, option("GAP", "The most highest - lowest rate.")
    ] = None,
    max_odds_difference: Annotated[
        float | None, option("GAP", "The widest gap in true or false positive rates.")
    ] = None,
    max_opportunity_difference: Annotated[
        float | None, option("GAP", "The widest gap in true positive rates.")
    ] = None,
    max_predictive_difference: Annotated[
        float | None, option("GAP", "The widest gap in positive predictive values.")
    ] = None,
    reference: Annotated[str, option("COLUMN=VALUE", "Take ratios against this group.")] = "",
    bands: Annotated[str | None, option("RATIOS", "Sort the ratios into bands: 0.8,0.9.")] = None,
    bins: subject.Bins = "",
    unknown: Annotated[str, option("VALUES", "Protected values that count as missing.")] = "",
    missing_groups: Annotated[str, option("HOW", _MISSING_GROUPS)] = "bound",
    train: Annotated[Path | None, option("FILE", "The table that the model learned from.")] = None,
    id_column: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help=_ID)] = None,
    population: Annotated[str, option("KIND", _POPULATION)] = "network",
    assume_population: Annotated[
        bool, flag("--assume-population", "Take a learned --population as declared.")
    ] = False,
    structure: Annotated[str, option("EDGES", "The network's edges: income=age:work.")] = "",
    confidence: Annotated[float, option("LEVEL", "For all groups together.")] = 0.95,
    census: Annotated[bool, flag("--census", "The rows are everyone: exact rates decide.")] = False,
    min_group_size: Annotated[int, option("ROWS", "Show smaller groups, but leave them out.")] = 0,
    min_group_share: Annotated[float, option("SHARE", "The same, by share: 0.02 for 2%.")] = 0,
    groups: Annotated[str, option("HOW", "list them, search for the extremes, or auto.")] = "auto",
    explain: Annotated[bool, flag("--explain", "Show which columns carry the disparity.")] = False,
    max_width: Annotated[float | None, option("WIDTH", "Refine proved bounds this far.")] = None,
    solver: Annotated[str | None, option("PROGRAM", "Ask SharpSSAT or ssatABC instead.")] = None,
    export: Annotated[Path | None, option("FOLDER", "Write every query there as SDIMACS.")] = None,
    time_limit: shared.TimeLimit = None,
    jobs: shared.Jobs = None,
    output: shared.Output,
) -> None:
    """Does the model treat groups alike?

    Give the model with --model, --fit, --rules or --decision. A FairSquare program (.fr) holds
    its own population, groups and model.
    """
    import evenhand as eh

    common: dict[str, Any] = {
        "min_ratio": min_ratio,
        "max_difference": max_difference,
        "max_width": max_width,
        "time_limit": time_limit,
    }
    if data is not None and data.suffix.lower() == ".fr":
        _refuse_table_options(context)
        output.finish(eh.verify_program(data, **common))
    if data is None and not population.lower().endswith((".json", ".toml")):
        raise InputError(
            "Missing argument DATA: a table or a .fr program. Only a --population declared in a "
            ".json or .toml file needs none."
        )
    if protected is None:
        raise InputError("Missing option --protected, the columns that make the groups.")
    if train is not None and options.fit is not None:
        raise InputError("--train cannot be used with --fit, which holds out its own rows.")
    judged = options.load(data)
    edges = {
        child: text.split(":") for child, text in shared.pairs("--structure", structure).items()
    }
    unchecked: dict[str, Any] = {  # The library names what is wrong with these texts.
        "groups": groups,
        "missing_groups": missing_groups,
        "threshold": threshold,
        "bands": None if bands is None else shared.names(bands.replace(":", ",")),
    }
    report = eh.verify(
        judged.model,
        judged.table,
        protected=shared.names(protected),
        favorable=favorable,
        label=options.label,
        favorable_label=favorable_label,
        weights=weights,
        unknown=shared.names(unknown),
        features=judged.features,
        train=None if train is None else options.read_training(train, judged),
        id=id_column,
        population=population,
        assume_population=assume_population,
        structure=edges or None,
        max_odds_difference=max_odds_difference,
        max_opportunity_difference=max_opportunity_difference,
        max_predictive_difference=max_predictive_difference,
        reference=shared.pairs("--reference", reference),
        bins=subject.cuts(bins),
        confidence=None if census else confidence,
        min_group_size=min_group_size,
        min_group_share=min_group_share,
        explain=explain,
        solver=solver,
        export=export,
        n_jobs=jobs,
        random_state=options.seed,
        **unchecked,
        **common,
    )
    judged.announce()
    output.finish(report)


def _refuse_table_options(context: typer.Context) -> None:
    """An option that was typed is refused even if it has its default value."""
    typed = [
        each.opts[0]
        for each in context.command.params
        if each.name not in _FOR_PROGRAMS
        and (source := context.get_parameter_source(each.name or ""))
        and source.name == "COMMANDLINE"
    ]
    if typed:
        raise InputError(
            f"{', '.join(typed)} cannot be used with a .fr program, which holds its own "
            "population, groups and model."
        )
