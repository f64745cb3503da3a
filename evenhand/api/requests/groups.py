"""The requests about the rates of groups."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from evenhand.api import options as shared
from evenhand.api.options import (
    COLUMN,
    COLUMNS,
    COUNT,
    FILE,
    FLAG,
    NUMBER,
    PAIRS,
    TEXT,
    VALUE,
    VALUES,
    Option,
    Request,
    at_least,
    names,
    one_of,
    override,
    pairs,
    share,
)

if TYPE_CHECKING:
    from evenhand.ir.declared import DeclaredPopulation
    from evenhand.ir.population import LearnedPopulation
    from evenhand.readers.tables.sources import TableSource
    from evenhand.reports.report import Report


def is_population_file(value: object) -> bool:
    return isinstance(value, str | Path) and str(value).lower().endswith((".json", ".toml"))


def _edges(option: str, text: str) -> dict[str, list[str]] | None:
    return {child: parents.split(":") for child, parents in pairs(option, text).items()} or None


def _numbers(_: str, text: str) -> list[str]:
    return names(text.replace(":", ","))


@dataclass(frozen=True, eq=False)
class VerifyRequest(shared.MetricLimits):
    """Compare how often each group gets the favorable decision.

    Trees, linear models, ensembles and small networks get a proof; the rest are judged on the rows
    alone, which the model must not have been trained on. `favorable` is required, and `label` adds
    the error rates. A limit of None is dropped.
    """

    model: shared.ModelOrColumn
    data: Annotated["TableSource | None", shared.DATA] = None
    _: KW_ONLY
    protected: shared.Protected
    favorable: Annotated[
        shared.Favorable,
        override(
            help='The good outcome, or several. For scores, the good side: "high" or "low".',
            form=VALUE("VALUES", wanted=VALUES.wanted, fits=VALUES.fits),
        ),
    ] = None
    threshold: Annotated[
        float | Literal["median", "all"] | None,
        replace(shared.THRESHOLD, help=f'{shared.THRESHOLD.help} "all" judges every cut-off.'),
    ] = None
    top: Annotated[
        str | float | None,
        Option(
            'In place of `threshold`: the share with the best scores, such as "10%", is favorable. '
            "It is taken within each stratum, and includes all who tie at the cut.",
            VALUE("SHARE"),
        ),
    ] = None
    max_mean_difference: Annotated[
        float | None,
        Option(
            'With `threshold="all"`: require that the groups\' means differ by at most this.',
            NUMBER("AMOUNT"),
        ),
    ] = None
    amount_range: Annotated[
        Sequence[float] | None,
        Option(
            "The least and the most that an amount can be. A sample's means need it for a verdict.",
            VALUES("LOW:HIGH", parse=_numbers),
        ),
    ] = None
    within: Annotated[
        Sequence[str],
        Option(
            "Compare groups only inside the strata that these columns make. `bins` cuts numbers, "
            'and dates by "year", "quarter", "month", "week" or "day".',
            COLUMNS,
        ),
    ] = ()
    pooled: Annotated[
        bool, Option("Judge the standardized rates alone, and not every stratum.", FLAG)
    ] = False
    cluster: Annotated[
        str | None, Option("Rows that share a value of this column are not independent.", COLUMN)
    ] = None
    counts: Annotated[
        str | None, Option("A column with the number of people that each row stands for.", COLUMN)
    ] = None
    label: shared.Label = None
    favorable_label: shared.FavorableLabel = None
    weights: Annotated[
        str | None, Option("A column of row weights, for rates, intervals and population.", COLUMN)
    ] = None
    features: shared.FeatureNames = None
    shift: Annotated[
        str | None,
        Option(
            "How tomorrow's people may differ, such as `drift(income, -20%, 0%) + reweight(1.5, "
            "region)`. The verdict is then about every such shift at once.",
            TEXT("TERMS"),
        ),
    ] = None
    population: Annotated[
        "str | Path | DeclaredPopulation | LearnedPopulation",
        Option(
            'What the `verified` rates are about. "network": a Bayesian network learned from each '
            'group\'s rows. "independent": each column on its own, within each group. "rows": the '
            "rows. Or a `DeclaredPopulation`, or its JSON or TOML file, which needs no `data`.",
            TEXT("KIND", is_path=is_population_file),
        ),
    ] = "network"
    structure: Annotated[
        Mapping[str, Sequence[str]] | None,
        Option(
            "The network's edges, as each column's parents, in place of learning them.",
            PAIRS("COLUMN=PARENT:PARENT", parse=_edges),
        ),
    ] = None
    reference: Annotated[
        Mapping[str, object] | None,
        Option("A control group. Disparate impact is then the lowest other rate over its.", PAIRS),
    ] = None
    bands: Annotated[
        Sequence[float] | None,
        Option(
            "Ratios at which bands start, such as 0.8 and 0.9. Each group is shown with its band.",
            VALUES("RATIOS", parse=_numbers),
        ),
    ] = None
    bins: shared.GroupBins = None
    unknown: Annotated[
        Sequence[object] | None,
        Option('Protected values that count as missing, such as "Declined to say".', VALUES),
    ] = None
    missing_groups: shared.MissingGroups = "bound"
    train: Annotated[
        "TableSource | None",
        Option(
            "The model's training table. Without `id`, nothing is certified if too many rows "
            "match it.",
            FILE,
            inherited=False,
        ),
    ] = None
    id: Annotated[
        str | None, Option("A column that names people. Those in `train` are left out.", COLUMN)
    ] = None
    assume_population: Annotated[
        bool,
        Option(
            "Adopt a learned population, saved or edited, as declared. Otherwise it gives "
            "`population_verdict` alone.",
            FLAG,
        ),
    ] = False
    confidence: shared.Confidence = 0.95
    min_group_size: Annotated[
        int, Option("Groups with fewer rows are shown, but not judged.", COUNT, at_least(0))
    ] = 0
    min_group_share: Annotated[
        float, Option("So are those with under this share of all rows or weight.", NUMBER, share)
    ] = 0
    groups: Annotated[
        Literal["auto", "list", "search"],
        Option(
            '"list" proves each group\'s rate. "search" finds the most and least favored of all '
            'combinations of protected values without listing them. "auto" searches among many.',
            TEXT("HOW"),
            one_of("auto", "list", "search"),
        ),
    ] = "auto"
    explain: Annotated[
        bool, Option("Find how the metrics change as each input is made alike in all groups.", FLAG)
    ] = False
    max_width: Annotated[
        shared.MaxWidth,
        override(
            help="Refine each `verified` rate until its bounds are this close. By default trees "
            "are exact, linear models reach 0.005, and ensembles and networks get a fixed amount "
            "of work, which this or `time_limit` lifts. A wider rate also gets an `estimate`."
        ),
    ] = None
    solver: shared.SolverProgram = None
    export: Annotated[
        str | Path | None,
        Option(
            "A new or empty folder in which to write every query as SDIMACS.",
            FILE("FOLDER"),
            not_in_audits="an audit writes only where its command line says",
            is_output=True,
        ),
    ] = None
    time_limit: shared.TimeLimit = None
    n_jobs: shared.Jobs = None
    random_state: shared.Seed = 0


@dataclass(frozen=True, eq=False)
class ProgramRequest(Request):
    """Prove how often a program favors its sensitive group, and everyone else.

    The ratio is the sensitive group's rate over the others'. Without `max_width`, refining stops as
    soon as the verdict is decided.
    """

    path: Annotated[
        str | os.PathLike[str],
        Option("A FairSquare .fr file. It is never run.", FILE, key="program", positional=True),
    ]
    _: KW_ONLY
    min_ratio: shared.MinRatio = 0.8
    max_difference: shared.MaxDifference = None
    max_width: shared.MaxWidth = None
    time_limit: shared.TimeLimit = None


_Saved = Annotated[
    "Report | Mapping[str, Any] | str | Path",
    Option("A report of `verify`, its dict or its JSON file.", FILE, positional=True),
]


@dataclass(frozen=True, eq=False)
class ChangeRequest(Request):
    """Put two reports of `verify` side by side."""

    before: _Saved
    after: _Saved
