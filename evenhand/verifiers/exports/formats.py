"""A circuit as DIMACS, OPB or SMT-LIB text, and as z3 terms.

All of them number the Boolean variables alike. A user's text appears only in comments, as JSON.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from typing import Any, cast

import numpy as np

from evenhand.ir.axes import InputWitness, ValueKind
from evenhand.ir.formula import Clause
from evenhand.ir.network import Key
from evenhand.ir.schema import Value, plain
from evenhand.support.errors import InputError
from evenhand.verifiers.exports.circuit import GAP, InputCircuit, NetworkGate

FORMAT_VERSION = 1

_EXPORTS = count(1)


def require_clauses(circuit: InputCircuit) -> None:
    if circuit.networks:
        raise InputError("A neural network has no form as clauses. Use to_z3, or an .smt2 file.")


def to_dimacs(circuit: InputCircuit) -> Iterator[str]:
    require_clauses(circuit)
    yield from _legend(circuit, "c")
    yield f"p cnf {circuit.top} {len(circuit.clauses)}"
    yield from (" ".join(map(str, [*clause, 0])) for clause in circuit.clauses)


def to_opb(circuit: InputCircuit) -> Iterator[str]:
    require_clauses(circuit)
    rows = [([(1, literal) for literal in clause], 1) for clause in _other_clauses(circuit)]
    for gate in circuit.sums:
        spare = max(sum(weight for weight, _ in gate.weights) - gate.bound + 1, 0)
        negated = [(-weight, literal) for weight, literal in gate.weights]
        rows.append(([*gate.weights, (gate.bound, -gate.variable)], gate.bound))
        rows.append(([*negated, (spare, gate.variable)], 1 - gate.bound))
    yield f"* #variable= {circuit.top} #constraint= {len(rows)}"
    yield from _legend(circuit, "*")
    for terms, bound in rows:
        # The plain form of OPB has no negated literals.
        weights = Counter[int]()
        for weight, literal in terms or [(0, circuit.true)]:
            weights[abs(literal)] += weight if literal > 0 else -weight
            bound -= weight * (literal < 0)
        yield f"{' '.join(f'{w:+} x{variable}' for variable, w in weights.items())} >= {bound} ;"


def to_smtlib(circuit: InputCircuit) -> Iterator[str]:
    yield from _legend(circuit, ";")
    for at, (name, axis) in enumerate(circuit.axes.items()):
        codes = {} if axis.holds_numbers else {"values": list(map(plain, axis.column.values.array))}
        yield f"; {json.dumps({'symbol': f'x{at}', 'column': str(name), **codes})}"
    yield "(set-logic ALL)"
    yield from _SmtWriter(circuit, "").lines()
    yield f"(declare-const favored Bool) (assert (= favored v{circuit.favored}))"
    yield "(check-sat)"


WRITERS: Mapping[str, Callable[[InputCircuit], Iterator[str]]] = {
    ".cnf": to_dimacs,
    ".dimacs": to_dimacs,
    ".opb": to_opb,
    ".smt2": to_smtlib,
    ".smt": to_smtlib,
}


def row_of(circuit: InputCircuit, numbers: Sequence[float]) -> dict[str, Value]:
    """An input, with its values as the table holds them."""
    return dict(InputWitness.at(circuit.axes, np.array([numbers]), ()).inputs[0])


@dataclass(frozen=True, eq=False, repr=False)
class Z3Encoding:
    """An encoding as z3 terms. Add all of `constraints` to a solver, and then ask about `favored`.

    `inputs` has a term for each column: its number, or else the position of its value in `values`.
    `gaps` says that a column of numbers is empty, for those that may be.
    """

    constraints: Sequence[Any]
    favored: Any
    inputs: Mapping[str, Any]
    gaps: Mapping[str, Any]
    values: Mapping[str, Sequence[Value]]
    _circuit: InputCircuit
    _variables: Sequence[Any]

    @classmethod
    def of(cls, circuit: InputCircuit) -> "Z3Encoding":
        import z3

        prefix = f"e{next(_EXPORTS)}_"  # Two encodings may meet in one solver.
        writer = _SmtWriter(circuit, prefix)
        variables = [z3.Bool(f"{prefix}v{number}") for number in range(circuit.top + 1)]
        return cls(
            list(z3.parse_smt2_string("\n".join(writer.lines()))),
            variables[circuit.favored],
            {
                name: (z3.Int if writer.is_whole(name) else z3.Real)(f"{prefix}x{at}")
                for at, name in enumerate(circuit.axes)
            },
            {n: variables[own[-1][1]] for n, own in circuit.steps.items() if own[-1][0] == GAP},
            {
                name: list(map(plain, axis.column.values.array))
                for name, axis in circuit.axes.items()
                if not axis.holds_numbers
            },
            circuit.snapshot(),
            variables,
        )

    def term(self, literal: int) -> Any:
        """The term for a literal that was made before `to_z3` was called."""
        if not 0 < abs(literal) < len(self._variables):
            raise InputError(f"The literal {literal} is newer than these terms. Call to_z3 again.")
        return self._variables[literal] if literal > 0 else ~self._variables[-literal]

    def decode(self, model: Any) -> dict[str, Value]:
        """The input of a z3 model, by column. A real number becomes a float in the same cell."""
        circuit, numbers = self._circuit, []
        for name, term in self.inputs.items():
            literals = (literal for _, literal in circuit.steps[name])
            true = {own for own in literals if model.eval(self._variables[own], True)}
            found = model.eval(term, True)
            found = found.approx(20) if hasattr(found, "approx") else found
            number = circuit.axes[name].at_most(np.array([float(Fraction(found.as_string()))]))
            numbers.append(np.clip(number[0], *circuit.span(name, true)))
        return row_of(circuit, numbers)


def _legend(circuit: InputCircuit, mark: str) -> Iterator[str]:
    """Comments that lead from a solution back to an input."""
    head = {"format_version": FORMAT_VERSION, "favored": circuit.favored}
    yield f"{mark} {json.dumps(head | {'rounding': circuit.rounding})}"
    for name, steps in circuit.steps.items():
        values = np.array([np.nan if value == GAP else value for value, _ in steps])
        cells = map(plain, circuit.axes[name].cells(values).array)
        pairs = [[literal, cell] for (_, literal), cell in zip(steps, cells, strict=True)]
        yield f"{mark} {json.dumps({'column': str(name), 'steps': pairs})}"


def _other_clauses(circuit: InputCircuit) -> list[Clause]:
    """All but those of sums, which the format can say more directly."""
    clauses = list(circuit.clauses)
    for gate in reversed(circuit.sums):
        del clauses[gate.clauses.start : gate.clauses.stop]
    return clauses


def _number(value: float | Fraction, *, is_whole: bool = False) -> str:
    top, bottom = abs(Fraction(value)).as_integer_ratio()
    text = str(top) if is_whole else f"(/ {top}.0 {bottom}.0)"
    return text if value >= 0 else f"(- {text})"


@dataclass(frozen=True)
class _SmtWriter:
    circuit: InputCircuit
    prefix: str

    def is_whole(self, name: str) -> bool:
        axis = self.circuit.axes[name]
        return axis.kind is not ValueKind.REAL and not (axis.present % 1).any()

    def lines(self) -> Iterator[str]:
        circuit = self.circuit
        yield from (f"(declare-const {self._term(v)} Bool)" for v in range(1, circuit.top + 1))
        for at, name in enumerate(circuit.axes):
            yield from self._column(name, f"{self.prefix}x{at}")
        for clause in _other_clauses(circuit):
            yield f"(assert (or false {' '.join(map(self._term, clause or [-circuit.true]))}))"
        for gate in circuit.sums:
            terms = " ".join(f"(ite {self._term(own)} {weight} 0)" for weight, own in gate.weights)
            yield f"(assert (= {self._term(gate.variable)} (>= (+ 0 {terms}) {gate.bound})))"
        for each in circuit.networks:
            yield from self._network(each)

    def _term(self, literal: int) -> str:
        return f"{self.prefix}v{literal}" if literal > 0 else f"(not {self.prefix}v{-literal})"

    def _column(self, name: str, symbol: str) -> Iterator[str]:
        axis, steps = self.circuit.axes[name], self.circuit.steps[name]
        is_whole = self.is_whole(name)

        def number(value: float) -> str:
            return _number(value, is_whole=is_whole)

        yield f"(declare-const {symbol} {'Int' if is_whole else 'Real'})"
        yield f"(assert (<= {number(axis.low)} {symbol} {number(axis.high)}))"
        if axis.kind is ValueKind.LISTED and axis.holds_numbers:
            equals = (f"(= {symbol} {number(value)})" for value in axis.present.tolist())
            yield f"(assert (or false {' '.join(equals)}))"
        gap = self._term(steps[-1][1]) if steps[-1][0] == GAP else "false"
        for value, literal in steps[1:]:
            if value != GAP:
                yield f"(assert (= {self._term(literal)} (or {gap} (>= {symbol} {number(value)}))))"

    def _network(self, gate: NetworkGate) -> Iterator[str]:
        network = gate.network
        sums = [feature for key in network.inputs for feature in self._features(gate, key)]
        for depth, (weights, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
            units = [f"{self.prefix}n{gate.variable}_{depth}_{at}" for at in range(len(sums))]
            for unit, total in zip(units, sums, strict=True):
                yield f"(declare-const {unit} Real) (assert (= {unit} {total}))"
            units = [f"(ite (> {unit} 0.0) {unit} 0.0)" for unit in units] if depth else units
            sums = [
                _total(start, (f"(* {_number(w)} {u})" for w, u in zip(own, units, strict=True)))
                for own, start in zip(weights.T.tolist(), bias.tolist(), strict=True)
            ]
        yield f"(assert (= {self._term(gate.variable)} (> {sums[0]} 0.0)))"

    def _features(self, gate: NetworkGate, key: Key) -> list[str]:
        if key not in gate.lines:
            columns = gate.network.inputs[key].T.tolist()
            return [self._staircase(values, gate.reached[key]) for values in columns]
        name = cast("str", key)
        symbol = f"{self.prefix}x{list(self.circuit.axes).index(name)}"
        real = f"(to_real {symbol})" if self.is_whole(name) else symbol
        lines = gate.lines[key].T.tolist()
        return [_total(offset, [f"(* {_number(slope)} {real})"]) for slope, offset in lines]

    def _staircase(self, values: Sequence[float], reached: Sequence[int]) -> str:
        """Its value in the first cell, and each change from there."""
        changes = (
            f"(ite {self._term(literal)} {_number(Fraction(new) - Fraction(old))} 0.0)"
            for old, new, literal in zip(values, values[1:], reached[1:], strict=False)
            if new != old
        )
        return _total(values[0], changes)


def _total(start: float, terms: Iterable[str]) -> str:
    return f"(+ 0.0 {_number(start)} {' '.join(terms)})"
