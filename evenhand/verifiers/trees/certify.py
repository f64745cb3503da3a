"""Running the search in rounds of growing effort, in batches over the workers."""

import math
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Certification, Outcome, Task, UnknownReason
from evenhand.ir.schema import Integers
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.pipelines import unwrap
from evenhand.readers.preprocessing.refitting import SAME_KINDS, within_modelled_budget
from evenhand.support.clock import NEVER, OutOfTime, progress
from evenhand.support.workers import spread
from evenhand.verifiers.common.replay import fit_as_given
from evenhand.verifiers.common.rows import RowBatch, Variants, decide_rows
from evenhand.verifiers.trees.budget import BiasBudget
from evenhand.verifiers.trees.joint import TreeSums
from evenhand.verifiers.trees.problem import MODELLED_CHANGES, Problem, require_modelled_tree
from evenhand.verifiers.trees.search import Effort, search

_FIRST_WORK = 2e6
_FIRST_PATIENCE = 16
_MOST_PATIENCE = 1024
_GROWTH = 4
_DEFAULT_ROUNDS = 3
_RADIUS_ROUNDS = 2
_MOST_BATCHES = 8
_SMALLEST_BATCH = 500


def certify_tree(task: Task) -> Certification:
    """Decide whether each test row keeps its prediction on every allowed training set."""
    require_modelled_tree(task)
    model, predictions = fit_as_given(task)
    variants = Variants.of(task)
    problem = Problem.of(variants.task, model)
    predicted = np.tile([problem.classes.index(each) for each in predictions], len(variants.inputs))

    rounds = _DEFAULT_ROUNDS if task.deadline == NEVER else None
    decide = partial(_decide, problem, predicted, task.refute, rounds, "Certifying")
    prove = partial(_decide, problem, predicted, False, _RADIUS_ROUNDS, "Finding radii")
    rows = decide_rows(variants, predictions, decide, prove)
    if task.radius and (task.bias.of_kind(Kind.MISS) or task.bias.of_kind(Kind.FAKE)):
        lineage = Lineage(unwrap(model)[0], task.features)
        rows = within_modelled_budget(rows, lineage, variants.task, MODELLED_CHANGES)
    details = {"criterion": problem.tree.criterion, "max_depth": problem.tree.max_depth}
    details["random_state"] = _seed(problem)
    return Certification(
        rows, "decision tree", _assumptions(task), details=details, joint=partial(TreeSums, problem)
    )


def _decide(
    problem: Problem,
    predicted: Integers,
    refute: bool,
    rounds: int | None,
    title: str,
    jobs: list[RowBatch],
) -> dict[int, Outcome]:
    """Easy rows are settled first, and each round shares more work among the rows left."""
    task = problem.task
    outcomes: dict[int, Outcome] = {
        row: UnknownReason.WORK for job in jobs for row in job.rows.tolist()
    }
    with progress(title, len(outcomes)) as advance:
        for number in count() if rounds is None else range(rounds):
            batches = [batch for job in jobs for batch in _batches(job, predicted, outcomes)]
            if not batches:
                break
            growth, rows = _GROWTH ** min(number, 20), sum(len(batch.rows) for batch in batches)
            allowance = growth * max(_FIRST_WORK, problem.values.size) / rows
            patience = min(_FIRST_PATIENCE * growth, _MOST_PATIENCE)
            effort = Effort(allowance, patience, refute, guesses=refute * min(number, 3))
            try:
                results = spread(partial(_run, problem, predicted, effort), batches, task.n_jobs)
                for batch, found in zip(batches, results, strict=True):
                    outcomes.update(zip(batch.rows.tolist(), found, strict=True))
                    advance(sum(outcome is not UnknownReason.WORK for outcome in found))
            except (MemoryError, BrokenProcessPool, OutOfTime) as error:
                why = UnknownReason.TIME if isinstance(error, OutOfTime) else UnknownReason.MEMORY
                return {r: why if o is UnknownReason.WORK else o for r, o in outcomes.items()}
    return outcomes


def _batches(
    job: RowBatch, predicted: Integers, outcomes: dict[int, Outcome]
) -> Iterator[RowBatch]:
    """The batches do not depend on the number of cores, so neither do the results."""
    rows = job.rows[[outcomes[row] is UnknownReason.WORK for row in job.rows.tolist()]]
    size = max(_SMALLEST_BATCH, len(rows) / _MOST_BATCHES)
    if len(rows):
        rows = rows[np.argsort(predicted[rows], kind="stable")]
        for batch in np.array_split(rows, math.ceil(len(rows) / size)):
            yield replace(job, rows=batch)


def _run(problem: Problem, predicted: Integers, effort: Effort, job: RowBatch) -> list[Outcome]:
    if problem.task.deadline.passed:
        return [UnknownReason.TIME] * len(job.rows)
    return search(BiasBudget(problem, job.bias), job.rows, predicted, effort)


def _seed(problem: Problem) -> int | None:
    seed = problem.tree.random_state
    return int(seed) if isinstance(seed, int | np.integer) else None


def _assumptions(task: Task) -> tuple[str, ...]:
    lines = [
        "The tree is retrained from scratch with the same options. A certificate holds however "
        "ties between equal splits are broken, and so for every random_state of the tree.",
        "Every label is one of the classes in the training table.",
    ]
    if task.bias.of_kind(Kind.MISS):
        lines.append("Missing rows may hold any values, but no gap that reaches the tree.")
        if unwrap(task.learner)[0]:
            lines.append(SAME_KINDS)
    return tuple(lines)
