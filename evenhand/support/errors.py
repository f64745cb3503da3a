"""The error for bad input, and checks that many arguments share."""

import difflib
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real

_MOST_LISTED = 12


class InputError(ValueError):
    """Evenhand cannot use an input. The message names the cause and the offending value."""


def listing(values: Iterable[object]) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [repr(value) for value in values]
    more = f" and {len(quoted) - _MOST_LISTED} more" if len(quoted) > _MOST_LISTED else ""
    return ", ".join(quoted[:_MOST_LISTED]) + more


def first_few(names: Sequence[str], most: int = 6) -> str:
    """Join names that may hold commas, cutting a long list short."""
    more = [f"{len(names) - most:,} more"] * (len(names) > most)
    return "; ".join([*names[:most], *more])


def suggestion(given: object, choices: Collection[object]) -> str:
    """A sentence with the choice nearest to `given`, or else with all of them."""
    by_spelling = {str(choice).casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(str(given).casefold(), by_spelling, n=1, cutoff=0.7):
        return f"Did you mean {by_spelling[close[0]]!r}?"
    return f"The choices are {listing(choices)}."


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in a one-line message."""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}".rstrip(": ")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not any(value == choice for choice in choices):
        raise InputError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")


def require_number(
    name: str, value: object, low: float, high: float = float("inf"), *, strict: bool = False
) -> None:
    """Refuse anything but a number from `low` to `high`; `strict` refuses the ends too."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (not strict and number in (low, high)):
            return
    if high == float("inf"):
        allowed = f"above {low:g}" if strict else f"of at least {low:g}"
    else:
        allowed = f"{'strictly ' * strict}between {low:g} and {high:g}"
    raise InputError(f"{name} must be a number {allowed}, not {value!r}.")


def require_count(name: str, value: object, least: int = 0, most: int | None = None) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} must be at most {most:,}, not {value!r}.")


def require_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of cores, or -1 for all, not {n_jobs!r}.")
