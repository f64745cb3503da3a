"""Bounds on any score after retraining, given ranges for the moves of the training rows' scores.

Let the weights move by δ, so that row j's score moves by u_j = x_j·δ and its residual by D_j(u_j),
which also depends on whether the row is kept, flipped or removed. With Λ the penalty and r the
gradient at which the solver stops, every retraining meets

    Σ D_j x_j = Λδ - r,  and so, times δ,  Σ u_j D_j = δΛδ - δ·r.

Take any slopes h_j, H = Σ h_j x_j x_jᵀ + Λ, and for a direction z let v = H⁻¹z. For any price μ:

    z·δ = Σ [ (v·x_j) (D_j + h_j u_j) + μ u_j D_j ] + v·r + μ (δ·r - δΛδ)

Claim: if each u_j is in its range, z·δ is at most `upper(z)`. That takes each bracket at its worst
u_j, and changes the rows that gain most from it. The price charges every row for moving, so that
they cannot all be at their worst at once. Added rows and extra penalty are further brackets.

The rows of a rare category can move very far, as when all of them get one label. Their slopes are
then near 0. For them the bracket has the whole residual in place of D_j's second appearance, since
u times that is bounded however far u goes. The difference is linear in δ, and is taken from z.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from evenhand.ir.bias import Kind
from evenhand.ir.schema import Floats
from evenhand.support.clock import NEVER, Deadline
from evenhand.support.jit import compiled
from evenhand.support.workers import spread
from evenhand.verifiers.linear import kernels
from evenhand.verifiers.linear.kernels import EFFECTS, PRICES
from evenhand.verifiers.linear.problem import EPSILON, Changes, PenalizedFit, inverse

_CELLS_AT_ONCE = 2**20
_FAR_LOGIT, _FAR_RIDGE = 12.0, 4.0
"""A row whose score can move further is treated as one of a rare category."""
_TRIALS = 9
_kernel = cache(compiled)


@dataclass(frozen=True, eq=False)
class Moves:
    """The least and the greatest move of each of some scores. They hold 0."""

    low: Floats
    high: Floats

    @property
    def reach(self) -> Floats:
        return np.maximum(-self.low, self.high)


@dataclass(frozen=True, eq=False)
class Relaxation:
    problem: PenalizedFit
    changes: Changes
    rows: Moves
    """(n,), of the training rows. Not read if `is_exact`."""
    axes: Moves
    """(d + 1,), of each weight and then of the typical row."""
    deadline: Deadline = NEVER
    n_jobs: int | None = None

    @property
    def is_exact(self) -> bool:
        """Whether scores are linear in the changes, but for the solver's tolerance."""
        return self.changes.only_flips and not self.problem.is_logistic

    def greatest(self, directions: Floats, enough: float = -np.inf) -> Floats:
        """Upper bounds (m,) on `directions` (m, d) times the retrained weights.

        A bound that is below `enough` is not tightened further.
        """
        center = directions @ self.problem.optimum
        return center + self.upper(directions, enough=enough - center)

    def first_order(self, kind: Kind, row: int) -> Floats:
        """(d,): the weights' first-order move if one row is flipped or removed. For two classes."""
        return np.asarray(self._inverse @ self.problem.design[row] * self._steps[kind][row])

    def upper(
        self,
        directions: Floats,
        *,
        enough: Floats | float = -np.inf,
        remainder: bool = False,
        search: Floats | None = None,
        trials: int = _TRIALS,
    ) -> Floats:
        """Upper bounds (m,) on how far `directions` (m, d) times the weights can rise.

        With `remainder`, the first-order effects of flips and removals are left out. `search` is
        from `price_search`, and is updated in place, so that a later call can go on from there.
        """
        states = self.price_search(len(directions)) if search is None else search
        goals = np.broadcast_to(enough, len(directions))
        size = max(_CELLS_AT_ONCE // len(self.problem.targets), 1)
        parts = [slice(at, at + size) for at in range(0, len(directions), size)]
        if not self.is_exact:
            self._table  # noqa: B018  The threads share one.

        def bound(part: slice) -> tuple[Floats, Floats]:
            self.deadline.check()
            state = states[part].copy()
            return self._minimize(directions[part], goals[part], state, trials, remainder), state

        bounds = np.empty(len(directions))
        found = spread(bound, parts, self.n_jobs if len(parts) > 1 else 1, prefer="threads")
        for part, (values, state) in zip(parts, list(found), strict=True):
            bounds[part], states[part] = values, state
        return np.where(np.isnan(bounds), np.inf, bounds)

    def price_search(self, count: int) -> Floats:
        """(count, 2): the logarithm of a price over the largest effect, and its next step."""
        return np.tile([0.0 if self.changes.additions else -2.0, -1.0], (count, 1))

    def _minimize(
        self, directions: Floats, enough: Floats, search: Floats, trials: int, remainder: bool
    ) -> Floats:
        """Every price gives a bound. It is convex in the price, so a pattern search will do."""
        solved = directions @ self._inverse
        effects = solved @ self.problem.design.T
        error = np.abs(directions - solved @ self.hessian) @ self.axes.reach[:-1]
        error += np.abs(directions) @ self._weights * self._roundoff
        if self.is_exact:
            gained = 0.0 if remainder else self._exact_gain(effects, enough - error)
            return error + self._stopping(solved) + gained
        unit = np.maximum(np.abs(effects).max(axis=1), 1e-100)
        best = self._lagrangian(solved, effects, unit * np.exp(search[:, 0]), remainder)
        for _ in range(trials - 1):
            if not len(rows := np.flatnonzero(best + error >= enough)):
                break
            level, step = search[rows].T
            moved = np.clip(level + step, -12, 4)
            own = effects if len(rows) == len(effects) else effects[rows]
            tried = self._lagrangian(solved[rows], own, unit[rows] * np.exp(moved), remainder)
            is_better = tried < best[rows]
            best[rows] = np.minimum(tried, best[rows])
            back = -np.sign(step) * np.maximum(np.abs(step) * 0.5, 0.4)
            search[rows, 0] = np.where(is_better, moved, level)
            search[rows, 1] = np.where(is_better, np.clip(1.5 * step, -3, 3), back)
        return best + error

    def _exact_gain(self, effects: Floats, enough: Floats) -> Floats:
        first, *other = (self.problem.flipped - self.problem.targets[:, None]).T
        gains = np.maximum(effects * first, effects * other[0]) if other else effects * first
        most = self.changes.most_gained({Kind.FLIP: gains})
        for at in np.flatnonzero(most >= enough) if len(self.changes.pools) > 1 else ():
            most[at] = gains[at, self.changes.best_rows(Kind.FLIP, gains[at])].sum()
        return most

    def _lagrangian(
        self, solved: Floats, effects: Floats, prices: Floats, remainder: bool
    ) -> Floats:
        pull, shift, constant = self._far_rows
        total, gains = prices * constant, np.empty((len(self._kinds), *effects.shape))
        _kernel(kernels.interpolate)(effects, prices, shift, self._table, total, gains)
        by_kind = dict(zip(self._kinds, gains, strict=True))
        for kind in self._kinds if remainder else ():
            by_kind[kind] -= effects * self._steps[kind]
        solved = solved - np.outer(prices, pull)
        total += self.changes.most_gained(by_kind) + self._stopping(solved)
        total += prices * self._stopping_energy + self._from_penalty(solved, prices[:, None])
        return np.asarray(total + sum(self._from_additions(solved, prices)))

    def _from_penalty(self, solved: Floats, prices: Floats) -> Floats:
        """More penalty on a weight acts as a row that has that feature alone, and the target 0."""
        weights = self.problem.optimum
        move = np.clip(-(solved / prices + weights) / 2, self.axes.low[:-1], self.axes.high[:-1])
        shares = np.maximum(-(solved + prices * move) * (weights + move), 0)
        return np.asarray((shares * self.changes.extra_penalty).sum(axis=1))

    def _from_additions(self, solved: Floats, prices: Floats) -> Iterator[Floats]:
        """For a row with residual F: (effect + μu)(F - u) is at most (effect + μF)² / 4μ."""
        form = solved - np.outer(prices, self.problem.optimum)
        for each in self.changes.additions:
            middle = form @ (each.high + each.low) / 2
            farthest = np.abs(middle[:, None] + np.outer(prices, each.targets)).max(axis=1)
            farthest += np.abs(form) @ (each.high - each.low) / 2
            yield each.count * farthest**2 / (4 * prices) * (1 + self._roundoff)

    def _stopping(self, solved: Floats) -> Floats:
        """The greatest v·r."""
        ball = self.changes.tolerance.ball * np.linalg.norm(solved, axis=1)
        return np.asarray(np.abs(solved) @ self._gradient_box + ball)

    @cached_property
    def _stopping_energy(self) -> float:
        """The greatest δ·r - δΛδ. The intercept is written with the typical row's score."""
        box, penalty = self._gradient_box + self.changes.tolerance.ball, self.problem.penalty
        reach, free = self.axes.reach[:-1], 0.0
        if not penalty[-1]:
            free = box[-1] * self.axes.reach[-1]
            box = box[:-1] + box[-1] * np.abs(self.problem.typical_row[:-1])
            penalty, reach = penalty[:-1], reach[:-1]
        move = np.minimum(box / (2 * penalty), reach)
        return float(free + move @ (box - penalty * move))

    @cached_property
    def _roundoff(self) -> float:
        """The relative error of a sum over the rows, or of a Cholesky solve, with room to spare."""
        rows, width = self.problem.design.shape
        rows += sum(each.count for each in self.changes.additions)
        return float(2 * (rows + 4 * width + 16) * (self.changes.tolerance.rounding + EPSILON))

    @cached_property
    def _weights(self) -> Floats:
        """(d,): the greatest size of each retrained weight."""
        return np.abs(self.problem.optimum) + self.axes.reach[:-1]

    @cached_property
    def _gradient_box(self) -> Floats:
        """(d,): the tolerance, the gradient at our own optimum, and the rounding of both sides."""
        problem, changes = self.problem, self.changes
        squares = (problem.design**2).sum(axis=0) + problem.penalty + changes.extra_penalty
        rows = len(problem.targets)
        for each in changes.additions:
            squares = squares + each.count * np.maximum(each.low**2, each.high**2)
            rows += each.count
        norms = np.sqrt(squares)
        noise = self._roundoff * norms * (norms @ self._weights + 4 * np.sqrt(rows))
        return np.asarray(changes.tolerance.box + np.abs(problem.gradient(problem.optimum)) + noise)

    @cached_property
    def _slopes(self) -> Floats:
        """(n,). Any are sound. The chord over the range keeps `D + slope * u` small."""
        problem, low, high = self.problem, self.rows.low - 1e-4, self.rows.high + 1e-4
        if not problem.is_logistic:
            return (_FAR_RIDGE / np.maximum(self.rows.reach, _FAR_RIDGE)) ** 2
        rise = problem.link(problem.scores + high) - problem.link(problem.scores + low)
        return rise / (high - low)

    @cached_property
    def hessian(self) -> Floats:
        return self.problem.hessian(self._slopes)

    @cached_property
    def _inverse(self) -> Floats:
        return inverse(self.hessian)

    @cached_property
    def _steps(self) -> dict[Kind, Floats]:
        """(n,): D(0) under each kind of change."""
        problem = self.problem
        return {Kind.FLIP: problem.flipped[:, 0] - problem.targets, Kind.FAKE: -problem.residuals}

    @cached_property
    def _offsets(self) -> Floats:
        """(n,): the residual of a row that can move far, and 0 for the others."""
        far = _FAR_LOGIT if self.problem.is_logistic else _FAR_RIDGE
        return np.where(self.rows.reach > far, self.problem.residuals, 0.0)

    @cached_property
    def _far_rows(self) -> tuple[Floats, Floats, float]:
        """What the offsets take from v (d,) and from the effects (n,), and the error in that."""
        direction = self._offsets @ self.problem.design
        pull = direction @ self._inverse
        error = np.abs(direction - pull @ self.hessian) @ self.axes.reach[:-1]
        return pull, self.problem.design @ pull, float(error)

    @cached_property
    def _kinds(self) -> tuple[Kind, ...]:
        removes = any(pool.kind is Kind.FAKE for pool in self.changes.pools)
        return (Kind.FLIP, Kind.FAKE) if removes else (Kind.FLIP,)

    @cached_property
    def _table(self) -> Floats:
        """(n, NODES, 1 + kinds), as `kernels.interpolate` reads it."""
        low, high = self.rows.low[:, None], self.rows.high[:, None]
        linear = np.outer(self._slopes, EFFECTS) + np.outer(self._offsets, PRICES)
        given = self.problem.targets if self.problem.unchanged is None else self.problem.unchanged
        kept = self._shares(given, linear)
        changed = [np.max([self._shares(y, linear) for y in self.problem.flipped.T], axis=0)]
        if Kind.FAKE in self._kinds:
            lost = -self.problem.residuals[:, None]
            ends = [(EFFECTS + PRICES * u) * lost + linear * u for u in (low, high)]
            changed.append(np.maximum(*ends))
        table = np.stack([kept, *(each - kept for each in changed)], axis=2)
        rounding = self._roundoff * np.abs(table).sum(axis=2)
        table[:, :, 0] += rounding + 64 * EPSILON * (1 + high - low) ** 2
        return table

    def _shares(self, targets: Floats, linear: Floats) -> Any:
        """(n, NODES): the brackets of rows that stay in the table, with these targets."""
        problem, low, high = self.problem, self.rows.low, self.rows.high
        if problem.is_logistic:
            constants = targets - problem.residuals
            rows = np.column_stack([problem.scores, low, high, self._slopes, self._offsets])
            table = np.empty_like(linear)
            _kernel(kernels.tabulate_logistic)(np.column_stack([rows, constants]), table)
            return table
        step = (targets - problem.targets)[:, None]
        rise = PRICES * step - EFFECTS + linear
        move = np.clip(rise / np.maximum(2 * PRICES, 1e-100), low[:, None], high[:, None])
        return EFFECTS * step + move * (rise - PRICES * move)
