"""From the checks as written to those that run: each cut-off, and each way to form groups."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_DOWN, Context, Decimal
from functools import cached_property
from itertools import islice, product
from typing import Any

import pandas as pd

from evenhand.api.commands import Command, Invocation
from evenhand.api.options import names, pairs
from evenhand.api.requests.groups import is_population_file
from evenhand.readers.tables.names import as_named
from evenhand.support.errors import InputError, suggestion

_MOST_CHECKS = 1000
SPLITS = ("both", "alone", "crossed")
REPEATED_FOR_EACH = ("threshold", "bias")
_BY_PROTECTED_COLUMN = ("bins", "reference")


@dataclass(frozen=True)
class PlannedCheck:
    name: str
    command: Command
    values: Mapping[str, Any]
    unused: Sequence[str]
    split: str

    @cached_property
    def invocation(self) -> Invocation:
        return Invocation(self.command, self.values)

    def variant(self, words: str, **values: Any) -> "PlannedCheck":
        return replace(self, name=f"{self.name}{words}", values={**self.values, **values})


def expand(written: Sequence[PlannedCheck], *, share_confidence: bool) -> list[PlannedCheck]:
    _require_protected(written)
    variants = (each for check in written for each in _variants(check))
    if len(checks := list(islice(variants, _MOST_CHECKS + 1))) > _MOST_CHECKS:
        raise InputError(f"An audit can have at most {_MOST_CHECKS:,} checks.")
    return list(_with_distinct_names(_sharing_confidence(checks) if share_confidence else checks))


def in_parts(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that form the groups as lists and tables, if they are typed as on a command line."""
    lists = {key: values[key] for key in ("protected", "within") if key in values}
    parts = {key: names(own) if isinstance(own, str) else own for key, own in lists.items()}
    columns = pd.DataFrame(columns=[*parts["protected"], *parts.get("within", ())])
    for key in values.keys() & _BY_PROTECTED_COLUMN:
        entries = pairs(key, values[key]) if isinstance(values[key], str) else values[key]
        (parts[key],) = as_named(columns, entries)
    return parts


def _require_protected(checks: Sequence[PlannedCheck]) -> None:
    """A check takes the bins and reference of its columns, so a misspelt one would be lost."""
    verifying = [check.values for check in checks if check.command.name == "verify"]
    protected = dict.fromkeys(column for values in verifying for column in values["protected"])
    within = {column for values in verifying for column in values.get("within", ())}
    for values, key in product(verifying, _BY_PROTECTED_COLUMN):
        for column in values.get(key, ()):
            if column not in protected and not (key == "bins" and column in within):
                hint = suggestion(column, protected)
                raise InputError(f"{key} names {column!r}, which is not protected. {hint}")


def _variants(check: PlannedCheck) -> Iterator[PlannedCheck]:
    """The check for each cut-off or bias in a list, and for each way to form the groups."""
    lists = {key: check.values.get(key) for key in REPEATED_FOR_EACH}
    repeated = {key: values for key, values in lists.items() if isinstance(values, list)}
    for chosen in product(*repeated.values()):
        values = dict(zip(repeated, chosen, strict=True))
        words = "".join(f", {key} {value}" for key, value in values.items())
        splits = _splits(check) if check.command.name == "verify" else [check]
        yield from (each.variant(words, **values) for each in splits)


def _splits(check: PlannedCheck) -> Iterator[PlannedCheck]:
    protected, split = check.values["protected"], check.split
    alone = [[column] for column in protected]
    crossed = [protected] if split == "crossed" or len(protected) > 1 else []
    for columns in {"alone": alone, "crossed": crossed, "both": alone + crossed}[split]:
        named = {"reference": columns, "bins": [*columns, *check.values.get("within", ())]}
        kept = {
            key: {column: own for column, own in check.values[key].items() if column in named[key]}
            for key in check.values.keys() & _BY_PROTECTED_COLUMN
        }
        yield check.variant(f" by {' and '.join(columns)}", protected=columns, **kept)


def _sharing_confidence(checks: Sequence[PlannedCheck]) -> list[PlannedCheck]:
    """Each of k statistical checks takes 1/k of its risk, so that together they take no more."""
    count = sum(map(_is_statistical, checks))

    def sharing(check: PlannedCheck) -> PlannedCheck:
        level = check.values.get("confidence", check.command.keys["confidence"].default)
        risk = Context(prec=3, rounding=ROUND_DOWN).divide(1 - Decimal(str(level)), count)
        return check.variant("", confidence=float(1 - risk))

    return [sharing(check) if count > 1 and _is_statistical(check) else check for check in checks]


def _is_statistical(check: PlannedCheck) -> bool:
    values = check.values
    is_exact = values.get("census") or "partitions" in values
    # The proofs of these take a sample only for a fairness verdict.
    is_exact = is_exact or (
        "confidence" in check.command.loader.uninherited and "favorable" not in values
    )
    is_declared = is_population_file(values.get("population"))
    return "confidence" in check.command.keys and not (is_exact or is_declared)


def _with_distinct_names(checks: Sequence[PlannedCheck]) -> Iterator[PlannedCheck]:
    taken = set()
    for number, check in enumerate(checks, 1):
        while check.name in taken:
            check = check.variant(f" (check {number})")
        taken.add(check.name)
        yield check
