"""What a check can conclude, and what the conclusion rests on."""

from collections.abc import Iterable
from enum import StrEnum


class Verdict(StrEnum):
    CERTIFIED = "certified"
    REFUTED = "refuted"
    UNKNOWN = "unknown"

    @classmethod
    def of_all(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        """The verdict on several claims together. No claims at all is not a pass."""
        seen = set(verdicts)
        if cls.REFUTED in seen:
            return cls.REFUTED
        return cls.CERTIFIED if seen == {cls.CERTIFIED} else cls.UNKNOWN


class Basis(StrEnum):
    PROOF = "proof"
    STATISTICS = "statistics"
