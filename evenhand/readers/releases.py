"""The releases of scikit-learn that the proofs were checked against, and the rule for others."""

import re
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import sklearn

from evenhand.support.errors import InputError, first_line

OLDEST, NEWEST = (1, 6), (1, 10)


def release_of(version: str) -> tuple[int, ...]:
    """The first two numbers, as (1, 6) of "1.6.1"."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def spelled(release: tuple[int, ...]) -> str:
    return ".".join(map(str, release))


def require_as_assumed(kind: type, mismatch: Callable[[Any], str | None]) -> None:
    """On a release after `NEWEST`, run `mismatch(kind)` once, and refuse if it finds any.

    It makes tiny fits of the class, and says what one did that the proofs do not expect.
    """
    if release_of(sklearn.__version__) > NEWEST and (found := _tried(kind, mismatch)):
        raise InputError(
            f"The proofs were checked up to scikit-learn {spelled(NEWEST)}, and do not hold for "
            f"the {kind.__name__} of {sklearn.__version__}: in a test fit, {found}. Upgrade "
            f"Evenhand, or pip install 'scikit-learn=={spelled(NEWEST)}.*'."
        )


@cache
def _tried(kind: type, mismatch: Callable[[Any], str | None]) -> str | None:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            sklearn.config_context(transform_output="default"),
        ):
            return mismatch(kind)
    except Exception as error:  # What cannot be tested is not assumed.
        return f"it failed with {type(error).__name__} ({first_line(error).rstrip('.')})"
