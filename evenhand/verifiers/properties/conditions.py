"""Claim: every input that meets a condition is favored (or none is), or here is one that is not.

The condition is compiled as a model of rules, on cells that it shares with the model. A witness is
then an input that the rules accept, and that the model does not favor (or does).
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.encoders.models import ways
from evenhand.ir.axes import table_of
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Floats
from evenhand.solvers import find_model
from evenhand.solvers.feasibility.constraints import as_constraint
from evenhand.support.clock import Deadline
from evenhand.support.errors import InputError
from evenhand.verifiers.common.cells import Cells, Target
from evenhand.verifiers.common.difference import BOTH, FIRST_ONLY, DifferenceQuery, Sides
from evenhand.verifiers.common.search import Undecided, find_witness, times_alone
from evenhand.verifiers.properties.problem import Property, PropertyKind, PropertyProblem

_SEEDS = 256
_INPUTS_DRAWN = 2**14


@dataclass(frozen=True, eq=False)
class ConditionSearch:
    problem: PropertyProblem
    asked: Property

    def at_rows(self, deadline: Deadline) -> Floats | None:
        """A row of the table that is a witness."""
        return self._among(self.problem.rows, deadline)

    def by_proof(self, deadline: Deadline) -> Floats | None:
        """A witness, or None if there is none. Raises NotCompilable, Undecided or OutOfTime."""
        problem = self.problem
        if not self._is_met(deadline):
            raise Undecided(
                "no input within the table's ranges meets the condition, so add rows that do"
            )
        problem.require_classes()
        targets = [self._rules, problem.target]
        cells = Cells.on_ranges(targets, problem.axes, {}, deadline)
        return find_witness(DifferenceQuery(self._sides(deadline), targets, cells), deadline)

    def by_trial(self, deadline: Deadline) -> Floats | None:
        """A witness among rows that were moved to the condition's own cells, or near them."""
        problem, random = self.problem, np.random.default_rng(0)
        cells = self._own_cells(deadline)
        inputs = np.resize(problem.rows, (_INPUTS_DRAWN, len(problem.axes)))
        for at, name in enumerate(problem.axes):
            if name in cells.first:
                inputs[:, at] = random.choice(
                    np.r_[cells.first[name], cells.last[name]], len(inputs)
                )
        with suppress(InputError):  # A black box need not take values that never occur.
            if (witness := self._among(inputs, deadline)) is not None:
                return witness
            if len(seeds := inputs[self._meets(inputs)][:_SEEDS]):
                return self._sides(deadline).witness_near(seeds)
        return None

    @cached_property
    def _rules(self) -> Target:
        assert self.asked.condition is not None
        return Target.of_condition(self.asked.condition)

    def _meets(self, inputs: Floats) -> Flags:
        assert self.asked.condition is not None
        return self.asked.condition.holds(table_of(self.problem.axes, inputs))

    def _sides(self, deadline: Deadline) -> Sides:
        problem = self.problem
        sought = FIRST_ONLY if self.asked.kind is PropertyKind.ALWAYS else BOTH
        times = times_alone(problem.target.black_box)
        return Sides(problem.axes, [self._meets, problem.favors], times, deadline, (sought,))

    def _among(self, inputs: Floats, deadline: Deadline) -> Floats | None:
        inside = inputs[self._meets(inputs)]
        return self._sides(deadline).witness_among(inside) if len(inside) else None

    def _own_cells(self, deadline: Deadline) -> Cells:
        return Cells.on_ranges([self._rules], self.problem.axes, {}, deadline)

    def _is_met(self, deadline: Deadline) -> bool:
        """Whether any input meets the condition. Otherwise a certificate would say nothing."""
        if self._meets(self.problem.rows).any():
            return True
        cells = self._own_cells(deadline)
        sizes: dict[Key, int] = {name: len(own) for name, own in cells.first.items()}
        (rules,) = cells.models
        cases = (
            [as_constraint(part, sizes) for part in way.values()]
            for way in ways(rules.parts, not rules.inverted)
        )
        return any(find_model(sizes, case).find(deadline) is not None for case in cases)
