"""Every query of a verification as an SDIMACS file, with a map of its variables."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from evenhand.encoders.models import Encoding, encode
from evenhand.ir.formula import Formula
from evenhand.ir.models import Model
from evenhand.ir.network import Key
from evenhand.ir.population import LearnedPopulation, Learner
from evenhand.ir.schema import Column, Integers, Value, plain
from evenhand.readers.populations.pooled import PooledLearner, pick_of
from evenhand.readers.subjects import Subject
from evenhand.solvers.ssat import lowering
from evenhand.solvers.ssat.annotations import annotate
from evenhand.solvers.ssat.cnf import to_sdimacs
from evenhand.support.errors import InputError
from evenhand.support.files import expanded
from evenhand.verifiers.groups.proofs import queries

FORMAT_VERSION = 1


def write_queries(folder: str | Path, subject: Subject, people: LearnedPopulation) -> None:
    """The folder must be new or empty, so that nothing is lost and nothing stale remains."""
    folder, encoding = expanded(folder), encode(subject.compiled or Model(), subject.columns)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"export: the folder {folder} is not empty.")
        index = []
        for number, query in enumerate(queries(encoding, people, subject.outcomes.truth), start=1):
            formula, renamed = lowering.coarsened(query.formula)
            outcomes = _outcomes(encoding, renamed, people.learner)
            files = _write(folder, f"{number:03}-{query.rate}", formula, outcomes)
            index.append({"rate": query.rate, "group": query.group and dict(query.group), **files})
        _dump(folder / "index.json", {"complemented": encoding.inverted, "queries": index})
    except OSError as error:
        raise InputError(f"export: cannot write to {folder}: {error.strerror}.") from error


def _write(folder: Path, stem: str, formula: Formula, outcomes: dict[str, Any]) -> dict[str, str]:
    """The files whose values bound the query's from below and above. They may be one file."""
    sides = lowering.sides(formula)
    names = [f"{stem}-{side}" if len(sides) > 1 else stem for side in sides]
    for name, side in zip(names, sides, strict=True):
        lowered, meanings = lowering.lower_with_meanings(formula, side)
        text = to_sdimacs(lowered, annotate(formula, side))
        (folder / f"{name}.sdimacs").write_text(text, encoding="ascii")
        variables: dict[int, dict[str, Any]] = {
            variable: {"test": _name(event.key), "edges": list(event.edges)}
            for variable, event in formula.matrix.events.items()
        }
        for variable, meaning in meanings.items():
            given = {_name(parent): outcome for parent, outcome in meaning.given.items()}
            variables[variable] = {
                "choice": _name(meaning.key),
                "is": meaning.outcome,
                "given": given,
            }
        _dump(folder / f"{name}.json", {"variables": variables, "outcomes": outcomes})
    return {"lower": f"{names[0]}.sdimacs", "upper": f"{names[-1]}.sdimacs"}


def _outcomes(
    encoding: Encoding, renamed: Mapping[Key, Integers], learner: Learner
) -> dict[str, list[list[Value]]]:
    outcomes = {}
    for name in learner.columns:
        if (cells := encoding.cells.get(name)) is not None:
            own = renamed[name][cells] if name in renamed else cells
            outcomes[_name(name)] = _values(learner.columns[name], own)
    if isinstance(learner, PooledLearner):
        for name, column in learner.protected.items():
            outcomes[_name(pick_of(name))] = _values(column, np.arange(len(column)))
    return outcomes


def _name(key: Key) -> str:
    return ":".join(map(str, key)) if isinstance(key, tuple) else str(key)


def _values(column: Column, outcomes: Integers) -> list[list[Value]]:
    """The column's values behind each outcome."""
    values: list[list[Value]] = [[] for _ in range(outcomes.max() + 1)]
    for value, outcome in zip(column.values.array, outcomes, strict=True):
        values[outcome].append(plain(value))
    return values


def _dump(path: Path, fields: dict[str, Any]) -> None:
    path.write_text(json.dumps({"format_version": FORMAT_VERSION, **fields}), encoding="ascii")
