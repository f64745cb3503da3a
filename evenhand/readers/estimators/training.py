"""Signs, in a fitted model, that it was trained on some of the rows it is being judged on.

Each sign is exact, or a test that fresh rows fail about once in 100,000 times. No sign is no proof.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import cache, partial
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import betainc
from scipy.stats import chi2
from sklearn import ensemble
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter

from evenhand.ir.schema import Floats, Integers, is_numeric
from evenhand.readers.estimators.adapters import Adapter
from evenhand.readers.estimators.boosters import lightgbm_of, xgboost_of
from evenhand.readers.estimators.inputs import as_input, entry_of, fitted_names, input_form
from evenhand.readers.estimators.leaves import TREE_ENSEMBLES, Leaves, as_float32_matrix, leaves_of
from evenhand.readers.estimators.libraries import adapted
from evenhand.readers.estimators.midpoints import chance_of_thresholds
from evenhand.readers.estimators.mitigators import inner_model, is_mitigator
from evenhand.readers.estimators.peaks import chance_of_peaks
from evenhand.readers.estimators.wrappers import parts_of, unwrap_fitted, wrapped_by
from evenhand.readers.models.ensembles import FORESTS
from evenhand.readers.preprocessing.lineage import steps_by_column
from evenhand.readers.preprocessing.pipelines import transformed
from evenhand.readers.tables.overlap import count_matches

_COINCIDENCE = 1e-9
_RISK = 1e-5
_MOST_LEAVES_REACHED = 500_000
_FEW_PAIRS = 50
_MEMBERS_EXAMINED = 10
_ALIKE_MEMBERS_EXAMINED = 3
_MIXED_ENSEMBLES = (
    ensemble.StackingClassifier,
    ensemble.VotingClassifier,
    OneVsOneClassifier,
    OneVsRestClassifier,
)
_STORES = ("_fit_X", "X_train_", "X_", "support_vectors_")

Input = Callable[[], Any]
"""The rows as some part of a model takes them, computed only if needed."""


def sign_of_training(model: Any, rows: pd.DataFrame) -> str | None:
    """What shows that `rows` are, or include, training rows. None if nothing does."""
    if is_mitigator(model):  # Sensitive columns that the model inside does not take come last.
        model = inner_model(model)
        rows = rows.iloc[:, : getattr(entry_of(model), "n_features_in_", None)]
    if _has_scaled(parts_of(model).steps, fitted_names(model) or list(rows), rows):
        return "its scaler was fitted on exactly these values"
    may_memorize = False
    for estimator, features, kept in _estimators(model, lambda: as_input(model, rows.copy())):
        if sign := _sign_in_trees(estimator, features) or _sign_in_store(estimator, features, kept):
            return sign
        may_memorize |= _may_peak(estimator)
    if may_memorize and _has_peaks(adapted(model), rows):
        return "it is far surer of these very rows than of points next to them"
    return None


def _estimators(model: Any, given: Input, kept: Any = None) -> Iterator[tuple[Any, Input, Any]]:
    """The final estimator and its members, each with its features. The third item is the
    positions, among the rows that a member was fitted on, of those that were not drawn twice."""
    steps, estimator = unwrap_fitted(model)
    features = cache(lambda: transformed(steps, copy(given())))
    if (inner := wrapped_by(estimator)) is not None:
        folds = getattr(estimator, "calibrated_classifiers_", ())[1:_ALIKE_MEMBERS_EXAMINED]
        for member in (inner, *(fold.estimator for fold in folds)):
            yield from _estimators(member, features, kept)
        return
    yield adapted(estimator), features, kept
    members: Any = getattr(estimator, "estimators_", None)
    if isinstance(estimator, _MIXED_ENSEMBLES):
        for member in members[:_MEMBERS_EXAMINED]:
            yield from _estimators(member, features, kept)
    elif isinstance(estimator, ensemble.BaggingClassifier) and not hasattr(members[0], "tree_"):
        own = zip(
            members, estimator.estimators_features_, estimator.estimators_samples_, strict=True
        )
        for member, taken, drawn in islice(own, _ALIKE_MEMBERS_EXAMINED):
            firsts = np.unique(drawn, return_index=True)[1]
            is_resampled = not has_fit_parameter(member, "sample_weight")
            columns = partial(_columns, features, taken)
            yield from _estimators(member, columns, firsts if is_resampled else None)
    elif isinstance(estimator, ensemble.AdaBoostClassifier) and not hasattr(members[0], "tree_"):
        yield from _estimators(members[0], features, kept)


def _columns(features: Input, taken: Integers) -> Any:
    matrix = features()
    return (sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix))[:, taken]


def _sign_in_trees(estimator: Any, features: Input) -> str | None:
    rest = leaves_of(estimator, features)
    if (first := next(rest, None)) is None:
        # XGBoost's regressors keep no counts that can be followed.
        booster = xgboost_of(estimator)
        has_trees = booster is not None and '"name":"gblinear"' not in booster.save_config()
        return _sign_in_thresholds(estimator, features) if has_trees else None
    count = len(first.reached)
    trees = [first, *islice(rest, max(_MOST_LEAVES_REACHED // count, 1))]
    is_as_many = _drawn_from(estimator, count)
    if _fill(chain(trees, rest), count, is_as_many) or _redrawn(estimator, trees):
        return "these rows fill the leaves just as its training rows did"
    if _chance_of_spread(trees) < _RISK:
        return "these rows follow the counts in its leaves more closely than fresh rows could"
    return _sign_in_thresholds(estimator, features)


def _sign_in_thresholds(estimator: Any, features: Input) -> str | None:
    if chance_of_thresholds(estimator, features) < _RISK:
        return "its thresholds were taken from the values of these rows"
    return None


def _sign_in_store(estimator: Any, features: Input, kept: Any) -> str | None:
    """For an estimator that stores training rows: all of them, or its support vectors."""
    owner = getattr(estimator, "base_estimator_", estimator)  # A Gaussian process has one.
    name = next((name for name in _STORES if hasattr(owner, name)), None)
    if name is None or not type(owner).__module__.startswith("sklearn."):
        return None
    stored, matrix = (as_float32_matrix(own) for own in (getattr(owner, name), features()))
    if stored.shape[1] != matrix.shape[1] or not stored.shape[0]:
        return None
    is_whole = name != "support_vectors_"
    stored = stored[kept] if is_whole and kept is not None else stored
    marks = np.random.default_rng(0).normal(size=matrix.shape[1])
    # Sparse products add in one order, so equal rows get equal sums.
    sums = np.concatenate([sparse.csr_array(own) @ marks for own in (matrix, stored)])
    own, others = np.split(pd.factorize(sums, use_na_sentinel=False)[0], [matrix.shape[0]])
    if is_whole:
        is_same = np.array_equal(np.sort(own), np.sort(others))
        has_more = is_same or count_matches(own, others)[2] < _RISK
        return "it stores these very rows" if has_more else None
    is_same = owner.shape_fit_[0] == len(own) and np.array_equal(own[owner.support_], others)
    # Support vectors are no fair sample, so each side's duplicates must fail to explain it.
    chance = max(count_matches(own, others)[2], count_matches(others, own)[2])
    return "its support vectors are among these rows" if is_same or chance < _RISK else None


def _may_peak(estimator: Any) -> bool:
    """Whether it adds up trees, and so may be surest at the rows that they were grown on."""
    if isinstance(estimator, Adapter):
        return estimator.may_memorize()
    boosters = (xgboost_of(estimator), lightgbm_of(estimator))
    kinds = (*TREE_ENSEMBLES, ensemble.HistGradientBoostingClassifier)
    return isinstance(estimator, kinds) or any(booster is not None for booster in boosters)


def _has_peaks(model: Any, rows: pd.DataFrame) -> bool:
    if not hasattr(model, "predict_proba"):
        return False
    form = input_form(model, rows)
    try:
        return chance_of_peaks(lambda own: model.predict_proba(form(own)), rows) < _RISK
    except (ValueError, TypeError):  # A step may refuse values that it has not seen.
        return False


def _chance_of_spread(trees: Sequence[Leaves]) -> float:
    """The chance that fresh rows match the recorded shares of the leaves so closely.

    Pairs of fresh rows in one leaf give an unbiased estimate of the chi-square divergence from
    those shares, which cannot be below 0. Training rows bring it below, as they are drawn without
    replacement from the very rows that were counted.
    """
    trees = [tree for tree in trees if np.count_nonzero(tree.recorded) > 1]
    if not trees or (count := len(trees[0].reached)) < 2:
        return 1.0
    rarity = [
        (tree.recorded.sum() / np.maximum(tree.recorded, 0.5))[tree.reached] for tree in trees
    ]

    def over_pairs(cells: Integers, weights: Floats) -> float:
        return float((np.bincount(cells)[cells] - 1) @ weights / (count * (count - 1)) - 1)

    divergence = np.mean([over_pairs(t.reached, own) for t, own in zip(trees, rarity, strict=True)])
    if divergence >= 0:
        return 1.0
    # The mean over trees has fewer degrees of freedom than one tree, the less the trees are alike.
    alone = float(np.mean([np.count_nonzero(tree.recorded) - 1 for tree in trees]))
    shared, pairs = [], []
    for (one, own), (other, others) in pairwise(zip(trees, rarity, strict=True)):
        cells = pd.factorize(one.reached * len(other.recorded) + other.reached)[0]
        shared.append(over_pairs(cells, own * others))
        pairs.append((np.bincount(cells)[cells] - 1).sum() / 2)
    together = alone
    if shared:  # Few pairs of rows understate it.
        doubt = _FEW_PAIRS * alone / (np.mean(pairs) + 1) + _FEW_PAIRS * alone / count
        together = min(max(np.mean(shared), 0) + doubt, alone)
    freedom = together + (alone - together) / len(trees)
    # As a scaled chi-square with that variance, whose least value is where the estimate's is.
    degrees = alone**2 / freedom
    return float(chi2.cdf(degrees * (1 + count * divergence / alone), degrees))


def _has_scaled(steps: list[Any], names: Sequence[str], rows: pd.DataFrame) -> bool:
    """Whether every scaler that saw a column as it is has these rows' count and mean."""
    matches = []
    for name, passed in steps_by_column(steps, names).items():
        changing = ((step, at) for step, at in passed if not isinstance(step, SimpleImputer))
        scaler, position = next(changing, (None, 0))
        if isinstance(scaler, StandardScaler) and scaler.mean_ is not None and name in rows:
            cells = rows[name]
            if is_numeric(cells) and not cells.hasnans:
                is_same = np.isclose(cells.mean(), scaler.mean_[position], rtol=1e-7, atol=0)
                matches.append(is_same and np.max(scaler.n_samples_seen_) == len(rows))
    return bool(matches) and all(matches)


def _drawn_from(estimator: Any, count: int) -> bool:
    """Whether each tree drew a share of exactly so many rows."""
    if not isinstance(estimator, ensemble.GradientBoostingClassifier):
        return False
    drawn = estimator.estimators_[0, 0].tree_.n_node_samples[0]
    return bool(drawn == int(estimator.subsample * count))


def _redrawn(estimator: Any, trees: Sequence[Leaves]) -> bool:
    """Whether a forest's own draws of rows, made again from these, fill its leaves exactly.

    It takes the training order, but works where leaves are too large for `_fill` to tell.
    """
    if not isinstance(estimator, FORESTS):
        return False
    has_splits = False
    for tree, drawn in zip(trees, estimator.estimators_samples_, strict=False):
        if drawn.max() >= len(tree.reached):
            return False
        filled = np.bincount(tree.reached[np.unique(drawn)], minlength=len(tree.recorded))
        if not np.array_equal(filled, tree.recorded):
            return False
        has_splits |= bool(np.count_nonzero(filled) > 1)
    return has_splits


def _fill(trees: Iterable[Leaves], count: int, is_as_many: bool) -> bool:
    """Training rows fill each leaf at least as full as the tree recorded; fresh ones fall short."""
    same, has_splits = True, False
    # Leaves that hold the same rows, as in a booster's first trees, are one piece of evidence.
    marks = np.random.default_rng(0).random(count)
    chances: dict[float, float] = {}
    for tree in trees:
        filled = np.bincount(tree.reached, minlength=len(tree.recorded))
        if (filled < tree.recorded).any():
            return False
        if len(own := np.flatnonzero(tree.recorded)) < 2:
            continue
        same, has_splits = same and np.array_equal(filled, tree.recorded), True
        weights = tree.recorded if tree.weights is None else tree.weights
        recorded = tree.recorded[own]
        expected = np.maximum(weights[own] * count / weights.sum(), recorded)
        # Fresh rows would come in a negative binomial number, since the record is a sample too.
        enough = betainc(recorded, recorded, expected / (expected + recorded))
        contents = np.bincount(tree.reached, marks, len(filled))[own].tolist()
        chances.update(zip(contents, enough, strict=True))
    return has_splits and (same or is_as_many or math.prod(chances.values()) < _COINCIDENCE)
