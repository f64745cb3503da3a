"""Small random cases, and the truth about them by retraining scikit-learn on every change."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import sklearn
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

# Each target as the bias language spells it, and as a test on a row of values and then the label.
TARGETS = {
    "": lambda row: True,
    ", y == 1": lambda row: row[-1] == 1,
    ", y == 0": lambda row: row[-1] == 0,
    ", a >= 2": lambda row: row[0] >= 2,
    ", a == 0 and y == 0": lambda row: row[0] == 0 and row[-1] == 0,
    ", a == 0 and y == 1": lambda row: row[0] == 0 and row[-1] == 1,
    ", not (a > 2 or y == 1)": lambda row: not (row[0] > 2 or row[-1] == 1),
}


def _without(table, row):
    position = table.index(row)
    return table[:position] + table[position + 1 :]


@dataclass
class Case:
    rows: list
    queries: np.ndarray
    terms: list
    """Each is a kind, a count and a key of TARGETS."""
    options: dict
    grid: list
    """The values that an added row may hold."""

    @classmethod
    def random(cls, seed, terms, *, size=12, features=2, classes=2, levels=3, **options):
        random = np.random.default_rng(seed)
        values = 2.0 * random.integers(levels, size=(size, features))
        score = values @ random.normal(size=features) + random.normal(size=size) * 0.8
        labels = score.argsort().argsort() * classes // size
        rows = [(*row, label) for row, label in zip(values.tolist(), labels.tolist(), strict=True)]
        # On the training values, at and off the middles between them, and outside.
        places = [-1, 2 * levels - 1, 0.5, 1, 3.5, *range(0, 2 * levels, 2)]
        queries = np.vstack([values[:6], random.choice(places, size=(14, features))])
        return cls(rows, queries, terms, options, sorted([-3, 2 * levels + 1, *places]))

    def certify(self, **arguments):
        names = list("abc"[: self.queries.shape[1]])
        train = pd.DataFrame(self.rows, columns=[*names, "y"])
        test = pd.DataFrame(self.queries, columns=names)
        bias = " + ".join(f"{kind}({count}{target})" for kind, count, target in self.terms)
        learner = DecisionTreeClassifier(**self.options)
        return eh.certify(learner, train, test, label="y", **{"bias": bias, **arguments})

    def tables(self):
        """Every allowed training set, applying the terms in the order miss, flip, fake."""
        classes = sorted({row[-1] for row in self.rows})
        tables = {tuple(sorted(self.rows))}
        for stage in ("miss", "flip", "fake"):
            for _, count, target in (term for term in self.terms if term[0] == stage):
                change, newest = getattr(self, f"_{stage}"), tables
                # One change at a time: changing a row twice gives nothing that once does not.
                for _ in range(count):
                    newest = {
                        tuple(sorted(changed))
                        for table in newest
                        for changed in change(table, TARGETS[target], classes)
                    } - tables
                    tables |= newest
        return [table for table in tables if table]

    def _miss(self, table, meets, classes):
        rows = product(*[self.grid] * self.queries.shape[1], classes)
        return ([*table, row] for row in filter(meets, rows))

    def _flip(self, table, meets, classes):
        for row, label in product(filter(meets, set(table)), classes):
            yield [*_without(table, row), (*row[:-1], label)]

    def _fake(self, table, meets, classes):
        return (_without(table, row) for row in filter(meets, set(table)))

    def predict(self, table, random_state):
        table = np.array(table, dtype=np.float32)
        tree = DecisionTreeClassifier(random_state=random_state, **self.options)
        with sklearn.config_context(skip_parameter_validation=True):
            tree.fit(table[:, :-1], table[:, -1].astype(int), check_input=False)
        return tree.predict(self.queries.astype(np.float32), check_input=False)

    def robust(self, seeds=3):
        states = [np.random.RandomState(seed) for seed in range(seeds)]
        given = self.predict(self.rows, 0)
        same = [self.predict(table, state) == given for table in self.tables() for state in states]
        return np.all(same, axis=0)

    def replay(self, witness):
        """The table that a witness from the JSON report describes."""
        labels = dict(witness.get("flip", []))
        table = [(*row[:-1], labels.get(at, row[-1])) for at, row in enumerate(self.rows)]
        kept = [row for at, row in enumerate(table) if at not in witness.get("remove", [])]
        return kept + [tuple(row.values()) for row in witness.get("add", [])]

    def check(self, seeds=3):
        """Fail on a false verdict. Return the numbers of robust, certified and unknown rows."""
        robust, rows = self.robust(seeds), self.certify().to_dict()["rows"]
        for query, row in enumerate(rows):
            assert robust[query] or row["verdict"] != "certified", self.queries[query]
            if row["verdict"] == "refuted":
                witness = row["witness"]
                for key, kind in (("add", "miss"), ("flip", "flip"), ("remove", "fake")):
                    allowed = sum(count for name, count, _ in self.terms if name == kind)
                    assert len(witness.get(key, [])) <= allowed
                assert self.predict(self.replay(witness), 0)[query] != row["prediction"]
                robust[query] = False  # An added row may lie off the grid.
        verdicts = [row["verdict"] for row in rows]
        return np.array([robust.sum(), verdicts.count("certified"), verdicts.count("unknown")])
