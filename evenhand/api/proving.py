"""Which calls have a proof file. Nothing is searched for until a report is asked to save one."""

from collections.abc import Callable
from typing import Any, TypeVar

from evenhand import checker
from evenhand.api.options import declared
from evenhand.proofs.records import Record, checked_text, refusal
from evenhand.reports.report import Report

_Report = TypeVar("_Report", bound=Report)

# What a proof states, or what has no bearing on its claim. Any other option is refused if given.
_COVERED = {
    "model", "other", "data", "protected", "favorable", "threshold", "label", "favorable_label",
    "weights", "features", "bins", "population", "structure", "reference", "unknown", "train", "id",
    "min_group_size", "min_group_share", "groups", "tolerance", "assume_population",
    "missing_groups", "confidence", "bands", "explain", "shares", "max_width", "solver", "export",
    "time_limit", "n_jobs", "random_state", "always", "never", "increasing", "decreasing",
    "counts", "cluster", *checker.COMPARED,
}  # fmt: skip


def provable(report: _Report, request: Any, prove: Callable[[], Record]) -> _Report:
    """The report, with `prove` behind its `save_proof`."""

    def text() -> str:
        for name in given_options(request):
            if name not in _COVERED:
                raise refusal(f"the option {name}")
        return checked_text(lambda: _with_threshold(prove(), request))

    object.__setattr__(report, "_proof_text", text)
    return report


def _with_threshold(proof: Record, request: Any) -> Record:
    """A model's name says where its scores were cut, since its classes alone would not."""
    if (threshold := getattr(request, "threshold", None)) is not None:
        for model in filter(lambda each: each["decides"], proof["model"]["models"]):
            model["name"] += f" (threshold {threshold}, favorable {request.favorable})"
    return proof


def given_options(request: Any) -> list[str]:
    """The options that do not have their default."""
    fields = declared(type(request)).items()
    return [
        name for name, own in fields if _is_given(getattr(request, name), own.parameter.default)
    ]


def _is_given(value: Any, default: Any) -> bool:
    if (isinstance(value, list | tuple) and not value) or (value is None and default == ()):
        return False
    return type(value) is not type(default) or bool(value != default)
