"""Claim: the rate of an encoded model among each set of rows lies within its bounds.

Each is one random-exist (RE) SSAT query, under the distribution that is learned from those rows.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from joblib import cpu_count, effective_n_jobs

from evenhand.encoders.models import Encoding
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula
from evenhand.ir.population import Learner
from evenhand.ir.schema import Integers
from evenhand.solvers import probability
from evenhand.solvers.ensembles.portfolio import uses_threads
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import OutOfTime, progress, reading_until
from evenhand.support.workers import spread

Solve = Callable[[Formula, SolverGoal], Bounds]


def prove_rates(
    encoding: Encoding,
    learner: Learner,
    row_sets: Sequence[Integers],
    goal: SolverGoal,
    n_jobs: int | None,
    solve: Solve = probability,
) -> list[Bounds | None]:
    """Bounds for each set of rows, or None where the set is empty."""
    # Small sets tend to finish early, and leave their time to the others.
    order = sorted(
        (at for at, own in enumerate(row_sets) if len(own)), key=lambda at: len(row_sets[at])
    )
    jobs = effective_n_jobs(n_jobs)
    # One rate of an ensemble can take longer than all others, so its boxes are shared out instead.
    threads = min(jobs, cpu_count()) if uses_threads(encoding.matrix, goal) else 1
    goal = replace(goal, threads=threads)
    # A worker is sent the table and analyses the model once for each batch, so each gets one.
    count = min(jobs // threads, len(order))
    prove = partial(_prove, solve, encoding, learner, goal, len(order))
    batches = [[row_sets[at] for at in order[start::count]] for start in range(count)]
    rates: dict[int, Bounds] = {}
    for start, batch in enumerate(spread(prove, batches, n_jobs if count > 1 else 1)):
        rates.update(zip(order[start::count], batch, strict=True))
    return [rates.get(at) for at in range(len(row_sets))]


def _prove(
    solve: Solve,
    encoding: Encoding,
    learner: Learner,
    goal: SolverGoal,
    queries: int,
    row_sets: Sequence[Integers],
) -> list[Bounds]:
    rates = []
    with progress("Proving rates", len(row_sets)) as advance:
        for done, rows in enumerate(row_sets):
            own = goal.share(queries, len(row_sets) - done if encoding.matrix.scores else 1)
            value = ANY_PROBABILITY
            if not goal.deadline.passed:
                with suppress(OutOfTime, MemoryError):
                    with reading_until(goal.deadline):
                        network = learner.learn(rows)
                    value = solve(encoding.formula(network), own)
            rates.append(encoding.rate(value))
            advance(1)
    return rates
