"""Does a fitted model treat groups alike?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pandas.api.types import is_list_like

from evenhand.api.calls import verb
from evenhand.api.declared import verify_declared
from evenhand.api.question import Question
from evenhand.api.rows import RowOptions, verify_rows
from evenhand.ir.bounds import as_written
from evenhand.ir.declared import DeclaredPopulation
from evenhand.ir.population import LearnedPopulation
from evenhand.readers.tables.protected import Cuts
from evenhand.readers.tables.sources import TableSource
from evenhand.reports.verify import VerifyReport
from evenhand.solvers.goal import DEFAULT_WIDTH, SolverGoal
from evenhand.solvers.ssat.external import find_solver
from evenhand.support.clock import Deadline
from evenhand.support.errors import (
    InputError,
    require_choice,
    require_count,
    require_jobs,
    require_number,
)
from evenhand.verifiers.groups.bands import Bands
from evenhand.verifiers.groups.results import USUAL_RISK, Settings, read_limits


@verb
def verify(
    model: Any,
    data: TableSource | None = None,
    *,
    protected: Sequence[str],
    favorable: object = None,
    threshold: float | Literal["median"] | None = None,
    label: str | None = None,
    favorable_label: object = None,
    weights: str | None = None,
    features: Sequence[str] | None = None,
    population: str | Path | DeclaredPopulation | LearnedPopulation = "network",
    structure: Mapping[str, Sequence[str]] | None = None,
    min_ratio: float | None = 0.8,
    max_difference: float | None = None,
    max_odds_difference: float | None = None,
    max_opportunity_difference: float | None = None,
    min_opportunity_ratio: float | None = None,
    max_predictive_difference: float | None = None,
    reference: Mapping[str, object] | None = None,
    bands: Sequence[float] | None = None,
    bins: Cuts | None = None,
    unknown: Sequence[object] | None = None,
    missing_groups: Literal["bound", "ignore"] = "bound",
    train: TableSource | None = None,
    id: str | None = None,
    assume_population: bool = False,
    confidence: float | None = 0.95,
    min_group_size: int = 0,
    min_group_share: float = 0,
    groups: Literal["auto", "list", "search"] = "auto",
    explain: bool = False,
    max_width: float | None = None,
    solver: str | Path | None = None,
    export: str | Path | None = None,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> VerifyReport:
    """Compare how often each group gets the favorable decision.

    Parameters
    ----------
    model
        A fitted classifier or Pipeline, any object with `predict`, or the name of a column of
        decisions or scores. Trees, linear models, ensembles and small networks get a proof; the
        rest are judged on the rows alone.
    data
        A DataFrame or a path, with rows that the model was not trained on.
    protected
        The columns whose combinations make the groups. They need not be inputs of the model.
    favorable
        The good outcome. Required. For scores, the side that is good: "high" or "low".
    threshold
        Turns scores into decisions. "high" scores are those of at least this number, and "low"
        ones those below it. With "median", they are strictly above or below the rows' median.
        A classifier's score is its probability of `favorable`, and high is good.
    label
        A column of true outcomes, which adds equalized odds, equal opportunity and predictive
        parity.
    favorable_label
        The good value of `label`, if it is not spelled as `favorable`. Required with scores.
    weights
        A column of row weights, for the rates, their intervals and the learned population.
    features
        The model's input columns, in order. Required if it was fitted on a bare array.
    population
        What the `verified` rates are about. "network": a Bayesian network learned from each
        group's rows. "independent": each column on its own, within each group. "rows": the rows.
        Or a `DeclaredPopulation`, or its JSON or TOML file; `data` is then not used.
    structure
        The network's edges, as each column's parents, in place of learning them.
    min_ratio
        The least disparate impact: the lowest group's rate over the highest's. None drops it.
    max_difference
        The most statistical parity: the highest rate minus the lowest.
    max_odds_difference
        The most equalized odds: the widest gap in true or in false positive rates.
    max_opportunity_difference
        The most equal opportunity: the widest gap in true positive rates.
    min_opportunity_ratio
        The least that the lowest true positive rate over the highest may be.
    max_predictive_difference
        The most predictive parity: the widest gap in how often a favorable decision is right.
    reference
        A control group, such as ``{"race": "White"}``. Disparate impact is then the lowest other
        rate over its rate.
    bands
        Ratios at which bands start, such as ``[0.8, 0.9]``. Each group is shown with its band.
    bins
        For a numeric protected column, where its groups start, such as ``{"age": [25, 40]}``,
        or "each" to make every number a group.
    unknown
        Protected values that count as missing, such as ``["Declined to say"]``.
    missing_groups
        "bound": a certificate must hold however the people with a missing protected value fall
        into the groups. "ignore" judges only those whose group is known.
    train, id
        The model's training table, and a column that names people in both tables. Those in
        `train` are left out. Without `id`, nothing is certified if too many rows match it.
    assume_population
        Whether to adopt a learned population, saved or edited, as declared. Otherwise it gives
        `population_verdict` alone.
    confidence
        For all groups together. None means that the rows are everyone of interest.
    min_group_size, min_group_share
        Groups with fewer rows, or with under this share of all rows or of their weight, are
        shown but left out of the metrics.
    groups
        "list" proves each group's rate. "search" finds the most and least favored of all
        combinations of protected values without listing them. "auto" searches if they are many.
    explain
        Whether to find how the metrics change as each input is made alike in all groups.
    max_width
        Refine each `verified` rate until its bounds are this close. By default trees are exact,
        linear models reach 0.005, and ensembles and networks get a fixed amount of work, which
        this or `time_limit` lifts. A rate whose bounds stay wider also gets an `estimate`.
    solver
        The name or path of SharpSSAT or ssatABC, to ask in place of the built-in engines.
    export
        A new or empty folder in which to write every query as SDIMACS.
    time_limit
        Seconds after which the proofs stop with the bounds that they have. Estimates follow.
    n_jobs, random_state
        As in scikit-learn. Only the estimates depend on `random_state`, and nothing on `n_jobs`.
    """
    width = DEFAULT_WIDTH if max_width is None else max_width
    require_number("max_width", width, 0, 1)
    effort = 1 if max_width is None and time_limit is None else math.inf
    external = None if solver is None else find_solver(solver)
    goal = SolverGoal(width, Deadline.after(time_limit), external, effort)
    limits = read_limits(
        label,
        min_ratio=min_ratio,
        max_difference=max_difference,
        max_odds_difference=max_odds_difference,
        max_opportunity_difference=max_opportunity_difference,
        min_opportunity_ratio=min_opportunity_ratio,
        max_predictive_difference=max_predictive_difference,
    )
    if favorable_label is not None and label is None:
        raise InputError("favorable_label needs label, the column of true outcomes.")
    if confidence is not None:
        require_number("confidence", confidence, 0, 1, strict=True)
    require_choice("groups", groups, ("auto", "list", "search"))
    require_choice("missing_groups", missing_groups, ("bound", "ignore"))
    require_choice("assume_population", assume_population, (False, True))
    if id is not None and train is None:
        raise InputError("id needs train, the table of people to leave out.")
    require_count("min_group_size", min_group_size)
    require_number("min_group_share", min_group_share, 0, 1)
    require_jobs(n_jobs)
    if random_state is not None:
        require_count("random_state", random_state)
    settings = Settings(
        protected,
        limits,
        None,
        confidence,
        min_group_size,
        min_group_share=as_written(min_group_share),
        bands=None if bands is None else Bands.at(bands),
        risk=USUAL_RISK if confidence is None else 1 - as_written(confidence),
        missing_groups=missing_groups,
    )
    question = Question(
        model=model,
        favorable=favorable,
        threshold=threshold,
        features=features,
        label=label,
        favorable_label=favorable_label,
        reference=reference,
        bins=bins,
        goal=goal,
        time_limit=time_limit,
        random_state=random_state,
    )
    unknown = [] if unknown is None else list(unknown) if is_list_like(unknown) else [unknown]

    if isinstance(population, str | Path) and Path(population).suffix.lower() in (".json", ".toml"):
        population = DeclaredPopulation.load(population)
    if isinstance(population, LearnedPopulation):
        population = population.declared()
    if not isinstance(population, DeclaredPopulation):
        if assume_population:
            raise InputError(
                "assume_population needs a population that was learned before, or its file."
            )
        options = RowOptions(
            str(population), structure, weights, unknown, groups, explain, export, n_jobs, train, id
        )
        return verify_rows(question, data, settings, options)
    for_rows: dict[str, object] = {
        "structure": structure,
        "weights": weights,
        "unknown": unknown,
        "min_group_size": min_group_size,
        "min_group_share": min_group_share,
        "groups": groups == "search",
        "explain": explain,
        "export": export,
        "train": train is not None,
    }
    if unusable := [name for name, given in for_rows.items() if given]:
        raise InputError(f"{unusable[0]} does not apply to a declared population.")
    settings = replace(settings, confidence=None, is_declared=True)
    return verify_declared(question, population, settings, is_assumed=assume_population)
