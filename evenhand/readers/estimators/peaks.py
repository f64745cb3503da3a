"""Training rows, found by the peaks in a model's confidence that memorizing them leaves.

A model is as sure about a fresh row as about points a little way off, if people are as common
there. So only columns with many, evenly used values are moved, onto values that occur, and along
the line to the row's nearest neighbor, so that columns which go together still do.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.neighbors import NearestNeighbors

from evenhand.ir.schema import Column, Flags, Floats, Integers, is_numeric

_LOOKS = (500, 4000)
_MOST_NEIGHBORS = 10_000
_LEAST_ROWS = 100
_LEAST_VALUES = 50
_MOST_SHARE = 0.05
_MOST_ROUGHNESS = 2
_STEP = 0.4
_FOURTH_DIFFERENCE = {-2: 1, -1: -4, 0: 6, 1: -4, 2: 1}
_PROMISING = 0.5
_LEAST_PEAK = 0.002


def chance_of_peaks(probabilities: Callable[[pd.DataFrame], Any], rows: pd.DataFrame) -> float:
    """The chance that a model's confidence peaks so much at fresh rows. `probabilities` gives a
    row of class probabilities for each row."""
    random = np.random.default_rng(0)
    rows = rows.iloc[random.permutation(len(rows))[:_MOST_NEIGHBORS]].reset_index(drop=True)
    columns = {name: Column.of(cells) for name, cells in rows.items() if is_numeric(cells)}
    movable = {name: flags for name in columns if (flags := _movable(columns[name])).any()}
    if not movable or len(rows) < _LEAST_ROWS:
        return 1.0
    space = _standardized(rows)
    finder = NearestNeighbors(n_neighbors=2, algorithm="brute").fit(space)
    peaks, score = np.zeros(0), 0.0
    for count in _LOOKS:
        if not len(own := np.arange(len(peaks), min(count, len(rows)))):
            break
        nearest = finder.kneighbors(space[own], return_distance=False)[:, 1]
        copies = rows.iloc[np.tile(own, len(_FOURTH_DIFFERENCE))].reset_index(drop=True)
        for name, is_movable in movable.items():
            copies[name] = _moved(columns[name], is_movable, own, nearest)
        confidence = np.max(probabilities(copies), axis=1).reshape(-1, len(own))
        # By how much each row stands above a smooth curve through its four moved copies.
        peaks = np.concatenate([peaks, np.array([*_FOURTH_DIFFERENCE.values()]) @ confidence / 6])
        if peaks.mean() < _LEAST_PEAK:
            return 1.0
        if (score := peaks.mean() / (peaks.std() + 1e-12) * np.sqrt(len(peaks))) < _PROMISING:
            break
    return float(ndtr(-score))


def _movable(column: Column) -> Flags:
    """Which values are not common. None is if their counts jump about, as those of prices do."""
    counts = np.bincount(column.codes)
    numbers = column.values.to_numpy(dtype=float, na_value=np.nan)
    is_rare = np.isfinite(numbers) & (counts <= _MOST_SHARE * len(column.codes))
    counts = counts[is_rare]
    if len(counts) < _LEAST_VALUES:
        return np.zeros(len(column), dtype=bool)
    roughness = np.square(np.diff(counts)).sum() / (2 * counts.sum())  # About 1, by chance alone.
    return np.asarray(is_rare & (roughness < _MOST_ROUGHNESS))


def _moved(column: Column, is_movable: Flags, rows: Integers, nearest: Integers) -> pd.Series:
    """The rows' values at each multiple of a step toward their neighbors', one after another."""
    own, others, codes = column.codes[rows], column.codes[nearest], np.flatnonzero(is_movable)
    numbers = np.where(is_movable, column.values.to_numpy(dtype=float, na_value=np.nan), 0)
    targets = numbers[own] + np.outer(
        [*_FOURTH_DIFFERENCE], _STEP * (numbers[others] - numbers[own])
    )
    closest = codes[np.searchsorted((numbers[codes][1:] + numbers[codes][:-1]) / 2, targets)]
    return column.take(np.where(is_movable[own] & is_movable[others], closest, own).ravel())


def _standardized(rows: pd.DataFrame) -> Floats:
    """Each column's ranks, with a spread of 1."""
    ranks = np.column_stack([_ranks(cells) for _, cells in rows.items()])
    return np.asarray(ranks / ranks.std(axis=0).clip(1))


def _ranks(cells: pd.Series) -> Floats:
    """From 1 up, with their mean for equal values. A gap has 0."""
    codes = pd.factorize(cells if is_numeric(cells) else cells.astype(str), sort=True)[0]
    counts = np.bincount(codes[codes >= 0])
    return np.asarray(np.r_[counts.cumsum() - (counts - 1) / 2, 0][codes])
