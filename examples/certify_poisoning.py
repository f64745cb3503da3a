"""How much poison does a spam filter withstand? Three ensembles around one classifier."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import evenhand as eh

random = np.random.default_rng(0)
spam = random.integers(2, size=4200)
words = random.random((4200, 30)) < np.where(spam, 0.7, 0.2)[:, None]
mail = pd.DataFrame(words).add_prefix("word").assign(spam=spam)
train, test = mail[:4000], mail[4000:]

base = LogisticRegression()
ensembles = {
    "BagFlip": eh.BagFlip(base, n_estimators=200, bag_size=80, keep=0.8),
    "bagging": eh.BagFlip(base, n_estimators=200, bag_size=80, keep=1),
    "partitions": eh.PartitionEnsemble(base, n_estimators=50),
}
accuracy = {
    name: eh.certify(ensemble, train, test, label="spam", bias="poison(0.5%, changes=1)")
    .curve([0, 10, 20, 40, 60])
    .set_index("budget")["accuracy"]
    for name, ensemble in ensembles.items()
}
print("Certified accuracy, by the number of mails in which one word was altered:")
print(pd.DataFrame(accuracy))
