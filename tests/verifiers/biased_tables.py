"""Small random tables, and scikit-learn's predictions after every allowed change to them."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import clone

FEATURES = ["a", "b", "rare"]
# Each target as the bias language spells it, and as a test on a row's features and its label.
TARGETS = {
    "": lambda row, label: True,
    ", y == 1": lambda row, label: label == 1,
    ", a > 0": lambda row, label: row[0] > 0,
    ", rare == 1": lambda row, label: row[2] == 1,
    ", a > 0 and y == 0": lambda row, label: row[0] > 0 and label == 0,
}


def tables(seed, size, noise=1.0, classes=2, queries=40):
    """Two training rows have the flag `rare`. With no noise, the classes are separable."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(size + queries, 3)).round(1)
    values[:, 2] = np.isin(range(len(values)), [0, 1, size, size + 1, size + 2])
    score = values @ [1.5, -1, 0.5] + noise * random.normal(size=len(values))
    table = pd.DataFrame(values, columns=FEATURES)
    table["y"] = score.argsort().argsort() * classes // len(table)
    table["group"] = np.where(values[:, 0] + 3 * random.normal(size=len(table)) > 0, "p", "q")
    return table[:size], table[size:].reset_index(drop=True)


def spelled(terms):
    return " + ".join(f"{kind}({count}{target})" for kind, count, target in terms)


def retrained(learner, train, test, terms):
    """(tables, test rows). The terms apply in turn. Added rows lie at the columns' ends."""
    values, classes = train[FEATURES].to_numpy(), set(train["y"])
    corners = list(product(*zip(values.min(0), values.max(0), strict=True)))
    found = {tuple(zip(map(tuple, values), train["y"], strict=True))}

    def changed(rows, kind, count, meets):
        if kind == "miss":
            new = [row for row in product(corners, classes) if meets(*row)]
            yield from ((*rows, *more) for more in product(new, repeat=count))
            return
        eligible = [at for at, row in enumerate(rows) if meets(*row)]
        for some in (each for k in range(count) for each in combinations(eligible, k + 1)):
            if kind == "fake":
                yield tuple(row for at, row in enumerate(rows) if at not in some)
                continue
            for labels in product(*(classes - {rows[at][1]} for at in some)):
                new = dict(zip(some, labels, strict=True))
                yield tuple((row, new.get(at, label)) for at, (row, label) in enumerate(rows))

    for kind, count, target in terms:
        found |= {new for rows in found for new in changed(rows, kind, count, TARGETS[target])}
    model, queries, predictions = clone(learner), test[FEATURES].to_numpy(), []
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for rows in found:
            features, labels = map(np.array, zip(*rows, strict=True))
            predictions.append(model.fit(features, labels).predict(queries))
    return np.array(predictions)
