"""Cross-fitted estimates of each row's label and group, from the columns that a model may read.

Each half of the rows gives one estimate of every row. Their mean is the best guess, and the
difference between the half that saw a row and the half that did not shows what was memorized.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.optimize import lsq_linear
from sklearn.ensemble import HistGradientBoostingClassifier

from evenhand.ir.schema import Flags, Floats, Integers, is_numeric

_MOST_ROWS = 30_000
_MOST_CATEGORIES = 100
_ROWS_OF_A_LEAF = 700
_LEAST_LEAVES, _MOST_LEAVES = 4, 16


def halves_of(strata: Integers, seed: int) -> list[Integers]:
    """Two random halves of the positions, each in random order and with half of every stratum."""
    random = np.random.default_rng(seed)
    order = np.lexsort([random.random(len(strata)), strata])
    return [random.permutation(order[start::2]) for start in (0, 1)]


def as_matrix(inputs: pd.DataFrame) -> tuple[Floats, Flags]:
    """The columns as numbers, and which of them are codes of categories. Rare ones share a code."""
    is_coded = np.array([not is_numeric(cells) for _, cells in inputs.items()])
    matrix = np.empty(inputs.shape)
    for at, (_, cells) in enumerate(inputs.items()):
        if is_coded[at]:
            codes = pd.factorize(cells, use_na_sentinel=False)[0]
            ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
            matrix[:, at] = ranks[codes].clip(max=_MOST_CATEGORIES)
        else:
            numbers = cells.to_numpy(dtype=float, na_value=np.nan)
            # Ranks are all that trees need, and are never infinite or missing.
            matrix[:, at] = np.unique(numbers, return_inverse=True)[1]
    return matrix, is_coded


def boosted_chances(
    matrix: Floats, is_coded: Flags, target: Integers, half: Integers, rounds: int, asked: Floats
) -> Floats:
    """(rows of `asked`, classes), as learned from `half`. A negative target is not known."""
    known = half[target[half] >= 0][:_MOST_ROWS]
    chances, seen = np.zeros((len(asked), target.max() + 1)), np.unique(target[known])
    if len(seen) < 2:
        chances[:, seen] = 1
        return chances
    booster = HistGradientBoostingClassifier(
        learning_rate=0.3,
        max_iter=rounds,
        max_leaf_nodes=int(np.clip(len(known) // _ROWS_OF_A_LEAF, _LEAST_LEAVES, _MOST_LEAVES)),
        min_samples_leaf=10,
        l2_regularization=5,
        categorical_features=is_coded,
        early_stopping=False,
        random_state=0,
    )
    chances[:, seen] = booster.fit(matrix[known], target[known]).predict_proba(asked)
    return chances


def by_sight(estimates: Sequence[Floats], halves: Sequence[Integers]) -> Floats:
    """From the two halves' estimates: for each row, that which saw it, and that which did not."""
    found = np.array(estimates)
    found[:, halves[1]] = found[::-1, halves[1]]
    return found


def blended(estimates: Sequence[Floats], truth: Flags) -> Floats:
    """The mix of several results of `by_sight`, and of the base rate, that predicts best."""
    options = np.stack([*estimates, np.full_like(estimates[0], truth.mean())], axis=-1)
    weights = lsq_linear(options[1], truth.astype(float), (0, np.inf), "bvls").x
    return np.asarray(options @ (weights / weights.sum()))
