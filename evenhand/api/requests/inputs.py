"""The requests about every input that a model may get."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from evenhand.api import options as shared
from evenhand.api.options import (
    COLUMNS,
    FILE,
    FLAG,
    TEXT,
    Option,
    Request,
    override,
)

if TYPE_CHECKING:
    pass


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
    confidence: Annotated[shared.Confidence, shared.LATER_CENSUS] = 0.95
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
    confidence: Annotated[shared.Confidence, shared.LATER_CENSUS] = 0.95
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
