"""Whose hiring decisions would change if a few women had been wrongly rejected in the past?"""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh

random = np.random.default_rng(0)
people = pd.DataFrame(
    {"sex": random.choice(["F", "M"], 1200), "years": random.integers(8, size=1200)}
)
people["score"] = random.integers(12, size=1200) + 3 * (people["sex"] == "M")
people["hired"] = (people["score"] + people["years"] + random.normal(0, 3, 1200) > 11).astype(int)

report = eh.certify(
    DecisionTreeClassifier(max_depth=1),
    people[:1000],
    people[1000:],
    label="hired",
    features=["score", "years"],
    bias='flip(2%, sex == "F" and hired == 0)',
    protected=["sex"],
    radius=True,
)
print(report)

witness = next(row.witness for row in report.rows if row.witness)
print(f"\nOne decision changes if these rows are relabelled: {[row for row, _ in witness.flip]}")
