"""The decisions and labels that count as unfavorable. A rare one may be a person's own value."""

from collections.abc import Sequence

from evenhand.ir.schema import Value
from evenhand.support.errors import listing
from evenhand.support.redaction import nameable, redacted


def unfavorable_notes(decisions: Sequence[Value], labels: Sequence[Value]) -> list[str]:
    return [
        redacted(
            *(
                f"These {kind} count as unfavorable: {listing(own)}."
                for own in (nameable(values), values)
            )
        )
        for kind, values in {"decisions": decisions, "labels": labels}.items()
        if values
    ]
