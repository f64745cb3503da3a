"""The proof of `population_verdict` and of each group's rates, as fine as the verdict needs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from evenhand import checker
from evenhand.encoders.declared import encode_part, state_of
from evenhand.encoders.models import thresholds_of
from evenhand.ir.bounds import Bounds, as_written
from evenhand.ir.declared import DeclaredPopulation, is_continuous
from evenhand.ir.events import Event
from evenhand.ir.metrics import RateKind
from evenhand.ir.models import Model
from evenhand.ir.network import BayesNet, Key, ancestry
from evenhand.ir.population import LearnedPopulation
from evenhand.ir.schema import Column, Flags
from evenhand.ir.verdict import Verdict
from evenhand.proofs import records
from evenhand.proofs.boxes import BoxModel, event_mask
from evenhand.proofs.rate_steps import ROUNDS, RateSearch
from evenhand.proofs.records import Record, refusal
from evenhand.readers.populations.domains import Domain
from evenhand.readers.populations.pooled import PooledLearner
from evenhand.readers.subjects import Subject
from evenhand.verifiers.groups.counting import row_sets
from evenhand.verifiers.groups.results import GroupResult, Result, Settings, View
from evenhand.verifiers.groups.verify import Verification

_KINDS = (RateKind.SELECTION, RateKind.TRUE_POSITIVE, RateKind.FALSE_POSITIVE)


@dataclass(frozen=True, eq=False)
class _People:
    """Those of one network who meet the conditions, with that network's weight in a mix."""

    network: BayesNet
    weight: float
    given: Sequence[Event] = field(default_factory=list)


_Mixes = list[dict[RateKind, list[_People]]]
"""For each group, the people behind each of its rates."""


def learned_proof(subject: Subject, people: LearnedPopulation, found: Verification) -> Record:
    """For a population that was learned from the subject's rows."""
    if subject.compiled is None:
        raise refusal(f"{subject.black_box.name}, since {subject.why_not_compiled}")
    if isinstance(people.learner, PooledLearner):
        raise refusal("a search for the extreme groups. Use groups='list'")
    rows = row_sets(people.groups, subject.outcomes.truth)
    mixes: _Mixes = [{} for _ in people.groups]
    for number, kind in enumerate(_kinds(found.settings)):
        for mix, own in zip(mixes, rows[number * len(mixes) :], strict=False):
            mix[kind] = []
            if weight := len(own) if people.weights is None else int(people.weights[own].sum()):
                network = ancestry(people.learner.learn(own), subject.compiled.columns)
                mix[kind].append(_People(network, weight))
    return _proof(subject, subject.compiled, subject.columns, mixes, found)


def declared_proof(
    population: DeclaredPopulation,
    domain: Domain,
    protected: Sequence[str],
    truth: Mapping[str, Sequence[Flags]],
    found: Verification,
) -> Record:
    """With the arguments of `prove_declared`. Chances are taken to 15 decimal places."""
    result, kinds = found.result, _kinds(found.settings)
    labels = [[], *([Event.where(name, flags)] for name in truth for flags in truth[name])]
    keys = [*domain.model.columns, *map(state_of, protected), *(truth if kinds[1:] else ())]
    mixes: _Mixes = [{kind: [] for kind in kinds} for _ in result.groups]
    for share, variables in population.parts:
        part = encode_part(variables, domain.columns, domain.unsure, protected)
        network = ancestry(part.network, keys)
        for name, variable in variables.items():
            if is_continuous(variable) and state_of(name) in network:
                raise refusal(f"continuous variables, such as {name!r}")
        for mix, each in zip(mixes, result.groups, strict=True):
            members = [
                Event.where(state_of(name), np.array([own == value for own in part.states[name]]))
                for name, value in zip(protected, each.group.values.values(), strict=True)
            ]
            for kind, label in zip(kinds, labels, strict=False):
                if share and all(event.edges for event in members + label):
                    mix[kind].append(_People(network, float(share), members + label))
    return _proof(domain.subject, domain.model, domain.columns, mixes, found)


def _kinds(settings: Settings) -> Sequence[RateKind]:
    if unknown := [each.option for each in settings.limits if each.option not in checker.COMPARED]:
        raise refusal(unknown[0])
    return _KINDS if any(metric.needs_label for metric in settings.limits) else _KINDS[:1]


def _proof(
    subject: Subject,
    model: Model,
    columns: Mapping[str, Column],
    mixes: _Mixes,
    found: Verification,
) -> Record:
    result, settings = found.result, found.settings
    records.require_covered(model, columns)
    parts = records.sums_of(thresholds_of(model))
    everyone = [people for mix in mixes for own in mix.values() for people in own]
    networks = list({id(each.network): each.network for each in everyone}.values())
    named = {key for network in networks for key in network} | set(model.columns)
    used = {name: columns[name] for name in columns if name in named}
    sizes: dict[Key, int] = {name: len(column) for name, column in used.items()}
    claim: Record = {
        "population_verdict": None,
        "limits": {metric.option: float(limit) for metric, limit in settings.limits.items()},
        "groups": [{"group": dict(g.group.values), "role": _role(g)} for g in result.groups],
    }
    favorable = list(subject.outcomes.pooled or [subject.outcomes.favorable])
    proof = records.proof_record(
        claim,
        {name: records.listed_column(column.values.array) for name, column in used.items()},
        [records.model_record("model", favorable, parts, model.inverted, sizes)],
        _population_record(networks, mixes, result),
        [],
    )
    records.as_text(proof)  # Refuses what is too large before the search.

    sought = result.overall.population_verdict
    for steps in _rounds(BoxModel.of(parts, model.inverted, sizes), mixes):
        try:
            rates, base = checker.Proof(proof | {"steps": steps}).proved_rates()
        except checker.TooMuchWork:
            break
        proof["steps"], verdict = steps, _claim_rates(claim, rates, base)
        _require_agreement(result, verdict, rates)
        if verdict is not Verdict.UNKNOWN or sought is Verdict.UNKNOWN:
            return proof
    raise refusal("this case: no proof that the checker has time for decides the verdict")


def _claim_rates(
    claim: Record, rates: Sequence[checker.Rates], base: checker.Range | None
) -> Verdict:
    """Put the rates and their verdict in the claim: as decimals, unless that loses the verdict."""
    limits, roles = claim["limits"], [group["role"] for group in claim["groups"]]
    verdict = claim["population_verdict"] = checker.verdict_of(limits, roles, list(rates), base)
    rounded = [{kind: _outward(own) for kind, own in each.items()} for each in rates]
    is_kept = checker.verdict_of(limits, roles, rounded, _outward(base)) == verdict

    def written(bounds: checker.Range | None) -> list[float] | list[str] | None:
        if bounds and not is_kept:
            return [f"{end.numerator}/{end.denominator}" for end in bounds]
        return None if (ends := _outward(bounds)) is None else list(map(float, ends))

    claim["reference"] = written(base)
    for group, own in zip(claim["groups"], rates, strict=True):
        group |= {kind: {"verified": written(bounds)} for kind, bounds in own.items()}
        group |= group.pop(RateKind.SELECTION.key)
    return Verdict(verdict)


def _role(group: GroupResult) -> str:
    return "left out" if group.left_out else "reference" if group.is_control else "compared"


def _population_record(networks: Sequence[BayesNet], mixes: _Mixes, result: Result) -> Record:
    number = {id(network): at for at, network in enumerate(networks)}

    def part(people: _People) -> Record:
        given = {
            records.variable_name(e.key): records.runs_of(e.edges, people.network[e.key].size)
            for e in people.given
        }
        return {"network": number[id(people.network)], "weight": people.weight, "given": given}

    groups = [
        {
            "group": dict(each.group.values),
            "people": {kind.key: list(map(part, own)) for kind, own in mix.items()},
        }
        for each, mix in zip(result.groups, mixes, strict=True)
    ]
    return {"groups": groups, "networks": list(map(records.network_record, networks))}


def _rounds(model: BoxModel, mixes: _Mixes) -> Iterator[list[Record]]:
    """Ever finer steps, in the shape of the mixes."""

    def search(people: _People) -> RateSearch:
        given = {e.key: event_mask(e, people.network[e.key].size) for e in people.given}
        return RateSearch(model, people.network, given)

    searches = [{kind.key: list(map(search, own)) for kind, own in mix.items()} for mix in mixes]
    count, last = sum(len(own) for mix in searches for own in mix.values()), None
    for round_ in range(ROUNDS):
        steps = [
            {kind: [each.steps(round_, count) for each in own] for kind, own in mix.items()}
            for mix in searches
        ]
        if steps != last:
            yield (last := steps)


def _require_agreement(result: Result, verdict: Verdict, rates: Sequence[checker.Rates]) -> None:
    """The report's bounds come from other code, so each is a check on the other."""
    agree = {verdict, result.overall.population_verdict} != {Verdict.CERTIFIED, Verdict.REFUTED}
    for group, own in zip(result.groups, rates, strict=True):
        for kind in _KINDS:
            if (ends := own.get(kind.key)) and (other := group.rates[kind].figure[View.VERIFIED]):
                agree &= (Bounds(*ends) & other).width >= 0
    if not agree:
        raise checker.Rejected("the report's bounds contradict those that the checker finds")


def _outward(bounds: checker.Range | None) -> checker.Range | None:
    """The nearest floats' decimals, as they are written, that lie outside the bounds or on them."""

    def rounded(end: Fraction, way: int) -> Fraction:
        number = float(end)
        while way * (as_written(number) - end) < 0:
            number = math.nextafter(number, way * math.inf)
        return as_written(number)

    return None if bounds is None else (rounded(bounds[0], -1), rounded(bounds[1], 1))
