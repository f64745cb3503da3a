"""A compiled model as thresholds alone, on runs of values that are taken together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from evenhand.ir.events import AtLeast, Event
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Flags, Integers
from evenhand.ir.scores import ReluNetwork, Score, TreeSum, counting

Threshold = AtLeast | Score
Part = TypeVar("Part", bound=Threshold)


def thresholds_of(model: Model) -> list[Threshold]:
    """The parts of its conjunction. Its trees become one sum, which counts those that accept."""
    return [*([counting(model.trees)] if model.trees else []), *model.margins, *model.scores]


def ways(parts: Sequence[Threshold], all_hold: bool) -> list[dict[int, Threshold]]:
    """How all of the parts can hold, or how not. Each way has thresholds, by the part's number."""
    if all_hold:
        return [dict(enumerate(parts))]
    return [{number: part.negated()} for number, part in enumerate(parts)]


def changes(parts: Iterable[Threshold], sizes: Mapping[Key, int]) -> dict[Key, Flags]:
    """For each key, the first outcome and those that a part may tell from the one before."""
    starts = {key: np.arange(size) == 0 for key, size in sizes.items()}
    for part in parts:
        if isinstance(part, TreeSum):
            for event in part.events:
                starts[event.key][list(event.edges)] = True
        else:
            for key in used_keys([part]):
                starts[key][:] = True
    return starts


def used_keys(parts: Iterable[Threshold]) -> set[Key]:
    """The keys that are tested, or have some weight other than zero."""
    return {
        key
        for part in parts
        for key in (_weighed_keys(part) if isinstance(part, ReluNetwork) else part.keys)
    }


def _weighed_keys(part: ReluNetwork) -> list[Key]:
    starts = np.cumsum([table.shape[1] for table in part.inputs.values()])
    blocks = np.split(part.weights[0], starts[:-1])
    return [key for key, weights in zip(part.inputs, blocks, strict=True) if weights.any()]


def on_runs(part: Part, firsts: Mapping[Key, Integers]) -> Part:
    """With one outcome for each run of outcomes, given where the runs start.

    No test may change inside a run. A margin brackets all of the run, and a network is taken at
    the run's start.
    """
    if isinstance(part, TreeSum):
        events = [
            Event(each.key, tuple(firsts[each.key].searchsorted(each.edges).tolist()))
            for each in part.events
        ]
        return replace(part, events=events)
    if isinstance(part, ReluNetwork):
        return replace(part, inputs={key: own[firsts[key]] for key, own in part.inputs.items()})
    return replace(
        part,
        low={key: np.minimum.reduceat(own, firsts[key]) for key, own in part.low.items()},
        high={key: np.maximum.reduceat(own, firsts[key]) for key, own in part.high.items()},
    )


def renamed(part: Threshold, names: Mapping[Key, Key]) -> Threshold:
    """With some of its keys replaced."""
    if isinstance(part, TreeSum):
        return replace(part, events=[Event(names.get(e.key, e.key), e.edges) for e in part.events])
    if isinstance(part, ReluNetwork):
        return replace(part, inputs={names.get(k, k): own for k, own in part.inputs.items()})
    low, high = ({names.get(k, k): own for k, own in s.items()} for s in (part.low, part.high))
    return AtLeast(low, high, part.bound)
