"""Claim: the cells partition a declared population, and no condition of the shift cuts through one.

A cell fixes each discrete column that matters, and a range of each continuous one. Its mass comes
from the population's own network. Where the ranges are cut affects only how tight the bounds are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from evenhand.encoders.declared import encode_part
from evenhand.ir.conditions import Between, OneOf, atoms
from evenhand.ir.declared import DeclaredPopulation, is_continuous
from evenhand.ir.distributions import Bins, bin_edges
from evenhand.ir.network import ancestry
from evenhand.ir.schema import Column, Flags, Floats, plain
from evenhand.ir.shift import Shift
from evenhand.readers.models.ranges import is_stepwise
from evenhand.readers.populations.domains import Domain
from evenhand.solvers.inference.enumeration import list_outcomes
from evenhand.support.errors import InputError
from evenhand.verifiers.groups.results import Result
from evenhand.verifiers.groups.shift.decisions import predict
from evenhand.verifiers.groups.shift.people import Mover, People

MOST_CELLS = 200_000
_CELLS_SOUGHT = 60_000
_MOST_QUANTILES = 4000
_DRAWS = 20_000
_NEAR = 1 + np.array([-1e-9, 1e-9])


def values_table(population: DeclaredPopulation, domain: Domain) -> pd.DataFrame:
    """Each column's values, for a shift to be read against. Continuous ones are not all whole."""
    columns = {name: domain.columns[name].values for name in population.columns}
    rows = np.arange(max(map(len, columns.values())))
    table = pd.DataFrame({n: own.iloc[rows % len(own)].array for n, own in columns.items()})
    return table.assign(**dict.fromkeys(_continuous(population), 0.5))


def cells_of(
    population: DeclaredPopulation,
    domain: Domain,
    shift: Shift,
    deciding: Sequence[str],
    truth: Mapping[str, Sequence[Flags]],
    today: Result,
) -> People:
    """`deciding` and `truth` are as for `verify_declared`, which gave `today`."""
    subject, continuous = domain.subject, _continuous(population)
    listed = [each.column for each in shift.replacements]
    for name in {*listed, *(n for each in shift.reweightings for n in each.columns)} & {
        *continuous
    }:
        raise InputError(
            f"shift: {name!r} is continuous. Move it by amounts, or weigh by its Bins."
        )
    names = [*subject.black_box.inputs, *shift.moved_columns, *shift.tested_columns, *deciding]
    names = list(dict.fromkeys([*names, *truth]))
    ranged = [name for name in names if name in continuous]
    cuts = {name: _cuts(population, domain, shift, name) for name in ranged}
    # Between its thresholds, a tree decides alike for all who do not move.
    is_flat = is_stepwise(domain.model)
    fine = [
        n
        for n in ranged
        if n in subject.black_box.inputs and (n in shift.moved_columns or not is_flat)
    ]
    sample = population.sample(_DRAWS if fine else 1)

    def cut(quantiles: int) -> dict[str, Floats]:
        shares = np.arange(1, quantiles) / quantiles
        return cuts | {n: np.union1d(cuts[n], np.quantile(sample[n], shares)) for n in fine}

    if (found := _enumerate(population, domain, names, points := cuts)) is None:
        raise InputError(
            f"With shift, the limit is {MOST_CELLS:,} combinations of a declared population's "
            "values that matter to the model. Judge it on the population's sample instead."
        )
    room = _CELLS_SOUGHT / len(found[1]) * np.prod([len(cuts[name]) - 1.0 for name in fine])
    quantiles = min(int(room ** (1 / len(fine))), _MOST_QUANTILES) if fine else 0
    while quantiles > 1:
        if finer := _enumerate(population, domain, names, cut(quantiles)):
            found, points = finer, cut(quantiles)
            break
        quantiles //= 2

    codes, mass, error = found
    table = pd.DataFrame(index=codes.index)
    spans: dict[str, tuple[Floats, Floats]] = {}
    for name in names:
        own = codes[name].to_numpy()
        if name in points:
            first, last = points[name][own], np.nextafter(points[name][own + 1], -np.inf)
            table[name] = first + (last - first) / 2
            spans |= {name: (first, last)} if name in subject.black_box.inputs else {}
        else:
            table[name] = _column(population, domain, name).take(own)
    positions = {tuple(each.group.values.values()): at for at, each in enumerate(today.groups)}
    keys = zip(*(map(plain, table[name].array) for name in deciding), strict=True)
    group = np.array([positions[key] for key in keys])
    labels = [flags[codes[name].to_numpy()] for name in truth for flags in truth[name]]
    people = People(table, group, labels, mass, spans=spans, error=error)
    if spans:
        return people
    mover, rows = Mover(people, shift, subject.black_box.inputs), np.arange(len(table))
    return replace(people, favored=predict(subject, mover, rows, mover.today))


def _continuous(population: DeclaredPopulation) -> list[str]:
    return [name for name in population.columns if is_continuous(population.parts[0][1][name])]


def _column(population: DeclaredPopulation, domain: Domain, name: str) -> Column:
    if name in population.columns:
        return domain.columns[name]
    bins = population.parts[0][1][name]
    assert isinstance(bins, Bins)  # Of a protected column.
    return Column(pd.Series([*bins.labels, None], dtype=object), np.empty(0, dtype=np.int64))


def _cuts(population: DeclaredPopulation, domain: Domain, shift: Shift, name: str) -> Floats:
    """The ends of a column's range, and where bins, conditions and the model's tests cut it."""
    known = domain.columns[name].values.to_numpy(dtype=float)
    cuts = bin_edges((each for _, own in population.parts for each in own.values()), name)
    for atom in (atom for term in shift.terms for atom in atoms(term.where) if atom.column == name):
        assert isinstance(atom, Between | OneOf)
        ends = (atom.low, atom.high) if isinstance(atom, Between) else atom.values
        cuts += [end for end in ends if isinstance(end, int | float)]
    tests = known[np.minimum(domain.unsure.get(name, np.empty(0, np.int64)) + 1, len(known) - 1)]
    found = [np.array(cuts, dtype=float), tests]
    for change in (each for each in shift.changes if each.column == name):
        for end in change.ends:  # Where people start who land on a threshold.
            with np.errstate(divide="ignore", invalid="ignore"):
                starts = tests / (1 + end / 100) if change.is_percentage else tests - end
            found.append(np.outer(starts, _NEAR).ravel())
    inner = np.concatenate(found)
    return np.union1d(known[[0, -1]], inner[(known[0] < inner) & (inner < known[-1])])


def _enumerate(
    population: DeclaredPopulation,
    domain: Domain,
    names: Sequence[str],
    points: Mapping[str, Floats],
) -> tuple[pd.DataFrame, Floats, float] | None:
    """Each cell's outcomes and mass, and the error of the masses. None if there are too many."""
    columns = {
        name: Column.of(pd.Series(points[name]))
        if name in points
        else _column(population, domain, name)
        for name in names
    }
    nowhere = dict.fromkeys(points, np.empty(0, dtype=np.int64))
    parts: list[pd.DataFrame] = []
    masses, error = [], 0.0
    total = sum(share for share, _ in population.parts)
    for share, variables in population.parts:
        part = encode_part(variables, columns, nowhere, ())
        network = ancestry(part.network, names)
        if (listing := list_outcomes(network, MOST_CELLS - sum(len(own) for own in parts))) is None:
            return None
        parts.append(pd.DataFrame({name: listing.outcomes[name] for name in names}))
        masses.append(listing.chances * share / total)
        error = max(error, float(sum(part.errors.get(key, 0) for key in network)))
    mass = np.concatenate(masses)
    return pd.concat(parts)[mass > 0].reset_index(drop=True), mass[mass > 0], error
