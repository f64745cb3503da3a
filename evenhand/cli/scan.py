"""`evenhand scan`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli.shared import Encoding, Features, Html, Jobs, Json, Seed, TimeLimit, finish, names
from evenhand.cli.subject import AllowPickle, Data, Decision, Fit, Label, ModelFile, load_subject
from evenhand.ir.errors import InputError, first_line


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def command(
    data: Data,
    protected: Annotated[str, _option("COLUMNS", "The columns that rules are made of.")] = "",
    model: ModelFile = None,
    fit: Fit = None,
    decision: Decision = None,
    label: Label = None,
    favorable: Annotated[
        str | None, _option("VALUE", "The decision to count. Needed with over two classes.")
    ] = None,
    min_support: Annotated[
        float, _option("SHARE", "The least share of the rows in a subgroup.")
    ] = 0.05,
    bins: Annotated[int, _option("N", "The most bins for a numeric column.")] = 10,
    categorical: Annotated[
        str, _option("COLUMNS", "Protected columns whose numbers are codes.")
    ] = "",
    max_rules: Annotated[int | None, _option("N", "The most rules in a rule set.")] = None,
    text: Annotated[
        str | None, _option("COLUMN", "Scan the identity terms in these texts instead.")
    ] = None,
    terms: Annotated[
        Path | None, _option("FILE", 'Your own terms, as TOML: religion = ["sikh", "jain"].')
    ] = None,
    confidence: Annotated[float, _option("SHARE", "For all intervals together.")] = 0.95,
    census: Annotated[
        bool,
        typer.Option("--census", help="The rows are everyone: every gap on them counts."),
    ] = False,
    max_findings: Annotated[int, _option("N", "The most findings for each rate.")] = 10,
    sample: Annotated[
        bool, typer.Option("--sample", help="Also measure on perturbed rows or replaced terms.")
    ] = False,
    margin: Annotated[float, _option("SHARE", "Sample until the margin is this small.")] = 0.05,
    effort: Annotated[float, _option("TIMES", "More work for proof in a large search.")] = 1,
    features: Features = None,
    allow_pickle: AllowPickle = False,
    encoding: Encoding = "utf-8-sig",
    time_limit: TimeLimit = None,
    jobs: Jobs = None,
    seed: Seed = 0,
    as_json: Json = False,
    html: Html = None,
) -> None:
    """Which subgroups does this black box treat differently?"""
    own_terms = None if terms is None else _read_terms(terms)
    subject = load_subject(
        data,
        model=model,
        fit=fit,
        decision=decision,
        label=label,
        features=features,
        allow_pickle=allow_pickle,
        encoding=encoding,
        seed=seed,
    )

    from evenhand.api.scan import scan

    report = scan(
        subject.model,
        subject.table,
        names(protected),
        label=label,
        favorable=favorable,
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
        random_state=seed,
    )
    finish(report, as_json, html)


def _read_terms(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"--terms: cannot read {path}: {first_line(error)}") from error
