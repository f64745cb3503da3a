"""Cross-validation scores for any labelling of fixed folds, and how flips can move them.

Claims: under every order of tied distances, each K's mean score lies between `CVScores.scores`;
`after_one_flip` gives those bounds after each single flip; and `reach` bounds what several flips
can do for one K against each other K.

Why, for the last: a held-out row changes sides only if its own label is flipped, or if enough of
its voters are. Its weight is charged in full to itself, and to each voter in the share of the
needed votes that the voter can supply. A flip has just one new class, so a row is charged for the
class that does most. Flips then gain at most the sum of their charges.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from evenhand.ir.schema import Floats, Integers
from evenhand.verifiers.neighbors import kernels
from evenhand.verifiers.neighbors.folds import Fold

WORST, BEST = 0, 1


@dataclass(frozen=True, eq=False)
class CVNeighbors:
    """One vote for each query (a held-out row of a fold) and each K in ascending order."""

    folds: Sequence[Fold]
    rows: Integers
    """Each query's training row."""
    fold_of: Integers
    voters: Any
    spans: Integers
    """By query and K: where in `voters` the sure ones start and stop, and the tied ones."""
    seats: Integers
    """By query and K: how many of the tied ones vote."""

    @classmethod
    def of(cls, folds: Sequence[Fold]) -> "CVNeighbors":
        sizes = [len(fold.held_out) for fold in folds]
        widths = np.repeat([fold.width for fold in folds], sizes)
        first = (np.cumsum(widths) - widths)[:, None]
        sure = np.concatenate([fold.sure for fold in folds])
        possible = np.concatenate([fold.possible for fold in folds])
        ends = np.broadcast_arrays(first, first + sure, first + sure, first + possible)
        voters = np.concatenate([fold.voters.ravel() for fold in folds])
        return cls(
            folds,
            np.concatenate([fold.held_out for fold in folds]),
            np.repeat(np.arange(len(folds)), sizes),
            voters,
            np.stack(ends, axis=2).reshape(*sure.shape, 2, 2),
            folds[0].ks - sure,
        )

    @cached_property
    def settled(self) -> "CVNeighbors":
        """The same votes with ties broken as scikit-learn breaks them here."""
        if not self.seats.any():
            return self
        chosen, starts = zip(*(fold.chosen() for fold in self.folds), strict=True)
        offsets = np.cumsum([len(self.voters), *map(len, chosen)])
        first = np.concatenate(starts) + offsets[self.fold_of, None]
        spans = self.spans.copy()
        spans[:, :, 1] = np.stack([first, first + self.seats], axis=2)
        return replace(self, voters=np.concatenate([self.voters, *chosen]), spans=spans)


class CVScores:
    """The votes counted under one labelling. Arrays run over the Ks in ascending order."""

    def __init__(
        self, neighbors: CVNeighbors, labels: Integers, classes: int, balanced: bool
    ) -> None:
        self.neighbors, self.labels = neighbors, labels
        self.classes, self.balanced = classes, balanced
        self._truths = labels[neighbors.rows]
        self._counts = np.zeros((*neighbors.seats.shape, 2, classes), dtype=np.int32)
        kernels.count_votes(
            neighbors.voters, neighbors.spans, neighbors.seats, labels, self._counts
        )
        self._leads = kernels.all_leads(self._counts, neighbors.seats, self._truths)
        self._correct = self._leads >= 0
        # Accuracy is balanced accuracy with all of a fold's rows in one stratum.
        self._stratum = self._truths if balanced else np.zeros_like(self._truths)
        shape = (len(neighbors.folds), classes if balanced else 1)
        cells = neighbors.fold_of * shape[1] + self._stratum
        self._sizes = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
        side, query, level = np.nonzero(self._correct)
        levels = neighbors.seats.shape[1]
        self._hits = np.bincount(
            (side * levels + level) * self._sizes.size + cells[query],
            minlength=2 * levels * self._sizes.size,
        ).reshape(2, levels, *shape)

    @cached_property
    def scores(self) -> Floats:
        """By worst or best order, then K. The arithmetic is GridSearchCV's, to the last bit."""
        if self.balanced:
            by_fold = np.empty(self._hits.shape[:3])
            for fold, sizes in enumerate(self._sizes):
                recalls = self._hits[:, :, fold, sizes > 0] / sizes[sizes > 0]
                by_fold[:, :, fold] = np.ascontiguousarray(recalls).mean(axis=2)
        else:
            by_fold = self._hits[..., 0] / self._sizes[:, 0]
        return np.asarray(np.ascontiguousarray(by_fold).mean(axis=2))

    def _weights(self, extra_rows: int = 0) -> Floats:
        """A correct prediction's share of the mean score, were its stratum larger by so much."""
        strata = (self._sizes > 0).sum(axis=1) * len(self._sizes)
        folds = self.neighbors.fold_of
        return np.asarray(1 / (strata[folds] * (self._sizes[folds, self._stratum] + extra_rows)))

    @cached_property
    def after_one_flip(self) -> Floats:
        """The scores by worst or best order, K, flipped row and its new class."""
        neighbors = self.neighbors
        effects = np.zeros((*self.scores.shape, len(self.labels), self.classes))
        close = np.asarray(((self._leads >= -2) & (self._leads < 2)).any(axis=0))
        arrays = neighbors.voters, neighbors.spans, neighbors.seats, self.labels, self._counts
        kernels.add_flip_effects(*arrays, close, self._truths, self._weights(), effects)
        kernels.add_by_row(neighbors.rows, self._own_label_effects(), effects)
        effects += self.scores[:, :, None, None]
        return effects

    def _own_label_effects(self) -> Floats:
        """What giving each query each class does to the mean score through its own fold."""
        now = kernels.possible_winners(self._counts, self.neighbors.seats)
        was = self._correct.transpose(0, 2, 1)
        if not self.balanced:
            return np.asarray((now.view(np.int8) - was[..., None]) * self._weights()[:, None])
        folds, old, hits, sizes = self.neighbors.fold_of, self._truths, self._hits, self._sizes
        recalls = hits / np.maximum(sizes, 1)
        total, present = recalls.sum(axis=3)[:, :, folds], (sizes > 0).sum(axis=1)[folds]
        without = total - recalls[:, :, folds, old]
        without += (hits[:, :, folds, old] - was) / np.maximum(sizes[folds, old] - 1, 1)
        changed = without[..., None] - recalls[:, :, folds]
        changed += (hits[:, :, folds] + now) / (sizes[folds] + 1)
        remaining = (present - (sizes[folds, old] == 1))[:, None] + (sizes[folds] == 0)
        effects = (changed / np.maximum(remaining, 1) - (total / present)[..., None]) / len(sizes)
        return np.asarray(effects * (old[:, None] != np.arange(self.classes)))

    def reach(self, level: int, flips: int) -> tuple[Floats, Floats] | None:
        """One K's lead over each K, and each row's charge against each K. None if unbounded."""
        shift = flips if self.balanced else 0
        if self._sizes.min() <= shift:  # A class could leave a fold, or enter it.
            return None
        neighbors = self.neighbors
        light, heavy = self._weights(shift)[:, None], self._weights(-shift)[:, None]
        ahead = self._correct[BEST, :, level, None].astype(int) - self._correct[WORST]
        standing = ahead * np.where(ahead > 0, heavy, light)

        # The other Ks must lose votes that they win now, and this K win votes that it loses.
        needed = self._leads[WORST] + 1
        needed[:, level] = -self._leads[BEST, :, level]
        by_class = np.zeros((needed.shape[1], len(self.labels), self.classes))
        arrays = neighbors.voters, neighbors.spans, neighbors.seats, self.labels, self._counts
        kernels.add_charges(*arrays, self._truths, needed, 2 * flips, level, heavy[:, 0], by_class)
        by_class[:, np.arange(len(self.labels)), self.labels] = 0
        by_class += by_class[level].copy()
        charges = reduce(np.maximum, np.moveaxis(by_class, 2, 0))

        heaviest = 1 / (self._sizes.shape[1] * len(self._sizes) * (self._sizes.min(axis=1) - shift))
        own = heaviest[neighbors.fold_of, None] - standing
        for rival, amount in enumerate(own.T):
            charges[rival] += np.bincount(neighbors.rows, amount, len(self.labels))
        return np.delete(standing.sum(axis=0), level), np.delete(charges, level, axis=0)
