"""Claim: a decision that is ruled out occurs nowhere in a box, for a mitigator and a person's draw.

Each person keeps one uniform draw, and gets class 1 where their chance exceeds it. The chance is a
weighted sum of some models' decisions, so what each may decide in a box bounds it. Over the draws,
a person may then be favored at least as often as their best chance in the box says.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from evenhand.ir.schema import Flags, Floats, Integers
from evenhand.ir.shift import Shift
from evenhand.readers.models.mixtures import weighted_rules
from evenhand.readers.preprocessing.pipelines import NotCompilable
from evenhand.readers.subjects import Subject, read_subject
from evenhand.support.clock import Deadline
from evenhand.verifiers.groups.shift.decisions import BoxDecider, Decisions, Sampler
from evenhand.verifiers.groups.shift.people import Mover

_ROUNDING = 1e-9

DeciderOf = Callable[[Any, Subject, Mover], tuple[BoxDecider, float]]
"""For a model that draws nothing. The number is the largest size of a shift that it decides."""


class MitigatorDecider(Sampler):
    """Raises NotCompilable or OutOfTime."""

    def __init__(
        self,
        subject: Subject,
        mover: Mover,
        shift: Shift,
        decider_of: DeciderOf,
        deadline: Deadline,
    ) -> None:
        super().__init__(subject, mover, None, deadline)
        mitigator, people, columns = subject.black_box.mitigator, mover.people, subject.columns
        if mitigator is None or people.favored is None:
            raise NotCompilable("its draws are known only for rows")
        if set(mitigator.sensitive) & set(mover.columns):
            raise NotCompilable("the shift changes the groups that its thresholds depend on")
        self._draws, self._inverted = mitigator.draws(len(people)), not subject.outcomes.favorable
        self._constant, today = np.zeros((2, len(people)))
        self._members: list[tuple[float, Flags, BoxDecider]] = []
        self.reach = np.inf
        for weight, rule, among in weighted_rules(mitigator, columns):
            deadline.check()
            applies = np.ones(len(people), dtype=bool)
            for name, flags in among.items():
                applies &= flags[columns[name].codes]
            if rule is True:
                self._constant += weight * applies
                continue
            model, label = rule
            member = read_subject(model, people.table, label, features=mitigator.inputs)
            favored = member.outcomes.favored
            own = Mover(replace(people, favored=favored), shift, member.black_box.inputs)
            decider, reach = decider_of(model, member, own)
            if decider.why_no_proof:
                raise NotCompilable(decider.why_no_proof)
            self._members.append((weight, applies, decider))
            self.reach = min(self.reach, reach)
            today += weight * (applies & favored)
        chances = mitigator.chances(people.table)
        is_same_draw = ((self._draws < chances) ^ self._inverted) == people.favored
        if (abs(self._constant + today - chances) > _ROUNDING).any() or not is_same_draw.all():
            raise NotCompilable("its chances do not follow from the models inside it")

    def _before_asking(self, rows: Integers, low: Floats, high: Floats) -> Decisions:
        least, most = self._constant[rows] - _ROUNDING, self._constant[rows] + _ROUNDING
        for weight, applies, decider in self._members:
            if len(at := np.flatnonzero(applies[rows])):
                may_fail, may_hold = decider.decide(rows[at], low[at], high[at]).possible
                least[at] += weight * ~may_fail
                most[at] += weight * may_hold
        self.work = sum(decider.work for _, _, decider in self._members)
        known, draws = super()._before_asking(rows, low, high), self._draws[rows]
        possible = np.array([draws >= least, draws < most])[:: -1 if self._inverted else 1]
        known.possible[:] &= possible | known.found
        known.found[:] |= ~known.possible[::-1]
        return known
