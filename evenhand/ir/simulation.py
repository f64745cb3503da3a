"""The population of a program, drawn by following its statements for many people at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenhand.ir.linear import Linear
from evenhand.ir.program import (
    Assignment,
    Branch,
    LinearTest,
    Product,
    Program,
    Role,
    Statement,
    Test,
)
from evenhand.ir.regions import Draw, NormalDraw
from evenhand.ir.schema import Flags, Floats
from evenhand.support.errors import InputError, require_count

_BATCH = 20_000
_MOST_TRIES_PER_PERSON = 2_000


@dataclass(frozen=True, eq=False, repr=False)
class ProgramPopulation:
    program: Program

    @property
    def kind(self) -> str:
        return "program"

    @property
    def description(self) -> str:
        conditions = [f"{r}()" for r in (Role.ASSUME, Role.QUALIFIED) if r in self.program.roles]
        given = f", given {' and '.join(conditions)}" if conditions else ""
        return f"the people that {self.program.name} draws{given}"

    def sample(self, n: int, random_state: int | None = 0) -> pd.DataFrame:
        """People who meet the conditions: popModel's variables, and `sensitive`."""
        require_count("n", n)
        random = np.random.default_rng(random_state)
        batches = [self._batch(random)]
        while (found := sum(map(len, batches))) < n:
            if (tried := len(batches) * _BATCH) > _MOST_TRIES_PER_PERSON * (found + 500):
                raise InputError(
                    f"Only {found:,} of {tried:,} people drawn from {self.program.name} meet its "
                    "conditions, which is too few to sample."
                )
            batches.append(self._batch(random))
        return pd.concat(batches, ignore_index=True).head(n)

    def _batch(self, random: np.random.Generator) -> pd.DataFrame:
        crowd, everyone = _Crowd(self.program.draws, random), np.ones(_BATCH, dtype=bool)
        # A branch is computed for everyone, also for those whom it would divide by 0.
        with np.errstate(all="ignore"):
            crowd.run(self.program.population, everyone)
            columns = dict(crowd.variables)
            crowd.run(self.program.decision, everyone)
        return pd.DataFrame({**columns, "sensitive": crowd.sensitive})[crowd.kept]

    def __repr__(self) -> str:
        return f"<Population of {self.program.name}>"


class _Crowd:
    def __init__(self, draws: Sequence[Draw], random: np.random.Generator) -> None:
        self.drawn = [_draw(each, random) for each in draws]
        self.variables: dict[str, Floats] = {}
        self.sensitive = np.zeros(_BATCH, dtype=bool)
        self.kept = np.ones(_BATCH, dtype=bool)

    def run(self, statements: Sequence[Statement], here: Flags) -> None:
        for each in statements:
            if isinstance(each, Assignment):
                before = self.variables.get(each.name, np.nan)
                self.variables[each.name] = np.where(here, self._value(each.value), before)
                continue
            holds = self._holds(each.test)
            if isinstance(each, Branch):
                self.run(each.then, here & holds)
                self.run(each.otherwise, here & ~holds)
            elif each.role is Role.SENSITIVE:
                self.sensitive |= here & holds
            elif each.role is not Role.TARGET:
                self.kept &= holds | ~here

    def _value(self, expression: Linear) -> Floats:
        total = np.full(_BATCH, float(expression.number))
        for unknown, weight in expression.weights.items():
            if isinstance(unknown, Product):
                left, right = self._value(unknown.left), self._value(unknown.right)
                term = left / right if unknown.divides else left * right
            else:
                term = self.drawn[unknown] if isinstance(unknown, int) else self.variables[unknown]
            total += weight / expression.denominator * term
        return total

    def _holds(self, test: Test) -> Flags:
        if isinstance(test, LinearTest):
            return np.asarray(test.relation(self._value(test.difference), 0))
        join = np.all if test.needs_all else np.any
        return np.asarray(join([self._holds(part) for part in test.parts], axis=0))


def _draw(draw: Draw, random: np.random.Generator) -> Floats:
    if isinstance(draw, NormalDraw):
        return random.normal(0, float(draw.variance) ** 0.5, _BATCH)
    edges = np.array(draw.edges, dtype=float)
    piece = random.choice(len(draw.masses), _BATCH, p=np.array(draw.masses, dtype=float))
    return random.uniform(edges[piece], edges[piece + 1])
