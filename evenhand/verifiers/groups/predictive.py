"""Claim: if a group's error rates and label shares lie within their bounds, so does its positive
predictive value.

By Bayes' rule it is right / (right + wrong), where right is the share with a favorable label times
the true positive rate, and wrong is its counterpart. It rises with one, and falls with the other.
"""

from dataclasses import replace

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.verifiers.groups.results import ESTIMATES, GroupRates, View


def with_predictive_values(group: GroupRates) -> GroupRates:
    """Fill in the views of the positive predictive value that are about the population."""
    if group.precision is None or not any(rate.figure[View.VERIFIED] for rate in group.odds):
        return group
    draws = sum(rate.draws for rate in group.odds)
    views = {view: _value(group, view) for view in (View.VERIFIED, *(ESTIMATES if draws else ()))}
    if views.get(View.ESTIMATE) in (None, ANY_PROBABILITY):
        views[View.ESTIMATE] = None
    figure = {**group.precision.figure, **views}
    return replace(group, precision=replace(group.precision, figure=figure, draws=draws))


def _value(group: GroupRates, view: View) -> Bounds | None:
    """None if it is undefined, and 0 to 1 if it may be."""
    rates = [rate.seen_as(view) or ANY_PROBABILITY for rate in group.odds]
    right, wrong = (
        Bounds(share.lower * rate.lower, share.upper * rate.upper)
        for share, rate in zip(group.label_shares, rates, strict=True)
    )
    if not right.lower + wrong.lower:
        return ANY_PROBABILITY if right.upper + wrong.upper else None
    return Bounds(
        right.lower / (right.lower + wrong.upper), right.upper / (right.upper + wrong.lower)
    )
