"""Claim: each rate lies within its `verified` bounds under the population of its own rows.

The model and that distribution become one formula whose value is the rate, and the SSAT layer
bounds that value.
"""

from collections.abc import Sequence

from joblib import Parallel, delayed, effective_n_jobs

from evenhand.encoders.models import Encoding
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.clock import progress
from evenhand.ir.population import Learner
from evenhand.ir.schema import Integers
from evenhand.solvers.goal import Goal
from evenhand.solvers.layer import solve

_BATCHES_PER_WORKER = 4


def prove_rates(
    encoding: Encoding,
    learner: Learner,
    row_sets: Sequence[Integers],
    goal: Goal,
    n_jobs: int | None,
) -> list[Bounds | None]:
    """Bounds for each set of rows, or None where the set is empty."""
    workers = effective_n_jobs(n_jobs)
    # A worker is sent the table and analyses the model once for each batch, so batches are few.
    count = len(row_sets) if workers == 1 else min(workers * _BATCHES_PER_WORKER, len(row_sets))
    batches = Parallel(n_jobs, return_as="generator")(
        delayed(_prove)(encoding, learner, row_sets[start::count], goal) for start in range(count)
    )
    rates: list[Bounds | None] = [None] * len(row_sets)
    with progress("Proving rates", len(row_sets)) as advance:
        for start, batch in enumerate(batches):
            rates[start::count] = batch
            advance(len(batch))
    return rates


def _prove(
    encoding: Encoding, learner: Learner, row_sets: Sequence[Integers], goal: Goal
) -> list[Bounds | None]:
    def rate(rows: Integers) -> Bounds:
        if goal.deadline.passed:
            return ANY_PROBABILITY
        return solve(encoding.formula(learner.learn(rows)), goal)

    return [rate(rows) if len(rows) else None for rows in row_sets]
