"""Claim: the value of an exported linear query, from the comments that say what its clauses encode.

No search gets through the adders of a real linear model. So such a file begins with its network and
its constraint. They are believed only if lowering them gives the file's very prefix and clauses.
The sum is a whole number with a short range, so its distribution is the discrete Fourier transform
of its characteristic function, which variable elimination gives.
"""

import json
import math
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import product

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import PBConstraint
from evenhand.ir.formula import Formula, Matrix, Quantifier
from evenhand.ir.network import CPT, BayesNet, Key, ancestry
from evenhand.solvers.goal import SolverResult
from evenhand.solvers.inference import elimination
from evenhand.solvers.inference.enumeration import exact_chances, list_outcomes
from evenhand.solvers.ssat.cnf import outer_assignment
from evenhand.solvers.ssat.lowering import Meaning, Side, lower_with_meanings
from evenhand.support.clock import Deadline, OutOfTime

_MARK = "evenhand-linear-1 "
_LINE_LENGTH = 80
_MOST_EXTENT = 2**20
_MOST_CONTEXTS = 2**24
_MOST_DECISIONS = 1_000
_FEW_OUTCOMES = 2_000
# SDIMACS text rounds each probability by less than this.
_CHANCE_ERROR = Fraction(1, 10**29)
# Generous for a root of unity, or for one term of a sum of numbers within the unit circle.
_ROUNDING = 2.0**-50


def annotate(formula: Formula, side: Side) -> list[str]:
    """Comments for the lowered formula, if it is one constraint over a network."""
    if formula.parts - {"decisions"} != {"constraints"} or len(formula.matrix.constraints) > 1:
        return []
    (constraint,) = formula.matrix.constraints
    network = ancestry(formula.network, formula.matrix.keys)
    number = {key: place for place, key in enumerate([*formula.decision_variables, *network])}
    tables = [
        [[number[parent] for parent in cpt.parents], cpt.size]
        + [each.tolist() for each in (cpt.contexts, cpt.outcomes, cpt.counts)]
        for cpt in network.values()
    ]
    weights = [[number[key], own.tolist()] for key, own in getattr(constraint, side).items()]
    outer = [formula.decided_by, [*formula.decision_variables.values()]]
    text = json.dumps([*outer, tables, weights, constraint.bound], default=int)
    return [_MARK + line for line in textwrap.wrap(text, _LINE_LENGTH)]


def solve_annotated(
    formula: Formula, comments: Sequence[str], deadline: Deadline
) -> SolverResult | None:
    """None unless the comments describe exactly this plain formula."""
    text = " ".join(each.removeprefix(_MARK) for each in comments if each.startswith(_MARK))
    # Without such comments, or with damaged ones, the clauses are searched.
    with suppress(ValueError, TypeError, LookupError, ArithmeticError):
        lowered, meanings = lower_with_meanings(source := _read(text), "low")
        if _is_same(lowered, formula):
            return _optimize(source, formula, meanings, deadline)
    return None


def _read(text: str) -> Formula:
    quantifier, choices, tables, listed, bound = json.loads(text)
    sizes: dict[Key, int] = dict(enumerate(choices))
    if math.prod(choices) > _MOST_DECISIONS or min(choices, default=1) < 1 or quantifier == "r":
        raise ValueError("Not a few decisions.")
    decisions, network = dict(sizes), dict[Key, CPT]()
    for key, (parents, size, *entries) in enumerate(tables, start=len(choices)):
        contexts, outcomes, counts = np.array(entries, np.int64)
        cpt = CPT.tally({each: sizes[each] for each in parents}, size, contexts, outcomes, counts)
        network[key], sizes[key] = cpt, size
        if not 0 < cpt.context_count <= _MOST_CONTEXTS or cpt.counts.min() < 1:
            raise ValueError("Not a table.")
    weights = {key: np.array(own, np.int64) for key, own in listed}
    if sum(int(own.max()) - int(own.min()) for own in weights.values()) > _MOST_EXTENT:
        raise ValueError("Not short weights.")
    matrix = Matrix(constraints=[PBConstraint(weights, weights, int(bound))])
    return Formula(matrix, (), network, decisions, Quantifier(quantifier))


def _is_same(lowered: Formula, formula: Formula) -> bool:
    same_clauses = list(lowered.matrix.clauses) == list(formula.matrix.clauses)
    if not same_clauses or len(lowered.prefix) != len(formula.prefix):
        return False
    return all(
        (own.quantifier, own.variable) == (other.quantifier, other.variable)
        and abs(Fraction(own.chance or 0) - (other.chance or 0)) <= _CHANCE_ERROR
        for own, other in zip(lowered.prefix, formula.prefix, strict=True)
    )


def _optimize(
    source: Formula, plain: Formula, meanings: Mapping[int, Meaning], deadline: Deadline
) -> SolverResult | None:
    """The best or worst of all decisions, each solved apart."""
    (constraint,), found = source.matrix.constraints, {}
    best = max if source.decided_by is Quantifier.EXISTS else min
    try:
        for chosen in product(*map(range, source.decision_variables.values())):
            deadline.check()
            network = source.given(dict(enumerate(chosen))).network
            bounds = _by_listing(network, constraint) or _by_fourier(network, constraint, deadline)
            if bounds is None:
                return None
            found[chosen] = bounds
    except OutOfTime:
        return SolverResult(ANY_PROBABILITY, None, outer_assignment(plain, ()))
    chosen = best(found, key=lambda each: found[each].lower + found[each].upper)
    decisions = dict[Key, int](enumerate(chosen))
    true = [v for v, own in meanings.items() if decisions.get(own.key) == own.outcome]
    widest, slack = max(each.width for each in found.values()), len(meanings) * _CHANCE_ERROR
    value, error = (found[chosen].lower + found[chosen].upper) / 2, widest / 2 + slack
    bounds = Bounds(value - error, value + error) & ANY_PROBABILITY
    return SolverResult(bounds, value, outer_assignment(plain, true))


def _by_listing(network: BayesNet, constraint: PBConstraint) -> Bounds | None:
    """For few joint outcomes, or those of a table's rows."""
    most = max(_FEW_OUTCOMES, *(len(cpt.counts) for cpt in network.values()))
    if (listing := list_outcomes(network, most)) is None:
        return None
    numerators, denominator = exact_chances(network, listing)
    # Either test fails if a context without entries can occur.
    if numerators.sum() != denominator or any(
        (
            cpt.contexts[listing.entries[key]] != cpt.contexts_of(listing.outcomes, len(listing))
        ).any()
        for key, cpt in network.items()
    ):
        return None
    holds, _ = constraint.holds(listing.outcomes, len(listing))
    return Bounds.exactly(Fraction(int(numerators[holds].sum()), denominator))


def _by_fourier(network: BayesNet, constraint: PBConstraint, deadline: Deadline) -> Bounds | None:
    if (plan := elimination.plan(network, constraint.low)) is None:
        return None
    weights = {key: own[network[key].outcomes] for key, own in constraint.low.items()}
    needed = constraint.bound - sum(int(own.min()) for own in weights.values())
    weights = {key: own - own.min() for key, own in weights.items()}
    extent = sum(int(own.max()) for own in weights.values())
    period = 1 << max(extent.bit_length(), 1)
    roots = np.exp(-2j * np.pi * np.arange(period) / period)

    def expectation(key: Key, part: slice) -> elimination.Factor:
        cpt, turns = network[key], np.outer(weights[key], np.arange(part.start, part.stop))
        sums = np.zeros((cpt.context_count, turns.shape[1]), complex)
        used = np.flatnonzero(np.diff(cpt.starts))
        terms = roots[turns & period - 1] * cpt.chances[:, None]
        sums[used] = np.add.reduceat(terms, cpt.starts[used])
        return sums

    coefficients = plan.expect(expectation, period // 2 + 1, deadline)
    if len(coefficients) <= period // 2:
        raise OutOfTime
    masses = np.fft.irfft(coefficients, period)
    value = float(masses[max(needed, 0) :].sum())
    # Each coefficient's error counts by that of the interval, and those sum to less than log2 + 1.
    terms = sum(int(np.diff(network[key].starts).max()) + 4 for key in weights)
    error = (4 * plan.rounding + terms * _ROUNDING) * period.bit_length()
    # The transform errs by this in the Euclidean norm, and so by a root of the length in a sum.
    error += _ROUNDING * period.bit_length() * period**0.5
    # A context without entries would lose mass here, and not in the clauses.
    if abs(coefficients[0] - 1) > error:
        return None
    return Bounds.probability(value - 3 * error, value + 3 * error)
