"""The `shift` option of `verify`: what it combines with, and what today's proofs may spend."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd
from pandas.api.types import is_list_like

from evenhand.api.proving import given_options
from evenhand.api.requests.groups import VerifyRequest
from evenhand.ir.metrics import Metric
from evenhand.ir.shift import Shift
from evenhand.readers.languages.shift import read_shift
from evenhand.support.errors import InputError, listing
from evenhand.verifiers.groups.verify import Resources

# The verdict under a shift is right with these. Any other option is refused if given.
_COMBINED = {
    "shift", "model", "data", "protected", "favorable", "threshold", "label", "favorable_label",
    "weights", "features", "bins", "population", "structure", "reference", "unknown", "train", "id",
    "min_group_size", "min_group_share", "groups", "assume_population", "missing_groups",
    "confidence", "bands", "explain", "max_width", "solver", "export", "time_limit", "n_jobs",
    "random_state", "counts", *(metric.option for metric in Metric),
}  # fmt: skip
_EFFORT_FOR_TODAY = 0.05


def requested_shift(request: VerifyRequest, table: pd.DataFrame, table_name: str) -> Shift | None:
    if request.shift is None:
        return None
    for name in given_options(request):
        if name not in _COMBINED:
            raise InputError(f"shift cannot be combined with {name}.")
    if is_list_like(request.favorable):
        raise InputError("shift needs a single favorable outcome.")
    if request.threshold is not None:
        try:
            float(request.threshold)
        except (TypeError, ValueError):
            raise InputError(
                "With shift, threshold must be a number: a cut-off that the rows choose would "
                "shift with them."
            ) from None
    protected = [request.protected] if isinstance(request.protected, str) else request.protected
    fixed = dict.fromkeys(protected, "it is protected")
    roles = {request.weights: "it holds weights", request.counts: "it holds counts"}
    fixed |= {
        name: why for name, why in (roles | {request.label: "it is the label"}).items() if name
    }
    return read_shift(request.shift, table, fixed, request.label, table_name)


def idle_terms(
    shift: Shift | None, inputs: Collection[str], rows: pd.DataFrame | None = None
) -> list[str]:
    """Cautions about parts of a shift that reach neither the model's `inputs` nor any row."""
    if shift is None:
        return []
    lines = [
        f"Nobody meets {term.where_text}, so that part of the shift changes nothing."
        for term in shift.terms
        if rows is not None and not term.where.holds(rows).any()
    ]
    if unread := [name for name in shift.moved_columns if name not in inputs]:
        lines.append(
            f"The model is not given {listing(unread)}, so that part of the shift changes no "
            "decision. Columns that were computed from others do not move with them."
        )
    return lines


def for_today(request: VerifyRequest, resources: Resources, *, is_declared: bool) -> Resources:
    """Under a shift, the proofs of today's rates leave most of the time to it. On rows they decide
    nothing, so they also get less work, unless `max_width` asks for more."""
    if request.shift is None:
        return resources
    goal = resources.goal.share(1, waiting=3)
    if request.max_width is None and not is_declared:
        # With no time for estimates, either.
        return replace(resources, goal=replace(goal, effort=_EFFORT_FOR_TODAY), time_limit=0)
    return replace(
        resources, goal=goal, time_limit=resources.time_limit and resources.time_limit / 3
    )
