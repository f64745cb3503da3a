"""Claim: the search for twins ends with a confirmed pair, with none that exists, or with a reason.

It meets every pair of cells that may hold a split pair. A candidate that `predict` does not split
is within rounding of a threshold, or in cells that are too wide. For trees it is settled: all
inputs that reach the same leaves get the same decisions. Otherwise its cells are cut and the search
starts again, or the answer is unknown.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from evenhand.ir.clock import OutOfTime
from evenhand.ir.network import Key
from evenhand.ir.schema import Floats, Value
from evenhand.solvers.satisfy import MOST_ADDED, Search
from evenhand.verifiers.individuals import trials
from evenhand.verifiers.individuals.cells import Cells
from evenhand.verifiers.individuals.question import Pair, Question
from evenhand.verifiers.individuals.twins import Twins

HALVINGS = 64
_MOST_CUTTINGS = 12
_PIECES = 32
_MOST_CELLS_OF_TWINS = 2**13
_STEPS_FOR_A_ROW = 20_000
_MOST_ROWS = 50_000

_ROUNDING = (
    "some twins score so near the threshold that rounding could part them, though none that was "
    "tried got different decisions"
)


class Undecided(Exception):
    """The message completes the sentence "No pair was found, but ..."."""


def find_pair(twins: Twins, label: Value) -> Pair | None:
    """Twins of which just one gets `label`, or None if there are none."""
    question = twins.question
    cuts: dict[str, Floats] = {}
    for _ in range(_MOST_CUTTINGS):
        for name in twins.second:
            if twins.sizes[name] > _MOST_CELLS_OF_TWINS:
                raise Undecided(
                    f"the model tells over {_MOST_CELLS_OF_TWINS:,} values of {name!r} apart"
                )
        pair, doubt = _search(twins)
        if pair is not None:
            return pair
        if doubt is None:
            if why := next(iter(twins.cells.obstacles.values()), None):
                raise Undecided(f"the numbers between those that occur are not covered: {why}")
            return None
        if twins.cells.is_stepwise or not (more := _cuts_in(twins, doubt)):
            break
        cuts |= {name: np.r_[cuts.get(name, []), own] for name, own in more.items()}
        twins = Twins(question, Cells.of(question, label, cuts))
    if (pair := _search(twins, surely=True)[0]) is not None:
        return pair
    raise Undecided(_ROUNDING)


def pair_at_a_row(twins: Twins) -> Pair | None:
    """For trees: a row and a twin anywhere within the tolerances, if a short search finds one."""
    question = twins.question
    at_a_row, rows = twins.at_a_row(question.rows[:_MOST_ROWS])
    for case in twins.cases():
        search = Search(twins.sizes, [at_a_row, *case])
        with suppress(OutOfTime):
            for _ in range(MOST_ADDED):
                if (
                    found := search.find(question.deadline, _STEPS_FOR_A_ROW - search.steps)
                ) is None:
                    break
                leaf = next(
                    at
                    for at, (_, box) in enumerate(at_a_row.terms[0])
                    if all(mask >> found[key] & 1 for key, mask in box.items())
                )
                pair = _from_row(twins, found, question.rows[rows[leaf]], leaf < len(rows) // 2)
                if question.confirms(pair):
                    return pair
    return None


def _from_row(twins: Twins, found: Mapping[Key, int], row: Floats, is_first: bool) -> Pair:
    pair = np.array([row, row])
    for at, name in enumerate(twins.question.axes):
        if name in twins.second:
            cell = found[twins.second[name] if is_first else name]
            first, last = twins.cells.first[name][cell], twins.cells.last[name][cell]
            pair[1, at] = first if np.isnan(row[at]) else np.clip(row[at], first, last)
    return pair


def _search(twins: Twins, *, surely: bool = False) -> tuple[Pair | None, Mapping[Key, int] | None]:
    """A confirmed pair, or else the cells of a candidate that is not settled, or neither."""
    question, doubt = twins.question, None
    for case in twins.cases(surely=surely):
        search = Search(twins.sizes, case)
        for tried in range(MOST_ADDED + 1):
            if (found := search.find(question.deadline)) is None:
                break
            if question.confirms(pair := twins.pair_in(found)):
                return pair, None
            if (
                twins.cells.is_stepwise
                and tried < MOST_ADDED
                and not question.split(*pair[:, None])
            ):
                search.require(twins.elsewhere(found), 1)
                continue
            doubt = found
            if not twins.cells.is_stepwise and _cuts_in(twins, found):
                return _near(question, pair), found
    return None, doubt


def _near(question: Question, pair: Pair) -> Pair | None:
    found = trials.among(question, pair)
    return trials.near(question, pair, HALVINGS) if found is None else found


def _cuts_in(twins: Twins, found: Mapping[Key, int]) -> dict[str, Floats]:
    """Points that would make these cells narrower, in the columns that matter."""
    cuts = {}
    for name, first in twins.cells.first.items():
        cells = [found[name], found[twins.second.get(name, name)]]
        lows, highs = first[cells], twins.cells.last[name][cells]
        if len(first[~np.isnan(first)]) > 1 and (is_wide := lows < highs).any():
            cuts[name] = np.linspace(lows[is_wide], highs[is_wide], _PIECES + 1).ravel()
    return cuts
