"""Estimators that are quick, and that let a test see what an ensemble does to them."""

import hashlib

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin


class Recorder(ClassifierMixin, BaseEstimator):
    """Keeps what it was shown, and votes for the most common label."""

    def fit(self, X, y):
        self.X_, self.y_ = X, np.asarray(y)
        return self

    def predict(self, X):
        self.asked_ = X.copy()
        return np.full(len(X), np.bincount(self.y_).argmax())


class Chaotic(Recorder):
    """Any change to its training rows, even to their order, may change its vote on any row."""

    def predict(self, X):
        state = repr((np.asarray(self.X_).tolist(), self.y_.tolist())).encode()
        random = np.random.default_rng(list(hashlib.sha256(state).digest()))
        return random.integers(self.y_.max() + 1, size=len(X))


def flags(rows, columns=6, seed=0):
    """Columns of 0 and 1 that each agree with the label `y` nine times in ten."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    cells = y[:, None] ^ (random.random((rows, columns)) < 0.1)
    return pd.DataFrame(cells, columns=[f"x{at}" for at in range(columns)]).assign(y=y)
