"""A compiled model as a list of thresholds, and those with outcomes merged or keys renamed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from evenhand.ir.events import AtLeast, Event
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.schema import Integers
from evenhand.ir.scores import ReluNetwork, Threshold, TreeSum, counting

Part = TypeVar("Part", bound=Threshold)


def thresholds_of(model: Model) -> list[Threshold]:
    """The parts of its conjunction. Its trees become one sum, which counts those that accept."""
    return [*([counting(model.trees)] if model.trees else []), *model.margins, *model.scores]


def ways(parts: Sequence[Threshold], all_hold: bool) -> list[dict[int, Threshold]]:
    """The conjunction, or its negation, in DNF. Each term maps part numbers to thresholds."""
    if all_hold:
        return [dict(enumerate(parts))]
    return [{number: part.negated()} for number, part in enumerate(parts)]


def on_runs(part: Part, firsts: Mapping[Key, Integers]) -> Part:
    """The part with one outcome for each run of outcomes. `firsts` has each key's run starts.

    No test may change inside a run. A margin brackets all of the run, and a network is taken at the
    run's start.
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
    """The part with the keys in `names` replaced."""
    if isinstance(part, TreeSum):
        return replace(part, events=[Event(names.get(e.key, e.key), e.edges) for e in part.events])
    if isinstance(part, ReluNetwork):
        return replace(part, inputs={names.get(k, k): own for k, own in part.inputs.items()})
    low, high = ({names.get(k, k): own for k, own in s.items()} for s in (part.low, part.high))
    return AtLeast(low, high, part.bound)
