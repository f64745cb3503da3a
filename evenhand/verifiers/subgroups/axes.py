"""The rules on one protected column: subsets of its values, or ranges of its bins."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln

from evenhand.ir.conditions import AnyOf, Between, Condition, Not, OneOf, SpelledAs
from evenhand.ir.groups import require_distinct_spellings
from evenhand.ir.schema import Column, Flags, Floats, numpy_dtype, plain
from evenhand.support.errors import InputError

MOST_VALUES = 1000
_ROUND_WIDTHS = ("1", "2", "2.5", "5")

Slots = NDArray[np.int16]


@dataclass(frozen=True, eq=False)
class RuleAxis(ABC):
    """A column cut into slots, none of them empty. A rule allows some slots, but not all."""

    name: str
    slots: Slots
    """Each row's slot."""
    size: int

    @property
    @abstractmethod
    def rule_count(self) -> int: ...

    @property
    @abstractmethod
    def rules(self) -> Flags:
        """Every rule as a row of flags, narrowest first. Check `rule_count` before asking."""

    @abstractmethod
    def costs(self, rules: Flags) -> Floats:
        """The cost of each rule. Over all rules, exp(-cost) adds up to at most 1."""

    @property
    @abstractmethod
    def cost_range(self) -> tuple[float, float]: ...

    @abstractmethod
    def condition(self, allowed: Sequence[int]) -> Condition: ...

    def tightest(self, slots: Sequence[int]) -> tuple[int, ...]:
        """The narrowest rule that allows these rising slots; all slots if there is none."""
        return tuple(slots)

    @cached_property
    def rule_costs(self) -> Floats:
        return self.costs(self.rules)

    @cached_property
    def rule_matrix(self) -> Floats:
        return self.rules.astype(float)

    @property
    def form(self) -> Hashable:
        """Axes of one form have the same rules, at the same costs."""
        return type(self), self.size


@dataclass(frozen=True, eq=False)
class Categories(RuleAxis):
    values: tuple[Any, ...]
    """Each slot's value, with None for a gap."""

    @classmethod
    def of(cls, cells: pd.Series) -> "Categories":
        column = Column.of(cells)
        present = column.values.dropna()
        if len(present) > MOST_VALUES:
            raise InputError(
                f"protected: the column {cells.name!r} has {len(present):,} different values, and "
                f"the limit is {MOST_VALUES:,}. Convert it to numbers, or merge values first."
            )
        require_distinct_spellings(cells.name, present)
        values = (*present.array, *[None] * (len(column) > len(present)))
        slots = column.codes.clip(max=len(present)).astype(np.int16)
        return cls(cells.name, slots, len(values), values)

    @property
    def rule_count(self) -> int:
        return (1 << self.size) - 2

    @cached_property
    def rules(self) -> Flags:
        subsets = np.arange(1, self.rule_count + 1)
        rules = np.asarray(subsets[:, None] >> np.arange(self.size) & 1, dtype=bool)
        return rules[np.argsort(rules.sum(axis=1), kind="stable")]

    @cached_property
    def size_costs(self) -> Floats:
        """The cost of a rule by its number of values: least at both ends, most in the middle."""
        sizes = np.arange(1, self.size)
        listed = np.minimum(sizes, self.size - sizes)
        subsets = gammaln(self.size + 1) - gammaln(sizes + 1) - gammaln(self.size - sizes + 1)
        return np.pad(subsets + np.log(listed * (1 / listed).sum()), 1, constant_values=np.inf)

    def costs(self, rules: Flags) -> Floats:
        return np.asarray(self.size_costs[rules.sum(axis=-1)])

    @property
    def cost_range(self) -> tuple[float, float]:
        return float(self.size_costs[1]), float(self.size_costs[self.size // 2])

    def condition(self, allowed: Sequence[int]) -> Condition:
        others = sorted(set(range(self.size)) - set(allowed))
        if len(others) + 1 < len(allowed):
            return Not(self._one_of(others))
        return self._one_of(allowed)

    def _one_of(self, slots: Sequence[int]) -> Condition:
        values = [self.values[slot] for slot in slots]
        if all(value is None or plain(value) == value for value in values):
            return OneOf(self.name, tuple(map(plain, values)))
        spelled = SpelledAs(self.name, tuple(str(value) for value in values if value is not None))
        return AnyOf((spelled, OneOf(self.name, (None,)))) if values[-1] is None else spelled


@dataclass(frozen=True, eq=False)
class RangeAxis(RuleAxis):
    edges: tuple[float, ...]
    """Bin i holds the numbers from edges[i - 1] up to edges[i]. A last, extra slot holds gaps."""
    one_value_each: tuple[float, ...]
    """Each bin's number, if no bin holds two; otherwise empty."""

    @classmethod
    def of(cls, cells: pd.Series, bins: int | Sequence[float]) -> "RangeAxis":
        numbers = cells.to_numpy(dtype=float, na_value=np.nan)
        gaps = np.isnan(numbers)
        distinct = np.unique(numbers[~gaps])
        if not isinstance(bins, int):
            edges = np.array(bins, dtype=float)
        elif len(distinct) <= bins:
            edges = distinct[1:]
        else:
            edges = _round_edges(distinct[np.isfinite(distinct)], bins)
        if (stored := numpy_dtype(cells.dtype)).kind == "f":
            # A query compares in the column's own precision, so the edges must exist in it.
            with np.errstate(over="ignore"):
                edges = edges.astype(stored).astype(float)
        # An edge with no number between it and the next would make two rules for one subgroup.
        used = np.unique(np.searchsorted(edges, distinct, side="right"))
        edges = edges[used[1:] - 1]
        slots = np.searchsorted(edges, numbers, side="right").astype(np.int16)
        slots[gaps] = len(used)
        singles = tuple(distinct.tolist()) if len(distinct) == len(used) else ()
        size = len(used) + int(gaps.any())
        return cls(cells.name, slots, size, tuple(edges.tolist()), singles)

    @property
    def _bins(self) -> int:
        return len(self.edges) + 1

    @property
    def form(self) -> Hashable:
        return type(self), self.size, self._bins

    @property
    def rule_count(self) -> int:
        return len(self.rules)

    @cached_property
    def rules(self) -> Flags:
        return _ranges(self._bins, self.size)[0]

    @cached_property
    def rule_matrix(self) -> Floats:
        return _ranges(self._bins, self.size)[1]

    def costs(self, rules: Flags) -> Floats:
        # Ranges with one end are simpler and fewer, and share as much as those with two.
        def has_two_ends(of: Flags) -> Flags:
            return np.asarray(~(of[..., 0] | of[..., self._bins - 1 :].any(axis=-1)))

        counts = np.bincount(has_two_ends(self.rules), minlength=2)
        return np.asarray(np.log(counts[has_two_ends(rules).astype(int)] * (counts > 0).sum()))

    @property
    def cost_range(self) -> tuple[float, float]:
        return float(self.rule_costs.min()), float(self.rule_costs.max())

    def tightest(self, slots: Sequence[int]) -> tuple[int, ...]:
        mixes_gaps = slots[0] < slots[-1] == self._bins
        return tuple(range(0 if mixes_gaps else slots[0], slots[-1] + 1))

    def condition(self, allowed: Sequence[int]) -> Condition:
        first, last = allowed[0], allowed[-1]
        if first == self._bins:
            return OneOf(self.name, (None,))
        if len(allowed) == self._bins:
            return Not(OneOf(self.name, (None,)))
        if first == last and self.one_value_each:
            value = self.one_value_each[first]
            return OneOf(self.name, (int(value) if value.is_integer() else value,))
        low, high = (-math.inf, *self.edges)[first], (*self.edges, math.inf)[last]
        return Between(self.name, low, high, includes_high=last == self._bins - 1)


@lru_cache(maxsize=32)
def _ranges(bins: int, size: int) -> tuple[Flags, Floats]:
    """Each range of bins, and then the gaps alone, as flags and as numbers. Columns share them."""
    spans = [
        (start, start + width)
        for width in range(1, min(bins + 1, size))
        for start in range(bins - width + 1)
    ]
    starts, stops = np.array(spans + [(bins, size)] * (size > bins)).T
    slots = np.arange(size)
    flags = (slots >= starts[:, None]) & (slots < stops[:, None])
    return flags, flags.astype(float)


def _round_edges(numbers: Floats, bins: int) -> Floats:
    """The inner edges of at most `bins` bins of equal width: the least round width that fits."""
    if len(numbers) < 2:
        return numbers
    low, high = Decimal(str(numbers[0])), Decimal(str(numbers[-1]))
    whole = bool((numbers % 1 == 0).all())
    for power in itertools.count(((high - low) / bins).adjusted()):
        for width in (Decimal(digits).scaleb(power) for digits in _ROUND_WIDTHS):
            first, last = math.floor(low / width), math.ceil(high / width)
            if last - first <= bins and not (whole and width != int(width)):
                return np.array([float(step * width) for step in range(first + 1, last)])
    raise AssertionError
