"""Tiny fits that compare a learner with the one that its certifier reasons about.

Each function takes the class, and says what it did otherwise. The arithmetic is written out here,
so that it shares nothing with scikit-learn or the provers.
"""

import math
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import entr, expit
from sklearn.model_selection import GridSearchCV, check_cv

from evenhand.ir.schema import Floats, Integers


def _table(rows: int, classes: int) -> tuple[Floats, Integers]:
    """Off center, on unequal scales and with unequal classes, so that any correction shows."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows, 3))
    scores = values.sum(axis=1) + random.normal(size=rows)
    return values * [1, 3, 0.5] + 1, np.digitize(scores, [0.7, 2][: classes - 1])


def tree_mismatch(kind: Any) -> str | None:
    values, labels = _table(300, 3)  # More values than a histogram would keep apart.
    values = values.astype(np.float32).astype(float)
    for criterion, leaf, split in (("gini", 1, 2), ("entropy", 0.031, 2), ("log_loss", 2, 0.101)):
        options = {"min_samples_leaf": leaf, "min_samples_split": split, "random_state": 0}
        model = kind(criterion=criterion, max_depth=4, **options).fit(values, labels)
        least = (n if isinstance(n, int) else math.ceil(n * len(labels)) for n in (leaf, split))
        if found := _node_mismatch(model, values, labels, 0, 0, *least):
            return found
    # Values this far apart are split, a query is rounded to float32, and a tie goes to the first.
    close, halves = [[0.0], [2.5e-7]], [[0.0], [0.0], [2.0]]
    if kind().fit(close, [0, 1]).predict(close).tolist() != [0, 1]:
        return "it did not tell close values apart"
    if kind().fit(halves, [1, 0, 2]).predict([[1], [1 + 1e-9], [1 + 1e-6]]).tolist() != [0, 0, 2]:
        return "it decided otherwise at a threshold or a tie"
    return None


def _node_mismatch(
    model: Any, values: Floats, labels: Integers, node: int, depth: int, leaf: int, split: int
) -> str | None:
    """`values` and `labels` are the rows that reach the node."""
    tree, flags = model.tree_, np.eye(len(model.classes_))[labels]

    def cost(counts: Floats) -> Any:
        shares = counts / (sizes := counts.sum(axis=-1, keepdims=True))
        terms = shares * (1 - shares) if model.criterion == "gini" else entr(shares)
        return (sizes * terms).sum(axis=-1)

    whole, best = flags.sum(axis=0), math.inf
    if depth < model.max_depth and len(labels) >= max(split, 2 * leaf):
        lefts = flags[values.argsort(axis=0)].cumsum(axis=0)[leaf - 1 : -leaf]
        best = (cost(lefts) + cost(whole - lefts)).min()
    if tree.children_left[node] < 0:
        if best < cost(whole) - 1e-9:
            return "it stopped before its options told it to"
        is_majority = (model.predict(values) == whole.argmax()).all()
        return None if is_majority else "a leaf did not predict its most common class"
    column, threshold = values[:, tree.feature[node]], tree.threshold[node]
    left = column <= threshold
    if abs(cost(flags[left].sum(axis=0)) + cost(flags[~left].sum(axis=0)) - best) > 1e-9:
        return "it did not take the best split that its options allow"
    if threshold != column[left].max() / 2 + column[~left].min() / 2:
        return "a threshold was not halfway between two values"
    for child, own in ((tree.children_left[node], left), (tree.children_right[node], ~left)):
        if found := _node_mismatch(model, values[own], labels[own], child, depth + 1, leaf, split):
            return found
    return None


def neighbors_mismatch(kind: Any) -> str | None:
    values, labels = _table(90, 3)

    def votes(train: Any, asked: Any, k: int, power: int = 2) -> Integers:
        nearest = cdist(values[asked], values[train], "minkowski", p=power).argsort(axis=1)[:, :k]
        return np.asarray(np.eye(3)[labels[train][nearest]].sum(axis=1).argmax(axis=1))

    train, asked = slice(40), slice(40, None)
    for algorithm, power in product(("auto", "brute", "ball_tree"), (1, 2)):
        model = kind(4, algorithm=algorithm, p=power).fit(values[train], labels[train])
        if (model.predict(values[asked]) != votes(train, asked, 4, power)).any():
            return "the K nearest rows did not vote equally, with a tie going to the first class"
    ks = [1, 40, 7, 7, 2]  # The best comes twice.
    search = GridSearchCV(kind(), {"n_neighbors": ks}, cv=2).fit(values, labels)
    folds = list(check_cv(2, labels, classifier=True).split(values, labels))
    scores = [np.mean([(votes(a, b, k) == labels[b]).mean() for a, b in folds]) for k in ks]
    own = search.cv_results_["mean_test_score"]
    if not np.allclose(own, scores) or search.best_index_ != own.argmax():
        return "GridSearchCV did not take the first K with the best mean accuracy"
    return None


def ridge_mismatch(kind: Any) -> str | None:
    ways = [("auto", np.array), ("auto", sparse.csr_array)]
    ways += [(solver, np.array) for solver in ("cholesky", "svd", "sparse_cg")]
    for (solver, form), classes in product(ways, (2, 3)):
        values, labels = _table(40, classes)
        model = kind(alpha=3.0, solver=solver).fit(form(values), labels)
        signs = (2 * np.eye(classes)[labels] - 1)[:, classes == 2 :]
        centered = values - values.mean(axis=0)
        weights = np.linalg.solve(centered.T @ centered + 3 * np.eye(3), centered.T @ signs)
        scores = centered @ weights + signs.mean(axis=0)
        if not np.allclose(model.decision_function(values).reshape(scores.shape), scores, 0, 1e-8):
            return "it did not find the penalized least squares of labels as -1 and 1"
        winners = scores[:, 0] > 0 if classes == 2 else scores.argmax(axis=1)
        if (model.predict(values) != winners).any():
            return "the highest score did not win"
    return None


def logistic_mismatch(kind: Any) -> str | None:
    values, labels = _table(40, 2)
    for solver, tol in product(("lbfgs", "newton-cg", "newton-cholesky"), (1e-2, 1e-4)):
        model = kind(C=0.5, solver=solver, tol=tol).fit(values, labels)
        scores = values @ model.coef_[0] + model.intercept_[0]
        errors = expit(scores) - labels
        gradient = np.append(errors @ values + model.coef_[0] / 0.5, errors.sum())
        if np.abs(gradient).max() > tol * len(labels):
            return "it stopped before the gradient of the mean loss and L2 penalty was within tol"
        if (model.predict(values) != (scores > 0)).any():
            return "the sign of the score did not decide"
    return None
