"""A task as a linear classifier sees it. Learners that are not modelled are refused here, by name.

Claim: after any change that the bias allows, the scores of the model that scikit-learn returns are
those of some retraining that `LinearTask.model_of` describes.

The features stay those of the given table. If a refitted scaler multiplies a spread by s, that is
the same as multiplying the feature's penalty by s², and the intercept absorbs the new center. A
one-hot category that vanishes is a column of zeros, whose weight is 0.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from evenhand.ir.bias import Bias, Kind, Term
from evenhand.ir.certification import Task
from evenhand.ir.conditions import atoms
from evenhand.ir.schema import Column, Flags, Floats, Integers, is_numeric
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.pipelines import as_array, transformed, unwrap
from evenhand.readers.preprocessing.refitting import (
    Change,
    refit_changes,
    require_blind_to_labels,
    require_rows_apart,
)
from evenhand.support.errors import InputError, require_choice
from evenhand.verifiers.common.spreads import narrowest_range, scalers_among, spread_ratios
from evenhand.verifiers.common.targets import admitted_labels, admitted_range
from evenhand.verifiers.linear.problem import (
    EPSILON,
    Additions,
    Changes,
    PenalizedFit,
    Pool,
    StoppingRule,
)

MOST_VALUES, MOST_FEATURES, MOST_CLASSES = 50_000_000, 2000, 20
MODELLED_CHANGES = (Change.SCALE, Change.CATEGORIES)
_SHARED_OPTIONS = "fit_intercept max_iter random_state solver tol"
_OPTIONS = {
    RidgeClassifier: f"{_SHARED_OPTIONS} alpha copy_X",
    LogisticRegression: f"{_SHARED_OPTIONS} C n_jobs verbose warm_start",
}
_SOLVERS = {
    RidgeClassifier: ("auto", "cholesky", "svd", "sparse_cg"),
    LogisticRegression: ("lbfgs", "newton-cg", "newton-cholesky"),
}
_ALSO_L2 = {"penalty": ("l2",), "l1_ratio": (0, None)}
_STALL = 1e-6
"""A solver also stops once rounding hides its progress. For a mean loss of curvature L, that is at
a gradient near sqrt(128 eps L), a sixth of this times sqrt(L)."""
_SPARE_ITERATIONS = 1.5


@dataclass(frozen=True, eq=False)
class Rescaling:
    """(d,) each: a refit turns a feature x into (x - center) / ratio."""

    least: Floats
    most: Floats
    leverage: Floats
    """A bound on ratio + |center|, by which the solver's tolerance grows in the given units."""
    rounding: float = EPSILON


@dataclass(frozen=True, eq=False)
class LinearTask:
    task: Task
    estimator: Any
    """Fitted on the given table, as `steps` are."""
    steps: list[Any]
    lineage: Lineage
    design: Floats
    """(n, d), with a last column of ones if there is an intercept."""
    labels: Integers
    classes: list[Any]
    is_sparse: bool

    @classmethod
    def of(cls, task: Task, model: Any) -> "LinearTask":
        """`model` is the learner, fitted on the unchanged table."""
        steps, estimator = unwrap(model)
        lineage, count = Lineage(steps, task.features), len(estimator.classes_)
        require_blind_to_labels(lineage)
        most = MOST_CLASSES if type(estimator) is RidgeClassifier else 2
        if not 2 <= count <= most:
            raise InputError(
                f"label: {task.label!r} has {count:,} classes. {type(estimator).__name__} is "
                f"certified with at least 2 and at most {most}."
            )
        matrix, given = task.train[list(task.features)], task.train[task.label]
        if steps:  # A step's fit_transform, which the model saw, may round unlike its transform.
            matrix = clone(make_pipeline(*steps)).fit_transform(matrix.copy(), given)
        if matrix.shape[1] > MOST_FEATURES:
            raise InputError(
                f"The model gets {matrix.shape[1]:,} features, and the limit for linear models is "
                f"{MOST_FEATURES:,}. Leave out columns with very many categories."
            )
        if estimator.coef_.dtype != np.float64 or getattr(matrix, "dtype", None) == np.float32:
            _refuse("A fit in float32", "Make the features float64.")
        require_rows_apart(lineage, task.test[list(task.features)])
        labels = np.searchsorted(
            estimator.classes_, given.to_numpy().astype(estimator.classes_.dtype)
        )
        classes = given.iloc[np.unique(labels, return_index=True)[1]].tolist()
        design, is_sparse = _as_design(matrix, estimator), sparse.issparse(matrix)
        is_sparse |= isinstance(matrix, pd.DataFrame) and hasattr(matrix, "sparse")
        linear = cls(task, estimator, steps, lineage, design, labels, classes, is_sparse)
        linear.scalers  # noqa: B018  Refuses the steps whose refit is not modelled.
        return linear

    @property
    def is_logistic(self) -> bool:
        return type(self.estimator) is LogisticRegression

    @property
    def changes_rows(self) -> bool:
        return any(term.kind is not Kind.FLIP for term in self.task.bias.terms)

    def encode(self, table: pd.DataFrame) -> Floats:
        """(rows, d), like `design`."""
        rows = table[list(self.task.features)].copy()
        return _as_design(transformed(self.steps, rows), self.estimator)

    @cached_property
    def queries(self) -> Floats:
        return self.encode(self.task.test)

    @cached_property
    def scalers(self) -> dict[int, tuple[str, Any]]:
        if not self.changes_rows:
            return {}
        changes = refit_changes(self.lineage, self.task, MODELLED_CHANGES)
        scalers = scalers_among(changes, self.lineage, self.task)
        if scalers and not self.estimator.fit_intercept:
            _refuse(
                "A refitted scaler with fit_intercept=False", "Use flip alone, or an intercept."
            )
        return scalers

    def fit_of(self, pair: tuple[int, int]) -> PenalizedFit:
        """The fit whose score is positive where the second class of the pair beats the first."""
        first, second = (1.0 * (self.labels == each) for each in pair)
        targets = second if self.is_logistic else second - first
        flipped = (first if self.is_logistic else -targets)[:, None]
        if len(self.classes) > 2:
            flipped = np.tile([-1.0, 1.0], (len(targets), 1))
        strength = 1 / self.estimator.C if self.is_logistic else self.estimator.alpha
        penalty = np.full(self.design.shape[1], float(strength))
        penalty[-1] *= not self.estimator.fit_intercept
        return PenalizedFit(self.design, targets, flipped, penalty, self.is_logistic)

    def model_of(self, pair: tuple[int, int], bias: Bias) -> tuple[PenalizedFit, Changes] | None:
        """None if a scaler's refit cannot be bounded."""
        if (scales := self._rescaling(bias)) is None:
            return None
        fit = self.fit_of(pair)
        least, most = fit.penalty * scales.least**2, fit.penalty * scales.most**2
        rule = self._stopping_rule(bias, scales)
        changes = Changes(self.pools(bias), self.additions(pair, bias), most - least, rule)
        return replace(fit, penalty=least), changes

    def pools(self, bias: Bias) -> tuple[Pool, ...]:
        terms = (term for term in bias.terms if term.count and term.kind is not Kind.MISS)
        return tuple(
            Pool(term.kind, term.count, self._eligible[term.kind, repr(term.target)])
            for term in terms
        )

    def additions(self, pair: tuple[int, int], bias: Bias) -> tuple[Additions, ...]:
        found, classes = [], Column.of(self.task.train[self.task.label])
        for term in (term for term in bias.of_kind(Kind.MISS) if term.count):
            admitted = admitted_labels(term.target, self.task.label, classes)
            labels = classes.values[admitted].tolist()
            codes = [self.classes.index(each) for each in labels]
            if bias.count(Kind.FLIP):  # A flip may relabel an added row.
                codes = list(range(len(self.classes)))
            if targets := tuple({float(code == pair[1]) - (code == pair[0]) for code in codes}):
                found.append(Additions(term.count, self.extent[0], self.extent[1], targets))
        return tuple(found)

    @cached_property
    def extent(self) -> Floats:
        """(2, d): the least and the greatest value of each feature."""
        return np.array([self.design.min(axis=0), self.design.max(axis=0)])

    def may_vanish(self, code: int, bias: Bias) -> bool:
        """Whether a class may lose all its rows. Without an intercept, its score can hide that."""
        own = self.labels == code
        gone = sum(min(pool.count, int(pool.eligible[own].sum())) for pool in self.pools(bias))
        return bool(gone >= own.sum())

    @cached_property
    def converges(self) -> bool:
        """Whether the given fit met its tolerance, with iterations to spare for other tables."""
        estimator, nothing = self.estimator, Bias()
        if self.is_logistic and estimator.n_iter_.max() * _SPARE_ITERATIONS > estimator.max_iter:
            return False
        if not self.is_logistic and not self._is_iterative:
            return True
        weights = np.atleast_2d(estimator.coef_)
        if estimator.fit_intercept:
            weights = np.column_stack([weights, np.atleast_1d(estimator.intercept_)])
        own = weights[0] if len(weights) == 1 else (weights[1] - weights[0]) / 2
        rule = self._stopping_rule(nothing, Rescaling(*np.ones((3, len(own)))))
        beyond = np.maximum(np.abs(self.fit_of((0, 1)).gradient(own)) - rule.box, 0)
        return bool(np.linalg.norm(beyond) <= rule.ball + 1e-9)

    @cached_property
    def _eligible(self) -> dict[tuple[Kind, str], Flags]:
        terms = (term for term in self.task.bias.terms if term.kind is not Kind.MISS)
        return {(term.kind, repr(term.target)): self._may_meet(term) for term in terms}

    def _may_meet(self, term: Term) -> Flags:
        """The target of `fake` sees a row's label after the flips."""
        task, meets = self.task, term.target.holds(self.task.train)
        is_on_label = any(atom.column == task.label for atom in atoms(term.target))
        if term.kind is Kind.FAKE and is_on_label:
            for flip in task.bias.of_kind(Kind.FLIP):
                for label in self.classes:
                    relabelled = task.train.assign(**{task.label: label})
                    meets = meets | flip.target.holds(task.train) & term.target.holds(relabelled)
        return meets

    def _rescaling(self, bias: Bias) -> Rescaling | None:
        least, most, leverage = np.ones((3, self.design.shape[1]))
        moved, rounding = bias.count(Kind.MISS) + bias.count(Kind.FAKE), EPSILON
        kept = max(len(self.labels) - bias.count(Kind.FAKE), 1)
        for at, (name, scaler) in self.scalers.items() if moved else ():
            values = np.sort(self.task.train[name].to_numpy(dtype=float))
            if values[0] == values[-1]:  # It stays constant, and so does its scaler.
                continue
            low, high = spread_ratios(scaler, values, values[[0, -1]], bias)
            if not 0 < low <= high < math.inf:
                return None
            least[at], most[at] = low * (1 - 1e-7), high * (1 + 1e-7)
            span, size = np.ptp(self.extent[:, at]), np.abs(self.extent[:, at]).max()
            slope, reach = span / np.ptp(values), np.abs(values).max()
            ends = getattr(scaler, "feature_range", (0, 1))
            center = size + span * abs(ends[0]) / (ends[1] - ends[0])
            if type(scaler) is StandardScaler:
                center = span * min(moved / kept + 1e-7, 1)
            leverage[at] = most[at] + center
            if narrowest_range(values, bias) == 0:
                # A constant column gets the spread 1. Its weight is then held by the penalty alone.
                # The bound is generous, to hold for every kind of scaler.
                constant = reach * (not getattr(scaler, "with_mean", False)) + abs(ends[0]) + 1
                fallback = low**2 * constant * max(1 / (slope * (ends[1] - ends[0])), 1 / slope, 1)
                leverage[at] = max(leverage[at], fallback * max(ends[1] - ends[0], 1) ** 2 + center)
            rounding = max(rounding, EPSILON * slope * reach / span)
        return Rescaling(least, most, leverage, rounding)

    @cached_property
    def _is_iterative(self) -> bool:
        """Ridge solves a sparse matrix by conjugate gradients. Other rows may make one sparse."""
        if self.estimator.solver != "auto" or self.is_sparse or not self.changes_rows:
            return self.is_sparse or self.estimator.solver == "sparse_cg"
        row, lineage = self.task.train[list(self.task.features)][:1], self.lineage
        return any(each.step.sparse_threshold for each in lineage.selections) and any(
            sparse.issparse(each.step.transform(each.feed(row))) for each in lineage.visits
        )

    def _stopping_rule(self, bias: Bias, scales: Rescaling) -> StoppingRule:
        tol, rows = self.estimator.tol, len(self.labels)
        if self.is_logistic:  # Each entry of the mean gradient is within `tol`.
            squares = (self.design**2).mean(axis=0) / scales.least**2 + 1 / self.estimator.C / rows
            curvature = squares.sum() if self.estimator.solver == "lbfgs" else squares
            box = rows * np.maximum(tol, _STALL * np.sqrt(curvature / 4)) * scales.leverage
            return StoppingRule(box, rounding=scales.rounding)
        if not self._is_iterative:
            return StoppingRule(rounding=scales.rounding)
        # The residual's norm is within `tol` times that of the right-hand side, design.T @ targets.
        has_intercept = self.estimator.fit_intercept
        sizes = np.ptp(self.extent, axis=0) if has_intercept else np.abs(self.extent).max(axis=0)
        signs = 2.0 * (self.labels == np.arange(len(self.classes))[:, None]) - 1
        signs -= signs.mean(axis=1, keepdims=True) * has_intercept
        sides = np.abs(signs @ self.design) + 2 * bias.count() * sizes
        if len(sizes) > rows - bias.count(Kind.FAKE):  # It then solves for one weight a row.
            sides = (rows + bias.count(Kind.MISS)) * sizes[None]
        ball = tol * np.linalg.norm(sides / scales.least, axis=1).max() * scales.most.max()
        return StoppingRule(ball=float(ball), rounding=scales.rounding)


def _as_design(matrix: Any, estimator: Any) -> Floats:
    if math.prod(matrix.shape) > MOST_VALUES:
        raise InputError(
            f"The model gets {matrix.shape[0]:,} rows of {matrix.shape[1]:,} features, and the "
            f"limit for linear models is {MOST_VALUES:,} values."
        )
    ones = np.ones((matrix.shape[0], int(estimator.fit_intercept)))
    return np.hstack([as_array(matrix).astype(float), ones])


def require_modelled_linear(task: Task) -> None:
    estimator = unwrap(task.learner)[1]
    if (kind := type(estimator)) not in _OPTIONS:
        _refuse(kind.__name__, "Pass a LogisticRegression or a RidgeClassifier with fixed options.")
    for name, default in kind().get_params().items():
        value, allowed = getattr(estimator, name), (default, *_ALSO_L2.get(name, ()))
        if name not in _OPTIONS[kind].split() and not (np.ndim(value) == 0 and value in allowed):
            advice = "Use the L2 penalty." if name in _ALSO_L2 else f"Leave it at {default!r}."
            _refuse(f"The option {name}={value!r}", advice)
    require_choice("solver", estimator.solver, _SOLVERS[kind])
    name = "C" if kind is LogisticRegression else "alpha"
    if not (np.ndim(strength := getattr(estimator, name)) == 0 and 0 < strength < np.inf):
        _refuse(f"The option {name}={strength!r}", "Give one finite number above 0.")
    if kind is RidgeClassifier and estimator.max_iter is not None:
        _refuse(f"The option max_iter={estimator.max_iter!r}", "Leave it at None.")
    kinds = (Kind.FLIP, Kind.FAKE, *[Kind.MISS] * (kind is RidgeClassifier))
    for term in task.bias.terms:
        if term.kind not in kinds:
            advice = f"Use {', '.join(kinds)}, or wrap it in evenhand.PartitionEnsemble or BagFlip."
            _refuse(f"With {kind.__name__}, the bias {term.kind.value}", advice)
        for atom in atoms(term.target) if term.kind is Kind.MISS else ():
            low, high = admitted_range(term.target, atom.column)
            cells = task.train[atom.column]
            if is_numeric(cells) and (low > cells.max() or high < cells.min()):
                _refuse(
                    f"A missing row outside the range of {atom.column!r}", "Widen its condition."
                )
    if task.tolerance:
        _refuse("The option tolerance", "It applies to nearest neighbors.")


def _refuse(subject: str, advice: str) -> NoReturn:
    raise InputError(f"{subject} is not modelled for linear models. {advice}")
