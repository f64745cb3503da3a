"""What a declared population says about one variable."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from evenhand.ir.schema import Floats, Value, plain
from evenhand.support.errors import InputError, require_number

_SUM_TOLERANCE = 1e-5
_LARGEST = 1e30  # Trees cast their inputs to float32.


def require_masses(masses: Sequence[object], what: str) -> None:
    for mass in masses:
        require_number(f"Each of {what}", mass, 0, 1)
    if abs((total := math.fsum(np.array(masses, dtype=float))) - 1) > _SUM_TOLERANCE:
        raise InputError(f"{what.capitalize()} must sum to 1, not {total:g}.")


@dataclass(frozen=True)
class Categorical:
    """Values with their probabilities, such as ``{"yes": 0.3, "no": 0.7}``. None is a gap."""

    chances: Mapping[Value, float]

    def __post_init__(self) -> None:
        if not isinstance(self.chances, Mapping):
            raise InputError(f"Categorical maps values to probabilities, not {self.chances!r}.")
        require_masses(list(self.chances.values()), "the probabilities")

    def draw(self, count: int, random: np.random.Generator) -> NDArray[Any]:
        chances = np.array(list(self.chances.values()), dtype=float)
        values = np.array(list(self.chances), dtype=object)
        return values[random.choice(len(values), count, p=chances / chances.sum())]

    def shifted(self, by: float) -> "Categorical":
        if any(isinstance(value, str) for value in self.chances):
            raise InputError("Only numbers can be shifted.")
        values: Any = self.chances
        return Categorical({v if v is None else v + by: p for v, p in values.items()})


@dataclass(frozen=True)
class Normal:
    mean: float
    std: float

    def __post_init__(self) -> None:
        require_number("mean", self.mean, -_LARGEST, _LARGEST)
        require_number("std", self.std, 0, _LARGEST, strict=True)

    def cdf(self, points: Floats) -> Floats:
        return np.asarray(ndtr((points - self.mean) / self.std))

    @property
    def spans(self) -> list[tuple[float, float]]:
        """Ranges that hold all the mass that a float can show."""
        return [(self.mean - 8.5 * self.std, self.mean + 8.5 * self.std)]

    def draw(self, count: int, random: np.random.Generator) -> NDArray[Any]:
        return random.normal(self.mean, self.std, count)

    def shifted(self, by: float) -> "Normal":
        return Normal(self.mean + by, self.std)


@dataclass(frozen=True)
class Uniform:
    """Uniform within each piece ``(low, high, probability)``."""

    pieces: Sequence[tuple[float, float, float]]

    def __post_init__(self) -> None:
        if not isinstance(self.pieces, Sequence) or any(np.shape(p) != (3,) for p in self.pieces):
            raise InputError(f"Uniform takes pieces (low, high, probability), not {self.pieces!r}.")
        for low, high, _ in self.pieces:
            require_number("A piece's low end", low, -_LARGEST, _LARGEST)
            require_number("A piece's high end", high, low, _LARGEST, strict=True)
        require_masses([mass for _, _, mass in self.pieces], "the pieces' probabilities")

    def cdf(self, points: Floats) -> Floats:
        below = np.zeros(len(points))
        for low, high, mass in self.pieces:
            below += mass * ((points - low) / (high - low)).clip(0, 1)
        return below / math.fsum(mass for _, _, mass in self.pieces)

    @property
    def spans(self) -> list[tuple[float, float]]:
        return [(low, high) for low, high, _ in self.pieces]

    def draw(self, count: int, random: np.random.Generator) -> NDArray[Any]:
        lows, highs, masses = np.array(self.pieces, dtype=float).T
        chosen = random.choice(len(masses), count, p=masses / masses.sum())
        return np.asarray(random.uniform(lows[chosen], highs[chosen]))

    def shifted(self, by: float) -> "Uniform":
        return Uniform([(low + by, high + by, mass) for low, high, mass in self.pieces])


Continuous = Normal | Uniform
Distribution = Categorical | Continuous


@dataclass(frozen=True)
class Bins:
    """The range that a numeric variable lies in. Each range but the first starts at one of `at`."""

    of: str
    at: Sequence[float]
    labels: Sequence[Value] = ()
    """One for each range. By default "under 25", "25 to under 40" and "40 or more"."""

    def __post_init__(self) -> None:
        try:
            edges = np.array(self.at, dtype=float)
        except (TypeError, ValueError):
            edges = np.empty(0)
        if (
            edges.ndim != 1
            or not len(edges)
            or not (np.diff(edges, prepend=-np.inf, append=np.inf) > 0).all()
        ):
            raise InputError(f"bins for {self.of!r} must be rising numbers, not {self.at!r}.")
        texts = [np.format_float_positional(edge, trim="-") for edge in edges]
        middle = (f"{low} to under {high}" for low, high in pairwise(texts))
        labels = list(self.labels) or [f"under {texts[0]}", *middle, f"{texts[-1]} or more"]
        if len(labels) != len(edges) + 1 or len(set(labels)) < len(labels):
            raise InputError(f"bins for {self.of!r} need {len(edges) + 1} different labels.")
        object.__setattr__(self, "at", edges.tolist())
        object.__setattr__(self, "labels", labels)

    def positions(self, numbers: Floats) -> NDArray[np.int64]:
        """Each number's range, or -1 for a gap."""
        return np.where(np.isnan(numbers), -1, np.searchsorted(self.at, numbers, "right"))


def bin_edges(variables: Iterable[object], name: str) -> list[float]:
    """Where any `Bins` among the variables cuts the variable of this name."""
    bins = (each for each in variables if isinstance(each, Bins) and each.of == name)
    return [edge for each in bins for edge in each.at]


@dataclass(frozen=True)
class Given:
    """A distribution for each value of a parent, or each tuple of values of several parents."""

    parents: Sequence[str]
    table: Mapping[Any, Distribution]
    otherwise: Distribution | None = None

    def __post_init__(self) -> None:
        parents = (self.parents,) if isinstance(self.parents, str) else tuple(self.parents)
        if not isinstance(self.table, Mapping) or len(set(parents)) < len(parents):
            raise InputError("Given takes distinct parents, then a mapping to distributions.")
        table = {key if isinstance(key, tuple) else (key,): own for key, own in self.table.items()}
        if wrong := [key for key in table if len(key) != len(parents)]:
            raise InputError(f"The key {wrong[0]!r} needs one value for each of {list(parents)}.")
        object.__setattr__(self, "parents", parents)
        object.__setattr__(self, "table", {tuple(map(plain, key)): d for key, d in table.items()})
        kinds = {isinstance(each, Categorical) for each in self.distributions}
        if len(kinds) != 1 or not all(isinstance(d, Distribution) for d in self.distributions):
            raise InputError("A table holds Categorical distributions, or Normal and Uniform ones.")

    @property
    def distributions(self) -> list[Distribution]:
        return [*self.table.values(), *([self.otherwise] if self.otherwise else [])]

    @property
    def is_continuous(self) -> bool:
        return not isinstance(self.distributions[0], Categorical)

    def shifted(self, by: float) -> "Given":
        table = {key: each.shifted(by) for key, each in self.table.items()}
        return Given(self.parents, table, self.otherwise and self.otherwise.shifted(by))
