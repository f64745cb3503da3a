"""The requests that search for subgroups."""

import tomllib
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
    Option,
    Request,
    at_least,
    override,
    share,
)
from evenhand.support.errors import InputError, first_line
from evenhand.support.files import read_text

if TYPE_CHECKING:
    from evenhand.verifiers.subgroups.findings import SubgroupGap

_MOST_BYTES_OF_TERMS = 1_000_000


def _terms(option: str, path: Path) -> dict[str, Any]:
    text = read_text(path, _MOST_BYTES_OF_TERMS)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{option}: cannot read {path}: {first_line(error)}") from error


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
