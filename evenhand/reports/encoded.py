"""What `encode` returns."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from evenhand.ir.axes import Axis
from evenhand.ir.conditions import atoms
from evenhand.ir.schema import Column, Value
from evenhand.ir.verdict import Basis
from evenhand.readers.languages.table_conditions import read_table_condition
from evenhand.reports.document import Block, Notes
from evenhand.reports.individual import describe_inputs
from evenhand.reports.report import Report
from evenhand.reports.summary import Summary
from evenhand.support.errors import InputError, listing
from evenhand.support.files import write_text
from evenhand.verifiers.exports.circuit import InputCircuit
from evenhand.verifiers.exports.formats import WRITERS, Z3Encoding, require_clauses, row_of

if TYPE_CHECKING:
    from pysat.formula import CNF


@dataclass(frozen=True, eq=False, repr=False)
class EncodedModel(Report):
    """A model as a formula whose solutions are its inputs."""

    _circuit: InputCircuit
    _table: pd.DataFrame
    favorable: Value
    remarks: tuple[str, ...] = ()

    kind = "encoding"
    title = "The model as a formula"

    @property
    def verdict(self) -> None:
        return None

    @property
    def favored(self) -> int:
        """The literal that is true where the decision is favorable."""
        return self._circuit.favored

    @property
    def rounding(self) -> float:
        """`favored` may be wrong only where the score is this near its threshold."""
        return self._circuit.rounding

    @cached_property
    def cnf(self) -> "CNF":
        """The clauses, for PySAT. Clauses that you append are saved with them."""
        from pysat.formula import CNF

        require_clauses(self._circuit)
        cnf = CNF()
        cnf.clauses, cnf.nv = self._circuit.clauses, self._circuit.top
        return cnf

    def literal(self, condition: str) -> int:
        """The literal that is true where a condition holds. It may add clauses to `cnf`."""
        circuit, parsed = self._updated(), read_table_condition(condition, "literal", self._table)
        for name in (atom.column for atom in atoms(parsed)):
            if name not in circuit.axes:
                circuit.add_column(name, Axis.of(Column.of(self._table[name]), is_coded=False))
        try:
            return circuit.meets(parsed)
        finally:
            self._updated()

    def decode(self, solution: Iterable[int]) -> dict[str, Value]:
        """An input of a solution, by column: the least value that it allows for each."""
        if solution is None:
            raise InputError("There is no solution to decode: the solver found none.")
        circuit, true = self._circuit, set(solution)
        return row_of(circuit, [circuit.span(name, true)[0] for name in circuit.axes])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write DIMACS (.cnf, .dimacs), OPB (.opb) or SMT-LIB (.smt2, .smt), by the suffix."""
        if (writer := WRITERS.get(Path(path).suffix.lower())) is None:
            raise InputError(f"save: the file's name must end in one of {listing(WRITERS)}.")
        write_text(Path(path), "\n".join([*writer(self._updated()), ""]))

    def to_z3(self) -> Z3Encoding:
        """The formula as it is now, as z3 terms."""
        return Z3Encoding.of(self._updated())

    def _updated(self) -> InputCircuit:
        """The circuit, once it and `cnf` know of the variables that the other has added."""
        if (cnf := vars(self).get("cnf")) is not None:
            cnf.nv = self._circuit.top = max(cnf.nv, self._circuit.top)
        return self._circuit

    @property
    def assumptions(self) -> list[str]:
        circuit = self._circuit
        rounding = (
            "A score is counted at the start of each column's cell, and rounded. So the literal "
            f"may be wrong where the score is within {self.rounding:.3g} of its threshold."
        )
        return [
            *describe_inputs({name: axis.kind for name, axis in circuit.axes.items()}),
            *(f"Other numbers are left out, because {why}." for why in circuit.obstacles.values()),
            *([rounding] if self.rounding else []),
            "The model is read from its parameters, and checked against its own predict on some "
            "rows and at its thresholds.",
            *self.remarks,
        ]

    def _summarize(self) -> Summary:
        circuit = self._updated()
        network = ", and a network" if circuit.networks else ""
        summary = (
            f"The formula has {circuit.top:,} variables and {len(circuit.clauses):,} clauses"
            f"{network}. Variable {self.favored} is true where the decision is {self.favorable!r}."
        )
        return Summary(None, summary, certainty=self.remarks)

    def blocks(self) -> list[Block]:
        return [Notes("What this rests on", self.assumptions)]

    def _fields(self) -> dict[str, Any]:
        circuit = self._updated()
        return {
            "favorable": self.favorable,
            "favored": self.favored,
            "rounding": self.rounding,
            "variables": circuit.top,
            "clauses": len(circuit.clauses),
            "basis": [Basis.PROOF.value],
            "confidence": None,
            "assumptions": self.assumptions,
        }
