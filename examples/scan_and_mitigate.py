"""Find a subgroup that a model treats differently, and retrain the model to narrow the gap."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import evenhand as eh
from evenhand.learners.baselines import with_preparation

random, rows = np.random.default_rng(0), 12_000
table = pd.DataFrame(
    {
        "sex": random.choice(["Female", "Male"], rows),
        "age": random.integers(20, 70, rows),
        "income": random.normal(50, 15, rows).round(1),
    }
)
hurdle = np.where(table.eval("sex == 'Female' and age >= 50"), 60, 45)
table["approved"] = table["income"] + random.normal(0, 10, rows) > hurdle
train, test = table[: rows // 2], table[rows // 2 :]

inputs = train.drop(columns="approved")
model = with_preparation(DecisionTreeClassifier(max_depth=5, random_state=0), inputs)
model.fit(inputs, train["approved"])

print(eh.scan(model, test, protected=["sex", "age"]), end="\n\n")
print(eh.mitigate(model, train, test, ["sex", "age"], label="approved", max_accuracy_loss=0.05))
