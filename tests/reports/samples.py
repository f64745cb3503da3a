"""One report of every kind, made from tables whose names and values look like code."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

COLUMN = '=<i>"origin"</i>'
GOOD, BAD = "+<u>[red]yes", "@no"
VALUES = [
    '<img src="missing.png">',
    "=1+1",
    "[bold]:smile:[/bold] {{ 7 * 7 }} $x$ &amp;",
    "東京都 شمال أفريقيا",
    "A long name, as census tables have them, alone or in combination " + "x" * 90,
]
INPUTS = ["age", "score"]
PRIVATE = "7777"
"""Every score has these digits, so they show wherever a row's values do."""

PROGRAM = """
def popModel():
    age = gaussian(40, 100)
    income = gaussian(20 + 0.5 * age, 100)
    sensitiveAttribute(age < 30)

def F():
    fairnessTarget(income > 35)
"""


def people(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    origin = random.integers(0, len(VALUES), rows)
    score = random.integers(1, 8, rows) + 3 * (origin % 2)
    age = random.integers(20, 30, rows)
    return pd.DataFrame(
        {
            COLUMN: np.array(VALUES)[origin],
            "site": random.integers(0, 60, rows).astype(str),
            "age": age,
            "score": score * 100_000 + int(PRIVATE),
            "hired": np.where(score + (age > 25) + random.normal(0, 1, rows) > 6, GOOD, BAD),
        }
    )


def model(depth=3):
    train = people(seed=1)
    tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
    return tree.fit(train[INPUTS], train["hired"])


def verify(depth=3):
    options = {"label": "hired", "favorable": GOOD, "max_odds_difference": 0.2}
    return eh.verify(model(depth), people(), protected=[COLUMN], **options)


def every_status():
    counts = {"north": (800, 1000), "south": (400, 1000), "east": (20, 30), "isles": (1, 4)}
    rows = [(name, at < hits) for name, (hits, size) in counts.items() for at in range(size)]
    table = pd.DataFrame(rows, columns=["region", "hired"])
    return eh.verify("hired", table, protected=["region"], favorable=True, min_group_size=5)


def many_groups():
    table = people(4000)
    table["site"] = table["site"].astype(int) % 6
    table.loc[:20, COLUMN] = None
    return eh.verify("hired", table, protected=[COLUMN, "site"], favorable=GOOD)


def nobody_favored():
    table = people().assign(hired=BAD)
    table.loc[0, [COLUMN, "hired"]] = None, GOOD
    return eh.verify("hired", table, protected=[COLUMN], favorable=GOOD)


def certify(learner, **options):
    options |= {"label": "hired", "features": INPUTS, "protected": [COLUMN]}
    return eh.certify(learner, people(120, 1), people(25), **options)


def designed(decision="hired", favorable=GOOD, **options):
    table = people(3000)
    table["site"] = (table["site"].astype(int) % 3).map(dict(enumerate(VALUES[2:])))
    table["day"] = pd.date_range("2024-01-01", periods=len(table), freq="5h")
    table.loc[:20, COLUMN] = None
    return eh.verify(decision, table, protected=[COLUMN], favorable=favorable, **options)


def shift():
    options = {"favorable": GOOD, "min_ratio": 0.25, "confidence": None}
    return eh.verify(
        model(), people(200), protected=[COLUMN], shift="drift(score, -30%, 0%)", **options
    )


def under_bias():
    options = {"label": "hired", "features": INPUTS, "protected": [COLUMN], "favorable": GOOD}
    options |= {"bias": "flip(2)", "min_ratio": 0.1, "confidence": None}
    return eh.certify(KNeighborsClassifier(3), people(60, 1), people(40), **options)


def from_file(verb, name, text):
    with tempfile.TemporaryDirectory() as folder:
        people().to_csv(Path(folder, "people.csv"), index=False)
        Path(folder, name).write_text(text, encoding="utf-8")
        return verb(Path(folder, name))


AUDIT = f"""
title = '<s>Hiring</s>'
author = '"</style><b>Risk</b>'
date = 2030-01-31
data = "people.csv"
decision = "hired"
favorable = '{GOOD}'
protected = ['{COLUMN}']

[[check]]
name = "../<b>Rates</b>"
run = "verify"

[[check]]
run = "scan"
"""

MAKERS = {
    "verify": verify,
    "plain": lambda: eh.verify("hired", people(), protected=[COLUMN], favorable=GOOD),
    "every status": every_status,
    "many groups": many_groups,
    "nobody favored": nobody_favored,
    "strata": lambda: designed(within=["site"]),
    "periods": lambda: designed(within=["day"], bins={"day": "quarter"}, min_ratio=0.3),
    "amounts": lambda: designed(
        "age", "high", threshold="all", max_mean_difference=0.1, max_difference=0.2, confidence=None
    ),
    "shift": shift,
    "under bias": under_bias,
    "property": lambda: eh.verify_property(
        model(), people(), favorable=GOOD, never="age < 25", increasing=["score"]
    ),
    "program": lambda: from_file(eh.verify_program, "loans.fr", PROGRAM),
    "change": lambda: eh.before_after(sample("verify"), verify(depth=1)),
    "individual": lambda: eh.verify_individual(model(), people(), protected=["age"]),
    "agreement": lambda: eh.compare(
        model(), model(1), people(), favorable=GOOD, protected=[COLUMN]
    ),
    "certify": lambda: certify(
        KNeighborsClassifier(3), bias="flip(1) + miss(1)", curve=[1, 4], require=0.9
    ),
    "radii": lambda: certify(
        eh.PartitionEnsemble(DecisionTreeClassifier(max_depth=1), 9), bias="flip(2)"
    ),
    "scan": lambda: eh.scan(model(), people(), protected=[COLUMN, "age"], label="hired"),
    "mitigate": lambda: eh.mitigate(model(), people(seed=1), people(), [COLUMN], label="hired"),
    "bounded scan": lambda: eh.scan(model(), people(), protected=[COLUMN], max_gap=0.1),
    "encoding": lambda: eh.encode(model(), people(), favorable=GOOD),
    "repair": lambda: eh.repair(
        DecisionTreeClassifier(max_depth=2, random_state=0),
        people(600),
        label="hired",
        protected=[COLUMN],
        favorable=GOOD,
        features=INPUTS,
    ),
    "solve": lambda: from_file(eh.solve, "f.sdimacs", "p cnf 2 1\ne 1 0\nr 0.25 2 0\n-1 2 0\n"),
    "audit": lambda: from_file(eh.audit, "audit.toml", AUDIT),
}


@cache
def sample(name):
    return MAKERS[name]()
