"""Brute force over tiny tables. It shares no code with the certifier."""

import warnings
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, StratifiedKFold, check_cv
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

import evenhand as eh

COLUMNS = ["a", "b", "group"]
TARGETS = {
    None: lambda row, label: True,
    "group == 1": lambda row, label: row[2] == 1,
    "y == 0": lambda row, label: label == 0,
    "y != 0 and a < 5": lambda row, label: label != 0 and row[0] < 5,
    "0 <= a <= 12 and 0 <= b <= 12 and group in [0, 1]": lambda row, label: (
        0 <= row[0] <= 12 and 0 <= row[1] <= 12
    ),
}
*SELECTIVE, BOUNDED = TARGETS
SCALERS = [StandardScaler(), MinMaxScaler(), MaxAbsScaler(), RobustScaler()]


@dataclass
class Case:
    points: np.ndarray
    labels: np.ndarray
    queries: np.ndarray
    ks: list
    power: int = 2
    terms: list = field(default_factory=list)
    """Each as (kind, count, target)."""
    scaler: object = None
    cv: object = None
    scoring: str | None = None
    vary: bool = False
    tolerance: dict = field(default_factory=dict)
    algorithm: str = "auto"

    @property
    def train(self):
        return pd.DataFrame(self.points, columns=COLUMNS).assign(y=self.labels)

    @property
    def test(self):
        return pd.DataFrame(self.queries, columns=COLUMNS)

    @property
    def learner(self):
        voter = KNeighborsClassifier(self.ks[0], p=self.power, algorithm=self.algorithm)
        model = voter if self.scaler is None else make_pipeline(self.scaler, voter)
        name = "n_neighbors" if self.scaler is None else "kneighborsclassifier__n_neighbors"
        if self.cv is None:
            return model
        return GridSearchCV(model, {name: self.ks}, cv=self.cv, scoring=self.scoring)

    def certify(self, **options):
        terms = [f"{kind}({n}{f', {target}' if target else ''})" for kind, n, target in self.terms]
        return eh.certify(
            self.learner,
            self.train,
            self.test,
            label="y",
            bias=" + ".join(terms) or None,
            vary=["group"] * self.vary,
            tolerance=self.tolerance,
            **options,
        )


def pick(random, options):
    return options[random.integers(len(options))]


def draw(random, rows, queries=8, **fields):
    """Half of the tables lie on a coarse grid, so that they have duplicates and ties."""
    points = np.column_stack(
        [random.uniform(0, 10, (rows + queries, 2)), random.integers(0, 2, rows + queries)]
    )
    if random.random() < 0.5:
        points[:, :2] = 2 * np.round(points[:, :2] / 2)
    classes = pick(random, [2, 2, 3])
    signal = points[:rows, 0] + points[:rows, 2] + random.normal(0, pick(random, [0.5, 2]), rows)
    labels = random.permutation(classes)[signal.argsort().argsort() * classes // rows]
    algorithm = pick(random, ["auto", "brute"])
    power = pick(random, [1, 2])
    return Case(points[:rows], labels, points[rows:], power=power, algorithm=algorithm, **fields)


def _moves(random):
    return {
        "vary": bool(random.random() < 0.4),
        "tolerance": pick(random, [{}, {}, {"a": 0.7}, {"a": 1.0, "b": 0.4}]),
    }


def flip_case(random):
    terms = [("flip", pick(random, [0, 1, 1]), pick(random, SELECTIVE)) for _ in range(2)]
    scaler = pick(random, [None, None, *SCALERS[:2]])
    ks = [pick(random, [1, 2, 4, 5, 7, 8])]
    return draw(random, 14, ks=ks, terms=terms, scaler=scaler, **_moves(random))


def row_case(random):
    kinds = pick(random, ["miss", "fake", "miss fake", "fake flip", "miss flip", "fake fake"])
    targets = {"miss": [None, "y == 0"], "fake": SELECTIVE, "flip": SELECTIVE}
    terms = [(kind, 1, pick(random, targets[kind])) for kind in kinds.split()]
    return draw(random, 12, 5, ks=[pick(random, [1, 3, 4, 5, 6])], terms=terms)


def scaled_case(random):
    terms = pick(random, [[("fake", 1, None)], [("miss", 1, BOUNDED)], [("miss", 1, None)]])
    ks, scaler = [pick(random, [1, 3, 5])], pick(random, SCALERS)
    case = draw(random, 14, 5, ks=ks, terms=terms, scaler=scaler)
    case.points[0, 1] *= pick(random, [1, 4])
    return case


def search_case(random, rows=12, flips=(1, 1, 2)):
    shuffled = {"n_splits": 3, "shuffle": True, "random_state": 1}
    splitters = [
        KFold(3),
        KFold(4),
        KFold(**shuffled),
        ShuffleSplit(3, test_size=4, random_state=0),
    ]
    cv = pick(random, [*splitters, 3, StratifiedKFold(**shuffled)])
    ks = random.permutation([1, 2, 3, 4, 5, 7])[: pick(random, [2, 3])].tolist()
    return draw(
        random,
        rows,
        ks=ks,
        terms=[("flip", pick(random, flips), pick(random, [None, None, *SELECTIVE]))],
        cv=cv,
        scoring=pick(random, [None, "balanced_accuracy"]),
        scaler=pick(random, [None, None, None, SCALERS[0]]),
        **(_moves(random) if random.random() < 0.3 else {}),
    )


def _distances(case, points, queries):
    if case.scaler is not None:
        scaler = clone(case.scaler).fit(points)
        points, queries = scaler.transform(points), scaler.transform(queries)
    return (np.abs(queries[:, None] - points) ** case.power).sum(axis=2)


def outcomes(distances, labels, k):
    """Every class that wins the vote under some order of the tied distances."""
    edge = np.sort(distances)[k - 1]
    inside = labels[distances < edge - 1e-11].tolist()
    tied = labels[np.abs(distances - edge) <= 1e-11].tolist()
    choices = set(combinations(sorted(tied), k - len(inside)))
    return {int(np.bincount([*inside, *choice]).argmax()) for choice in choices}


def _possible_ks(case, labels, memory):
    if case.cv is None:
        return case.ks
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        splits = list(check_cv(case.cv, labels, classifier=True).split(case.points, labels))
    scores = np.zeros((2, len(case.ks), len(splits)))
    for fold, (train, held_out) in enumerate(splits):
        if (key := (*train, -1, *held_out)) not in memory:
            memory[key] = _distances(case, case.points[train], case.points[held_out])
        truths = labels[held_out]
        strata = truths if case.scoring else np.zeros_like(truths)
        for position, k in enumerate(case.ks):
            found = [outcomes(row, labels[train], k) for row in memory[key]]
            pairs = list(zip(found, truths, strict=True))
            for side, right in enumerate(
                [[f == {t} for f, t in pairs], [t in f for f, t in pairs]]
            ):
                recalls = [np.mean(np.array(right)[strata == each]) for each in np.unique(strata)]
                scores[side, position, fold] = np.mean(recalls)
    worst, best = (np.average(side, axis=1) for side in scores)
    return [
        k
        for position, k in enumerate(case.ks)
        if np.where(np.arange(len(worst)) == position, best, worst).argmax() == position
    ]


def _tables(case, query):
    """Every table that the bias allows. Added rows are drawn from a few telling places."""
    classes = sorted(set(case.labels.tolist()))
    places = [tuple(query)]
    if case.scaler is not None:
        places += [(a, b, 0.0) for a in (0.0, 12.0, 1e4) for b in (0.0, 12.0, 1e4)]
    tables = {tuple((tuple(p), y) for p, y in zip(case.points, case.labels.tolist(), strict=True))}
    for kind in ("miss", "flip", "fake"):
        for _, count, text in (term for term in case.terms if term[0] == kind):
            takes = TARGETS[text]
            for _ in range(count):
                for table in list(tables):
                    if kind == "miss":
                        tables |= {(*table, row) for row in product(places, classes) if takes(*row)}
                        continue
                    for at in (at for at, row in enumerate(table) if takes(*row)):
                        news = [()] if kind == "fake" else [((table[at][0], y),) for y in classes]
                        tables |= {(*table[:at], *new, *table[at + 1 :]) for new in news}
    return [tuple(np.array(part) for part in zip(*table, strict=True)) for table in tables]


def _inputs(case, query, steps):
    shifts = [np.linspace(-reach, reach, steps) for reach in case.tolerance.values()]
    shifts += [[0]] * (2 - len(shifts))
    groups = set(case.points[:, 2]) | {query[2]} if case.vary else [query[2]]
    return np.array([(query[0] + a, query[1] + b, g) for a, b, g in product(*shifts, groups)])


def is_robust(case, predictions, steps=5):
    """For each query, whether no table, input on a grid, K or order of ties changes it."""
    adds = any(kind == "miss" for kind, _, _ in case.terms)
    worlds, memory, robust = None, {}, []
    for query, prediction in zip(case.queries, predictions, strict=True):
        if worlds is None or adds:
            worlds = [(x, y, _possible_ks(case, y, memory)) for x, y in _tables(case, query)]
        inputs, lengths = _inputs(case, query, steps), {}

        def holds(points, labels, ks, inputs=inputs, lengths=lengths, prediction=prediction):
            if (key := points.tobytes()) not in lengths:
                lengths[key] = _distances(case, points, inputs)
            return all(outcomes(d, labels, k) == {prediction} for d in lengths[key] for k in ks)

        robust.append(all(holds(*world) for world in worlds))
    return np.array(robust)


def retrain(learner, train, row, witness, label="y"):
    """What a user does with a witness from the JSON report."""
    table = train.copy()
    for position, new in witness.get("flip", []):
        table.loc[position, label] = new
    table = table.drop(index=witness.get("remove", []))
    if "add" in witness:
        table = pd.concat([table, pd.DataFrame(witness["add"])], ignore_index=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = clone(learner).fit(table[list(row.columns)], table[label])
        return model.predict(row.assign(**witness.get("input", {})))[0]


def check(case, most_replays=None):
    """Assert that no verdict is false. Count the robust, certified and unknown rows."""
    rows = case.certify().to_dict()["rows"]
    verdicts = np.array([row["verdict"] for row in rows])
    robust = is_robust(case, [row["prediction"] for row in rows])
    assert not (verdicts[~robust] == "certified").any(), case
    for position in np.flatnonzero(verdicts == "refuted")[:most_replays]:
        row, witness = case.test.iloc[[position]], rows[position]["witness"]
        assert retrain(case.learner, case.train, row, witness) != rows[position]["prediction"], case
        for kind, key in [("flip", "flip"), ("fake", "remove"), ("miss", "add")]:
            assert len(witness.get(key, [])) <= sum(n for k, n, _ in case.terms if k == kind)
    # The grid can miss a change that a witness shows.
    robust &= verdicts != "refuted"
    return np.array([robust.sum(), (verdicts == "certified").sum(), (verdicts == "unknown").sum()])
