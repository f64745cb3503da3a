"""Steps that show that no input, or no pair of inputs, meets some conditions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.ir.network import Key
from evenhand.ir.schema import Floats
from evenhand.proofs.boxes import (
    MOST_VISITS,
    BoxModel,
    MaskBox,
    Split,
    TreeRanges,
    WeightRanges,
    as_mask,
    flags_of,
    split_step,
)
from evenhand.proofs.records import refusal

Move = str | float
"""How input 1 may differ from input 0 in a column: "any", "up", "down", or by up to an amount."""

_MOST_STEPS = 200_000

_Pair = tuple[MaskBox, MaskBox]
_Choice = tuple[Split, int]
"""A split, and the input that it is about."""


@dataclass(frozen=True)
class Forbidden:
    """Inputs that must not exist. Outside `moves`, the two inputs are equal."""

    conditions: Sequence[tuple[int, int, bool]]
    """Each has a model's number, an input (0 or 1), and whether the model is true of it."""
    moves: Mapping[str, Move]


@dataclass(frozen=True, eq=False)
class _Fall:
    """One term's greatest fall between two inputs: where it is known to be kept, and elsewhere."""

    shared: int
    apart: int | None = None
    choice: _Choice | None = None
    """A split that would set the inputs behind `apart` aside."""


class InputSearch:
    """Depth-first splitting. `first` and `last` have the ends of each column's cells."""

    def __init__(
        self,
        models: Sequence[BoxModel],
        case: Forbidden,
        first: Mapping[str, Floats],
        last: Mapping[str, Floats],
        gaps: Mapping[str, int],
    ) -> None:
        self._moves: dict[Key, Move] = dict(case.moves.items())
        self._first, self._last, self._gaps = first, last, gaps
        self._conditions = [(models[number], at, it) for number, at, it in case.conditions]
        self._opposed = [
            (model, at, to)
            for model, at, it in self._conditions
            for same, to, other in self._conditions
            if model is same and it != model.inverted and other == model.inverted
        ]

    def steps(self) -> list[Any]:
        everything: MaskBox = {name: (1 << len(own)) - 1 for name, own in self._first.items()}
        steps: list[Any] = []
        pending = [(everything, everything)]
        while pending:
            visits = max(model.visits for model, _, _ in self._conditions)
            if len(steps) > _MOST_STEPS or visits > MOST_VISITS:
                raise refusal("this case: its proof has more steps than the checker has time for")
            if isinstance(found := self._next(pair := pending.pop()), str):
                steps.append(found)
                continue
            (key, mask), side = found
            steps.append(split_step((key, mask), side))
            pending += [self._narrowed(pair, key, side, half) for half in (~mask, mask)]
        return steps

    def _next(self, pair: _Pair) -> str | _Choice:
        """Why the boxes hold no such inputs, or else how to split them."""
        if not all(self._may_move(key, pair) for key in self._moves):
            return "apart"
        settled = [model.holds(pair[at]) for model, at, _ in self._conditions]
        if any(own is (not it) for own, (_, _, it) in zip(settled, self._conditions, strict=True)):
            return "unmet"
        choices = []
        for model, at, to in self._opposed:
            unsettled = (s for s in model.scores if at != to and s.range(pair[to])[0] < s.bound)
            if not (falls := [own for s in unsettled if (own := self._falls(s, pair, at))]):
                return "paired"
            choices += [term.choice for own in falls for term in own[:1] if term.choice]
        if choices:
            return choices[0]
        for (model, at, _), holds in zip(self._conditions, settled, strict=True):
            if holds is None and (merits := model.merits(pair[at], lambda _: 0.5)):
                return max(merits, key=merits.__getitem__), at
        bounded = (key for key, move in self._moves.items() if move != "any")
        if choice := next(filter(None, (self._halved(key, pair) for key in bounded)), None):
            return choice
        raise refusal(
            "this case: the search found no proof. The verdict may rest on `predict`, for scores "
            "within rounding of the threshold"
        )

    def _narrowed(self, pair: _Pair, key: Key, side: int, mask: int) -> _Pair:
        own = {**pair[side], key: pair[side][key] & mask}
        other = pair[1 - side] if key in self._moves else {**pair[1 - side], key: own[key]}
        return (other, own) if side else (own, other)

    def _may_move(self, key: Key, pair: _Pair) -> bool:
        move, start, end = self._moves.get(key, "any"), pair[0][key], pair[1][key]
        if move == "any" or start & end:
            return True
        start, end = start & ~self._gaps[str(key)], end & ~self._gaps[str(key)]
        if not (start and end):
            return False
        (a, b), (c, d) = (((m & -m).bit_length() - 1, m.bit_length() - 1) for m in (start, end))
        if isinstance(move, str):
            return a < d if move == "up" else c < b
        first, last = self._first[str(key)], self._last[str(key)]
        return bool(max(first[c] - last[b], first[a] - last[d]) <= move)

    def _halved(self, key: Key, pair: _Pair) -> _Choice | None:
        """The split of the input that has more cells in this column, if it has several."""
        side = int(pair[1][key].bit_count() > pair[0][key].bit_count())
        mask = pair[side][key]
        cells = np.flatnonzero(flags_of(mask, mask.bit_length()))
        return ((key, (1 << int(cells[len(cells) // 2])) - 1), side) if len(cells) > 1 else None

    def _falls(self, score: TreeRanges | WeightRanges, pair: _Pair, start: int) -> list[_Fall]:
        """The terms, worst first, by which the score may be lower for the other input."""
        if isinstance(score, TreeRanges):
            terms = [self._tree_term(score, root, pair, start) for root in score.roots]
        else:
            terms = [self._weight_term(score, key, pair, start) for key in score.low]
        most = [
            each.shared if each.apart is None else max(each.shared, each.apart) for each in terms
        ]
        total = sum(most)
        falling = [
            each
            for each, own in zip(terms, most, strict=True)
            if each.apart is not None and total - own + each.apart > 0
        ]
        return sorted(falling, key=lambda each: -(each.apart or 0))

    def _weight_term(self, score: WeightRanges, key: Key, pair: _Pair, start: int) -> _Fall:
        own, other = pair[start][key], pair[1 - start][key]
        score.visits += 20 + len(score.low[key]) // 100
        flags = flags_of(own, len(score.low[key]))
        shared = int((score.high[key] - score.low[key])[flags].max())
        is_wide = as_mask(self._first[str(key)] < self._last[str(key)]) & own
        if key not in self._moves or (own == other and own.bit_count() == 1 and not is_wide):
            return _Fall(shared)
        fall = score.column_range(key, own)[1] - score.column_range(key, other)[0]
        move, direction = self._moves[key], score.directions.get(key, "")
        if ({"up": "down", "down": "up"}.get(str(move)) if start else move) == direction:
            return _Fall(fall)
        return _Fall(shared, fall, self._halved(key, pair))

    def _tree_term(self, score: TreeRanges, root: int, pair: _Pair, start: int) -> _Fall:
        shared, worst = 0, _Fall(0)
        for *ends, choice in self._leaf_pairs(score, root, pair):
            fall = score.leaves[ends[start]][1] - score.leaves[ends[1 - start]][0]
            if score.keeps(ends[start], ends[1 - start]):
                shared = max(shared, fall)
            elif worst.apart is None or fall > worst.apart:
                worst = _Fall(0, fall, choice)
        return _Fall(shared, worst.apart, worst.choice)

    def _leaf_pairs(self, score: TreeRanges, root: int, pair: _Pair) -> Iterator[Any]:
        """The leaves that the inputs can reach together, and the first open test on the way."""
        pending: list[tuple[int, int, _Pair, _Choice | None]] = [(root, root, pair, None)]
        while pending:
            a, b, pair, choice = pending.pop()
            score.visits += 6
            side = int(not score.splits[a] or (b < a and bool(score.splits[b])))
            node = (a, b)[side]
            if not (split := score.splits[node]):
                yield a, b, choice
                continue
            key, mask = split
            if pair[side][key] & mask and pair[side][key] & ~mask:
                choice = choice or (split, side)
            for half, child in ((mask, score.yes[node]), (~mask, score.no[node])):
                part = self._narrowed(pair, key, side, half)
                if part[side][key] and self._may_move(key, part):
                    pending.append((a, child, part, choice) if side else (child, b, part, choice))
