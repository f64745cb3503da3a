"""The verdict on one test row under one bias.

A row is certified only if, for every K, no allowed input has a vote that can be turned, or the
joint search finds no flips that turn it and also make that K win.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from evenhand.ir.bias import Bias, Kind
from evenhand.ir.certification import Outcome, UnknownReason, Witness
from evenhand.ir.schema import Column
from evenhand.support.errors import listing
from evenhand.verifiers.common.replay import changed_rows
from evenhand.verifiers.neighbors.attacks import Attack
from evenhand.verifiers.neighbors.inputs import Inputs, Variant
from evenhand.verifiers.neighbors.joint import JointSearch, SearchTooLarge, contenders
from evenhand.verifiers.neighbors.regions import Region, RegionBuilder, VoteBound, WeakSpot
from evenhand.verifiers.neighbors.scales import bound_scales
from evenhand.verifiers.neighbors.selection import Selection
from evenhand.verifiers.neighbors.table_edits import TableEditor
from evenhand.verifiers.neighbors.votes import Adversary

_SPOTS_TRIED = 24
_SPOTS_SEARCHED = 3
_THREATS_TRIED = 40
_RIVALS_TRIED = 4


class RowCertifier:
    def __init__(
        self, inputs: Inputs, classes: Column, selection: Selection | None, bias: Bias, refute: bool
    ) -> None:
        self.task = replace(inputs.task, bias=bias, refute=refute)
        self.inputs, self.classes, self.selection = inputs, classes, selection
        self.adversary = Adversary(self.task, bias, classes)
        self.scales = bound_scales(self.task, bias, inputs.space, inputs.scalers)
        self.regions = RegionBuilder(inputs.space, self.scales, list(inputs.moving.values()))
        self.editor = TableEditor(self.task, inputs.space, classes, self.adversary)
        self._attacks: dict[object, Attack] = {}
        """The present row's, by input, since each keeps its neighbors."""
        self.ks = list(inputs.space.recipe.ks)
        if selection:
            possible = contenders(selection, self.adversary)
            levels = np.argsort(-selection.given_scores, kind="stable")
            self.ks = [selection.ks[level] for level in levels if possible[level]]

    def at_budget(self, budget: int) -> "RowCertifier":
        """The same under `bias.scaled_to(budget)`, with no search for witnesses."""
        bias = self.task.bias.scaled_to(budget)
        return RowCertifier(self.inputs, self.classes, self.selection, bias, refute=False)

    def decide(self, variants: Sequence[Variant], prediction: int) -> Outcome:
        if len(self.classes) == 1:
            return None
        self._attacks.clear()
        vote_bound = VoteBound(self.adversary, self.classes.codes, prediction)
        unproved: dict[int, list[Region]] = {k: [] for k in self.ks}
        for variant in variants:
            if self.task.deadline.passed:
                return UnknownReason.TIME
            region = self.regions.region(variant, self.adversary.removals)
            for k, advantage in zip(self.ks, vote_bound.advantage(region, self.ks), strict=True):
                if advantage.max() >= 0:
                    unproved[k].append(region)

        weak: dict[int, list[WeakSpot]] = {}
        for k, regions in unproved.items():
            spots = vote_bound.weak_spots(regions, k, self.task.deadline)
            for spot in islice(spots, _SPOTS_TRIED if self.task.refute else 1):
                weak.setdefault(k, []).append(spot)
                if self.task.refute and (witness := self._attack_directly(spot, prediction, k)):
                    return witness

        if self.selection and self.adversary.flips:
            outcome = self._decide_jointly(self.selection, vote_bound, unproved, weak)
        else:
            outcome = next(map(self._reason_for, weak.values()), None)
        return self._qualified(outcome)

    def attack_scales(self, predictions: Mapping[int, int]) -> dict[int, Witness]:
        """Try open rows on tables that move a scaler. One fit serves them all."""
        refuted: dict[int, Witness] = {}
        k, tables = self.ks[0], self.editor.rescaled(self.scales.columns)
        while rows := [row for row in predictions if row not in refuted]:
            if self.task.deadline.passed or (edited := next(tables, None)) is None:
                break
            orders = self.editor.neighbors(edited, changed_rows(self.task, rows, {}), k)
            for row, order in () if orders is None else zip(rows, orders, strict=True):
                attack = Attack(self.editor, row, predictions[row], {})
                for rival in np.delete(np.arange(len(self.classes)), predictions[row]).tolist():
                    if row in refuted or self.task.deadline.passed:
                        break
                    if witness := attack.among(edited, order, k, rival):
                        refuted[row] = witness
        return refuted

    def _qualified(self, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Witness):
            return outcome
        if self.scales.unbounded:
            return (
                f"The bias can change the scale of {listing(self.scales.unbounded)} without "
                "bound. A miss term whose target limits each such column, a RobustScaler or a "
                "frozen scaler may decide it."
            )
        if outcome and self.task.deadline.passed:
            return UnknownReason.TIME
        return UnknownReason.NOT_SOUGHT if outcome and not self.task.refute else outcome

    def _reason_for(self, spots: Sequence[WeakSpot]) -> UnknownReason:
        if not all(spot.is_exact for spot in spots):
            return UnknownReason.WIDE
        moves_rows = self.task.bias.count(Kind.MISS) or self.task.bias.count(Kind.FAKE)
        return UnknownReason.ROWS if moves_rows else UnknownReason.TIES

    def _attack_at(self, spot: WeakSpot, prediction: int) -> Attack:
        variant, point = spot.region.variant, spot.region.center
        if (attack := self._attacks.get(place := (variant, point.tobytes()))) is None:
            values = self.inputs.values_at(variant, point)
            attack = self._attacks[place] = Attack(self.editor, variant.row, prediction, values)
        return attack

    def _attack_directly(self, spot: WeakSpot, prediction: int, k: int) -> Witness | None:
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

    def _decide_jointly(
        self,
        selection: Selection,
        vote_bound: VoteBound,
        unproved: dict[int, list[Region]],
        weak: dict[int, list[WeakSpot]],
    ) -> Outcome:
        turnable = set()
        for k, spots in weak.items() if self.task.refute else ():
            for attack, rival in islice(
                self._turnable(spots, vote_bound.prediction, k), _SPOTS_SEARCHED
            ):
                turnable.add(k)
                if witness := attack.by_local_search(selection, k, rival):
                    return witness
        reason: Outcome = None
        for k in sorted(weak, key=lambda k: k not in turnable):
            try:
                outcome = self._search(
                    JointSearch(self.task, selection, vote_bound, unproved[k], k)
                )
            except SearchTooLarge:
                too_many = (
                    UnknownReason.CHOICE if selection.has_fixed_folds else UnknownReason.STRATA
                )
                outcome = too_many if k in turnable else self._reason_for(weak[k])
            if isinstance(outcome, Witness) or (outcome and not turnable):
                return outcome
            reason = reason or outcome
        return reason

    def _turnable(
        self, spots: Sequence[WeakSpot], prediction: int, k: int
    ) -> Iterator[tuple[Attack, int]]:
        """Inputs and rivals for which the real vote can be turned, the easiest first."""
        for spot in sorted(spots, key=lambda spot: -spot.advantage.max()):
            attack = self._attack_at(spot, prediction)
            yield from ((attack, rival) for rival in _rivals(spot) if attack.can_turn(k, rival))

    def _search(self, search: JointSearch) -> Outcome:
        reason = None
        for flips in islice(search.threats(), _THREATS_TRIED):
            if not self.task.refute:
                return UnknownReason.NOT_SOUGHT
            found = search.after(flips).weak_spots(search.regions, search.k, self.task.deadline)
            spots = list(islice(found, _SPOTS_TRIED))
            reason = self._reason_for(spots)
            for spot in spots:
                attack = self._attack_at(spot, search.vote_bound.prediction)
                if witness := attack.with_flips(search.selection, flips):
                    return witness
        return reason


def _rivals(spot: WeakSpot) -> Iterator[int]:
    strongest = np.argsort(-spot.advantage, kind="stable")[:_RIVALS_TRIED]
    return (int(rival) for rival in strongest if spot.advantage[rival] >= 0)
