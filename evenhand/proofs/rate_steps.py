"""Steps that bound how often a model is true in one network, ever more finely."""

import heapq
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from evenhand.ir.network import BayesNet, Key, draw
from evenhand.ir.schema import Integers
from evenhand.proofs.boxes import (
    MOST_VISITS,
    BoxModel,
    MaskBox,
    Split,
    StepNode,
    WeightRanges,
    flags_of,
    split_step,
)
from evenhand.solvers.inference.enumeration import list_outcomes

_MOST_LISTED = 2**12
_DRAWS_IN_ALL = 2**15
_FEWEST_DRAWS = 2**7
_TABLE_STEPS = (256, 1024, 4096)
_SPLITS_IN_ALL = (2**10, 2**11, 2**12, 2**13, 2**14, 2**15)
_SPLITS_FOR_TREES = 2**13
ROUNDS = len(_SPLITS_IN_ALL)


class RateSearch:
    """Splits the open box that holds most people. Draws only steer it, and prove nothing."""

    def __init__(self, model: BoxModel, network: BayesNet, given: Mapping[Key, int]) -> None:
        self._model, self._network, self._given = model, network, given
        self._root = StepNode("open")
        self._open: list[tuple[float, int, StepNode, MaskBox, Integers]] = []
        self._ticket, self._splits, self._visits = count(), 0, 0
        self._drawn: Mapping[Key, Integers] | None = None
        roots = [len(cpt.counts) for cpt in network.values() if not cpt.parents]
        rows = max([0, *roots]) * all(_is_function(network, key) for key in list(network)[1:])
        self._is_listed = rows > 0 or list_outcomes(network, _MOST_LISTED) is not None

    def steps(self, round_: int, searches: int) -> Any:
        """The steps of a round, from 0 up to ROUNDS. So many `searches` share its work."""
        if self._is_listed:
            return "list"
        scores = self._model.scores
        if _are_linear(scores) and round_ < (len(_TABLE_STEPS) if len(scores) == 1 else 2):
            return [{"sum_table": _TABLE_STEPS[round_]}]
        splits = _SPLITS_IN_ALL[round_]
        if len(scores) == 1 and len(getattr(scores[0], "roots", ())) == 1:
            splits = max(splits, _SPLITS_FOR_TREES)  # One tree is usually proved exactly.
        self._start(max(_DRAWS_IN_ALL // searches, _FEWEST_DRAWS))
        while self._open and self._splits < splits // searches:
            if self._visits > MOST_VISITS // searches:
                break
            before = self._model.visits
            self._split_largest()
            self._visits += self._model.visits - before
        return self._root.in_preorder()

    def _start(self, draws: int) -> None:
        if self._drawn is None:
            self._drawn = draw(self._network, draws, np.random.default_rng(0))
            box = {key: (1 << int(cpt.size)) - 1 for key, cpt in self._network.items()}
            people = np.arange(draws)
            for split in self._given.items():
                people = people[self._inside(split, people)]
            self._add(self._root, {**box, **self._given}, people, 1.0)

    def _inside(self, split: Split, people: Integers) -> Any:
        assert self._drawn is not None
        key, mask = split
        return flags_of(mask, self._network[key].size)[self._drawn[key][people]]

    def _add(self, node: StepNode, box: MaskBox, people: Integers, mass: float) -> None:
        if (holds := self._model.holds(box)) is None:
            heapq.heappush(self._open, (-mass, next(self._ticket), node, box, people))
        else:
            node.step = "favored" if holds else "unfavored"

    def _split_largest(self) -> None:
        priority, _, node, box, people = heapq.heappop(self._open)

        @cache
        def share_of(split: Split) -> float:
            return (int(np.count_nonzero(self._inside(split, people))) + 0.5) / (len(people) + 1)

        if not (merits := self._model.merits(box, share_of)):
            return  # Only rounding decides it, so it stays open.
        key, mask = split = max(merits, key=merits.__getitem__)
        node.step, node.sides = split_step(split), (StepNode("open"), StepNode("open"))
        inside, share = self._inside(split, people), share_of(split)
        yes, no = node.sides
        self._add(yes, {**box, key: box[key] & mask}, people[inside], -priority * share)
        self._add(no, {**box, key: box[key] & ~mask}, people[~inside], -priority * (1 - share))
        self._splits += 1


def _are_linear(scores: Sequence[object]) -> bool:
    return bool(scores) and all(isinstance(score, WeightRanges) for score in scores)


def _is_function(network: BayesNet, key: Key) -> bool:
    """Whether its parents decide it, as a row decides its values."""
    return bool((np.diff(network[key].contexts) > 0).all())
