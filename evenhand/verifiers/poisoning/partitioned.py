"""Certificates for PartitionEnsemble.

Claim: no training set that the bias allows changes a certified prediction.

A part whose rows stay the same gives the same vote. Any other part at worst moves its vote from
the winner to a rival, which narrows the lead by two. learners/partitions.py shows how many parts a
change can touch. A rival may also be a class that no training row has yet, and may win ties.
"""

from bisect import bisect_right
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.certification import Certification, Task
from evenhand.ir.schema import Integers
from evenhand.learners.coding import count_kinds
from evenhand.learners.members import is_plain
from evenhand.learners.partitions import PartitionEnsemble
from evenhand.support.errors import InputError
from evenhand.verifiers.poisoning.ensemble import VoteCounts, prepare, shared_assumptions


def certify_partitions(task: Task, ensemble: PartitionEnsemble) -> Certification:
    kinds = {term.kind for term in task.bias.terms}
    if Kind.BACKDOOR in kinds:
        raise InputError(
            "backdoor alters the test row, which partitions do not cover. Use BagFlip."
        )
    tables = prepare(task, only_labels_change=kinds == {Kind.FLIP})
    plan = ensemble.plan(tables.train, task.train[task.label])
    tally = VoteCounts.of(task, ensemble, plan, ensemble.encode(tables.test))

    parts, surplus = int(ensemble.n_estimators), ensemble.surplus_copies_
    costs = [_parts_touched(task.bias.scaled_to(n), surplus) for n in range(parts // 2 + 1)]
    radii = np.searchsorted(costs, _parts_to_spare(tally), side="right") - 1
    best = int(np.searchsorted(costs, (parts - 1) // 2, side="right")) - 1
    # A plain estimator fails on any text, so a table with some gives no prediction.
    steady = best if is_plain(plan.recipe.estimator) else _kinds_stay(tables.train, task.bias, best)
    radii = np.minimum(radii, steady)
    if best >= task.bias.count() > steady:
        reason = (
            f"{steady + 1:,} changed rows could turn a column from mostly text to mostly numbers, "
            "or back. Leave out columns that are nearly empty, and give the others one type."
        )
    elif task.bias.count() > best:
        reason = f"Even a unanimous vote would certify at most {best:,} rows. Use more parts."
    else:
        reason = "The vote is too close for this many changes. More parts may decide it."
    assumptions = (
        "Given the same rows and random_state, the estimator trains the same model.",
        *tables.assumptions,
        *shared_assumptions(task),
    )
    return Certification(
        tables.limited(task, tally.rows(radii, task.bias.count(), [reason] * len(radii))),
        "partition ensemble",
        assumptions,
        details={
            "models": parts,
            "models_voted": parts - tally.late,
            "parts_touched": _parts_touched(task.bias, surplus),
            "largest_possible_radius": best,
        },
    )


def _parts_touched(bias: Bias, surplus_copies: int) -> int:
    """An altered row leaves one part and joins another. So may a relabelled one, if it has many
    copies, but they all lie in one part more than there are surplus copies of them."""
    return bias.count() + bias.count(Kind.POISON) + min(bias.count(Kind.FLIP), surplus_copies)


def _kinds_stay(train: Any, bias: Bias, most: int) -> int:
    """The largest budget, up to `most`, at which numbers cannot gain or lose any column."""
    if not isinstance(train, pd.DataFrame):  # A matrix is read as numbers.
        return most
    counts = (count_kinds(cells) for _, cells in train.items())
    lead = min(abs(numbers - texts) for numbers, texts in counts)

    def swing(budget: int) -> int:
        scaled = bias.scaled_to(budget)
        return scaled.count() - scaled.count(Kind.FLIP) + scaled.count(Kind.POISON)

    return bisect_right(range(most + 1), max(lead - 1, 0), key=swing) - 1


def _parts_to_spare(tally: VoteCounts) -> Integers:
    """How many parts may change their vote. A tie goes to the class that sorts first."""
    position, winner = np.arange(len(tally.classes)), tally.winner[:, None]
    rivals = np.where(position == winner, 1, tally.counts + (position < winner))
    return np.asarray((tally.top - rivals.max(axis=1) - tally.late) // 2)
