"""BagFlip (Zhang, Albarghouthi and D'Antoni, 2022): bagging with noise on every drawn value."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.ir.schema import Integers, plain
from evenhand.learners.coding import Coded, Coding
from evenhand.learners.members import Recipe
from evenhand.learners.noise import Noise
from evenhand.learners.training import Bags, Plan
from evenhand.learners.voting import MOST_DENSE_CELLS, VotingEnsemble
from evenhand.support.errors import (
    InputError,
    listing,
    require_choice,
    require_count,
    require_number,
)

LARGEST_BAG = 1_000_000


class BagFlip(VotingEnsemble):
    """A vote among models trained on small, noisy bags, which `certify` can prove robust.

    Parameters
    ----------
    estimator
        Any classifier or Pipeline; a decision tree by default. Scalers, imputers and encoders
        belong in here, where each copy is fitted on one bag alone.
    n_estimators
        The number of models. More votes give larger certificates.
    bag_size
        The rows that each model draws, with replacement. Smaller bags withstand more poison.
    keep
        The chance that noise leaves a value alone. 1 is plain bagging.
    smooth
        Which values of a training row get noise, and so which ones an attacker may alter.
    smooth_input
        Whether test rows get noise too, as a certificate against backdoors needs. None means
        no, except that `certify` turns it on for a `backdoor` bias and says so.
    bins
        Rising thresholds for every numeric column, or a dict of them by column. Models see the
        number of thresholds that a value reaches; a gap reaches none.
    categories
        The values that every column can take, or a dict of them by column. In a column with
        neither bins nor categories, noise swaps 0 and 1 and blanks all else, to 0 or "".
    classes
        The labels that noise chooses among. By default, those in the training rows.
    n_jobs
        As in scikit-learn. The result does not depend on it.
    random_state
        Seeds the bags, the noise and every copy of `estimator`. None is taken as 0.
    checkpoint
        A folder in which to keep finished work, so that an interrupted call can resume. `fit`
        stores pickles there and loads them, so nobody else should be able to write to it.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 1000,
        *,
        bag_size: int = 100,
        keep: float = 0.8,
        smooth: Literal["features", "labels", "both"] = "features",
        smooth_input: bool | None = None,
        bins: Sequence[float] | Mapping[Any, Sequence[float]] | None = None,
        categories: Sequence[Any] | Mapping[Any, Sequence[Any]] | None = None,
        classes: Sequence[Any] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        checkpoint: str | Path | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.bag_size = bag_size
        self.keep = keep
        self.smooth = smooth
        self.smooth_input = smooth_input
        self.bins = bins
        self.categories = categories
        self.classes = classes
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.checkpoint = checkpoint

    def _coding(self, table: pd.DataFrame) -> Coding:
        return Coding.of(table, self.bins, self.categories)

    def _plan(self, rows: Coded, y: NDArray[Any]) -> Plan:
        largest = min(LARGEST_BAG, MOST_DENSE_CELLS // rows.codes.shape[1])
        require_count("bag_size", self.bag_size, 1, largest)
        require_number("keep", self.keep, 0, 1)
        require_choice("smooth", self.smooth, ["features", "labels", "both"])
        require_choice("smooth_input", self.smooth_input, [None, True, False])
        if self.smooth_input and self.smooth == "labels":
            raise InputError("smooth_input needs smooth='features' or 'both', not 'labels'.")
        classes, labels = self._labels(y)
        on_features = None if self.smooth == "labels" else self._noise(self.coding_.sizes)
        noisy_labels = self.smooth != "features" and len(classes) > 1
        on_labels = self._noise(np.array([len(classes)])) if noisy_labels else None
        on_input = on_features if self.smooth_input else None
        recipe = Recipe(self._template(), classes, self._seed(), on_features, on_labels, on_input)
        bags = Bags(int(self.n_estimators), int(self.bag_size), len(rows), recipe.seed)
        return Plan(recipe, rows, labels, bags)

    def _noise(self, sizes: Integers) -> Noise | None:
        if self.keep < 1 / (fewest := max(sizes.min(), 2)):
            raise InputError(
                f"keep must be at least 1/{fewest}, not {self.keep!r}, or noise would make some "
                "other value more likely than the true one."
            )
        return None if self.keep == 1 else Noise(float(self.keep), sizes)

    def _labels(self, y: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
        seen, positions = np.unique(y, return_inverse=True)
        if self.classes is None:
            return seen, positions
        classes = np.unique(self.classes)
        found = pd.Index(classes).get_indexer(seen)
        if found.min() < 0:
            stray, known = plain(seen[found.argmin()]), listing(map(plain, classes))
            raise InputError(f"The label {stray!r} is not among the classes: {known}.")
        return classes, found[positions]
