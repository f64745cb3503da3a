"""The rows that some figure leaves out, and why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evenhand.ir.schema import Flags, Integers
from evenhand.readers.tables.strata import one_by_one
from evenhand.verifiers.groups.results import GroupRates, Settings


@dataclass(frozen=True, eq=False)
class Omission:
    figures: str
    """What the rows are left out of."""
    reason: str
    rows: Integers
    """Their positions in the table as it was given."""


@dataclass(frozen=True)
class Unknowns:
    rows: int
    """Those that lack a value in any protected column."""
    by_column: Mapping[str, int]


def count_unknowns(grouping: pd.DataFrame, counts: Integers | None) -> Unknowns:
    def people(flags: pd.Series) -> int:
        return int(flags.sum() if counts is None else counts[flags.to_numpy()].sum())

    gaps = grouping.isna()
    return Unknowns(people(gaps.any(axis=1)), {name: people(gaps[name]) for name in grouping})


def find_omissions(
    groups: Sequence[GroupRates],
    truth: Sequence[Flags],
    settings: Settings,
    fresh: Flags,
    origins: Integers,
) -> list[Omission]:
    """`fresh` marks the people whom the model was not trained on, and `origins` has their rows."""
    by_reason: dict[str, list[Integers]] = {}
    for each in groups:
        if each.left_out:
            by_reason.setdefault(each.left_out, []).append(each.group.rows)
    found = [
        Omission("the metrics", reason, np.sort(np.concatenate(rows)))
        for reason, rows in by_reason.items()
    ]
    if truth:
        unlabelled = np.flatnonzero(~(truth[0] | truth[1]))
        found.append(Omission("the error rates", "the label is missing", unlabelled))
    if settings.weights:
        weightless = np.flatnonzero(settings.weights.units == 0)
        found.append(Omission("all rates", "the weight is 0", weightless))
    positions = np.flatnonzero(fresh)
    found = [
        replace(each, rows=positions[one_by_one(each.rows, settings.counts)]) for each in found
    ]
    found.append(Omission("all figures", "the model was trained on them", np.flatnonzero(~fresh)))
    return [replace(each, rows=origins[each.rows]) for each in found if len(each.rows)]
