"""Small seeded tables and models, and their proofs."""

import json
from itertools import product

import numpy as np
import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand import checker

INPUTS = ["a", "b", "c", "s"]
EVERY_INPUT = pd.DataFrame(product(range(6), range(4), range(3), range(2)), columns=INPUTS)
KINDS = {
    "tree": lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    "linear": LogisticRegression,
    "boosted": lambda: GradientBoostingClassifier(
        n_estimators=6, max_depth=2, learning_rate=0.5, random_state=0
    ),
    "forest": lambda: RandomForestClassifier(3, max_depth=3, random_state=0),
    "rules": None,
}


def table(seed, classes=2, effect=1.0):
    random = np.random.default_rng(seed)
    rows = pd.concat([EVERY_INPUT, EVERY_INPUT.sample(150, replace=True, random_state=seed)])
    rows = rows.reset_index(drop=True).assign(g=lambda own: random.integers(3, size=len(own)))
    score = rows[INPUTS] @ [*random.uniform(0.3, 1, 3), effect] + random.normal(0, 0.5, len(rows))
    return rows.assign(y=pd.qcut(score, classes, labels=False), w=1 + rows.a * rows.s)


def fitted(kind, rows):
    if kind == "rules":
        return eh.Rules("(a > 2 or b > 2) and (c > 0 or s == 1 or a > 4)", then=1, otherwise=0)
    return KINDS[kind]().fit(rows[INPUTS], rows.y)


def proof_of(report, folder):
    """The file's content, once the checker has accepted it."""
    report.save_proof(path := folder / "proof.json")
    proof = json.loads(path.read_text())
    assert accepts(proof)
    return proof


def accepts(proof):
    try:
        checker.Proof(proof).check()
    except checker.Rejected:
        return False
    return True
