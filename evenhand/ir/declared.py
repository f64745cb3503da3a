"""A population that the user states: a Bayesian network of named variables, or a mix of several."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evenhand.ir import population_file
from evenhand.ir.distributions import Bins, Categorical, Distribution, Given, require_masses
from evenhand.ir.schema import Value, plain
from evenhand.support.errors import InputError, listing, require_count, suggestion

if TYPE_CHECKING:
    import networkx as nx

Variable = Distribution | Given | Bins
Variables = Mapping[str, Given | Bins]
"""Parents first. A distribution with no parents is a table with the one key ()."""


class DeclaredPopulation:
    """People as you describe them. Variables whose names start with "_" are hidden.

    Parameters
    ----------
    variables
        For each column, a `Categorical`, `Normal` or `Uniform` distribution, a table of them
        (`Given`), or the `Bins` of another variable. Or a list of pairs (share, variables), for a
        mix of parts that each have a network of their own.
    learned
        Whether it was fitted to rows. It then gives no verdict, unless `verify` assumes it.
    """

    def __init__(
        self,
        variables: Mapping[str, Variable] | Sequence[tuple[float, Mapping[str, Variable]]],
        *,
        learned: bool = False,
    ) -> None:
        self.learned = learned
        parts = [(1.0, variables)] if isinstance(variables, Mapping) else list(variables)
        require_masses([share for share, _ in parts], "the parts' shares")
        self.parts = [(share, _checked(own)) for share, own in parts]
        self.columns = [name for name in parts[0][1] if not name.startswith("_")]
        for _, own in self.parts:
            if {name for name in own if not name.startswith("_")} != set(self.columns):
                raise InputError(f"Every part must declare just {listing(self.columns)}.")

    @property
    def kind(self) -> str:
        return "learned" if self.learned else "declared"

    @property
    def description(self) -> str:
        return (
            "a population that was learned from rows" if self.learned else "the declared population"
        )

    @classmethod
    def load(cls, path: str | Path) -> "DeclaredPopulation":
        """Read a JSON or TOML file, saved or written by hand."""
        return population_file.load(path, lambda parts, learned: cls(parts, learned=learned))

    def save(self, path: str | Path) -> None:
        """Write it as JSON."""
        population_file.save(path, self.parts, learned=self.learned)

    def replaced(self, name: str, variable: Variable) -> "DeclaredPopulation":
        """A copy in which one variable, old or new, is as given."""
        parts = [(share, {**own, name: variable}) for share, own in self.parts]
        return DeclaredPopulation(parts, learned=self.learned)

    def shifted(self, name: str, by: float) -> "DeclaredPopulation":
        """A copy in which a numeric column is higher by that much for everyone."""
        self.require(name, "shifted")

        def moved(variable: Given | Bins) -> Given:
            if isinstance(variable, Bins):
                raise InputError(f"{name!r} is bins. Shift {variable.of!r} instead.")
            return variable.shifted(by)

        parts = [(share, {**own, name: moved(own[name])}) for share, own in self.parts]
        return DeclaredPopulation(parts, learned=self.learned)

    def require(self, name: str, role: str) -> None:
        if name not in self.columns:
            hint = suggestion(name, self.columns)
            raise InputError(f"{role}: the population has no column {name!r}. {hint}")

    def sample(self, n: int, random_state: int | None = 0) -> pd.DataFrame:
        """Draw `n` people."""
        require_count("n", n)
        random = np.random.default_rng(random_state)
        shares = np.array([share for share, _ in self.parts])
        membership = random.choice(len(shares), n, p=shares / shares.sum())
        people = {name: np.empty(n, dtype=object) for name in self.columns}
        for position, (_, variables) in enumerate(self.parts):
            members = np.flatnonzero(membership == position)
            drawn = _draw(variables, len(members), random)
            for name, values in people.items():
                values[members] = drawn[name]
        return pd.DataFrame({name: as_column(values) for name, values in people.items()})

    def graph(self, group: Mapping[str, Value] | None = None) -> "nx.DiGraph":
        """The network, with an edge from each parent to its child and hidden bins folded away.

        In a mix, `group` has values that only one of the parts takes, such as `{"sex": "F"}`.
        """
        parts = [own for _, own in self.parts]
        for name, value in (group or {}).items():
            self.require(name, "group")
            parts = [own for own in parts if value in values_of(own, name)]
        if len(parts) != 1:
            raise InputError(
                f"group: {group!r} fits {len(parts)} parts of the population, not one."
            )
        bins = {name: own.of for name, own in parts[0].items() if isinstance(own, Bins)}
        parents = {name: parents_of(own) for name, own in parts[0].items()}
        return column_graph(parents, self.columns, bins)

    def __repr__(self) -> str:
        return f"<Population of {listing(self.columns)}>"


def as_column(values: Sequence[Any] | NDArray[Any]) -> pd.Series:
    return pd.Series([np.nan if value is None else value for value in values])


def parents_of(variable: Given | Bins) -> Sequence[str]:
    return [variable.of] if isinstance(variable, Bins) else variable.parents


def values_of(variables: Variables, name: str) -> list[Value]:
    """The values of a variable that is not continuous."""
    variable = variables[name]
    if isinstance(variable, Bins):
        has_gaps = not is_continuous(variables[variable.of]) and None in values_of(
            variables, variable.of
        )
        return [*variable.labels, *[None] * has_gaps]
    tables = (each.chances for each in variable.distributions if isinstance(each, Categorical))
    return list(dict.fromkeys(plain(value) for table in tables for value in table))


def is_continuous(variable: Given | Bins) -> bool:
    return isinstance(variable, Given) and variable.is_continuous


def _checked(given: Mapping[str, Variable]) -> Variables:
    variables: dict[str, Given | Bins] = {}
    for name, variable in given.items():
        if not isinstance(name, str) or not isinstance(variable, Variable):
            raise InputError(f"{name!r} must name a distribution, Given or Bins, not {variable!r}.")
        variables[name] = (
            Given((), {(): variable}) if isinstance(variable, Distribution) else variable
        )
    parents = {name: parents_of(variable) for name, variable in variables.items()}
    for name, own in parents.items():
        for parent in set(own) - set(variables):
            raise InputError(
                f"{name!r} depends on the undeclared {parent!r}. {suggestion(parent, parents)}"
            )
    ordered = {name: variables[name] for name in in_order(parents)}
    for name, variable in ordered.items():
        (_check_bins if isinstance(variable, Bins) else _check_table)(name, variable, ordered)
    return ordered


def in_order(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """The names in topological order. Not by networkx, which takes far longer to import."""
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        raise InputError(
            f"These depend on each other in a circle: {listing(error.args[1])}."
        ) from None


def column_graph(
    parents: Mapping[str, Sequence[str]], columns: Collection[str], bins: Mapping[str, str]
) -> "nx.DiGraph":
    """The graph, with each hidden variable that stands for a column merged into that column.

    `bins` says what declared bins are of. Learned ones are named after their column.
    """
    import networkx as nx

    def folded(name: str) -> str:
        if name in columns:
            return name
        if name in bins:
            return folded(bins[name])
        kind, _, column = name.partition(" ")
        return column if kind in ("_bin", "_protected") and column in columns else name

    graph = nx.DiGraph()
    graph.add_nodes_from(map(folded, parents))
    edges = ((folded(parent), folded(name)) for name, own in parents.items() for parent in own)
    graph.add_edges_from((parent, child) for parent, child in edges if parent != child)
    return graph


def _check_bins(name: str, bins: Any, variables: Variables) -> None:
    source = variables[bins.of]
    if not is_continuous(source) and any(isinstance(v, str) for v in values_of(variables, bins.of)):
        raise InputError(f"{name!r} is bins of {bins.of!r}, which does not hold numbers.")


def _check_table(name: str, variable: Any, variables: Variables) -> None:
    for position, parent in enumerate(variable.parents):
        if is_continuous(variables[parent]):
            raise InputError(f"{name!r} depends on the continuous {parent!r}. Depend on its Bins.")
        known = values_of(variables, parent)
        for value in {key[position] for key in variable.table} - set(known):
            raise InputError(f"{name!r}: {parent!r} is never {value!r}. {suggestion(value, known)}")


def uncovered(name: str, parents: Sequence[str], values: Sequence[Value]) -> InputError:
    case = dict(zip(parents, values, strict=True))
    return InputError(f"{name!r} has no distribution for {case}. Add one, or give otherwise.")


def _draw(variables: Variables, count: int, random: np.random.Generator) -> dict[str, NDArray[Any]]:
    drawn: dict[str, NDArray[Any]] = {}
    for name, variable in variables.items():
        if isinstance(variable, Bins):
            labels = np.array([*variable.labels, None], dtype=object)
            drawn[name] = labels[variable.positions(drawn[variable.of].astype(float))]
            continue
        cases: dict[tuple[Value, ...], list[int]] = {}
        for row, *key in zip(range(count), *(drawn[p] for p in variable.parents), strict=True):
            cases.setdefault(tuple(key), []).append(row)
        drawn[name] = np.empty(count, dtype=object)
        for case, rows in cases.items():
            if (distribution := variable.table.get(case, variable.otherwise)) is None:
                raise uncovered(name, variable.parents, case)
            drawn[name][rows] = distribution.draw(len(rows), random)
    return drawn
