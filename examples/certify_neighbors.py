"""Which diagnoses of a tuned nearest-neighbor model survive one wrong training label?"""

from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import evenhand as eh

table = load_breast_cancer(as_frame=True).frame
train, test = train_test_split(table, test_size=60, random_state=0)
learner = GridSearchCV(
    make_pipeline(StandardScaler(), KNeighborsClassifier()),
    {"kneighborsclassifier__n_neighbors": [7, 11, 15]},
    cv=KFold(5),
)

report = eh.certify(
    learner, train, test, label="target", bias="flip(1)", tolerance={"mean radius": "2%"}
)
print(report)

# A refuted row comes with the change that refutes it. Here it is replayed by hand.
position, row = next((at, row) for at, row in enumerate(report.rows) if row.witness)
labels = train["target"].copy()
for flipped, label in row.witness.flip:
    labels.iloc[flipped] = label
patient = test.drop(columns="target").iloc[[position]].assign(**row.witness.input)
retrained = clone(learner).fit(train.drop(columns="target"), labels)
print(f"Test row {position}: {row.prediction} becomes {retrained.predict(patient)[0]}.")
