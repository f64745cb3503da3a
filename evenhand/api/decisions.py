"""Who is favored in a call of `verify`: by outcomes, by a cut-off, by rank, or by their amounts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from evenhand.api.inputs import ResolvedInputs
from evenhand.api.options import names
from evenhand.api.requests.groups import VerifyRequest
from evenhand.ir.groups import Group
from evenhand.ir.schema import Flags, Floats, Integers, Value, find_value
from evenhand.readers.estimators.cutoffs import Cutoff, Decider, Scores, read_scores, read_threshold
from evenhand.readers.estimators.decisions import classes_of, read_black_box
from evenhand.readers.outcomes import labels_of
from evenhand.readers.subjects import Subject, read_pooled_subject, read_subject, scored_subject
from evenhand.readers.tables.strata import one_by_one, read_counts
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.amounts import Amounts
from evenhand.verifiers.groups.cuts import ChosenCut, TopShare

_Inputs = ResolvedInputs[VerifyRequest]

_NOT_WITH = {
    "within": ("explain", "export"),
    "top": ("threshold", "explain"),
    "threshold='all'": ("label", "reference", "bands", "explain"),
}
_NEEDS = {
    "pooled": "within",
    "max_mean_difference": "threshold='all'",
    "amount_range": "threshold='all'",
}


@dataclass(frozen=True, eq=False)
class FavoredRows:
    model: Any
    """What decides, with any threshold applied."""
    subject: Subject
    favorable: Value | list[Value]
    cutoff: Cutoff | None = None
    cut: ChosenCut | None = None
    top: TopShare | None = None
    amounts: Amounts | None = None


def are_amounts(request: VerifyRequest) -> bool:
    return isinstance(request.threshold, str) and request.threshold.strip().casefold() == "all"


def read_requirements(request: VerifyRequest) -> dict[str, float | None]:
    """The limits, once the options are known to go together."""

    def has(name: str) -> bool:
        value = are_amounts(request) if name == "threshold='all'" else getattr(request, name)
        return (
            len(value) > 0
            if isinstance(value, list | tuple)
            else not (value is None or value is False)
        )

    for name, others in _NOT_WITH.items():
        if has(name) and (other := next(filter(has, others), None)):
            raise InputError(f"{name} cannot be combined with {other}.")
    for name, needed in _NEEDS.items():
        if has(name) and not has(needed):
            raise InputError(f"{name} needs {needed}.")
    if not are_amounts(request):
        return request.limits
    if request.min_ratio not in (None, 0, VerifyRequest.min_ratio):
        raise InputError(
            "min_ratio does not apply with threshold='all', since a ratio at the farthest cut-off "
            "rests on one person. Give max_difference or max_mean_difference."
        )
    if not (has("max_difference") or has("max_mean_difference")):
        raise InputError("threshold='all' needs max_difference or max_mean_difference.")
    return request.limits | {"min_ratio": None, "max_mean_difference": request.max_mean_difference}


def read_amount_range(given: Any) -> tuple[float, float] | None:
    if given is None:
        return None
    try:
        low, high = map(float, given if is_list_like(given) else ())
    except (TypeError, ValueError):
        low = high = math.nan
    if not 0 < high - low < math.inf:
        raise InputError(
            f"amount_range must be two finite numbers, the lower first, not {given!r}."
        )
    return low, high


def with_counts_read(inputs: _Inputs) -> tuple[_Inputs, Integers, Integers | None]:
    """With the rows to judge, each one's position in the table as given, and how many people it
    stands for. Recorded decisions are counted as they are. Otherwise each person gets a row."""
    request, table = inputs.request, inputs.table
    if request.counts is None:
        return inputs, np.arange(len(table)), None
    counts = read_counts(table, request.counts)
    origins = np.flatnonzero(counts)
    by_person = (request.weights, request.cluster, request.top, request.train, request.shift)
    is_plain = isinstance(request.model, str) and all(each is None for each in by_person)
    is_plain = is_plain and not are_amounts(request)
    if is_plain and (request.threshold is None or read_threshold(request.threshold) is not None):
        kept = counts[origins]
    else:
        origins, kept = one_by_one(origins, counts, table.shape[1]), None
    return replace(inputs, table=table.take(origins).reset_index(drop=True)), origins, kept


def with_favorable_read(inputs: _Inputs) -> _Inputs:
    """`favorable` as one value, or a list of several. Text is split at its commas unless it is a
    decision itself."""
    request, table = inputs.request, inputs.table
    given, are_scores = request.favorable, request.threshold is not None or request.top is not None
    if isinstance(given, str) and "," in given and not are_scores:
        box = read_black_box(request.model, table, request.features)
        if find_value(given, classes_of(box, box.decide(table), given)) is None:
            given = names(given)
    values = _listed(given)
    if not values or (len(values) > 1 and are_scores):
        raise InputError("favorable must name an outcome, and just one with threshold or top.")
    favorable = values if len(values) > 1 else values[0]
    return replace(inputs, request=replace(request, favorable=favorable))


def read_decisions(
    inputs: _Inputs, weights: Integers | None, strata: Sequence[Group], also: Sequence[str]
) -> FavoredRows:
    """`also` names the columns that the subject needs beside the model's inputs."""
    request, table = inputs.request, inputs.table
    given = Decider(request.model, table, request.favorable, request.features)
    if are_amounts(request):
        return _amounts(inputs, read_scores(given, "high"), also)
    if request.top is not None:
        found = _top(inputs, read_scores(given), weights, strata, also)
    elif isinstance(request.favorable, list):
        subject = read_pooled_subject(
            request.model, table, request.favorable, request.features, also
        )
        found = FavoredRows(request.model, subject, list(subject.outcomes.pooled))
    else:
        own = inputs.decider(weights)
        subject = read_subject(
            own.model, own.table, own.favorable, features=own.features, also=also
        )
        found = FavoredRows(own.model, subject, own.side or subject.outcomes.favorable, own.cutoff)
        if own.cutoff and own.cutoff.is_median:
            found = replace(found, cut=ChosenCut.of(read_scores(given).merits, None, (), weights))
    return found if request.label is None else _with_truth(found, inputs, request.label)


def _top(
    inputs: _Inputs,
    scores: Scores,
    weights: Integers | None,
    strata: Sequence[Group],
    also: Sequence[str],
) -> FavoredRows:
    share = _read_share(inputs.request.top)
    cut = ChosenCut.of(scores.merits, share, [each.rows for each in strata], weights)
    favored, top = cut.top()
    if favored.all():
        raise InputError(
            "top: everyone ties at the cut or is above it, so it selects all rows. Give scores "
            "that tell people apart, larger strata, or a threshold."
        )
    edge = None if strata else scores.sign * float(scores.merits[favored].min())
    end, where = "highest" if scores.sign > 0 else "lowest", " of its stratum" * bool(strata)
    rule = f"{scores.name} in the {end} {float(100 * share):g}%{where}"
    subject = scored_subject(scores, inputs.table, favored, also, "people are judged by their rank")
    cutoff, favorable = Cutoff(edge, False, rule, scores.side), scores.side or scores.favorable
    return FavoredRows(inputs.request.model, subject, favorable, cutoff, cut, top)


def _amounts(inputs: _Inputs, scores: Scores, also: Sequence[str]) -> FavoredRows:
    values: Floats = scores.sign * scores.merits
    low, high = read_amount_range(inputs.request.amount_range) or (-math.inf, math.inf)
    if len(outside := np.flatnonzero((values < low) | (values > high))):
        raise InputError(
            f"amount_range must hold every amount, and {len(outside):,} from {scores.box.name} lie "
            f"outside it, first in row {outside[0] + 1}."
        )
    nobody = np.zeros(len(values), dtype=bool)
    subject = scored_subject(scores, inputs.table, nobody, also, "every cut-off is judged")
    rule = (
        f"{scores.name} {'above' if scores.sign > 0 else 'below'} the cut-off with the widest gap"
    )
    cutoff, favorable = (
        Cutoff(None, False, rule, scores.side or "high"),
        scores.side or scores.favorable,
    )
    amounts = Amounts(scores.merits, scores.sign)
    return FavoredRows(inputs.request.model, subject, favorable, cutoff, amounts=amounts)


def _read_share(top: object) -> Fraction:
    text = str(top).strip()
    try:
        share = Fraction(str(float(text.removesuffix("%")))) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = Fraction(0)
    if not 0 < share < 1:
        raise InputError(f'top must be a share between 0 and 1, such as "10%", not {top!r}.')
    return share


def _with_truth(found: FavoredRows, inputs: _Inputs, label: str) -> FavoredRows:
    request, outcomes = inputs.request, found.subject.outcomes
    inputs.require_label(are_scores=bool(found.cutoff and found.cutoff.side))
    labels, goods = inputs.table[label], outcomes.pooled or (outcomes.favorable,)
    own = request.favorable_label
    if isinstance(own, str) and find_value(own, list(labels.dropna().unique())) is None:
        own = names(own) or own
    sides: list[tuple[Flags, Flags]] = [
        replace(inputs, request=replace(request, favorable_label=value)).truth(
            labels, good, [*goods, *outcomes.unfavorable]
        )
        for value in _listed(own) or [own]
        for good in goods
    ]
    deserving, undeserving = zip(*sides, strict=True)
    truth = np.any(deserving, axis=0), np.all(undeserving, axis=0)
    outcomes = replace(outcomes, truth=truth, unfavorable_labels=labels_of(labels, truth[1]))
    return replace(found, subject=replace(found.subject, outcomes=outcomes))


def _listed(given: Any) -> list[Any]:
    return list(given) if is_list_like(given) else [given]
