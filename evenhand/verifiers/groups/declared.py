"""Claim: each group's rates under a declared population lie within their bounds.

The protected variables and their ancestors are fixed at each of their joint values in turn, which
leaves an ordinary query. A rate is a quotient of sums of those, widened by the network's error.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from evenhand.encoders.declared import EncodedPart, encode_part, state_of
from evenhand.encoders.models import Encoding, encode
from evenhand.ir.bounds import ANY_PROBABILITY, Bounds, as_written
from evenhand.ir.declared import DeclaredPopulation, Variables, uncovered
from evenhand.ir.distributions import Given
from evenhand.ir.events import Event, Tree
from evenhand.ir.formula import Formula, Matrix
from evenhand.ir.models import Model
from evenhand.ir.network import CPT, BayesNet, Key, ancestry
from evenhand.ir.schema import Flags, Integers, Value
from evenhand.readers.populations.domains import Domain
from evenhand.solvers import probability
from evenhand.solvers.goal import SolverGoal
from evenhand.solvers.inference.enumeration import exact_chances, list_outcomes
from evenhand.support.errors import InputError

_MOST_CASES = 5000
_IMPOSSIBLE = Fraction(1, 10**200)


@dataclass
class _Quotient:
    """Sums of probabilities: of an event together with a condition, and of the condition."""

    ends: list[Fraction] = field(default_factory=lambda: [Fraction(0)] * 4)

    def add(self, weight: Fraction, both: Bounds, condition: Bounds) -> None:
        parts = (both.lower, both.upper, condition.lower, condition.upper)
        self.ends = [end + weight * part for end, part in zip(self.ends, parts, strict=True)]

    def bounds(self, error: Fraction) -> Bounds | None:
        least, most, rarest, likeliest = self.ends
        if rarest <= error:
            return None
        quotient = Bounds((least - error) / (likeliest + error), (most + error) / (rarest - error))
        return quotient & ANY_PROBABILITY


def prove_declared(
    population: DeclaredPopulation,
    domain: Domain,
    protected: Sequence[str],
    truth: Mapping[str, Sequence[Flags]],
    goal: SolverGoal,
) -> tuple[list[tuple[Value, ...]], list[Bounds | None]]:
    """The groups, and their rates in the order of `row_sets`.

    `truth` maps the label, if there is one, to its favorable and its unfavorable values.
    """
    conditions = [
        (),
        *((Tree.any_of([Event.where(name, f)]),) for name in truth for f in truth[name]),
    ]
    model = replace(domain.model, inverted=False)
    queries = [
        (
            encode(replace(model, trees=model.trees + own), domain.columns),
            encode(Model(own), domain.columns),
        )
        for own in conditions
    ]
    quotients: dict[tuple[Value, ...], list[_Quotient]] = {}
    total = sum(as_written(share) for share, _ in population.parts)
    error = Fraction(0)
    for done, (share, variables) in enumerate(population.parts):
        part = encode_part(variables, domain.columns, domain.unsure, protected)
        _require_full_tables(variables, part)
        relevant = ancestry(part.network, [*model.columns, *truth, *map(state_of, protected)])
        error = max(
            error, sum((part.errors.get(key, Fraction(0)) for key in relevant), Fraction(0))
        )
        cases = list(_cases(part, protected))
        each = len(cases) * len(queries)
        left = each * (len(population.parts) - done)
        for group, chance, network in cases:
            own = quotients.setdefault(group, [_Quotient() for _ in queries])
            for quotient, (both, condition) in zip(own, queries, strict=True):
                given = _solve(condition, network, goal)
                # Dividing by the condition's probability widens the bounds.
                width = goal.max_width * 0.98 * float(given.lower)
                shared = goal.share(each * len(population.parts), left if model.scores else 1)
                narrower = replace(shared, max_width=width)
                left -= 1
                value = _solve(both, network, narrower) if given.upper > _IMPOSSIBLE else given
                quotient.add(as_written(share) / total * chance, value, given)

    groups = list(quotients)
    rates = [
        quotients[group][kind].bounds(error) for kind in range(len(queries)) for group in groups
    ]
    rates = [rate and rate.complement if domain.model.inverted else rate for rate in rates]
    return groups, [rate or ANY_PROBABILITY for rate in rates[: len(groups)]] + rates[len(groups) :]


def _solve(encoding: Encoding, network: BayesNet, goal: SolverGoal) -> Bounds:
    return probability(encoding.formula(network), goal)


def _cases(
    part: EncodedPart, protected: Sequence[str]
) -> Iterator[tuple[tuple[Value, ...], Fraction, BayesNet]]:
    """Each joint value of what decides the group: the group, its probability, and what remains."""
    occurring = {name: _occurring(part.network, state_of(name)) for name in protected}
    deciding = ancestry(part.network, [state_of(n) for n in protected if len(occurring[n]) > 1])
    if (listing := list_outcomes(deciding, _MOST_CASES)) is None:
        raise InputError(
            f"The protected columns and what they depend on have over {_MOST_CASES:,} combinations."
        )
    numerators, denominator = exact_chances(deciding, listing)
    for row, numerator in enumerate(numerators):
        known = {key: int(outcomes[row]) for key, outcomes in listing.outcomes.items()}
        group = tuple(part.states[n][known.get(state_of(n), occurring[n][0])] for n in protected)
        rest = {key: own.given(known) for key, own in part.network.items() if key not in known}
        yield group, Fraction(int(numerator), denominator), rest


def _occurring(network: BayesNet, key: Key) -> list[int]:
    return [int(outcome) for outcome in np.unique(network[key].outcomes)]


def _require_full_tables(variables: Variables, part: EncodedPart) -> None:
    """A table may leave out only those combinations of its parents that never occur."""
    for name, variable in variables.items():
        choice = part.network.get(state_of(name)) or part.network[name]
        if not isinstance(variable, Given) or choice.totals.all():
            continue

        def could_occur(contexts: Integers, choice: CPT = choice) -> bool:
            every = np.arange(choice.context_count)
            parents = dict(zip(choice.parents, choice.parent_sizes, strict=True))
            flag = CPT.tally(parents, 2, every, np.isin(every, contexts).astype(np.int64))
            network = ancestry({**part.network, (): flag}, [()])
            matrix = Matrix([[1]], {1: Event((), (1,))})
            return probability(Formula(matrix, network=network), SolverGoal()).upper > _IMPOSSIBLE

        if could_occur(left_out := np.flatnonzero(choice.totals == 0)):
            while len(left_out) > 1:
                first, second = np.array_split(left_out, 2)
                left_out = first if could_occur(first) else second
            states = np.unravel_index(left_out[0], choice.parent_sizes)
            values = [part.states[p][int(s)] for p, s in zip(variable.parents, states, strict=True)]
            raise uncovered(name, variable.parents, values)
