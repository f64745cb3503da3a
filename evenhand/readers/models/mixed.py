"""The features of a Pipeline that mixes columns: by linear maps, products or traced functions.

What depends on one column is still tabulated by running the real steps. Linear maps are kept as one
matrix over what enters them, and any other feature of several columns as an expression.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from evenhand.ir.expressions import (
    EXACT_INTEGERS,
    RISING,
    Applied,
    Expression,
    Operand,
    applied,
    evaluate,
    inputs_of,
    substituted,
)
from evenhand.ir.schema import Column, Floats
from evenhand.readers.estimators.features import Features, precision_of, rows_of, tabulate_outputs
from evenhand.readers.models.joint import Joint, Leaf
from evenhand.readers.models.partitions import parted_among
from evenhand.readers.preprocessing.lineage import Feature, TracedLineage, Visit
from evenhand.readers.preprocessing.mixing import LinearMap, scaling, through
from evenhand.readers.preprocessing.pipelines import (
    NotCompilable,
    as_array,
    copied,
    is_polars,
    transformed,
)
from evenhand.readers.preprocessing.traits import Values

_ROWS_CHECKED = 256
_MOST_JOINTS = 500
_JOINT = "\x1fjoint feature {}"

_Place = tuple[Visit | None, int]
"""A step, or None for the estimator, and a position among its inputs."""


@dataclass(frozen=True, eq=False)
class MixedFeatures(Features):
    """Each joint stands among the sources as a column, whose values are its points."""

    joints: Mapping[str, Joint] = field(default_factory=dict)
    columns: Mapping[str, Column] = field(default_factory=dict)
    projection: LinearMap | None = None
    """From these features to those that the estimator gets."""


class Mixer:
    """Reads the features of the fitted `steps`, on the values of the `columns`."""

    def __init__(
        self,
        steps: Sequence[Any],
        fitted_on: Sequence[str],
        columns: Mapping[str, Column],
        as_input: Callable[[pd.DataFrame], Any],
    ) -> None:
        self.steps, self.fitted_on, self.columns, self.as_input = (
            steps,
            fitted_on,
            columns,
            as_input,
        )
        self.parted = parted_among(columns)
        self.lineage = TracedLineage(steps, fitted_on, self.parted)
        self.is_mixed = any(each.origin for each in self.lineage.outputs())
        self._leaves: dict[Leaf, Floats] = {}
        self._fed: dict[Visit, Any] = {}

    def check(self) -> None:
        """Raises NotCompilable unless each traced step does on some rows what its formulas say."""
        for visit, formulas in self.lineage.formulas.items():
            spread = np.linspace(0, 1, _ROWS_CHECKED)
            codes = {name: (spread * (len(c) - 1)).astype(int) for name, c in self.columns.items()}
            codes = {name: np.roll(own, 37 * at) for at, (name, own) in enumerate(codes.items())}
            # Under this index, a function that loses it would pair the wrong rows.
            rows = self.as_input(rows_of(self.columns, codes).iloc[::-1])
            given, made = visit.feed(rows), visit.step.transform(visit.feed(rows))
            if is_polars(given) and hasattr(visit.step, "func"):  # Its nulls are not NaN.
                raise NotCompilable("a function is followed only on pandas frames and arrays")
            if np.shape(made) != (_ROWS_CHECKED, len(formulas)) or not all(
                _agrees(formula, given, _column(made, at)) for at, formula in enumerate(formulas)
            ):
                raise NotCompilable(f"the step {visit.name} does otherwise on rows than traced")

    def features(self, intake: Callable[[Any], Any], for_trees: bool) -> MixedFeatures:
        """Joints get points only `for_trees`."""
        outputs = self.lineage.outputs()
        places: list[_Place] = [(None, at) for at in range(len(outputs))]
        projection = None
        if any(each.is_projected for each in outputs):
            if for_trees:
                raise NotCompilable(
                    "a linear map is followed only into a linear model or a network"
                )
            places = self._entries(None)
            projection = self._projection(None, {place: at for at, place in enumerate(places)})
        own = [self._inputs(visit)[at] for visit, at in places]
        if sum(each.origin is not None for each in own) > _MOST_JOINTS:
            raise NotCompilable(f"it has over {_MOST_JOINTS} features of several columns")
        joints = {
            _JOINT.format(at): self._joint(each, place)
            for at, (each, place) in enumerate(zip(own, places, strict=True))
            if each.origin
        }
        sources = [
            _JOINT.format(at) if each.origin else min(each.sources) for at, each in enumerate(own)
        ]

        def run(rows: pd.DataFrame) -> Any:
            rows = self.as_input(rows)
            if projection is None:
                return intake(transformed(self.steps, rows))
            fed = {
                v: v.feed(rows) if v else transformed(self.steps, copied(rows))
                for v, _ in dict(places).items()
            }
            return np.column_stack([_numbers(_column(fed[visit], at)) for visit, at in places])

        plain = tabulate_outputs(sources, self.columns, run)
        tables, precision = dict(plain.tables), plain.precision
        if for_trees:
            joints = {name: joint.on_own_values() for name, joint in joints.items()}
            tables |= {name: sparse.csc_array(j.points[:, None]) for name, j in joints.items()}
        if projection is not None:
            precision = max(precision_of(projection.dtype), self._least_precision())
        return MixedFeatures(
            sources,
            plain.positions,
            tables,
            precision,
            plain.is_sparse,
            joints,
            self.columns,
            projection,
        )

    def _inputs(self, visit: Visit | None) -> Sequence[Feature]:
        return self.lineage.outputs() if visit is None else visit.inputs

    def _least_precision(self) -> float:
        """Of anything that a step or the estimator is given."""
        first = {name: np.zeros(1, dtype=np.int64) for name in self.columns}
        rows = self.as_input(rows_of(self.columns, first))
        fed = [transformed(self.steps, copied(rows)), *(v.feed(rows) for v in self.lineage.visits)]
        fed = [each.to_pandas() if is_polars(each) else each for each in fed]
        kinds = (
            each.select_dtypes("number").dtypes if isinstance(each, pd.DataFrame) else [each.dtype]
            for each in fed
        )
        return precision_of(*(kind for own in kinds for kind in own))

    def _entries(self, visit: Visit | None) -> list[_Place]:
        """The places of the features that enter the linear maps before a step, or pass them by."""
        inputs = self._inputs(visit)
        maps = {each.origin.visit: 0 for each in inputs if each.origin and each.is_projected}
        own: list[_Place] = [(visit, at) for at, each in enumerate(inputs) if not each.is_projected]
        return list(dict.fromkeys(own + [place for each in maps for place in self._entries(each)]))

    def _projection(self, visit: Visit | None, rows: Mapping[_Place, int]) -> LinearMap:
        """From the `rows` to the inputs of a step."""
        inputs, terms, dtypes = self._inputs(visit), 0, [np.float64]
        weights, magnitudes = np.zeros((2, len(rows) + 1, len(inputs)))
        maps: dict[Visit, LinearMap] = {}
        for at, feature in enumerate(inputs):
            if (origin := feature.origin) is None or not isinstance(origin.formula, LinearMap):
                weights[rows[visit, at], at] = magnitudes[rows[visit, at], at] = 1
                continue
            if origin.visit not in maps:
                maps[origin.visit] = self._projection(origin.visit, rows).then(origin.formula)
            whole = maps[origin.visit]
            weights[:, at], magnitudes[:, at] = (
                e[:, origin.output] for e in (whole.weights, whole.magnitudes)
            )
            for stage in feature.stages:
                operations = scaling(stage.visit.step, stage.position)
                if operations is None and stage.traits.values is not Values.KEPT:
                    raise NotCompilable(
                        f"{stage.visit.name} follows {origin.visit.name}, after which only "
                        "scalers, selectors and linear maps are followed"
                    )
                for name, constant in operations or ():
                    part = slice(-1 if name in ("add", "subtract") else 0, None)
                    weights[part, at] = getattr(np, name)(weights[part, at], constant)
                    grow = getattr(np, name.replace("subtract", "add"))
                    magnitudes[part, at] = grow(magnitudes[part, at], abs(constant))
            terms = max(terms, whole.terms + 6 * len(feature.stages))
            dtypes.append(whole.dtype)
        return LinearMap(weights, magnitudes, terms, max(dtypes, key=precision_of))

    def _joint(self, feature: Feature, place: _Place) -> Joint:
        number = self._expression(feature, place)
        if not inputs_of(number):
            name = min(feature.sources)
            number = self._leaf(name, np.full(len(self.columns[name]), evaluate(number, {})))
        return Joint.of(number, self._leaves)

    def _expression(self, feature: Feature, place: _Place) -> Expression:
        """In terms of leaves, each of which is as much as depends on one column."""
        if (origin := feature.origin) is None:
            visit, at = place
            assert visit is not None
            return self._leaf(name := min(feature.sources), self._values(visit, at, name))
        if isinstance(origin.formula, LinearMap):
            raise NotCompilable(f"it computes with the outputs of {origin.visit.name}")
        made = origin.visit
        number = substituted(
            origin.formula, lambda at: self._expression(made.inputs[at], (made, at))
        )
        for stage in feature.stages:
            if stage.traits.values is not Values.KEPT:
                after = through(stage.visit.step, stage.position, stage.is_flag, number)
                if after is None:
                    raise NotCompilable(
                        f"{stage.visit.name} follows a feature of several columns, after which "
                        "only scalers, imputers, selectors, logarithms and roots are followed"
                    )
                number = after
        return self._folded(number)

    def _folded(self, number: Expression) -> Expression:
        """Arithmetic on one column is done value by value, which is tighter than on ranges."""
        if not isinstance(number, Applied):
            return number
        number = applied(number.name, *map(self._folded, number.operands))
        names = {name for name, _ in inputs_of(number)}
        is_direct = not any(isinstance(each, Applied) for each in number.operands)
        if len(names) != 1 or not is_direct or not names.isdisjoint(self.parted):
            return number
        if number.name in (*RISING, "rounded"):  # Their enclosures allow for other roundings.
            return number
        leaf = self._leaf(names.pop(), evaluate(number, self._leaves))
        return applied("rounded", leaf) if number.name == "power" else leaf

    def _leaf(self, name: str, values: Floats) -> Expression:
        if (np.abs(values[np.isfinite(values)]) >= EXACT_INTEGERS).any():
            raise NotCompilable(f"it computes very large numbers from the column {name!r}")
        self._leaves[key := (name, len(self._leaves))] = values
        # A bare operand's zero is taken to be positive, when something is divided by it.
        is_signed = np.signbit(values[values == 0]).any()
        return applied("positive", Operand(key)) if is_signed else Operand(key)

    def _values(self, visit: Visit, at: int, name: str) -> Floats:
        """One input of a step, at each value of its column."""
        if visit not in self._fed:
            numbers = np.arange(max(map(len, self.columns.values())))
            codes = {name: numbers % len(column) for name, column in self.columns.items()}
            self._fed[visit] = visit.feed(self.as_input(rows_of(self.columns, codes)))
        cells = _column(self._fed[visit], at)[: len(self.columns[name])]
        if cells.dtype not in (np.float64, np.int64):
            raise NotCompilable(
                f"it combines the column {name!r} with another as {cells.dtype}, and only float64 "
                "and int64 are followed"
            )
        return _numbers(cells)


def _column(matrix: Any, at: int) -> pd.Series:
    if is_polars(matrix):
        return pd.Series(matrix[:, at].to_numpy())
    if isinstance(matrix, pd.DataFrame):
        return matrix.iloc[:, at]
    if sparse.issparse(matrix):
        return pd.Series(as_array(sparse.csc_array(matrix)[:, [at]])[:, 0])
    return pd.Series(np.asarray(matrix)[:, at])


def _numbers(cells: pd.Series) -> Floats:
    return np.asarray(cells.to_numpy(dtype=float, na_value=np.nan))


def _agrees(formula: Expression, given: Any, made: pd.Series) -> bool:
    if isinstance(formula, Operand):
        own, other = (
            np.asarray(e, dtype=object) for e in (_column(given, inputs_of(formula)[0]), made)
        )
        gaps = pd.isna(own)
        return bool((gaps == pd.isna(other)).all() and (own[~gaps] == other[~gaps]).all())
    found = evaluate(formula, {at: _numbers(_column(given, at)) for at in inputs_of(formula)})
    return bool(np.allclose(_numbers(made), found, 1e-5, 1e-6, equal_nan=True))
