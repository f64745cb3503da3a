"""From a task to a verdict on each test row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Certification, Outcome, RowResult, Task, UnknownReason
from evenhand.ir.schema import Column, Integers
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.refitting import SAME_KINDS, within_modelled_budget
from evenhand.support.clock import NEVER, OutOfTime, check_reading, progress, reading_until
from evenhand.support.errors import InputError, first_line
from evenhand.support.workers import spread
from evenhand.verifiers.common.replay import fit_as_given, predict
from evenhand.verifiers.common.rows import search_radii
from evenhand.verifiers.neighbors.inputs import Inputs, Variant
from evenhand.verifiers.neighbors.learner import KNNLearner, read_recipe, require_modelled_steps
from evenhand.verifiers.neighbors.row_certifier import RowCertifier
from evenhand.verifiers.neighbors.scales import MODELLED_CHANGES
from evenhand.verifiers.neighbors.selection import NO_FLIPS, Selection
from evenhand.verifiers.neighbors.space import Space

_ROWS_AT_ONCE = 128
_DISTANCES_AT_ONCE = 2**24
_BUDGETS_KEPT = 16


def certify_neighbors(task: Task) -> Certification:
    """Certify or refute each prediction of a KNeighborsClassifier, or of a search over its K."""
    recipe = read_recipe(task)
    classes = _classes(task)
    metric = "euclidean" if recipe.power == 2 else "manhattan"
    try:
        # Fitting with any K lets scikit-learn report a bad table or setting in its own words.
        model, _ = fit_as_given(replace(task, learner=recipe.learner(1), test=task.test.iloc[:1]))
        require_modelled_steps(task, model)
        selection = Selection(task, recipe, classes) if recipe.search else None
        k = selection.winner(NO_FLIPS) if selection else recipe.ks[0]
        scores = selection.given_scores.tolist() if selection else []
        assert k is not None, "The given labels were cross-validated above."
        predictions = _predictions(replace(task, learner=recipe.learner(k)))
    except OutOfTime:  # There are no predictions yet.
        rows = (RowResult.of(None, UnknownReason.TIME),) * len(task.test)
        assumptions, unsettled = _assumptions(task, recipe), {"n_neighbors": None, "metric": metric}
        return Certification(rows, "nearest-neighbor classifier", assumptions, details=unsettled)
    except InputError:
        raise
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"The search for K fails on this table: {first_line(error)}") from error
    codes = pd.Index(classes.values).get_indexer(predictions)
    inputs = Inputs(task, Space(recipe, recipe.steps, task.train[list(task.features)]))
    certifier = RowCertifier(inputs, classes, selection, task.bias, task.refute)

    workers = effective_n_jobs(task.n_jobs)
    size = min(_ROWS_AT_ONCE, -(-len(codes) // (1 if workers == 1 else 4 * workers)))
    batches = [range(len(codes))[start : start + size] for start in range(0, len(codes), size)]
    outcomes: list[tuple[Outcome, int | None]] = []
    with progress("Certifying", len(codes)) as advance:
        for decided in spread(partial(_decide_batch, certifier, codes), batches, task.n_jobs):
            outcomes += decided
            advance(len(decided))

    details: dict[str, object] = {"n_neighbors": k, "metric": metric}
    if selection:
        details["search"] = [
            {"n_neighbors": each, "score": scores[selection.ks.index(each)]} for each in recipe.ks
        ]
    rows = tuple(
        RowResult.of(each, *found) for each, found in zip(predictions, outcomes, strict=True)
    )
    if task.radius and (task.bias.of_kind(Kind.MISS) or task.bias.of_kind(Kind.FAKE)):
        lineage = Lineage(inputs.space.steps, task.features)
        rows = within_modelled_budget(rows, lineage, task, MODELLED_CHANGES)
    return Certification(
        rows=rows,
        method=f"{k}-nearest-neighbor classifier",
        assumptions=_assumptions(task, recipe),
        details=details,
    )


def _predictions(task: Task) -> list[Any]:
    """Each takes a pass over the training rows, so under a time limit they come in batches."""
    size = max(_DISTANCES_AT_ONCE // len(task.train), 1)
    size = len(task.test) if task.deadline == NEVER else size
    model, first = fit_as_given(replace(task, test=task.test.iloc[:size]))
    predictions = list(first)
    with reading_until(task.deadline):
        for start in range(size, len(task.test), size):
            check_reading()
            predictions += predict(replace(task, test=task.test.iloc[start : start + size]), model)
    return predictions


def _classes(task: Task) -> Column:
    """The classes in scikit-learn's order, which decides tied votes."""
    labels = task.train[task.label]
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = pd.Series(np.asarray(labels))
    return Column.of(labels)


def _decide_batch(
    certifier: RowCertifier, predictions: Integers, rows: Sequence[int]
) -> list[tuple[Outcome, int | None]]:
    """Each row's outcome and radius. `predictions` has the class codes of all test rows."""
    task, at_budget = certifier.task, lru_cache(_BUDGETS_KEPT)(certifier.at_budget)

    def prove(variants: list[Variant], code: int, probes: dict[int, list[int]]) -> list[int]:
        [(budget, positions)] = probes.items()
        with suppress(OutOfTime):
            return positions if at_budget(budget).decide(variants, code) is None else []
        return []

    outcomes: dict[int, Outcome] = dict.fromkeys(rows, UnknownReason.TIME)
    codes, radii = {row: int(predictions[row]) for row in rows}, {}
    with suppress(OutOfTime):
        task.deadline.check()
        for row, variants in zip(rows, certifier.inputs.variants(rows), strict=True):
            outcomes[row] = certifier.decide(variants, codes[row])
            if task.radius:
                own = partial(prove, variants, codes[row])
                [radii[row]] = search_radii(task, [outcomes[row] is None], own, from_zero=True)
            task.deadline.check()
    if task.refute:
        unknown = {row: codes[row] for row in rows if isinstance(outcomes[row], str)}
        outcomes |= certifier.attack_scales(unknown)
    return [(outcomes[row], radii.get(row)) for row in rows]


def _assumptions(task: Task, recipe: KNNLearner) -> tuple[str, ...]:
    lines = [
        "A certificate holds for every order of tied distances. A tied vote goes to the class that "
        "sorts first, as in scikit-learn."
    ]
    if task.bias.terms:
        lines.append("Every label, changed or added, is one of the classes in the training table.")
    if recipe.search:
        ks = ", ".join(map(str, recipe.ks))
        lines.append(f"K is chosen again from {ks} by cross-validation on each changed table.")
    if recipe.steps and (task.bias.count(Kind.MISS) or task.bias.count(Kind.FAKE)):
        lines.append("The steps before the classifier are fitted again on each changed table.")
    if recipe.steps and task.bias.count(Kind.MISS):
        lines.append(SAME_KINDS)
    if task.tolerance:
        lines.append("A column with a tolerance may take any real value within it.")
    return tuple(lines)
