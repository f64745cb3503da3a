"""`evenhand scan`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from evenhand.cli.shared import Jobs, Output, TimeLimit, names, option
from evenhand.cli.subject import Data, SubjectOptions
from evenhand.support.errors import InputError, first_line
from evenhand.support.files import read_text

_MOST_BYTES_OF_TERMS = 1_000_000
_THRESHOLD = "Decide at this score, or at the median, as verify does."


def command(
    data: Data,
    judged: SubjectOptions,
    output: Output,
    protected: Annotated[str, option("COLUMNS", "The columns that rules are made of.")] = "",
    favorable: Annotated[
        str | None, option("VALUE", "The decision to count. Needed with over two classes.")
    ] = None,
    threshold: Annotated[str | None, option("SCORE", _THRESHOLD)] = None,
    favorable_label: Annotated[
        str | None, option("VALUE", "The value of --label that goes with --favorable.")
    ] = None,
    min_support: Annotated[
        float, option("SHARE", "The least share of the rows in a subgroup.")
    ] = 0.05,
    bins: Annotated[int, option("N", "The most bins for a numeric column.")] = 10,
    categorical: Annotated[
        str, option("COLUMNS", "Protected columns whose numbers are codes.")
    ] = "",
    max_rules: Annotated[int | None, option("N", "The most rules in a rule set.")] = None,
    text: Annotated[
        str | None, option("COLUMN", "Scan the identity terms in these texts instead.")
    ] = None,
    terms: Annotated[
        Path | None, option("FILE", 'Your own terms, as TOML: religion = ["sikh", "jain"].')
    ] = None,
    confidence: Annotated[float, option("SHARE", "For all intervals together.")] = 0.95,
    census: Annotated[
        bool,
        typer.Option("--census", help="The rows are everyone: every gap on them counts."),
    ] = False,
    max_findings: Annotated[int, option("N", "The most findings for each rate.")] = 10,
    sample: Annotated[
        bool, typer.Option("--sample", help="Also measure on perturbed rows or replaced terms.")
    ] = False,
    margin: Annotated[float, option("SHARE", "Sample until the margin is this small.")] = 0.05,
    effort: Annotated[float, option("TIMES", "More work for proof in a large search.")] = 1,
    time_limit: TimeLimit = None,
    jobs: Jobs = None,
) -> None:
    """Which subgroups does this black box treat differently?"""
    own_terms = None if terms is None else _read_terms(terms)
    subject = judged.load(data)

    from evenhand.api.scan import scan

    report = scan(
        subject.model,
        subject.table,
        names(protected),
        label=judged.label,
        favorable=favorable,
        threshold=cast("Any", threshold),  # The library reads the text.
        favorable_label=favorable_label,
        features=subject.features,
        min_support=min_support,
        bins=bins,
        categorical=names(categorical),
        max_rules=max_rules,
        text=text,
        terms=own_terms,
        confidence=None if census else confidence,
        max_findings=max_findings,
        sample=sample,
        margin=margin,
        effort=effort,
        time_limit=time_limit,
        n_jobs=jobs,
        random_state=judged.seed,
    )
    subject.announce()
    output.finish(report)


def _read_terms(path: Path) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES_OF_TERMS)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--terms: cannot read {path}: {first_line(error)}") from error
