"""Claim: no allowed table gives the favored test rows a greater total weight than `most` says.

Each score is its center, plus the first-order effects of the changes, plus a remainder that
`relaxation` bounds. A mixed-integer program chooses one set of changes for all test rows, and has a
binary variable for each row that they turn. Every allowed table is one of its solutions, with room
to spare for the solver's tolerances, so its dual bound holds wherever the search stops.
"""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Witness
from evenhand.ir.schema import Floats, Integers, distinct_rows
from evenhand.support.clock import Deadline, OutOfTime
from evenhand.verifiers.linear.attacks import InfluenceAttack
from evenhand.verifiers.linear.relaxation import Relaxation

_MOST_ENTRIES, _MOST_BINARIES = 300_000, 400
_WORK, _MOST_NODES = 20_000_000, 2000
_ROOM = 1e-5
_WIDTHS, _STEPS = (1.0, 0.3), 3


@dataclass(frozen=True, eq=False)
class _Program:
    """Alike training rows share a column, and alike test rows a binary variable."""

    members: list[tuple[Kind, Integers]]
    """For each column, the training rows that it counts."""
    matrix: sparse.csr_array
    """Its variables are those columns, the weights' first-order move, and the binaries."""
    ends: Floats
    """(2, constraints)"""
    limits: Floats
    """(2, variables)"""


@dataclass(frozen=True, eq=False)
class LinearSums:
    attack: InfluenceAttack
    relaxation: Relaxation | None
    favored: list[bool]
    """For each of the two classes."""
    rows: Integers
    """The test rows that the weights are for."""
    deadline: Deadline

    def most(self, weights: Floats) -> tuple[float, list[Witness]]:
        queries, places = self._distinct
        # What each distinct row gains by a positive score, and then by leaving its present side.
        totals = np.bincount(places, weights, len(queries)).astype(float)
        gains = totals * (self.favored[1] - self.favored[0])
        is_positive = queries @ self.attack.fit.optimum > 0
        present = weights.sum() * self.favored[0] + gains @ is_positive
        turned, witnesses = np.where(is_positive, -gains, gains), list(self._ascents(gains))
        try:
            program = self._program
        except OutOfTime:
            program = None
        if program is None or not turned.any() or not (remaining := self.deadline.remaining):
            return math.inf, witnesses
        scale, size = np.abs(turned).max(), program.matrix.shape[1]
        costs = np.r_[np.zeros(size - len(turned)), -turned / scale]
        nodes = min(_WORK // program.matrix.nnz, _MOST_NODES)
        found = _solve(
            costs,
            integrality=np.arange(size) >= size - len(turned),
            bounds=Bounds(*program.limits),
            constraints=LinearConstraint(program.matrix, *program.ends),
            options={"node_limit": nodes, "time_limit": remaining, "mip_rel_gap": 0.01},
        )
        if found.x is None or found.mip_dual_bound is None:
            return math.inf, witnesses
        witnesses += self._rounded(program, found.x)
        return float(present + scale * (_ROOM * len(turned) - found.mip_dual_bound)), witnesses

    @cached_property
    def _distinct(self) -> tuple[Floats, Integers]:
        queries, places = np.unique(
            self.attack.linear.queries[self.rows], axis=0, return_inverse=True
        )
        return queries, places.ravel()

    def _ascents(self, gains: Floats) -> Iterator[Witness]:
        """Follow the gradient of the total, with each decision smoothed over some width."""
        queries, start = self._distinct[0], self.attack.fit.optimum
        typical = np.abs(queries @ start).mean() + 1e-12
        for width in _WIDTHS:
            weights = start
            for _ in range(_STEPS):
                if self.deadline.passed:
                    return
                nearness = 1 / (1 + (queries @ weights / (width * typical)) ** 2)
                witness, after = next(self.attack.tries((gains * nearness) @ queries))
                weights = (weights + after) / 2
                yield witness

    @cached_property
    def _program(self) -> _Program | None:
        relaxation, queries = self.relaxation, self._distinct[0]
        if relaxation is None or not relaxation.changes.pools or len(queries) > _MOST_BINARIES:
            return None
        fit, pools = relaxation.problem, relaxation.changes.pools
        traits = np.column_stack([fit.design, fit.targets, *(pool.eligible for pool in pools)])
        alike = distinct_rows(traits)[1]
        cells = np.split(np.argsort(alike, kind="stable"), np.bincount(alike).cumsum()[:-1])
        columns = [(pool, own) for pool in pools for own in cells if pool.eligible[own[0]]]
        if not 0 < (len(columns) + len(queries)) * queries.shape[1] <= _MOST_ENTRIES:
            return None
        moves = np.array([relaxation.first_order(pool.kind, own[0]) for pool, own in columns])
        # In an orthonormal basis of the test rows, the program does not depend on features' units.
        basis, mix = np.linalg.qr(queries / np.maximum(np.abs(queries).max(axis=0), 1e-100))
        moves = (moves * np.maximum(np.abs(queries).max(axis=0), 1e-100)) @ mix.T

        signs = np.where(queries @ self.attack.fit.optimum > 0, -1.0, 1.0)
        outward = queries * signs[:, None]
        center = outward @ fit.optimum
        low, high = (sign * relaxation.upper(sign * outward, remainder=True) for sign in (-1, 1))
        uses = np.array([[own is pool for own, _ in columns] for pool in pools], dtype=float)
        counts = np.array([pool.count for pool in pools], dtype=float)
        effects = (basis * signs[:, None]) @ moves.T
        caps = np.array([min(len(own), pool.count) for pool, own in columns], dtype=float)
        fall, rise = (_knapsack(sign * effects, caps, uses, counts) for sign in (-1, 1))
        room = _ROOM * (1 + counts.sum() * 1e-2 + fall + rise)
        # A turned row's score has reached 0, and another's has not passed it.
        needed, allowed = -center - high - room, -center - low + room
        lines = sparse.csr_array(basis * signs[:, None])
        matrix = sparse.block_array(
            [
                [uses, None, None],
                [moves.T, -sparse.eye_array(len(mix)), None],
                [None, lines, sparse.diags_array(-(needed + fall))],
                [None, lines, sparse.diags_array(allowed - rise)],
            ],
            format="csr",
        )
        free, zeros = np.full(len(queries), np.inf), np.zeros(len(mix))
        ends = [np.r_[0 * counts, zeros, -fall, -free], np.r_[counts, zeros, free, allowed]]
        limits = [np.r_[0 * caps, zeros - np.inf, 0 * signs], np.r_[caps, zeros + np.inf, signs**2]]
        if not np.isfinite(matrix.data).all():
            return None
        members = [(pool.kind, own) for pool, own in columns]
        return _Program(members, matrix, np.array(ends), np.array(limits))

    def _rounded(self, program: _Program, point: Floats) -> list[Witness]:
        """Whole numbers of changes that turn the solution's rows, or come as near as they can."""
        count, binaries = len(program.members), len(self._distinct[0])
        turned, limits = np.round(point[-binaries:]), program.limits.copy()
        limits[:, -binaries:] = turned
        ends, slack = program.ends.copy(), np.zeros((program.matrix.shape[0], 1))
        slack[-2 * binaries : -binaries, 0], ends[1, -binaries:] = -turned, np.inf
        found = _solve(
            np.r_[np.zeros(len(point)), -1],
            bounds=Bounds(*np.column_stack([limits, [-np.inf, 1]])),
            constraints=LinearConstraint(sparse.hstack([program.matrix, slack]), *ends),
            options={"time_limit": self.deadline.remaining},
        )
        if found.x is None:
            return []
        witnesses, random = [], np.random.default_rng(0)
        for start in random.random(8):  # Systematic sampling keeps each pool's total.
            amounts = np.diff(np.floor(np.r_[0, np.cumsum(found.x[:count].clip(0))] + start))
            chosen: dict[Kind, set[int]] = {Kind.FLIP: set(), Kind.FAKE: set()}
            for (kind, own), amount in zip(program.members, amounts.astype(int), strict=True):
                chosen[kind].update(own[:amount].tolist())
            flips, removals = chosen[Kind.FLIP] - chosen[Kind.FAKE], chosen[Kind.FAKE]
            both = (np.array(sorted(each), np.intp) for each in (flips, removals))
            witnesses.append(self.attack.witness(*both))
        return witnesses


def _solve(costs: Floats, options: dict[str, float], **program: Any) -> Any:
    """HiGHS may print a line of its own, which would spoil a report on standard output."""
    with ExitStack() as stack:
        with suppress(OSError):  # There is no standard output.
            stack.callback(os.close, saved := os.dup(1))
            stack.callback(os.dup2, saved, 1)
            with Path(os.devnull).open("wb") as nowhere:
                os.dup2(nowhere.fileno(), 1)
        return milp(costs, options={**options, "presolve": False}, **program)


def _knapsack(effects: Floats, caps: Floats, uses: Floats, counts: Floats) -> Floats:
    """For each line of `effects`, the most that each pool's count of its columns adds up to."""
    total = np.zeros(len(effects))
    for own, count in zip(uses > 0, counts, strict=True):
        order = np.argsort(-effects[:, own], axis=1)
        taken = np.diff(np.minimum(np.cumsum(caps[own][order], axis=1), count), axis=1, prepend=0)
        total += (np.take_along_axis(effects[:, own], order, 1).clip(0) * taken).sum(axis=1)
    return total
