"""Deciding a batch of test rows, and finding their radii."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from evenhand.ir.schema import Integers
from evenhand.support.clock import OutOfTime
from evenhand.verifiers.neighbors.inputs import Variant
from evenhand.verifiers.neighbors.judge import Doubt, Judge, Ruling

_JUDGES_KEPT = 16


@dataclass(frozen=True, eq=False)
class Court:
    """Everything that a worker needs to decide some rows."""

    judge: Judge
    predictions: Integers

    def decide(self, rows: Sequence[int]) -> list[tuple[Ruling, int | None]]:
        judge, task = self.judge, self.judge.task

        @lru_cache(_JUDGES_KEPT)
        def judge_for(total: int) -> Judge:
            bias = task.bias.scaled_to(total)
            return Judge(judge.inputs, judge.classes, judge.selection, bias, refute=False)

        rulings, radii = dict.fromkeys(rows, Ruling(doubt=Doubt.TIME)), {}
        with suppress(OutOfTime):
            task.deadline.check()
            for row, variants in zip(rows, judge.inputs.variants(rows), strict=True):
                rulings[row] = judge.rule(variants, int(self.predictions[row]))
                if task.radius:
                    radii[row] = self._radius(variants, rulings[row], judge_for)
                task.deadline.check()
        if task.refute:
            still_open = {row: int(self.predictions[row]) for row in rows if rulings[row].doubt}
            rulings |= judge.attack_scales(still_open)
        return [(rulings[row], radii.get(row)) for row in rows]

    def _radius(
        self, variants: Sequence[Variant], ruling: Ruling, judge_for: Callable[[int], Judge]
    ) -> int:
        """By doubling and then halving. It never contradicts the row's own verdict."""
        task, prediction = self.judge.task, int(self.predictions[variants[0].row])
        total = task.bias.count()
        if not task.bias.terms:
            return 0 if ruling.is_certified else -1
        low, high = (total, max(len(task.train), total) + 1) if ruling.is_certified else (-1, total)
        while high - low > 1 and not task.deadline.passed:
            middle = min((low + high) // 2, 2 * low + 2)
            with suppress(OutOfTime):
                is_certified = judge_for(middle).rule(variants, prediction).is_certified
                low, high = (middle, high) if is_certified else (low, middle)
        return low
