"""`evenhand individual`."""

from typing import Annotated, Any

from evenhand.cli import shared, subject
from evenhand.cli.shared import flag, option

_TOLERANCE = "How far twins may differ in other columns, such as age=2,income=1%."
_THRESHOLD = "Decide --favorable where its probability is at least this."


def command(
    *,
    data: subject.Data,
    protected: Annotated[str, option("COLUMNS", "The columns in which twins differ freely.")] = "",
    tolerance: Annotated[str, option("COLUMN=AMOUNT", _TOLERANCE)] = "",
    options: subject.SubjectOptions,
    favorable: Annotated[str | None, option("VALUE", "The good outcome, for --threshold.")] = None,
    threshold: Annotated[float | None, option("PROBABILITY", _THRESHOLD)] = None,
    no_shares: Annotated[bool, flag("--no-shares", "Give the verdict alone.")] = False,
    bins: subject.Bins = "",
    population: subject.Population = "network",
    confidence: Annotated[float, option("LEVEL", "For all shares together.")] = 0.95,
    time_limit: shared.TimeLimit = 60,
    jobs: shared.Jobs = None,
    output: shared.Output,
) -> None:
    """Would other protected values change anyone's decision?

    Proves that no twins within the table's ranges get different decisions, or shows two that do.
    Give the model with --model, --fit or --rules.
    """
    import evenhand as eh

    judged = options.load(data)
    kind: Any = population
    report = eh.verify_individual(
        judged.model,
        judged.table,
        protected=shared.names(protected),
        tolerance=shared.pairs("--tolerance", tolerance),
        favorable=favorable,
        threshold=threshold,
        features=judged.features,
        shares=not no_shares,
        bins=subject.cuts(bins),
        population=kind,
        confidence=confidence,
        time_limit=time_limit,
        n_jobs=jobs,
    )
    judged.announce()
    output.finish(report)
