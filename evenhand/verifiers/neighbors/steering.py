"""A greedy search for flips that turn a vote and also make its K win the cross-validation."""

from collections.abc import Iterator

import numpy as np

from evenhand.ir.clock import Deadline
from evenhand.ir.schema import Floats, Integers
from evenhand.verifiers.neighbors.ballots import WORST, Tally
from evenhand.verifiers.neighbors.plans import Duel
from evenhand.verifiers.neighbors.selection import Flips, Selection

_MOST_WORK = 3_000_000_000


def steer(
    selection: Selection, duel: Duel, order: Integers, k: int, deadline: Deadline
) -> Iterator[Flips]:
    """Flips that turn the vote among `order`, each set closer to making K win than the last.

    Large batches of flips are tried first, since each batch costs a cross-validation.
    """
    affordable = _MOST_WORK // (4 * selection.cost)
    budget = duel.adversary.flips
    for batch in dict.fromkeys(max(-(-budget // rounds), 1) for rounds in (3, 12, 60)):
        if batch < budget / 3 and (affordable := affordable - budget // batch) < 0:
            return
        yield from _descend(selection, duel, order, k, batch, deadline)


def _descend(
    selection: Selection, duel: Duel, order: Integers, k: int, batch: int, deadline: Deadline
) -> Iterator[Flips]:
    adversary, level = duel.adversary, selection.ks.index(k)
    counts, flips = adversary.counts.copy(), dict[int, int]()
    while not deadline.passed:
        tally = selection.tally(frozenset(flips.items()), settled=True)
        if tally is None:
            return
        if duel.shortfall(tally.labels[order]) <= 0:
            yield frozenset(flips.items())
        if not counts.any():
            return
        merit = _merit(tally, level)
        steps = duel.plan(order, tally.labels, k, counts, merit[:, duel.rival])
        if steps is None:
            return
        for step in steps[:batch]:
            flips[step.row] = duel.rival
            counts[step.term] -= 1
        if steps:
            continue
        # The vote is turned. What is left goes to flips that do not turn it back.
        merit[np.ix_(order, np.arange(merit.shape[1]) != duel.rival)] = -np.inf
        merit[np.arange(len(merit)), tally.labels] = merit[list(flips)] = -np.inf
        best = merit.max(axis=1)
        for _ in range(batch):
            best[~adversary.takes[:, counts > 0].any(axis=1)] = -np.inf
            if best[row := int(best.argmax())] == -np.inf:
                counts[:] = 0
                break
            flips[row], best[row] = int(merit[row].argmax()), -np.inf
            counts[np.flatnonzero(adversary.takes[row] & (counts > 0))[0]] -= 1


def _merit(tally: Tally, level: int) -> Floats:
    """After each single flip, a smooth form of K's lead over its strongest rival."""
    scores = tally.after_one_flip[WORST] * len(tally.labels)
    deficits = np.delete(scores, level, axis=0) - scores[level]
    largest = deficits.max(axis=0)
    return np.asarray(-largest - np.log(np.exp(deficits - largest).sum(axis=0)))
