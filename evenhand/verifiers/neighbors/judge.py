"""The verdict on one test row under one bias.

A row is certified only if, for every K, no weak spot exists or the joint search finds no threat.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice

import numpy as np

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.certification import OUT_OF_TIME, Witness
from evenhand.ir.schema import Column
from evenhand.support.errors import listing
from evenhand.verifiers.common.replay import changed_rows
from evenhand.verifiers.neighbors.attacks import Attack
from evenhand.verifiers.neighbors.inputs import Inputs, Variant
from evenhand.verifiers.neighbors.joint import JointSearch, OutOfWork, contenders
from evenhand.verifiers.neighbors.openings import Opener
from evenhand.verifiers.neighbors.regions import Contest, Region, Spot, Surveyor
from evenhand.verifiers.neighbors.scales import bound_scales
from evenhand.verifiers.neighbors.selection import Selection
from evenhand.verifiers.neighbors.votes import Adversary

_SPOTS_TRIED = 24
_SPOTS_STEERED = 3
_THREATS_TRIED = 40
_RIVALS_TRIED = 4


class Doubt(StrEnum):
    """Why a row is neither certified nor refuted."""

    TIME = OUT_OF_TIME
    NOT_SOUGHT = "No certificate was found, and no witness was sought. Set refute=True."
    TIES = (
        "It can change under some order of tied distances, but no change was found under the "
        "order that scikit-learn uses. Merging duplicate rows, or another K, may decide it."
    )
    WIDE = (
        "The inputs and scales that are allowed could not all be bounded. Fewer or smaller "
        "tolerances may decide it."
    )
    ROWS = (
        "Tied distances, a refitted scaler or the place of added rows may let miss or fake change "
        "it, but no such change was found. A smaller budget may decide it."
    )
    CHOICE = (
        "The flips could turn the vote for another K, and whether they can also make that K win is "
        "open. Fewer flips, or a grid without that K, would decide it."
    )
    STRATA = (
        "The flips could turn the vote for some K, and they also move the stratified folds in too "
        "many ways to try. KFold, fewer flips, or a grid without that K would help."
    )


@dataclass(frozen=True)
class Ruling:
    """Certified if it has neither a witness nor a doubt."""

    witness: Witness | None = None
    doubt: str | None = None

    @property
    def is_certified(self) -> bool:
        return self.witness is None and self.doubt is None


class Judge:
    def __init__(
        self, inputs: Inputs, classes: Column, selection: Selection | None, bias: Bias, refute: bool
    ) -> None:
        self.task = replace(inputs.task, bias=bias, refute=refute)
        self.inputs, self.classes, self.selection = inputs, classes, selection
        self.adversary = Adversary(self.task, bias, classes)
        self.scales = bound_scales(self.task, bias, inputs.space, inputs.scalers)
        self.surveyor = Surveyor(inputs.space, self.scales, list(inputs.moving.values()))
        self.opener = Opener(self.task, inputs.space, classes, self.adversary)
        self._attacks: dict[object, Attack] = {}
        """The present row's, by input, since each keeps its neighbors."""
        self.ks = list(inputs.space.recipe.ks)
        if selection:
            possible = contenders(selection, self.adversary)
            levels = np.argsort(-selection.given_scores, stable=True)
            self.ks = [selection.ks[level] for level in levels if possible[level]]

    def rule(self, variants: Sequence[Variant], prediction: int) -> Ruling:
        if len(self.classes) == 1:
            return Ruling()
        self._attacks.clear()
        contest = Contest(self.adversary, self.classes.codes, prediction)
        doubtful: dict[int, list[Region]] = {k: [] for k in self.ks}
        for variant in variants:
            if self.task.deadline.passed:
                return Ruling(doubt=Doubt.TIME)
            region = self.surveyor.region(variant, self.adversary.removals)
            for k, advantage in zip(self.ks, contest.advantage(region, self.ks), strict=True):
                if advantage.max() >= 0:
                    doubtful[k].append(region)

        weak: dict[int, list[Spot]] = {}
        for k, regions in doubtful.items():
            spots = contest.weak_spots(regions, k, self.task.deadline)
            for spot in islice(spots, _SPOTS_TRIED if self.task.refute else 1):
                weak.setdefault(k, []).append(spot)
                if self.task.refute and (witness := self._attack_directly(spot, prediction, k)):
                    return Ruling(witness)

        if self.selection and self.adversary.flips:
            ruling = self._rule_jointly(self.selection, contest, doubtful, weak)
        else:
            ruling = Ruling(doubt=next(map(self._doubt_about, weak.values()), None))
        return self._qualified(ruling)

    def attack_scales(self, predictions: Mapping[int, int]) -> dict[int, Ruling]:
        """Try open rows on tables that move a scaler. One fit serves them all."""
        refuted: dict[int, Ruling] = {}
        k, openings = self.ks[0], self.opener.stretched(self.scales.columns)
        while rows := [row for row in predictions if row not in refuted]:
            if self.task.deadline.passed or (opening := next(openings, None)) is None:
                break
            orders = self.opener.neighbors(opening, changed_rows(self.task, rows, {}), k)
            for row, order in () if orders is None else zip(rows, orders, strict=True):
                attack = Attack(self.opener, row, predictions[row], {})
                for rival in np.delete(np.arange(len(self.classes)), predictions[row]).tolist():
                    if row in refuted or self.task.deadline.passed:
                        break
                    if witness := attack.among(opening, order, k, rival):
                        refuted[row] = Ruling(witness)
        return refuted

    def _qualified(self, ruling: Ruling) -> Ruling:
        if ruling.witness:
            return ruling
        if self.scales.unbounded:
            return Ruling(
                doubt=f"The bias can change the scale of {listing(self.scales.unbounded)} without "
                "bound. A miss term whose target limits each such column, a RobustScaler or a "
                "frozen scaler may decide it."
            )
        if ruling.doubt and self.task.deadline.passed:
            return Ruling(doubt=Doubt.TIME)
        return Ruling(doubt=Doubt.NOT_SOUGHT) if ruling.doubt and not self.task.refute else ruling

    def _doubt_about(self, spots: Sequence[Spot]) -> Doubt:
        if not all(spot.is_exact for spot in spots):
            return Doubt.WIDE
        moves_rows = self.task.bias.count(Kind.MISS) or self.task.bias.count(Kind.FAKE)
        return Doubt.ROWS if moves_rows else Doubt.TIES

    def _attack_at(self, spot: Spot, prediction: int) -> Attack:
        variant, point = spot.region.variant, spot.region.center
        if (attack := self._attacks.get(place := (variant, point.tobytes()))) is None:
            values = self.inputs.values_at(variant, point)
            attack = self._attacks[place] = Attack(self.opener, variant.row, prediction, values)
        return attack

    def _attack_directly(self, spot: Spot, prediction: int, k: int) -> Witness | None:
        attack = self._attack_at(spot, prediction)
        for rival in _rivals(spot):
            if self.task.deadline.passed:
                break
            if self.selection:
                witness = attack.on_every_k(self.selection, k, rival)
            else:
                witness = attack.on_fixed_k(k, rival)
            if witness:
                return witness
        return None

    def _rule_jointly(
        self,
        selection: Selection,
        contest: Contest,
        doubtful: dict[int, list[Region]],
        weak: dict[int, list[Spot]],
    ) -> Ruling:
        turnable = set()
        for k, spots in weak.items() if self.task.refute else ():
            for attack, rival in islice(
                self._turnable(spots, contest.prediction, k), _SPOTS_STEERED
            ):
                turnable.add(k)
                if witness := attack.by_steering(selection, k, rival):
                    return Ruling(witness)
        doubt = None
        for k in sorted(weak, key=lambda k: k not in turnable):
            try:
                ruling = self._search(JointSearch(self.task, selection, contest, doubtful[k], k))
            except OutOfWork:
                too_many = Doubt.CHOICE if selection.has_fixed_folds else Doubt.STRATA
                ruling = Ruling(doubt=too_many if k in turnable else self._doubt_about(weak[k]))
            if ruling.witness or (ruling.doubt and not turnable):
                return ruling
            doubt = doubt or ruling.doubt
        return Ruling(doubt=doubt)

    def _turnable(
        self, spots: Sequence[Spot], prediction: int, k: int
    ) -> Iterator[tuple[Attack, int]]:
        """Inputs and rivals for which the real vote can be turned, the easiest first."""
        for spot in sorted(spots, key=lambda spot: -spot.advantage.max()):
            attack = self._attack_at(spot, prediction)
            yield from ((attack, rival) for rival in _rivals(spot) if attack.can_turn(k, rival))

    def _search(self, search: JointSearch) -> Ruling:
        doubt = None
        for flips in islice(search.threats(), _THREATS_TRIED):
            if not self.task.refute:
                return Ruling(doubt=Doubt.NOT_SOUGHT)
            found = search.after(flips).weak_spots(search.regions, search.k, self.task.deadline)
            spots = list(islice(found, _SPOTS_TRIED))
            doubt = self._doubt_about(spots)
            for spot in spots:
                attack = self._attack_at(spot, search.contest.prediction)
                if witness := attack.with_flips(search.selection, flips):
                    return Ruling(witness)
        return Ruling(doubt=doubt)


def _rivals(spot: Spot) -> Iterator[int]:
    strongest = np.argsort(-spot.advantage, stable=True)[:_RIVALS_TRIED]
    return (int(rival) for rival in strongest if spot.advantage[rival] >= 0)
