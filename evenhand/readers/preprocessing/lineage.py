"""The one walk through fitted steps: which steps there are, and where each feature comes from."""

from collections import UserList
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from evenhand.ir.expressions import Expression, Operand, inputs_of
from evenhand.readers.preprocessing.mixing import LinearMap, linear_map, products, values_under
from evenhand.readers.preprocessing.pipelines import NotCompilable, copied, transformed
from evenhand.readers.preprocessing.tracing import trace
from evenhand.readers.preprocessing.traits import (
    STEPS,
    WEIGHT,
    Traits,
    Values,
    traits_of,
    unlisted_option,
)

Feed = Callable[[pd.DataFrame], Any]
"""From a table of the user's columns to what a step gets of it."""


@dataclass(frozen=True, eq=False)
class Visit:
    """One step, at its place in the Pipeline."""

    step: Any
    traits: Traits
    inputs: Sequence["Feature"] = field(repr=False)
    """Empty once the lineage is lost."""
    feed: Feed
    is_frozen: bool

    @property
    def name(self) -> str:
        return type(self.step).__name__


@dataclass(frozen=True)
class Stage:
    """A feature's passage through one step."""

    visit: Visit
    position: int
    """Among the step's inputs."""
    is_flag: bool = False
    """Whether it comes out as a flag for its gaps."""

    @property
    def traits(self) -> Traits:
        return self.visit.traits


@dataclass(frozen=True, eq=False)
class Origin:
    """The step that made a feature out of others."""

    visit: Visit
    output: int
    formula: Expression | LinearMap
    """In terms of the positions of the step's inputs."""


@dataclass(frozen=True)
class Feature:
    sources: frozenset[str]
    """The user's columns that it depends on."""
    stages: tuple[Stage, ...] = ()
    origin: Origin | None = None
    """Only in a `TracedLineage`, for a projection or several columns. The stages come after it."""

    @property
    def is_projected(self) -> bool:
        return self.origin is not None and isinstance(self.origin.formula, LinearMap)

    @property
    def acting(self) -> list[Stage]:
        """The stages that may change a number."""
        return [s for s in self.stages if s.traits.values not in (Values.KEPT, Values.FILLED)]

    @property
    def is_monotone(self) -> bool:
        """Whether it follows its column's order, or the reverse, where no stage makes a gap."""
        return all(stage.traits.values is Values.MONOTONE for stage in self.acting)

    def hides_gaps_of(self, makers: Sequence[Stage]) -> bool:
        """Whether one of these stages makes gaps that a later stage fills or flags."""
        making = [stage for stage in makers if stage.traits.defined_from is not None]
        later = dropwhile(lambda stage: stage not in making, self.stages)
        return any(stage.traits.values is Values.FILLED for stage in later)


class Lineage:
    """What the fitted `steps` make of the `columns`."""

    def __init__(self, steps: Sequence[Any], columns: Sequence[str]) -> None:
        self.visits: list[Visit] = []
        """The transformers that do the work, in order."""
        self.selections: list[Visit] = []
        """The ColumnTransformers."""
        self.lost: str | None = None
        """Why the features cannot be followed to the end, if they cannot."""
        inputs = [Feature(frozenset([name])) for name in columns]
        self.features = self._chain(steps, inputs, copied, is_frozen=False)
        """The last step's outputs. They mean nothing if the lineage is lost."""

    def sources(self) -> list[str]:
        """The one column behind each feature. Raises NotCompilable if a step may mix columns."""
        for visit in self.visits:
            if visit.traits.outputs is None:
                raise NotCompilable(f"the step {visit.name} may mix columns")
        if self.lost:
            raise NotCompilable(self.lost)
        return [name for feature in self.features for name in feature.sources]

    def _chain(
        self, steps: Sequence[Any], inputs: list[Feature], feed: Feed, is_frozen: bool
    ) -> list[Feature]:
        for step in steps:
            inputs = self._walk(step, inputs, feed, is_frozen)
            feed = _through(feed, step)
        return inputs

    def _walk(self, step: Any, inputs: list[Feature], feed: Feed, is_frozen: bool) -> list[Feature]:
        if isinstance(step, str | None):
            return [] if step == "drop" else inputs
        kind = None if unlisted_option(step) else type(step)
        if kind is FrozenEstimator:
            return self._walk(step.estimator, inputs, feed, is_frozen=True)
        if kind is Pipeline:
            return self._chain([inner for _, inner in step.steps], inputs, feed, is_frozen)
        inputs = [] if self.lost else inputs
        if kind in (FeatureUnion, ColumnTransformer):
            return self._branches(Visit(step, WEIGHT, inputs, feed, is_frozen))
        self.visits.append(visit := Visit(step, traits_of(step), inputs, feed, is_frozen))
        if not inputs:
            return []
        if visit.traits.outputs is None:
            return self._mixed(visit)
        kept = [_passed(visit, at) for at in visit.traits.outputs(step, len(inputs))]
        return kept + [_passed(visit, at, is_flag=True) for at in visit.traits.flags(step)]

    def _mixed(self, visit: Visit) -> list[Feature]:
        if not visit.traits.row_by_row:
            self.lost = f"the step {visit.name} may mix columns"
            return []
        passed = [_passed(visit, at) for at in range(len(visit.inputs))]
        sources = frozenset(name for feature in passed for name in feature.sources)
        stages = tuple(dict.fromkeys(stage for feature in passed for stage in feature.stages))
        return [Feature(sources, stages)] * len(visit.step.get_feature_names_out())

    def _branches(self, visit: Visit) -> list[Feature]:
        step, first = visit.step, len(self.visits)
        branches: list[tuple[str, Any, list[int] | None]]
        if type(step) is FeatureUnion:
            branches = [(name, part, None) for name, part in step.transformer_list]
        else:
            self.selections.append(visit)
            branches = [(name, part, _selected(step, s)) for name, part, s in step.transformers_]
        outputs: list[Feature] = []
        taken: list[int] = []
        for name, part, positions in branches:
            if positions == []:
                continue
            own = range(len(visit.inputs)) if positions is None else positions
            inputs = [visit.inputs[at] for at in own] if visit.inputs else []
            feed = visit.feed if positions is None else _picking(visit.feed, positions)
            features = self._walk(part, inputs, feed, visit.is_frozen)
            if name in (step.transformer_weights or {}):
                weighted = replace(visit, inputs=features)
                features = [_passed(weighted, at) for at in range(len(features))]
            outputs += features
            taken += own
        if len(set(taken)) < len(taken):
            self._share_inputs(step, self.visits[first:])
        return outputs

    def _share_inputs(self, container: Any, visits: Sequence[Visit]) -> None:
        if in_place := [each for each in visits if not getattr(each.step, "copy", True)]:
            self.lost = f"{in_place[0].name} with copy=False overwrites another branch's columns"


class TracedLineage(Lineage):
    """Also follows linear maps, products and traced functions.

    It describes the steps as they are fitted, so nothing that reasons about refitting may use it.
    """

    def __init__(
        self, steps: Sequence[Any], columns: Sequence[str], ranging: Collection[str] = ()
    ) -> None:
        """What is computed from a `ranging` column gets an origin, even if from it alone."""
        self._ranging = set(ranging)
        self.formulas: dict[Visit, Sequence[Expression]] = {}
        """For each step that computes its outputs by expressions."""
        self._writers: set[Visit] = set()
        super().__init__(steps, columns)

    def sources(self) -> list[str]:
        for feature in self.outputs():
            if feature.origin is not None:
                raise NotCompilable(
                    f"the step {feature.origin.visit.name} mixes columns, which this model's "
                    "reader does not follow"
                )
        return [name for feature in self.features for name in feature.sources]

    def outputs(self) -> list[Feature]:
        """The features. Raises NotCompilable if they cannot be followed."""
        if self.lost:
            raise NotCompilable(self.lost)
        return self.features

    def unprojected(self) -> list[Feature]:
        """The features, with a linear map's inputs in place of its outputs."""

        def inputs(features: Sequence[Feature]) -> list[Feature]:
            maps = {each.origin.visit: 0 for each in features if each.origin and each.is_projected}
            own = [each for each in features if not each.is_projected]
            return own + [each for visit in maps for each in inputs(visit.inputs)]

        return inputs(self.outputs())

    def _mixed(self, visit: Visit) -> list[Feature]:
        try:
            if (matrix := linear_map(visit.step)) is not None:
                sources = frozenset(name for each in visit.inputs for name in each.sources)
                outputs = range(matrix.weights.shape[1])
                return [Feature(sources, (), Origin(visit, at, matrix)) for at in outputs]
            self.formulas[visit] = self._formulas(visit)
        except NotCompilable as obstacle:
            self.lost = f"the step {visit.name} may mix columns{str(obstacle) and ': '}{obstacle}"
            return []
        return [
            _computed(visit, at, each, self._ranging)
            for at, each in enumerate(self.formulas[visit])
        ]

    def _formulas(self, visit: Visit) -> Sequence[Expression]:
        if visit.traits is STEPS["PolynomialFeatures"]:
            return products(visit.step)
        if visit.traits.options != STEPS["FunctionTransformer"].options:
            raise NotCompilable
        formulas, writes = trace(visit.step, len(visit.inputs))
        if writes:
            self._writers.add(visit)
        return formulas

    def _share_inputs(self, container: Any, visits: Sequence[Visit]) -> None:
        super()._share_inputs(container, visits)
        if type(container) is FeatureUnion and self._writers.intersection(visits):
            self.lost = "a function writes into a frame that another branch reads; copy it first"


def _computed(visit: Visit, output: int, formula: Expression, ranging: set[str]) -> Feature:
    used = inputs_of(formula) or [0]
    first: Feature = visit.inputs[used[0]]
    if isinstance(formula, Operand):
        return first
    sources = frozenset(name for at in used for name in visit.inputs[at].sources)
    if len(sources) > 1 or sources & ranging or any(visit.inputs[at].origin for at in used):
        return Feature(sources, (), Origin(visit, output, formula))
    values, defined_from = values_under(formula)
    traits = replace(visit.traits, values=values, defined_from=defined_from)
    return Feature(sources, (*first.stages, Stage(replace(visit, traits=traits), used[0])))


def feature_sources(steps: Sequence[Any], columns: Sequence[str]) -> list[str]:
    """For each feature that the fitted steps put out, the one column that it depends on."""
    return TracedLineage(steps, columns).sources()


def steps_by_column(
    steps: Sequence[Any], columns: Sequence[str]
) -> dict[str, list[tuple[Any, int]]]:
    """For each column, the fitted transformers that it passes through, and its position in each.

    A list ends where the column is mixed with others, or goes through a function's arithmetic.
    """
    passed: dict[str, list[tuple[Any, int]]] = {}
    lineage = TracedLineage(steps, columns)
    for visit in lineage.visits:
        for position, feature in enumerate(visit.inputs):
            is_computed = any(stage.traits.outputs is None for stage in feature.stages)
            is_kept = Operand(position) in lineage.formulas.get(visit, ())
            if not (feature.origin or is_computed or is_kept):
                passed.setdefault(min(feature.sources), []).append((visit.step, position))
    return passed


def _passed(visit: Visit, position: int, is_flag: bool = False) -> Feature:
    feature = visit.inputs[position]
    return replace(feature, stages=(*feature.stages, Stage(visit, int(position), is_flag)))


def _through(feed: Feed, step: Any) -> Feed:
    return lambda table: transformed([step], feed(table))


def _picking(feed: Feed, positions: list[int]) -> Feed:
    return lambda table: _safe_indexing(feed(table), positions, axis=1)


def _selected(transformer: ColumnTransformer, selection: Any) -> list[int]:
    """The positions of the input columns that one part of a ColumnTransformer takes."""
    names = getattr(transformer, "feature_names_in_", None)
    positions = pd.Series(np.arange(transformer.n_features_in_), index=names)
    if isinstance(selection, UserList):  # scikit-learn 1.6's remainder, which warns when read.
        selection = selection.data
    if isinstance(selection, slice):
        keys = [selection.start, selection.stop]
    else:
        selection = keys = np.atleast_1d(selection).tolist()
    by_name = any(isinstance(key, str) for key in keys)
    return list((positions.loc if by_name else positions.iloc)[selection])
