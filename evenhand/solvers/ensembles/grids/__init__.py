"""Claim: bounds on the probability that sums of trees hold, which close as the boxes get smaller.

As in `splitting`, but two ordered columns are never split. A box bounds every cell of their grid
at once, settles the cells that are decided, and shrinks to the rest. Each mass is a sum of
products of non-negative numbers, so its rounding error is relative. numba compiles the passes.
"""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.ir.bounds import Bounds
from evenhand.ir.events import LEAF
from evenhand.ir.network import BayesNet
from evenhand.ir.schema import Floats
from evenhand.ir.scores import TreeSum
from evenhand.solvers.ensembles.frontier import ACCEPTED, REJECTED, UNDECIDED, Frontier, SplitResult
from evenhand.solvers.ensembles.grids import branching, cells, inference, pruning, split_step, tiles
from evenhand.solvers.ensembles.grids.layout import lay_out
from evenhand.solvers.goal import SolverGoal
from evenhand.support.jit import machine_code

_NODES_IN_A_ROUND = 5e7
_MODULES = (pruning, inference, tiles, cells, branching, split_step)


@cache
def load() -> None:
    """Compile the passes, or fetch them from numba's cache."""
    one = np.zeros(1, dtype=np.int64)
    bound_sums([TreeSum([], one + LEAF, one, one, one, one, one, 0)], {}, SolverGoal())


def bound_sums(sums: Sequence[TreeSum], network: BayesNet, goal: SolverGoal) -> Bounds | None:
    """None if the network is too wide for elimination."""
    if (laid_out := lay_out(sums, network)) is None:
        return None
    atoms, forest, program = laid_out
    workspaces = [split_step.allocate(atoms, forest, program) for _ in range(goal.threads)]
    split_all = partial(machine_code(split_step.split_all, _MODULES), atoms, forest, program)

    def split(boxes: NDArray[Any], _: Floats) -> SplitResult:
        """A box is a row with a bit for each atom."""
        alive = np.unpackbits(boxes, axis=1, count=len(atoms.chances)).view(bool).repeat(2, axis=0)
        inside, settled = np.zeros((2, len(alive), 3))
        starts = np.arange(1, len(workspaces)) * len(boxes) // len(workspaces) * 2
        shares = (np.split(each, starts) for each in (alive, inside, settled))
        list(pool.map(split_all, workspaces, *shares))
        left = inside[:, UNDECIDED] > 0
        settled[~left] += inside[~left]
        accepted, rejected = (math.fsum(settled[:, at].tolist()) for at in (ACCEPTED, REJECTED))
        return SplitResult(np.packbits(alive[left], axis=1), inside[left], accepted, rejected, 0.0)

    whole = np.packbits(np.ones((1, len(atoms.chances)), dtype=bool), axis=1)
    most = max(int(_NODES_IN_A_ROUND / (len(forest.events) + len(atoms.chances))), 4)
    # What is inside a box is replaced when it is split, so the masses that count add up to 1.
    error = program.rounding + len(workspaces[0].grid.verdicts) * 2.0**-53
    with ThreadPoolExecutor(len(workspaces)) as pool:
        frontier = Frontier(split(whole, np.ones(1))._replace(error=error))
        return frontier.refine(split, goal, lambda wanted, _: min(wanted, most))
