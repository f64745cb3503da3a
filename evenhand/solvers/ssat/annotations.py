"""Claim: the value of an exported linear query, from the comments that say what its clauses encode.

No search gets through the adders of a real linear model. So such a file begins with its network and
its constraint. They are believed only if lowering them gives the file's very prefix and clauses.
The sum is a whole number with a short range, so its distribution is the discrete Fourier transform
of its characteristic function, which variable elimination gives.
"""

import json
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np

from evenhand.ir.bounds import ANY_PROBABILITY, Bounds
from evenhand.ir.events import PBConstraint
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.network import CPT, Key, ancestry
from evenhand.solvers.goal import SolverResult
from evenhand.solvers.inference import elimination
from evenhand.solvers.ssat.lowering import Side, lower
from evenhand.support.clock import Deadline

_MARK = "evenhand-linear-1 "
_LINE_LENGTH = 80
_MOST_EXTENT = 2**20
_MOST_CONTEXTS = 2**24
# SDIMACS text rounds each probability by less than this.
_CHANCE_ERROR = Fraction(1, 10**29)
# Generous for a root of unity, or for one term of a sum of numbers within the unit circle.
_ROUNDING = 2.0**-50


def annotate(formula: Formula, side: Side) -> list[str]:
    """Comments for the lowered formula, if it is one constraint over a network."""
    if formula.parts != {"constraints"} or len(formula.matrix.constraints) > 1:
        return []
    (constraint,) = formula.matrix.constraints
    network = ancestry(formula.network, formula.matrix.keys)
    number = {key: place for place, key in enumerate(network)}
    tables = [
        [[number[parent] for parent in cpt.parents], cpt.size]
        + [each.tolist() for each in (cpt.contexts, cpt.outcomes, cpt.counts)]
        for cpt in network.values()
    ]
    weights = [[number[key], own.tolist()] for key, own in getattr(constraint, side).items()]
    text = json.dumps([tables, weights, constraint.bound], default=int)
    return [_MARK + line for line in textwrap.wrap(text, _LINE_LENGTH)]


def solve_annotated(
    formula: Formula, comments: Sequence[str], deadline: Deadline
) -> SolverResult | None:
    """None unless the comments describe exactly this plain formula."""
    text = " ".join(each.removeprefix(_MARK) for each in comments if each.startswith(_MARK))
    # Comments that were damaged are only comments.
    with suppress(ValueError, TypeError, LookupError, ArithmeticError):
        if text and _is_same(lower(source := _read(text)), formula):
            return _value(source, len(formula.prefix) * _CHANCE_ERROR, deadline)
    return None


def _read(text: str) -> Formula:
    tables, listed, bound = json.loads(text)
    network: dict[Key, CPT] = {}
    for key, (parents, size, *entries) in enumerate(tables):
        contexts, outcomes, counts = np.array(entries, np.int64)
        sizes = {parent: network[parent].size for parent in parents}
        network[key] = cpt = CPT.tally(sizes, size, contexts, outcomes, counts)
        if not 0 < cpt.context_count <= _MOST_CONTEXTS or cpt.counts.min() < 1:
            raise ValueError("Not a table.")
    weights = {key: np.array(own, np.int64) for key, own in listed}
    if sum(int(own.max()) - int(own.min()) for own in weights.values()) > _MOST_EXTENT:
        raise ValueError("Not short weights.")
    return Formula(Matrix(constraints=[PBConstraint(weights, weights, int(bound))]), (), network)


def _is_same(lowered: Formula, formula: Formula) -> bool:
    same_clauses = list(lowered.matrix.clauses) == list(formula.matrix.clauses)
    if not same_clauses or len(lowered.prefix) != len(formula.prefix):
        return False
    return all(
        (own.quantifier, own.variable) == (other.quantifier, other.variable)
        and abs(Fraction(own.chance or 0) - (other.chance or 0)) <= _CHANCE_ERROR
        for own, other in zip(lowered.prefix, formula.prefix, strict=True)
    )


def _value(source: Formula, slack: Fraction, deadline: Deadline) -> SolverResult | None:
    (constraint,), network = source.matrix.constraints, source.network
    if (plan := elimination.plan(network, constraint.low)) is None:
        return None
    weights = {key: own[network[key].outcomes] for key, own in constraint.low.items()}
    needed = constraint.bound - sum(int(own.min()) for own in weights.values())
    weights = {key: own - own.min() for key, own in weights.items()}
    extent = sum(int(own.max()) for own in weights.values())
    if not 0 < needed <= extent:
        return None
    period = 1 << extent.bit_length()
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
        return SolverResult(ANY_PROBABILITY)
    masses = np.fft.irfft(coefficients, period)
    value = float(masses[needed:].sum())
    # Each coefficient's error counts by that of the interval, and those sum to less than log2 + 1.
    terms = sum(int(np.diff(network[key].starts).max()) + 4 for key in weights)
    error = (4 * plan.rounding + terms * _ROUNDING) * period.bit_length()
    # The transform errs by this in the Euclidean norm, and so by a root of the length in a sum.
    error += _ROUNDING * period.bit_length() * period**0.5
    # A context without entries would lose mass here, and not in the clauses.
    if abs(coefficients[0] - 1) > error:
        return None
    bounds = Bounds.probability(value - error - float(slack), value + 3 * error + float(slack))
    return SolverResult(bounds, min(max(Fraction(value), bounds.lower), bounds.upper))
