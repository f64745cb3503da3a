"""How far poisoning can move the probability of an event, by the Neyman-Pearson lemma.

Claim: no event with clean probability at most m has a poisoned probability above `highest(m)`.

Each altered value in a smoothed sample shows its clean value (a step of +1), its poisoned value
(-1) or a third one (0). The sample's likelihood ratio is (keep / swap) ** t, where t sums the
steps, so samples with one t form one region, and the poisoned masses are the clean ones mirrored.
The worst event fills up with the regions in order of t. Mass that was left out of the regions is
given to it for free, which is the relaxation of Zhang, Albarghouthi and D'Antoni (2022).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, xlog1py, xlogy

from evenhand.ir.schema import Floats, Integers

MOST_DRAWS = 1024
MOST_STEPS = 4096

# Far below the margin for rounding, so bags this rare are left out at no cost in radius.
_NEGLIGIBLE = 1e-14
# More than all the mass that can underflow.
_UNDERFLOW = 1e-290


@dataclass(frozen=True)
class Threat:
    """A smoothing distribution, and what an attacker may alter in each row."""

    rows: int
    bag_size: int
    keep: float
    categories: float
    changes: int
    backdoor: bool

    @property
    def swap(self) -> float:
        """The chance that noise turns a value into one particular other value."""
        return (1 - self.keep) / (self.categories - 1)


class Regions:
    """The clean mass of each region, for any number of poisoned rows."""

    def __init__(self, threat: Threat) -> None:
        self._threat = threat
        rows_in_reach = MOST_STEPS // threat.changes - threat.backdoor
        self._most_draws = min(threat.bag_size, MOST_DRAWS, rows_in_reach)
        # Row c: the distribution of t when the bag drew c poisoned rows.
        self._walks = np.zeros((0, 1))
        self._log_choices = np.zeros(0)

    def masses(self, poisoned: Integers) -> Floats:
        """One row for each count of poisoned rows, with the regions in order of t."""
        bag_size = self._threat.bag_size
        # More poison never helps, so the share is rounded up.
        share = np.minimum(np.nextafter(poisoned / self._threat.rows, 2), 1)[:, None]
        self._cover(float(share.max()))
        draws = np.arange(len(self._walks))
        chances = self._log_choices + xlogy(draws, share) + xlog1py(bag_size - draws, -share)
        return np.asarray(np.exp(chances) @ self._walks)

    def _cover(self, share: float) -> None:
        """Tabulate enough draws that bags with more of them are negligible."""
        bag_size, known = self._threat.bag_size, len(self._walks) - 1
        needed = max(known, min(16, self._most_draws))
        while needed < self._most_draws and bdtrc(needed, bag_size, share) > _NEGLIGIBLE:
            needed = min(2 * needed, self._most_draws)
        if needed > known:
            self._walks = _walks(self._threat, needed)
            choices = [math.comb(bag_size, draws) for draws in range(needed + 1)]
            self._log_choices = np.array([math.log(ways) for ways in choices])


def _walks(threat: Threat, most_draws: int) -> Floats:
    third = 1 - threat.keep if threat.swap == 0 else (threat.categories - 2) * threat.swap
    step = np.array([threat.swap, third, threat.keep])
    reach = (most_draws + threat.backdoor) * threat.changes
    walks, walk = np.zeros((most_draws + 1, 2 * reach + 1)), np.ones(1)
    for draws in range(most_draws + 1):
        for _ in range(threat.changes if draws or threat.backdoor else 0):
            walk = np.convolve(walk, step)
            walk[walk < 1e-305] = 0  # Subnormal numbers are slow.
        walks[draws, reach - len(walk) // 2 : reach + len(walk) // 2 + 1] = walk
    return walks


def highest(clean: Floats, poisoned: Floats, table: Integers, allowed: Floats) -> Floats:
    """The most poisoned mass in an event whose clean mass is at most `allowed`.

    Each row of `clean` and `poisoned` lists regions from the highest ratio of poisoned to clean
    mass down. `table` names the row for each entry of `allowed`.
    """
    spent, gained = (np.pad(mass.cumsum(axis=1), [(0, 0), (1, 0)]) for mass in (clean, poisoned))
    allowed = allowed + _UNDERFLOW
    last = clean.shape[1] - 1
    partial = np.zeros(len(table), dtype=np.int64)
    for bit in reversed(range(last.bit_length())):
        further = np.minimum(partial + (1 << bit), last)
        partial = np.where(spent[table, further] <= allowed, further, partial)
    left = allowed - spent[table, partial]
    part = left / np.maximum(clean[table, partial], np.maximum(left, _UNDERFLOW))
    left_out = 1 - gained[table, -1]
    return np.asarray(gained[table, partial] + part * poisoned[table, partial] + left_out)
