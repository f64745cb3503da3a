"""What `verify_individual` finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evenhand.ir.bounds import Bounds
from evenhand.ir.groups import Group
from evenhand.ir.schema import Value
from evenhand.ir.verdict import Verdict


@dataclass(frozen=True)
class Witness:
    inputs: Sequence[Mapping[str, Value]]
    decisions: Sequence[Value]
    row: int
    """The position in the table of the row nearest to the first input."""
    changed: Sequence[str]
    """The columns in which the first input differs from that row."""


@dataclass(frozen=True)
class Share:
    """How much of a group would get another decision with other protected values."""

    group: Group
    judged: int
    depending: int
    interval: Bounds
    verified: Bounds | None

    @property
    def observed(self) -> float | None:
        return self.depending / self.judged if self.judged else None


@dataclass(frozen=True)
class Individuals:
    verdict: Verdict
    reason: str | None
    witness: Witness | None
    shares: Sequence[Share]
    """Everyone's, and then each group's. Empty if they were not asked for."""
    tried_all_values: bool
