"""Tiny fits that compare a step, at its default options, with its row in `traits.py`."""

from inspect import signature
from typing import Any

import numpy as np

from evenhand.ir.schema import Floats
from evenhand.readers.preprocessing.pipelines import as_array
from evenhand.readers.preprocessing.traits import STEPS, Learns, Values, traits_of

_SIZE = 12  # Square, since KernelCenterer takes nothing else.
_SPREADS = {
    "MaxAbsScaler": lambda rows: np.abs(rows).max(axis=0),
    "MinMaxScaler": lambda rows: np.ptp(rows, axis=0),
    "RobustScaler": lambda rows: np.ptp(np.percentile(rows, [25, 75], axis=0), axis=0),
    "StandardScaler": lambda rows: rows.std(axis=0),
}


def step_mismatch(kind: Any) -> str | None:
    """What a class of `STEPS` does that its traits rule out."""
    if STEPS[kind.__name__].learns is Learns.LABELS:  # It is taken only if it is frozen.
        return None
    random = np.random.default_rng(0)
    rows = random.integers(0, 7, (_SIZE, _SIZE)) ** 2 * random.uniform(0.5, 2, _SIZE)
    labels, asked = np.arange(_SIZE) % 2, random.permuted(rows, axis=0)
    options = {"random_state": 0, "max_iter": 2, "dictionary": np.eye(_SIZE)}
    options = {name: each for name, each in options.items() if name in signature(kind).parameters}

    def put_out(step: Any, table: Floats = asked) -> Floats:
        return np.asarray(as_array(step.transform(table.copy())), dtype=float)

    step = kind(**options)
    given = as_array(step.fit_transform(rows.copy(), labels))
    traits, found = traits_of(step), put_out(step)
    relabelled, shuffled = kind(**options), np.sort(labels)
    if not _alike(given, as_array(relabelled.fit_transform(rows.copy(), shuffled))):
        return "it read the labels"
    is_fixed = traits.learns is Learns.NOTHING
    if is_fixed and not _alike(found, put_out(kind(**options).fit(3 * rows[:5] + 1))):
        return "it learned from the rows"
    if traits.row_by_row and not _alike(found[:1], put_out(step, asked[:1])):
        return "what it made of a row depended on the other rows"
    if traits.outputs is None:
        return None
    sources = np.array([*traits.outputs(step, _SIZE), *traits.flags(step)], dtype=int)
    moved = put_out(step, np.column_stack([asked[::-1, 0], asked[:, 1:]]))
    if len(sources) != found.shape[1] or not _alike(found[:, sources > 0], moved[:, sources > 0]):
        return "its outputs came from other columns"
    rises = np.diff(put_out(step, np.sort(asked, axis=0)), axis=0)
    if traits.values is Values.MONOTONE and (rises < 0).any():
        return "it changed the order of numbers"
    if traits.values in (Values.KEPT, Values.FILLED) and not _alike(found, asked[:, sources]):
        return "it changed numbers"
    return _learned_mismatch(kind, traits.learns, rows, np.asarray(given, dtype=float))


def _learned_mismatch(kind: Any, learns: Learns, rows: Floats, given: Floats) -> str | None:
    """`given` is what it made of the `rows` that it was fitted on."""
    codes = [np.unique(column, return_inverse=True)[1] for column in rows.T]
    match learns:
        case Learns.SCALE:
            if not _alike(given - given[0], (rows - rows[0]) / _SPREADS[kind.__name__](rows)):
                return "it divided by another spread"
        case Learns.CODES:
            if not _alike(given, np.column_stack(codes)):
                return "it did not number the categories in their order"
        case Learns.CATEGORIES:
            if not _alike(given, np.hstack([np.eye(own.max() + 1)[own] for own in codes])):
                return "it did not make one flag for each category"
        case Learns.FILL:
            gaps = np.eye(_SIZE, dtype=bool)
            filled = kind(strategy="constant").fit_transform(np.where(gaps, np.nan, rows))
            if not _alike(filled, np.where(gaps, 0, rows)):
                return "it did not fill the gaps with its constant"
    return None


def _alike(one: Any, other: Any) -> bool:
    return one.shape == other.shape and np.allclose(one, other, rtol=1e-9, atol=1e-9)
