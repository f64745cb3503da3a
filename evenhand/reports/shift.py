"""A result under a shift: its JSON, its sentences, and the witness as a table."""

import math
from typing import Any

import numpy as np
import pandas as pd

from evenhand.ir.groups import group_name
from evenhand.ir.metrics import Metric
from evenhand.ir.schema import Floats, plain
from evenhand.ir.shift import Offset, Reweighting
from evenhand.support.errors import listing
from evenhand.verifiers.groups.results import Settings
from evenhand.verifiers.groups.shift.results import ShiftResult, ShiftWitness, Span

_MOST_CELLS_NAMED = 4
_FEWEST_ROWS_NAMED = 10


def with_shift_fields(
    fields: dict[str, Any], shifted: ShiftResult, settings: Settings
) -> dict[str, Any]:
    """The JSON of `verify`, with the keys that a shift adds."""
    groups = zip(fields["groups"], shifted.groups, strict=True)
    return fields | {
        "groups": [own | {"shifted": _ends(span)} for own, span in groups],
        "metrics": {
            name: own | {"shifted": _ends(shifted.metrics[Metric(name)])}
            for name, own in fields["metrics"].items()
        },
        "shift": shifted.shift.text,
        "shift_margin": shifted.margin,
        "unshifted_verdict": shifted.today.overall.verdict.value,
        "shift_proof": {
            "people": len(shifted.people),
            "undecided": shifted.undecided,
            "why_none": shifted.why_no_proof,
            "timed_out": shifted.timed_out,
        },
        "shift_witness": witness_fields(shifted, settings),
        "shift_curve": [
            {"size": float(size), **{metric.value: end for metric, end in ends.items()}}
            for size, ends in shifted.curve.items()
        ],
    }


def shift_assumptions(shifted: ShiftResult, settings: Settings) -> list[str]:
    lines = [
        "Under the shift, groups and labels stay as they are, and the groups that count today are "
        "judged. Figures other than the shifted ranges are today's."
    ]
    if shifted.why_no_proof:
        lines.append(f"Values that move have no proof, because {shifted.why_no_proof}.")
    elif shifted.undecided and not settings.is_declared:
        lines.append(
            f"For {shifted.undecided:,} people, a change of decision was neither found nor ruled "
            "out. The shifted ranges allow for either."
        )
    if shifted.timed_out:
        lines.append("Time ran out, so the shifted ranges may be wide and the margin too small.")
    return lines


def witness_table(shifted: ShiftResult, settings: Settings) -> pd.DataFrame:
    witness = shifted.witnesses[0]
    table = witness.table.assign(**{_weight_column(shifted, settings): witness.weights})
    if not settings.is_declared:
        return table
    # A protected column that was cut into bins is known by its bin alone.
    return table.rename(columns=lambda name: name.removeprefix("_"))


def _weight_column(shifted: ShiftResult, settings: Settings) -> str:
    """A column of the user's with that name is kept, unless it held the rows' weights."""
    name, replaced = "weight", settings.weights and settings.weights.column
    while name in shifted.people.table and name != replaced:
        name = f"shift_{name}"
    return name


def _ends(span: Span) -> list[float | None] | None:
    """A ratio to a reference group may have no greatest value."""
    return None if span is None else [end if math.isfinite(end) else None for end in span]


def _value(witness: ShiftWitness) -> float:
    low, high = witness.rates
    return float(low / high if witness.metric.is_ratio else high - low)


def _groups(
    witness: ShiftWitness, shifted: ShiftResult, settings: Settings
) -> list[dict[str, Any]]:
    units = [*(each.group.values for each in shifted.today.groups), settings.reference or {}]
    return [dict(units[at]) for at in witness.pair]


def witness_fields(shifted: ShiftResult, settings: Settings) -> dict[str, Any] | None:
    if not shifted.witnesses:
        return None
    witness = shifted.witnesses[0]
    low, high = _groups(witness, shifted, settings)
    drifts = zip(shifted.shift.drifts, witness.amounts.tolist(), strict=True)
    return {
        "sentence": witness_sentence(witness, shifted, settings),
        "metric": witness.metric.value,
        "rate": witness.kind.key,
        "value": _value(witness),
        "lower": {"group": low, "rate": float(witness.rates[0])},
        "higher": {"group": high, "rate": float(witness.rates[1])},
        "drifts": [
            {"column": each.column, "amount": amount, "is_percentage": each.is_percentage}
            for each, amount in drifts
        ],
        "moved": int(witness.moved.sum()),
        "weight_column": _weight_column(shifted, settings),
    }


def witness_sentence(witness: ShiftWitness, shifted: ShiftResult, settings: Settings) -> str:
    """What changed, and what follows. It has no person's value."""
    shift, people = shifted.shift, shifted.people
    drifts = zip(shift.drifts, witness.amounts.tolist(), strict=True)
    changes = [_drifted(each, amount) for each, amount in drifts if amount]
    if count := int(witness.moved.sum()):
        who = f"{count:,} people change" if count > 1 else "one person changes"
        if settings.is_declared:
            who = f"{people.mass[witness.moved].sum():.1%} of the people change"
        columns = [each.column for each in shift.changes if not each.is_shared]
        columns += [each.column for each in shift.replacements]
        changes.append(f"{who} their {' or '.join(dict.fromkeys(columns))} within the shift")
    terms = [each for each in shift.reweightings if each.columns]
    for term, weights in zip(terms, witness.term_weights, strict=False):
        if np.ptp(weights):
            changes.append(_reweighted(term, weights, people.table, settings))
    low, high = map(group_name, _groups(witness, shifted, settings))
    if witness.is_weighted_singly:
        changes.append(f"people are weighted, one by one, against {low} and for {high}")
    cause = f"If {' and '.join(changes)}" if changes else "With no change at all"
    rates = [f"{float(rate):.1%}" for rate in witness.rates]
    value, limit = _value(witness), float(settings.limits[witness.metric])
    places = next((n for n in range(3, 15) if round(value, n) != limit), 15)
    return (
        f"{cause}, the {witness.kind.words} is {rates[0]} for {low} and {rates[1]} for {high}, a "
        f"{'ratio' if witness.metric.is_ratio else 'gap'} of {value:.{places}f} where "
        f"{witness.metric.direction} {limit:g} is required."
    )


def _drifted(drift: Offset, amount: float) -> str:
    size = f"{abs(amount):,.6g}{'%' * drift.is_percentage}"
    where = f" where {drift.where_text}" * bool(drift.where_text)
    return f"{drift.column} {'rises' if amount > 0 else 'falls'} by {size}{where}"


def _reweighted(term: Reweighting, weights: Floats, table: pd.DataFrame, settings: Settings) -> str:
    heavy = table.loc[weights == weights.max(), list(term.columns)].value_counts(dropna=False)
    heavy, times = heavy[heavy > 0], weights.max() / weights.min()
    is_common = settings.is_declared or heavy.min() >= _FEWEST_ROWS_NAMED
    if term.where_text or len(heavy) > _MOST_CELLS_NAMED or not is_common:
        return (
            f"the mix of {listing(term.columns)} changes, by weights up to {times:.3g} times apart"
        )
    cells = (dict(zip(term.columns, map(plain, key), strict=True)) for key in heavy.index)
    who = " or ".join(map(group_name, cells))
    return f"people with {who} count up to {times:.3g} times as much as others"
