"""Claim: whole-number leaves that bracket an ensemble's own floating-point sum of trees.

However a sum of n terms is ordered, it errs by at most about n roundings of the sum of their
magnitudes. Each leaf is moved down and up by its share of that, and then rounded outward.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from evenhand.ir.events import LEAF
from evenhand.ir.float_sums import FloatSum
from evenhand.ir.models import Model
from evenhand.ir.schema import Floats
from evenhand.ir.scores import TreeSum
from evenhand.readers.estimators.features import Features
from evenhand.readers.models.cuts import DOUBLE, Cut, Lead, Question, rounding_of_sum
from evenhand.readers.models.splits import Grove, Nodes, read_grove
from evenhand.readers.preprocessing.pipelines import NotCompilable

# Sums then stay exact in a float, even after the first tree takes up the width of a cut.
_SUM_BITS = 50
# Scaling a leaf, adding the base, averaging, and our own arithmetic.
_OTHER_ROUNDINGS = 6


def tree_sum(
    grove: Grove,
    values: Floats,
    errors: Floats,
    cut: Cut,
    base: float = 0,
    base_error: float = 0,
    addends: Sequence[Floats] = (),
) -> TreeSum:
    """The cut on a score that is `base` plus the values of the leaves, each within its error.

    `addends` are those of `FloatSum`, in favor of a high score.
    """
    largest = float(np.maximum.reduceat(np.abs(values) + errors, grove.roots).sum())
    if not np.isfinite(largest + base + base_error):
        raise NotCompilable("its scores are not all finite")
    shift = _SUM_BITS - int(np.frexp(largest)[1])
    low = np.floor(np.ldexp(values - errors, shift)).astype(np.int64)
    high = np.ceil(np.ldexp(values + errors, shift)).astype(np.int64)
    unit = max(int(np.gcd.reduce(low)), 1) if np.array_equal(low, high) else 1
    low, high = low // unit, high // unit
    reach = int(np.maximum.reduceat(np.maximum(-low, high), grove.roots).sum())
    possibly, surely = cut.in_units(unit / Fraction(2) ** shift, reach, base, base_error)
    nodes = grove.branches
    first_tree = slice(*np.r_[grove.roots, len(low)][:2])
    low[first_tree] -= (surely - possibly) * (nodes.test[first_tree] == LEAF)
    shape = nodes.events, nodes.test, nodes.yes, nodes.no, grove.roots
    total = FloatSum(*shape, low, high, possibly, float(np.ldexp(unit, -shift)), addends)
    return total.negated() if cut.inverted else total


@dataclass(frozen=True, eq=False)
class Boosted:
    """Each tree adds to one score. There is a score for each class, or one in all for two."""

    trees: Sequence[Nodes]
    values: Sequence[Floats]
    """For each tree, what each of its nodes adds if it is a leaf."""
    adds_to: Sequence[int]
    bases: Floats
    features: Features
    seen: Callable[[int], Floats] | None = None
    precision: float = DOUBLE
    base_error: float = 0.0
    """How far each score may be off, other than by the rounding of its sum."""

    def of_two(self, cut: Cut) -> Model:
        return Model(scores=(self._sum({0: 1}, cut),))

    def of_many(self, question: Question, slack: float = 0.0) -> Model:
        """The first of the highest scores wins, unless two are within `slack`."""
        own, rivals = question.label, question.rivals(len(self.bases))
        leads = (self._sum({own: 1, each: -1}, Cut.leading(own, each, slack)) for each in rivals)
        return Model(scores=tuple(leads))

    def _sum(self, signs: dict[int, int], cut: Cut) -> TreeSum:
        chosen = [tree for tree, score in enumerate(self.adds_to) if score in signs]
        if not chosen:
            raise NotCompilable("it has no trees")
        grove = read_grove([self.trees[tree] for tree in chosen], self.features, self.seen)
        values = grove.at_leaves([signs[self.adds_to[tree]] * self.values[tree] for tree in chosen])
        terms = int(np.bincount(self.adds_to).max()) + _OTHER_ROUNDINGS
        share = rounding_of_sum(terms, self.precision)
        bases = np.array([sign * self.bases[score] for score, sign in signs.items()], dtype=float)
        base_error = float((share * np.abs(bases) + self.base_error).sum())
        # With more classes, a third one's score may change how a softmax rounds.
        addends = [values] if len(signs) == 1 else []
        errors = share * np.abs(values)
        return tree_sum(grove, values, errors, cut, float(bases.sum()), base_error, addends)


@dataclass(frozen=True, eq=False)
class SharedTrees:
    """Each tree adds to all of the scores."""

    trees: Sequence[Nodes]
    values: Sequence[Floats]
    """For each tree, what its nodes add if they are leaves: (nodes, scores)."""
    bases: Floats
    features: Features
    seen: Callable[[int], Floats] | None = None
    precision: float = DOUBLE

    def model(self, leads: Sequence[Lead]) -> Model:
        """Favors a row if every one of the leads holds."""
        grove = read_grove(self.trees, self.features, self.seen)
        share = rounding_of_sum(len(self.trees) + _OTHER_ROUNDINGS, self.precision)

        def total(signs: Floats, cut: Cut) -> TreeSum:
            values = grove.at_leaves([own @ signs for own in self.values])
            sizes = grove.at_leaves([np.abs(own) @ np.abs(signs) for own in self.values])
            base, size = float(self.bases @ signs), float(np.abs(self.bases) @ np.abs(signs))
            return tree_sum(grove, values, share * sizes, cut, base, share * size)

        return Model(scores=tuple(total(each.signs(len(self.bases)), each.cut) for each in leads))
