"""Claim: each group's rate in a program lies within its bounds. After FairSquare (2017).

A rate is the probability of being a favored member of the group over that of being a member. The
SSAT layer bounds both, and the quotient is taken in rationals. A group that may be empty has no
rate, so nothing is certified about it.
"""

from dataclasses import replace
from fractions import Fraction

from evenhand.encoders.programs import GroupFormulas, ProgramEncoding
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.formula import Formula
from evenhand.ir.metrics import Metric
from evenhand.ir.verdict import Verdict
from evenhand.solvers import probability
from evenhand.solvers.goal import SolverGoal
from evenhand.support.clock import NEVER, Deadline
from evenhand.verifiers.groups.counting import declared_rates
from evenhand.verifiers.groups.judging import judge
from evenhand.verifiers.groups.metrics import Rates, ratio
from evenhand.verifiers.groups.results import Result, Settings

SENSITIVE = "sensitive"

_FIRST_WIDTH = 0.03
_LAST_WIDTH = 1e-12


def judge_program(
    encoding: ProgramEncoding | None,
    settings: Settings,
    max_width: float | None,
    deadline: Deadline,
) -> Result:
    """Refine the rates to `max_width` or, without one, until the verdict is decided."""
    rates: Rates = [None, None]
    # Both groups go from coarse to fine together, so that a time limit leaves bounds on each.
    if encoding and deadline != NEVER:
        rates = [_rate(group, Fraction(1), deadline) for group in encoding.groups]
    width, last = _FIRST_WIDTH, max(max_width or 0, _LAST_WIDTH)
    while True:
        width = max(width, last)
        if encoding:
            finer = [_rate(group, Fraction(width), deadline) for group in encoding.groups]
            rates = [a & b if a and b else a or b for a, b in zip(rates, finer, strict=True)]
        groups = declared_rates([{SENSITIVE: True}, {SENSITIVE: False}], rates, settings)
        result = judge(groups, None, settings)
        is_decided = result.overall.verdict is not Verdict.UNKNOWN
        is_narrow = all(rate and rate.width <= last for rate in rates)
        if is_narrow or width == last or deadline.passed or encoding is None:
            break
        if max_width is None and (is_decided or _is_undefined(encoding, settings)):
            break
        width /= 3
    if is_decided:
        return result
    if deadline.passed or encoding is None:
        return replace(result, reason="Time ran out first. A longer time limit may decide it.")
    return replace(result, reason=_why_unknown(encoding, rates, max_width) or result.reason)


def _rate(group: GroupFormulas, width: Fraction, deadline: Deadline) -> Bounds | None:
    """The quotient's width is at most the sum of the two widths, over the denominator."""
    member = probability(group.member, SolverGoal(1, deadline))
    while member.width > (allowed := width * member.lower / 4):
        sought = float(max(allowed, min(member.width / 2, width * member.upper / 4))) * 0.99
        member &= probability(group.member, SolverGoal(sought, deadline))
        if member.width > sought:
            break
    if group.favored is group.member:
        return Bounds.exactly(1) if member.lower else None
    spare = max(width * member.lower - member.width, width * member.lower / 2)
    goal = SolverGoal(float(spare) * 0.99, deadline)
    favored = probability(group.favored, goal)
    if (rate := ratio(favored, member)) and rate.width <= width:
        return rate & ANY_PROBABILITY

    # The work ran out. The other outcome may be the easier one, and the two add up to the group.
    others = probability(group.unfavored, goal)
    favored &= Bounds(member.lower - others.upper, member.upper - others.lower)
    others &= Bounds(member.lower - favored.upper, member.upper - favored.lower)
    if not (member.lower or favored.lower or others.lower):
        return None
    shares = Bounds(_share(favored.lower, others.upper), 1 - _share(others.lower, favored.upper))
    return shares & (ratio(favored, member) or ANY_PROBABILITY)


def _share(part: Fraction, rest: Fraction) -> Fraction:
    return part and part / (part + rest)


def _is_impossible(formula: Formula) -> bool:
    return not probability(formula, SolverGoal(max_width=1)).upper


def _is_undefined(encoding: ProgramEncoding, settings: Settings) -> bool:
    """Whether no refining could decide anything."""
    needed = [group.member for group in encoding.groups]
    if Metric.STATISTICAL_PARITY not in settings.limits:
        needed.append(encoding.groups[1].favored)
    return any(map(_is_impossible, needed))


def _why_unknown(encoding: ProgramEncoding, rates: Rates, max_width: float | None) -> str | None:
    """None where the general reason is the right one."""
    for group, side in zip(encoding.groups, ("in", "outside"), strict=True):
        if _is_impossible(group.member):
            return (
                f"Nobody who meets the program's conditions is {side} the sensitive group, so "
                "there is nothing to compare."
            )
    known = [rate for rate in rates if rate]
    if len(known) < 2 or not known[1].lower:
        return None
    if max_width and all(rate.width <= max_width and not rate.is_exact for rate in known):
        return None
    return (
        "The proved bounds still lie on both sides of the requirement at the limit on work or "
        "digits. Any requirement outside them would be decided."
    )
