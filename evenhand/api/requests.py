"""One request for each verb. Its docstring and fields are the verb's documentation and arguments.

Nothing heavy is imported here, so that `evenhand --help` is quick.
"""

import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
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
from evenhand.support.errors import InputError, first_line, require_count
from evenhand.support.files import read_text

if TYPE_CHECKING:
    from evenhand.ir.declared import DeclaredPopulation
    from evenhand.ir.population import LearnedPopulation
    from evenhand.readers.tables.sources import TableSource
    from evenhand.reports.report import Report
    from evenhand.verifiers.subgroups.findings import SubgroupGap

_MOST_BYTES_OF_TERMS = 1_000_000
_LATER_CENSUS = override(none_flag=replace(shared.CENSUS, inherited=False))
_MissingGroups = Annotated[
    Literal["bound", "ignore"],
    Option(
        '"bound": a certificate must hold however the people with a missing protected value '
        'fall into the groups. "ignore" judges only those whose group is known.',
        TEXT("HOW"),
        one_of("bound", "ignore"),
    ),
]


def is_population_file(value: object) -> bool:
    return isinstance(value, str | Path) and str(value).lower().endswith((".json", ".toml"))


def _edges(option: str, text: str) -> dict[str, list[str]] | None:
    return {child: parents.split(":") for child, parents in pairs(option, text).items()} or None


def _numbers(_: str, text: str) -> list[str]:
    return names(text.replace(":", ","))


def _terms(option: str, path: Path) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES_OF_TERMS)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{option}: cannot read {path}: {first_line(error)}") from error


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
    missing_groups: _MissingGroups = "bound"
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


@dataclass(frozen=True, eq=False)
class IndividualRequest(Request):
    """Prove that no twins get different decisions, or find twins that do.

    Twins are two inputs within the ranges of `data` that are equal, except in the protected
    columns and within the tolerances. Inputs that recode a protected column, such as its dummies,
    change with it. Categories that the model has learned count even if `data` lacks them. What
    cannot be compiled can be refuted, but is certified only if it is not given those columns. Only
    `threshold` needs `favorable`, and only the shares depend on `confidence`.
    """

    model: shared.FittedModel
    data: shared.Data
    _: KW_ONLY
    protected: Annotated[shared.Protected, override(help="Twins differ freely in these.")] = ()
    tolerance: shared.Tolerance = None
    favorable: shared.Favorable = None
    threshold: shared.ScoreThreshold = None
    features: shared.FeatureNames = None
    shares: Annotated[
        bool,
        Option(
            "Whether to find the share of people whose decision depends on protected values.",
            FLAG,
            key="no_shares",
        ),
    ] = True
    bins: shared.GroupBins = None
    population: shared.PopulationKind = "network"
    confidence: Annotated[shared.Confidence, _LATER_CENSUS] = 0.95
    time_limit: shared.TimeLimit = 60.0
    n_jobs: shared.Jobs = None


def _condition(text: str) -> Option:
    return Option(text, TEXT("CONDITION"))


@dataclass(frozen=True, eq=False)
class PropertyRequest(Request):
    """Prove that the model keeps some rules on every input, or find an input that breaks one.

    The inputs range as in `verify_individual`. What cannot be compiled can be refuted, but never
    certified.
    """

    model: shared.FittedModel
    data: shared.Data
    _: KW_ONLY
    favorable: shared.Favorable = None
    always: Annotated[
        str | None, _condition('Who must get the favorable decision: "income > 90000".')
    ] = None
    never: Annotated[str | None, _condition('Who must not get it: "age < 21".')] = None
    increasing: Annotated[
        Sequence[str], Option("Raising one of these, all else equal, must never lose it.", COLUMNS)
    ] = ()
    decreasing: Annotated[
        Sequence[str], Option("Lowering one of these, all else equal, must never lose it.", COLUMNS)
    ] = ()
    threshold: shared.ScoreThreshold = None
    features: shared.FeatureNames = None
    time_limit: shared.TimeLimit = 60.0


@dataclass(frozen=True, eq=False)
class EncodeRequest(Request):
    """Write a model as a formula whose solutions are its inputs, for a solver of your choice.

    The inputs range as in `verify_individual`. A neural network has only the SMT forms.
    """

    model: shared.FittedModel
    data: shared.Data
    _: KW_ONLY
    favorable: shared.Favorable = None
    save: Annotated[
        str | Path | None,
        Option(
            "A file to write, by its suffix: .cnf (DIMACS), .opb or .smt2. It holds values of the "
            "table's columns.",
            FILE,
            not_in_audits="an audit writes only where its command line says",
            is_output=True,
        ),
    ] = None
    threshold: shared.ScoreThreshold = None
    features: shared.FeatureNames = None
    time_limit: shared.TimeLimit = None


@dataclass(frozen=True, eq=False)
class CompareRequest(Request):
    """Prove that two models favor the same inputs, or find one where they differ.

    The inputs range as in `verify_individual`. The report also gives the share on which they
    differ, of everyone or of each group of the `protected` columns.
    """

    model: shared.FittedModel
    other: Annotated[shared.FittedModel, override(help="The model to compare it with.")]
    data: shared.Data
    _: KW_ONLY
    favorable: shared.Favorable = None
    threshold: Annotated[shared.ScoreThreshold, override(inherited=False)] = None
    protected: shared.Protected = ()
    features: shared.FeatureNames = None
    bins: shared.GroupBins = None
    population: shared.PopulationKind = "network"
    confidence: Annotated[shared.Confidence, _LATER_CENSUS] = 0.95
    time_limit: shared.TimeLimit = 60.0
    n_jobs: shared.Jobs = None


@dataclass(frozen=True, eq=False)
class EncodingRequest(Request):
    """Prove that the clauses and constraints that `verify` solves say what the model does.

    Otherwise find an input where they do not. The inputs are all combinations of the values in the
    columns of `data`.
    """

    model: shared.FittedModel
    data: shared.Data
    _: KW_ONLY
    favorable: shared.Favorable = None
    features: shared.FeatureNames = None
    time_limit: shared.TimeLimit = 60.0


@dataclass(frozen=True, eq=False, kw_only=True)
class SubgroupRequest(Request):
    """What `scan` and `mitigate` share."""

    favorable: shared.Favorable = None
    features: shared.FeatureNames = None
    min_support: Annotated[
        float,
        Option(
            "The least share of the rows in a subgroup. For texts, the least share that mentions "
            "the categories of a rule set.",
            NUMBER,
            share,
        ),
    ] = 0.05
    bins: Annotated[
        int | Mapping[str, int | Sequence[float]],
        Option(
            "The most bins of equal, round width for a numeric column. In Python also, by column, "
            "that number or a list of cut points.",
            COUNT("N", names_columns=True),
            inherited=False,
        ),
    ] = 10
    categorical: Annotated[
        Sequence[str], Option("Protected columns whose numbers are codes.", COLUMNS)
    ] = ()
    max_rules: Annotated[
        int | None, Option("The most rules in a rule set, if not one a column.", COUNT, at_least(1))
    ] = None
    text: Annotated[str | None, Option("In place of `protected`: a column of texts.", COLUMN)] = (
        None
    )
    terms: Annotated[
        Mapping[str, Sequence[str]] | None,
        Option(
            "Your own lists of identity terms, by category. A command takes them as a TOML file.",
            FILE("FILE", parse=_terms),
        ),
    ] = None
    confidence: shared.Confidence = 0.95
    time_limit: shared.TimeLimit = None
    random_state: shared.Seed = 0


@dataclass(frozen=True, eq=False)
class ScanRequest(SubgroupRequest):
    """Find the subgroups whose rate of a decision differs from everyone else's.

    A subgroup's score is ``|P(decision | inside) - P(decision | outside)|``. `favorable` is needed
    only with more than two classes, or with `threshold`. `label` adds gaps in the error rates. In a
    census every gap counts, and findings are ordered by score.
    """

    model: shared.ModelOrColumn
    data: shared.Data
    protected: shared.Protected = ()
    _: KW_ONLY
    label: shared.Label = None
    threshold: shared.ScoreThreshold = None
    favorable_label: shared.FavorableLabel = None
    max_gap: Annotated[
        float | None,
        Option(
            "Require that no subgroup's score is above this, for any rate.", NUMBER("GAP"), share
        ),
    ] = None
    max_findings: Annotated[int, Option("The most findings for each rate.", COUNT)] = 10
    sample: Annotated[
        bool, Option("Also measure on perturbed rows, or on texts with replaced terms.", FLAG)
    ] = False
    margin: Annotated[
        float, Option("Sample until each interval is this near.", NUMBER, shared.inner_share)
    ] = 0.05
    effort: Annotated[
        float, Option("A multiple of the work that a large search spends on proof.", NUMBER("N"))
    ] = 1
    n_jobs: shared.Jobs = None


@dataclass(frozen=True, eq=False)
class MitigateRequest(SubgroupRequest):
    """Retrain clones of a model with generated rows of one subgroup, and keep the best.

    A third of `test` chooses how many rows to add. The rest gives the figures before and after, and
    the fresh scan.
    """

    model: Annotated[Any, Option("A scikit-learn classifier or Pipeline, fitted on `train`.")]
    train: Annotated[shared.Data, override(help="The training table.")]
    test: Annotated[shared.Data, override(help="Rows that the model has not seen.")]
    protected: shared.Protected = ()
    _: KW_ONLY
    label: Annotated[str, Option("The column to learn.", COLUMN)]
    finding: Annotated[
        "SubgroupGap | None", Option("One of a scan's `findings`. By default, the top on `train`.")
    ] = None
    max_accuracy_loss: Annotated[
        float, Option("The most accuracy to give up, on the third of `test`.", NUMBER, share)
    ] = 0.02


@dataclass(frozen=True, eq=False)
class CertifyRequest(shared.MetricLimits):
    """Decide, for each test row, whether its prediction survives every allowed change.

    `features` are by default every column but the label. `protected` splits the results. With
    `favorable` and a requirement such as `min_ratio`, every retrained model must also treat those
    groups of test rows alike. A learner without a seed gets `random_state`.
    """

    learner: Annotated[Any, Option("The unfitted classifier or Pipeline that you really train.")]
    train: Annotated[shared.Data, override(help="The training table.")]
    test: Annotated[shared.Data, override(help="The rows whose predictions matter.")]
    _: KW_ONLY
    label: Annotated[str, Option("The column to learn.", COLUMN)]
    bias: Annotated[
        str | None,
        Option('How the true training set may differ: "flip(1%) + miss(3)".', TEXT("TERMS")),
    ] = None
    features: shared.FeatureNames = None
    protected: shared.Protected = ()
    vary: Annotated[
        Sequence[str], Option("Features that may take any value seen in training.", COLUMNS)
    ] = ()
    tolerance: shared.Tolerance = None
    require: Annotated[
        float | None, Option('The share of certified rows that "certified" needs.', NUMBER, share)
    ] = None
    favorable: Annotated[shared.Favorable, override(help="The good class, for a requirement.")] = (
        None
    )
    min_ratio: shared.MinRatio = None
    missing_groups: _MissingGroups = "bound"
    refute: Annotated[bool, Option("Search for a witness for each uncertified row.", FLAG)] = True
    radius: Annotated[bool, Option("Find each row's largest certified budget.", FLAG)] = False
    curve: Annotated[
        Sequence[int | str],
        Option(
            "More budgets at which to decide every row: counts of training rows, or percentages "
            'such as "0.5%". The terms of `bias` share each one in their own proportions.',
            VALUES("BUDGETS"),
        ),
    ] = ()
    confidence: Annotated[shared.Confidence, _LATER_CENSUS] = 0.95
    time_limit: shared.TimeLimit = None
    n_jobs: shared.Jobs = None
    random_state: shared.Seed = 0


def _as_in_verify(name: str) -> Option:
    return shared.declared(VerifyRequest)[name].option


@dataclass(frozen=True, eq=False)
class RepairRequest(shared.MetricLimits):
    """Train the most accurate model that is likely to meet the requirements, and test it once.

    The model is a fitted clone of `learner`, which is given no protected column and no recoding of
    one. The report's `model` is None unless `verify` certifies it on rows that played no part in
    its choice. Predictive parity cannot be required.
    """

    learner: Annotated[
        Any,
        Option(
            "A classifier or Pipeline that takes `sample_weight`. Or a kind of model: tree, "
            "forest, boosting, logistic, svm, sgd, ridge or mlp.",
            TEXT("KIND"),
            key="fit",
        ),
    ]
    train: Annotated[shared.Data, override(help="The table to learn from.", key="data")]
    _: KW_ONLY
    label: Annotated[str, Option("The column to learn, which has two classes.", COLUMN)]
    protected: Annotated[shared.Protected, override(help="The columns that make the groups.")]
    favorable: Annotated[shared.Favorable, override(help="The good value of `label`.")]
    test: Annotated[
        "TableSource | None", Option("Fresh rows, in place of some that are held out.", FILE)
    ] = None
    test_size: Annotated[
        float | None, Option("The share to hold out, if not 0.3.", NUMBER, shared.inner_share)
    ] = None
    features: Annotated[
        shared.FeatureNames, override(help="The columns to learn from, if not all.")
    ] = None
    exclude: Annotated[Sequence[str], Option("Columns not to learn from.", COLUMNS)] = ()
    id: Annotated[str | None, _as_in_verify("id")] = None
    scoring: Annotated[
        Any,
        Option(
            'What to maximize, if not accuracy: a scorer of decisions, or its name, such as "f1". '
            "For a name, `favorable` is the positive class.",
            TEXT,
            inherited=False,
        ),
    ] = None
    max_accuracy_loss: Annotated[
        float | None, Option("The most accuracy to give up, on the tuning rows.", NUMBER, share)
    ] = None
    shift: Annotated[str | None, _as_in_verify("shift")] = None
    reference: Annotated[Mapping[str, object] | None, _as_in_verify("reference")] = None
    bins: shared.GroupBins = None
    unknown: Annotated[Sequence[object] | None, _as_in_verify("unknown")] = None
    missing_groups: _MissingGroups = "bound"
    confidence: shared.Confidence = 0.95
    min_group_size: Annotated[
        int, Option("Groups with fewer test rows are not judged.", COUNT, at_least(0))
    ] = 0
    min_group_share: Annotated[float, _as_in_verify("min_group_share")] = 0
    save: Annotated[
        str | Path | None,
        Option(
            "Write the model there with skops, if it is certified.",
            FILE,
            not_in_audits="an audit writes only where its command line says",
            is_output=True,
        ),
    ] = None
    time_limit: shared.TimeLimit = None
    n_jobs: shared.Jobs = None
    random_state: shared.Seed = 0


_Saved = Annotated[
    "Report | Mapping[str, Any] | str | Path",
    Option("A report of `verify`, its dict or its JSON file.", FILE, positional=True),
]


@dataclass(frozen=True, eq=False)
class ChangeRequest(Request):
    """Put two reports of `verify` side by side."""

    before: _Saved
    after: _Saved


@dataclass(frozen=True, eq=False)
class SolveRequest(Request):
    """The probability that an SSAT formula is true, when both players play their best."""

    formula: Annotated[
        str | os.PathLike[str],
        Option("An SDIMACS file. In Python also its text.", FILE, positional=True),
    ]
    _: KW_ONLY
    solver: shared.SolverProgram = None
    exact: Annotated[bool, Option("Give the value as a fraction, however large.", FLAG)] = False
    time_limit: shared.TimeLimit = None
    cache_mb: Annotated[
        int,
        Option(
            "Megabytes for caching solved components.",
            COUNT,
            partial(require_count, least=1, most=500_000),
        ),
    ] = 1024


@dataclass(frozen=True, eq=False)
class AuditRequest(Request):
    """Run the checks of an audit file, and give one report with one verdict.

    A fault in the file raises `InputError` before any check runs. A check that fails to run is
    reported beside the others, and keeps the audit from being certified.
    """

    path: Annotated[
        str | os.PathLike[str],
        Option("A TOML file, as `evenhand init` writes.", FILE, positional=True),
    ]
    _: KW_ONLY
    allow_pickle: shared.AllowPickle = False
    date: Annotated[str | None, Option("The date to print, in place of the file's.", TEXT)] = None
    author: Annotated[str | None, Option("The author to print, in place of the file's.", TEXT)] = (
        None
    )
