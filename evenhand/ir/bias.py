"""How the true training set may differ from the given one.

Terms apply in the order miss, flip, fake, which yields every set that any other order does
(Meyer, Albarghouthi and D'Antoni, 2021). So a flip may relabel an added row, and a `fake`
target sees a row's label after the flips.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

from evenhand.ir.conditions import ALWAYS, Condition, atoms


class Kind(StrEnum):
    MISS = "miss"
    FLIP = "flip"
    FAKE = "fake"
    POISON = "poison"
    BACKDOOR = "backdoor"


@dataclass(frozen=True)
class Term:
    """Up to `count` rows that meet `target` are changed. The target may test the label too."""

    kind: Kind
    count: int
    target: Condition = ALWAYS
    changes: int = 1
    """Values altered in each row, for `poison` and `backdoor`."""


@dataclass(frozen=True)
class Bias:
    terms: tuple[Term, ...] = ()
    text: str = ""
    """As the user wrote it."""

    def tested_columns(self, kind: Kind) -> list[str]:
        """The columns that the targets of one kind look at. An added row must have them all."""
        return [atom.column for term in self.of_kind(kind) for atom in atoms(term.target)]

    def of_kind(self, kind: Kind) -> tuple[Term, ...]:
        return tuple(term for term in self.terms if term.kind is kind)

    def count(self, kind: Kind | None = None) -> int:
        """The rows that the terms of one kind, or all terms, may change together."""
        return sum(term.count for term in self.terms if kind in (None, term.kind))

    def scaled_to(self, total: int) -> "Bias":
        """The same terms with `total` rows among them, in about the same proportions.

        No term shrinks as the total grows, so a certificate for one total covers all below it.
        """
        shares = [term.count or int(not self.count()) for term in self.terms]
        counts = [total * share // sum(shares) for share in shares]
        while self.terms and sum(counts) < total:
            # D'Hondt's rule, which starts from at least these floors.
            counts[max(range(len(counts)), key=lambda at: shares[at] / (counts[at] + 1))] += 1
        terms = tuple(replace(term, count=n) for term, n in zip(self.terms, counts, strict=True))
        return replace(self, terms=terms)
