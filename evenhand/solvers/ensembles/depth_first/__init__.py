"""Claim: bounds on the probability that sums of trees hold, by a compiled depth-first search.

Variables are assigned in one order, so the mass of a partial assignment is a product of chances.
It is settled once its trees' least open leaves reach the bound, or their greatest miss it. A pass
leaves out the assignments under some mass, and the next one lowers that (iterative deepening).
Masses are added as whole numbers, rounded down, so no bound depends on the threads.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import LEAF
from evenhand.ir.network import BayesNet, ancestry
from evenhand.ir.scores import TreeSum
from evenhand.solvers.ensembles.depth_first.layout import lay_out
from evenhand.solvers.ensembles.depth_first.leaves import BITS, SortedLeaves
from evenhand.solvers.goal import SolverGoal
from evenhand.support.jit import in_background, is_done_by, machine_code

# In units of about a nanosecond.
_WORK_IN_A_ROUND = 5 * 10**6
_MOST_WORK_WITHOUT_A_DEADLINE = 3e11
_MOST_BYTES = 2**29
_STEP = 16


def bound_sums(
    sums: Sequence[TreeSum],
    network: BayesNet,
    goal: SolverGoal,
    work: float = math.inf,
    gives_up: Callable[[float, Bounds], bool] = lambda spent, bounds: False,
) -> Bounds | None:
    """None if the tables would take too much memory, work or time. `gives_up` sees the work."""
    keys = {key for each in sums for key in each.keys}
    network = ancestry(network, keys)
    words = sum(len(each.roots) + len(each.test) // (2 * BITS) for each in sums)
    size = words * sum(24 * own.size for own in network.values())
    size += words * sum(BITS * network[key].size + 8 * len(network[key].counts) for key in keys)
    setup = 4e7 + 4 * size + 1e4 * words * len(keys) + 3e3 * len(network) ** 2
    if size > _MOST_BYTES or 2 * setup > min(work, 1e9 * goal.deadline.remaining):
        return None
    if not is_done_by(in_background(load), goal.deadline):
        return ANY_PROBABILITY
    if goal.deadline.remaining == math.inf:
        work = min(work, _MOST_WORK_WITHOUT_A_DEADLINE)

    def stops(spent: float, bounds: Bounds) -> bool:
        return spent + setup > work or (spent > setup and gives_up(spent, bounds))

    return _search(sums, network, goal, stops)


@cache
def load() -> None:
    """Compile the search, or fetch it from numba's cache."""
    one = np.zeros(1, dtype=np.int64)
    _search(
        [TreeSum([], one + LEAF, one, one, one, one, one, 0)], {}, SolverGoal(), lambda *_: False
    )


def _search(
    sums: Sequence[TreeSum],
    network: BayesNet,
    goal: SolverGoal,
    stops: Callable[[float, Bounds], bool],
) -> Bounds:
    from evenhand.solvers.ensembles.depth_first import search  # It imports numba.

    leaves = SortedLeaves(sums)
    levels, rounding = lay_out(leaves, network)
    lanes = [search.allocate(leaves.words, levels, number) for number in range(search.LANES)]
    advance = partial(machine_code(search.advance, (search,)), leaves.words, levels)
    before, least, width = 2.0, search.SHARED / _STEP, 1.0
    with ThreadPoolExecutor(goal.threads) as pool:
        while True:
            for lane in lanes:
                search.restart(leaves.words, lane, least, before)
            while going := [lane for lane in lanes if lane.tally[search.WAITING]]:
                list(pool.map(advance, going, [_WORK_IN_A_ROUND] * len(going)))
                tally = np.sum([lane.tally for lane in lanes], axis=0)
                holds, fails = (tally[:2] / search.UNIT - rounding).tolist()
                bounds = Bounds.probability(holds, 1 - fails)
                if goal.is_met(bounds) or stops(tally[search.WORK], bounds):
                    return bounds
            if not tally[search.LEFT_OUT] or least * search.UNIT < 1:
                return bounds
            step = _next_step(before / least, width, float(bounds.width), goal.max_width)
            before, least, width = least, least / step, float(bounds.width)


def _next_step(step: float, earlier: float, width: float, wanted: float) -> float:
    """A pass repeats the last one's work, so the one that should reach the width is a long step."""
    power = math.log(earlier / width) / math.log(step)
    if width * _STEP ** (-2 * power) >= wanted:
        return _STEP
    needed = float(1.1 * (width / wanted) ** (1 / power))
    return max(needed, 2) if needed < 4 * _STEP else needed / _STEP
