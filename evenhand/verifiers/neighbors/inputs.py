"""The inputs that `vary` and `tolerance` allow in place of a test row."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.certification import Task
from evenhand.ir.schema import Column, Floats
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.support.errors import InputError, first_line, listing
from evenhand.verifiers.neighbors.scales import refitted_scalers
from evenhand.verifiers.neighbors.space import Space, dense

MOST_COMBINATIONS = 5_000
_CELLS_AT_ONCE = 2**21
_KEEP = -1


@dataclass(frozen=True, eq=False)
class Variant:
    """A test row with one choice for the varied columns: a box in the classifier's space."""

    row: int
    replaced: dict[str, Any]
    corners: Floats
    """The features with every tolerance at its low end, and at its high end."""


class Inputs:
    def __init__(self, task: Task, space: Space) -> None:
        self.task, self.space = task, space
        self._seen = {name: Column.of(task.train[name]).values for name in task.vary}
        self._combinations = math.prod(map(len, self._seen.values()))
        if self._combinations > MOST_COMBINATIONS:
            raise InputError(
                f"vary: {listing(task.vary)} take {self._combinations:,} combinations of values, "
                f"and the limit is {MOST_COMBINATIONS:,}. Give a numeric column a tolerance."
            )
        self.moving = self._moving_features()
        """The feature that each column with a tolerance becomes."""
        self.scalers = refitted_scalers(task, space)

    def variants(self, rows: Sequence[int]) -> Iterator[list[Variant]]:
        """Each row's variants, its own values first."""
        step = max(_CELLS_AT_ONCE // (self._combinations * self.space.points.shape[1]), 1)
        for start in range(0, len(rows), step):
            yield from self._batch(rows[start : start + step])

    def values_at(self, variant: Variant, point: Floats) -> dict[str, Any]:
        """The replacements that put the test row at a point of the box, or near it."""
        values = dict(variant.replaced)
        for name, feature in self.moving.items():
            low, high = variant.corners[:, feature]
            if low == high:
                continue
            own, reach = float(self.task.test[name].iloc[variant.row]), self.task.tolerance[name]
            share = round(float(np.clip(2 * (point[feature] - low) / (high - low) - 1, -1, 1)), 9)
            value = own + share * reach
            while abs(value - own) > reach:
                value = math.nextafter(value, own)
            if value != own:
                values[name] = value
        return values

    def _batch(self, rows: Sequence[int]) -> Iterator[list[Variant]]:
        choices = [
            list(product(*(self._choices(name, row) for name in self._seen))) for row in rows
        ]
        owners = np.repeat(rows, [len(each) for each in choices])
        codes = np.array([choice for each in choices for choice in each], dtype=int)
        table = self.task.test[list(self.task.features)].iloc[owners].reset_index(drop=True)
        kept = dict(zip(self._seen, codes.T == _KEEP, strict=True))
        for (name, seen), column in zip(self._seen.items(), codes.T, strict=True):
            pool = pd.concat([seen, table[name]], ignore_index=True)
            positions = np.where(kept[name], len(seen) + np.arange(len(table)), column)
            table[name] = pool.iloc[positions].reset_index(drop=True)
        ends = [self._shifted(table, kept, sign) for sign in ((-1, 1) if self.moving else (0,))]
        corners = iter(np.stack([ends[0], ends[-1]], axis=1))
        for row, each in zip(rows, choices, strict=True):
            yield [Variant(row, self._replaced(choice), next(corners)) for choice in each]

    def _choices(self, name: str, row: int) -> list[int]:
        is_own = self._seen[name].isin([self.task.test[name].iloc[row]]) & self._seen[name].notna()
        return [_KEEP, *np.flatnonzero(~is_own.to_numpy(dtype=bool))]

    def _replaced(self, choice: tuple[int, ...]) -> dict[str, Any]:
        pairs = zip(self._seen.items(), choice, strict=True)
        return {name: seen.array[code] for (name, seen), code in pairs if code != _KEEP}

    def _shifted(self, table: pd.DataFrame, kept: dict[str, Any], sign: int) -> Floats:
        table = table.copy()
        for name in self.moving:
            reach = self.task.tolerance[name] * kept.get(name, True)
            table[name] = table[name].to_numpy(dtype=float, na_value=np.nan) + sign * reach
        try:
            with np.errstate(all="ignore"):
                return dense(self.space.encode(table))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"The learner fails on an input that vary or tolerance allows: {first_line(error)}"
            ) from error

    def _moving_features(self) -> dict[str, int]:
        names = [name for name, reach in self.task.tolerance.items() if reach]
        moving: dict[str, int] = {}
        if not names:
            return moving
        lineage = Lineage(self.space.steps, self.task.features)
        try:
            sources = lineage.sources()
        except NotCompilable as cause:
            raise InputError(f"A tolerance is not modelled here: {cause}.") from cause
        for feature, (name, own) in enumerate(zip(sources, lineage.features, strict=True)):
            if name not in names:
                continue
            if not own.is_monotone or own.hides_gaps_of(own.acting):
                steps = " and ".join(dict.fromkeys(stage.visit.name for stage in own.stages))
                raise InputError(
                    f"tolerance: {name!r} passes through {steps}, which may not keep its order. "
                    "Use vary for it."
                )
            if moving.setdefault(name, feature) != feature:
                raise InputError(f"tolerance: {name!r} becomes several features. Use vary for it.")
        return moving
