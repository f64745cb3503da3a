"""How likely a candidate is to pass the final test, judged from its decisions on the tuning rows.

Every requirement is a set of constraints `low - factor * high + allowance >= 0` on pairs of rates.
The test passes if each slack exceeds some of its standard errors. The rates are those that `verify`
judges, with missing groups and a shift's weights at their worst.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice, product

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from evenhand.ir.metrics import Metric, RateKind
from evenhand.ir.schema import Flags, Floats
from evenhand.ir.shift import Shift
from evenhand.stats.contrasts import critical_score
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.shift.figures import Figures, Layout, Weighting
from evenhand.verifiers.groups.shift.people import Mover, People

POWER = 0.93
"""The chance of passing that the search aims for. More would cost accuracy for little."""
_MOST_SCENARIOS = 17


@dataclass(frozen=True, eq=False)
class Outlook:
    metrics: Mapping[Metric, float | None]
    """The required ones, at their worst."""
    slacks: Floats
    wanted: Floats
    """The slacks that would give the `POWER`, or come nearest to it."""
    errors: Floats
    """The standard error of each slack in the test, given its value on the tuning rows."""
    highs: Floats
    """Each constraint's second rate."""
    chance: float


class Constraints:
    """The constraints of all requirements. A rate is a kind of rate of a unit of the layout."""

    def __init__(self, people: People, layout: Layout, shift: Shift | None, test_rows: int) -> None:
        self.people, self.layout, self.shift = people, layout, shift or Shift((), (), (), "")
        settings, weighting = layout.settings, Weighting(people, self.shift)
        places = settings.missing_groups == "bound"
        self._figures = Figures(people, layout, weighting, self.shift, places=places)
        self._scale = len(people) / test_rows
        confidence = settings.confidence
        self._score = 0 if confidence is None else critical_score((1 - confidence) / 2)
        self.kinds = list(dict.fromkeys(k for metric in settings.limits for k in metric.rates))
        self._families = [(metric, kind) for metric in settings.limits for kind in metric.rates]
        if not all(len(layout.pairs(metric)) for metric in settings.limits):
            raise InputError("Fewer than two groups are large enough to be judged.")

        self._keys: list[tuple[Metric, RateKind, int, int]] = [
            (m, k, a, b) for m, k in self._families for a, b in layout.pairs(m).tolist()
        ]
        places_of = {key: at for at, key in enumerate(self._keys)}
        self._reverses = np.array([places_of.get((m, k, b, a), -1) for m, k, a, b in self._keys])

    def matrix(self, outlook: Outlook) -> Floats:
        """(constraints, rates): how each slack moves with the rates.

        The room that a ratio needs grows with its rates, so it counts as part of the factor.
        """
        matrix = np.zeros((len(self._keys), len(self.kinds), len(self.layout.members)))
        rooms = outlook.wanted.clip(min=0) / outlook.highs.clip(min=1e-9)
        for own, room, (metric, kind, low, high) in zip(matrix, rooms, self._keys, strict=True):
            own[self.kinds.index(kind), [low, high]] = 1, -min(self._line(metric)[0] + room, 1)
        return matrix.reshape(len(matrix), -1)

    def _line(self, metric: Metric) -> tuple[float, float]:
        """The factor and the allowance."""
        bar = self.layout.bar(metric)
        return (bar, 0) if metric.is_ratio else (1, -bar)

    def scenarios(self, inputs: list[str]) -> list[list[pd.DataFrame]]:
        """The rows at the middle and the corners of the drifts, each at both ends of the moves.

        These only guide the search. The final test covers every shift.
        """
        if not set(self.shift.moved_columns) & set(inputs):
            return []
        mover, rows = Mover(self.people, self.shift, inputs), np.arange(len(self.people))
        ends = [each.ends for each in self.shift.drifts]
        points = [tuple(map(np.mean, ends)), *islice(product(*ends), _MOST_SCENARIOS)]
        found = []
        for point in dict.fromkeys(points):
            box = mover.boxes(self.shift, rows, np.tile(np.array(point, float), (2, 1, 1)))
            found.append([mover.table_at(rows, own) for own in box[: 1 + self.shift.has_moves]])
        return found

    def tally(self, favored: Flags) -> Floats:
        """`favored` is (scenarios, ends of the moves, rows)."""
        count, _, size = favored.shape
        flags = np.array([~favored.all(axis=1), favored.any(axis=1)]).reshape(2, -1)
        regions, rows = np.divmod(np.arange(count * size), size)
        return self._figures.tally(regions, count, rows, flags)

    def outlook(self, tally: Floats) -> Outlook:
        worst: dict[Metric, float] = {}
        parts = []
        for metric, kind in self._families:
            corners = self._figures.corners(tally, kind, self.layout.pairs(metric), metric.is_ratio)
            worst[metric] = min(worst.get(metric, np.inf), corners.contrasts.min())
            (factor, allowance), sizes = self._line(metric), corners.sizes.clip(min=1)
            rates, signs = np.nan_to_num(corners.rates), np.array([1, -factor])
            smoothed = (rates * sizes + 1) / (sizes + 2)
            error = np.sqrt(signs**2 @ (smoothed * (1 - smoothed) / sizes))
            needed = self._score * error * self._scale**0.5
            # An exact test asks for about half a person more on each side.
            needed += bool(self._score) * self._scale / 2 * abs(signs) @ (1 / sizes)
            error *= (1 + self._scale) ** 0.5
            own = np.array([signs @ rates + allowance, needed, error, rates[1]])
            order = np.lexsort([(own[0] - own[1]) / own[2], corners.pair])
            parts.append(own[:, order[np.unique(corners.pair[order], return_index=True)[1]]])
        slacks, needed, errors, highs = np.concatenate(parts, axis=1)
        scores = (slacks - needed) / errors

        # The constraints that are near their limits share the risk of failing.
        risks = ndtr(-scores.clip(ndtri(POWER), 30))
        wanted = needed - errors * ndtri((1 - POWER) * risks.max() / risks.sum())
        # Beyond equal rates, a pair only fails the other way round.
        even = np.where(self._reverses < 0, np.inf, (slacks + slacks[self._reverses]) / 2)
        metrics = {
            metric: float(own if metric.is_ratio else -own) if np.isfinite(own) else None
            for metric, own in worst.items()
        }
        return Outlook(
            metrics, slacks, np.minimum(wanted, even), errors, highs, float(ndtr(scores).prod())
        )
