"""What fitted steps compute, for features that cannot be tabulated on the values of one column."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from evenhand.ir.expressions import RISING, Applied, Expression, Operand, applied, inputs_of
from evenhand.ir.schema import Floats
from evenhand.readers.preprocessing.pipelines import NotCompilable, as_array
from evenhand.readers.preprocessing.traits import INCREASING, Values, listed_name

_MOST_PRODUCTS = 2_000
_CENTERED = ("PCA", "IncrementalPCA")
_UNCENTERED = ("TruncatedSVD", "GaussianRandomProjection", "SparseRandomProjection")


@dataclass(frozen=True, eq=False)
class LinearMap:
    """An affine map (inputs, outputs), with the offsets as the last row."""

    weights: Floats
    magnitudes: Floats
    """What the model's arithmetic adds up for each weight, signs aside."""
    terms: int = 0
    """Its roundings, other than those of one sum over the inputs."""
    dtype: Any = np.float64
    """The least precise type among its parameters."""

    @classmethod
    def of(cls, matrix: Any, offsets: Any, terms: int = 0) -> "LinearMap":
        weights = np.vstack([matrix, np.broadcast_to(offsets, matrix.shape[1])]).astype(float)
        return cls(weights, np.abs(weights), terms)

    @classmethod
    def scaling(cls, factors: Any, offsets: Any = 0.0) -> "LinearMap":
        return cls.of(np.diag(factors), offsets, terms=2)

    def then(self, other: "LinearMap") -> "LinearMap":
        """Both maps as one. Twice the second's roundings cover those of this product too."""
        last = np.eye(1, len(self.weights), len(self.weights) - 1)[0]
        longest = int(np.count_nonzero(other.magnitudes, axis=0).max())
        return LinearMap(
            np.column_stack([self.weights, last]) @ other.weights,
            np.column_stack([self.magnitudes, last]) @ other.magnitudes,
            self.terms + 2 * (other.terms + longest + 1),
            min(self.dtype, other.dtype, key=lambda kind: np.dtype(kind).itemsize),
        )


def linear_map(step: Any) -> LinearMap | None:
    """None for a step of another kind."""
    if (name := listed_name(step)) not in (*_CENTERED, *_UNCENTERED, "FastICA"):
        return None
    matrix = as_array(step.components_).T
    is_centered = name in _CENTERED or (name == "FastICA" and step.whiten)
    mean = step.mean_.astype(float) if is_centered else np.zeros(len(matrix))
    weights = matrix.astype(float)
    if name in _CENTERED and step.whiten:
        spread = np.sqrt(step.explained_variance_)
        weights = weights / np.maximum(spread, np.finfo(spread.dtype).eps)
    return LinearMap(
        np.vstack([weights, -mean @ weights]),
        np.vstack([np.abs(weights), np.abs(mean) @ np.abs(weights)]),
        6,
        matrix.dtype,
    )


def products(step: Any) -> list[Expression]:
    """The outputs of a PolynomialFeatures. It may multiply three or more in another order."""
    if step.n_output_features_ > _MOST_PRODUCTS:
        raise NotCompilable(f"it makes over {_MOST_PRODUCTS:,} products")

    def product(powers: Any) -> Expression:
        factors: list[Expression] = [
            Operand(int(at)) for at in np.repeat(range(len(powers)), powers)
        ]
        whole = reduce(lambda left, right: applied("multiply", left, right), factors or [1.0])
        return applied("rounded", whole) if len(factors) > 2 else whole

    return list(map(product, step.powers_))


def scaling(step: Any, at: int) -> list[tuple[str, float]] | None:
    """A scaler's operations on one input, each with its constant. None for another step."""
    match listed_name(step):
        case "StandardScaler":
            own = {"subtract": step.mean_ if step.with_mean else None, "divide": step.scale_}
        case "RobustScaler":
            own = {"subtract": step.center_, "divide": step.scale_}
        case "MaxAbsScaler":
            own = {"divide": step.scale_}
        case "MinMaxScaler":
            own = {"multiply": step.scale_, "add": step.min_}
        case _:
            return None
    if getattr(step, "clip", False):
        return None
    return [(name, float(each[at])) for name, each in own.items() if each is not None]


def through(step: Any, at: int, is_flag: bool, number: Expression) -> Expression | None:
    """What a step makes of one input. None unless it is a scaler, an imputer or a listed ufunc."""
    if (operations := scaling(step, at)) is not None:
        for name, constant in operations:
            number = applied(name, number, constant)
        return applied("rounded", number)  # A sparse matrix is multiplied by the reciprocal.
    name = listed_name(step)
    if name == "FunctionTransformer" and step.func in INCREASING:
        return applied(step.func.__name__, number)
    if name in ("SimpleImputer", "MissingIndicator") and step.missing_values is np.nan:
        if is_flag:
            return applied("isnan", number)
        # It casts its fillers to the type of what it was fitted on.
        if getattr(step, "_fit_dtype", None) == np.float64:
            return applied("fill", number, float(step.statistics_[at]))
    return None


def values_under(formula: Expression) -> tuple[Values, float | None]:
    """What a function of one input does to a number, and below which it makes a gap."""
    names = []
    while isinstance(formula, Applied):
        varying = [each for each in formula.operands if inputs_of(each)]
        constants = [each for each in formula.operands if not inputs_of(each)]
        is_ordered = len(varying) == 1 and (
            formula.name != "divide" or formula.operands[1] in constants
        )
        if not is_ordered or not all(isinstance(c, float) and np.isfinite(c) for c in constants):
            return Values.ANY, None
        if formula.name in ("multiply", "divide") and 0.0 in constants:
            return Values.ANY, None
        names.append(formula.name)
        formula = varying[0]
    is_float, start = False, None
    for depth, name in enumerate(reversed(names)):
        if RISING.get(name, -np.inf) > -np.inf:
            if depth:
                return Values.ANY, None
            start = RISING[name]
        # Whole numbers of a small type may wrap around.
        wraps = name in ("add", "subtract", "multiply", "negative")
        if not (is_float if wraps else name in (*RISING, "divide", "minimum", "maximum")):
            return Values.ANY, None
        is_float |= name not in ("floor", "ceil", "minimum", "maximum")
    return Values.MONOTONE, start
