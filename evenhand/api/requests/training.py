"""The requests that take a learner and its training table."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from evenhand.api import options as shared
from evenhand.api.options import (
    COLUMN,
    COLUMNS,
    COUNT,
    FILE,
    FLAG,
    NUMBER,
    TEXT,
    VALUES,
    Option,
    at_least,
    override,
    share,
)
from evenhand.api.requests.groups import VerifyRequest

if TYPE_CHECKING:
    from evenhand.readers.tables.sources import TableSource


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
    missing_groups: shared.MissingGroups = "bound"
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
    confidence: Annotated[shared.Confidence, shared.LATER_CENSUS] = 0.95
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
    missing_groups: shared.MissingGroups = "bound"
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
