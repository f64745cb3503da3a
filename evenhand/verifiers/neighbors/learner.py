"""The parts of a nearest-neighbor learner. What the proofs do not model is refused here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from evenhand.ir.bias import Kind
from evenhand.ir.certification import Task
from evenhand.readers.preprocessing.lineage import Lineage
from evenhand.readers.preprocessing.pipelines import unwrap
from evenhand.readers.preprocessing.refitting import (
    require_blind_to_labels,
    require_plain_pipeline,
    require_rows_apart,
)
from evenhand.support.errors import InputError, first_line, listing, require_choice, require_count

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1}


@dataclass(frozen=True, eq=False)
class KNNLearner:
    outer_steps: list[Any]
    """Transformers that are fitted once, on the whole table."""
    inner_steps: list[Any]
    """Transformers inside the search, which are fitted again in every fold."""
    classifier: Any
    power: int
    """1 for Manhattan distance, 2 for Euclidean."""
    ks: tuple[int, ...]
    """The candidates for K, in the order in which the search tries them."""
    search: Any = None
    """The GridSearchCV, if it has more than one K to choose from."""

    @property
    def steps(self) -> list[Any]:
        return self.outer_steps + self.inner_steps

    def voter(self, k: int) -> Any:
        return clone(self.classifier).set_params(n_neighbors=k)

    def learner(self, k: int) -> Any:
        """What is fitted on the whole table once K is settled."""
        return chain([*self.steps, self.voter(k)]) if self.steps else self.voter(k)


def chain(steps: Sequence[Any]) -> Any:
    """The steps as a pipeline that copies its input, since `copy=False` would overwrite it."""
    return make_pipeline(FunctionTransformer(_copied), *steps)


def _copied(table: Any) -> Any:
    return table.copy()


def require_modelled_steps(task: Task, model: Any) -> None:
    """`model` is a fitted `KNNLearner.learner`. No step may read the labels or other test rows."""
    lineage = Lineage(unwrap(model)[0][1:], task.features)
    require_blind_to_labels(lineage)
    for visit in lineage.visits:
        if not (visit.traits.row_by_row or visit.is_frozen):
            raise InputError(
                f"The step {visit.name} is not modelled, since it may depend on other test rows. "
                "If it is fitted elsewhere, wrap it in sklearn.frozen.FrozenEstimator."
            )
    require_rows_apart(lineage, task.test[list(task.features)])


def read_recipe(task: Task) -> KNNLearner:
    outer_steps, final = unwrap(task.learner)
    search = final if hasattr(final, "param_grid") else None
    candidates = [unwrap(each) for each in (_candidates(search) if search else [final])]
    inner_steps, classifier = candidates[0]
    power = _power(classifier)
    ks = tuple(dict.fromkeys(candidate.n_neighbors for _, candidate in candidates))
    for k in ks:
        require_count("n_neighbors", k, least=1)
        if k > len(task.train):
            raise InputError(f"n_neighbors is {k}, but there are {len(task.train)} training rows.")
    for term in task.bias.terms:
        if term.kind in (Kind.POISON, Kind.BACKDOOR):
            raise InputError(
                f"bias: {term.kind} is not modelled for nearest neighbors. Use flip, miss and "
                "fake, or wrap the learner in evenhand.BagFlip."
            )
        if term.kind is not Kind.FLIP and term.count and len(ks) > 1:
            raise InputError(
                f"bias: {term.kind} moves the folds of a GridSearchCV, which is not modelled. "
                "Certify a fixed n_neighbors, or use flip alone."
            )
    choosing = search if len(ks) > 1 else None
    return KNNLearner(outer_steps, inner_steps, classifier, power, tuple(map(int, ks)), choosing)


def _candidates(search: Any) -> list[Any]:
    if type(search) is not GridSearchCV:
        raise InputError(f"{type(search).__name__} is not modelled. Use GridSearchCV.")
    require_choice(
        "GridSearchCV's scoring", search.scoring, [None, "accuracy", "balanced_accuracy"]
    )
    require_plain_pipeline(search.estimator)
    if callable(search.refit) or not search.refit:
        raise InputError(f"GridSearchCV needs refit=True, not {search.refit!r}.")
    try:
        grid = list(ParameterGrid(search.param_grid))
        # A grid may hold the steps themselves, so each candidate gets its own copy of them.
        candidates = [clone(search.estimator).set_params(**clone(s, safe=False)) for s in grid]
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"param_grid cannot be used: {first_line(error)}") from error
    if not grid:
        raise InputError("param_grid is empty.")
    for settings, candidate in zip(grid, candidates, strict=True):
        require_plain_pipeline(candidate)
        voter, parameters = unwrap(candidate)[1], candidate.get_params()
        for name in sorted({*settings, *grid[0]}):
            owner, _, parameter = name.rpartition("__")
            is_k = parameter == "n_neighbors" and parameters.get(owner, candidate) is voter
            shared = name in settings and name in grid[0] and settings[name] is grid[0][name]
            if not (is_k or shared):
                raise InputError(f"Only a search over n_neighbors is modelled, not over {name!r}.")
    return candidates


def _power(classifier: Any) -> int:
    if type(classifier) is not KNeighborsClassifier:
        raise InputError(f"{type(classifier).__name__} is not a plain KNeighborsClassifier.")
    if classifier.weights not in ("uniform", None):
        raise InputError(f"weights={classifier.weights!r} is not modelled. Use 'uniform'.")
    if classifier.metric_params:
        raise InputError(f"metric_params is not modelled: {listing(classifier.metric_params)}.")
    if classifier.metric == "minkowski":
        if classifier.p not in (1, 2):
            raise InputError(f"p={classifier.p!r} is not modelled. Use 1 or 2.")
        return int(classifier.p)
    if not isinstance(classifier.metric, str) or classifier.metric not in _POWERS:
        raise InputError(
            f"metric={classifier.metric!r} is not modelled. Use 'euclidean' or 'manhattan'."
        )
    return _POWERS[classifier.metric]
